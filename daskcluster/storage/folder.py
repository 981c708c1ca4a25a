"""A folder on any fsspec storage, with the few operations that both a disk and an object store do safely."""

import json
import os
import posixpath
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from daskcluster.errors import InputError
from daskcluster.redaction import redact
from daskcluster.storage.paths import (
    atomic_write,
    files_under,
    if_present,
    locate,
    make_folder,
    remove_drafts,
    storage_errors,
)

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Folder:
    """Names are taken literally, never as globs, and may have several parts.

    A storage that does not answer is an error here, never an absent file as it is to fsspec's `exists`.
    """

    fs: AbstractFileSystem
    path: str
    url: str  # for other processes

    @classmethod
    def at(cls, url: str | os.PathLike[str]) -> "Folder":
        fs, path = locate(url)
        return cls(fs, path, path if isinstance(fs, LocalFileSystem) else os.fspath(url).rstrip("/"))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.fs, self.locate(name), posixpath.join(self.url, name)) if name else self

    def __str__(self) -> str:
        return redact(self.url)

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def locate(self, name: str) -> str:
        return posixpath.join(self.path, name) if name else self.path

    def size(self, name: str) -> int | None:
        """None unless the name is a file's."""
        with self._errors(), if_present():
            info = self.fs.info(self.locate(name))
            return None if info["type"] == "directory" else info["size"]
        return None

    def has(self, name: str) -> bool:
        return self.size(name) is not None

    def names(self) -> list[str]:
        """The entries directly inside; none if the folder is absent."""
        with self._errors(), if_present():
            paths = (path.rstrip("/") for path in self.fs.ls(self.path, detail=False))
            return [posixpath.basename(path) for path in paths if path != self.path.rstrip("/")]
        return []

    def sizes(self, name: str = "") -> dict[str, int]:
        """The size of every file at or under `name`, by its name within this folder."""
        with self._errors():
            found = files_under(self.fs, self.locate(name))
        return {posixpath.relpath(path, self.path): found[path]["size"] for path in sorted(found)}

    def read(self, name: str) -> bytes | None:
        with self._errors(), if_present(), suppress(IsADirectoryError):
            return self.fs.cat_file(self.locate(name))
        return None

    def read_json(self, name: str) -> dict[str, Any] | None:
        """The file's object; an empty one if the file holds anything else, and None if it is absent."""
        data = self.read(name)
        if data is None:
            return None
        try:
            value = json.loads(data)
        except ValueError:
            return {}
        return value if isinstance(value, dict) else {}

    def make(self) -> None:
        make_folder(self.fs, self.path)

    def write(self, name: str, data: bytes) -> None:
        """Write a file so that a reader sees all of it or none."""
        if self.fs.async_impl:
            # In one request: on Azure, racing uploads of blocks undo each other.
            with storage_errors(str(self / name), writing=True):
                self.fs.pipe_file(self.locate(name), data)
            return
        self._make_parent(name)
        with atomic_write(self.fs, self.locate(name)) as file:
            file.write(data)

    def write_json(self, name: str, value: dict[str, Any]) -> None:
        self.write(name, to_json(value))

    def create(self, name: str, data: bytes) -> bool:
        """Write a file unless it exists. Of several callers at once, one gets True."""
        self._make_parent(name)
        with self._errors(writing=True):
            try:
                if self.fs.async_impl:
                    self.fs.pipe_file(self.locate(name), data, mode="create")
                else:
                    with self.fs.open(self.locate(name), "xb") as file:
                        file.write(data)
            except FileExistsError:
                return False
            except (NotImplementedError, ValueError) as error:
                if "mode" not in str(error):
                    raise
                raise InputError(
                    f"Cannot write {self}: this kind of storage cannot create a file only if it is absent, "
                    "which is what keeps two runs apart. Write to a disk, S3, Azure or Google Cloud Storage."
                ) from None
            except OSError:
                if self.is_local:
                    self.remove(name)  # a full disk leaves an empty file
                elif self.has(name):
                    return False  # S3 servers word a failed If-None-Match in several ways
                raise
        return True

    def move(self, name: str, target: "Folder") -> None:
        """Move a file, replacing its namesake. S3 copies and then deletes, so a crash can leave both."""
        target._make_parent(name)
        with target._errors(writing=True):
            if self.is_local:
                os.replace(self.locate(name), target.locate(name))
            else:
                self.fs.cp_file(self.locate(name), target.locate(name))
                self.remove(name)

    def remove(self, name: str) -> None:
        with self._errors(writing=True), if_present():
            self.fs.rm_file(self.locate(name))

    def remove_all(self) -> None:
        self.each(self.remove, self.sizes())
        if not self.fs.async_impl:
            for name in self.names():
                (self / name).remove_all()
            self.remove_if_empty()

    def remove_drafts(self) -> None:
        """Remove what writers that were killed in `write` have left."""
        with self._errors(writing=True), if_present():
            remove_drafts(self.fs, self.path, "")

    def remove_if_empty(self) -> None:
        # An object store has no empty folders, and its rmdir would remove an empty bucket.
        if not self.fs.async_impl:
            with suppress(OSError):
                self.fs.rmdir(self.path)

    def each(self, request: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`map`, many at a time where each is a round trip over the network."""
        if not self.fs.async_impl:
            return [request(item) for item in items]
        with ThreadPoolExecutor(10) as pool:
            return list(pool.map(request, items))

    def _make_parent(self, name: str) -> None:
        (self / posixpath.dirname(name)).make()

    def _errors(self, writing: bool = False) -> AbstractContextManager[None]:
        return storage_errors(str(self), writing)


def read_file(url: str | os.PathLike[str]) -> bytes:
    fs, path = locate(url)
    with storage_errors(redact(os.fspath(url))):
        return fs.cat_file(path)


def write_file(url: str | os.PathLike[str], data: bytes) -> None:
    """Write one file. If that fails, an earlier file of its name stays as it was."""
    fs, path = locate(url)
    parent, name = posixpath.split(path)
    Folder(fs, parent, fs.unstrip_protocol(parent)).write(name, data)


def to_json(value: dict[str, Any]) -> bytes:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    return f"{text}\n".encode(errors="backslashreplace")  # a file's name need not be valid Unicode
