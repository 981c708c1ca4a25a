"""Blocks in this process, worked on by a pool of threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from threading import Lock
from typing import TypeVar

import dask
from dask.system import CPU_COUNT

from daskcluster.engine.blocks.base import MOST_ROWS, Block
from daskcluster.engine.ranges import equal_ranges
from daskcluster.engine.reduction import merge
from daskcluster.engine.selections import Selected, joined, pieces_of

S = TypeVar("S")
T = TypeVar("T")

_SMALLEST_SHARE = 2**15  # values; below this, handing work to a thread costs more than doing it


def n_threads() -> int:
    """As many threads as Dask's own settings give its local scheduler."""
    if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
        return 1
    return dask.config.get("num_workers", None) or CPU_COUNT


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """One pool per process: threads do not survive a fork."""
    return ThreadPoolExecutor(size, thread_name_prefix=f"daskcluster-{process}")


def in_parallel(function: Callable[[S], T], items: Sequence[S]) -> list[T]:
    """`map` on threads. The caller works too, so that calls may nest and a short one waits for nobody."""
    threads = n_threads() if len(items) > 1 else 1
    results: dict[int, T] = {}
    waiting: deque[Callable[[], None]] = deque(
        partial(_fill, results, index, function, item) for index, item in enumerate(items)
    )
    # A cancelled helper stays in the pool's queue. It refers to `waiting` alone, so it keeps no rows alive.
    helpers = [
        _pool(threads - 1, os.getpid()).submit(_work, waiting) for _ in range(min(threads, len(items)) - 1)
    ]
    _work(waiting)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results.pop(index) for index in range(len(items))]


def _fill(results: dict[int, T], index: int, function: Callable[[S], T], item: S) -> None:
    results[index] = function(item)


def _work(waiting: deque[Callable[[], None]]) -> None:
    try:
        while job := _next(waiting):
            job()
    finally:
        waiting.clear()  # after a failure or Ctrl-C, the other threads start nothing new


def _next(waiting: deque[Callable[[], None]]) -> Callable[[], None] | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None


def shares(n_rows: int, row_cost: int, count: int) -> list[tuple[int, int]]:
    """At most `count` equal ranges of rows, each with enough work for a thread."""
    count = max(1, min(count, n_rows, n_rows * row_cost // _SMALLEST_SHARE))
    return equal_ranges(n_rows, count)


class InProcess:
    """Runs tasks on blocks that this process holds. A round costs microseconds, where a graph costs 1 ms."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        total, threads = sum(map(len, blocks)), n_threads()
        count = threads * -(-total // (threads * MOST_ROWS))
        size = max(-(-total // count), 2 * _SMALLEST_SHARE // blocks[0].width, 1)
        self.whole = blocks[0] if len(blocks) == 1 else None
        self._blocks = [part for block in blocks for part in block.split(size)]

    def map_reduce(self, function: Callable[..., T], args: tuple[object, ...]) -> T:
        total: list[T] = []
        lock = Lock()

        def add(block: Block) -> None:  # at once, so that results do not pile up
            result = function(block, *args)
            with lock:
                total[:] = [merge([*total, result])]

        in_parallel(add, self._blocks)
        return total[0]

    def map_selections(self, function: Callable[..., T], tasks: Sequence[Selected]) -> list[T]:
        def work(task: Selected) -> T:
            return function(joined(pieces_of(self._blocks, task.positions), task.weights), *task.args)

        return in_parallel(work, tasks)

    def stream(self, function: Callable[[Block, T, int], T], state: T, start: int) -> Iterator[tuple[T, int]]:
        for block in self._blocks:
            if (stop := block.starts[0] + len(block)) > start:
                state = function(block, state, start)
                yield state, int(stop)

    def close(self) -> None:
        self._blocks, self.whole = [], None
