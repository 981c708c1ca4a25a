"""From a job's settings to the algorithm that they name."""

from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from daskcluster.algorithms.balanced_settings import BalancedSettings
from daskcluster.algorithms.hierarchy_settings import HierarchySettings
from daskcluster.algorithms.monitor import Monitor
from daskcluster.algorithms.settings import KMeansSettings
from daskcluster.errors import InputError
from daskcluster.jobs.settings import ALGORITHMS, TREES, TUNING, Job

if TYPE_CHECKING:
    from daskcluster.algorithms.choose_k import Sweep
    from daskcluster.algorithms.model import Fit
    from daskcluster.engine.rows import Rows

# A fresh fit replaces the warm start if its error is lower by this share. Below it, the two are about
# equally good answers, and the one that stays near the previous result keeps the ids' meaning.
CLEARLY_BETTER = 0.02
# Settings that an algorithm's class has for its siblings' sake.
_UNUSED = {"macqueen": {"max_iter", "tol"}, "divisive": {"linkage"}}

Settings = KMeansSettings | BalancedSettings | HierarchySettings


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
        raise InputError("n_clusters and distance_threshold each say where to cut the tree; give only one.")
    if job.k_range:
        from daskcluster.algorithms.choose_k import checked_ks

        checked_ks(job.k_range)
    settings = _settings(job, job.k_range[-1] if job.k_range else job.n_clusters or 1)
    if isinstance(settings, HierarchySettings):
        settings.require_metric(job.metric)


def fit_rows(job: Job, rows: "Rows", warm: np.ndarray | None, monitor: Monitor) -> Fitted:
    """Fit as the job says. `warm` holds a previous result's centers."""
    sweep = _sweep(job, job.k_range, rows, monitor.within("sweep")) if job.k_range else None
    k, notes = (sweep.candidate, [sweep.verdict]) if sweep else (job.n_clusters, [])
    # Not the sweep's own fit, so that the result is the one that naming this k would give.
    settings = _settings(job, k)
    fresh = _fit(rows, settings, monitor.within("fresh"))
    if warm is None or len(warm) != k or isinstance(settings, HierarchySettings):
        return Fitted(fresh, sweep, None if warm is None else "fresh", notes)
    kept = _fit(rows, replace(settings, init=warm, n_init=1), monitor.within("warm"))
    if fresh.inertia >= (1 - CLEARLY_BETTER) * kept.inertia:
        return Fitted(kept, sweep, "previous", notes)
    gain = 1 - fresh.inertia / kept.inertia
    notes.append(f"A fresh fit has {gain:.0%} less error than one from the previous centers, and is taken.")
    return Fitted(fresh, sweep, "fresh", notes)


def _sweep(job: Job, ks: range, rows: "Rows", monitor: Monitor) -> "Sweep":
    """k-means chooses k for every algorithm, among the values that the rows and the size bounds allow."""
    from daskcluster.algorithms.choose_k import sweep

    # With as many clusters as rows, every criterion is perfect or undefined.
    most = min(rows.n_rows - 1, rows.n_rows // (job.size_min or 1))
    fewest = -(-rows.n_rows // (job.size_max or rows.n_rows))
    possible = [k for k in ks if fewest <= k <= most] or [ks[0]]  # if none is, the fit says why
    settings = KMeansSettings(possible[-1], sample_size=job.sample_size or "auto", seed=job.seed)
    return sweep(rows, possible, settings, monitor)


def _fit(rows: "Rows", settings: Settings, monitor: Monitor) -> "Fit":
    if isinstance(settings, HierarchySettings):
        from daskcluster.algorithms.hierarchy import fit_hierarchy

        return fit_hierarchy(rows, settings, monitor)
    if isinstance(settings, BalancedSettings):
        from daskcluster.algorithms.balanced import fit_balanced

        return fit_balanced(rows, settings, monitor)
    from daskcluster.algorithms.kmeans import fit_kmeans

    return fit_kmeans(rows, settings, monitor)


def _settings(job: Job, k: Any) -> Settings:
    offered = {"n_clusters": k, "seed": job.seed, "algorithm": job.algorithm, "method": job.algorithm}
    given = {name: value for name, value in offered.items() if name in _parameters(job.algorithm)}
    return _settings_class(job.algorithm)(**given, **job.values(TUNING))


def _parameters(algorithm: str) -> set[str]:
    return {each.name for each in fields(_settings_class(algorithm))} - _UNUSED.get(algorithm, set())


def _settings_class(algorithm: str) -> type[Settings]:
    if algorithm == "balanced":
        return BalancedSettings
    return HierarchySettings if algorithm in TREES else KMeansSettings
