"""Finding each row's likely centers without trying all: only the groups of centers nearest to it are probed.

Centers are stored in pages of LANES, one in each lane of a vector. A row keeps the best score that it has
met in each lane, which costs next to nothing, and never loses the best of all.
"""

from typing import Any, NamedTuple

import numpy as np

from daskcluster.kernels.emitter import F32, I32, I64, Emitter, vectorized
from daskcluster.kernels.frame import LANES, NONE, Clusters, Frame, change_of, read_point
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.tiles import TILE

KEPT = 2 * LANES  # scores per row: even and odd pages have lanes of their own
_ROWS_AT_ONCE = TILE // 6  # whose sums fill half of the registers


class Pages(NamedTuple):
    """A center's score is `slope * squared distance + intercept`."""

    values: np.ndarray  # pages x features x LANES
    ids: np.ndarray  # pages x LANES, as are the next two; NONE in a lane that is not used
    slopes: np.ndarray
    intercepts: np.ndarray


class Index(NamedTuple):
    """Two levels: the groups' means, and the centers by group."""

    groups: Pages
    centers: Pages
    first_pages: np.ndarray  # of each group, and the end of the last


class Found(NamedTuple):
    """Per point, the best score in each lane and whose it is; `ranked` is those ids, the best first."""

    scores: np.ndarray
    ids: np.ndarray
    ranked: np.ndarray

    @classmethod
    def room_for(cls, count: int) -> "Found":
        return cls(*(np.empty((count, KEPT), dtype) for dtype in (np.float32, np.int32, np.int32)))


@kernel
def fill_pages(frame: Frame, clusters: Clusters, row_weight: float, pages: Pages) -> None:
    """Lay out the clusters of `pages.ids`, to be scored by what a row of `row_weight` adds to their error."""
    for page in range(len(pages.ids)):
        for lane in range(LANES):
            j = pages.ids[page, lane]
            pages.slopes[page, lane], pages.intercepts[page, lane] = 0, np.inf
            if j != NONE and clusters.weights[j] > 0:
                for f in range(pages.values.shape[1]):
                    pages.values[page, f, lane] = clusters.means[j, f]
                usual = max(clusters.squares[j] / clusters.weights[j], 1e-6)
                least = change_of(frame, clusters, j, row_weight, 0.0)
                rise = change_of(frame, clusters, j, row_weight, usual) - least
                pages.slopes[page, lane] = rise / (usual * row_weight)
                pages.intercepts[page, lane] = least / row_weight


@kernel
def read_points(frame: Frame, rows: np.ndarray, points: np.ndarray) -> None:
    for place in range(rows.size):
        read_point(frame, rows[place], points, place)


@kernel
def rank_all(points: np.ndarray, everyone: np.ndarray, pages: Pages, found: Found) -> None:
    """Rank all of `pages` for each point. `everyone` counts the points."""
    _forget(found)
    for first in range(0, everyone.size, TILE):
        _scan(points, everyone[first : first + TILE], pages, 0, len(pages.ids), found)
    _rank(found)


@kernel
def rank_nearby(
    points: np.ndarray, index: Index, budget: int, found: Found, ends: np.ndarray, visitors: np.ndarray
) -> None:
    """Rank the centers of the groups that `found` ranks first, until they amount to `budget` pages.

    `ends` (zeros, one for each group) and `visitors` (KEPT for each point) are for sorting points by group.
    """
    ranked, first_pages = found.ranked, index.first_pages
    for i in range(len(points)):
        left = budget
        for place in range(KEPT):
            group = ranked[i, place]
            if left <= 0 or group == NONE:
                ranked[i, place] = NONE
                break
            left -= first_pages[group + 1] - first_pages[group]
            ends[group] += 1
    total = 0
    for group in range(ends.size):
        ends[group], total = total, total + ends[group]
    for i in range(len(points)):
        for group in ranked[i]:
            if group == NONE:
                break
            visitors[ends[group]] = i
            ends[group] += 1
    _forget(found)
    for group in range(ends.size):
        some = visitors[ends[group - 1] if group else 0 : ends[group]]
        _scan(points, some, index.centers, first_pages[group], first_pages[group + 1], found)
    _rank(found)


@helper
def _forget(found: Found) -> None:
    for i in range(len(found.scores)):
        for lane in range(KEPT):
            found.scores[i, lane], found.ids[i, lane] = np.inf, NONE


@helper
def _scan(points: np.ndarray, some: np.ndarray, pages: Pages, start: int, stop: int, found: Found) -> None:
    for first in range(0, some.size, _ROWS_AT_ONCE):
        for page in range(start, stop):
            _score_page(points, some[first:], pages, page, found)


@helper
def _rank(found: Found) -> None:
    for i in range(len(found.scores)):
        _rank_lanes(found, i)


@vectorized(KEPT)
def _rank_lanes(e: Emitter, found: Any, i: Any) -> None:
    """Sort by counting the lower scores. The lane stands in a score's last bits, so that none are equal."""
    bits = e.bitcast(e.read(e.at(found.scores.data, i, KEPT)), e.of(I32))
    bits = e.xor(bits, e.lshr(e.ashr(bits, e.splat(I32(31))), e.splat(I32(1))))  # ordered as the floats are
    keys = e.or_(e.and_(bits, e.splat(I32(-KEPT))), e.of(I32)(list(range(KEPT))))
    for lane in range(KEPT):
        lower = e.icmp_signed("<", keys, e.splat(e.extract_element(keys, I32(lane))))
        place = e.zext(e.ctpop(e.bitcast(lower, I32)), I64)
        e.store(e.load(e.at(found.ids.data, i, KEPT, lane)), e.at(e.at(found.ranked.data, i, KEPT), place))


@vectorized(LANES)
def _score_page(e: Emitter, points: Any, some: Any, pages: Any, page: Any, found: Any) -> None:
    """Enter one page's scores for the first _ROWS_AT_ONCE of `some` points. The last stands in for a lack."""
    last = e.sub(some.nitems, I64(1))
    places = [e.select(e.icmp_signed("<", I64(t), last), I64(t), last) for t in range(_ROWS_AT_ONCE)]
    rows = [e.load(e.at(some.data, place)) for place in places]
    starts = [e.element(points, row, I64(0)) for row in rows]
    sums = [e.variable(e.of(F32)(None)) for _ in rows]
    _, n_features, _ = e.unpack(pages.values.shape)
    values = e.at(pages.values.data, e.mul(page, n_features), LANES)
    with e.loop(n_features) as feature:
        centers = e.read(e.at(values, feature.index, LANES))
        for start, total in zip(starts, sums, strict=True):
            gap = e.fsub(centers, e.splat(e.load(e.at(start, feature.index))))
            e.store(e.llvm("fmuladd", gap, gap, e.load(total)), total)
    ids, slopes, intercepts = (e.read(e.at(array.data, page, LANES)) for array in pages[1:])
    for row, total in zip(rows, sums, strict=True):
        at = e.add(e.mul(row, I64(KEPT)), e.mul(e.and_(page, I64(1)), I64(LANES)))
        best, whose = e.at(found.scores.data, at), e.at(found.ids.data, at)
        scores = e.llvm("fmuladd", e.load(total), slopes, intercepts)
        wins = e.fcmp_ordered("<", scores, e.read(best))
        e.write(e.select(wins, scores, e.read(best)), best)
        e.write(e.select(wins, ids, e.read(whose)), whose)
