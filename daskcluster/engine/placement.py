"""Where a Source's rows live during a fit. This decides the speed, and never the result."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import dask
import numpy as np
import psutil

from daskcluster.engine.block import CACHE_BYTES_PER_ROW, make_block
from daskcluster.engine.graphs import OnGraph, Plan, as_lazy, load_here
from daskcluster.engine.source import Source, is_lazy
from daskcluster.engine.threads import InProcess, n_threads

# Workers spill at 60% of their limit, and may hold the user's own copy of the rows besides ours.
_MEMORY_SHARE = 0.3
# Small chunks are joined up to these sizes, as a task costs 1 ms on a cluster and 50 us on a thread.
_KEPT_BLOCK_BYTES = 2**27
_STREAMED_BLOCK_BYTES = 2**25
_THREAD_BLOCK_BYTES = 2**23


def place(source: Source, lengths: Sequence[int], cosine: bool) -> InProcess | OnGraph:
    get, client = _scheduler()
    n_rows, row_bytes = (
        sum(lengths),
        source.n_features * np.dtype(source.dtype).itemsize + CACHE_BYTES_PER_ROW,
    )
    if not is_lazy(source.chunks[0]):
        block = make_block(
            source.chunks, np.array([0]), np.array(lengths), source.n_features, source.dtype, cosine
        )
        if client is None or _on_a_worker():
            return InProcess([block])
        source = as_lazy(
            block, min(n_rows, max(_capacity(client)[0], n_rows * row_bytes // _STREAMED_BLOCK_BYTES))
        )
        lengths = source.lengths or []
    plan = Plan(source, lengths, cosine)
    threads, memory = (n_threads(), _memory_here(n_rows * row_bytes)) if client is None else _capacity(client)
    keep = n_rows * row_bytes <= _MEMORY_SHARE * memory
    if keep and client is None:
        return InProcess(load_here(plan, get, _THREAD_BLOCK_BYTES // row_bytes))
    most_rows = (_KEPT_BLOCK_BYTES if keep else _STREAMED_BLOCK_BYTES) // row_bytes
    n_blocks = threads * -(-n_rows // (threads * max(most_rows, 1)))
    # A tenth to spare, lest each worker be left with one more block of a chunk or two.
    return OnGraph(plan, get, client, int(1.1 * n_rows / n_blocks) + 1, keep)


def _scheduler() -> tuple[Callable[..., Any], Any]:
    """The active scheduler's `get`, and its Client if it has one."""
    from dask.threaded import get

    # Asking Dask imports `distributed`, which takes half a second; no Client can exist before that import.
    if "distributed" in sys.modules or dask.config.get("scheduler", None) not in (None, "threads"):
        get = dask.base.get_scheduler() or get
    return get, getattr(get, "__self__", None)


def _on_a_worker() -> bool:
    from distributed import get_worker

    try:
        return get_worker() is not None
    except ValueError:
        return False


def _capacity(client: Any) -> tuple[int, float]:
    """The cluster's threads and bytes."""
    while not (workers := client.scheduler_info(n_workers=-1)["workers"].values()):
        client.submit(int, pure=False).result()  # an adaptive cluster starts a worker only for a task
    return sum(w["nthreads"] for w in workers), sum(w["memory_limit"] or np.inf for w in workers)


def _memory_here(wanted: int) -> int:
    available = psutil.virtual_memory().available
    if wanted < _KEPT_BLOCK_BYTES * 2:
        return available
    from distributed.system import MEMORY_LIMIT  # knows a container's limit, but is slow to import

    return min(available, MEMORY_LIMIT)
