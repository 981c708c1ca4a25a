"""Lloyd's map step: nearest centers and sums in one visit, for the rows that may have changed cluster.

Each row keeps one bound: how much farther its second nearest center is than its nearest. By the triangle
inequality a round narrows that gap by at most its own center's move plus the largest other move (Hamerly,
"Making k-means even faster", 2010). While the gap stays above 0, the row is not even read. When a few of
many centers move much farther than the rest, those few are measured, so that their moves do not count.
"""

import numpy as np

from daskcluster.kernels.data import Data, square_to
from daskcluster.kernels.jit import kernel
from daskcluster.kernels.nearest import Panel, Tile, as_panel, error_of_score, new_tile, search_tile
from daskcluster.kernels.simd import TILE, prefetch_row
from daskcluster.kernels.sums import Ledger, Sums, enter

_ROUND_DOWN = np.float32(1 - 2.0**-22)
_WORTH_SCREENING = 2**14  # values in the centers; at 256 x 384 it saves a quarter of 20 rounds


class Assignment:
    """Rows' labels and sums, kept up with moving centers. They are the same whatever came before."""

    def __init__(self, data: Data, anchors: np.ndarray, grid: np.ndarray) -> None:
        self._data = data
        self._ledger = Ledger.open(anchors, grid)
        self._panel: Panel | None = None
        self._gaps = np.zeros(len(data.values), np.float32)
        self.labels = np.full(len(data.values), len(anchors), np.int32)  # k stands for no cluster yet

    @property
    def sums(self) -> Sums:
        return Sums(*(field.copy() for field in self._ledger.sums))

    @property
    def n_clusters(self) -> int:
        return len(self._ledger.anchors)

    def follow(self, centers: np.ndarray, anchors: np.ndarray) -> None:
        """Give each row its nearest center, and measure its distance to that cluster's anchor."""
        if self._panel is None or not np.array_equal(centers, self._panel.centers):
            panel = as_panel(centers)
            losses = self._narrow(panel)
            tile, upcoming = new_tile(panel), np.empty(TILE, np.int64)
            _reassign(self._data, panel, tile, losses, self.labels, self._gaps, self._ledger, upcoming)
            self._panel = panel
        if not np.array_equal(anchors, self._ledger.anchors):
            self._ledger = self._ledger.reanchored(anchors, self._data, self.labels)

    def _narrow(self, panel: Panel) -> np.ndarray:
        """Account for the centers' moves. Returns, per cluster, what its rows' gaps have yet to lose."""
        if self._panel is None or self._panel.scale != panel.scale:
            return np.full(self.n_clusters + 1, np.inf, np.float32)
        moves = np.linalg.norm((panel.centers - self._panel.centers) * panel.scale, axis=1)
        losses, order = _losses(moves, moves), np.argsort(-moves)
        count = min(len(moves) // 8, int(np.count_nonzero(moves > 0.03 * moves.max())))
        if panel.centers.size < _WORTH_SCREENING or len(moves) < 64 or moves[order[count]] >= moves.max() / 2:
            return losses
        fast, slow_moves = order[:count], moves.copy()
        slow_moves[fast] = 0
        movers = as_panel(panel.centers[fast])
        all_losses = np.array([losses, _losses(moves, slow_moves)])
        _screen(self._data, panel, movers, fast, new_tile(movers), all_losses, self.labels, self._gaps)
        return np.zeros_like(losses)


def _losses(own_moves: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Per cluster, its own move plus the largest of another's. A last entry stands for no cluster."""
    fastest = moves.argmax()
    others = np.full(len(moves), moves[fastest])
    others[fastest] = np.delete(moves, fastest).max(initial=0)
    return np.append(np.minimum((own_moves + others) * (1 + 1e-6), 1e38), np.inf).astype(np.float32)


@kernel
def _screen(
    data: Data,
    panel: Panel,
    movers: Panel,
    fast: np.ndarray,
    tile: Tile,
    losses: np.ndarray,
    labels: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Narrow each gap by `losses[0]`. If only the fast centers close it, measure those: `losses[1]`."""
    rows, i = tile.rows, 0
    while i < labels.size:
        count = 0
        while count < TILE and i < labels.size:
            gap = (gaps[i] - losses[0, labels[i]]) * _ROUND_DOWN
            slow_gap = (gaps[i] - losses[1, labels[i]]) * _ROUND_DOWN
            gaps[i] = gap if gap > 0 else slow_gap
            rows[count] = i
            count += slow_gap > 0 and not gap > 0
            i += 1
        search_tile(data, movers, tile, count)
        for t in range(count):
            row = rows[t]
            score = tile.lowest[1 if fast[tile.labels[t]] == labels[row] else 0, t]
            other = np.sqrt(score - error_of_score(score, tile.norms[t], movers.rounding)) / movers.scale
            own = np.sqrt(square_to(data, row, panel.centers, np.int64(labels[row])))
            gap = (other * (1 - 1e-6) - own) * panel.scale
            gaps[row] = min(gaps[row], gap) if gap > 0 else 0


@kernel
def _reassign(
    data: Data,
    panel: Panel,
    tile: Tile,
    losses: np.ndarray,
    labels: np.ndarray,
    gaps: np.ndarray,
    ledger: Ledger,
    upcoming: np.ndarray,
) -> None:
    rows, unassigned = tile.rows, losses.size - 1
    i = count = 0
    while count or i < labels.size:
        # The next tile's rows are found first, so that they arrive from memory while this one is searched.
        found = 0
        while found < TILE and i < labels.size:
            at = np.uint64(i)  # unsigned indices spare the check for negative ones
            gap = (gaps[at] - losses[np.uint32(labels[at])]) * _ROUND_DOWN
            gaps[at] = gap
            upcoming[np.uint64(found)] = i
            found += not gap > 0  # no branch: it would be mispredicted half of the time
            i += 1
        for t in range(found):
            prefetch_row(data.values, upcoming[t])
        search_tile(data, panel, tile, count)
        for t in range(count):
            at = np.uint64(rows[t])
            gaps[at] = tile.gaps[t]
            old, new = np.int64(labels[at]), np.int64(tile.labels[t])
            if new != old:
                labels[at] = new
                enter(data, rows[t], new, np.int64(1), ledger)
                if old != unassigned:
                    enter(data, rows[t], old, np.int64(-1), ledger)
        count = found
        for t in range(found):
            rows[t] = upcoming[t]
