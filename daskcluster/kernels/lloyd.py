"""Lloyd's map step: nearest centers and sums in one visit, for the rows that may have changed cluster.

Each row keeps one bound: how much farther its second nearest center is than its nearest. By the triangle
inequality a round narrows that gap by at most its own center's move plus the largest other move (Hamerly,
"Making k-means even faster", 2010). While the gap stays above 0, the row is not even read.
"""

import numpy as np

from daskcluster.kernels.data import Data
from daskcluster.kernels.jit import kernel
from daskcluster.kernels.nearest import Panel, Tile, as_panel, new_tile, search_tile
from daskcluster.kernels.simd import TILE
from daskcluster.kernels.sums import Ledger, Sums, enter

_ROUND_DOWN = np.float32(1 - 2.0**-22)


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
            _reassign(
                self._data, panel, new_tile(panel), self._losses(panel), self.labels, self._gaps, self._ledger
            )
            self._panel = panel
        if not np.array_equal(anchors, self._ledger.anchors):
            self._ledger = self._ledger.reanchored(anchors, self._data, self.labels)

    def _losses(self, panel: Panel) -> np.ndarray:
        """Per cluster, the most by which its rows' gaps can have narrowed."""
        losses = np.full(self.n_clusters + 1, np.inf, np.float32)
        if self._panel is not None and self._panel.scale == panel.scale:
            moves = np.sqrt(np.square((panel.centers - self._panel.centers) * panel.scale).sum(axis=1))
            fastest = moves.argmax()
            others = np.full(len(moves), moves[fastest])
            others[fastest] = np.delete(moves, fastest).max(initial=0)
            losses[:-1] = np.minimum((moves + others) * (1 + 1e-6), 1e38)
        return losses


@kernel
def _reassign(
    data: Data,
    panel: Panel,
    tile: Tile,
    losses: np.ndarray,
    labels: np.ndarray,
    gaps: np.ndarray,
    ledger: Ledger,
) -> None:
    rows, unassigned = tile.rows, losses.size - 1
    i = 0
    while i < labels.size:
        count = 0
        while count < TILE and i < labels.size:
            at = np.uint64(i)  # unsigned indices spare the check for negative ones
            gap = (gaps[at] - losses[np.uint32(labels[at])]) * _ROUND_DOWN
            gaps[at] = gap
            rows[np.uint64(count)] = i
            count += not gap > 0  # no branch: it would be mispredicted half of the time
            i += 1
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
