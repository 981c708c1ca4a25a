"""Rows dealt into many clusters, and the two steps that improve that: sweeps of moves, and swaps."""

from collections.abc import Callable
from functools import partial

import numpy as np

from daskcluster.algorithms.kmeans.many.groups import Groups, probe, slices_for
from daskcluster.engine.threads import in_parallel
from daskcluster.kernels.frame import NONE, Clusters, Frame
from daskcluster.kernels.probes import Index
from daskcluster.kernels.shortlists import LISTED, Members, move, review
from daskcluster.kernels.splits import Prospects, Roster, exact_means, price_removals, recount, swap

# Each batch of a sweep sees the moves of those before, at the price of a new index.
_LEAST_BATCHES, _MOST_BATCHES, _LEAST_BATCH = 8, 24, 2  # the last in rows per cluster
_RUN = 16  # rows
_OFFERS = 8  # of a probe's best centers, which compete for a row's list
_MOST_SWAPPED = 0.2  # of the clusters, in one round


class Partition:
    """Starts from `seeds` that each count as `seed_rows` rows, until the first swap."""

    def __init__(
        self,
        frame: Frame,
        weights: np.ndarray,
        seeds: np.ndarray,
        seed_rows: float,
        random: np.random.Generator,
        threads: int,
    ) -> None:
        n, k, row_weight = len(weights), len(seeds), float(weights.mean())
        self._frame, self._random, self._threads = frame, random, threads
        self.clusters = Clusters(frame.as_points(seeds), np.full(k, seed_rows * row_weight), np.zeros(k))
        self._members = Members(np.full(n, NONE, np.int32), np.full((n, LISTED), NONE, np.int32), np.zeros(n))
        self._prospects = Prospects(
            np.zeros(k), np.zeros(n, bool), np.zeros(k), np.zeros(k, np.int32), np.zeros(k, bool)
        )
        self._twins = np.full(k, NONE, np.int32)
        self._groups = Groups(frame, self.clusters, row_weight, random)
        # Runs of rows, which memory delivers fastest, dealt at random so that sorted rows do no harm.
        count = min(max(n // (_LEAST_BATCH * k), _LEAST_BATCHES), _MOST_BATCHES)
        turns = random.integers(count, size=n // _RUN + 1).repeat(_RUN)[:n]
        self._batches = [np.flatnonzero(turns == turn) for turn in range(count)]

    @property
    def labels(self) -> np.ndarray:
        return self._members.labels

    @property
    def error(self) -> float:
        """In the frame's units, as gains are."""
        return float(self.clusters.squares.sum())

    def suggest(self, labels: np.ndarray) -> None:
        """Put a cluster on each row's list, ahead of the first sweep."""
        self._members.lists[:, 0] = labels

    def sweep(self, budget: int = 0) -> float:
        """Let each row move within its list, after a probe of `budget` more centers. Returns the gain."""
        gain, (labels, lists, _) = 0.0, self._members
        for batch in self._batches:
            index = self._groups.index() if budget else None
            count = 1 if index is None else slices_for(len(batch), index)
            self._on_threads(partial(self._review, index, budget), batch, count)
            restless = batch[lists[batch, 0] != labels[batch]]
            gain += move(self._frame, self.clusters, self._members, restless, self._frame.new_points(1))
        self._twins[:] = NONE
        return gain

    def _review(self, index: Index | None, budget: int, rows: np.ndarray) -> None:
        offers = np.empty((len(rows), 0), np.int32)
        if index is not None:
            offers = probe(self._frame, index, rows, budget)[:, :_OFFERS].copy()
        most = 1 + 2 * LISTED + _OFFERS + 1
        room = self._frame.new_points(1), np.empty(most, np.int32), np.empty(most)
        review(self._frame, self.clusters, self._members, rows, offers, self._twins, *room)

    def swap(self, daring: float) -> None:
        """Send the centers of least use to split the clusters that gain most."""
        k, prospects = len(self._twins), self._prospects
        roster, everyone = Roster.of(self.labels, k), np.arange(k)
        self._on_threads(partial(self._recount, roster, self._random.random(k)), everyone)
        pricing = partial(price_removals, self._frame, self.clusters, self._members, roster)
        self._on_threads(lambda some: pricing(some, prospects), everyone)
        most = int(_MOST_SWAPPED * k) + np.count_nonzero(self.clusters.weights == 0)
        spares, widest = (
            np.argsort(prospects.costs, kind="stable"),
            np.argsort(-prospects.gains, kind="stable"),
        )
        touched = np.zeros(k, bool)
        swap(self.labels, roster, prospects, spares[:most], widest, daring, touched, self._twins)
        self._on_threads(
            partial(self._recount, Roster.of(self.labels, k), np.empty(0)), np.flatnonzero(touched)
        )

    def _recount(self, roster: Roster, draws: np.ndarray, some: np.ndarray) -> None:
        largest = np.diff(roster.starts)[some].max(initial=0)
        room = self._frame.new_points(largest), self._frame.new_points(4)
        recount(self._frame, self.clusters, roster, some, draws, self._prospects, *room)

    def means(self) -> np.ndarray:
        """The clusters' means in float64 and the rows' own units. A vacant one is left where it was."""
        frame, k = self._frame, len(self._twins)
        means = self.clusters.means[:, : len(frame.shift)].astype(np.float64)
        means /= frame.scale
        means += frame.shift
        roster = Roster.of(self.labels, k)
        self._on_threads(lambda some: exact_means(frame, roster, some, means), np.arange(k))
        return means

    def _on_threads(self, function: Callable[[np.ndarray], None], items: np.ndarray, least: int = 1) -> None:
        """Call `function` on at least `least` slices of `items`. How they are cut changes no result."""
        slices = np.array_split(items, self._threads * -(-least // self._threads))
        if self._threads > 1:
            in_parallel(function, slices)
        else:
            for each in slices:
                function(each)
