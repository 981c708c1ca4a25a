"""Cluster ids that mean tomorrow what they meant today."""

from collections.abc import Collection, Iterator

import numpy as np

from daskcluster.drift.baseline import Baseline
from daskcluster.drift.distances import closest_centers
from daskcluster.errors import InputError
from daskcluster.profiles.matrices import Matrix, lengths, to_dense, to_sparse
from daskcluster.profiles.space import Space

GAP_FRACTION = 0.75
CANDIDATES = 8  # Previous centers that each new one may be matched to; the others are far past any cutoff.


def first_ids(sizes: np.ndarray, used: Collection[int] = ()) -> np.ndarray:
    """Number clusters by falling size, from 0 or from above the ids that are used."""
    return (
        max(used, default=-1) + 1 + np.argsort(np.argsort(-np.asarray(sizes, dtype=np.int64), kind="stable"))
    )


def starting_centers(previous: Baseline, space: Space) -> np.ndarray:
    """The previous centers in today's scaled features, for a warm start."""
    centers = to_dense(space.to_points(space.adopt(previous.centers, previous.space)))
    if space.metric == "cosine":  # a center none of whose terms is left starts midway between all terms
        centers[~centers.any(axis=1)] = 1 / np.sqrt(centers.shape[1])
    return centers


def match_ids(
    previous: Baseline, centers: np.ndarray, sizes: np.ndarray, space: Space, used: Collection[int] = ()
) -> np.ndarray:
    """Give a model's clusters the ids of the previous ones, closest pair first.

    `centers` are in the scaled features of `space`. They are compared in the previous result's scaling,
    reached through the input's units. A cluster inherits an id only within that id's cutoff: its spread,
    or three quarters of the way to its nearest neighbour if that is more. The others get ids above
    all of `used` and of the previous result's, by falling size.
    """
    if not previous.shared_features(space).any():
        raise InputError(
            "The previous result has none of this run's features (its first is "
            f"{previous.space.names[0]!r}); use its columns, or run without a previous result."
        )
    centers = to_sparse(centers) if space.sparse else centers
    if space.metric == "cosine":
        # A direction has no place in the input's units; this is the length of a standardized row.
        centers = centers * np.sqrt(centers.shape[1])
    old = previous.among_shared(previous.points, space)
    new = previous.among_shared(previous.locate(space.to_input(centers), space), space)

    ids = np.full(new.shape[0], -1)
    unclaimed = set(range(old.shape[0]))
    familiar = _familiar(centers, space, previous) if space.of_kind("term").any() else None
    for cluster, ancestor in _close_pairs(new, old, _cutoffs(old, previous.radii), familiar):
        if ids[cluster] < 0 and ancestor in unclaimed:
            ids[cluster] = previous.ids[ancestor]
            unclaimed.remove(ancestor)
    fresh = ids < 0
    ids[fresh] = first_ids(np.asarray(sizes)[fresh], [*used, *previous.ids])
    return ids


def _familiar(centers: Matrix, space: Space, previous: Baseline) -> np.ndarray:
    """The part of each center's length that lies in terms which the previous result has."""
    (known,) = np.nonzero(space.positions_in(previous.space) >= 0)
    return lengths(centers[:, known]) / lengths(centers)


def _cutoffs(centers: Matrix, radii: np.ndarray) -> np.ndarray:
    if len(radii) == 1:
        return np.array([np.inf])
    _, distances = closest_centers(centers, centers, 2)
    return np.maximum(radii, GAP_FRACTION * distances[:, 1])


def _close_pairs(
    new: Matrix, old: Matrix, cutoffs: np.ndarray, familiar: np.ndarray | None
) -> Iterator[tuple[int, int]]:
    ancestors, distances = closest_centers(new, old, min(CANDIDATES, len(cutoffs)))
    if familiar is not None:  # the rest of a center is at a right angle to all the previous ones
        distances = np.sqrt(np.maximum(2 - (2 - distances**2) * familiar[:, None], 0))
    clusters, ranks = np.nonzero(distances <= cutoffs[ancestors])
    for pair in np.argsort(distances[clusters, ranks], kind="stable"):
        yield clusters[pair], ancestors[clusters[pair], ranks[pair]]
