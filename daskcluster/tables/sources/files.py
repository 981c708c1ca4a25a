"""From paths, globs and folders to a list of files that notice when they change."""

import glob
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import IO, Any
from urllib.parse import unquote

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from daskcluster.errors import DaskClusterError, InputError
from daskcluster.redaction import redact
from daskcluster.storage.paths import if_present, locate, name_of, storage_errors
from daskcluster.wording import listing

_FORMATS = {
    "parquet": ".parquet .parq .pq",
    "text": ".csv .tsv .tab .txt .psv .dat .data",
    "jsonl": ".jsonl .ndjson .json",
    "excel": ".xlsx .xlsm .xlsb .xls .ods",
    "npy": ".npy",
    "zarr": ".zarr",
}
_FORMAT_OF = {suffix: name for name, suffixes in _FORMATS.items() for suffix in suffixes.split()}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".lz4": "lz4", ".zip": "zip"}
_SIGNATURES = {b"PAR1": "parquet", b"\x93NUM": "npy", b'{"': "jsonl"}
_RESULT_FILE = re.compile(r"(.*)/(labels\.(csv|parquet)|clusters\.csv)(/|$)")
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
# Each storage has its own word for what tells two versions of a file apart.
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")

Paths = Sequence[str | os.PathLike[str]]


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

    def check_unchanged(self) -> None:
        with storage_errors(self.name):
            if self.format == "zarr":
                now = _store_stamp(self.fs.find(self.path, detail=True))
            else:
                now = _stamp(self.fs.info(self.path))
        if now != (self.size, self.version):
            raise changed(self.name)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.reading(), self.fs.open(self.path, "rb") as stream:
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
            raise InputError(
                f"Cannot read {self.name}: the file is truncated, damaged or not in the format that its "
                f"name says ({redact(str(error).strip())}). Copy or export it again."
            ) from None
        if check:
            self.check_unchanged()


def changed(name: str) -> InputError:
    return InputError(f"{name} changed during the run. Run again once nothing writes to it.")


def list_files(inputs: Paths, ignore: str | None = None) -> list[File]:
    """The files in the order given, each once; those of a folder or a glob in natural order."""
    ignored = name_of(*locate(ignore)).rstrip("/") + "/" if ignore else None
    files: dict[str, File] = {}
    for url in [inputs] if isinstance(inputs, str | os.PathLike) else inputs:
        fs, path = locate(url)
        with storage_errors(name_of(fs, path)):
            found = _expand(fs, path, ignored)
        if not found:
            raise InputError(
                f"Found no table at {redact(os.fspath(url))}. Check the path; in a folder, the files "
                f"that count end in {', '.join(_FORMAT_OF)}."
            )
        # Not by name, which hides the query that may be all that tells two URLs apart.
        files.update((fs.unstrip_protocol(file.path), file) for file in found)
    formats = {file.format: file.name for file in files.values()}
    if not formats:
        raise InputError("No input was given; name a file, a folder or a glob.")
    if len(formats) > 1:
        raise InputError(
            f"The input mixes formats: {listing(formats.values())}. "
            "Name the files of one format, for example with a glob such as '*.csv'."
        )
    return list(_named_apart(files.values()))


def _named_apart(files: Iterable[File]) -> Iterator[File]:
    seen: Counter[str] = Counter()
    for file in files:
        yield replace(file, namesakes=seen[file.name])
        seen[file.name] += 1


def _without_query(path: str) -> str:
    return path.partition("?")[0] if path.startswith(("http://", "https://")) else path


def _match(fs: AbstractFileSystem, path: str) -> tuple[str, dict[str, dict[str, Any]]]:
    """What the path names, and the part of it that is no pattern."""
    with if_present():
        # A name such as "sales [2026].csv" is that file before it is a pattern.
        return path.rstrip("/"), {path: fs.info(path)}
    if not glob.has_magic(_without_query(path)):
        return path, {}
    return re.split(r"[*?\[]", path)[0].rpartition("/")[0], fs.glob(path, detail=True)


