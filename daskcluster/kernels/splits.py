"""Swaps among many centers: what each cluster would gain by a split, and what its removal would cost."""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.data import factor_of, value_of, weight_of
from daskcluster.kernels.frame import NONE, Frame, error_in, square_between
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.points import Points, add_offset, round_point, square_of_points, unround
from daskcluster.kernels.shortlists import Search
from daskcluster.kernels.simd import prefetch_row

_SPLIT_ROUNDS = 2  # of 2-means, after a first cut
_LEAST_HALF = 1e-30  # share of the weight, whose inverse must fit float32
_HEIRS_TRIED = 16
_AHEAD = 8  # rows, for prefetching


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
                means[to, f] = kept + share * (value_of(data.values, i, f) * factor - kept)


@kernel
def recount(
    search: Search,
    roster: Roster,
    some: np.ndarray,
    draws: np.ndarray,
    prospects: Prospects,
    room: np.ndarray,
    halves: Points,
) -> None:
    """Work out some clusters afresh from their rows. Given `draws` in [0, 1), also find each a split.

    `room` is for three points in float32, and `halves` for two rounded ones.
    """
    frame, points, _, (means, weights, squares), _ = search
    shift = room[2]
    for j in some:
        start, stop = roster.starts[j], roster.starts[j + 1]
        rows, total, spread = roster.rows[start:stop], 0.0, 0.0
        for i in rows:
            total += weight_of(frame.data, i)
        if rows.size:  # offsets from one of the rows lose no digits, and are 0 if all are equal
            unround(points, rows[0], means, j)
            shift[:] = 0
            for t in range(rows.size):
                prefetch_row(points.values, roster.rows[min(start + t + _AHEAD, roster.rows.size - 1)])
                share = weight_of(frame.data, rows[t]) / total
                spread += share * add_offset(points, rows[t], share, means, j, shift)
            for f in range(shift.size):
                means[j, f] += shift[f]
            unround(points, rows[0], room, 0)
            spread = max(spread - square_between(room, 0, means, j), 0.0)
        weights[j], squares[j], prospects.gains[j] = total, total * spread, 0.0
        if draws.size and spread > 0:
            left = max(squares[j] - _split(search, j, rows, draws[j], prospects.sides, room, halves), 0.0)
            prospects.gains[j] = error_in(frame, total, squares[j]) - error_in(frame, total, left)


@helper
def _split(
    search: Search, j: int, rows: np.ndarray, draw: float, sides: np.ndarray, room: np.ndarray, halves: Points
) -> float:
    """Cut through the mean, across the way to a row drawn by its error. Returns the squares that it saves."""
    frame, points, _, (means, weights, squares), _ = search
    round_point(means, j, halves, 0)
    left, far, shift = draw * squares[j], 0, room[2]
    while far < rows.size - 1:
        left -= weight_of(frame.data, rows[far]) * square_of_points(points, rows[far], halves, 0)
        if left < 0:
            break
        far += 1
    unround(points, rows[far], room, 1)
    for f in range(shift.size):
        room[0, f] = 2 * means[j, f] - room[1, f]
    staying = leaving = 0.0
    for _ in range(_SPLIT_ROUNDS + 1):
        for half in range(2):
            round_point(room, half, halves, half)
        for i in rows:
            sides[i] = square_of_points(points, i, halves, 1) < square_of_points(points, i, halves, 0)
        shift[:], staying, leaving = 0, 0.0, 0.0
        for i in rows:
            share = weight_of(frame.data, i) / weights[j]
            staying, leaving = staying + share * (not sides[i]), leaving + share * sides[i]
            if sides[i]:
                add_offset(points, i, share, means, j, shift)
        if min(staying, leaving) < _LEAST_HALF:
            return 0.0
        for f in range(shift.size):
            room[0, f] = means[j, f] - shift[f] * np.float32(1 / staying)
            room[1, f] = means[j, f] + shift[f] * np.float32(1 / leaving)
    return square_between(room, 0, room, 1) * staying * leaving * weights[j]


@kernel
def price_removals(search: Search, roster: Roster, some: np.ndarray, prospects: Prospects) -> None:
    """A cluster can merge with the second choice of one of its rows, or let each go its own way."""
    frame, _, members, clusters, _ = search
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
