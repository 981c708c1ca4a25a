"""Swaps among many centers: what each cluster would gain by a split, and what its removal would cost."""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.data import factor_of, weight_of
from daskcluster.kernels.frame import NONE, Clusters, Frame, error_in, read_point, square_between
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.shortlists import Members
from daskcluster.kernels.simd import prefetch_row

_SPLIT_ROUNDS = 2  # of 2-means, after a first cut
_HEIRS_TRIED = 16
_AHEAD = 4  # rows, for prefetching


class Roster(NamedTuple):
    """The rows of cluster j are `rows[starts[j] : starts[j + 1]]`."""

    rows: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, k: int) -> "Roster":
        ends = np.cumsum(np.bincount(labels + 1, minlength=k + 1))
        roster = cls(np.empty(len(labels), np.int64), np.append(0, ends))
        _sort(labels, roster.starts.copy(), roster.rows)
        return cls(roster.rows, ends)


class Prospects(NamedTuple):
    """For each cluster, but for `sides`."""

    gains: np.ndarray  # of a split
    sides: np.ndarray  # per row, whether the split would take it away
    costs: np.ndarray  # of a removal
    heirs: np.ndarray  # the neighbour to merge with
    merging: np.ndarray  # whether that costs less than sending each row to its second choice


@kernel
def _sort(labels: np.ndarray, places: np.ndarray, rows: np.ndarray) -> None:
    for i in range(labels.size):
        rows[places[labels[i] + 1]] = i
        places[labels[i] + 1] += 1


@kernel
def exact_means(frame: Frame, roster: Roster, some: np.ndarray, means: np.ndarray) -> None:
    """The means of some clusters' rows in float64, outside the frame. Exact for equal rows."""
    data = frame.data
    for j in some:
        rows, total = roster.rows[roster.starts[j] : roster.starts[j + 1]], 0.0
        for t in range(rows.size):
            prefetch_row(data.values, rows[min(t + _AHEAD, rows.size - 1)])
            i, to = np.uint64(rows[t]), np.uint64(j)
            total += weight_of(data, i)
            share, factor = weight_of(data, i) / total, factor_of(data, i)
            for f in range(means.shape[1]):
                kept = means[to, f] if t else 0.0
                means[to, f] = kept + share * (data.values[i, f] * factor - kept)


@kernel
def recount(
    frame: Frame,
    clusters: Clusters,
    roster: Roster,
    some: np.ndarray,
    draws: np.ndarray,
    prospects: Prospects,
    points: np.ndarray,
    halves: np.ndarray,
) -> None:
    """Work out some clusters afresh from their rows. Given `draws` in [0, 1), also find each a split.

    `points` has room for the rows of the largest, and `halves` for four.
    """
    for j in some:
        start, size = roster.starts[j], roster.starts[j + 1] - roster.starts[j]
        rows, total, squares = roster.rows[start : start + size], 0.0, 0.0
        for t in range(size):
            prefetch_row(frame.data.values, roster.rows[min(start + t + _AHEAD, roster.rows.size - 1)])
            read_point(frame, rows[t], points, t)
            total += weight_of(frame.data, rows[t])
            _approach(clusters.means, j, points, t, weight_of(frame.data, rows[t]) / total)
        for t in range(size):
            squares += weight_of(frame.data, rows[t]) * square_between(points, t, clusters.means, j)
        clusters.weights[j], clusters.squares[j], prospects.gains[j] = total, squares, 0.0
        if draws.size and squares > 0:
            between = _split(frame, clusters, j, rows, draws[j], prospects.sides, points, halves)
            prospects.gains[j] = error_in(frame, total, squares) - error_in(frame, total, squares - between)


@helper
def _approach(means: np.ndarray, j: int, points: np.ndarray, t: int, share: float) -> None:
    """Move a mean part of the way to a point; all the way, whatever it held, for a share of 1."""
    to, row, step = np.uint64(j), np.uint64(t), np.float32(share)
    keep = np.float32(share < 1)
    for f in range(points.shape[1]):
        means[to, f] = keep * means[to, f] + step * (points[row, f] - keep * means[to, f])


