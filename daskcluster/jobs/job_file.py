"""Job files: YAML in, a checked job for one date out."""

import datetime
import glob
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from daskcluster.errors import InputError
from daskcluster.jobs.job import Job, make_job
from daskcluster.pipeline.recipe import init_file
from daskcluster.redaction import redact
from daskcluster.wording import Spelling

DATE = "{date}"
MOST_BYTES = 2**22

JobSource = str | os.PathLike[str] | Mapping[str, Any]


def load_job(source: JobSource, spelling: Spelling, overrides: Mapping[str, Any] | None = None) -> Job:
    """The job of a file or a dict, with absolute paths that may still hold `{date}`."""
    if isinstance(source, Mapping):
        given, base = dict(source), Path.cwd()
    else:
        given, base = _read(Path(source)), Path(source).absolute().parent
    overrides = {name: value for name, value in (overrides or {}).items() if value is not None}
    # An override of where to run replaces the file's choice, and does not clash with it.
    if "scheduler" in overrides:
        given |= {"workers": None, "memory_limit": None}
    if "workers" in overrides:
        given |= {"scheduler": None}
    job = make_job(given | overrides, spelling)
    for path in filter(None, (*job.input, job.output, job.previous, job.model)):
        if re.search(r"\b(s3a?|gc?s)://[^/]*[:@]", path):
            # These take the keys for a part of the bucket's name, and repeat them in their errors.
            raise InputError(
                f"{redact(path)} has keys or a port in it; give them in the environment instead, for S3 as "
                "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            )
        if misspelt := re.search(r"\{\{\s*date\s*\}\}|\{(?!date\})\s*date[^}]*\}", path, re.IGNORECASE):
            raise InputError(f"{redact(path)} has {misspelt[0]}, but the run's date is spelled {DATE}.")
    return replace(
        job,
        input=tuple(_anchor_pattern(path, base) for path in job.input),
        output=_anchor(job.output, base),
        given={**job.given, **({"init": _anchor(start, base)} if (start := init_file(job.given)) else {})},
        previous=job.previous and _anchor(job.previous, base),
        model=job.model and _anchor(job.model, base),
    )


def parse_date(date: str | datetime.date | None) -> str:
    """The date as YYYY-MM-DD; today's if none is given."""
    if date is None:
        date = datetime.date.today()
    if isinstance(date, datetime.date):
        return date.strftime("%Y-%m-%d")
    try:
        return datetime.date.fromisoformat(str(date)).isoformat()
    except ValueError:
        raise InputError(f"date is {date!r}, but it must be a day spelled as 2027-01-31.") from None


def _anchor(path: str, base: Path) -> str:
    if database := re.fullmatch(r"((?:sqlite|duckdb):///)(?!:memory:)(.+)", path):
        return database[1] + _anchor(database[2], base)
    if "://" in path:
        return path
    return os.path.normpath(base / os.path.expanduser(path))


def _anchor_pattern(path: str, base: Path) -> str:
    """Brackets in the name of the folder that a glob starts at are not part of the glob."""
    is_pattern = "*" in path or "?" in path
    return _anchor(path, Path(glob.escape(str(base))) if is_pattern else base)


class _Loader(yaml.SafeLoader):
    """Safe YAML that keeps text as typed, `NULL` in a list too, and refuses a key given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value if isinstance(key, yaml.ScalarNode) else id(key) for key, _ in node.value]
        if keys == ["date"] and node.flow_style:
            problem = f"a path that starts with {DATE} needs quotes around it"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        for position, (key, _) in enumerate(node.value):
            if keys[position] in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        items = super().construct_sequence(node, deep)
        return [typed.value if item is None else item for item, typed in zip(items, node.value, strict=True)]


# Each setting reads its own type. YAML would make the column `no` false, and the folder `007` the number 7.
for _tag in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)


def _read(path: Path) -> dict[Any, Any]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(
                f"{path} is over {MOST_BYTES >> 20} MiB, so it is no job file; `fit` takes data."
            )
        given = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"Cannot read the job file {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a password.
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        near_brace = "{" in str(error.problem) or "scalar" in str(error.problem)
        hint = f" A path needs quotes if it starts with {DATE}, or has it in a [list]." if near_brace else ""
        raise InputError(f"The job file {path}{line} is not valid: {error.problem}.{hint}") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"The job file {path} is not YAML text; check it, and save it as UTF-8.") from None
    if not isinstance(given, dict):
        raise InputError(f"The job file {path} must hold settings, one `name: value` on each line.")
    return given
