"""How reliably each cluster is found again when the method is run on other samples of the rows.

Hennig, "Cluster-wise assessment of cluster stability", 2007: a cluster's stability is its mean Jaccard
similarity to the most similar cluster of each resample.
"""

import math

import numpy as np

from daskcluster.algorithms.methods import Method
from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.monitor import SILENT
from daskcluster.algorithms.settings import Settings
from daskcluster.engine.blocks import Block, as_block
from daskcluster.engine.rows import Rows
from daskcluster.engine.threads import in_parallel
from daskcluster.errors import InputError

_RESAMPLES = 8  # each costs one small fit; the standard error of a stability is about 0.05
_BOOTSTRAP_SHARE = 1 - 1 / math.e  # of the rows are in a bootstrap sample, whose repeats Hennig leaves out
# A resample aims for this many rows. Fewer are quicker, and make clusters look less stable than they are.
_ROWS, _ROWS_PER_CLUSTER = 4096, 64
_MOST_WORK = 2**25  # of one fit, in rows x features x clusters; all resamples then take about a second
_MOST_CENTER_VALUES = 2**21  # of one fit; only sparse rows can reach it within that work
_FEWEST_ROWS_PER_CLUSTER = 8  # below this, a cut-down resample would show only its own size
_MOST_LEAVES, _LEAVES_PER_CLUSTER = 500, 4  # a tree's time grows with the square of its leaves
# Settings that would start from the answer, depend on the clock, or let the number of clusters vary.
_NOT_REPEATED = ("init", "n_init", "max_time", "sample_size", "distance_threshold")


def cluster_stability(
    values: np.ndarray, weights: np.ndarray, labels: np.ndarray, fit: Fit, method: Method, settings: Settings
) -> np.ndarray:
    """From 0 to 1 for each cluster of `fit`, given a uniform sample of the fitted rows with their labels.

    NaN marks a cluster that the sample lacks, and all clusters if they are too many to judge quickly.
    """
    if not isinstance(values, np.ndarray):  # centers are dense, so each column costs, whether used or not
        values = values[:, np.unique(np.append(values.indices, 0))]
    sample, k = as_block(values, weights, fit.model.geometry), fit.model.n_clusters
    rows, random = np.flatnonzero(sample.row_weights), np.random.default_rng(settings.seed)
    size = _resample_size(len(rows), sample.width, k, is_whole=len(sample) >= fit.sizes.sum())
    if not size or k * sample.n_features > _MOST_CENTER_VALUES:
        return np.full(k, np.nan)
    draws = [
        (np.sort(random.choice(rows, size, replace=False)), int(random.integers(2**31)))
        for _ in range(_RESAMPLES)
    ]

    def similarities(draw: tuple[np.ndarray, int]) -> np.ndarray:
        chosen, seed = draw
        resample = subset(sample, chosen)
        try:
            refit = method.fit(Rows.of(resample), _for_resample(settings, fit, resample, seed), SILENT)
        except InputError:  # as when a mixture's component collapses on so few rows
            return np.full(k, np.nan)
        return best_jaccard(labels[chosen], refit.predict(resample.values, 0), resample.row_weights, k)

    return np.ma.masked_invalid(in_parallel(similarities, draws)).mean(axis=0).filled(np.nan)


def best_jaccard(labels: np.ndarray, others: np.ndarray, weights: np.ndarray, n_clusters: int) -> np.ndarray:
    """Per cluster of `labels`: the largest intersection over union with one of `others`, or NaN if empty."""
    width = int(others.max()) + 1
    shared = np.bincount(labels.astype(np.int64) * width + others, weights, n_clusters * width).reshape(
        -1, width
    )
    own = shared.sum(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return (shared / np.where(own > 0, own + shared.sum(axis=0) - shared, 0)).max(axis=1)


def subset(block: Block, rows: np.ndarray) -> Block:
    weights = block.row_weights[rows]
    return as_block(block.take(rows), None if (weights == 1).all() else weights, block.geometry)


def _resample_size(n_rows: int, n_features: int, k: int, is_whole: bool) -> int:
    """0 if no resample is both affordable and telling."""
    bootstrap = round(_BOOTSTRAP_SHARE * n_rows)
    size = min(bootstrap, max(_ROWS, _ROWS_PER_CLUSTER * k), _MOST_WORK // (n_features * k))
    fewest = k + 1 if is_whole and size == bootstrap else _FEWEST_ROWS_PER_CLUSTER * k
    return size if size >= fewest else 0


def _for_resample(settings: Settings, fit: Fit, resample: Block, seed: int) -> Settings:
    """The same method, set for a part of the rows. Each method takes those of the names that it has."""
    own = {name: value for name, value in vars(settings).items() if name not in _NOT_REPEATED}
    k, by_weight = fit.model.n_clusters, own.get("balance") == "weight"
    share = resample.row_weights.sum() / fit.weights.sum() if by_weight else len(resample) / fit.sizes.sum()
    for name, rounded in ("size_min", math.floor), ("size_max", math.ceil):
        if own.get(name) is not None:
            own[name] = own[name] * share if by_weight else rounded(own[name] * share)
    leaves, asked = max(_MOST_LEAVES, _LEAVES_PER_CLUSTER * k), own.get("summary_size", "auto")
    own["summary_size"] = leaves if asked == "auto" else min(asked, leaves)
    return type(settings).among(own | {"n_clusters": k, "n_init": 1, "seed": seed})