@helper
def _split(
    frame: Frame,
    clusters: Clusters,
    j: int,
    rows: np.ndarray,
    draw: float,
    sides: np.ndarray,
    points: np.ndarray,
    halves: np.ndarray,
) -> float:
    """Cut through the mean, across the way to a row drawn by its error. Returns the squares that it saves."""
    left, far = draw * clusters.squares[j], 0
    while far < rows.size - 1:
        left -= weight_of(frame.data, rows[far]) * square_between(points, far, clusters.means, j)
        if left < 0:
            break
        far += 1
    for f in range(points.shape[1]):
        halves[0, f], halves[1, f] = 2 * clusters.means[j, f] - points[far, f], points[far, f]
    staying = leaving = 0.0
    for number in range(_SPLIT_ROUNDS + 1):
        old, staying, leaving = 2 * (number % 2), 0.0, 0.0
        for t in range(rows.size):
            side = square_between(points, t, halves, old + 1) < square_between(points, t, halves, old)
            weight, sides[rows[t]] = weight_of(frame.data, rows[t]), side
            staying, leaving = staying + weight * (not side), leaving + weight * side
            _approach(halves, 2 - old + side, points, t, weight / (leaving if side else staying))
        if staying == 0 or leaving == 0:
            return 0.0
    return square_between(halves, 2 - old, halves, 3 - old) * (staying / (staying + leaving) * leaving)


@kernel
def price_removals(
    frame: Frame, clusters: Clusters, members: Members, roster: Roster, some: np.ndarray, prospects: Prospects
) -> None:
    """A cluster can merge with the second choice of one of its rows, or let each go its own way."""
    weights, squares = clusters.weights, clusters.squares
    for j in some:
        rows = roster.rows[roster.starts[j] : roster.starts[j + 1]]
        scattering, merging, heir = 0.0, np.inf, NONE
        for i in rows:
            scattering += members.margins[i]
        for i in rows[:: rows.size // _HEIRS_TRIED + 1]:
            other = members.lists[i, np.int64(members.lists[i, 0] == j)]
            if other != NONE and weights[other] > 0:
                both = weights[j] + weights[other]
                between = square_between(clusters.means, j, clusters.means, other) * (weights[j] / both)
                cost = error_in(frame, both, squares[j] + squares[other] + between * weights[other])
                cost -= error_in(frame, weights[j], squares[j]) + error_in(
                    frame, weights[other], squares[other]
                )
                if cost < merging:
                    merging, heir = cost, other
        prospects.costs[j], prospects.heirs[j] = min(scattering, merging), heir
        prospects.merging[j] = merging < scattering


@kernel
def swap(
    labels: np.ndarray,
    roster: Roster,
    prospects: Prospects,
    spares: np.ndarray,
    widest: np.ndarray,
    daring: float,
    touched: np.ndarray,
    twins: np.ndarray,
) -> None:
    """Let `spares` take half of the `widest` clusters, while that costs less than `daring` times the gain.

    Marks the clusters that changed, and each split one's new twin.
    """
    place = 0
    for spare in spares:
        heir = np.int64(prospects.heirs[spare])
        if touched[spare] or (heir != NONE and touched[heir]):
            continue
        while place < widest.size and (touched[widest[place]] or widest[place] in (spare, heir)):
            place += 1
        if place == widest.size or daring * prospects.gains[widest[place]] <= prospects.costs[spare]:
            break
        wide = widest[place]
        for i in roster.rows[roster.starts[spare] : roster.starts[spare + 1]]:
            labels[i] = heir if prospects.merging[spare] else NONE
        for i in roster.rows[roster.starts[wide] : roster.starts[wide + 1]]:
            labels[i] = spare if prospects.sides[i] else wide
        touched[spare] = touched[wide] = touched[spare if heir == NONE else heir] = True
        twins[wide] = spare
