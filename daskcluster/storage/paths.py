"""Paths on any fsspec storage, whole-or-absent writes, and the storage's failures in the user's terms."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from types import ModuleType
from typing import IO, Any

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem
from fsspec.spec import AbstractBufferedFile

from daskcluster.errors import DaskClusterError, InputError, UnreachableError
from daskcluster.redaction import redact

_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
# s3fs reports a server's own failures as EBUSY and EREMOTEIO, which only Linux has.
_NO_ANSWER = {"EHOSTUNREACH", "ENETUNREACH", "ENETDOWN", "ESTALE", "EBUSY", "EREMOTEIO"}
# Matched by name, as the storages' libraries are optional and their errors are not OSErrors.
_NO_ANSWER_CLASSES = {
    "ConnectionError",
    "TimeoutError",
    "HTTPClientError",
    "ClientConnectionError",
    "ClientPayloadError",
    "ServiceRequestError",
    "ServiceResponseError",
}
_NO_CREDENTIALS_CLASSES = {
    "NoCredentialsError",
    "PartialCredentialsError",
    "ClientAuthenticationError",
    "DefaultCredentialsError",
    "RefreshError",
}
_EXTRAS = {
    "s3": "s3",
    "s3a": "s3",
    "az": "azure",
    "abfs": "azure",
    "abfss": "azure",
    "gs": "gcs",
    "gcs": "gcs",
}


def locate(url: str | os.PathLike[str]) -> tuple[AbstractFileSystem, str]:
    """The storage and the path within it; absolute, as workers have other working folders."""
    url = os.fspath(url)
    try:
        with storage_errors(redact(url)):
            # A cached listing would hide that a file has changed.
            return url_to_fs(url, **({"use_listings_cache": False} if "://" in url else {}))
    except DaskClusterError:
        raise
    except (ImportError, OSError, ValueError) as error:
        if isinstance(error, ImportError) and (extra := _EXTRAS.get(url.partition("://")[0])):
            raise missing_extra(redact(url), extra) from None
        raise InputError(f"Cannot open {redact(url)}: {redact(str(error))}") from None


def missing_extra(purpose: str, extra: str) -> InputError:
    return InputError(
        f"{purpose} needs a library that is not installed. In daskcluster's source folder, run: "
        f'pip install ".[{extra}]"'
    )


def optional_library(module: str, extra: str, name: str) -> ModuleType:
    """A library of an extra, which reading the input `name` needs."""
    try:
        return import_module(module)
    except ImportError:
        raise missing_extra(f"Reading {name}", extra) from None


def name_of(fs: AbstractFileSystem, path: str) -> str:
    return path if isinstance(fs, LocalFileSystem) else redact(fs.unstrip_protocol(path))


@contextmanager
def storage_errors(name: str, writing: bool = False) -> Iterator[None]:
    """Turn the failures of storage into errors that name the place, the cause and a way out."""
    try:
        yield
    except DaskClusterError:
        raise
    except Exception as error:
        if explained := _explain(error, name, "write" if writing else "read"):
            raise explained from None  # the cause quotes the URL with its credentials
        raise


@contextmanager
def if_present() -> Iterator[None]:
    """Leave the block quietly if its file is absent, but not if the storage failed to say."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        # Over HTTP, fsspec calls every failure a missing file.
        refused = getattr(error.__cause__, "status", 404) not in (404, 410)
        if refused or isinstance(_explain(error, "", "read"), UnreachableError):
            raise


