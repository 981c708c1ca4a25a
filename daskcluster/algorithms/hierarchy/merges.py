"""A sequence of merges as a tree, and the clusters at any level of it."""

import numpy as np

from daskcluster.engine.blocks import as_block
from daskcluster.engine.geometry import Geometry


def as_linkage(merges: np.ndarray) -> np.ndarray:
    """Merges that name a leaf of either side, in SciPy's format: both sides' nodes, height, and leaves."""
    n_leaves = len(merges) + 1
    parents, counts = list(range(2 * n_leaves - 1)), [1] * n_leaves

    def root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    linkage = np.empty((len(merges), 4))
    for i, (left, right, height) in enumerate(merges.tolist()):
        a, b = sorted((root(int(left)), root(int(right))))
        parents[a] = parents[b] = n_leaves + i
        counts.append(counts[a] + counts[b])
        linkage[i] = a, b, height, counts[-1]
    return linkage


def clusters_of(linkage: np.ndarray, count: int) -> np.ndarray:
    """Each leaf's cluster when the last merges are undone, numbered in the order of their first leaves."""
    n_leaves = len(linkage) + 1
    tops = list(range(2 * n_leaves - count))
    children = linkage[:, :2].astype(int).tolist()
    for node in reversed(range(n_leaves, len(tops))):
        left, right = children[node - n_leaves]
        tops[left] = tops[right] = tops[node]
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(top, len(numbers)) for top in tops[:n_leaves]], np.int32)


def centers_of_unions(
    means: np.ndarray, weights: np.ndarray, clusters: np.ndarray, directions: np.ndarray, geometry: Geometry
) -> np.ndarray:
    """The best center for each cluster of leaves. Under cosine, `directions` stand in for a zero mean."""
    # Means are taken around one leaf of each cluster, so that a cluster of equal leaves has no error.
    firsts = np.unique(clusters, return_index=True)[1]
    centers, shares = as_block(means).points(firsts), weights / np.bincount(clusters, weights)[clusters]
    offsets = (means - means[firsts[clusters]]) * shares[:, None]
    if isinstance(offsets, np.ndarray):
        np.add.at(centers, clusters, offsets)
    else:
        np.add.at(centers, (clusters[(offsets := offsets.tocoo()).row], offsets.col), offsets.data)
    return geometry.centers(centers, as_block(directions).points(firsts))
