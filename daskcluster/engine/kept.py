"""Blocks that the workers keep for all passes of a fit. A pass has one task for each thread.

The blocks are dealt out anew when workers have joined or left, or the user's chunks lie unevenly. How many
passes are left is not known, so that happens once the unevenness has cost as much time as dealing would.
Either way, this loses at most about twice as much as the better choice.
"""

from collections.abc import Callable, Sequence
from itertools import chain
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key

from daskcluster.engine.blocks import Block
from daskcluster.engine.dealing import Share, Threads, deal, even_runs
from daskcluster.engine.graphs import Call, OnGraph, Pass, add_up, by_worker, on_a_worker, release
from daskcluster.engine.scheduling import wait_for
from daskcluster.engine.subgraphs import Graph
from daskcluster.engine.task_graph import TaskPlan

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")

_LOOK_SECONDS = 0.5  # between two looks at the cluster, each of which delays a pass by a few ms
_PASS_SECONDS, _TASK_SECONDS = 0.01, 0.001  # Dask's own delay, which more workers do not shorten
_BYTES_PER_SECOND = 1e8  # from one worker to others, as Dask assumes too
_LEAST_SAVING = 0.15  # of a pass; less is within the grain of the chunks


class _Evening(NamedTuple):
    """A more even deal, and the figures that tell when it pays."""

    shares: list[Share]
    saving: float  # the share of a pass's work time
    moving_seconds: float


class Kept(OnGraph):
    _client: "Client"

    def __init__(
        self,
        plan: TaskPlan,
        client: "Client",
        task_rows: Callable[[int], int],
        spare_rows: int,
        row_bytes: int,
    ) -> None:
        super().__init__(plan, client.get, client, task_rows, spare_rows)
        self._row_bytes = row_bytes
        self._kept: list[Future] = []  # a list of blocks for each share
        self._cluster = super()._threads()
        self._load(self._dealt(plan.homes(client), even=False))

    def _dealt(self, homes: dict[int, str], even: bool) -> list[Share]:
        task_rows = self._task_rows(sum(self._cluster.values()))
        return deal(self._plan.lengths, self._cluster, task_rows, homes, even)

    def _load(self, shares: list[Share]) -> None:
        self.close()
        self._loaded_at = self._looked_at = perf_counter()
        self._loading_seconds: float | None = None  # with the first pass, which has no bounds to save work
        self._lost_seconds = 0.0
        self._evening: _Evening | None = None
        self._judged: tuple[list[Share], Threads] | None = None
        graph, keys = self._plan.blocks([share.chunks for share in shares])
        workers = {key: share.worker for key, share in zip(keys, shares, strict=True)}
        self._kept = self._submit(graph, keys, workers | self._plan.destinations(shares), wait=False)
        self._shares = shares
        # Where tasks have to queue, or the user places them, only the scheduler knows where they end up.
        if not on_a_worker() and (len(shares) > len(self._tasks(shares)) or not self._plan.may_place):
            wait_for(self._kept)
            self._locate()

    def _locate(self) -> None:
        found = self._client.who_has(self._kept)
        for i, (future, share) in enumerate(zip(self._kept, self._shares, strict=True)):
            if (holders := found[future.key]) and share.worker not in holders:
                self._shares[i] = share._replace(worker=min(holders))

    def _tasks(self, shares: list[Share]) -> list[list[int]]:
        """The shares that each thread takes."""
        tasks = []
        for worker, own in by_worker({i: share.worker for i, share in enumerate(shares)}).items():
            runs = even_runs([self._rows(shares[i].chunks) for i in own], self._cluster.get(worker, 1))
            tasks += [own[run.start : run.stop] for run in runs]
        return tasks

    def _rows(self, chunks: list[int]) -> int:
        return int(self._plan.lengths[chunks].sum())

    def _longest_task(self, shares: list[Share]) -> int:
        return max(sum(self._rows(shares[i].chunks) for i in task) for task in self._tasks(shares))

    def map_reduce(self, function: Callable[..., T], args: tuple[object, ...]) -> T:
        if self._loading_seconds is not None:
            if self._judged is None or perf_counter() - self._looked_at >= _LOOK_SECONDS:
                self._look()
            if self._evening and self._lost_seconds >= self._loading_seconds + self._evening.moving_seconds:
                self._load(self._evening.shares)
        start = perf_counter()
        result = super().map_reduce(function, args)
        if self._loading_seconds is None:
            self._loading_seconds = perf_counter() - self._loaded_at
        elif self._evening:
            delay = _PASS_SECONDS + _TASK_SECONDS * len(self._evening.shares)
            self._lost_seconds += self._evening.saving * max(perf_counter() - start - delay, 0)
        return result

    def _look(self) -> None:
        """Find the workers and their blocks, and whether another deal would be quicker."""
        self._cluster = super()._threads()
        self._locate()
        if self._plan.may_place and self._judged != (self._shares, self._cluster):
            homes = self._plan.homes(self._client)
            shares = self._dealt(homes, even=True)
            saving = 1 - self._longest_task(shares) / self._longest_task(self._shares)
            leaving = {
                c: homes[c] for worker, chunks in shares for c in chunks if homes.get(c, worker) != worker
            }
            most_sent = max(map(self._rows, by_worker(leaving).values()), default=0) * self._row_bytes
            worthwhile = saving >= _LEAST_SAVING
            self._evening = _Evening(shares, saving, most_sent / _BYTES_PER_SECOND) if worthwhile else None
        self._judged, self._looked_at = (list(self._shares), self._cluster), perf_counter()

    def _threads(self) -> Threads:
        return self._cluster

    def _pass(self, verb: str, call: Call[T] | TaskRef, threads: Threads) -> Pass:
        (graph, blocks, _), name = self._blocks(), self._plan.name(verb)
        workers: dict[Key, str] = {}
        for number, task in enumerate(self._tasks(self._shares)):
            key = name, number
            graph[key] = Task(key, _add_up_lists, List(*(TaskRef(blocks[i]) for i in task)), call)
            workers[key] = self._shares[task[0]].worker
        return Pass(graph, list(workers), workers)

    def _blocks(self) -> tuple[Graph, list[Key], Sequence[list[int]]]:
        graph: Graph = {future.key: future for future in self._kept}
        return graph, list(graph), [share.chunks for share in self._shares]

    def _homes(self) -> list[str]:
        return [share.worker for share in self._shares]

    def _in_order(self) -> tuple[Sequence[list[int]], Callable[[int], "DataNode | Future"]]:
        groups = [share.chunks for share in self._shares]
        if (np.diff(np.concatenate(groups)) > 0).all():
            return groups, self._kept.__getitem__
        return super()._in_order()

    def close(self) -> None:
        super().close()
        release(self._kept)


def _add_up_lists(lists: list[list[Block]], call: Call[T]) -> T:
    return add_up(chain.from_iterable(lists), call)
