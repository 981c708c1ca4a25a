"""Blocks in this process, worked on by a pool of threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from threading import Lock
from typing import Any

import dask
from dask.system import CPU_COUNT

from daskcluster.engine.block import MOST_ROWS, Block
from daskcluster.engine.reduction import merge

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


def in_parallel(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """`map` on threads. The caller works too, so that calls may nest and a short one waits for nobody."""
    threads = n_threads() if len(items) > 1 else 1
    results: list[Any] = [None] * len(items)
    waiting: deque[Callable[[], None]] = deque(
        partial(_fill, results, index, function, item) for index, item in enumerate(items)
    )
    # A cancelled helper lingers in the pool's queue, so it holds nothing but this, which is empty by then.
    helpers = [
        _pool(threads - 1, os.getpid()).submit(_work, waiting) for _ in range(min(threads, len(items)) - 1)
    ]
    _work(waiting)
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


def _fill(results: list[Any], index: int, function: Callable[[Any], Any], item: Any) -> None:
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
    """At most `count` equal ranges of rows, each worth a thread's while."""
    count = max(1, min(count, n_rows, n_rows * row_cost // _SMALLEST_SHARE))
    return [(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


class InProcess:
    """Runs tasks on blocks that this process holds. A round costs microseconds, where a graph costs 1 ms."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        total, threads = sum(map(len, blocks)), n_threads()
        count = threads * -(-total // (threads * MOST_ROWS))
        size = max(-(-total // count), 2 * _SMALLEST_SHARE // blocks[0].values.shape[1], 1)
        self.whole = blocks[0] if len(blocks) == 1 else None
        self._blocks = [part for block in blocks for part in block.split(size)]

    def map_reduce(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        total: list[Any] = []
        lock = Lock()

        def add(block: Block) -> None:  # at once, so that results do not pile up
            result = function(block, *args)
            with lock:
                total[:] = [merge([*total, result])]

        in_parallel(add, self._blocks)
        return total[0]

    def stream(self, function: Callable[..., Any], state: Any, start: int) -> Iterator[tuple[Any, int]]:
        for block in self._blocks:
            if (stop := block.starts[0] + len(block)) > start:
                state = function(block, state, start)
                yield state, int(stop)

    def close(self) -> None:
        self._blocks, self.whole = [], None
