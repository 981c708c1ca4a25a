"""Blocks behind a Dask graph: kept on the workers if they fit, else read again in each pass.

Every task is a pure function of some blocks and its arguments, and kept blocks can be made again from the
input. So a lost worker costs time only.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from dask.sizeof import sizeof
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key

from daskcluster.engine.blocks import Block
from daskcluster.engine.reduction import merge, merge_in_tree
from daskcluster.engine.scheduling import Get
from daskcluster.engine.selections import Selected, apply, in_waves, pieces_of
from daskcluster.engine.task_graph import Graph, TaskPlan

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")

_FAN_IN = 8
_INLINE_BYTES = 100_000


def on_a_worker() -> bool:
    from distributed import get_worker

    try:
        return get_worker() is not None
    except ValueError:
        return False


class OnGraph:
    """Runs tasks through a Dask scheduler's `get`, one graph per round."""

    def __init__(
        self, plan: TaskPlan, get: Get, client: "Client | None", task_rows: int, keep: bool, spare_rows: int
    ) -> None:
        """There is memory for copies of `spare_rows` rows."""
        self._plan, self._get, self._client = plan, get, client
        self._in_order = plan.groups(task_rows)
        groups = plan.groups(task_rows, plan.homes(client)) if keep and client else self._in_order
        self._groups, self._spare_rows = groups, spare_rows
        self._graph, self._keys = plan.blocks(groups)
        self._kept = self._hold(self._graph, self._keys) if keep else []
        self._kept_in_order = keep and groups == self._in_order
        self._last_round: list[Future] = []
        if keep:
            self._graph = dict(zip(self._keys, self._kept, strict=True))

    def _hold(self, graph: Graph, keys: list[Key]) -> list[Any]:
        """Start to compute keys; returns what stands for them in a later graph."""
        if self._client is None:
            return [DataNode(key, value) for key, value in zip(keys, self._get(graph, keys), strict=True)]
        with warnings.catch_warnings():
            # Rows from this process travel in the graph, not by `scatter`, so that they survive a worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.get(self._plan.with_annotations(graph), keys, sync=False)

    def map_reduce(self, function: Callable[..., T], args: tuple[object, ...]) -> T:
        graph, name = dict(self._graph), self._plan.name(_verb(function))
        call: DataNode | TaskRef = DataNode(self._plan.name("arguments"), (function, args))
        if sizeof(args) > _INLINE_BYTES:  # sent to each worker once, not with each task
            graph[call.key], call = call, TaskRef(call.key)
        keys: list[Key] = [(name, i) for i in range(len(self._keys))]
        for key, block in zip(keys, self._keys, strict=True):
            graph[key] = Task(key, _map, TaskRef(block), call)

        def add_merge(parts: list[Key]) -> Key:
            key = (merges, len(graph))
            graph[key] = Task(key, merge, List(*map(TaskRef, parts)))
            return key

        merges = self._plan.name("merge")
        return merge(self._compute(graph, merge_in_tree(keys, add_merge, _FAN_IN, until=_FAN_IN)))

    def map_selections(self, function: Callable[..., T], tasks: Sequence[Selected]) -> list[T]:
        """Rows go from worker to worker. Blocks that are not kept are read again for each wave of tasks."""
        holders, results = np.zeros(len(self._plan.starts), np.int64), []
        for i, group in enumerate(self._groups):
            holders[group] = i
        for wave in in_waves(tasks, self._spare_rows):
            graph, name, pieces = (
                dict(self._graph),
                self._plan.name(_verb(function)),
                self._plan.name("select"),
            )
            for number, (positions, weights, args) in enumerate(wave):
                held_by = holders[np.searchsorted(self._plan.starts, positions, side="right") - 1]
                keys = [(pieces, number, i) for i in np.unique(held_by).tolist()]
                for key in keys:
                    graph[key] = Task(
                        key, pieces_of, TaskRef(self._keys[key[2]]), positions[held_by == key[2]]
                    )
                inputs = function, weights, DataNode(None, args), *map(TaskRef, keys)
                graph[name, number] = Task((name, number), apply, *inputs)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                results += self._compute(graph, [(name, number) for number in range(len(wave))])
        return results

    def _compute(self, graph: Graph, keys: list[Key]) -> list[Any]:
        if self._client is None or on_a_worker():  # there `get` frees the task's thread while it waits
            return self._get(self._plan.with_annotations(graph) if self._client else graph, keys)
        # The client delays a message by up to 10 ms after another, so the last round is released second.
        futures = self._client.get(self._plan.with_annotations(graph), keys, sync=False)
        self._release(self._last_round)
        self._last_round = futures
        return self._client.gather(futures)

    @staticmethod
    def _release(futures: "list[Future]") -> None:
        while futures:
            futures.pop().release()

    def stream(self, function: Callable[[Block, T, int], T], state: T, start: int) -> Iterator[tuple[T, int]]:
        """One graph per group of blocks, so that only the next loads while this one is consumed."""
        stops = [
            int(self._plan.starts[group[-1]] + self._plan.lengths[group[-1]]) for group in self._in_order
        ]
        todo = [i for i, stop in enumerate(stops) if stop > start]
        context = copy_context()  # holds the caller's `dask.annotate`
        with ThreadPoolExecutor(1) as loader:
            loading = [loader.submit(context.run, self._load, i) for i in todo[:1]]
            for i in todo:
                block = loading.pop().result()
                if i != todo[-1]:
                    loading.append(loader.submit(context.run, self._load, i + 1))
                key = self._plan.name(_verb(function))
                task = Task(key, _fold, TaskRef(block.key), DataNode(None, (function, state, start)))
                (state,) = self._compute({block.key: block, key: task}, [key])
                yield state, stops[i]

    def _load(self, i: int) -> "DataNode | Future":
        return (
            self._kept[i] if self._kept_in_order else self._hold(*self._plan.blocks([self._in_order[i]]))[0]
        )

    def close(self) -> None:
        self._release(self._last_round)
        self._release(self._kept)
        self._graph = {}


def _verb(function: Callable[..., object]) -> str:
    return function.__name__.strip("_").replace("_", "-")


def _map(blocks: list[Block], call: tuple[Callable[..., T], tuple[object, ...]]) -> T:
    function, args = call
    return merge(function(block, *args) for block in blocks)


def _fold(blocks: list[Block], call: tuple[Callable[[Block, T, int], T], T, int]) -> T:
    function, state, start = call
    for block in blocks:
        if block.starts[0] + len(block) > start:
            state = function(block, state, start)
    return state
