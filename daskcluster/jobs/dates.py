"""The results that one job has left on other dates."""

import glob
import re
from collections.abc import Iterator

from daskcluster.jobs.job_file import DATE
from daskcluster.jobs.output import SUMMARY, Output, Summary
from daskcluster.jobs.storage import Folder


def dated_results(pattern: str) -> Iterator[tuple[str, Output, Summary]]:
    """The complete fits at a path with `{date}` in it, newest first."""
    folder = Folder.at(pattern)
    found = folder.fs.glob(glob.escape(folder.locate(SUMMARY)).replace(DATE, "????-??-??"))
    shape = re.compile(any_date(folder.locate(SUMMARY)))
    for date in sorted({match[1] for path in found if (match := shape.fullmatch(path))}, reverse=True):
        output = Output(pattern.replace(DATE, date))
        summary = output.summary()
        if summary and summary["kind"] == "fit":
            yield date, output, summary


def any_date(path: str) -> str:
    """A regular expression for the path on any date, which it captures."""
    return r"(\d{4}-\d\d-\d\d)".join(map(re.escape, path.split(DATE)))
