"""The k to go on with when the data asks for none: one whose clusters are usable and reproducible.

The silhouette alone favours a split in two, and among the other values it is so flat that chance decides.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.choose_k import criteria
from daskcluster.algorithms.choose_k.ladder import Rung, climb
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.methods import METHODS
from daskcluster.algorithms.model import Fit, Model
from daskcluster.algorithms.stability import cluster_stability, subset
from daskcluster.engine.blocks import Block
from daskcluster.engine.inputs.matrix import float_type

_ROWS, _ROWS_PER_CENTER = 4096, 32
_MOST_COMPARED, _MOST_RESAMPLED = 12, 4  # values of k; these bound the cost of a wide range
# A usable cluster holds this share of the weight or, at large k, this share of an average cluster.
_LEAST_SHARE, _LEAST_SHARE_OF_AVERAGE = 0.02, 0.25
_FEWEST_ROWS, _SMALL_TABLE_SHARE = 10, 0.1  # and this many rows or, of a small table, this share
_MOST_SHARE = 0.8
_SILHOUETTE_NOISE = 0.02  # a larger k must lead by more than this, which sampling alone can give
_REPRODUCIBLE = 0.75  # the Jaccard similarity from which Hennig (2007) counts a cluster as found again


class Candidate(NamedTuple):
    k: int
    reason: str  # completes "The best candidate is k"


def find_candidate(sample: Block, ks: Sequence[int], silhouettes: np.ndarray, seed: int) -> Candidate:
    """`silhouettes` are those of `ks`. They only shorten a long list, as they vary with row order."""
    scores = dict(zip(ks, np.nan_to_num(silhouettes, nan=-2), strict=True))
    ranked = sorted(ks, key=lambda k: -scores[k])
    largest = max(len(sample) // _FEWEST_ROWS, min((k for k in ks if k > 2), default=0))
    compared = sorted([k for k in ranked if 2 < k <= largest][:_MOST_COMPARED])
    if len(ks) == 1 or not compared or 2 * compared[0] > len(sample):
        return Candidate(ranked[0], ", by the silhouette")
    run = Run(KMeansSettings(compared[-1], seed=seed))
    rows = _order_free_sample(sample, max(_ROWS, _ROWS_PER_CENTER * compared[-1]), run.random("rows"))
    rungs = climb(rows, compared, run)
    flaws = {
        k: _size_flaws(rung.weights, np.bincount(rows.nearest(rung.centers), minlength=k))
        for k, rung in rungs.items()
        if len(rung.centers) == k
    }
    if not flaws:  # fewer than three distinct rows
        return Candidate(ranked[0], ", by the silhouette")
    usable = [k for k in sorted(flaws) if flaws[k] == min(flaws.values())]
    scores = dict(zip(usable, criteria.silhouettes(rows, [rungs[k].centers for k in usable]), strict=True))
    stabilities: dict[int, float] = {}
    while scores and len(stabilities) < _MOST_RESAMPLED:
        best = max(scores.values())
        k = next(k for k in scores if not scores[k] < best - _SILHOUETTE_NOISE)
        stabilities[k] = _least_stability(rows, rungs[k], seed)
        if np.isnan(stabilities[k]):  # too many clusters to resample
            return Candidate(k, ", by the silhouette")
        if stabilities[k] >= _REPRODUCIBLE:
            return Candidate(k, ": its clusters are found again in other samples of the rows")
        del scores[k]
    k = max(stabilities, key=stabilities.__getitem__)
    return Candidate(k, ", though some of its clusters change from one sample of the rows to another")


def _order_free_sample(sample: Block, size: int, random: np.random.Generator) -> Block:
    """Up to `size` rows, shuffled. Which ones depends on their values, and not on the order they came in."""
    keys = sample.values @ random.normal(size=sample.n_features).astype(float_type(sample.values.dtype))
    return subset(sample, random.permutation(np.lexsort((sample.row_weights, keys)))[:size])


def _size_flaws(weights: np.ndarray, sizes: np.ndarray) -> tuple[bool, bool, int]:
    """The worst first: only two clusters matter; one holds nearly all; so many are too small to use."""
    shares = weights / weights.sum()
    least = min(_LEAST_SHARE, _LEAST_SHARE_OF_AVERAGE / len(shares))
    small = int(
        np.count_nonzero((shares < least) | (sizes < min(_FEWEST_ROWS, _SMALL_TABLE_SHARE * sizes.sum())))
    )
    return len(shares) - small <= 2, bool(shares.max() > _MOST_SHARE), small


def _least_stability(rows: Block, rung: Rung, seed: int) -> float:
    labels, k = rows.nearest(rung.centers), len(rung.centers)
    fit = Fit(Model(rung.centers, rows.geometry.name), float(rung.error), np.bincount(labels), rung.weights)
    settings = KMeansSettings(k, seed=seed)
    return float(
        np.fmin.reduce(
            cluster_stability(rows.values, rows.row_weights, labels, fit, METHODS["auto"], settings)
        )
    )
