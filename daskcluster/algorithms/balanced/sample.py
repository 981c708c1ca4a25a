"""A balanced round on rows at hand. Its sums need not add up across blocks, so it costs less than a pass."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from daskcluster.algorithms.balanced.loads import RowLoads
from daskcluster.algorithms.balanced.prices import SURE_MARGIN, Pricing, Problem, Rim, Round, tilt_draws
from daskcluster.engine.blocks import Block
from daskcluster.engine.rows import Rows
from daskcluster.engine.threads import in_parallel
from daskcluster.kernels.thinning import add_moves, add_rows, thin
from daskcluster.kernels.transport import centered_prices, transport

_PART_WORK = 2**27  # rows x clusters x features that a thread labels at a time
_CENTERING_SWEEPS = 2
_MANY_CLUSTERS = 64  # with fewer, paths are so short that a leeway saves nothing
_FEW_ROWS = 512  # are all taken one by one, as thinning would add noise and save nothing
_MOST_SOLVES = 3  # in one round
_SPARSE_BORDER = 10  # times `singly`: the rows per cluster that a round on sparse rows gathers


@dataclass(frozen=True)
class Sample:
    block: Block
    counted: RowLoads
    singly: int  # rows per cluster, those nearest a boundary, that stand for themselves alone
    leeway: float  # by which a cluster may exceed its quota, as a share of the mean load

    @cached_property
    def _loads(self) -> np.ndarray:
        return self.counted.of(self.block)

    @cached_property
    def _draws(self) -> np.ndarray:
        return tilt_draws(self.block.positions())

    def round(self, pricing: Pricing, seed: int) -> Round:
        block, anchors, (k, d) = self.block, pricing.centers, pricing.centers.shape
        if block.n_stored is not None:
            border = max(_SPARSE_BORDER * self.singly * k, len(block) // 16)
            return Problem(Rows.of(block), self.counted, border).round(pricing, seed)
        parts = block.split(_PART_WORK // (k * (d + 8)) + 1)
        singly = self.singly if len(block) > _FEW_ROWS else _FEW_ROWS
        for _ in range(_MOST_SOLVES):
            labels, margins = map(np.concatenate, zip(*in_parallel(pricing.label, parts), strict=True))
            few = thin(labels, margins / pricing.scale, self._loads, k, singly)
            costs = block.costs(anchors, self._draws * (pricing.tilt / k))
            given, total = (few.labels, SURE_MARGIN * margins[few.rows], few.masses), int(few.totals.sum())
            bounds, leeway = (
                self.counted.bounds(total, k),
                int(self.leeway * total / k) * (k >= _MANY_CLUSTERS),
            )
            flow = transport(costs, pricing.prices, *given, few.totals, bounds, few.rows, leeway, in_parallel)
            prices, firsts = centered_prices(costs, flow, pricing.scale, _CENTERING_SWEEPS)
            pricing = replace(pricing, prices=prices)
            totals = np.zeros((k, d + 2))
            # Rows that move for many others add noise to the means. It may be as much as a sample's own.
            if add_moves(
                costs.data, labels, flow.pieces[len(few.rows) :], self._loads, anchors, totals
            ) <= len(block):
                break
        add_rows(costs.data, labels, anchors, totals)
        weights = totals[:, -1:]
        shifts = totals[:, :d] / np.where(weights > 0, weights, np.inf)
        means = block.geometry.centers(anchors + shifts, anchors)
        error = totals[:, d].sum() + (weights * ((anchors + shifts - means) ** 2 - shifts**2)).sum()
        error += (pricing.prices * flow.excess[:k]).sum() * weights.sum() / total  # what the leeway saved
        return Round(pricing, means, max(error, 0), Rim.of(block, firsts))
