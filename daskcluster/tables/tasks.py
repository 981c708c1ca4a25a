"""Tasks over the parts of a table, on whichever Dask scheduler is active."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any, TypeVar, cast

from dask.delayed import Delayed, delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef

from daskcluster.engine.dealing import TASK_BYTES_PER_THREAD, even_runs, task_count
from daskcluster.engine.reduction import (
    Subtotal,
    merge_in_pairs,
    merge_in_tree,
    merge_siblings,
    merge_subtotals,
)
from daskcluster.engine.scheduling import active_scheduler, compute, user_places, workers_of
from daskcluster.engine.shared import Shared, as_node

T = TypeVar("T")
PartCall = tuple[Any, Callable[..., Any]]  # a table's part, and what to call on it

_FAN_IN = 16  # a power of 2, so that such a group is a branch of the tree of pairs


def tasks(name: str, calls: Iterable[Callable[..., Any]], *shared: Any) -> list[Delayed]:
    """One task per call. Each is given the `shared` values, which travel to a worker once.

    They travel together, so that a model to which several refer arrives, and is indexed, once.
    The calls carry their own arguments, so that Dask neither searches nor hashes them.
    """
    name, common = f"{name}-{uuid.uuid4().hex}", as_node(shared)
    return [_task((name, i), call, common) for i, call in enumerate(calls)]


def over_parts(name: str, calls: Iterable[PartCall], *shared: Any) -> list[Delayed]:
    """`tasks` for pairs of a table's part and a call, which is given the part before the `shared` values."""
    return _over_parts(name, calls, shared, {})


def reduce_parts(name: str, calls: Iterable[PartCall], merge: Callable[[list[T]], T], *shared: Any) -> T:
    """Compute `merged(over_parts(...))`, in few tasks: on a large cluster, each reads many parts in turn."""
    calls, client = list(calls), active_scheduler()[1]
    pending = {i: part.task for i, (part, _) in enumerate(calls) if hasattr(part, "task")}
    homes = {}
    if client and pending and not user_places():
        homes = workers_of(client, {i: task.dask.get(task.key) for i, task in pending.items()})
    if not client or pending:
        return cast(T, compute(merged(_over_parts(name, calls, shared, homes), merge))[0])
    sizes, threads = [part.size + 1 for part, _ in calls], sum(client.nthreads().values()) or 1
    runs = even_runs(sizes, task_count(sum(sizes), threads, threads * TASK_BYTES_PER_THREAD))
    several = [partial(_reduce_run, run.start, Shared(calls[run.start : run.stop])) for run in runs]
    combine = delayed(partial(_join_runs, merge), name=f"merge-{uuid.uuid4().hex}")
    last = merge_in_tree(tasks(name, several, merge, *shared), combine, _FAN_IN, until=_FAN_IN)
    return cast(T, compute(delayed(partial(_finish, merge), name=f"merge-{uuid.uuid4().hex}")(last))[0])


def merged(results: Sequence[Delayed], merge: Callable[[list[Any]], Any]) -> Delayed:
    """Merge in order, in a tree of pairs whose shape depends on the number of results alone."""
    combine = delayed(partial(merge_in_pairs, merge), name=f"merge-{uuid.uuid4().hex}")
    return merge_in_tree(results, combine, _FAN_IN)[0]


def _over_parts(
    name: str, calls: Iterable[PartCall], shared: tuple[Any, ...], homes: dict[int, str]
) -> list[Delayed]:
    name, common = f"{name}-{uuid.uuid4().hex}", as_node(shared)
    return [
        _task((name, i), call, common, part.task, homes.get(i))
        if hasattr(part, "task")
        else _task((name, i), partial(call, part), common)
        for i, (part, call) in enumerate(calls)
    ]


def _task(
    key: tuple[str, int],
    call: Callable[..., Any],
    shared: Delayed,
    part: Delayed | None = None,
    worker: str | None = None,
) -> Delayed:
    inputs: list[Any] = [shared] if part is None else [shared, part]
    # Dask gives a "data producer" to the least busy worker, and not to the one that has the shared values.
    task = Task(key, _call, call, *(TaskRef(each.key) for each in inputs), _data_producer=part is None)
    preference = {"workers": worker, "allow_other_workers": True} if worker else None
    layer, name = MaterializedLayer({key: task}, annotations=preference), "-".join(map(str, key))
    return Delayed(key, HighLevelGraph.from_collections(name, layer, inputs), layer=name)


def _call(call: Callable[..., T], shared: tuple[Any, ...], *part: Any) -> T:
    return call(*part, *shared)


def _reduce_run(
    first: int, calls: Shared[list[PartCall]], merge: Callable[[list[T]], T], *shared: Any
) -> list[Subtotal[T]]:
    results = (Subtotal(i, i + 1, call(part, *shared)) for i, (part, call) in enumerate(calls.value, first))
    return merge_siblings(merge, results)


def _join_runs(merge: Callable[[list[T]], T], runs: list[list[Subtotal[T]]]) -> list[Subtotal[T]]:
    return merge_siblings(merge, chain.from_iterable(runs))


def _finish(merge: Callable[[list[T]], T], runs: list[list[Subtotal[T]]]) -> T:
    return merge_subtotals(merge, chain.from_iterable(runs))
