"""Trees from the bottom up, on weighted points."""

import numpy as np

from daskcluster.engine.threads import in_parallel, n_threads, shares
from daskcluster.kernels.chain import merge_all
from daskcluster.kernels.columns import all_distances
from daskcluster.kernels.data import as_data


def agglomerate(points: np.ndarray, weights: np.ndarray, linkage: str, cosine: bool) -> np.ndarray:
    """The merges by rising height, each as a point of either side and the height."""
    distances = pairwise(points, cosine)
    if linkage == "ward" and (weights != 1).any():
        for row, weight in zip(distances, weights, strict=True):
            row *= np.sqrt(2 * weight * weights / (weight + weights))
    merges = merge_all(distances, weights, linkage)
    return merges[np.argsort(merges[:, 2], kind="stable")]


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
