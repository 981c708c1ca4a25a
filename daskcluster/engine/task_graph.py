"""From a lazy Source's chunks to few tasks, however finely the user chunked."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import dask
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.optimization import cull
from dask.task_spec import Alias, DataNode, List, Task, TaskRef
from dask.typing import Key

from daskcluster.engine.blocks import Block
from daskcluster.engine.blocks.making import make_blocks
from daskcluster.engine.geometry import Geometry
from daskcluster.engine.inputs.source import Source

if TYPE_CHECKING:
    from distributed import Client

Graph = dict[Key, Any]  # as Dask types it: tasks, data or futures


class TaskPlan:
    """A Source's graph, and tasks that join its chunks into blocks."""

    def __init__(self, source: Source, lengths: Sequence[int], geometry: Geometry, width: int) -> None:
        graphs = {id(chunk.dask): chunk.dask for chunk in source.chunks}
        layered = HighLevelGraph.merge(*graphs.values())
        self._graph: Graph = dict(layered)
        self._annotated = [layer for layer in layered.layers.values() if layer.annotations]
        self._keys = [chunk.key for chunk in source.chunks]
        self._format = (source.n_features, np.dtype(source.dtype), geometry, width)
        self._id = uuid4().hex
        self._serial = count()
        self.lengths = np.array(lengths, dtype=np.int64)
        self.starts = np.cumsum(self.lengths) - self.lengths

    def name(self, verb: str) -> str:
        """A name for tasks. It must be unique: Dask reuses the result of a repeated key."""
        return f"{verb}-{self._id}{next(self._serial)}"

    def groups(self, most_rows: int, homes: dict[Key, str | None] | None = None) -> list[list[int]]:
        """Chunks in groups of at most `most_rows`, or alone. A group's chunks share their home worker."""
        groups: dict[str | None, list[list[int]]] = defaultdict(list)
        room: dict[str | None, int] = defaultdict(int)
        for chunk in np.flatnonzero(self.lengths).tolist():
            home = homes.get(self._keys[chunk]) if homes else None
            if self.lengths[chunk] > room[home]:
                groups[home].append([])
                room[home] = most_rows
            groups[home][-1].append(chunk)
            room[home] -= self.lengths[chunk]
        return sorted(group for at_home in groups.values() for group in at_home)

    def homes(self, client: "Client") -> dict[Key, str | None]:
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

    def blocks(self, groups: Sequence[list[int]]) -> tuple[Graph, list[Key]]:
        """A graph that makes a list of blocks of each group, and those lists' keys."""
        graph, _ = cull(self._graph, [self._keys[chunk] for group in groups for chunk in group])
        name = self.name("block")
        for i, group in enumerate(groups):
            chunks = List(*(TaskRef(self._keys[chunk]) for chunk in group))
            graph[name, i] = Task(
                (name, i), make_blocks, chunks, self.starts[group], self.lengths[group], *self._format
            )
        return graph, [(name, i) for i in range(len(groups))]

    def with_annotations(self, graph: Graph) -> Graph | HighLevelGraph:
        """The graph with the input's `dask.annotate` restored, which only a layered graph can carry."""
        if not self._annotated:
            return graph
        rest, layers = dict(graph), {}
        for layer in self._annotated:
            if tasks := {key: rest.pop(key) for key in layer.keys() & rest.keys()}:
                layers[self.name("input")] = MaterializedLayer(tasks, annotations=layer.annotations)
        layers[self.name("rest")] = MaterializedLayer(rest)
        return HighLevelGraph(layers, {name: set() for name in layers})


def as_lazy(block: Block, n_chunks: int) -> Source:
    """Rows in this process as a Source that a cluster can read."""
    parts = block.split(-(-len(block) // n_chunks))
    keys = [f"rows-{uuid4().hex}" for _ in parts]
    chunks = [
        dask.delayed(DataNode(key, (part.values, part.weights)), name=key, traverse=False)
        for key, part in zip(keys, parts, strict=True)
    ]
    return Source(chunks, block.n_features, block.values.dtype, [len(part) for part in parts])
