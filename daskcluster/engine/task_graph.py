"""From a lazy Source's chunks to few tasks, however finely the user chunked."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, NamedTuple
from uuid import uuid4

import dask
import dask.core
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.optimization import cull
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key

from daskcluster.engine.blocks import Block
from daskcluster.engine.blocks.making import make_blocks
from daskcluster.engine.dealing import Share
from daskcluster.engine.geometry import Geometry
from daskcluster.engine.inputs.source import Source
from daskcluster.engine.scheduling import user_places, workers_of
from daskcluster.engine.shared import Shared
from daskcluster.engine.subgraphs import Graph, Subgraph, are_independent, count_users, subgraphs

if TYPE_CHECKING:
    from distributed import Client


class _Batch(NamedTuple):
    """The chunks that a task holds at a time."""

    tasks: Graph
    inputs: list[Key]
    keys: list[Key]
    starts: np.ndarray
    lengths: np.ndarray


@dataclass(frozen=True)
class Loader:
    """Makes one task's blocks, a batch of chunks at a time."""

    batches: list[_Batch]
    inputs: list[Key]
    form: tuple[int, np.dtype, Geometry, int]

    def blocks(self, inputs: Sequence[object]) -> Iterator[Block]:
        known = dict(zip(self.inputs, inputs, strict=True))
        for tasks, needed, keys, starts, lengths in self.batches:
            graph = tasks | {key: DataNode(key, known[key]) for key in needed}
            yield from make_blocks(dask.core.get(graph, keys), starts, lengths, *self.form)


