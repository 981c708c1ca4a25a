"""Trees from the bottom up, on weighted points.

The nearest-neighbour chain (Müllner, "Modern hierarchical, agglomerative clustering algorithms", 2011) takes
quadratic time. Each step works on a whole row of distances, so NumPy is as fast here as a kernel would be.
"""

from typing import Any

import numpy as np

from daskcluster.engine.threads import in_parallel, n_threads, shares
from daskcluster.kernels.columns import all_distances
from daskcluster.kernels.data import as_data


def _ward(
    to_a: np.ndarray, to_b: np.ndarray, height: float, a: float, b: float, others: np.ndarray
) -> np.ndarray:
    share = 1 / (a + b + others)
    squares = (others + a) * share * to_a * to_a + (others + b) * share * to_b * to_b
    return np.sqrt(np.maximum(squares - others * share * height * height, 0))


# Lance and Williams: the distances to the union of two clusters, from the distances to each and the weights.
_RULES: dict[str, Any] = {
    "single": lambda to_a, to_b, *_: np.minimum(to_a, to_b),
    "complete": lambda to_a, to_b, *_: np.maximum(to_a, to_b),
    "average": lambda to_a, to_b, height, a, b, others: (a * to_a + b * to_b) / (a + b),
    "ward": _ward,
}


def agglomerate(points: np.ndarray, weights: np.ndarray, linkage: str, cosine: bool) -> np.ndarray:
    """The merges by rising height, each as a point of either side and the height."""
    distances = pairwise(points, cosine)
    if linkage == "ward" and (weights != 1).any():
        for row, weight in zip(distances, weights, strict=True):
            row *= np.sqrt(2 * weight * weights / (weight + weights))
    np.fill_diagonal(distances, np.inf)
    weights, gone = weights.copy(), np.zeros(len(points))  # infinite where a cluster has merged into another
    chain: list[int] = []
    merges = np.empty((len(points) - 1, 3))
    for merge in merges:
        a, b = _mutual_neighbours(distances, gone, chain)
        merge[:] = a, b, distances[a, b]
        joint = _RULES[linkage](distances[a], distances[b], merge[2], weights[a], weights[b], weights)
        joint[b] = gone[a] = np.inf
        distances[b] = distances[:, b] = joint
        weights[b] += weights[a]
    return merges[np.argsort(merges[:, 2], kind="stable")]


def _mutual_neighbours(distances: np.ndarray, gone: np.ndarray, chain: list[int]) -> list[int]:
    """Follow nearest neighbours until two are each other's, and take those off the chain."""
    if not chain:
        chain.append(int(gone.argmin()))
    while True:
        row = distances[chain[-1]]
        nearest = int((row + gone).argmin())
        if len(chain) > 1 and row[chain[-2]] <= row[nearest]:
            return sorted((chain.pop(), chain.pop()))
        chain.append(nearest)


def pairwise(points: np.ndarray, cosine: bool) -> np.ndarray:
    """All distances between points, which under cosine have unit length."""
    distances = np.empty((len(points), len(points)))

    def fill(rows: tuple[int, int]) -> None:
        out = distances[slice(*rows)]
        all_distances(as_data(points[slice(*rows)]), points, out)
        if cosine:
            out *= out
            out /= 2

    in_parallel(fill, shares(len(points), points.size, n_threads()))
    return distances
