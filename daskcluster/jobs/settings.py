"""The settings of a job, defined once for the command line and the job file.

`--help` imports this module, so it imports nothing heavy.
"""

import difflib
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, TypeVar

from daskcluster.algorithms.hierarchy_settings import LINKAGES
from daskcluster.algorithms.hierarchy_settings import METHODS as TREES
from daskcluster.algorithms.settings import ALGORITHMS as K_MEANS
from daskcluster.algorithms.settings import EMPTY_POLICIES, INITS
from daskcluster.engine import METRICS
from daskcluster.errors import InputError
from daskcluster.jobs import parsing
from daskcluster.jobs.parsing import Parser, amount, flag, names, or_auto, text, texts, whole
from daskcluster.redaction import redact
from daskcluster.tables.options import FORMATS, MISSING, SCALES

T = TypeVar("T")

ALGORITHMS = (*K_MEANS, "balanced", *TREES)

# The headings of `--help`.
RESULT, FEATURES, METHOD, TUNING, DRIFT, READING, RUNNING = GROUPS = (
    "Result",
    "Features",
    "Clustering",
    "Parameters of the algorithms",
    "Stable ids and drift",
    "Text files and workbooks, where what is found is wrong",
    "Running",
)


@dataclass(frozen=True)
class Spec:
    """How one setting is read and described."""

    group: str
    parse: Parser
    metavar: str
    help: str
    short: str | None = None
    predicts: bool = False  # whether it has a meaning when labelling new rows


def _setting(group: str, parse: Parser, metavar: str, help: str, default: Any = None, **more: Any) -> Any:
    return field(default=default, metadata={"spec": Spec(group, parse, metavar, help, **more)})


def _choice(group: str, choices: tuple[str, ...], help: str, default: Any = None, **more: Any) -> Any:
    return _setting(group, parsing.one_of(choices), "WORD", f"{help} [{', '.join(choices)}]", default, **more)


