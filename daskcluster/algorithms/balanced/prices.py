"""Prices that steer rows between clusters: one pass at given prices, and the step to better ones.

A pass counts the clusters exactly, and brings back a sample that is the denser the closer rows lie to a
boundary. Solving the transport problem on that sample corrects the counts up to its sampling error, which
shrinks with the correction. So a few passes leave only moves among rows that were all gathered.
"""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.balanced.loads import RowLoads, whole_rows
from daskcluster.algorithms.balanced.model import PricedModel
from daskcluster.algorithms.kmeans.tally import move_centers
from daskcluster.engine.blocks import Block, as_block, stack
from daskcluster.engine.gather import expected
from daskcluster.engine.geometry import Geometry
from daskcluster.engine.rows import Rows
from daskcluster.engine.threads import in_parallel
from daskcluster.kernels.draws import uniforms
from daskcluster.kernels.sums import Sums
from daskcluster.kernels.transport import Costs, centered_prices, cheapest, transport

# The tie-breaker, relative to distances and to prices: too little to matter, but visible in float64.
_TILT, _PRICE_TILT = 2.0**-20, 2.0**-30
_N_STRATA = 32  # per cluster, of margins; each is four times as wide as the one before
_AMPLE_STRATUM = 512  # rows that any stratum may bring, if there is room
_TILT_SEED = 0
_CENTERING_SWEEPS = 12
_FAR_RIM = 4  # times the median squared distance from a center to its rim
SURE_MARGIN = 0.9  # margins are estimates in float32, and the solver takes this share for a lower bound


def tilt_draws(positions: np.ndarray) -> np.ndarray:
    return uniforms(positions, _TILT_SEED)


