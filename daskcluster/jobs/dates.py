"""The outputs that one job has on other dates."""

import re

from daskcluster.jobs.job_file import DATE
from daskcluster.jobs.output import Output
from daskcluster.storage.folder import Folder


def dated_outputs(pattern: str) -> dict[str, Output]:
    """The outputs, complete or not, at a path with `{date}` in it: by date, newest first."""
    # One listing, of the folder above the first step with a date. A glob would list all that lies below it.
    cut = pattern.rindex("/", 0, pattern.index(DATE)) + 1
    step = re.compile(any_date(pattern[cut:].split("/")[0]))
    dates = {match[1] for name in Folder.at(pattern[:cut]).names() if (match := step.fullmatch(name))}
    return {date: Output(pattern.replace(DATE, date)) for date in sorted(dates, reverse=True)}


def any_date(path: str) -> str:
    """A regular expression for the path on any date, which it captures."""
    return r"(\d{4}-\d\d-\d\d)".join(map(re.escape, path.split(DATE)))
