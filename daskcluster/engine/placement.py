"""Where a Source's rows live during a fit. This decides the speed, and never the result."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import psutil

from daskcluster.engine.blocks import as_block
from daskcluster.engine.blocks.base import CACHE_BYTES_PER_ROW, row_width
from daskcluster.engine.dealing import TASK_BYTES_PER_THREAD, deal, task_count
from daskcluster.engine.geometry import Geometry
from daskcluster.engine.graphs import OnGraph, on_a_worker
from daskcluster.engine.inputs.lazy import is_lazy
from daskcluster.engine.inputs.source import Source
from daskcluster.engine.kept import Kept
from daskcluster.engine.scheduling import active_scheduler
from daskcluster.engine.task_graph import TaskPlan, as_lazy
from daskcluster.engine.threads import InProcess, n_threads

if TYPE_CHECKING:
    from distributed import Client

# Workers spill at 60% of their limit, and may hold the user's own copy of the rows besides ours.
_MEMORY_SHARE = 0.3
_COPIED_SHARE = 0.12  # for rows that are regrouped, which are held twice on their way
# What a task holds at a time. On a small cluster a task that reads takes no more, and kept rows are moved,
# spilled and made again in pieces of the second size.
_STREAMED_TASK_BYTES = 2**25
_KEPT_TASK_BYTES = 2**27
# Rows of this process are cut finer than the threads need, so that workers that join later can take some.
_MOST_CHUNKS_PER_THREAD, _LEAST_CHUNK_BYTES = 4, 2**23


def place(
    source: Source, lengths: Sequence[int], geometry: Geometry, may_keep: bool = True
) -> InProcess | OnGraph:
    """Rows that are needed for one pass only are not worth their memory: `may_keep` is then false."""
    get, client = active_scheduler()
    n_rows = sum(lengths)
    width = row_width(n_rows, source.n_features, source.n_stored)
    row_bytes = width * np.dtype(source.dtype).itemsize + CACHE_BYTES_PER_ROW
    n_bytes = n_rows * row_bytes
    block = None
    if not is_lazy(source.chunks[0]):
        values, weights = source.chunks[0]
        block = as_block(values, weights, geometry)
        if client is None or on_a_worker():
            return InProcess([block])
    threads, memory = (n_threads(), memory_here(n_bytes)) if client is None else capacity(client)
    keep = may_keep and n_bytes <= _MEMORY_SHARE * memory
    least_bytes = _KEPT_TASK_BYTES if keep and client else _STREAMED_TASK_BYTES
    if block is not None:
        spare = min(task_count(n_bytes, threads, _LEAST_CHUNK_BYTES), _MOST_CHUNKS_PER_THREAD * threads)
        n_tasks = task_count(n_bytes, threads, least_bytes)
        source = as_lazy(block, n_tasks * max(spare // n_tasks, 1))
    plan = TaskPlan(source, source.lengths or lengths, geometry, width, _STREAMED_TASK_BYTES // row_bytes)
    task_rows = partial(_task_rows, least_bytes, row_bytes, plan.reads_in_tasks)
    spare_rows = int(min(_COPIED_SHARE * memory / row_bytes, n_rows))
    if not keep:
        return OnGraph(plan, get, client, task_rows, spare_rows)
    if client is not None:
        return Kept(plan, client, task_rows, spare_rows, row_bytes)
    groups = [share.chunks for share in deal(plan.lengths, {"": threads}, task_rows(threads), {})]
    return InProcess([block for blocks in get(*plan.blocks(groups)) for block in blocks])


def _task_rows(least_bytes: int, row_bytes: int, may_grow: bool, threads: int) -> int:
    return max(least_bytes, may_grow * threads * TASK_BYTES_PER_THREAD) // row_bytes + 1


def capacity(client: "Client") -> tuple[int, float]:
    """The cluster's threads and bytes."""
    while not (workers := client.scheduler_info(n_workers=-1)["workers"].values()):
        client.submit(int, pure=False).result()  # an adaptive cluster starts a worker only for a task
    return sum(w["nthreads"] for w in workers), sum(w["memory_limit"] or np.inf for w in workers)


def memory_here(wanted: int) -> int:
    """The bytes free in this process. A container's limit is looked up only if many are `wanted`."""
    available = psutil.virtual_memory().available
    if wanted < 2**29:
        return available
    from distributed.system import MEMORY_LIMIT  # knows a container's limit, but is slow to import

    return min(available, MEMORY_LIMIT)
