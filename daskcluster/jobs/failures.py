"""Turns what ends a job into a message with the right exit code, and with no credentials in it."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from daskcluster.errors import DaskClusterError, UnreachableError
from daskcluster.redaction import redact
from daskcluster.wording import Spelling, mention


@contextmanager
def explained(spelling: Spelling | None = None) -> Iterator[None]:
    """Raise a DaskClusterError for every failure that is not a fault of ours."""
    try:
        yield
    except Exception as error:
        if known := explain(error):
            known.spelling = spelling or known.spelling
            raise known from None  # the causes are other libraries' errors, which quote URLs whole
        trace = "".join(traceback.format_exception(error))
        if redact(trace) != trace:
            raise RuntimeError(
                f"An unexpected failure, shown without credentials:\n{redact(trace)}"
            ) from None
        raise


def explain(error: BaseException) -> DaskClusterError | None:
    message = redact(str(error))
    if isinstance(error, DaskClusterError):
        error.args = (redact(error.message),)
        return error
    if isinstance(error, MemoryError):
        return DaskClusterError(
            f"Out of memory ({message}). Lower {mention('sample_size')}, or use a larger machine."
        )
    if isinstance(error, _loaded("distributed", "KilledWorker")):
        return DaskClusterError(
            "Workers died several times on one task, most likely for lack of memory. Give each worker "
            "more, and run the same command to resume."
        )
    lost = (
        ConnectionError,
        TimeoutError,
        *_loaded("distributed.comm", "CommClosedError"),
        *_loaded("distributed.client", "FutureCancelledError", "FuturesCancelledError"),
    )
    if isinstance(error, lost):
        return UnreachableError(f"The cluster failed to answer ({message}). The same command resumes.")
    return None


def _loaded(module: str, *names: str) -> tuple[Any, ...]:
    """A module's classes without importing it: one that is not loaded has raised nothing."""
    return tuple(getattr(sys.modules[module], name) for name in names) if module in sys.modules else ()
