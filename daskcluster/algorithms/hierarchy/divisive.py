"""Trees from the top down, on weighted points: always the split by 2-means that lowers the error most."""

import heapq

import numpy as np

from daskcluster.algorithms.hierarchy.agglomerative import pairwise
from daskcluster.kernels.bisection import Bisector


def divide(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The splits as merges by rising height, each as a point of either side and the height."""
    waiting: list[tuple[float, int, np.ndarray, np.ndarray]] = []
    points = points if isinstance(points, np.ndarray) else _coordinates(points)
    bisect = Bisector(points, weights)

    def offer(members: np.ndarray) -> None:
        if len(members) > 1:
            gain, side = bisect(members)
            heapq.heappush(waiting, (-gain, members[0], members[side], members[~side]))

    offer(np.arange(len(points)))
    splits = np.empty((len(points) - 1, 3))
    for split in splits:
        loss, _, left, right = heapq.heappop(waiting)
        split[:] = left[0], right[0], np.sqrt(2 * abs(loss))
        offer(left)
        offer(right)
    # A part can gain more by its split than the whole did, but no branch may stand above its parent.
    splits[:, 2] = np.minimum.accumulate(splits[:, 2])
    return splits[::-1]


def _coordinates(points: np.ndarray) -> np.ndarray:
    """Dense points that lie as far apart as these sparse ones, in at most one dimension per point."""
    from scipy.linalg.lapack import dpstrf

    gram = pairwise(points)
    firsts = (gram == 0).argmax(axis=1)  # equal points must stay exactly equal
    gram *= gram
    gram -= gram[0] + gram[:, :1]
    gram *= -0.5
    factor, pivots, rank, _ = dpstrf(gram.T, lower=True, overwrite_a=True)  # Cholesky's, with pivoting
    return np.tril(factor[:, : max(rank, 1)])[np.argsort(pivots)[firsts]]
