"""The Dask scheduler that the calling thread's work goes to.

Dask keeps that choice in a setting of the whole process, where one job would redirect the work of every
other thread. So a job's choice is kept here, and all our graphs are computed through here.
"""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import dask
import dask.base
import dask.threaded

Get = Callable[..., Any]

_chosen: ContextVar[Get | None] = ContextVar("scheduler", default=None)
_changing_settings = threading.RLock()


@contextmanager
def running_on(get: Get) -> Iterator[None]:
    """Send this thread's work to a scheduler, such as `client.get`, whatever Dask's settings say."""
    token = _chosen.set(get)
    try:
        yield
    finally:
        _chosen.reset(token)


def active_scheduler() -> tuple[Get, Any]:
    """The scheduler's `get`, and its Client if it has one."""
    get = _chosen.get()
    # Asking Dask imports `distributed`, which takes half a second; no Client can exist before that import.
    if not get and (
        "distributed" in sys.modules or dask.config.get("scheduler", None) not in (None, "threads")
    ):
        get = dask.base.get_scheduler()
    return get or dask.threaded.get, getattr(get, "__self__", None)


def compute(*collections: Any) -> tuple[Any, ...]:
    """`dask.compute` on the active scheduler."""
    return dask.compute(*collections, scheduler=active_scheduler()[0])


def user_places(*annotations: Mapping[str, object]) -> bool:
    """Whether these annotations, or the `dask.annotate` in force, say where tasks may run."""
    return any("workers" in each or "resources" in each for each in (dask.get_annotations(), *annotations))


def wait_for(futures: Iterable[Any]) -> None:
    """Until each has a result or an error. Dask's `wait` needs a default client, which a job's is not."""
    for future in futures:
        if not future.done():
            future.exception()


def workers_of(client: Any, nodes: Mapping[int, object]) -> dict[int, str]:
    """A worker that holds each of those nodes of a graph that are futures, once they are computed."""
    from distributed import Future

    futures = {number: node for number, node in nodes.items() if isinstance(node, Future)}
    if not futures:
        return {}
    wait_for(futures.values())
    workers = client.who_has(list(futures.values()))
    return {number: min(workers[future.key]) for number, future in futures.items() if workers[future.key]}


@contextmanager
def strings_unconverted() -> Iterator[None]:
    """Keep a new Dask frame's object columns as they are, which Dask offers only as a setting.

    One thread at a time, as two that overlap would each restore the other's value.
    """
    with _changing_settings, dask.config.set({"dataframe.convert-string": False}):
        yield
