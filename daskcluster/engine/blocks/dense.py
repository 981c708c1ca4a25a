"""Blocks of dense rows."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from daskcluster.engine.blocks.base import ALL, Block, CenterIndex, Running, Selection
from daskcluster.kernels import batches, columns, hartigan, macqueen, nearest
from daskcluster.kernels.data import Data, as_data, magnitudes
from daskcluster.kernels.lloyd import Assignment
from daskcluster.kernels.sieve import sieve_if_faster
from daskcluster.kernels.sums import Sums, sums_of
from daskcluster.kernels.transport import Costs

BatchSummer = Callable[[np.ndarray, CenterIndex, np.ndarray], np.ndarray]


class DenseBlock(Block):
    @cached_property
    def data(self) -> Data:
        return as_data(self.values, self.weights, self.geometry.unit_length)

    @property
    def factors(self) -> np.ndarray:
        return self.data.factors

    def take(self, rows: np.ndarray) -> np.ndarray:
        by_rows = self.values.flags.c_contiguous  # else `take` would first copy the whole array
        return self.values.take(rows, axis=0) if by_rows else np.ascontiguousarray(self.values[rows])

    def scaled(self, rows: Selection = ALL) -> np.ndarray:
        points = self.values[rows].astype(np.float64)
        return points * self.factors[rows, None] if self.geometry.unit_length else points

    def points(self, rows: Selection = ALL) -> np.ndarray:
        return self.scaled(rows)

    def distinct(self, rows: np.ndarray) -> np.ndarray:
        return np.unique(self.scaled(rows), axis=0, return_index=True)[1]

    def column(self, number: int) -> np.ndarray:
        return self.values[:, number]

    def magnitudes(self) -> tuple[np.ndarray, np.ndarray]:
        return magnitudes(self.data.values)

    def _nearest(self, index: CenterIndex) -> np.ndarray:
        rows, k = np.arange(len(self)), index.centers.shape[0]
        if index.prices is None and (sieve := sieve_if_faster(lambda: index.sieve, self.data, rows, k, 1)):
            return sieve.nearest(self.data, rows, 1).labels[:, 0]
        return nearest.nearest(self.data, index.panel)

    def _euclidean_distances(self, centers: np.ndarray, out: np.ndarray) -> None:
        columns.all_distances(self.data, centers, out)

    def two_nearest(
        self, centers: np.ndarray, prices: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return nearest.two_nearest(self.data, centers, prices)

    def squares(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return nearest.distances_to(self.data, centers, labels)

    def sums(self, labels: np.ndarray, anchors: np.ndarray, grid: np.ndarray) -> Sums:
        return sums_of(self.data, labels, anchors, grid)

    def best_seed(self, rows: np.ndarray, squares: np.ndarray) -> tuple[int, np.ndarray]:
        trials, errors = np.empty((len(self), columns.COLUMN_BLOCK)), np.zeros(columns.COLUMN_BLOCK)
        candidates = columns.as_columns(self.points(rows))
        columns.try_candidates(self.data, candidates, squares, np.empty(self.n_features), trials, errors)
        best = errors[: len(rows)].argmin()
        return rows[best], trials[:, best].copy()

    def assignment(self, n_clusters: int, grid: np.ndarray) -> "_Assignment":
        return _Assignment(self.data, n_clusters, grid)

    def transfers(self, labels: np.ndarray, sums: Sums, anchors: np.ndarray) -> "_Transfers":
        return _Transfers(self.data, hartigan.new_partition(labels, sums.means(anchors), sums.weights))

    def absorb(self, stream: Running, half_life: float) -> Running:
        return macqueen.absorb(self.data, stream.plain(), half_life)

    def costs(self, centers: np.ndarray, tilts: np.ndarray) -> Costs:
        return Costs(self.data, centers, tilts)

    def batch_summer(self, centers: np.ndarray) -> BatchSummer:
        """`batches.sum_batch` for one thread, with working memory for centers of this shape."""
        tile = nearest.new_tile(CenterIndex(centers).panel)

        def add_up(rows: np.ndarray, index: CenterIndex, halves: np.ndarray) -> np.ndarray:
            totals = np.zeros((2 * len(centers), self.n_features + 3))
            tile.scales[:] = index.panel.scale
            batches.sum_batch(self.data, rows, index.panel, tile, halves, totals)
            return totals

        return add_up


class _Assignment(Assignment):
    def follow(self, index: CenterIndex) -> None:
        self.move_to(index.panel, (lambda: index.sieve) if index.prices is None else None)


class _Transfers:
    def __init__(self, data: Data, partition: hartigan.Partition) -> None:
        self._data, self._partition = data, partition
        self.labels, self.means = partition.labels, partition.means

    def sweep(self) -> int:
        if moves := hartigan.optimal_transfer(self._data, self._partition):
            hartigan.quick_transfer(self._data, self._partition)
        return moves

    def renew(self, sums: Sums, anchors: np.ndarray) -> bool:
        return hartigan.renew_means(self._partition, sums.means(anchors), sums.weights)
