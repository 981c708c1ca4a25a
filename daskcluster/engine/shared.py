"""Values that many tasks need, such as centers: sent to each worker once, and prepared there once."""

import pickle
from collections.abc import Callable
from functools import cached_property
from threading import Lock
from typing import Any, Generic, NamedTuple, TypeVar, cast
from uuid import uuid4

import numpy as np
from dask.delayed import Delayed, delayed
from dask.task_spec import DataNode

from daskcluster.engine.scheduling import active_scheduler

T = TypeVar("T")

# A value travels within each task up to these sizes, as a task of its own adds about 10 ms to a pass.
_INLINE_BYTES, _INLINE_BYTES_IN_ALL = 100_000, 4_000_000

_building: dict[tuple[int, str | None], Lock] = {}


class built_once(cached_property[T]):
    """A `cached_property` that one thread computes while the others wait for it."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        key = id(instance), self.attrname
        with _building.setdefault(key, Lock()):
            try:
                return super().__get__(instance, owner)
            finally:
                _building.pop(key, None)


class _Pickled(NamedTuple):
    header: bytes
    buffers: list[np.ndarray | bytearray]  # the memory of the value's arrays

    @property
    def nbytes(self) -> int:
        return len(self.header) + sum(map(len, self.buffers))


class Shared(Generic[T]):
    """A value that is pickled once, and tells Dask its true size.

    The scheduler passes it on unopened. What a worker adds to its copy, such as an index, stays there.
    """

    def __init__(self, value: T) -> None:
        self.__dict__["value"] = value

    @built_once
    def value(self) -> T:
        return cast(T, pickle.loads(self._pickled.header, buffers=self._pickled.buffers))

    @built_once
    def _pickled(self) -> _Pickled:
        from distributed.protocol.pickle import dumps

        buffers: list[pickle.PickleBuffer] = []
        header = dumps(self.value, buffer_callback=buffers.append)
        return _Pickled(header, [_as_buffer(buffer.raw()) for buffer in buffers])

    @property
    def nbytes(self) -> int:
        return self._pickled.nbytes

    def is_small(self, n_tasks: int) -> bool:
        """Whether a copy in each of `n_tasks` tasks is quicker than one for each worker."""
        return self.nbytes <= min(_INLINE_BYTES, _INLINE_BYTES_IN_ALL / n_tasks)

    def __sizeof__(self) -> int:
        return self.nbytes

    def __reduce__(self) -> tuple[Callable[[_Pickled], "Shared[T]"], tuple[_Pickled]]:
        return _unopened, (self._pickled,)


def as_node(value: object) -> Delayed:
    """A value as a task of its own, which Dask neither searches nor hashes."""
    key = f"shared-{uuid4().hex}"
    return delayed(DataNode(key, value), name=key, traverse=False)


def sent_once(value: T) -> T | Delayed:
    """A value as an argument for each chunk of a collection: a node, if it is large and there are workers."""
    return as_node(value) if active_scheduler()[1] and Shared(value).nbytes > _INLINE_BYTES else value


def _as_buffer(memory: memoryview) -> np.ndarray | bytearray:
    """Dask sends an array with no copy, but at a cost for each; so small ones go as bytes."""
    return np.frombuffer(memory, np.uint8) if len(memory) > _INLINE_BYTES else bytearray(memory)


def _unopened(pickled: _Pickled) -> Shared[Any]:
    shared: Shared[Any] = Shared.__new__(Shared)
    shared.__dict__["_pickled"] = pickled
    return shared
