"""Rows dealt into many clusters, and the two steps that improve that: sweeps of moves, and swaps."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from daskcluster.algorithms.kmeans.many.groups import MOST_NOISE, Groups, bytes_suffice, probe, slices_for
from daskcluster.engine.threads import in_parallel
from daskcluster.kernels.frame import NONE, Clusters, Frame
from daskcluster.kernels.pages import Found
from daskcluster.kernels.points import NOISE, Points, round_floats, round_rows
from daskcluster.kernels.probes import Index
from daskcluster.kernels.shortlists import LISTED, Members, Search, move, review
from daskcluster.kernels.splits import Prospects, Roster, exact_means, price_removals, recount, swap

# Each batch of a sweep sees the moves of those before, at the price of a new index.
_LEAST_BATCHES, _MOST_BATCHES, _LEAST_BATCH = 8, 24, 2  # the last in rows per cluster
_RUN = 16  # rows
_REGROUP_EVERY = 4  # batches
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
        self._frame, self._weights, self._random, self._threads = frame, weights, random, threads
        self.clusters = Clusters(frame.as_points(seeds), np.full(k, seed_rows * row_weight), np.zeros(k))
        self._members = Members(np.full(n, NONE, np.int32), np.full((n, LISTED), NONE, np.int32), np.zeros(n))
        self._prospects = Prospects(
            np.zeros(k), np.zeros(n, bool), np.zeros(k), np.zeros(k, np.int32), np.zeros(k, bool)
        )
        self._twins = np.full(k, NONE, np.int32)
        self._round(bytes_suffice(self.clusters.means, len(frame.shift)))
        self._groups = Groups(frame, self.clusters, self._search.centers, row_weight, random)
        # Runs of rows, which memory delivers fastest, dealt at random so that sorted rows do no harm.
        count = min(max(n // (_LEAST_BATCH * k), _LEAST_BATCHES), _MOST_BATCHES)
        turns = random.integers(count, size=n // _RUN + 1).repeat(_RUN)[:n]
        self._batches = [np.flatnonzero(turns == turn) for turn in range(count)]

    def _round(self, in_bytes: bool) -> None:
        """Take the copy of the rows that the search works on."""
        frame, n, d = self._frame, len(self._weights), len(self._frame.shift)
        points = Points.room_for(n, d, in_bytes)
        self._on_threads(
            lambda some: round_rows(frame, some, some, points, frame.new_points(1)), np.arange(n)
        )
        self._noise = np.average(points.terms[:, NOISE], weights=self._weights)
        centers = Points.of_floats(self.clusters.means, d, in_bytes)
        self._search = Search(frame, points, self._members, self.clusters, centers)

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

    def sweep(self, budget: int = 0, share: float = 1.0) -> float:
        """Let each row move within its list, after a probe of `budget` more centers. Returns the gain.

        A `share` of the rows takes part, which must not shrink. A row has no cluster until its first probe.
        """
        gain, (labels, lists, _), centers = 0.0, self._members, self._search.centers
        changed, point = np.ones(len(self._twins), bool), self._frame.new_points(1)
        twins = self._twins[: len(changed) * (self._twins != NONE).any()]
        for turn, batch in enumerate(self._batches[: math.ceil(share * len(self._batches))]):
            round_floats(self.clusters.means, np.flatnonzero(changed), centers)
            changed[:] = False
            if budget and turn % _REGROUP_EVERY == 0:
                self._groups.regroup(centers)
            index = self._groups.index(centers) if budget else None
            count = 1 if index is None else slices_for(len(batch), index)
            self._on_threads(partial(self._review, index, budget, twins), batch, count)
            gain += move(self._search, batch[lists[batch, 0] != labels[batch]], point, changed)
        self._twins[:] = NONE
        return gain

    def _review(self, index: Index | None, budget: int, twins: np.ndarray, rows: np.ndarray) -> None:
        offers = (
            np.empty((0, 0), np.int32) if index is None else probe(self._search.points, rows, index, budget)
        )
        review(self._search, rows, offers, twins, np.zeros(len(self._twins), np.int32), Found.room_for(1))

    def swap(self, daring: float) -> None:
        """Send the centers of least use to split the clusters that gain most."""
        if (
            self._search.points.in_bytes
            and self._noise * self.clusters.weights.sum() > MOST_NOISE * self.error
        ):
            self._round(in_bytes=False)
        k, prospects = len(self._twins), self._prospects
        roster, everyone = Roster.of(self.labels, k), np.arange(k)
        self._on_threads(partial(self._recount, roster, self._random.random(k)), everyone)
        pricing = partial(price_removals, self._search, roster)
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
        points = self._search.points
        room = self._frame.new_points(3), Points.room_for(2, points.n_features, points.in_bytes)
        recount(self._search, roster, some, draws, self._prospects, *room)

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
