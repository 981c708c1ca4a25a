"""Centers in pages of LANES, one in each lane of a vector, and the scores of a few points against them."""

from typing import Any, NamedTuple

import numpy as np

from daskcluster.kernels.emitter import F32, I32, I64, Emitter, vectorized
from daskcluster.kernels.frame import LANES, NONE, aligned
from daskcluster.kernels.jit import kernel
from daskcluster.kernels.points import (
    NORM,
    UNIT,
    Points,
    add_byte_products,
    bias,
    holds_bytes,
    square_of_product,
    term,
    words_for,
)
from daskcluster.kernels.tiles import TILE

KEPT = 2 * LANES  # scores per point: even and odd pages have lanes of their own
ROWS_AT_ONCE = TILE // 6  # whose sums for one page fill a quarter to a half of the registers


class Pages(NamedTuple):
    """A center's score is `slope * squared distance + intercept`."""

    values: np.ndarray  # pages x the words of a point x LANES
    ids: np.ndarray  # pages x LANES, as are the others; NONE in a lane that is not used
    units: np.ndarray
    norms: np.ndarray
    slopes: np.ndarray
    intercepts: np.ndarray

    @classmethod
    def of(cls, centers: Points, ids: np.ndarray, slopes: np.ndarray, intercepts: np.ndarray) -> "Pages":
        """The centers of `ids`, in that order, filled up to an even number of pages."""
        ids = np.append(ids, np.full(-len(ids) % KEPT, NONE)).astype(np.int32).reshape(-1, LANES)
        values = aligned(len(ids), words_for(centers.n_features, centers.in_bytes), LANES).view(
            centers.values.dtype
        )
        pages = cls(values, ids, *aligned(4, *ids.shape))
        _fill(centers, slopes, intercepts, pages)
        return pages

    @property
    def in_bytes(self) -> bool:
        return self.values.dtype == np.int32


class Found(NamedTuple):
    """Per point, the best score in each lane and whose it is; `ranked` is those ids, the best first."""

    scores: np.ndarray
    ids: np.ndarray
    ranked: np.ndarray

    @classmethod
    def room_for(cls, count: int) -> "Found":
        scores, ids, ranked = aligned(3, count, KEPT)
        return cls(scores, ids.view(np.int32), ranked.view(np.int32))


@kernel
def _fill(centers: Points, slopes: np.ndarray, intercepts: np.ndarray, pages: Pages) -> None:
    for page in range(len(pages.ids)):
        for lane in range(LANES):
            pages.intercepts[page, lane] = np.inf
            if pages.ids[page, lane] != NONE:
                j = np.uint64(pages.ids[page, lane])
                for word in range(pages.values.shape[1]):
                    pages.values[page, word, lane] = centers.values[j, word]
                pages.units[page, lane] = centers.terms[j, UNIT]
                pages.norms[page, lane] = centers.terms[j, NORM]
                pages.slopes[page, lane], pages.intercepts[page, lane] = slopes[j], intercepts[j]


def leading(e: Emitter, some: Any) -> list[Any]:
    """The first ROWS_AT_ONCE items of an array. The last stands in for a lack."""
    last = e.sub(some.nitems, I64(1))
    places = [e.select(e.icmp_signed("<", I64(t), last), I64(t), last) for t in range(ROWS_AT_ONCE)]
    return [e.load(e.at(some.data, place)) for place in places]


def emit_scores(e: Emitter, points: Any, rows: list[Any], pages: Any, numbers: list[Any]) -> list[list[Any]]:
    """For each of the pages of some `numbers`, a vector of scores for each of the points of `rows`."""
    in_bytes, n_words = holds_bytes(pages.values), e.unpack(pages.values.shape)[1]
    starts = [e.element(points.values, row, I64(0)) for row in rows]
    zeros = [e.splat(bias(e, points, row) if in_bytes else F32(0)) for row in rows]
    sums = [list(map(e.variable, zeros)) for _ in numbers]
    with e.loop(n_words) as word:
        places = [e.add(e.mul(number, n_words), word.index) for number in numbers]
        columns = [e.read(e.at(pages.values.data, place, LANES)) for place in places]
        for start, *totals in zip(starts, *sums, strict=True):
            x = e.splat(e.load(e.at(start, word.index)))
            for centers, total in zip(columns, totals, strict=True):
                add = add_byte_products if in_bytes else _add_squared_gap
                e.store(add(e, centers, x, e.load(total)), total)

    def score(number: Any, row: Any, square: Any) -> Any:
        units, norms, slopes, intercepts = (e.read(e.at(array.data, number, LANES)) for array in pages[2:])
        if in_bytes:
            unit, norm = (e.splat(e.load(term(e, points, row, which))) for which in (UNIT, NORM))
            square = square_of_product(e, square, [units, unit], [norms, norm])
        return e.llvm("fmuladd", square, slopes, intercepts)

    return [
        [score(number, row, e.load(total)) for row, total in zip(rows, totals, strict=True)]
        for number, totals in zip(numbers, sums, strict=True)
    ]


def _add_squared_gap(e: Emitter, left: Any, right: Any, total: Any) -> Any:
    gap = e.fsub(left, right)
    return e.llvm("fmuladd", gap, gap, total)


def keep_lowest(e: Emitter, scores: Any, ids: Any, best: Any, whose: Any) -> None:
    """Lower the scores at the address `best`, lane by lane, and note the winners' ids at `whose`."""
    wins = e.fcmp_ordered("<", scores, e.read(best))
    e.write(e.select(wins, scores, e.read(best)), best)
    e.write(e.select(wins, ids, e.read(whose)), whose)


@vectorized(KEPT)
def forget(e: Emitter, found: Any, i: Any) -> None:
    e.write(e.splat(F32(float("inf"))), e.at(found.scores.data, i, KEPT))
    e.write(e.splat(I32(NONE)), e.at(found.ids.data, i, KEPT))


@vectorized(KEPT)
def rank_lanes(e: Emitter, found: Any, i: Any) -> None:
    """Sort by counting the lower scores. The lane stands in a score's last bits, so that none are equal."""
    bits = e.bitcast(e.read(e.at(found.scores.data, i, KEPT)), e.of(I32))
    bits = e.xor(bits, e.lshr(e.ashr(bits, e.splat(I32(31))), e.splat(I32(1))))  # ordered as the floats are
    keys = e.or_(e.and_(bits, e.splat(I32(-KEPT))), e.of(I32)(list(range(KEPT))))
    for lane in range(KEPT):
        lower = e.icmp_signed("<", keys, e.splat(e.extract_element(keys, I32(lane))))
        place = e.zext(e.ctpop(e.bitcast(lower, I32)), I64)
        e.store(e.load(e.at(found.ids.data, i, KEPT, lane)), e.at(e.at(found.ranked.data, i, KEPT), place))