def _explain(error: BaseException, name: str, verb: str) -> DaskClusterError | None:
    causes = [error, *([error.__cause__] if error.__cause__ else [])]
    status = next(filter(None, map(_http_status, causes)), 0)
    classes = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
    code = getattr(error, "errno", None)
    start = f"Cannot {verb} {name}"
    if code in _NO_ROOM:
        return DaskClusterError(
            f"{start}: the disk is full ({os.strerror(code or 0)}). Free some space, or write somewhere else."
        )
    overloaded = status >= 500 or status in (408, 429)
    if overloaded or errno.errorcode.get(code or 0) in _NO_ANSWER or classes & _NO_ANSWER_CLASSES:
        cause = f"HTTP {status}" if status else type(causes[-1]).__name__
        return UnreachableError(
            f"{start}: the storage did not answer ({cause}). "
            "Check its address and the network, then try again."
        )
    denied = isinstance(error, PermissionError) or code == errno.EROFS or status in (401, 403)
    if denied or classes & _NO_CREDENTIALS_CLASSES:
        return InputError(f"{start}: permission denied. Check the access rights and the credentials.")
    if isinstance(error, FileNotFoundError) or status == 404:
        return InputError(
            f"{start}: no such file or folder. On a cluster, every worker must reach it by this name."
        )
    if isinstance(error, NotADirectoryError | FileExistsError):
        return InputError(f"{start}: a file stands where a folder is needed. Choose another path.")
    if isinstance(error, OSError) and code is not None:
        return DaskClusterError(f"{start}: {error.strerror}.")
    if status:
        return InputError(f"{start}: the storage refused, with HTTP {status}: {redact(str(error))}")
    if verb == "write" and isinstance(error, NotImplementedError):
        return InputError(f"{start}: this kind of storage can only be read. Write somewhere else.")
    return None


def _http_status(error: BaseException) -> int | None:
    """The status of a failed request, which aiohttp, Azure's client and gcsfs each name differently."""
    for name in ("status", "status_code", "code"):
        if isinstance(status := getattr(error, name, None), int):
            return status if 400 <= status < 600 else None
    # gcsfs has only words for these two.
    return {"Forbidden": 403, "Bad Request": 400}.get(str(error).partition(": ")[0])


def make_folder(fs: AbstractFileSystem, path: str) -> None:
    """An object store needs none, and `makedirs` there would try to create the bucket."""
    if not fs.async_impl:
        with storage_errors(name_of(fs, path), writing=True):
            fs.makedirs(path, exist_ok=True)


def files_under(fs: AbstractFileSystem, path: str) -> dict[str, dict[str, Any]]:
    """The details of every file at or under a path. Of a single file, some storages find only the name."""
    found = fs.find(path, detail=True)
    return {name: (isinstance(found, dict) and found[name]) or fs.info(name) for name in found}


@contextmanager
def atomic_write(fs: AbstractFileSystem, path: str) -> Iterator[IO[bytes]]:
    """A file that appears under its name whole or not at all, even if two writers race."""
    with storage_errors(name_of(fs, path), writing=True):
        write = _upload if fs.async_impl else _write_and_rename
        yield from write(fs, path)


def _upload(fs: AbstractFileSystem, path: str) -> Iterator[IO[bytes]]:
    # An object store has no rename, but shows an upload only once it is closed.
    file: AbstractBufferedFile = fs.open(path, "wb")
    try:
        yield file
        file.close()
    except BaseException:
        with suppress(Exception):
            file.discard()
        file.closed = True
        raise


def _draft_name(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return f"{folder}/.{name}.{uuid.uuid4().hex}.draft"


def _write_and_rename(fs: AbstractFileSystem, path: str) -> Iterator[IO[bytes]]:
    draft = _draft_name(path)
    try:
        with fs.open(draft, "wb") as file:
            yield file
        if isinstance(fs, LocalFileSystem):
            os.replace(draft, path)
        else:
            fs.mv(draft, path)
    except BaseException:
        with suppress(OSError):
            fs.rm_file(draft)
        raise


def remove(fs: AbstractFileSystem, path: str) -> None:
    """Remove a file or folder if it is there. `fs.rm` would take a name such as "run [2]" for a pattern."""
    if not isinstance(fs, LocalFileSystem):
        for name in fs.find(path):
            fs.rm_file(name)
    elif os.path.isdir(path) and not os.path.islink(path):
        # Moved aside first, so that a task that is still running can add nothing to it.
        os.rename(path, aside := _draft_name(path))
        shutil.rmtree(aside)
    elif os.path.lexists(path):
        os.remove(path)


def remove_drafts(fs: AbstractFileSystem, folder: str, prefix: str) -> None:
    """Remove what killed writers left of the files in `folder` whose names start with `prefix`."""
    for path in fs.ls(folder, detail=False):
        name = path.rpartition("/")[2]
        if name.startswith(f".{prefix}") and name.endswith(".draft"):
            remove(fs, path)
