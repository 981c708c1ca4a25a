"""An input file: its format, its bytes, and whether it has changed since it was listed."""

import hashlib
import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Any

from fsspec import AbstractFileSystem

from daskcluster.errors import DaskClusterError, InputError
from daskcluster.redaction import redact
from daskcluster.storage.paths import files_under, name_of, storage_errors

# Each format is read by the module of its name in `formats`.
_SUFFIXES = {
    "parquet": ".parquet .parq .pq",
    "text": ".csv .tsv .tab .txt .psv .dat .data",
    "jsonl": ".jsonl .ndjson .json",
    "excel": ".xlsx .xlsm .xlsb .xls .ods",
    "feather": ".feather .arrow .arrows .ipc",
    "readstat": ".sav .zsav .dta",
    "npy": ".npy",
    "npz": ".npz",
    "zarr": ".zarr",
}
FORMAT_OF = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# Read by `formats.cube`, and only if they are named: a folder's tables may well have an image beside them.
CUBE_FORMAT_OF = {".nc": "netcdf", ".nc4": "netcdf", ".tif": "geotiff", ".tiff": "geotiff"}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".lz4": "lz4", ".zip": "zip"}
# Each storage has its own word for what tells two versions of a file apart.
_VERSION_KEYS = (
    *("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created"),
    *("Last-Modified", "Content-MD5"),
)
# A file up to this size is fetched over HTTP in one request, which needs no support for byte ranges.
WHOLE_DOWNLOAD_BYTES = 2**26
_WEB = ("http://", "https://")

Paths = Sequence[str | os.PathLike[str]]
Details = Mapping[str, Any]  # what fsspec knows of a path


@dataclass(frozen=True)
class File:
    """One input file (or Zarr store) as it was when the input was listed."""

    fs: AbstractFileSystem
    path: str
    size: int
    version: str
    format: str
    compression: str | None = None
    # The key=value folders between the path that the user gave and the file.
    partition: tuple[tuple[str, str], ...] = ()
    # How many files before this one look the same once their credentials and queries are hidden.
    namesakes: int = 0

    @property
    def name(self) -> str:
        name = name_of(self.fs, self.path)
        return f"{name} ({self.namesakes + 1})" if self.namesakes else name

    @property
    def untyped(self) -> bool:
        """Whether the format leaves it to the reader to tell numbers from text."""
        return self.format in ("text", "excel")

    @property
    def is_local(self) -> bool:
        return "local" in self.fs.protocol

    def check_unchanged(self) -> None:
        with storage_errors(self.name):
            if self.format == "zarr":
                now = store_stamp(files_under(self.fs, self.path))
            else:
                now = stamp(self.fs.info(self.path))
        if now != (self.size, self.version):
            raise changed(self.name)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        whole = self.path.startswith(_WEB) and self.size <= WHOLE_DOWNLOAD_BYTES
        with (
            self.reading(),
            io.BytesIO(self.fs.cat_file(self.path)) if whole else self.fs.open(self.path) as stream,
        ):
            yield stream

    @contextmanager
    def reading(self, check: bool = True) -> Iterator[None]:
        """Explains what goes wrong in reading. A change to the file comes first, as it causes the rest."""
        try:
            with storage_errors(self.name):
                yield
        except InputError:
            self.check_unchanged()
            raise
        except (DaskClusterError, MemoryError):
            raise
        except Exception as error:
            self.check_unchanged()
            if "support range requests" in str(error):  # fsspec has no error class for it
                raise InputError(
                    f"Cannot read {self.name} in parts: its server does not support byte ranges. "
                    "Download the file first."
                ) from None
            raise InputError(
                f"Cannot read {self.name}: the file is truncated, damaged or not in the format that its "
                f"name says ({redact(str(error).strip())}). Copy or export it again."
            ) from None
        if check:
            self.check_unchanged()


def changed(name: str) -> InputError:
    return InputError(f"{name} changed during the run. Run again once nothing writes to it.")


def unread_format(name: str, kind: str) -> InputError:
    return InputError(
        f"{name} is {kind}, which is not read. Convert it to Parquet or CSV; or, if it is one of the "
        f"formats that are read, give it its extension: {', '.join(FORMAT_OF | CUBE_FORMAT_OF)}."
    )


def without_query(path: str) -> str:
    return path.partition("?")[0] if path.startswith(_WEB) else path


def suffix_and_compression(path: str) -> tuple[str, str | None]:
    stem, suffix = os.path.splitext(without_query(path).lower())
    if suffix in _COMPRESSIONS:
        return os.path.splitext(stem)[1], _COMPRESSIONS[suffix]
    return suffix, None


def stamp(details: Details) -> tuple[int, str]:
    """A file's size and version, spelled alike whether they come from a listing or from a look at it."""
    version = next((details[key] for key in _VERSION_KEYS if details.get(key)), "")
    return details["size"], str(version.timestamp() if isinstance(version, datetime) else version).strip('"')


def store_stamp(entries: Mapping[str, Details]) -> tuple[int, str]:
    stamps = [stamp(entries[name]) for name in sorted(entries)]
    return sum(size for size, _ in stamps), hashlib.sha256(json.dumps(stamps).encode()).hexdigest()
