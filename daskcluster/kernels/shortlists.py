"""Hartigan's moves over a short list of clusters for each row.

Threads review rows against clusters that stand still. One thread then moves the rows that want to, each
after a second look at the clusters as they are by then. So the result does not depend on the threads.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.data import weight_of
from daskcluster.kernels.frame import NONE, Clusters, Frame, change_of, square_between
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.pages import Found, forget, rank_lanes
from daskcluster.kernels.points import Points, square_of_points, unround
from daskcluster.kernels.simd import prefetch_row

LISTED = 8  # clusters per row
_OFFERS = 8  # of a probe's best centers, which compete for a row's list
_LOOKED_AT_AGAIN = 3  # of a list, before a move
_ALONE = 1 - 1e-9  # a row with this share of its cluster's weight stays
_AHEAD = 4  # rows, for prefetching


class Members(NamedTuple):
    """What is known of each row."""

    labels: np.ndarray
    lists: np.ndarray  # the clusters where it would cost least, the best first; NONE fills up
    margins: np.ndarray  # what the error would rise by if it went to its second choice


class Search(NamedTuple):
    """Rounded rows, and their clusters."""

    frame: Frame
    points: Points
    members: Members
    clusters: Clusters
    centers: Points  # the clusters' means, rounded as the rows are


@kernel
def review(
    search: Search, rows: np.ndarray, offers: np.ndarray, twins: np.ndarray, seen: np.ndarray, found: Found
) -> None:
    """Renew the lists of `rows`, from their labels, their lists, those clusters' twins and `offers`.

    `seen` is working memory: a zero for each cluster.
    """
    frame, points, members, clusters, centers = search
    for t in range(rows.size):
        i = np.uint64(rows[t])
        prefetch_row(points.values, rows[min(t + _AHEAD, rows.size - 1)])
        own, weight = members.labels[i], weight_of(frame.data, i)
        forget(found, 0)
        count = _enlist(clusters, found, seen, t + 1, 0, own)
        for place in range(LISTED):
            j = members.lists[i, place]
            count = _enlist(clusters, found, seen, t + 1, count, j)
            if j != NONE and twins.size:
                count = _enlist(clusters, found, seen, t + 1, count, twins[np.uint32(j)])
        for place in range(min(offers.shape[1], _OFFERS)):
            count = _enlist(clusters, found, seen, t + 1, count, offers[t, place])
        found.ids[0, count] = NONE
        best = second = np.inf
        for place in range(count):
            other = np.uint32(found.ids[0, place])
            square = max(square_of_points(points, i, centers, np.int64(other)), 0.0)
            cost = _cost(frame, clusters, other, own, weight, square)
            found.scores[0, place] = cost * (1 / weight)
            best, second = min(best, cost), min(second, max(best, cost))
        rank_lanes(found, 0)
        for place in range(LISTED):
            members.lists[i, place] = found.ranked[0, place]
        members.margins[i] = second - best if count > 1 else np.inf


@kernel
def move(search: Search, rows: np.ndarray, point: np.ndarray, changed: np.ndarray) -> float:
    """Move each of `rows` to the head of its list if that still pays. Returns the fall in error."""
    frame, points, members, clusters, _ = search
    gain = 0.0
    for t in range(rows.size):
        i = rows[t]
        prefetch_row(points.values, rows[min(t + _AHEAD, rows.size - 1)])
        unround(points, i, point, 0)
        own, weight = members.labels[i], weight_of(frame.data, i)
        staying = np.inf
        if own != NONE:
            staying = _cost(frame, clusters, own, own, weight, square_between(point, 0, clusters.means, own))
        best, lowest = own, staying
        for j in members.lists[i, :_LOOKED_AT_AGAIN]:
            if np.int64(j) in (NONE, np.int64(own)):
                continue
            cost = _cost(frame, clusters, j, own, weight, square_between(point, 0, clusters.means, j))
            if cost < lowest:
                best, lowest = j, cost
        if best != own:
            members.labels[i], changed[best] = best, True
            _enter(clusters, best, weight, point)
            if own != NONE:
                _enter(clusters, own, -weight, point)
                gain, changed[own] = gain + (staying - lowest), True
    return gain


@helper
def _enlist(clusters: Clusters, found: Found, seen: np.ndarray, turn: int, count: int, j: int) -> int:
    """Add cluster j to the first `count` ids, unless it is vacant or was seen in this `turn`."""
    if j == NONE:
        return count
    new = (seen[np.uint32(j)] != turn) & (clusters.weights[np.uint32(j)] > 0)
    found.ids[0, np.uint64(count)], seen[np.uint32(j)] = j, turn
    return count + new


@helper
def _cost(frame: Frame, clusters: Clusters, j: int, own: int, weight: float, square: float) -> float:
    """How much higher cluster j's error is with the row than without it."""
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
