"""The search for good centers on a gathered sample.

Centers follow batches of rows, as moving averages (MacQueen's rule in batches) that forget quickly at first
and hardly at all in the end. Each cluster also tracks its best split into two halves. Now and then the
centers of least utility are moved to split the clusters that gain most, which leads out of the local minima
that trap Lloyd's algorithm. Related work: Sculley 2010; Fritzke's LBG-U, 1997; Bessa et al., e-means, 2026.
"""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from daskcluster.algorithms.kmeans.coreset import Importance, assign_on_threads, spread_out
from daskcluster.algorithms.kmeans.effort import Effort
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import quick_seeds
from daskcluster.engine.blocks import Block, CenterIndex, as_block
from daskcluster.engine.blocks.dense import DenseBlock
from daskcluster.engine.ranges import equal_ranges
from daskcluster.engine.threads import in_parallel
from daskcluster.kernels.batches import ERROR, UTILITY, WEIGHT

# docs/algorithms.md says what each of these trades.
_SWAP_PHASE = 0.6  # the part of the search in which centers are swapped; the rest lets them settle
_MOST_SWAPPED = 0.2  # the share of the centers that one round of swaps may move
_EARLY_COST_RATIO = 1.5  # the first swaps may cost this many times their gain, as neighbours then adapt
_SWAP_MEMORY = 0.6  # what each step keeps of the totals by which swaps are judged
_SPLIT_BIAS = 0.3  # a split, judged on few rows, seems to gain this share of their variance by chance
_RESPLIT_CHANCE = 0.3  # that a cluster tries a new split, after each round of swaps
_PROBE_ROWS, _ROUGH_CENTERS = 512, 16  # for the rough centers that tell which rows are far
_SEEDING_ROWS_PER_CENTER, _SEEDING_EXTRA_ROWS = 8, 256

Amount = TypeVar("Amount", float, np.ndarray)


def search(sample: Block, start: np.ndarray | None, run: Run, n_rows: int | None = None) -> np.ndarray:
    """Centers for a sample of `n_rows` rows, found from those of `start` or from fresh seeds."""
    random = run.random("search")
    k = run.settings.n_clusters if start is None else len(start)
    if sample.n_stored is not None:
        from daskcluster.algorithms.kmeans.sparse_search import sparse_search

        return sparse_search(sample, k, start, run).centers()
    effort = Effort.suited_to(n_rows or len(sample), sample.n_features, k)
    if (rough := start) is None:
        probe = random.choice(len(sample), min(len(sample), _PROBE_ROWS), replace=False)
        rough = quick_seeds(
            as_block(sample.points(probe), sample.row_weights[probe]), min(k, _ROUGH_CENTERS), random
        )
    labels, squares = assign_on_threads(sample, rough)
    importance = Importance.estimate(sample, labels, squares, len(rough))
    reweighted, order = spread_out(sample, importance.of(sample, labels, squares), effort.batch, random)

    def fresh_seeds() -> np.ndarray:
        few, size, seed = (
            sample,
            _SEEDING_ROWS_PER_CENTER * k + _SEEDING_EXTRA_ROWS,
            int(random.integers(2**63)),
        )
        if len(sample) > size:
            few = importance.draw(sample, labels, squares, size, seed).block
            # The rough centers stand in for their clusters, in case the draw missed a small one.
            rough_weights = np.bincount(labels, sample.row_weights, len(rough))
            weights = np.append(few.row_weights, np.minimum(rough_weights, sample.row_weights.sum() / size))
            few = as_block(np.vstack([few.points(), rough]), weights)
        return np.resize(quick_seeds(few, k, random), (k, sample.n_features))

    found = [] if start is None else [start]
    for _ in range(effort.chains):
        seeds = fresh_seeds() if start is None else start
        if sample.part(0, 4 * k).error(seeds) == 0 and sample.error(seeds) == 0:
            return seeds
        found.append(_Chain(reweighted, order, seeds, effort, random).run(run))
    return found[0] if len(found) == 1 else min(found, key=sample.error)