def _expand(fs: AbstractFileSystem, path: str, ignored: str | None) -> list[File]:
    root, matches = _match(fs, path)
    entries: dict[str, dict[str, Any]] = {}
    files = []
    for match, info in matches.items():
        if info["type"] != "directory":
            entries[match] = info
            continue
        inside = fs.find(match, detail=True)
        if any(f"{match.rstrip('/')}/{mark}" in inside for mark in _ZARR_MARKS):
            files.append(File(fs, match, *_store_stamp(inside), "zarr"))
        else:
            entries.update(_tables_among(inside, root))
    for name, info in entries.items():
        if name == path or not _hidden(name, root):
            files.append(_describe(fs, name, info, root))
    # Results below the path are not input, unless the user points into one on purpose.
    results = {name_of(fs, folder) + "/" for folder in _result_folders(fs, files, root)}
    if ignored and not (name_of(fs, root) + "/").startswith(ignored):
        results.add(ignored)
    files = [file for file in files if not file.name.startswith(tuple(results))]
    return sorted(files, key=lambda file: _natural(file.path))


def _result_folders(fs: AbstractFileSystem, files: Sequence[File], root: str) -> list[str]:
    suspects = {match[1] for file in files if (match := _RESULT_FILE.match(file.path))}
    return [folder for folder in suspects if len(folder) > len(root) and fs.exists(f"{folder}/.daskcluster")]


def _tables_among(entries: dict[str, dict[str, Any]], root: str) -> dict[str, dict[str, Any]]:
    """A folder's data, without its read-me and checksums. Hive and Athena write no extension at all."""
    visible = [name for name in entries if not _hidden(name, root) and not name.endswith("/")]
    known = [name for name in visible if _suffixes(name)[0] in _FORMAT_OF]
    data = [name for name in known if _suffixes(name)[0] not in (".txt", ".json")]
    bare = [name for name in visible if not _suffixes(name)[0] and entries[name]["size"]]
    return {name: entries[name] for name in data or known or bare}


def _hidden(path: str, root: str) -> bool:
    # Spark's _SUCCESS and _temporary, dot files and Excel's lock files; a folder _key=value is data.
    steps = path[len(root) :].split("/")
    return any(step.startswith((".", "_", "~$")) and "=" not in step for step in steps)


def _suffixes(path: str) -> tuple[str, str | None]:
    stem, suffix = os.path.splitext(_without_query(path).lower())
    if suffix in _COMPRESSIONS:
        return os.path.splitext(stem)[1], _COMPRESSIONS[suffix]
    return suffix, None


def _describe(fs: AbstractFileSystem, path: str, info: dict[str, Any], root: str) -> File:
    if info.get("islink"):
        info = fs.info(os.path.realpath(path) if isinstance(fs, LocalFileSystem) else path)
    if info["type"] != "file" or info["size"] is None:
        raise InputError(
            f"{name_of(fs, path)} is a stream, but the input is read several times. Save it to a file first."
        )
    suffix, compression = _suffixes(path)
    format = _FORMAT_OF.get(suffix)
    if format is None:
        start = fs.cat_file(path, 0, 4)
        format = next((name for mark, name in _SIGNATURES.items() if start.startswith(mark)), "text")
    folders = (step.partition("=") for step in path[len(root) :].split("/")[:-1])
    partition = tuple((unquote(key), unquote(value)) for key, equals, value in folders if equals)
    return File(fs, path, *_stamp(info), format, compression, partition)


def _stamp(info: dict[str, Any]) -> tuple[int, str]:
    # A listing and a look at one file may spell the same version differently.
    version = next((info[key] for key in _VERSION_KEYS if info.get(key)), "")
    return info["size"], str(version.timestamp() if isinstance(version, datetime) else version).strip('"')


def _store_stamp(entries: dict[str, dict[str, Any]]) -> tuple[int, str]:
    stamps = [_stamp(entries[name]) for name in sorted(entries)]
    return sum(size for size, _ in stamps), hashlib.sha256(json.dumps(stamps).encode()).hexdigest()


def _natural(path: str) -> list[str | int]:
    """Sorts part.2 before part.10."""
    return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]+)", path))]
