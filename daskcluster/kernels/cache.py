"""Compiled kernels on disk, where machines of any kind may share one folder.

Numba numbers its files through an index without a lock, so two processes that compile at once can leave one
processor's code under the other's number. Here a file is named after all that its code depends on, the
processor included. There is no index, and racing writers of one file write the same code.
"""

import hashlib
import os
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import serialize
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_CHECKSUM_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """A cache that is full, damaged or gone costs a compile, and nothing else."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Files(Path(self.cache_path), self._impl.filename_base)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own first imports all that a compile could need, SciPy included, which takes 0.4 s."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _Files:
    """One function's compiled forms. A key holds the argument types, the processor and the bytecode."""

    def __init__(self, folder: Path, stem: str) -> None:
        self._folder, self._stem = folder, stem

    def load(self, key: tuple[Any, ...]) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, entry = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        # Damaged machine code raises nothing: it crashes, or computes something else.
        if checksum != hashlib.sha256(entry).digest():
            return None
        stored_key, code = pickle.loads(entry)
        return code if stored_key == key else None  # two types can print alike

    def save(self, key: tuple[Any, ...], code: Any) -> None:
        entry = serialize.dumps((key, code))
        draft = self._folder / f"{uuid.uuid4().hex}.draft"
        try:
            draft.write_bytes(hashlib.sha256(entry).digest() + entry)
            os.replace(draft, self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: tuple[Any, ...]) -> Path:
        identity = repr((key, numba.__version__, llvmlite.__version__))
        return self._folder / f"{self._stem}.{hashlib.sha256(identity.encode()).hexdigest()[:24]}.nbc"
