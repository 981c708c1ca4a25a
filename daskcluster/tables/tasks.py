"""Tasks over the parts of a table, on whichever Dask scheduler is active."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from dask.delayed import Delayed, delayed

from daskcluster.engine.reduction import merge_in_tree

_FAN_IN = 16


def tasks(name: str, calls: Iterable[Callable[..., Any]], *shared: Any) -> list[Delayed]:
    """One task per call. Each is given the `shared` values, which travel to a worker once.

    The calls carry their own arguments, so that Dask neither searches nor hashes them.
    """
    name = f"{name}-{uuid.uuid4().hex}"
    nodes = _shared(shared)
    return [delayed(call, name=name)(*nodes, dask_key_name=(name, i)) for i, call in enumerate(calls)]


def over_parts(name: str, calls: Iterable[tuple[Any, Callable[..., Any]]], *shared: Any) -> list[Delayed]:
    """`tasks` for pairs of a table's part and a call, which is given the part before the `shared` values."""
    name = f"{name}-{uuid.uuid4().hex}"
    nodes = _shared(shared)
    return [
        delayed(call, name=name)(part.task, *nodes, dask_key_name=(name, i))
        if hasattr(part, "task")
        else delayed(partial(call, part), name=name)(*nodes, dask_key_name=(name, i))
        for i, (part, call) in enumerate(calls)
    ]


def _shared(values: Iterable[Any]) -> list[Delayed]:
    return [delayed(value, name=f"shared-{uuid.uuid4().hex}", traverse=False) for value in values]


def merged(results: Sequence[Delayed], merge: Callable[[list[Any]], Any]) -> Delayed:
    """Merge in order, as a tree whose shape depends on the number of results alone."""
    combine = delayed(partial(merge), name=f"merge-{uuid.uuid4().hex}")
    return merge_in_tree(results, combine, _FAN_IN)[0]
