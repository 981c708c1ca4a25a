"""From a recipe to the fit that it asks for: choosing k, and staying near a previous result."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.monitor import Monitor
from daskcluster.algorithms.settings import IterativeSettings
from daskcluster.engine.rows import Rows
from daskcluster.options.parsers import AUTO_K
from daskcluster.pipeline.recipe import FitOptions, Recipe
from daskcluster.wording import mention

if TYPE_CHECKING:
    from daskcluster.algorithms.choose_k.sweep import Sweep

# Shares of the error. A solution farther from the previous one is taken only if it gains more than this:
# below it the two are about equally good answers, and the nearer one moves fewer rows to another id.
WORTH_SETTLING = 0.02  # iterating from the previous centers, over one round from them
WORTH_A_FRESH_START = 0.05
# Documents with no clear k get this many topics, if each can have so many documents.
_USUAL_TOPICS, _DOCUMENTS_PER_TOPIC = 20, 50


@dataclass(frozen=True)
class Fitted:
    fit: Fit
    sweep: "Sweep | None" = None
    start: Literal["previous", "fresh"] | None = None  # None without a previous result
    notes: list[str] = field(default_factory=list)
    stability: np.ndarray | None = None  # per cluster, once the labelling pass has brought a sample


def fit_rows(recipe: Recipe, rows: Rows, warm: np.ndarray | None, monitor: Monitor) -> Fitted:
    """Fit as the recipe says. `warm` holds a previous result's centers."""
    asked = recipe.fit
    if asked.n_clusters is None and "distance_threshold" not in recipe.options:
        asked = FitOptions(n_clusters="auto")
    sweep = _sweep(recipe, asked.k_range, rows, monitor.within("sweep")) if asked.k_range else None
    k, notes = (sweep.candidate, [sweep.verdict]) if sweep else (int(asked.n_clusters or 1), [])
    topics = min(_USUAL_TOPICS, rows.n_rows // _DOCUMENTS_PER_TOPIC)
    is_open = recipe.features.text and recipe.fit.n_clusters in (None, AUTO_K)
    if sweep and is_open and sweep.best_k is None and topics > k:
        # The most reproducible k is then 2 or 3, whose topics are too mixed to read.
        k, sweep = topics, None
        notes = [f"No clear number of topics, so the fit has {k}. Set another with {mention('n_clusters')}."]
    # Not the sweep's own fit, so that the result is the one that naming this k would give.
    settings = recipe.settings(k)
    fresh = recipe.method.fit(rows, settings, monitor.within("fresh"))
    if warm is None or len(warm) != k or not isinstance(settings, IterativeSettings):
        return Fitted(fresh, sweep, None if warm is None else "fresh", notes)
    kept = _near_previous(recipe, rows, replace(settings, init=warm, n_init=1), monitor)
    if (gain := _gain(kept, fresh)) <= WORTH_A_FRESH_START:
        return Fitted(kept, sweep, "previous", notes)
    notes.append(f"A fresh fit has {gain:.0%} less error than one from the previous centers, and is taken.")
    return Fitted(fresh, sweep, "fresh", notes)


def fit_from(recipe: Recipe, rows: Rows, centers: np.ndarray, monitor: Monitor) -> Fitted:
    """Fit from the user's own centers."""
    settings = recipe.settings(int(recipe.fit.n_clusters or len(centers)))
    assert isinstance(settings, IterativeSettings)  # the others have refused the option
    return Fitted(recipe.method.fit(rows, replace(settings, init=centers), monitor))


def _near_previous(recipe: Recipe, rows: Rows, settings: IterativeSettings, monitor: Monitor) -> Fit:
    if not (isinstance(settings, KMeansSettings) and settings.algorithm == "auto"):
        return recipe.method.fit(rows, settings, monitor.within("warm"))
    # The default search would swap centers around, which is what staying near them is meant to avoid.
    settings = replace(settings, algorithm="lloyd")
    settled = recipe.method.fit(rows, settings, monitor.within("settled"))
    nudged = recipe.method.fit(rows, replace(settings, max_iter=1), monitor.within("nudged"))
    return settled if _gain(nudged, settled) > WORTH_SETTLING else replace(nudged, converged=True)


def _gain(fit: Fit, other: Fit) -> float:
    return 1 - other.loss / fit.loss if fit.loss else 0


def _sweep(recipe: Recipe, ks: range, rows: Rows, monitor: Monitor) -> "Sweep":
    """Choose among the values that the rows and the settings allow: by k-means, or the method's own way."""
    from daskcluster.algorithms.choose_k.sweep import sweep

    settings = recipe.settings(ks[0])
    possible = [k for k in ks if settings.allows(k, rows.n_rows)] or [ks[0]]  # if none is, the fit says why
    if recipe.method.sweep_function:
        return recipe.method.sweep(rows, possible, settings, monitor)
    shared = {
        name: recipe.options[name] for name in ("seed", "sample_size", "outliers") if name in recipe.options
    }
    return sweep(rows, possible, KMeansSettings.among(shared | {"n_clusters": possible[-1]}), monitor)
