"""From a job's settings to the algorithm that they name."""

from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from daskcluster.algorithms import settings as algorithm_settings
from daskcluster.algorithms.monitor import Monitor
from daskcluster.errors import InputError
from daskcluster.jobs.settings import ALGORITHMS, K_MEANS, TREES, TUNING, Job

if TYPE_CHECKING:
    from daskcluster.algorithms.choose_k import Sweep
    from daskcluster.algorithms.model import Fit
    from daskcluster.engine.rows import Rows

# A fresh fit replaces the warm start if its error is lower by this share. Below it, the two are about
# equally good answers, and the one that stays near the previous result keeps the ids' meaning.
CLEARLY_BETTER = 0.02
# Settings that an algorithm's class has for its siblings' sake.
_UNUSED = {"macqueen": {"max_iter", "tol"}}


@dataclass(frozen=True)
class Fitted:
    fit: "Fit"
    sweep: "Sweep | None" = None
    start: str | None = None  # with a previous result: "previous" or "fresh"
    notes: list[str] = field(default_factory=list)


def check_method(job: Job) -> None:
    """Refuse what the job's algorithm would ignore or cannot do, before any work starts."""
    for name in job.values(TUNING):
        if name not in _parameters(job.algorithm):
            users = [each for each in ALGORITHMS if name in _parameters(each)]
            raise InputError(
                f"{name} does not apply to the algorithm {job.algorithm}; remove it, or set algorithm to "
                f"{' or '.join(users)}."
            )
    if job.distance_threshold is not None and job.n_clusters is not None:
        raise InputError(
            "n_clusters and distance_threshold each say where to cut the tree; give one of them."
        )
    if job.k_range and job.algorithm == "balanced" and (job.size_min or job.size_max):
        raise InputError("size_min and size_max hold for one k; set n_clusters to a number.")
    _settings(job, job.k_range[0] if job.k_range else job.n_clusters or 2)


def fit_rows(job: Job, rows: "Rows", warm: np.ndarray | None, monitor: Monitor) -> Fitted:
    """Fit as the job says. `warm` holds a previous result's centers."""
    sweep, notes, k = None, [], job.n_clusters
    if job.k_range:
        sweep = _sweep(job, job.k_range, rows, monitor.within("sweep"))
        k, notes = sweep.candidate, [sweep.verdict]
    if sweep is not None and job.algorithm in K_MEANS:
        fresh = sweep.fit(k)
    else:
        fresh = _fit(job, rows, _settings(job, k), monitor.within("fresh"))
    if warm is None:
        return Fitted(fresh, sweep, None, notes)
    if len(warm) != k or "init" not in _parameters(job.algorithm):
        return Fitted(fresh, sweep, "fresh", notes)
    kept = _fit(job, rows, replace(_settings(job, k), init=warm, n_init=1), monitor.within("warm"))
    if fresh.inertia >= (1 - CLEARLY_BETTER) * kept.inertia:
        return Fitted(kept, sweep, "previous", notes)
    gain = 1 - fresh.inertia / kept.inertia
    notes.append(f"A fresh fit has {gain:.0%} less error than one from the previous centers, and is taken.")
    return Fitted(fresh, sweep, "fresh", notes)


def _sweep(job: Job, ks: range, rows: "Rows", monitor: Monitor) -> "Sweep":
    """k-means chooses k for every algorithm."""
    from daskcluster.algorithms.choose_k import sweep

    if job.algorithm not in K_MEANS:
        job = Job(seed=job.seed, sample_size=job.sample_size)
    # With as many clusters as rows, every criterion is perfect or undefined.
    ks = range(ks.start, min(ks.stop, max(rows.n_rows, ks.start + 1)))
    return sweep(rows, ks, _settings(job, ks.start), monitor)


def _fit(job: Job, rows: "Rows", settings: Any, monitor: Monitor) -> "Fit":
    if job.algorithm in K_MEANS:
        from daskcluster.algorithms.kmeans import fit_kmeans

        return fit_kmeans(rows, settings, monitor)
    if job.algorithm in TREES:
        from daskcluster.algorithms.hierarchy import fit_hierarchy

        return fit_hierarchy(rows, settings, monitor)
    from daskcluster.algorithms.balanced import fit_balanced

    return fit_balanced(rows, settings, monitor)


def _settings(job: Job, k: Any) -> Any:
    offered = {"n_clusters": k, "seed": job.seed, "algorithm": job.algorithm, "method": job.algorithm}
    if job.algorithm not in K_MEANS:
        del offered["algorithm"]
    accepted = _parameters(job.algorithm)
    given = {name: value for name, value in offered.items() if name in accepted and value is not None}
    return _settings_class(job.algorithm)(**given, **job.values(TUNING))


def _parameters(algorithm: str) -> set[str]:
    return {each.name for each in fields(_settings_class(algorithm))} - _UNUSED.get(algorithm, set())


def _settings_class(algorithm: str) -> Any:
    if algorithm in K_MEANS:
        return algorithm_settings.KMeansSettings
    return algorithm_settings.HierarchySettings if algorithm in TREES else algorithm_settings.BalancedSettings