@dataclass(frozen=True)
class Job:
    """What to read, how to cluster it and where to write. None leaves a choice to the data or the method."""

    input: tuple[str, ...] = _setting(RESULT, texts, "INPUT", "Files, folders or globs.", predicts=True)
    model: str | None = _setting(RESULT, text, "RESULT", "Label with this result's model.", predicts=True)
    output: str = _setting(RESULT, text, "OUT", "The folder to write.", short="-o", predicts=True)
    keep: tuple[str, ...] | None = _setting(
        RESULT, names, "A,B", "Columns to copy into the labels. Default: all but vectors.", predicts=True
    )
    format: str | None = _choice(
        RESULT, FORMATS, "Of the labels. Default: CSV for text and Excel input.", predicts=True
    )
    overwrite: bool = _setting(RESULT, flag, "", "Replace a different result in OUT.", False, predicts=True)

    columns: tuple[str, ...] | None = _setting(
        FEATURES, names, "A,B", "Columns to cluster on. Default: every numeric column but identifiers."
    )
    exclude: tuple[str, ...] = _setting(FEATURES, names, "A,B", "Columns not to cluster on.", ())
    weight_column: str | None = _setting(FEATURES, text, "NAME", "The column of row weights.")
    scale: str | None = _choice(FEATURES, SCALES, "Default: standard, but none for arrays and vectors.")
    missing: str = _choice(FEATURES, MISSING, "What to do about a missing value.", "mean")
    na_values: tuple[str, ...] = _setting(FEATURES, names, "A,B", "More markers of a missing value.", ())

    n_clusters: int | str | None = _setting(
        METHOD, parsing.cluster_count, "K", "A number, a range (2..30) or auto (2..12, default).", short="-k"
    )
    algorithm: str = _choice(METHOD, ALGORITHMS, "The method.", "auto")
    metric: str = _choice(METHOD, METRICS, "The distance.", "euclidean")
    seed: int = _setting(METHOD, whole(0), "N", "The seed of every random choice.", 0)

    init: str | None = _choice(TUNING, INITS, "The seeding.")
    n_init: int | str | None = _setting(TUNING, or_auto(whole(1)), "N", "Restarts; the lowest error wins.")
    max_iter: int | None = _setting(TUNING, whole(1), "N", "The most rounds.")
    tol: float | str | None = _setting(TUNING, or_auto(amount), "X", "Stop at a smaller relative gain.")
    max_time: float | None = _setting(TUNING, amount, "SECONDS", "Stop iterating after this long.")
    empty: str | None = _choice(TUNING, EMPTY_POLICIES, "What becomes of a cluster with no rows.")
    sample_size: int | str | None = _setting(
        TUNING, or_auto(whole(1)), "N", "The most rows gathered into one process."
    )
    size_min: int | None = _setting(TUNING, whole(0), "N", "Balanced: the fewest rows in a cluster.")
    size_max: int | None = _setting(TUNING, whole(1), "N", "Balanced: the most rows in a cluster.")
    linkage: str | None = _choice(TUNING, LINKAGES, "Agglomerative: the distance between clusters.")
    distance_threshold: float | None = _setting(TUNING, amount, "X", "Trees: cut at this height, not at K.")
    summary_size: int | str | None = _setting(TUNING, or_auto(whole(2)), "N", "Trees: the number of leaves.")

    previous: str | None = _setting(
        DRIFT, text, "RESULT", "Keep this result's ids, by default its columns and K too, and report drift."
    )
    fail_on_drift: bool = _setting(
        DRIFT, flag, "", "On drift, write the result but exit with 3.", False, predicts=True
    )

    separator: str | None = _setting(READING, text, "MARK", "One character, tab or space.", predicts=True)
    decimal: str | None = _setting(READING, text, "MARK", "point or comma.", predicts=True)
    encoding: str | None = _setting(READING, text, "NAME", "Such as utf-8 or cp1251.", predicts=True)
    header_row: int | None = _setting(
        READING, whole(0), "N", "The line of the column names, from 1; 0 if there is none.", predicts=True
    )
    footer_rows: int | None = _setting(
        READING, whole(0), "N", "Rows to ignore at the end of each file, such as totals.", predicts=True
    )
    sheet: str | None = _setting(READING, text, "NAME", "The sheet of a workbook.", predicts=True)

    scheduler: str | None = _setting(
        RUNNING,
        text,
        "ADDRESS",
        "A running cluster. Default: DASK_SCHEDULER_ADDRESS, or none.",
        predicts=True,
    )
    workers: int | None = _setting(RUNNING, whole(1), "N", "Start N worker processes here.", predicts=True)
    memory_limit: str | None = _setting(RUNNING, parsing.memory, "SIZE", "For each of them.", predicts=True)
    worker_timeout: float = _setting(
        RUNNING, amount, "SECONDS", "Give up on a cluster that has no workers this long.", 30, predicts=True
    )

    def options(self, kind: type[T]) -> T:
        """The dataclass `kind` of a lower layer, filled from the settings of the same names."""
        return kind(**{each.name: getattr(self, each.name) for each in fields(kind)})  # type: ignore[arg-type]

    @property
    def k_range(self) -> range | None:
        """The values of k to choose from, if the job gives a range."""
        if not isinstance(self.n_clusters, str):
            return None
        low, high = self.n_clusters.split("..")
        return range(int(low), int(high) + 1)

    def values(self, *groups: str) -> dict[str, Any]:
        """The settings of some groups, or of all, that have a value and a meaning for this kind of job."""
        return {
            name: getattr(self, name)
            for name, spec in SPECS.items()
            if getattr(self, name) is not None
            and spec.group in (groups or GROUPS)
            and (spec.predicts or not self.model)
        }


FIELDS: dict[str, Field] = {each.name: each for each in fields(Job)}
SPECS: dict[str, Spec] = {name: each.metadata["spec"] for name, each in FIELDS.items()}


def make_job(given: Mapping[Any, Any]) -> Job:
    """Check the settings that a user gave, by name. None stands for a setting that is not given."""
    for name in given:
        if name not in SPECS:
            raise _unknown(str(name))
    values = {name: _parse(name, value) for name, value in given.items() if value is not None}
    for name in ("input", "output"):
        if name not in values:
            raise InputError(f"{name} is not set; a job needs both input and output.")
    if values.get("columns") == ():
        raise InputError("columns is empty; name the columns to cluster on, or leave the setting out.")
    if "model" in values and (unused := [name for name in values if not SPECS[name].predicts]):
        raise InputError(f"{unused[0]} has no effect when labelling with a model; remove it.")
    if "scheduler" in values and "workers" in values:
        raise InputError("scheduler names a running cluster and workers starts a new one; give one of them.")
    if "memory_limit" in values and "workers" not in values:
        raise InputError("memory_limit applies to the processes that workers starts; set workers too.")
    return Job(**values)


def _parse(name: str, value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, list | tuple | Mapping) for item in items):
        raise InputError(f"{name} holds settings or lists of its own; give one value, or a plain list.")
    try:
        return SPECS[name].parse(value)
    except ValueError as expected:
        raise InputError(redact(f"{name} is {value!r}, but it must be {expected}.")) from None


def _unknown(name: str) -> InputError:
    spelled = "n_clusters" if name.lower() == "k" else name.lower().strip("-").replace("-", "_")
    close = difflib.get_close_matches(spelled, SPECS, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"The settings are {', '.join(SPECS)}."
    return InputError(f"{name} is not a setting. {hint}")
