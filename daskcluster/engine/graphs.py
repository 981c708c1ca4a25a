"""Blocks behind a Dask graph, which are read again in each pass. `kept.py` keeps them on the workers.

Every task is a pure function of some blocks and its arguments, and blocks can be made again from the
input. So a lost worker costs time only.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import cycle
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key

from daskcluster.engine.blocks import Block
from daskcluster.engine.dealing import Threads, deal
from daskcluster.engine.reduction import merge, merge_in_tree
from daskcluster.engine.scheduling import Get
from daskcluster.engine.selections import Selected, apply, in_waves, pieces_of
from daskcluster.engine.shared import Shared
from daskcluster.engine.subgraphs import Graph
from daskcluster.engine.task_graph import TaskPlan
from daskcluster.engine.threads import n_threads

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")
Call = Shared[tuple[Callable[..., T], tuple[object, ...]]]

_FAN_IN = 8  # the results that one task adds up, or the client
_WAVE_TASKS = 2  # for each thread, whose selected rows are held at once; one alone would often wait
_HUGE_BYTES = 2**24  # larger arguments mean large results, which are added two at a time, all on the workers


class Pass(NamedTuple):
    """The tasks that each run a function on some blocks."""

    graph: Graph
    keys: list[Key]
    # Where their rows are kept, if they are. Left to itself, Dask might bring the rows to the centers.
    workers: dict[Key, str]


def on_a_worker() -> bool:
    from distributed import get_worker

    try:
        return get_worker() is not None
    except ValueError:
        return False


class OnGraph:
    """Runs tasks through a Dask scheduler's `get`, one graph per pass."""

    def __init__(
        self,
        plan: TaskPlan,
        get: Get,
        client: "Client | None",
        task_rows: Callable[[int], int],
        spare_rows: int,
    ) -> None:
        """`task_rows` sizes a task for a number of threads. There is memory for copies of `spare_rows`."""
        self._plan, self._get, self._client = plan, get, client
        self._task_rows, self._spare_rows = task_rows, spare_rows
        self._last_round: list[Future] = []

    def map_reduce(self, function: Callable[..., T], args: tuple[object, ...]) -> T:
        call, threads = Shared((function, args)), self._threads()
        is_inline = self._client is None or call.is_small(sum(threads.values()))
        sent = DataNode(self._plan.name("arguments"), call)
        graph, keys, workers = self._pass(_verb(function), call if is_inline else sent.ref(), threads)
        if not is_inline:
            graph[sent.key] = sent
        is_huge = not is_inline and call.nbytes > _HUGE_BYTES
        fan_in, until = (2, 1) if is_huge else (_FAN_IN, _FAN_IN)
        merges = self._plan.name("merge")

        def add_merge(parts: list[Key]) -> Key:
            if len(parts) == 1:
                return parts[0]
            key = (merges, len(graph))
            graph[key] = Task(key, merge, List(*map(TaskRef, parts)))
            return key

        if workers and len(keys) > until:  # first on their own worker, where Dask runs such a task anyway
            keys = [merge_in_tree(own, add_merge, _FAN_IN)[0] for own in by_worker(workers).values()]
        keys = merge_in_tree(keys, add_merge, fan_in, until)
        return merge(self._compute(graph, keys, workers))

    def _threads(self) -> Threads:
        """Asked for each pass, so that a worker that has joined gets its share."""
        return (self._client and self._client.nthreads()) or {"": n_threads()}

    def _pass(self, verb: str, call: Call[T] | TaskRef, threads: Threads) -> Pass:
        plan, task_rows = self._plan, self._task_rows(sum(threads.values()))
        homes = plan.homes(self._client) if self._client else {}
        shares = deal(plan.lengths, threads, task_rows, homes)
        graph, keys = plan.tasks(verb, add_up, [share.chunks for share in shares], call)
        return Pass(
            graph, keys, {key: share.worker for key, share in zip(keys, shares, strict=True) if homes}
        )

    def _blocks(self) -> tuple[Graph, list[Key], Sequence[list[int]]]:
        """A graph of lists of blocks, their keys, and their chunks."""
        groups = self._plan.batches()
        return *self._plan.blocks(groups), groups

    def _homes(self) -> list[str]:
        """The worker of each of the `_blocks`, if they are kept."""
        return []

    def map_selections(self, function: Callable[..., T], tasks: Sequence[Selected]) -> list[T]:
        """Rows go from worker to worker. Blocks that are not kept are read again for each wave of tasks."""
        blocks, block_keys, groups = self._blocks()
        holders, results = np.zeros(len(self._plan.starts), np.int64), []
        for i, group in enumerate(groups):
            holders[group] = i
        turns, homes = _in_turn(self._threads()), self._homes()
        for wave in in_waves(tasks, self._spare_rows, _WAVE_TASKS * len(turns)):
            graph, name, pieces = dict(blocks), self._plan.name(_verb(function)), self._plan.name("select")
            workers: dict[Key, str] = {}
            for number, (positions, weights, args) in enumerate(wave):
                held_by = holders[np.searchsorted(self._plan.starts, positions, side="right") - 1]
                keys = [(pieces, number, i) for i in np.unique(held_by).tolist()]
                for key in keys:
                    graph[key] = Task(
                        key, pieces_of, TaskRef(block_keys[key[2]]), positions[held_by == key[2]]
                    )
                if homes:  # Dask would take so many tasks on so few blocks for roots, and run them anywhere
                    workers |= {key: homes[key[2]] for key in keys}
                inputs = function, weights, DataNode(None, args), *map(TaskRef, keys)
                graph[name, number] = Task((name, number), apply, *inputs)
            applied: list[Key] = [(name, number) for number in range(len(wave))]
            # Pieces are cut first, or a worker that is busy with a long task would keep others waiting.
            cutting = graph.keys() - blocks.keys() - set(applied)
            workers |= zip(applied, cycle(turns), strict=False)
            results += self._compute(graph, applied, workers, cutting)
        return results

    def _submit(
        self,
        graph: Graph,
        keys: list[Key],
        workers: Mapping[Key, str],
        wait: bool,
        first: Set[Key] = frozenset(),
    ) -> list[Any]:
        """The keys' values or, on a cluster and with no `wait`, their futures."""
        if self._client is None:
            return list(self._get(graph, keys))
        with warnings.catch_warnings():
            # Rows and centers travel in the graph, not by `scatter`, so that they survive a worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            return list(self._client.get(self._plan.with_annotations(graph, workers, first), keys, sync=wait))

    def _compute(
        self, graph: Graph, keys: list[Key], workers: Mapping[Key, str], first: Set[Key] = frozenset()
    ) -> list[Any]:
        if self._client is None or on_a_worker():  # there `get` frees the task's thread while it waits
            return self._submit(graph, keys, workers, wait=True, first=first)
        # The client delays a message by up to 10 ms after another, so the last round is released second.
        futures = self._submit(graph, keys, workers, wait=False, first=first)
        release(self._last_round)
        self._last_round = futures
        return self._client.gather(futures)

    def stream(self, function: Callable[[Block, T, int], T], state: T, start: int) -> Iterator[tuple[T, int]]:
        """One graph per group of blocks, so that only the next loads while this one is consumed."""
        groups, load = self._in_order()
        stops = [int(self._plan.starts[group[-1]] + self._plan.lengths[group[-1]]) for group in groups]
        todo = [i for i, stop in enumerate(stops) if stop > start]
        context = copy_context()  # holds the caller's `dask.annotate`
        with ThreadPoolExecutor(1) as loader:
            loading = [loader.submit(context.run, load, i) for i in todo[:1]]
            for i in todo:
                block = loading.pop().result()
                if i != todo[-1]:
                    loading.append(loader.submit(context.run, load, i + 1))
                key = self._plan.name(_verb(function))
                task = Task(key, _fold, TaskRef(block.key), DataNode(None, (function, state, start)))
                (state,) = self._compute({block.key: block, key: task}, [key], {})
                yield state, stops[i]

    def _in_order(self) -> tuple[Sequence[list[int]], Callable[[int], "DataNode | Future"]]:
        """Groups of consecutive chunks, and what starts to load the blocks of one."""
        groups = self._plan.batches()

        def load(i: int) -> "DataNode | Future":
            graph, keys = self._plan.blocks([groups[i]])
            (blocks,) = self._submit(graph, keys, {}, wait=False)
            return blocks if self._client else DataNode(keys[0], blocks)

        return groups, load

    def close(self) -> None:
        release(self._last_round)


def release(futures: "list[Future]") -> None:
    while futures:
        futures.pop().release()


def by_worker(workers: Mapping[T, str]) -> dict[str, list[T]]:
    found: dict[str, list[T]] = {}
    for item, worker in workers.items():
        found.setdefault(worker, []).append(item)
    return found


def _in_turn(threads: Threads) -> list[str]:
    """Each worker once for each of its threads, with all first threads first."""
    return [worker for i in range(max(threads.values())) for worker, count in threads.items() if i < count]


def add_up(blocks: Iterable[Block], call: Call[T]) -> T:
    function, args = call.value
    return merge(map(lambda block: function(block, *args), blocks))  # noqa: C417 (holds no block while the next loads)


def _verb(function: Callable[..., object]) -> str:
    return function.__name__.strip("_").replace("_", "-")


def _fold(blocks: list[Block], call: tuple[Callable[[Block, T, int], T], T, int]) -> T:
    function, state, start = call
    for block in blocks:
        if block.starts[0] + len(block) > start:
            state = function(block, state, start)
    return state
