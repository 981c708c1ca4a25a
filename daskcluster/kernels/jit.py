"""The one policy by which kernels are compiled.

Kernels are serial and release the GIL, so Dask's threads supply the parallelism. They allocate nothing,
which spares them reference counting. `fastmath` stays off: the exact sums rely on the order of operations.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from typing import Any

import numba

from daskcluster.kernels.cache import KernelCache

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}


def _digest_of_kernels() -> str:
    files = sorted(resources.files("daskcluster.kernels").iterdir(), key=lambda file: file.name)
    source = b"".join(file.read_bytes() for file in files if file.name.endswith(".py"))
    return hashlib.sha256(source).hexdigest()[:12]


_DIGEST = _digest_of_kernels()


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and keep the machine code on disk if any folder allows it."""
    # The name is in that of the cached file, so an edit to any kernel or helper leaves the old code unused.
    function.__qualname__ += f"_{_DIGEST}"
    dispatcher = numba.jit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written
        dispatcher._cache = KernelCache(function)
    return dispatcher


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, to be inlined there."""
    return numba.jit(**_HELPER_OPTIONS)(function)
