"""summary.json: a result in figures."""

import datetime
import json
import math
import platform
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from daskcluster import __version__
from daskcluster.algorithms.monitor import Monitor
from daskcluster.drift.records import Drift
from daskcluster.pipeline.fitting import Fitted
from daskcluster.pipeline.labelling import Labelled
from daskcluster.pipeline.recipe import Recipe
from daskcluster.pipeline.records import FORMAT, Summary
from daskcluster.pipeline.table_model import TableModel
from daskcluster.profiles.columns import CategoryProfile, ColumnProfile, NumberProfile
from daskcluster.profiles.digest import TYPICAL_PER_CLUSTER
from daskcluster.profiles.table import trimmed
from daskcluster.profiles.traits import describe
from daskcluster.redaction import redact_all
from daskcluster.tables.features.preparation import preparation
from daskcluster.wording import spell

_FEW_CLUSTERS = 1000  # with more, each has one typical document


class Stopwatch:
    """Announces a run's stages, and times them."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def stage(self, name: str, announce: bool = True) -> Iterator[None]:
        if announce:
            self._monitor.report(name)
        start = time.monotonic()
        yield
        self._seconds[name] += time.monotonic() - start

    def timings(self) -> dict[str, float]:
        timings = self._seconds | {"total": sum(self._seconds.values())}
        return {name: round(seconds, 3) for name, seconds in timings.items()}


def summarize(
    labelled: Labelled,
    model: TableModel,
    recipe: Recipe,
    notes: Sequence[str],
    fitted: Fitted | None,
    drift: Drift | None,
) -> Summary:
    """`fitted` is None for a prediction."""
    space, ids = model.baseline.space, model.baseline.ids
    data, digest, order = labelled.data, labelled.digest, np.argsort(ids).tolist()
    traits, shares, spreads = describe(labelled.contrast, digest.sizes), digest.shares, digest.spreads
    topics, is_weighted = labelled.topics, digest.is_weighted
    n_typical = TYPICAL_PER_CLUSTER if len(ids) <= _FEW_CLUSTERS else 1
    inertia = fitted.fit.inertia if fitted else digest.inertia
    say = partial(spell, spelling=recipe.spelling)

    def by_id(values: Sequence[object] | np.ndarray) -> dict[int, object]:
        return {ids.item(i): values[i] for i in order}

    summary = {
        "daskcluster_format": FORMAT,
        "kind": "fit" if fitted else "predict",
        "rows": data.n_rows,
        "rows_labelled": data.n_fitted,
        "features": data.features.columns,
        "left_out": {column: say(reason) for column, reason in data.features.left_out.items()},
        "n_clusters": len(ids),
        "sizes": by_id(digest.sizes),
        "inertia": inertia,
        "distortion": inertia / digest.weights.sum() if digest.weights.any() else None,
        "clusters": [
            {
                "cluster": ids[i],
                "size": digest.sizes[i],
                "share": shares[i],
                "spread": spreads[i],
                "traits": traits[i],
                **({"typical": topics.typical[i][:n_typical]} if topics else {}),
                **({"name": model.names[ids[i]]} if ids[i] in model.names else {}),
                **({"weight": digest.full_weights[i]} if is_weighted else {}),
                **({"outliers": digest.outliers[i]} if model.model.cutoff is not None else {}),
            }
            for i in order
        ],
        "described": {each.name: by_id(_means(each)) for each in labelled.profiles if not each.clustered},
        **({"documents": topics.column, "terms": by_id(topics.terms)} if topics else {}),
        "levels": space.levels,
        "quantiles": {
            each.name: by_id(_quantiles(each))
            for each in labelled.profiles
            if isinstance(each, NumberProfile)
        },
        **({"stability": by_id(fitted.stability)} if fitted and fitted.stability is not None else {}),
        "preparation": list(map(say, preparation(data.features))),
        "notes": list(map(say, notes)),
        "highest_id": ids.max(),
        **(_fit_figures(fitted) if fitted else {}),
        **({"drift": drift} if drift else {}),
        "settings": redact_all(recipe.in_effect() if fitted else dict(recipe.given)),
        "inherited": list(recipe.inherited),
        "versions": _versions(),
        "finished": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
    }
    return _plain(summary)


def _means(profile: ColumnProfile) -> Sequence[object]:
    """Per cluster: a mean, or shares by category. None where it has no value."""
    if not isinstance(profile, CategoryProfile):
        return trimmed(profile.means).tolist()
    rows = trimmed(profile.shares).tolist()
    return [None if math.isnan(row[0]) else dict(zip(profile.categories, row, strict=True)) for row in rows]


def _quantiles(profile: NumberProfile) -> Sequence[object]:
    rows = trimmed(profile.quantiles).tolist()
    return [
        None if math.isnan(row[0]) else dict(zip(("p5", "median", "p95"), row, strict=True)) for row in rows
    ]


def _fit_figures(fitted: Fitted) -> dict[str, Any]:
    fit, sweep = fitted.fit, fitted.sweep
    figures: dict[str, Any] = {"n_iter": fit.n_iter, "converged": fit.converged}
    if fitted.start:
        figures["start"] = fitted.start
    if sweep is not None:
        figures["choice_of_k"] = {
            name: getattr(sweep, name) for name in ("best_k", "elbow", "verdict", "table")
        }
    return figures


def _versions() -> dict[str, str]:
    libraries = {name: sys.modules[name].__version__ for name in ("dask", "numba", "numpy", "pyarrow")}
    return {"daskcluster": __version__, "python": platform.python_version(), **libraries}


def _plain(value: Any) -> Any:
    """The value as it reads back from JSON, which has no NumPy types, no tuples and no NaN."""
    text = json.dumps(value, default=lambda each: dict(each) if isinstance(each, Mapping) else each.tolist())
    return json.loads(text, parse_constant=lambda _: None)
