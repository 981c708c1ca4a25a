"""Hartigan's moves over a short list of clusters for each row.

Threads review rows against clusters that stand still. One thread then moves the rows that want to, each
after a second look at the clusters as they are by then. So the result does not depend on the threads.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.data import weight_of
from daskcluster.kernels.frame import NONE, Clusters, Frame, change_of, read_point, square_between
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.simd import prefetch_row

LISTED = 8  # clusters per row
_LOOKED_AT_AGAIN = 3  # of them, before a move
_ALONE = 1 - 1e-9  # a row with this share of its cluster's weight stays
_AHEAD = 4  # rows, for prefetching


class Members(NamedTuple):
    """What is known of each row."""

    labels: np.ndarray
    lists: np.ndarray  # the clusters where it would cost least, the best first; NONE fills up
    margins: np.ndarray  # what the error would rise by if it went to its second choice


@kernel
def review(
    frame: Frame,
    clusters: Clusters,
    members: Members,
    rows: np.ndarray,
    offers: np.ndarray,
    twins: np.ndarray,
    point: np.ndarray,
    ids: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Renew the lists of `rows`, from their labels, their lists, those clusters' twins and `offers`."""
    for t in range(rows.size):
        i = rows[t]
        prefetch_row(frame.data.values, rows[min(t + _AHEAD, rows.size - 1)])
        read_point(frame, i, point, 0)
        own, weight = members.labels[i], weight_of(frame.data, i)
        count = _enlist(clusters, ids, 0, own)
        for j in members.lists[i]:
            count = _enlist(clusters, ids, count, j)
            if j != NONE:
                count = _enlist(clusters, ids, count, twins[j])
        for j in offers[t]:
            count = _enlist(clusters, ids, count, j)
        for place in range(count):
            costs[place] = _cost(frame, clusters, ids[place], own, weight, point)
        for place in range(LISTED):
            members.lists[i, place] = NONE
        best = second = np.inf
        for place in range(count):
            cost, rank = costs[place], 0
            for other in range(count):
                rank += (costs[other] < cost) | ((costs[other] == cost) & (other < place))
            if rank < LISTED:
                members.lists[i, rank] = ids[place]
            best, second = min(best, cost), min(second, max(best, cost))
        members.margins[i] = second - best if count > 1 else np.inf


@kernel
def move(frame: Frame, clusters: Clusters, members: Members, rows: np.ndarray, point: np.ndarray) -> float:
    """Move each of `rows` to the head of its list if that still pays. Returns the fall in error."""
    gain = 0.0
    for t in range(rows.size):
        i = rows[t]
        prefetch_row(frame.data.values, rows[min(t + _AHEAD, rows.size - 1)])
        read_point(frame, i, point, 0)
        own, weight = members.labels[i], weight_of(frame.data, i)
        staying = np.inf
        if own != NONE:
            staying = _cost(frame, clusters, own, own, weight, point)
        best, lowest = own, staying
        for j in members.lists[i, :_LOOKED_AT_AGAIN]:
            if np.int64(j) in (NONE, np.int64(own)):
                continue
            cost = _cost(frame, clusters, j, own, weight, point)
            if cost < lowest:
                best, lowest = j, cost
        if best != own:
            members.labels[i] = best
            _enter(clusters, best, weight, point)
            if own != NONE:
                _enter(clusters, own, -weight, point)
                gain += staying - lowest
    return gain


@helper
def _enlist(clusters: Clusters, ids: np.ndarray, count: int, j: int) -> int:
    """Add cluster j to the first `count` of `ids` unless it is vacant or there. Returns the new count."""
    if j == NONE or clusters.weights[j] <= 0:
        return count
    known = False
    for place in range(count):
        known |= ids[place] == j
    ids[count] = j
    return count + (not known)


@helper
def _cost(frame: Frame, clusters: Clusters, j: int, own: int, weight: float, point: np.ndarray) -> float:
    """How much higher cluster j's error is with the row than without it."""
    square = np.float64(square_between(point, 0, clusters.means, j))
    if j != own:
        return change_of(frame, clusters, j, weight, square)
    return 0.0 if weight > _ALONE * clusters.weights[j] else -change_of(frame, clusters, j, -weight, square)


@helper
def _enter(clusters: Clusters, j: int, weight: float, point: np.ndarray) -> None:
    before, means, row = clusters.weights[j], clusters.means, np.uint64(j)
    share = weight / (before + weight)
    clusters.squares[j] = max(clusters.squares[j] + share * before * square_between(point, 0, means, j), 0.0)
    clusters.weights[j] += weight
    for f in range(point.shape[1]):
        means[row, f] += np.float32(share) * (point[0, f] - means[row, f])
