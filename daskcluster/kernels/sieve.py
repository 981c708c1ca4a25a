"""Each row's n nearest of many centers, exactly: rounded points rule out most, and the rest are measured.

Let rounding move a row by a and a center by b, and let R be the distance between the rounded points. The
true distance is at least R - a - b. For any share s between 0 and 1, its square is therefore at least
(1 - s) R^2 - 2 (a^2 + b^2) / s. A center is measured only if that bound leaves it a chance.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from daskcluster.kernels.data import Data, as_data, square_to
from daskcluster.kernels.emitter import I16, I32, I64, Emitter, vectorized
from daskcluster.kernels.frame import LANES, NONE, Frame, aligned
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.pages import (
    KEPT,
    ROWS_AT_ONCE,
    Found,
    Pages,
    emit_scores,
    forget,
    keep_lowest,
    leading,
    rank_lanes,
)
from daskcluster.kernels.points import BYTES_PAY, FEWEST_BYTES, NOISE, Points

_BYTE_SHARE, _FLOAT_SHARE = 1 / 48, 2.0**-10  # s, which is best near (a + b) / R
_SLAB_BYTES, _MOST_SLAB_PAGES = 2**19, 256  # of centers that stay in the cache while a batch of rows passes
_BATCH = 512  # rows
_FEWEST_CENTERS, _FEWEST_ROWS = 512, 1024  # for which bytes are worth a trial
_TRIAL_ROWS, _MEASURE_COST = 32, 100  # to measure a center costs what bytes save on this many
_OVERFLOW = 1e37


class Nearest(NamedTuple):
    """Per row, n centers as a heap: the farthest first. NONE stands where no distance is finite."""

    labels: np.ndarray
    squares: np.ndarray


class Sieve(NamedTuple):
    centers: np.ndarray
    frame: Frame
    pages: Pages
    share: float

    @classmethod
    def of(cls, centers: np.ndarray, in_bytes: bool) -> "Sieve":
        centers, (k, d) = np.require(centers, np.float64, ["C", "W"]), centers.shape
        frame, share = Frame.around(as_data(centers), centers, 0.0), _BYTE_SHARE if in_bytes else _FLOAT_SHARE
        points = Points.of_rows(frame, np.arange(k), in_bytes)
        slopes = np.full(k, 1 - share - (d + 8) * 2.0**-23)  # less what float32 may add to a sum of squares
        intercepts = points.terms[:, NOISE].astype(np.float64) * (-2 / share)
        return cls(centers, frame, Pages.of(points, np.arange(k), slopes, intercepts), share)

    def nearest(self, data: Data, rows: np.ndarray, n: int) -> Nearest:
        """Of centers that are equally far, the first is taken."""
        best = self._search(data, rows, n)[0]
        if data.factors.size:  # a zero row has no direction
            best.labels[data.factors[rows] == 0] = np.arange(n)[::-1]
        return best

    def pays(self, data: Data, rows: np.ndarray, n: int) -> bool:
        """Whether it rules out enough centers, for some of `rows`, to beat a search in finer numbers."""
        some = rows[:: len(rows) // _TRIAL_ROWS + 1].copy()
        return self._search(data, some, n)[1] <= len(some) * (4 * n + len(self.centers) / _MEASURE_COST)

    def _search(self, data: Data, rows: np.ndarray, n: int) -> tuple[Nearest, int]:
        best = Nearest(np.full((len(rows), n), NONE, np.int32), np.full((len(rows), n), np.inf))
        frame, values, measured = self.frame._replace(data=data), self.pages.values, 0
        slab = 2 * min(_SLAB_BYTES // values[:2].nbytes + 1, _MOST_SLAB_PAGES // 2, len(values) // 2)
        room = np.arange(_BATCH), aligned(ROWS_AT_ONCE, slab * LANES), Found.room_for(1)
        for first in range(0, len(rows), _BATCH):
            batch = slice(first, first + _BATCH)
            points = Points.of_rows(frame, rows[batch], self.pages.in_bytes)
            heaps = Nearest(best.labels[batch], best.squares[batch])
            measured += _sift(data, rows[batch], points, self, heaps, *room)
        return best, measured


def sieve_if_faster(
    make: Callable[[], Sieve], data: Data, rows: np.ndarray, k: int, n: int, fewest_rows: int = _FEWEST_ROWS
) -> Sieve | None:
    """The sieve in bytes, where it would find the n nearest of k centers sooner than finer numbers."""
    enough = len(rows) >= fewest_rows and k >= _FEWEST_CENTERS and data.values.shape[1] >= FEWEST_BYTES
    return make() if BYTES_PAY and enough and make().pays(data, rows, n) else None


@kernel
def _sift(
    data: Data,
    rows: np.ndarray,
    points: Points,
    sieve: Sieve,
    best: Nearest,
    places: np.ndarray,
    bounds: np.ndarray,
    found: Found,
) -> int:
    """Returns how many distances were measured."""
    n_pages, slab, measured = len(sieve.pages.ids), bounds.shape[1] // LANES, 0
    for start in range(0, n_pages, slab):
        count = min(slab, n_pages - start)
        for first in range(0, rows.size, ROWS_AT_ONCE):
            for page in range(0, count, 2):
                _bound_two_pages(points, places[first : rows.size], sieve.pages, start, page, bounds)
            for t in range(first, min(first + ROWS_AT_ONCE, rows.size)):
                slack = np.float64(points.terms[t, NOISE]) * (2 / sieve.share)
                chances = bounds[t - first, : count * LANES]
                measured += _measure(data, rows[t], sieve, start * LANES, chances, slack, best, t, found)
    return measured


@helper
def _measure(
    data: Data,
    row: int,
    sieve: Sieve,
    offset: int,
    bounds: np.ndarray,
    slack: float,
    best: Nearest,
    t: int,
    found: Found,
) -> int:
    """Enter the centers from `offset` on whose `bounds` leave them a chance. The likeliest go first."""
    likeliest = min(best.labels.shape[1], KEPT) if best.labels[t, 0] == NONE else 0
    if likeliest:
        forget(found, 0)
        _lowest_by_lane(bounds, found)
        rank_lanes(found, 0)
    measured, turn, page, lanes = 0, 0, -1, 0
    while True:
        if turn < likeliest:
            place = int(np.int64(found.ranked[0, turn]))
            turn += 1
        else:
            limit = best.squares[t, 0] * sieve.frame.scale * sieve.frame.scale * (1 + 1e-6) + slack
            limit = np.float32(limit if limit < _OVERFLOW else np.inf)
            while not lanes and (page + 1) * LANES < bounds.size:
                page += 1
                lanes = _not_above(bounds, page, limit)
            if not lanes:
                return measured
            place, lanes = page * LANES + _lowest_bit(lanes), lanes & (lanes - 1)
            for earlier in range(likeliest):
                place = NONE if place == found.ranked[0, earlier] else place
        if place != NONE and offset + place < len(sieve.centers):
            square = square_to(data, row, sieve.centers, offset + place)
            if not square < np.inf:
                return measured
            _push(best.labels[t], best.squares[t], offset + place, square)
            measured += 1


@helper
def _push(labels: np.ndarray, squares: np.ndarray, label: int, square: float) -> None:
    """Let a center take the place of the farthest in a heap, if it is nearer."""
    if (square, label) >= (squares[0], labels[0]):
        return
    place = 0
    while 2 * place + 1 < labels.size:
        child = 2 * place + 1
        if child + 1 < labels.size:
            child += (squares[child + 1], labels[child + 1]) > (squares[child], labels[child])
        if (square, label) >= (squares[child], labels[child]):
            break
        labels[place], squares[place], place = labels[child], squares[child], child
    labels[place], squares[place] = label, square


@vectorized(LANES)
def _bound_two_pages(e: Emitter, points: Any, some: Any, pages: Any, start: Any, page: Any, out: Any) -> None:
    places = [page, e.add(page, I64(1))]
    scores = emit_scores(e, points, leading(e, some), pages, [e.add(start, place) for place in places])
    for place, vectors in zip(places, scores, strict=True):
        for row, vector in enumerate(vectors):
            e.write(vector, e.element(out, I64(row), e.mul(place, I64(LANES))))


@vectorized(KEPT)
def _lowest_by_lane(e: Emitter, scores: Any, found: Any) -> None:
    pointers = found.scores.data, found.ids.data
    kept = [e.variable(e.read(pointer)) for pointer in pointers]
    with e.loop(e.udiv(scores.nitems, I64(KEPT))) as vector:
        first = e.splat(e.trunc(e.mul(vector.index, I64(KEPT)), I32))
        places = e.add(first, e.of(I32)(list(range(KEPT))))
        addresses = (e.bitcast(each, pointer.type) for each, pointer in zip(kept, pointers, strict=True))
        keep_lowest(e, e.read(e.at(scores.data, vector.index, KEPT)), places, *addresses)
    for each, pointer in zip(kept, pointers, strict=True):
        e.write(e.load(each), pointer)


@vectorized(LANES, returns=types.int64)
def _not_above(e: Emitter, scores: Any, page: Any, limit: Any) -> Any:
    """A bit for each lane whose score is at most `limit`, or NaN."""
    lanes = e.fcmp_unordered("<=", e.read(e.at(scores.data, page, LANES)), e.splat(limit))
    return e.zext(e.bitcast(lanes, I16), I64)


@vectorized(1, returns=types.int64)
def _lowest_bit(e: Emitter, bits: Any) -> Any:
    return e.ctpop(e.and_(e.not_(bits), e.sub(bits, I64(1))))
