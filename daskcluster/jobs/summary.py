"""summary.json: a result in figures."""

import datetime
import math
import platform
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from daskcluster import __version__
from daskcluster.algorithms.monitor import Monitor
from daskcluster.jobs.fitting import Fitted
from daskcluster.jobs.output import FORMAT, SUMMARY, Summary
from daskcluster.jobs.plan import Basis, Plan, hash_of
from daskcluster.jobs.storage import Folder
from daskcluster.report.space import Space
from daskcluster.report.traits import describe
from daskcluster.tables import Dataset, Features, Written
from daskcluster.tables.names import listing

_SCALINGS = {
    "standard": "Each number is scaled by its column's mean and standard deviation.",
    "robust": "Each number is scaled by its column's median and interquartile range.",
    "none": "The numbers are used as they are, with no scaling.",
}


class Stopwatch:
    """Announces a job's stages, and times them."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._monitor.report(name)
        start = time.monotonic()
        yield
        self.seconds[name] = round(time.monotonic() - start, 3)


class Labelled(NamedTuple):
    """A run's rows, once their labels are written."""

    data: Dataset
    written: Written
    space: Space
    ids: np.ndarray
    drift: dict[str, Any] | None
    notes: Sequence[str]


def summary_of(
    plan: Plan,
    basis: Basis | None,
    labelled: Labelled,
    staging: Folder,
    watch: Stopwatch,
    figures: dict[str, Any],
) -> Summary:
    """What fits and predictions share, with the `figures` that only one of them has."""
    data, written, space, ids, drift, notes = labelled
    digest, order = written.digest, np.argsort(ids)
    traits, shares, spreads = describe(digest, space), digest.shares, digest.spreads
    inertia = figures.get("inertia", digest.inertia)
    basis_fingerprint = basis and basis.summary["fingerprint"]
    summary = {
        "daskcluster_format": FORMAT,
        "kind": plan.kind,
        "date": plan.date,
        "rows": data.n_rows,
        "rows_labelled": data.n_fitted,
        "features": data.features.columns,
        "left_out": data.features.left_out,
        "n_clusters": len(ids),
        "sizes": {ids[i]: digest.sizes[i] for i in order},
        "inertia": inertia,
        "distortion": inertia / digest.weights.sum() if digest.weights.any() else None,
        "clusters": [
            {
                "cluster": ids[i],
                "size": digest.sizes[i],
                "share": shares[i],
                "spread": spreads[i],
                "traits": traits[i],
            }
            for i in order
        ],
        "preparation": preparation(data.features),
        "notes": notes,
        "highest_id": ids.max(),
        **figures,
        plan.basis_key: basis and str(basis.output),
        **({"drift": drift, "drift_accepted": plan.accepts_drift()} if drift else {}),
        "labels": {
            "file": written.name,
            "cluster": written.cluster_column,
            "distance": written.distance_column,
        },
        "settings": plan.settings,
        "versions": _versions(),
        "timings": watch.seconds | {"total": round(sum(watch.seconds.values()), 3)},
        "finished": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "files": [*staging.sizes(), SUMMARY],
        "fingerprint": hash_of([plan.fingerprint, basis_fingerprint]),
        "input_fingerprint": plan.input_fingerprint,
        "basis_fingerprint": basis_fingerprint,
    }
    return _plain(summary)


def fit_figures(fitted: Fitted) -> dict[str, Any]:
    fit, sweep = fitted.fit, fitted.sweep
    figures: dict[str, Any] = {"inertia": fit.inertia, "n_iter": fit.n_iter, "converged": fit.converged}
    if fitted.start:
        figures["start"] = fitted.start
    if sweep is not None:
        figures["choice_of_k"] = {
            name: getattr(sweep, name) for name in ("best_k", "elbow", "verdict", "table")
        }
    return figures


def preparation(features: Features) -> list[str]:
    """What is done to the data, in sentences."""
    sentences = [f"Features: {listing(features.columns)}."]
    by_reason = defaultdict(list)
    for column, reason in features.left_out.items():
        by_reason[reason].append(column)
    if by_reason:
        shown = [f"{listing(columns)} ({reason})" for reason, columns in list(by_reason.items())[:12]]
        more = sum(map(len, list(by_reason.values())[12:]))
        sentences.append(f"Left out: {'; '.join(shown)}{f'; and {more:,} more' if more else ''}.")
    if categorical := [feature.column for feature in features.used if feature.kind == "category"]:
        sentences.append(f"Each value of {listing(categorical)} is a feature of its own, 0 or 1.")
    return [*sentences, _SCALINGS[features.scale]]


def _versions() -> dict[str, str]:
    libraries = {name: sys.modules[name].__version__ for name in ("dask", "numba", "numpy", "pyarrow")}
    return {"daskcluster": __version__, "python": platform.python_version(), **libraries}


def _plain(value: Any) -> Any:
    """The value as it reads back from JSON, which has no NumPy types, no tuples and no NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
