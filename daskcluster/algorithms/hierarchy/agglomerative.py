"""Trees from the bottom up, on weighted points."""

import numpy as np

from daskcluster.algorithms.hierarchy.settings import Linkage
from daskcluster.engine.blocks import as_block
from daskcluster.engine.geometry import EUCLIDEAN, Geometry
from daskcluster.engine.threads import in_parallel, n_threads, shares
from daskcluster.kernels.chain import merge_all


def agglomerate(
    points: np.ndarray, weights: np.ndarray, linkage: Linkage, geometry: Geometry = EUCLIDEAN
) -> np.ndarray:
    """The merges by rising height, each as a point of either side and the height."""
    distances = pairwise(points, geometry)
    if linkage == "ward" and (weights != 1).any():
        for row, weight in zip(distances, weights, strict=True):
            row *= np.sqrt(2 * weight * weights / (weight + weights))
    merges = merge_all(distances, weights, linkage)
    return merges[np.argsort(merges[:, 2], kind="stable")]


def pairwise(points: np.ndarray, geometry: Geometry = EUCLIDEAN) -> np.ndarray:
    """All distances between points that the geometry has already scaled."""
    distances = np.empty((n := points.shape[0], n))

    def fill(rows: tuple[int, int]) -> None:
        geometry.convert(as_block(points[slice(*rows)]).all_distances(points, distances[slice(*rows)]))

    in_parallel(fill, shares(n, points.size, n_threads()))
    return distances