class TaskPlan:
    """A Source's graph, and tasks that read its chunks and join them into blocks."""

    def __init__(
        self, source: Source, lengths: Sequence[int], geometry: Geometry, width: int, batch_rows: int
    ) -> None:
        graphs = {id(chunk.dask): chunk.dask for chunk in source.chunks}
        layered = HighLevelGraph.merge(*graphs.values())
        self._graph: Graph = dict(layered)
        self._annotated = [layer for layer in layered.layers.values() if layer.annotations]
        self._keys = [chunk.key for chunk in source.chunks]
        self._form = (source.n_features, np.dtype(source.dtype), geometry, width)
        self._batch_rows = batch_rows
        self._loaders: dict[tuple[int, ...], Shared[Loader]] = {}  # pickled once for all passes
        self._id = uuid4().hex
        self._serial = count()
        self.lengths = np.array(lengths, dtype=np.int64)
        self.starts = np.cumsum(self.lengths) - self.lengths

        found = subgraphs(self._graph, self._keys, {key for layer in self._annotated for key in layer})
        users = count_users(found)
        fused = are_independent(self._graph, found, users)
        self._subgraphs = found if fused else [Subgraph({}, [key]) for key in self._keys]
        # Per chunk, the data that it is made of, if that is persisted or part of the graph.
        self._stored = [
            [key for key in each.inputs if self._is_stored(key, users[key], len(found))] for each in found
        ]
        # Whether a task holds one batch at a time, however many it takes.
        self.reads_in_tasks = fused and not any(self._stored)

    def _is_stored(self, key: Key, n_users: int, n_chunks: int) -> bool:
        node = self._graph.get(key)
        is_future = isinstance(node, TaskRef)
        return (n_users == 1 and not dask.core.istask(node)) or (is_future and n_users < n_chunks)

    @property
    def may_place(self) -> bool:
        """Whether it is for us to say where tasks run: the user has not, by `dask.annotate`."""
        return not user_places(*(layer.annotations or {} for layer in self._annotated))

    def name(self, verb: str) -> str:
        """A name for tasks. It must be unique: Dask reuses the result of a repeated key."""
        return f"{verb}-{self._id}{next(self._serial)}"

    def batches(self, chunks: Sequence[int] | None = None) -> list[list[int]]:
        """The chunks, or all that have rows, in order and in groups of at most a batch's rows, or alone."""
        groups: list[list[int]] = []
        room = 0
        for chunk in np.flatnonzero(self.lengths).tolist() if chunks is None else chunks:
            if self.lengths[chunk] > room:
                groups.append([])
                room = self._batch_rows
            groups[-1].append(chunk)
            room -= self.lengths[chunk]
        return groups

    def homes(self, client: "Client") -> dict[int, str]:
        """The worker of each chunk that the user has persisted, or that is made from one such."""
        nodes = ((chunk, self._graph.get(key)) for chunk, keys in enumerate(self._stored) for key in keys)
        return workers_of(client, {chunk: node for chunk, node in nodes if isinstance(node, TaskRef)})

    def tasks(
        self, verb: str, function: Callable[..., object], groups: Sequence[list[int]], *args: object
    ) -> tuple[Graph, list[Key]]:
        """A graph with a task `function(blocks, *args)` for each group of chunks, and those tasks' keys."""
        name, loaders = self.name(verb), [self._loader(group) for group in groups]
        inputs = {key for loader in loaders for key in loader.value.inputs}
        graph, _ = cull(self._graph, list(inputs & self._graph.keys()))
        for i, loader in enumerate(loaders):
            refs = map(TaskRef, loader.value.inputs)
            # Dask gives a "data producer" to the least busy worker, wherever its small inputs are.
            graph[name, i] = Task(
                (name, i), _on_blocks, function, loader, *refs, *args, _data_producer=self.reads_in_tasks
            )
        return graph, [(name, i) for i in range(len(groups))]

    def blocks(self, groups: Sequence[list[int]]) -> tuple[Graph, list[Key]]:
        """A graph that makes a list of blocks of each group, and those lists' keys."""
        return self.tasks("block", list, groups)

    def _loader(self, group: list[int]) -> Shared[Loader]:
        if known := self._loaders.get(tuple(group)):
            return known
        batches = [
            _Batch(
                {key: task for chunk in chunks for key, task in self._subgraphs[chunk].tasks.items()},
                [key for chunk in chunks for key in self._subgraphs[chunk].inputs],
                [self._keys[chunk] for chunk in chunks],
                self.starts[chunks],
                self.lengths[chunks],
            )
            for chunks in self.batches(group)
        ]
        inputs = dict.fromkeys(key for batch in batches for key in batch.inputs)
        return self._loaders.setdefault(tuple(group), Shared(Loader(batches, list(inputs), self._form)))

    def destinations(self, shares: Sequence[Share]) -> dict[Key, str]:
        """The worker for the rows that travel in the graph."""
        return {
            key: worker
            for worker, chunks in shares
            for chunk in chunks
            for key in self._stored[chunk]
            if not isinstance(self._graph.get(key), TaskRef | None)
        }

    def with_annotations(
        self, graph: Graph, workers: Mapping[Key, str], first: Set[Key]
    ) -> Graph | HighLevelGraph:
        """The graph with the input's `dask.annotate` restored, which only a layered graph can carry.

        The tasks in `workers` run there, unless that worker is lost or another would finish them sooner.
        Those in `first` go before any others that are ready.
        """
        annotated: list[tuple[Set[Key], Mapping[str, object] | None]]
        annotated = [(layer.keys(), layer.annotations) for layer in self._annotated]
        placed = {"workers": dict(workers).get, "allow_other_workers": True} if self.may_place else {}
        if first:
            annotated.append((first, {"priority": 1} | (placed if first <= workers.keys() else {})))
        if workers and placed:
            annotated.append((workers.keys(), placed))
        if not annotated:
            return graph
        rest, layers = dict(graph), {}
        for keys, annotations in annotated:
            if tasks := {key: rest.pop(key) for key in keys & rest.keys()}:
                layers[self.name("annotated")] = MaterializedLayer(tasks, annotations=annotations)
        layers[self.name("rest")] = MaterializedLayer(rest, annotations={})
        return HighLevelGraph(layers, {name: set() for name in layers})


def _on_blocks(function: Callable[..., object], packed: Shared[Loader], *values: object) -> object:
    loader = packed.value
    return function(loader.blocks(values[: len(loader.inputs)]), *values[len(loader.inputs) :])


def as_lazy(block: Block, n_chunks: int) -> Source:
    """Rows in this process as a Source that a cluster can read."""
    parts = block.split(-(-len(block) // n_chunks))
    keys = [f"rows-{uuid4().hex}" for _ in parts]
    chunks = [
        dask.delayed(DataNode(key, (part.values, part.weights)), name=key, traverse=False)
        for key, part in zip(keys, parts, strict=True)
    ]
    return Source(chunks, block.n_features, block.values.dtype, [len(part) for part in parts])