class _Chain:
    """One search from one start, over the rows of `sample` in a cyclic `order`."""

    def __init__(
        self,
        sample: Block,
        order: np.ndarray,
        centers: np.ndarray,
        effort: Effort,
        random: np.random.Generator,
    ) -> None:
        assert isinstance(sample, DenseBlock)
        self._sample, self._order, self._effort, self._random = sample, order, effort, random
        k, d = centers.shape
        self._position = int(random.integers(len(sample)))
        self._centers = centers.copy()
        self._summers = [sample.batch_summer(centers) for _ in range(effort.slices)]
        self._velocities = np.zeros((k, d))
        self._weights = np.zeros(k)
        self._halves = np.empty((k, 2, d))
        self._recent = np.zeros((k, 2, d + 3))  # the totals of each half
        self._split_anew(np.arange(k))
        # The squared distance from a row to a seed, which is another row, is twice the variance.
        variance = np.median(as_block(sample.points(order[:256])).assign(centers)[1]) / 2
        self._variances, self._most_variance = np.full(k, variance), 4 * variance
        self._row_weight = sample.row_weights[order[:256]].mean()

    def run(self, run: Run) -> np.ndarray:
        for step in range(self._effort.steps):
            progress = step / self._effort.steps
            swapping = progress < _SWAP_PHASE and len(self._centers) > 2
            totals = self._sum_batch(swapping)
            forgetting = self._effort.forgetting * (1 + np.cos(np.pi * progress)) / 2
            self._follow(totals[:, 0] + totals[:, 1], forgetting)
            if swapping:
                self._follow_halves(totals)
            if (step + 1) % self._effort.swap_every == 0:
                run.monitor.report("search", step + 1)
                if run.deadline.passed:
                    break
                if swapping:
                    self._swap(
                        cost_ratio=_EARLY_COST_RATIO + (1 - _EARLY_COST_RATIO) * progress / _SWAP_PHASE
                    )
        return self._centers

    def _sum_batch(self, by_halves: bool) -> np.ndarray:
        (k, d), batch, slices = self._centers.shape, self._effort.batch, self._effort.slices
        index = CenterIndex(self._centers, -self._discounts())
        index.panel  # noqa: B018 (made once, before the threads need it)
        halves = self._halves.reshape(-1, d)[: 2 * k * by_halves]
        rows = self._order.take(np.arange(self._position, self._position + batch) % len(self._order))
        ranges = equal_ranges(batch, slices)
        first, *others = in_parallel(
            lambda i: self._summers[i](rows[slice(*ranges[i])], index, halves), range(slices)
        )
        self._position += batch
        for other in others:
            first += other
        return first.reshape(k, 2, -1)

    def _counts(self) -> np.ndarray:
        """About how many rows each center is the mean of."""
        return np.maximum(self._weights / self._row_weight, 1)

    def _discounts(self) -> np.ndarray:
        """A mean of m rows is off by 1/m of their variance. Left uncorrected, that starves small clusters."""
        return self._variances / self._counts()

    def _follow(self, totals: np.ndarray, forgetting: float) -> None:
        weights, errors = totals[:, WEIGHT], totals[:, ERROR] / (1 + 1 / self._counts())
        self._weights = (1 - forgetting) * self._weights + weights
        self._variances += (errors - weights * self._variances) / (self._weights + self._row_weight)
        self._variances.clip(0, self._most_variance, out=self._variances)  # outliers must not inflate it
        pulls = totals[:, :WEIGHT] - weights[:, None] * self._centers
        self._velocities *= self._effort.momentum
        self._velocities += _share(pulls, self._weights[:, None])
        self._centers = self._sample.geometry.centers(self._centers + self._velocities, self._centers)

    def _follow_halves(self, totals: np.ndarray) -> None:
        self._recent *= _SWAP_MEMORY
        self._recent += totals
        weights = self._recent[:, :, WEIGHT, None]
        np.divide(self._recent[:, :, :WEIGHT], weights, out=self._halves, where=weights > 0)

    def _swap(self, cost_ratio: float) -> None:
        """Pair the centers of least utility with the clusters that gain most by a split, while that pays."""
        centers, halves, k = self._centers, self._halves, len(self._centers)
        sides, utilities = self._recent[:, :, WEIGHT], self._recent[:, :, UTILITY].sum(axis=1)
        weights = sides.sum(axis=1)
        gains = _merging_cost(sides[:, 0], sides[:, 1], np.square(halves[:, 0] - halves[:, 1]).sum(axis=1))
        gains -= _SPLIT_BIAS * self._variances * self._row_weight
        by_gain, touched = iter(np.argsort(-gains, kind="stable")), np.zeros(k, bool)
        removable = np.argsort(utilities, kind="stable")[: max(int(_MOST_SWAPPED * k), 2)]
        for removed, neighbour in zip(removable, _nearest_others(centers, removable), strict=True):
            if touched[removed] or touched[neighbour]:
                continue
            split = next((j for j in by_gain if not touched[j] and j not in (removed, neighbour)), None)
            offset = centers[removed] - centers[neighbour]
            cost = min(
                utilities[removed], _merging_cost(weights[removed], weights[neighbour], offset @ offset)
            )
            if split is None or cost_ratio * gains[split] <= cost:
                break
            centers[neighbour] += offset * _share(weights[removed], weights[removed] + weights[neighbour])
            centers[[removed, split]] = halves[split]
            self._weights[[removed, split]] = sides[split] * (1 + _SWAP_MEMORY)  # as a moving average
            self._variances[removed] = self._variances[split]
            touched[[removed, neighbour, split]] = True
        self._velocities[touched] = 0
        self._split_anew(
            np.flatnonzero(touched | (sides.min(axis=1) == 0) | (self._random.random(k) < _RESPLIT_CHANCE))
        )

    def _split_anew(self, clusters: np.ndarray) -> None:
        """Halve clusters at their centers, across random directions in which the rows vary."""
        ends = self._sample.points(self._random.integers(len(self._sample), size=2 * len(clusters)))
        directions = (ends[::2] - ends[1::2]) * 1e-3
        self._halves[clusters] = self._centers[clusters, None] + directions[:, None] * [[1], [-1]]
        self._recent[clusters] = 0


def _nearest_others(centers: np.ndarray, some: np.ndarray) -> Iterator[int]:
    """For each of some centers, the nearest other one."""
    for part in np.array_split(some, len(some) // 32 + 1):  # most rounds of swaps end early
        apart = as_block(centers[part]).all_distances(centers)
        apart[np.arange(len(part)), part] = np.inf
        yield from apart.argmin(axis=1)


def _share(part: Amount, whole: Amount) -> Amount:
    return part / np.maximum(whole, 1e-300)


def _merging_cost(weight: Amount, other_weight: Amount, square: Amount) -> Amount:
    """Ward's rise in error when two groups, whose means are sqrt(square) apart, get one center."""
    return square * weight * _share(other_weight, weight + other_weight)
