"""Blocks behind a Dask graph: kept on the workers if they fit, else read again in each pass.

Every task is a pure function of some blocks and its arguments, and kept blocks can be made again from the
input. So a lost worker costs time only.
"""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dask.sizeof import sizeof
from dask.task_spec import DataNode, List, Task, TaskRef

from daskcluster.engine.block import Block
from daskcluster.engine.reduction import merge
from daskcluster.engine.task_graph import TaskPlan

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
        self, plan: TaskPlan, get: Callable[..., Any], client: Any, task_rows: int, keep: bool
    ) -> None:
        self._plan, self._get, self._client = plan, get, client
        self._in_order = plan.groups(task_rows)
        groups = plan.groups(task_rows, plan.homes(client)) if keep else self._in_order
        self._graph, self._keys = plan.blocks(groups)
        self._kept = self._hold(self._graph, self._keys) if keep else []
        self._kept_in_order = keep and groups == self._in_order
        self._last_round: list[Any] = []
        if keep:
            self._graph = dict(zip(self._keys, self._kept, strict=True))

    def _hold(self, graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
        """Start to compute keys; returns what stands for them in a later graph."""
        if self._client is None:
            return [DataNode(key, value) for key, value in zip(keys, self._get(graph, keys), strict=True)]
        with warnings.catch_warnings():
            # Rows from this process travel in the graph, not by `scatter`, so that they survive a worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.get(graph, keys, sync=False)

    def map_reduce(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        graph, name = dict(self._graph), self._plan.name(_verb(function))
        call: Any = DataNode(self._plan.name("arguments"), (function, args))
        if sizeof(args) > _INLINE_BYTES:  # sent to each worker once, not with each task
            graph[call.key], call = call, TaskRef(call.key)
        keys = [(name, i) for i in range(len(self._keys))]
        for key, block in zip(keys, self._keys, strict=True):
            graph[key] = Task(key, _map, TaskRef(block), call)
        while len(keys) > _FAN_IN:
            name, parts = self._plan.name("merge"), keys
            keys = [(name, i) for i in range(0, len(parts), _FAN_IN)]
            for key in keys:
                graph[key] = Task(key, merge, List(*map(TaskRef, parts[key[1] : key[1] + _FAN_IN])))
        return merge(self._compute(graph, keys))

    def _compute(self, graph: dict[Any, Any], keys: list[Any]) -> list[Any]:
        if self._client is None or on_a_worker():  # there `get` frees the task's thread while it waits
            return self._get(graph, keys)
        # A message waits up to 10 ms if it follows another. So the last round is let go after this is sent.
        futures = self._client.get(graph, keys, sync=False)
        self._release(self._last_round)
        self._last_round = futures
        return self._client.gather(futures)

    @staticmethod
    def _release(futures: list[Any]) -> None:
        while futures:
            futures.pop().release()

    def stream(self, function: Callable[..., Any], state: Any, start: int) -> Iterator[tuple[Any, int]]:
        """One graph per group of blocks, so that only the next loads while this one is consumed."""
        stops = [
            int(self._plan.starts[group[-1]] + self._plan.lengths[group[-1]]) for group in self._in_order
        ]
        todo = [i for i, stop in enumerate(stops) if stop > start]
        with ThreadPoolExecutor(1) as loader:
            loading = [loader.submit(self._load, i) for i in todo[:1]]
            for i in todo:
                block = loading.pop().result()
                if i != todo[-1]:
                    loading.append(loader.submit(self._load, i + 1))
                key = self._plan.name(_verb(function))
                task = Task(key, _fold, TaskRef(block.key), DataNode(None, (function, state, start)))
                (state,) = self._compute({block.key: block, key: task}, [key])
                yield state, stops[i]

    def _load(self, i: int) -> Any:
        return (
            self._kept[i] if self._kept_in_order else self._hold(*self._plan.blocks([self._in_order[i]]))[0]
        )

    def close(self) -> None:
        self._release(self._last_round)
        self._release(self._kept)
        self._graph = {}


def _verb(function: Callable[..., Any]) -> str:
    return function.__name__.strip("_").replace("_", "-")


def _map(blocks: list[Block], call: tuple[Callable[..., Any], tuple[Any, ...]]) -> Any:
    function, args = call
    return merge(function(block, *args) for block in blocks)


def _fold(blocks: list[Block], call: tuple[Callable[..., Any], Any, int]) -> Any:
    function, state, start = call
    for block in blocks:
        if block.starts[0] + len(block) > start:
            state = function(block, state, start)
    return state
