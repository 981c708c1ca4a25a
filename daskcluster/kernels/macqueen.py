"""MacQueen's step: a row joins its nearest center, which moves to the running mean.

Means that stand for many rows hardly move. So the fast search finds the nearest centers of many rows ahead,
and a row is measured again only if the centers have since moved enough to close its gap. No label changes.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.columns import as_columns
from daskcluster.kernels.data import Data, factor_of, read_row, value_of, weight_of
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.nearest import Tile, new_tile, search_next
from daskcluster.kernels.panel import Panel, as_panel
from daskcluster.kernels.simd import COLUMN_BLOCK, squared_distance, squared_distances
from daskcluster.kernels.tiles import TILE

_FEWEST_AHEAD, _MOST_AHEAD = 2**11, 2**15  # rows
_FEW_DOUBTS, _MANY_DOUBTS = 0.1, 0.5  # shares of them, at which to look farther ahead, and to pause
_SAFETY = 1.001  # covers the rounding of gaps and drifts
_COSTLY_ROW = 128  # centers x features; below this, measuring a row costs no more than looking ahead


class Stream(NamedTuple):
    """All that a stream remembers of the rows so far."""

    means: np.ndarray
    weights: np.ndarray
    idle: np.ndarray  # per cluster, the rows since it last took one: its weight has yet to fade by those

    def plain(self) -> "Stream":
        return self

    def centers(self, unit_length: bool) -> np.ndarray:
        """The means, scaled by the kernel's own arithmetic, so that the ends of blocks leave no trace."""
        if not unit_length:
            return self.means
        return self.means * np.array([unit_scale(self.means, j) for j in range(len(self.means))])[:, None]


class _State(NamedTuple):
    means: np.ndarray
    weights: np.ndarray
    last: np.ndarray  # per cluster, the last row that it took
    columns: np.ndarray  # the centers again, for `squared_distances`
    outdated: np.ndarray  # the clusters whose columns lag behind their means
    is_outdated: np.ndarray
    point: np.ndarray
    squares: np.ndarray


class _Ahead(NamedTuple):
    """Rows at the nearest of some recent centers. Empty where nothing is known."""

    labels: np.ndarray
    gaps: np.ndarray  # at least this much lies between the distances to the two nearest
    centers: np.ndarray
    drifts: np.ndarray  # of the centers since

    @classmethod
    def of(cls, data: Data, rows: np.ndarray, centers: np.ndarray) -> "_Ahead":
        ahead = cls(
            np.empty(len(rows), np.int32), np.empty(len(rows)), centers.copy(), np.zeros(len(centers))
        )
        if len(rows):
            _look_ahead(data, panel := as_panel(centers), new_tile(panel), rows, ahead)
        return ahead


def absorb(data: Data, stream: Stream, half_life: float) -> Stream:
    """The stream after these rows."""
    (k, d), n, cosine = stream.means.shape, len(data.values), data.factors.size > 0
    columns, stream = as_columns(stream.centers(cosine)), Stream(*(each.copy() for each in stream))
    memory = np.empty(k, np.uint32), np.zeros(k, bool), np.empty(d), np.empty(len(columns) * COLUMN_BLOCK)
    state, start, size, looking = (
        _State(*stream[:2], -1 - stream.idle, columns, *memory),
        0,
        _FEWEST_AHEAD,
        True,
    )
    while start < n:
        may_look = k * d >= _COSTLY_ROW and n - start >= _FEWEST_AHEAD // 4
        stop = min(start + (size if looking else _MOST_AHEAD // 2), n) if may_look else n
        ahead = _Ahead.of(
            data, np.arange(start, stop if may_look and looking else start), stream.centers(cosine)
        )
        doubts = _absorb(data, start, stop, -np.log(2) / half_life, state, ahead) / (stop - start)
        size = min(2 * size, _MOST_AHEAD) if doubts < _FEW_DOUBTS else max(size // 2, _FEWEST_AHEAD)
        start, looking = stop, not looking or doubts < _MANY_DOUBTS
    return stream._replace(idle=n - 1 - state.last)


@kernel
def unit_scale(means: np.ndarray, j: int) -> float:
    """What scales a mean to unit length; 0 if it has none."""
    total = 0.0
    for f in range(means.shape[1]):
        total += means[j, f] ** 2
    return 1 / np.sqrt(total) if total > 0 else 0.0


@kernel
def _look_ahead(data: Data, panel: Panel, tile: Tile, rows: np.ndarray, ahead: _Ahead) -> None:
    for first in range(0, rows.size, TILE):
        for t in range(search_next(data, panel, panel.everyone, tile, rows[first:], TILE)):
            ahead.labels[first + t], ahead.gaps[first + t] = tile.labels[t], tile.gaps[t] / panel.scale


@kernel
def _absorb(data: Data, start: int, stop: int, fading: float, state: _State, ahead: _Ahead) -> int:
    """Returns how many rows had to be measured."""
    means, weights, doubts, n_outdated, most_drift = state.means, state.weights, 0, 0, 0.0
    for i in range(start, stop):
        weight, row, t = weight_of(data, i), np.uint64(i), np.uint64(i - start)
        if weight == 0:
            continue
        j = np.uint64(ahead.labels[t] if ahead.labels.size else 0)
        if not (ahead.labels.size and ahead.gaps[t] > (ahead.drifts[j] + most_drift) * _SAFETY):
            _update_columns(data, state, n_outdated)
            read_row(data, i, state.point)
            j = np.uint64(squared_distances(state.point, state.columns, state.squares))
            doubts, n_outdated = doubts + 1, 0
        if fading:
            weights[j] *= np.exp(fading * (i - state.last[j]))
        state.last[j] = i
        weights[j] += weight
        step, factor = weight / weights[j], factor_of(data, row)
        for f in range(means.shape[1]):
            means[j, f] += (value_of(data.values, row, f) * factor - means[j, f]) * step
        if not state.is_outdated[j]:
            state.outdated[n_outdated], state.is_outdated[j] = j, True
            n_outdated += 1
        if ahead.labels.size:
            scale = unit_scale(means, np.int64(j)) if data.factors.size else 1.0
            ahead.drifts[j] = np.sqrt(squared_distance(means, np.int64(j), scale, ahead.centers, j))
            most_drift = max(most_drift, ahead.drifts[j])
    _update_columns(data, state, n_outdated)
    return doubts


@helper
def _update_columns(data: Data, state: _State, n_outdated: int) -> None:
    for t in range(n_outdated):
        j = state.outdated[t]
        scale = unit_scale(state.means, np.int64(j)) if data.factors.size else 1.0
        block, lane = j // np.uint32(COLUMN_BLOCK), j % np.uint32(COLUMN_BLOCK)
        for f in range(state.point.size):
            state.columns[block, f, lane] = state.means[j, f] * scale
        state.is_outdated[j] = False
