"""What every kind of input offers a run, and which kind an input is. Imports nothing heavy."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Protocol

from daskcluster.errors import InputError
from daskcluster.tables.sources import databases, lakes
from daskcluster.tables.sources.files import CUBE_FORMAT_OF, File, Paths
from daskcluster.tables.sources.listing import find_files
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.wording import counted, listing

if TYPE_CHECKING:
    from daskcluster.tables.sources.formats import Opened

# Up to this size, local input is known by its content, so that a copy or a second export is the same input.
HASHED_BYTES = 2**26
_HASH_BLOCK_BYTES = 2**20


class Source(Protocol):
    """An input as it was when it was found."""

    @property
    def names(self) -> Sequence[str]:
        """Of its files or tables, without credentials."""

    @property
    def untyped(self) -> bool:
        """Whether its numbers come as text."""

    def fingerprint(self) -> str:
        """Differs between two inputs whose rows may differ. Results store it, so it must stay the same."""

    def require_unchanged(self) -> None:
        """Raises if what has been read may be a mix of two versions."""

    def open(self) -> "Opened":
        """Its columns, and its rows as pieces that workers can read."""


@dataclass(frozen=True)
class Request:
    """What the user says of the input."""

    inputs: tuple[str, ...]
    options: ReadOptions
    output: str | None = None  # the folder whose result is no input
    markers: tuple[str, ...] = ()  # of missing values, which a row of data may consist of


# Each gives the request's source if it is of its kind. What none of them takes is files.
_RECOGNIZERS: tuple[Callable[[Request], Source | None], ...] = (databases.recognize, lakes.recognize)


def find_source(
    inputs: Paths, options: ReadOptions | None = None, ignore: str | None = None, markers: Sequence[str] = ()
) -> Source:
    """The input at `inputs`, of which no row is read yet. `ignore` is the output folder."""
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    request = Request(
        tuple(os.fspath(path) for path in paths), options or ReadOptions(), ignore, tuple(markers)
    )
    for recognize in _RECOGNIZERS:
        if source := recognize(request):
            return source
    files, passed_over = find_files(request.inputs, ignore)
    request.options.check(files[0].format, files[0].name)
    return Files(request, files, passed_over)


@dataclass(frozen=True)
class Files:
    """Files of one format."""

    request: Request
    files: list[File]
    passed_over: list[str]

    @property
    def names(self) -> list[str]:
        return [file.name for file in self.files]

    @property
    def untyped(self) -> bool:
        return self.files[0].untyped

    @property
    def is_cube(self) -> bool:
        return self.request.options.dim is not None or self.files[0].format in CUBE_FORMAT_OF.values()

    def fingerprint(self) -> str:
        small = sum(file.size for file in self.files) <= HASHED_BYTES

        def stamp(file: File) -> tuple[object, ...]:
            # Some web servers tell no version, which leaves only the content to go by.
            if file.format == "zarr" or (file.version and not (small and file.is_local)):
                return file.name, file.size, file.version
            digest = hashlib.sha256()
            with file.open() as stream:
                while block := stream.read(_HASH_BLOCK_BYTES):
                    digest.update(block)
            return file.partition, digest.hexdigest()

        return hashlib.sha256(json.dumps([stamp(file) for file in self.files]).encode()).hexdigest()

    def require_unchanged(self) -> None:
        now = find_files(self.request.inputs, self.request.output).files
        before, after = (
            {(file.name, file.size, file.version) for file in files} for files in (self.files, now)
        )
        if changes := before ^ after:
            raise InputError(
                f"The input changed during the run ({min(changes)[0]}). Run again once nothing writes to it."
            )

    def open(self) -> "Opened":
        reader = import_module(f"{__package__}.formats.{'cube' if self.is_cube else self.files[0].format}")
        opened: Opened = reader.open_files(self)
        if not self.passed_over:
            return opened
        note = (
            f"Passed over {counted(len(self.passed_over), 'file')} in the input's folders: "
            f"{listing(self.passed_over, 3)}. To read one, name it as an input."
        )
        return replace(opened, notes=[note, *opened.notes])
