"""A job: the pipeline's options, with what to read, where to write and where to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from daskcluster.errors import InputError
from daskcluster.options.declaration import Given, Options, offered, option, read_given
from daskcluster.options.parsers import amount, flag, memory, text, texts, whole
from daskcluster.pipeline.recipe import FITTING, LABELLING
from daskcluster.wording import Spelling, mention


@dataclass(frozen=True)
class PathOptions(Options):
    HEADING = "Result"

    input: tuple[str, ...] = option((), texts, "INPUT", "Files, folders or globs.")
    model: str | None = option(None, text, "RESULT", "Label with this result's model.")
    output: str = option("", text, "OUT", "The folder to write.", short="-o")
    overwrite: bool = option(False, flag, "", "Replace a different result in OUT.")


@dataclass(frozen=True)
class DriftOptions(Options):
    HEADING = "Stable ids and drift"

    previous: str | None = option(None, text, "RESULT", "Keep this result's ids and options; report drift.")
    fail_on_drift: bool = option(False, flag, "", "On drift, write the result but exit with 3.")


@dataclass(frozen=True)
class RunOptions(Options):
    HEADING = "Running"

    scheduler: str | None = option(
        None, text, "ADDRESS", "A running cluster. Default: DASK_SCHEDULER_ADDRESS, or none."
    )
    workers: int | None = option(None, whole(1), "N", "Start N worker processes here.")
    memory_limit: str | None = option(None, memory, "SIZE", "For each of them.")
    worker_timeout: float = option(
        30, amount, "SECONDS", "Give up on a cluster that has no workers this long."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        scheduler, workers = mention("scheduler"), mention("workers")
        if self.scheduler and self.workers:
            raise InputError(
                f"{scheduler} names a running cluster and {workers} starts a new one; give one of them."
            )
        if self.memory_limit and not self.workers:
            raise InputError(
                f"{mention('memory_limit')} is for the processes that {workers} starts; set {workers} too."
            )


@dataclass(frozen=True)
class Job(RunOptions, DriftOptions, PathOptions):
    given: Given = field(default_factory=dict)  # the pipeline's options
    spelling: Spelling = "python"

    def own_options(self) -> dict[str, object]:
        """Those that have a value, beside the pipeline's."""
        return {name: getattr(self, name) for name in self.declared() if getattr(self, name) is not None}


OPTIONS = offered(PathOptions) | FITTING | LABELLING | offered(DriftOptions, RunOptions)
# Those that have a meaning when new rows are labelled with a model.
PREDICTING = [name for name in OPTIONS if name not in FITTING and name != "previous"]


def make_job(given: Mapping[Any, object], spelling: Spelling) -> Job:
    """Check the options that a user gave, by name. None stands for an option that is not given."""
    values: dict[str, Any] = read_given(given, OPTIONS)
    for name in ("input", "output"):
        if name not in values:
            raise InputError(f"{name} is not set; a job needs both input and output.")
    if "model" in values and (unused := [name for name in values if name not in PREDICTING]):
        raise InputError(f"{mention(unused[0])} has no effect when labelling with a model; remove it.")
    own = {name: values.pop(name) for name in Job.declared() if name in values}
    return Job(**own, given=values, spelling=spelling)
