"""From a lazy Source's chunks to few tasks, however finely the user chunked."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.task_spec import Alias, DataNode, List, Task, TaskRef

from daskcluster.engine.block import Block, make_blocks
from daskcluster.engine.inputs.source import Source


class TaskPlan:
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
        """A graph that makes a list of blocks of each group, and those lists' keys."""
        graph, _ = cull(self._graph, [self._keys[chunk] for group in groups for chunk in group])
        name = self.name("block")
        for i, group in enumerate(groups):
            chunks = List(*(TaskRef(self._keys[chunk]) for chunk in group))
            graph[name, i] = Task(
                (name, i), make_blocks, chunks, self.starts[group], self.lengths[group], *self._format
            )
        return graph, [(name, i) for i in range(len(groups))]


def as_lazy(block: Block, n_chunks: int) -> Source:
    """Rows in this process as a Source that a cluster can read."""
    parts = block.split(-(-len(block) // n_chunks))
    keys = [f"rows-{uuid4().hex}" for _ in parts]
    chunks = [
        dask.delayed(DataNode(key, (part.values, part.weights)), name=key, traverse=False)
        for key, part in zip(keys, parts, strict=True)
    ]
    return Source(chunks, block.values.shape[1], block.values.dtype, [len(part) for part in parts])
