"""Turns the exceptions of disks, object stores and Dask into messages with the right exit code."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from daskcluster.errors import DaskClusterError, InputError, UnreachableError
from daskcluster.jobs.secrets import redact

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# s3fs gives a server's 500 and 503 as the first two.
_AWAY = (
    getattr(errno, "EREMOTEIO", errno.EIO),
    errno.EBUSY,
    errno.ENETUNREACH,
    errno.EHOSTUNREACH,
    errno.ESTALE,
)


@contextmanager
def explained() -> Iterator[None]:
    """Raise a DaskClusterError, free of credentials, for every failure that is not a fault of ours."""
    try:
        yield
    except Exception as error:
        known = explain(error)
        if known is None or known is error:
            raise
        raise known from None


def explain(error: BaseException) -> DaskClusterError | None:
    message = redact(str(error))
    if isinstance(error, DaskClusterError):
        return error if message == str(error) else type(error)(message)
    if isinstance(error, MemoryError):
        return DaskClusterError(f"Out of memory ({message}). Lower sample_size, or use a larger machine.")
    if isinstance(error, _loaded("distributed", "KilledWorker")):
        return DaskClusterError(
            "Workers died several times on one task, most likely for lack of memory. Give each worker "
            "more, and run the same command to resume."
        )
    if isinstance(error, _loaded("botocore.exceptions", "NoCredentialsError", "PartialCredentialsError")):
        return InputError("Found no S3 credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    if isinstance(error, _loaded("botocore.exceptions", "ParamValidationError")):
        return InputError(f"That is not a valid S3 address: {message}")
    code = error.errno if isinstance(error, OSError) else None
    if code in _FULL:
        return DaskClusterError(f"The disk is full ({message}). Make room, and run the same command again.")
    if isinstance(error, PermissionError) or code == errno.EROFS:
        return InputError(f"The storage refuses access ({message}). Check the permissions or credentials.")
    if isinstance(error, FileNotFoundError | NotADirectoryError | FileExistsError):
        return InputError(f"A path is wrong ({message}). Check the input and the output.")
    away = (
        ConnectionError,
        TimeoutError,
        *_loaded("botocore.exceptions", "ConnectionError", "HTTPClientError"),
        *_loaded("aiohttp", "ClientConnectionError", "ClientPayloadError"),
        *_loaded("fsspec.exceptions", "FSTimeoutError"),
        *_loaded("distributed.comm", "CommClosedError"),
    )
    if isinstance(error, away) or code in _AWAY:
        return UnreachableError(f"The storage or the cluster does not answer ({message}). Run again later.")
    return None


def _loaded(module: str, *names: str) -> tuple[Any, ...]:
    """A module's classes without importing it: one that is not loaded has raised nothing."""
    return tuple(getattr(sys.modules[module], name) for name in names) if module in sys.modules else ()
