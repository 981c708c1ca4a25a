"""Finding each row's likely centers without trying all: only the groups of centers nearest to it are probed.

A row keeps the best score that it has met in each lane of the pages, which costs next to nothing, and never
loses the best of all.
"""

from typing import Any, NamedTuple

import numpy as np

from daskcluster.kernels.emitter import I64, Emitter, vectorized
from daskcluster.kernels.frame import LANES, NONE, Clusters, Frame, change_of
from daskcluster.kernels.jit import kernel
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
from daskcluster.kernels.points import Points


class Index(NamedTuple):
    """Two levels: the groups' means, and the centers by group."""

    groups: Pages
    centers: Pages
    first_pages: np.ndarray  # of each group, and the end of the last


@kernel
def price_joining(
    frame: Frame, clusters: Clusters, row_weight: float, slopes: np.ndarray, intercepts: np.ndarray
) -> None:
    """What a row of `row_weight` adds to each cluster's error, as a line in its squared distance."""
    for j in range(slopes.size):
        slopes[j], intercepts[j] = 0, np.inf
        if clusters.weights[j] > 0:
            usual = max(clusters.squares[j] / clusters.weights[j], 1e-6)
            least = change_of(frame, clusters, j, row_weight, 0.0)
            rise = change_of(frame, clusters, j, row_weight, usual) - least
            slopes[j], intercepts[j] = rise / (usual * row_weight), least / row_weight


@kernel
def rank_all(points: Points, rows: np.ndarray, places: np.ndarray, pages: Pages, found: Found) -> None:
    """Rank all of `pages` for the points of `rows`, in that order in `found`. `places` counts them."""
    for place in places:
        forget(found, place)
    _scan(points, rows, places, pages, 0, len(pages.ids), found)
    for place in places:
        rank_lanes(found, place)


@kernel
def rank_nearby(
    points: Points,
    rows: np.ndarray,
    index: Index,
    budget: int,
    found: Found,
    ends: np.ndarray,
    visitors: np.ndarray,
) -> None:
    """Rank the centers of the groups that `found` ranks first, until they amount to `budget` pages.

    `ends` (zeros, one for each group) and `visitors` (KEPT for each row) are for sorting rows by group.
    """
    ranked, first_pages = found.ranked, index.first_pages
    for i in range(rows.size):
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
    for i in range(rows.size):
        forget(found, i)
        for group in ranked[i]:
            if group == NONE:
                break
            visitors[ends[group]] = i
            ends[group] += 1
    for group in range(ends.size):
        some = visitors[ends[group - 1] if group else 0 : ends[group]]
        _scan(points, rows, some, index.centers, first_pages[group], first_pages[group + 1], found)
    for i in range(rows.size):
        rank_lanes(found, i)


@kernel
def _scan(
    points: Points, rows: np.ndarray, some: np.ndarray, pages: Pages, start: int, stop: int, found: Found
) -> None:
    for first in range(0, some.size, ROWS_AT_ONCE):
        for page in range(start, stop - 1, 2):
            _enter_two_pages(points, rows, some[first:], pages, page, found)
        if (stop - start) % 2:
            _enter_one_page(points, rows, some[first:], pages, stop - 1, found)


def _entering(count: int) -> Any:
    @vectorized(LANES)
    def enter_pages(e: Emitter, points: Any, rows: Any, some: Any, pages: Any, page: Any, found: Any) -> None:
        """Enter the scores of `count` pages for the leading places of `some`."""
        places, numbers = leading(e, some), [e.add(page, I64(more)) for more in range(count)]
        scores = emit_scores(e, points, [e.load(e.at(rows.data, place)) for place in places], pages, numbers)
        for number, vectors in zip(numbers, scores, strict=True):
            ids, half = e.read(e.at(pages.ids.data, number, LANES)), e.mul(e.and_(number, I64(1)), I64(LANES))
            for place, vector in zip(places, vectors, strict=True):
                at = e.add(e.mul(place, I64(KEPT)), half)
                keep_lowest(e, vector, ids, e.at(found.scores.data, at), e.at(found.ids.data, at))

    return enter_pages


_enter_one_page, _enter_two_pages = _entering(1), _entering(2)
