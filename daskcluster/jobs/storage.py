"""A folder on any fsspec storage, with the few operations that both a disk and S3 do safely."""

import json
import os
import posixpath
import uuid
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from daskcluster.errors import InputError


@dataclass(frozen=True)
class Folder:
    """Names are taken literally, never as globs, and may have several parts."""

    fs: fsspec.AbstractFileSystem
    path: str
    url: str  # for messages, and for other processes

    @classmethod
    def at(cls, url: str | os.PathLike[str]) -> "Folder":
        url = os.fspath(url)
        try:
            # Other runs change the folder, so a cached listing would lie.
            fs, path = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {url}: {error}") from None
        return cls(fs, path, path if isinstance(fs, LocalFileSystem) else url.rstrip("/"))

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.fs, self.locate(name), posixpath.join(self.url, name))

    def __str__(self) -> str:
        return self.url

    @property
    def is_local(self) -> bool:
        return isinstance(self.fs, LocalFileSystem)

    def locate(self, name: str) -> str:
        return posixpath.join(self.path, name)

    def has(self, name: str) -> bool:
        return bool(self.fs.isfile(self.locate(name)))

    def names(self) -> list[str]:
        """The entries directly inside; none if the folder is absent."""
        try:
            return [posixpath.basename(path.rstrip("/")) for path in self.fs.ls(self.path, detail=False)]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def sizes(self, name: str = "") -> dict[str, int]:
        """The size of every file at or under `name`, by its name within this folder."""
        start = self.locate(name).rstrip("/")
        if name and self.has(name):
            return {name: self.fs.size(start)}
        found = self.fs.find(start, detail=True)
        return {posixpath.relpath(path, self.path): info["size"] for path, info in sorted(found.items())}

    def read(self, name: str) -> bytes | None:
        try:
            return self.fs.cat_file(self.locate(name))
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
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

    def write(self, name: str, data: bytes) -> None:
        """Write a file so that a reader sees all of it or none."""
        self._make_parent(name)
        if not self.is_local:
            self.fs.pipe_file(self.locate(name), data)
            return
        draft = f".draft-{uuid.uuid4().hex}"
        try:
            self.fs.pipe_file(self.locate(draft), data)
            os.replace(self.locate(draft), self.locate(name))
        finally:
            self.remove(draft)

    def write_json(self, name: str, value: dict[str, Any]) -> None:
        self.write(name, to_json(value))

    def create(self, name: str, data: bytes) -> bool:
        """Write a file unless it exists. Of several callers at once, one gets True."""
        self._make_parent(name)
        try:
            with self.fs.open(self.locate(name), "xb") as file:
                file.write(data)
        except FileExistsError:
            return False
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
        if self.is_local:
            os.replace(self.locate(name), target.locate(name))
        else:
            self.fs.cp_file(self.locate(name), target.locate(name))
            self.remove(name)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            self.fs.rm_file(self.locate(name))

    def remove_all(self) -> None:
        if self.is_local:
            with suppress(FileNotFoundError):
                self.fs.rm(self.path, recursive=True)
        else:
            for name in self.sizes():
                self.remove(name)

    def remove_if_empty(self) -> None:
        # An object store has no empty folders, and its rmdir would remove an empty bucket.
        if self.is_local:
            with suppress(OSError):
                os.rmdir(self.path)

    def _make_parent(self, name: str) -> None:
        # On S3 this would create a mistyped bucket.
        if self.is_local:
            os.makedirs(posixpath.dirname(self.locate(name)), exist_ok=True)


def to_json(value: dict[str, Any]) -> bytes:
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n"
