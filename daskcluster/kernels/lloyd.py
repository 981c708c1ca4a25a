"""Lloyd's map step: nearest centers and sums, renewed for the rows that may have changed cluster."""

from collections.abc import Callable

import numpy as np

from daskcluster.kernels.bounds import Bounds, rows_in_doubt
from daskcluster.kernels.data import Data, square_to
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.nearest import Tile, new_tile, search_next
from daskcluster.kernels.neighbours import Neighbours, cut_list, list_all, lists_pay, sort_rows
from daskcluster.kernels.panel import Panel
from daskcluster.kernels.sieve import Sieve, sieve_if_faster
from daskcluster.kernels.sums import Ledger, Sums, touched_sums
from daskcluster.kernels.tiles import CENTER_BLOCK, TILE


class Assignment:
    """Rows' labels and sums, updated as the centers move. Earlier centers leave no trace in them."""

    def __init__(self, data: Data, n_clusters: int, grid: np.ndarray) -> None:
        self._data, self._grid = data, grid
        self._ledger: Ledger | None = None
        self._panel: Panel | None = None
        self.labels = np.full(len(data.values), n_clusters, np.int32)  # k stands for no cluster yet
        self._bounds = Bounds(self.labels, np.zeros(len(data.values), np.float32))

    def sums(self, anchors: np.ndarray, keep: bool) -> Sums:
        """With `keep`, the next sums need only the rows that have changed cluster."""
        ledger = self._ledger
        if ledger is None and not keep:
            return touched_sums(self._data, self.labels, anchors, self._grid)
        if ledger is None:
            ledger = Ledger.open(anchors, self._grid)
            ledger.enter(self._data, np.arange(len(self.labels)), self.labels)
        elif not np.array_equal(anchors, ledger.anchors):
            ledger = ledger.reanchored(anchors, self._data, self.labels)
        self._ledger = ledger if keep else None
        return Sums(*(field.copy() for field in ledger.sums)) if keep else ledger.sums

    def move_to(self, panel: Panel, sieve: Callable[[], Sieve] | None = None) -> None:
        """Give each row its nearest center. `sieve` makes one in bytes of the same centers, if that pays."""
        if panel is self._panel or (self._panel and np.array_equal(panel.centers, self._panel.centers)):
            self._panel = panel
            return
        data, before, bounds = self._data, self._panel, self._bounds
        rows = np.arange(len(self.labels)) if before is None else rows_in_doubt(data, before, panel, bounds)
        tile, origins = new_tile(panel), np.empty(len(rows), np.int32)
        if before is not None and lists_pay(data, panel.centers, rows, self.labels):
            sort_rows(data, panel.centers, rows, self.labels)
            count = _search_near(data, panel, tile, rows, bounds, origins, Neighbours.among(panel.centers))
        elif sieve and (faster := sieve_if_faster(sieve, data, rows, len(panel.centers), 2)):
            count = self._sift(faster, panel.scale, rows, origins)
        else:
            count = _search(data, panel, tile, rows, bounds, origins)
        if self._ledger is not None:
            moved = rows[:count]
            self._ledger.enter(data, moved, origins, -1)
            self._ledger.enter(data, moved, self.labels.take(moved))
        self._panel = panel

    def _sift(self, sieve: Sieve, scale: float, rows: np.ndarray, origins: np.ndarray) -> int:
        """As `_search`, through a sieve."""
        labels, squares = sieve.nearest(self._data, rows, 2)
        gaps = (np.sqrt(squares[:, 0]) * (1 - 1e-6) - np.sqrt(squares[:, -1])) * scale
        self._bounds.gaps[rows] = np.minimum(gaps, 1e38)
        changed = self.labels[rows] != labels[:, -1]
        moved = rows[changed]
        rows[: len(moved)], origins[: len(moved)] = moved, self.labels[moved]
        self.labels[moved] = labels[changed, -1]
        return len(moved)


@kernel
def _search(
    data: Data, panel: Panel, tile: Tile, rows: np.ndarray, bounds: Bounds, origins: np.ndarray
) -> int:
    """Renew the bounds of `rows`. Returns how many moved: they now lead `rows`, with their `origins`."""
    moved = 0
    for first in range(0, rows.size, TILE):
        count = search_next(data, panel, panel.everyone, tile, rows[first:], TILE)
        moved += _record(tile, count, bounds, rows[moved:], origins[moved:])
    return moved


@kernel
def _search_near(
    data: Data,
    panel: Panel,
    tile: Tile,
    rows: np.ndarray,
    bounds: Bounds,
    origins: np.ndarray,
    neighbours: Neighbours,
) -> int:
    """`_search` for sorted rows, among the neighbours of their clusters."""
    first = moved = length = 0
    k, own, beyond = len(panel.centers), np.int64(-1), np.inf
    while first < rows.size:
        if bounds.labels[rows[first]] != own:
            own, length, beyond = np.int64(bounds.labels[rows[first]]), k, np.inf
            list_all(panel.centers, own, neighbours)
        square = square_to(data, rows[first], panel.centers, own)
        length, beyond, gap = cut_list(neighbours, length, k, square, beyond)
        count = 1
        while count < min(TILE, rows.size - first) and bounds.labels[rows[first + count]] == own:
            count += 1
        chosen = neighbours.chosen[: length + -length % CENTER_BLOCK]
        first += search_next(data, panel, chosen, tile, rows[first:], count)
        for t in range(count):
            tile.labels[t], tile.gaps[t] = chosen[tile.labels[t]], min(tile.gaps[t], gap * panel.scale)
        moved += _record(tile, count, bounds, rows[moved:], origins[moved:])
    return moved


@helper
def _record(tile: Tile, count: int, bounds: Bounds, moved: np.ndarray, origins: np.ndarray) -> int:
    found = np.uint64(0)  # unsigned indices spare the check for negative ones
    for t in range(count):
        row = np.uint64(tile.rows[t])
        bounds.gaps[row] = tile.gaps[t]
        if bounds.labels[row] != tile.labels[t]:
            moved[found], origins[found] = row, bounds.labels[row]
            bounds.labels[row] = tile.labels[t]
            found += np.uint64(1)
    return int(np.int64(found))
