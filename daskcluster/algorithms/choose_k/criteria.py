"""Measures of how well clusters fit. Each is NaN where it has no meaning, as for a single cluster."""

import numpy as np

from daskcluster.algorithms.hierarchy.agglomerative import pairwise
from daskcluster.algorithms.kmeans.tally import error_at
from daskcluster.engine.blocks import Block, as_block
from daskcluster.kernels.sums import Sums

_SILHOUETTE_ROWS = 2048
_SETS_PER_PRODUCT = 6  # sets of centers that share one reading of the distances
_WINDOW = 1 / 8  # of the way from one center to another


def calinski_harabasz(centers: np.ndarray, sums: Sums, n_rows: int) -> float:
    """The variance between clusters over that within them (Calinski and Harabasz, 1974)."""
    k, means = len(centers), sums.means(centers)
    within = error_at(means, sums, centers)
    between = (sums.weights * np.square(means - np.average(means, 0, sums.weights)).sum(axis=1)).sum()
    return float(between / within * (n_rows - k) / (k - 1)) if k > 1 and within > 0 else np.nan


def davies_bouldin(centers: np.ndarray, radii: np.ndarray) -> float:
    """Each cluster's worst ratio of two radii to their centers' distance (Davies and Bouldin, 1979)."""
    if len(centers) < 2:
        return np.nan
    apart = pairwise(centers)
    np.fill_diagonal(apart, np.inf)
    return float(((radii + radii[:, None]) / apart).max(axis=1).mean())


def silhouettes(sample: Block, center_sets: list[np.ndarray]) -> np.ndarray:
    """The mean silhouette (Rousseeuw, 1987) of each set's clusters, on a shuffled sample's first rows."""
    sample = sample.part(0, _SILHOUETTE_ROWS)
    distances = pairwise(sample.scaled(), sample.geometry)
    weights, scores = sample.row_weights, []
    for first in range(0, len(center_sets), _SETS_PER_PRODUCT):
        some = center_sets[first : first + _SETS_PER_PRODUCT]
        labels = [np.unique(sample.nearest(each), return_inverse=True)[1] for each in some]
        members = [(each == np.arange(each.max() + 1)[:, None]) * weights for each in labels]
        sums = np.split(np.vstack(members) @ distances, np.cumsum([len(each) for each in members])[:-1])
        scores += [_silhouette(each.T, weights, own) for each, own in zip(sums, labels, strict=True)]
    return np.array(scores)


def _silhouette(sums: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> float:
    """`sums` holds, for each row and cluster, the weighted sum of the distances to that cluster's rows."""
    if sums.shape[1] < 2:
        return np.nan
    own, totals = (np.arange(len(labels)), labels), np.bincount(labels, weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        inside = sums[own] / (totals[labels] - weights)
        sums[own] = np.inf
        outside = (sums / totals).min(axis=1)
        scores = np.nan_to_num((outside - inside) / np.maximum(inside, outside))  # a lone row scores 0
    return float(np.average(scores, weights=weights))


def crowding(sample: Block, centers: np.ndarray) -> float:
    """How dense rows are midway between neighbouring centers, relative to the sparser center; from 0 to 1.

    Density is taken along the line between the two, so features that do not part them do not blur it. Rows
    count only if they lie straight before the two clusters' common border: a cluster that merely narrows
    towards its border is then no gap, and noise of any convex shape scores 1.
    """
    labels, apart = sample.nearest(centers), pairwise(centers) ** 2
    neighbours = np.where(np.eye(len(centers), dtype=bool), np.inf, apart).argmin(axis=1)
    ratios = np.ones(len(centers))
    for pair in enumerate(neighbours):
        rows, (own, other) = np.flatnonzero(np.isin(labels, pair)), pair
        # By distances alone, so that sparse rows stay sparse: each row's place on the line, and its nearest
        # center once it is moved along the line to the border.
        squares = as_block(sample.scaled(rows)).all_distances(centers) ** 2
        places = 0.5 + (squares[:, own] - squares[:, other]) / (2 * apart[pair])
        facing = np.isin((squares + np.outer(0.5 - places, apart[other] - apart[own])).argmin(axis=1), pair)
        near, border, far = (
            sample.row_weights[rows] @ (facing & (np.abs(places - place) < _WINDOW)) for place in (0, 0.5, 1)
        )
        ratios[pair[0]] = border / max(min(near, far), border) if border else 0
    return float(np.average(ratios[labels], weights=sample.row_weights))
