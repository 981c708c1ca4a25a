"""The search for good centers on a gathered sample.

Centers follow batches of rows, as running means that forget (MacQueen's rule in batches), at first quickly
and in the end hardly at all. Each cluster also tracks its best split into two halves. Now and then the
centers that are least use go to split the clusters that gain most, which leads out of the local minima
that trap Lloyd's algorithm. Related work: Sculley 2010; Fritzke's LBG-U, 1997; Bessa et al., e-means, 2026.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from daskcluster.algorithms.kmeans.coreset import Importance, assign, assign_on_threads, error_of, spread_out
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import quick_seeds
from daskcluster.algorithms.kmeans.tally import unit_rows
from daskcluster.engine.block import Block
from daskcluster.engine.threads import in_parallel
from daskcluster.kernels.batches import ERROR, USE, WEIGHT, sum_batch
from daskcluster.kernels.columns import all_distances
from daskcluster.kernels.data import as_data
from daskcluster.kernels.nearest import new_tile
from daskcluster.kernels.panel import as_panel

_SWAPPING = 0.6  # the part of the search in which centers are swapped; the rest lets them settle
_MOST_SWAPPED = 0.2
_DARING = 1.5  # early swaps may cost this much more than they gain, as neighbours then make up for it
_RECENT = 0.6  # what each step keeps of the figures by which swaps are judged
_LUCK = 0.3  # a split, judged on few rows, seems to gain this share of their variance by chance
_RESPLIT = 0.3  # the chance that a cluster tries a new split, after each round of swaps
_SPARE_NANOSECONDS = 2e7  # of arithmetic that even the smallest problem gets


class Effort(NamedTuple):
    """How long to search. It follows from the shape of the problem alone, never from the machine."""

    batch: int
    steps: int
    slices: int  # of a batch, for threads
    chains: int  # independent searches, the best of which wins
    swap_every: int  # steps
    forgetting: float  # the share of a running mean that the first steps forget
    momentum: float

    @classmethod
    def suited_to(cls, n_rows: int, n_features: int, k: int) -> "Effort":
        cost = 15 + 0.6 * n_features + 0.025 * k * (n_features + 4)  # nanoseconds per row, roughly
        cheap = cost < 200
        chains = 5 if n_rows > 2**12 and (k <= 4 or n_rows * cost < 1e6) else 1
        # The rows to visit: enough for each center, or the work of a round or two, or what is spare anyway.
        for_centers = min(2400 * k, 5 * n_rows) * (2 if cheap else 1)
        like_rounds = min((1.5 if k > 32 else 2.5) * n_rows, 10_000 * k)
        spare = min(_SPARE_NANOSECONDS / cost / chains, 40 * n_rows)
        visits = max(for_centers, like_rounds, spare)
        worth_a_step = min(2048 if cheap else 1024, n_rows // 2)  # rows, beside Python's overhead
        batch = int(max(k * np.clip(visits / (100 * k), 12, 64), worth_a_step))
        slices = 2 ** int(np.searchsorted([4e5, 4e6, 3e7], batch * cost))
        steps = int(np.clip(visits / batch, min(10 * k, 40), min(20 * k, 300)))
        pace = (0.7, 0.5) if batch >= 20 * k else (0.5, 0.0)  # haste would magnify the noise of thin batches
        return cls(batch, steps, slices, chains, 5 if steps > 60 else 3, *pace)


def search(sample: Block, start: np.ndarray | None, run: Run, n_rows: int | None = None) -> np.ndarray:
    """Centers for a sample of `n_rows` rows, found from those of `start` or from fresh seeds."""
    random = run.random("search")
    k = run.settings.n_clusters if start is None else len(start)
    effort = Effort.suited_to(n_rows or len(sample), sample.values.shape[1], k)
    if (rough := start) is None:
        probe = random.choice(len(sample), min(len(sample), 512), replace=False)
        rough = quick_seeds(
            Block.of(sample.points(probe), sample.row_weights[probe], False), min(k, 16), random
        )
    labels, squares = assign_on_threads(sample, rough)
    importance = Importance.estimate(sample, labels, squares, len(rough))
    reweighted, order = spread_out(sample, importance.of(sample, labels, squares), effort.batch, random)

    def fresh_seeds() -> np.ndarray:
        few, size, seed = sample, 8 * k + 256, int(random.integers(2**63))
        if len(sample) > size:
            few = importance.draw(sample, labels, squares, size, seed).block
            # The rough centers stand in for their clusters, in case the draw missed a small one.
            rough_weights = np.bincount(labels, sample.row_weights, len(rough))
            weights = np.append(few.row_weights, np.minimum(rough_weights, sample.row_weights.sum() / size))
            few = Block.of(np.vstack([few.points(slice(None)), rough]), weights, False)
        return np.resize(quick_seeds(few, k, random), (k, sample.values.shape[1]))

    found = [] if start is None else [start]
    for _ in range(effort.chains):
        seeds = fresh_seeds() if start is None else start
        if error_of(sample.part(0, 4 * k), seeds) == 0 and error_of(sample, seeds) == 0:
            return seeds
        found.append(_Chain(reweighted, order, seeds, effort, random).run(run))
    return found[0] if len(found) == 1 else min(found, key=lambda centers: error_of(sample, centers))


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
        self._sample, self._order, self._effort, self._random = sample, order, effort, random
        k, d = centers.shape
        self._position = int(random.integers(len(sample)))
        self._centers = centers.copy()
        self._tiles = list(map(new_tile, [as_panel(centers)] * effort.slices))
        self._velocities = np.zeros((k, d))
        self._weights = np.zeros(k)
        self._halves = np.empty((k, 2, d))
        self._recent = np.zeros((k, 2, d + 3))  # the figures of each half
        self._split_anew(np.arange(k))
        # The squared distance from a row to a seed, which is another row, is twice the variance.
        variance = np.median(assign(Block.of(sample.points(order[:256]), None, False), centers)[1]) / 2
        self._variances, self._most_variance = np.full(k, variance), 4 * variance
        self._row_weight = sample.row_weights[order[:256]].mean()

    def run(self, run: Run) -> np.ndarray:
        for step in range(self._effort.steps):
            progress = step / self._effort.steps
            swapping = progress < _SWAPPING and len(self._centers) > 2
            figures = self._sum_batch(swapping)
            forgetting = self._effort.forgetting * (1 + np.cos(np.pi * progress)) / 2
            self._follow(figures[:, 0] + figures[:, 1], forgetting)
            if swapping:
                self._follow_halves(figures)
            if (step + 1) % self._effort.swap_every == 0:
                run.monitor.report("search", step + 1)
                if run.deadline.passed:
                    break
                if swapping:
                    self._swap(daring=_DARING + (1 - _DARING) * progress / _SWAPPING)
        return self._centers

    def _sum_batch(self, by_halves: bool) -> np.ndarray:
        (k, d), batch, slices = self._centers.shape, self._effort.batch, self._effort.slices
        panel = as_panel(self._centers, -self._discounts())
        halves = self._halves.reshape(-1, d)[: 2 * k * by_halves]
        rows = self._order.take(np.arange(self._position, self._position + batch) % len(self._order))

        def sum_slice(number: int) -> np.ndarray:
            some = rows[batch * number // slices : batch * (number + 1) // slices]
            figures = np.zeros((2 * k, d + 3))
            self._tiles[number].scales[:] = panel.scale
            sum_batch(self._sample.data, some, panel, self._tiles[number], halves, figures)
            return figures

        first, *others = in_parallel(sum_slice, range(slices))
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

    def _follow(self, figures: np.ndarray, forgetting: float) -> None:
        weights, errors = figures[:, WEIGHT], figures[:, ERROR] / (1 + 1 / self._counts())
        self._weights = (1 - forgetting) * self._weights + weights
        self._variances += (errors - weights * self._variances) / (self._weights + self._row_weight)
        self._variances.clip(0, self._most_variance, out=self._variances)  # outliers are no noise
        pulls = figures[:, :WEIGHT] - weights[:, None] * self._centers
        self._velocities *= self._effort.momentum
        self._velocities += _share(pulls, self._weights[:, None])
        moved = self._centers + self._velocities
        self._centers = unit_rows(moved, self._centers) if self._sample.cosine else moved

    def _follow_halves(self, figures: np.ndarray) -> None:
        self._recent *= _RECENT
        self._recent += figures
        weights = self._recent[:, :, WEIGHT, None]
        np.divide(self._recent[:, :, :WEIGHT], weights, out=self._halves, where=weights > 0)

    def _swap(self, daring: float) -> None:
        """Pair the centers of least use with the clusters that gain most by a split, while that pays."""
        centers, halves, k = self._centers, self._halves, len(self._centers)
        sides, uses = self._recent[:, :, WEIGHT], self._recent[:, :, USE].sum(axis=1)
        weights = sides.sum(axis=1)
        gains = _merging_cost(sides[:, 0], sides[:, 1], np.square(halves[:, 0] - halves[:, 1]).sum(axis=1))
        gains -= _LUCK * self._variances * self._row_weight
        widest, touched = iter(np.argsort(-gains, kind="stable")), np.zeros(k, bool)
        spares = np.argsort(uses, kind="stable")[: max(int(_MOST_SWAPPED * k), 2)]
        for spare, heir in zip(spares, _nearest_others(centers, spares), strict=True):
            if touched[spare] or touched[heir]:
                continue
            wide = next((j for j in widest if not touched[j] and j not in (spare, heir)), None)
            way = centers[spare] - centers[heir]
            cost = min(uses[spare], _merging_cost(weights[spare], weights[heir], way @ way))
            if wide is None or daring * gains[wide] <= cost:
                break
            centers[heir] += way * _share(weights[spare], weights[spare] + weights[heir])
            centers[[spare, wide]] = halves[wide]
            self._weights[[spare, wide]] = sides[wide] * (1 + _RECENT)  # the worth of a mean that forgets
            self._variances[spare] = self._variances[wide]
            touched[[spare, heir, wide]] = True
        self._velocities[touched] = 0
        self._split_anew(
            np.flatnonzero(touched | (sides.min(axis=1) == 0) | (self._random.random(k) < _RESPLIT))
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
        apart = np.empty((len(part), len(centers)))
        all_distances(as_data(centers[part]), centers, apart)
        apart[np.arange(len(part)), part] = np.inf
        yield from apart.argmin(axis=1)


def _share(part: Any, whole: Any) -> Any:
    return part / np.maximum(whole, 1e-300)


def _merging_cost(weight: Any, other_weight: Any, square: Any) -> Any:
    """Ward's rise in error when two groups, whose means are sqrt(square) apart, get one center."""
    return square * weight * _share(other_weight, weight + other_weight)