@dataclass(frozen=True, eq=False)
class Pricing:
    """Gives each fitted row its cheapest cluster.

    No prices can split equal rows among clusters, so each row's position tilts its costs a little.
    """

    centers: np.ndarray
    prices: np.ndarray  # 0 for a cluster that neither bound holds
    scale: float  # of a typical squared distance

    @cached_property
    def tilt(self) -> float:
        return _TILT * self.scale + _PRICE_TILT * float(np.ptp(self.prices))

    def costs(self, block: Block, positions: np.ndarray) -> Costs:
        return block.costs(self.centers, tilt_draws(positions) * (self.tilt / len(self.centers)))

    def label(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cluster, and about how much more the next one would cost."""
        labels, squares, seconds = block.two_nearest(self.centers, self.prices)
        doubt = 2 * self.tilt + 2.0**-20 * seconds  # the runner-up's cost comes rounded to float32
        margins = seconds - squares - (self.prices - self.prices.min())[labels]
        margins[block.zero_rows] = 0  # `two_nearest` ignores prices for these
        if len(close := np.flatnonzero(~(margins > doubt))):
            some = as_block(block.take(close), None, block.geometry)
            labels[close], margins[close] = cheapest(self.costs(some, block.positions(close)), self.prices)
        return labels, margins

    def model(self, metric: str) -> PricedModel:
        return PricedModel(self.centers, metric, prices=self.prices)


class Rim(NamedTuple):
    """For each cluster in turn, the row that would be the first to leave it, and the first to join it."""

    block: Block
    known: np.ndarray  # per cluster, whether it has both

    @classmethod
    def of(cls, block: Block, firsts: np.ndarray) -> "Rim":
        rows = block.take(np.maximum(firsts, 0).ravel())
        return cls(as_block(rows, None, block.geometry), firsts.min(axis=1) >= 0)

    def carry(self, pricing: Pricing, centers: np.ndarray) -> Pricing:
        """Other centers, with prices that keep the boundaries about where they are.

        On skewed data a center may lie far from its boundary, and a small step of it then sweeps up all rows.
        """
        labels = np.arange(len(self.block)) // 2
        before, after = (self.block.squares(at, labels).reshape(-1, 2) for at in (pricing.centers, centers))
        reach, falls = before.min(axis=1), np.sort(before - after)
        far = self.known & (reach > _FAR_RIM * np.sort(reach)[(len(reach) - 1) // 2])
        # Only what both rows agree on. The rest turns the boundary, which no price undoes.
        rises = np.clip(0, *falls.T) * far
        return Pricing(centers, pricing.prices + rises * (pricing.prices != 0), pricing.scale)


class Round(NamedTuple):
    """The prices that balance some centers, the clusters' means at those prices, and the error there."""

    pricing: Pricing
    means: np.ndarray
    error: float
    rim: Rim

    def at(self, centers: np.ndarray) -> Pricing:
        return self.rim.carry(self.pricing, centers)


class _Taken(NamedTuple):
    strata: np.ndarray
    draws: np.ndarray
    positions: np.ndarray
    labels: np.ndarray
    margins: np.ndarray
    loads: np.ndarray
    weights: np.ndarray
    values: np.ndarray

    def take(self, rows: np.ndarray) -> "_Taken":
        return _Taken._make([*(field.take(rows) for field in self[:-1]), as_block(self.values).take(rows)])


@dataclass(frozen=True)
class Border:
    """About `size` rows, as evenly as may be from each stratum of margins. Borders add up.

    A row's chance depends on the counts alone and falls as they grow, so no order of addition matters.
    """

    counts: np.ndarray  # of all rows, per stratum
    totals: np.ndarray  # of their loads, per cluster
    rows: _Taken
    size: int
    geometry: Geometry

    def __add__(self, other: "Border") -> "Border":
        counts = self.counts + other.counts
        *columns, tables = zip(self.rows, other.rows, strict=True)
        rows = _Taken._make([*map(np.concatenate, columns), stack(tables)])
        kept = _drawn(rows.strata, rows.draws, counts, self.size)
        return Border(counts, self.totals + other.totals, rows.take(kept), self.size, self.geometry)


def _multiples(counts: np.ndarray, size: int) -> np.ndarray:
    """Per stratum, how many rows each gathered row stands for. Small strata are taken whole."""
    # The solver's time is quadratic in a stratum of equal rows, so none may take many clusters' shares.
    share = max(size * _N_STRATA / (4 * len(counts)), _AMPLE_STRATUM)
    if counts.sum() > size:
        rising = np.sort(counts)
        shares = (expected(size) - (np.cumsum(rising) - rising)) / np.arange(len(counts), 0, -1)
        share = min(share, shares.max())
    return np.maximum(np.ceil(counts / share), 1).astype(np.int64)


def _drawn(strata: np.ndarray, draws: np.ndarray, counts: np.ndarray, size: int) -> np.ndarray:
    return np.flatnonzero(draws < (1 / _multiples(counts, size))[strata])


def count_at_prices(
    block: Block, pricing: Pricing, counted: RowLoads, grid: np.ndarray, size: int, seed: int
) -> tuple[Sums, Border]:
    labels, margins = pricing.label(block)
    octaves = np.frexp(np.clip(margins / pricing.tilt, 2.0**-_N_STRATA, 2.0 ** (_N_STRATA - 2)))[1]
    k, loads = len(pricing.centers), counted.of(block)
    classes, n_classes = counted.classes(loads)
    strata = (labels + k * classes) * _N_STRATA + ((octaves + _N_STRATA) >> 1)
    counts, positions = np.bincount(strata, minlength=n_classes * k * _N_STRATA), block.positions()
    totals = np.bincount(labels, loads, k).astype(np.int64)
    draws = uniforms(positions, seed)
    rows = _drawn(strata, draws, counts, size)
    fields = (strata, draws, positions, labels, margins, loads, block.row_weights)
    taken = _Taken._make([*(field[rows] for field in fields), block.take(rows)])
    return block.sums(labels, pricing.centers, grid), Border(counts, totals, taken, size, block.geometry)


class Correction(NamedTuple):
    """Moves that bring the sizes within their bounds, and the prices that would bring them about."""

    prices: np.ndarray
    sums: Sums  # after the moves
    positions: np.ndarray  # of the gathered rows that move, rising
    labels: np.ndarray
    exact: bool  # whether the bounds are met by the moves of these very rows, not of rows like them
    rim: Rim


def correct(
    pricing: Pricing,
    sums: Sums,
    border: Border,
    counted: RowLoads,
    grid: np.ndarray,
    final: bool,
    alone: bool,
) -> Correction:
    """Solve the transport problem on a border.

    A `final` correction splits no row, if it is exact. With `alone`, a gathered row stands for itself only.
    """
    rows = border.rows.take(np.lexsort((border.rows.positions, border.rows.margins, border.rows.labels)))
    multiples = (np.ones_like(border.counts) if alone else _multiples(border.counts, border.size))[
        rows.strata
    ]
    # A heavy row that stands for many cannot take more out of its cluster than is there.
    room = np.maximum(border.totals[rows.labels] // rows.loads, 1)
    masses = rows.loads * np.minimum(multiples, room)
    bounds = counted.bounds(int(border.totals.sum()), len(border.totals))
    block = as_block(rows.values, None, border.geometry)
    costs = pricing.costs(block, rows.positions)
    flow = transport(
        costs,
        pricing.prices,
        rows.labels,
        SURE_MARGIN * rows.margins,
        masses,
        border.totals,
        bounds,
        spread=in_parallel,
    )
    pieces = flow.pieces[len(masses) :]
    pieces = pieces[(pieces["mass"] > 0) & (pieces["cluster"] != rows.labels[pieces["row"]])]
    exact = not flow.excess.any() and bool((multiples[pieces["row"]] == 1).all())
    if exact and final:
        pieces = _unsplit(pieces, rows)
    pieces = pieces[np.argsort(rows.positions[pieces["row"]], kind="stable")]
    moved, labels = rows.take(pieces["row"]), pieces["cluster"].astype(np.int32)
    if len(pieces):
        movers = as_block(moved.values, moved.weights * (pieces["mass"] / moved.loads), border.geometry)
        sums = sums.after_move(*(movers.sums(each, pricing.centers, grid) for each in (moved.labels, labels)))
    prices, firsts = centered_prices(costs, flow, pricing.scale, _CENTERING_SWEEPS)
    return Correction(prices, sums, moved.positions, labels, exact, Rim.of(block, firsts))


def _unsplit(pieces: np.ndarray, rows: _Taken) -> np.ndarray:
    """The moves, with each row that the solver split among clusters given to one of them."""
    split = pieces["mass"] < rows.loads[pieces["row"]]
    shares: dict[int, Counter[int]] = {}
    for row, cluster, mass in pieces[["row", "cluster", "mass"]][split].tolist():
        home = int(rows.labels[row])
        shares.setdefault(row, Counter({home: int(rows.loads[row])})).update({cluster: mass, home: -mass})
    labels = whole_rows({row: dict(+parts) for row, parts in shares.items()})
    whole = np.zeros(len(labels), pieces.dtype)
    whole["row"], whole["cluster"], whole["mass"] = (
        list(labels),
        list(labels.values()),
        rows.loads[list(labels)],
    )
    return np.concatenate([pieces[~split], whole[whole["cluster"] != rows.labels[whole["row"]]]])


class Problem(NamedTuple):
    """Rows, the bounds on their clusters' loads, and how many of them a pass may gather."""

    rows: Rows
    loads: RowLoads
    border_size: int

    def step(self, pricing: Pricing, seed: int, final: bool = False, alone: bool = False) -> Correction:
        sums, border = self.rows.map_reduce(
            count_at_prices, pricing, self.loads, self.rows.grid, self.border_size, seed
        )
        return correct(pricing, sums, border, self.loads, self.rows.grid, final, alone)

    def round(self, pricing: Pricing, seed: int) -> Round:
        step = self.step(pricing, seed)
        priced, sums = replace(pricing, prices=step.prices), step.sums
        if self.rows.is_sparse and not step.exact:
            # A sparse row cannot stand for others in the sums, as it has other columns.
            sums = self.rows.map_reduce(_sum_at_prices, priced, self.rows.grid)
        means, error = move_centers(sums, pricing.centers, pricing.centers, self.rows.geometry)
        return Round(priced, means, max(error, 0), step.rim)


def _sum_at_prices(block: Block, pricing: Pricing, grid: np.ndarray) -> Sums:
    return block.sums(pricing.label(block)[0], pricing.centers, grid)
