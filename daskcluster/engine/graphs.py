"""Blocks behind a Dask graph: kept on the workers if they fit, else read again in each pass.

Every task is a pure function of a block and its arguments, and a kept block can be made again from the
input. So a lost worker costs time only.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.sizeof import sizeof
from dask.task_spec import Alias, DataNode, List, Task, TaskRef

from daskcluster.engine.block import Block, make_block
from daskcluster.engine.reduction import merge
from daskcluster.engine.source import Source

_FAN_IN = 8
_INLINE_BYTES = 100_000


class Plan:
    """A Source's graph, and tasks that join its chunks into blocks."""

    def __init__(self, source: Source, lengths: Sequence[int], cosine: bool) -> None:
        graphs = {id(chunk.dask): chunk.dask for chunk in source.chunks}
        self._graph = dict(HighLevelGraph.merge(*graphs.values()))
        self._keys = [chunk.key for chunk in source.chunks]
        self._format = (source.n_features, np.dtype(source.dtype), cosine)
        self._id = uuid4().hex
        self._serial = count()
        self.lengths = np.array(lengths, dtype=np.int64)
        self.starts = np.cumsum(self.lengths) - self.lengths

    def name(self, verb: str) -> str:
        """A new name for tasks: to Dask, a key that it has seen means the task that it has seen."""
        return f"{verb}-{self._id}{next(self._serial)}"

    def groups(self, most_rows: int, homes: dict[Any, Any] | None = None) -> list[list[int]]:
        """Chunks in groups of at most `most_rows`, or alone. Each is consecutive within its chunks' home."""
        groups: dict[Any, list[list[int]]] = defaultdict(list)
        room: dict[Any, int] = defaultdict(int)
        for chunk in np.flatnonzero(self.lengths).tolist():
            home = homes.get(self._keys[chunk]) if homes else None
            if self.lengths[chunk] > room[home]:
                groups[home].append([])
                room[home] = most_rows
            groups[home][-1].append(chunk)
            room[home] -= self.lengths[chunk]
        return sorted(group for at_home in groups.values() for group in at_home)

    def homes(self, client: Any) -> dict[Any, Any]:
        """The worker of each chunk that the user has persisted, or that is made from one such."""
        from distributed import Future, wait

        futures = {}
        for key in self._keys:
            node = self._graph.get(key)
            while isinstance(node, Task | Alias) and len(inputs := node.dependencies) == 1:
                node = self._graph.get(*inputs)
            if isinstance(node, Future):
                futures[key] = node
        if not futures:
            return {}
        wait(list(futures.values()))
        workers = client.who_has(list(futures.values()))
        return {key: min(workers[future.key], default=None) for key, future in futures.items()}

    def blocks(self, groups: Sequence[list[int]]) -> tuple[dict[Any, Any], list[Any]]:
        """A graph that makes one block of each group, and those blocks' keys."""
        graph, _ = cull(self._graph, [self._keys[chunk] for group in groups for chunk in group])
        name = self.name("block")
        for i, group in enumerate(groups):
            chunks = List(*(TaskRef(self._keys[chunk]) for chunk in group))
            graph[name, i] = Task(
                (name, i), make_block, chunks, self.starts[group], self.lengths[group], *self._format
            )
        return graph, [(name, i) for i in range(len(groups))]


class OnGraph:
    """Runs tasks through a Dask scheduler's `get`, one graph per round."""

    def __init__(self, plan: Plan, get: Callable[..., Any], client: Any, block_rows: int, keep: bool) -> None:
        self._plan, self._get, self._client = plan, get, client
        self._in_order = plan.groups(block_rows)
        groups = plan.groups(block_rows, plan.homes(client)) if keep else self._in_order
        self._graph, self._keys = plan.blocks(groups)
        self._kept = self._hold(self._graph, self._keys) if keep else []
        self._kept_in_order = keep and groups == self._in_order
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
            graph[key] = Task(key, _apply, TaskRef(block), call)
        while len(keys) > _FAN_IN:
            name, parts = self._plan.name("merge"), keys
            keys = [(name, i) for i in range(0, len(parts), _FAN_IN)]
            for key in keys:
                graph[key] = Task(key, merge, List(*map(TaskRef, parts[key[1] : key[1] + _FAN_IN])))
        return merge(self._get(graph, keys))

    def stream(self, function: Callable[..., Any], state: Any, start: int) -> Iterator[tuple[Any, int]]:
        """One graph per block, so that only the next block loads while this one is consumed."""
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
                task = Task(key, _apply, TaskRef(block.key), DataNode(None, (function, (state, start))))
                (state,) = self._get({block.key: block, key: task}, [key])
                yield state, stops[i]

    def _load(self, i: int) -> Any:
        return (
            self._kept[i] if self._kept_in_order else self._hold(*self._plan.blocks([self._in_order[i]]))[0]
        )

    def close(self) -> None:
        for future in self._kept:
            future.release()
        self._graph, self._kept = {}, []


def load_here(plan: Plan, get: Callable[..., Any], block_rows: int) -> Sequence[Block]:
    return get(*plan.blocks(plan.groups(block_rows)))


def as_lazy(block: Block, n_chunks: int) -> Source:
    """Rows in this process as a Source that a cluster can read."""
    parts = [
        block.part(len(block) * i // n_chunks, len(block) * (i + 1) // n_chunks) for i in range(n_chunks)
    ]
    keys = [f"rows-{uuid4().hex}" for _ in parts]
    chunks = [
        dask.delayed(DataNode(key, (part.values, part.weights)), name=key, traverse=False)
        for key, part in zip(keys, parts, strict=True)
    ]
    return Source(chunks, block.values.shape[1], block.values.dtype, [len(part) for part in parts])


def _verb(function: Callable[..., Any]) -> str:
    return function.__name__.strip("_").replace("_", "-")


def _apply(block: Block, call: tuple[Callable[..., Any], tuple[Any, ...]]) -> Any:
    function, args = call
    return function(block, *args)
