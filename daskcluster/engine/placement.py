"""Where a Source's rows live during a fit. This decides the speed, and never the result."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import psutil

from daskcluster.engine.blocks import as_block
from daskcluster.engine.blocks.base import CACHE_BYTES_PER_ROW, row_width
from daskcluster.engine.geometry import Geometry
from daskcluster.engine.graphs import OnGraph, on_a_worker
from daskcluster.engine.inputs.lazy import is_lazy
from daskcluster.engine.inputs.source import Source
from daskcluster.engine.scheduling import active_scheduler
from daskcluster.engine.task_graph import TaskPlan, as_lazy
from daskcluster.engine.threads import InProcess, n_threads

if TYPE_CHECKING:
    from distributed import Client

# Workers spill at 60% of their limit, and may hold the user's own copy of the rows besides ours.
_MEMORY_SHARE = 0.3
_COPIED_SHARE = 0.12  # for rows that are regrouped, which are held twice on their way
# A task takes chunks up to these sizes, as it costs 1 ms on a cluster.
_KEPT_TASK_BYTES = 2**27
_STREAMED_TASK_BYTES = 2**25


def place(source: Source, lengths: Sequence[int], geometry: Geometry) -> InProcess | OnGraph:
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
    keep = n_bytes <= _MEMORY_SHARE * memory
    most_bytes = _KEPT_TASK_BYTES if keep and client else _STREAMED_TASK_BYTES
    n_tasks = threads * -(-n_bytes // (threads * most_bytes))
    task_rows = int(1.1 * n_rows / n_tasks) + 1  # with 10% spare, uneven chunks need no extra task
    if block is not None:
        source = as_lazy(block, n_tasks)
    plan = TaskPlan(source, source.lengths or lengths, geometry, width)
    if keep and client is None:
        return InProcess([block for blocks in get(*plan.blocks(plan.groups(task_rows))) for block in blocks])
    return OnGraph(plan, get, client, task_rows, keep, int(min(_COPIED_SHARE * memory / row_bytes, n_rows)))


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
