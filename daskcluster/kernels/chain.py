"""Agglomeration by the nearest-neighbour chain, in quadratic time.

After Müllner, "Modern hierarchical, agglomerative clustering algorithms" (2011).
"""

import numpy as np

from daskcluster.kernels.jit import helper, kernel

_LINKAGES = ("single", "complete", "average", "ward")
_SINGLE, _COMPLETE, _AVERAGE, _WARD = range(len(_LINKAGES))


def merge_all(distances: np.ndarray, weights: np.ndarray, linkage: str) -> np.ndarray:
    """The merges as found, each as a point of either side and the height. Overwrites `distances`."""
    n = len(weights)
    merges, alive, chain = np.empty((n - 1, 3)), np.arange(n, dtype=np.uint32), np.empty(n, np.uint32)
    _merge_all(distances, weights.astype(np.float64), _LINKAGES.index(linkage), alive, chain, merges)
    return merges


@kernel
def _merge_all(
    distances: np.ndarray,
    weights: np.ndarray,
    linkage: int,
    alive: np.ndarray,
    chain: np.ndarray,
    merges: np.ndarray,
) -> None:
    length = 0
    for m in range(len(merges)):
        length = _grow(chain, length, distances, alive) - 2
        a, b = chain[length], chain[length + 1]
        if a > b:
            a, b = b, a
        height = distances[a, b]
        merges[m, 0], merges[m, 1], merges[m, 2] = a, b, height
        kept = 0
        for c in alive:  # b becomes the union, and a leaves
            alive[kept] = c
            kept += c != a
            if c != a and c != b:
                distances[b, c] = distances[c, b] = _to_union(
                    linkage, distances[a, c], distances[b, c], height, weights[a], weights[b], weights[c]
                )
        weights[b] += weights[a]
        alive = alive[:kept]


@helper
def _grow(chain: np.ndarray, length: int, distances: np.ndarray, alive: np.ndarray) -> int:
    """Follow nearest neighbours until the chain's last two are each other's. Returns its new length."""
    if length < 2:
        chain[0], length = alive[0], 1
    while True:
        last = chain[length - 1]
        nearest = chain[length - 2] if length > 1 else alive[1]  # a tie goes back, so there is no cycle
        least = distances[last, nearest]
        for c in alive:
            if distances[last, c] < least and c != last:
                nearest, least = c, distances[last, c]
        if length > 1 and nearest == chain[length - 2]:
            return length
        chain[length] = nearest
        length += 1


@helper
def _to_union(linkage: int, to_a: float, to_b: float, height: float, a: float, b: float, c: float) -> float:
    """Lance and Williams: the distance from a cluster of weight c to the union of two of weights a and b."""
    if linkage == _SINGLE:
        return to_a if to_a < to_b else to_b
    if linkage == _COMPLETE:
        return to_a if to_a > to_b else to_b
    if linkage == _AVERAGE:
        return (a * to_a + b * to_b) / (a + b)
    share = 1 / (a + b + c)
    square = (c + a) * share * to_a * to_a + (c + b) * share * to_b * to_b - c * share * height * height
    return np.sqrt(square) if square > 0 else 0.0
