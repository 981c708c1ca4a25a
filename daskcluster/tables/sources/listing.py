"""From paths, globs and folders to the files that hold the input."""

import glob
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from daskcluster.errors import InputError
from daskcluster.redaction import redact
from daskcluster.storage.paths import files_under, if_present, locate, name_of, storage_errors
from daskcluster.tables.sources.files import (
    CUBE_FORMAT_OF,
    FORMAT_OF,
    Details,
    File,
    Paths,
    stamp,
    store_stamp,
    suffix_and_compression,
    unread_format,
    without_query,
)
from daskcluster.wording import listing

# How a file begins, for one whose extension says nothing. Any other is taken for text.
_SIGNATURES = {
    "parquet": (b"PAR1",),
    "npy": (b"\x93NUMPY",),
    "jsonl": (b'{"',),
    "feather": (b"ARROW1", b"\xff\xff\xff\xff"),
    "netcdf": (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF"),
    "geotiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
}
_UNREAD_SIGNATURES = {
    "an ARFF file": (b"@relation", b"@RELATION"),
    "an Avro file": (b"Obj\x01",),
    "a PDF document": (b"%PDF-",),
    "an SQLite database": (b"SQLite format 3",),
}
_UNREAD_SUFFIXES = {".arff", ".duckdb", ".htm", ".html", ".orc", ".pickle", ".pkl", ".rds", ".xml"}
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
# The folders of these tables also hold removed rows, which only their logs tell from the current ones.
_LOGS = {
    "Delta": re.compile(r"(.*)/_delta_log/"),
    "Iceberg": re.compile(r"(.*)/metadata/[^/]*\.metadata\.json(\.gz)?$"),
    "Hudi": re.compile(r"(.*)/\.hoodie/"),
}
_RESULT_FILE = re.compile(
    r"(.*?)/(labels\.(csv|parquet|nc|tif|zarr)(/.*)?|clusters\.csv|summary\.json|model\.npz|report\.html|\.daskcluster/.*)"
)

Entries = dict[str, Details]


class Listing(NamedTuple):
    files: list[File]
    passed_over: list[str]  # the names of other files in the input's folders


class _FollowingLinks(LocalFileSystem):
    """Lists a link to a folder as that folder, unless the link leads back to where it stands."""

    def ls(self, path: str, detail: bool = False, **options: Any) -> list[Any]:
        entries = [self._followed(entry) for entry in super().ls(path, detail=True, **options)]
        return entries if detail else [entry["name"] for entry in entries]

    def _followed(self, entry: Details) -> Details:
        link = Path(entry["name"])
        if not (entry["islink"] and link.is_dir()):
            return entry
        loops = any(folder.resolve().is_relative_to(link.resolve()) for folder in link.parents)
        return {**entry, "type": "loop" if loops else "directory"}


def find_files(inputs: Paths, ignore: str | None = None) -> Listing:
    """The files in the order given, each once; those of a folder or a glob in natural order.

    `ignore` is the output folder: a result there is no input, even an unfinished one.
    """
    output = name_of(*locate(ignore)).rstrip("/") if ignore else None
    files: dict[str, File] = {}
    passed_over: list[str] = []
    for url in inputs:
        fs, path = locate(url)
        with storage_errors(name_of(fs, path)):
            found = _expand(fs, path, output)
        if not found.files:
            raise InputError(
                f"Found no table at {redact(os.fspath(url))}. Check the path; in a folder, the files "
                f"that count end in {', '.join(FORMAT_OF)}."
            )
        # Not by name, which hides the query that may be all that tells two URLs apart.
        files.update((fs.unstrip_protocol(file.path), file) for file in found.files)
        passed_over += found.passed_over
    formats = {file.format: file.name for file in files.values()}
    if not formats:
        raise InputError("No input was given; name a file, a folder or a glob.")
    if len(formats) > 1:
        raise InputError(
            f"The input mixes formats: {listing(formats.values())}. "
            "Name the files of one format, for example with a glob such as '*.csv'."
        )
    read = {file.name for file in files.values()}
    return Listing(list(_named_apart(files.values())), sorted(set(passed_over) - read))


def _named_apart(files: Iterable[File]) -> Iterator[File]:
    seen: Counter[str] = Counter()
    for file in files:
        yield replace(file, namesakes=seen[file.name])
        seen[file.name] += 1


def _expand(fs: AbstractFileSystem, path: str, output: str | None) -> Listing:
    walker = _FollowingLinks() if isinstance(fs, LocalFileSystem) else fs
    root, matches = _match(walker, path)
    if path in matches and matches[path]["type"] != "directory":
        return Listing([_describe(fs, path, matches[path], root)], [])
    files: list[File] = []
    matched: Entries = {}
    inside: Entries = {}
    for match, details in matches.items():
        if details["type"] != "directory":
            matched[match] = details
            continue
        below = files_under(walker, match)
        if any(f"{match.rstrip('/')}/{mark}" in below for mark in _ZARR_MARKS):
            files.append(File(fs, match, *store_stamp(files_under(fs, match)), "zarr"))
        else:
            inside.update(below)
    entries = {name: details for name, details in (matched | inside).items() if details["type"] != "loop"}
    _refuse_logged_tables(fs, [*entries, *(() if path in matches else _logs_around(fs, matched, root))])
    results = _result_files(fs, entries, root, output)
    others = [name for name in entries if name not in results and not name.endswith("/")]
    visible = [name for name in others if not _is_hidden(name, root)]
    if isinstance(fs, LocalFileSystem):
        visible = _once_each(visible)
    files += [_describe(fs, name, entries[name], root) for name in visible if name in matched]
    files += _tables_among(fs, {name: entries[name] for name in visible if name not in matched}, root)
    # Of hidden files, only tables are worth a note: checksums and markers lie beside most of them.
    noted = {*visible, *(name for name in others if suffix_and_compression(name)[0] in FORMAT_OF)}
    passed_over = noted.difference(file.path for file in files)
    return Listing(
        sorted(files, key=lambda file: _natural(file.path)), [name_of(fs, name) for name in passed_over]
    )


def _match(fs: AbstractFileSystem, path: str) -> tuple[str, Entries]:
    """The part of the path that is no pattern, and what the path names."""
    with if_present():
        # A name such as "sales [2026].csv" is that file before it is a pattern.
        return path.rstrip("/"), {path: fs.info(path)}
    if not glob.has_magic(without_query(path)):
        return path, {}
    return re.split(r"[*?\[]", path)[0].rpartition("/")[0], fs.glob(path, detail=True)


def _logs_around(fs: AbstractFileSystem, matched: Entries, root: str) -> list[str]:
    """The logs of a table that a glob reaches into, which the glob itself does not match."""
    if not any(suffix_and_compression(name)[0] == ".parquet" for name in matched):
        return []
    logs = [f"{root}/{log}/" for log in ("_delta_log", ".hoodie") if fs.isdir(f"{root}/{log}")]
    metadata = f"{root.removesuffix('/data')}/metadata"
    with suppress(OSError):  # It is absent, or lies outside of what the user may list.
        logs += fs.ls(metadata, detail=False)
    return logs


def _refuse_logged_tables(fs: AbstractFileSystem, names: list[str]) -> None:
    for kind, log in _LOGS.items():
        for match in filter(None, map(log.match, names)):
            way_out = "Export it to Parquet" if kind == "Hudi" else "Give that folder alone as the input"
            raise InputError(
                f"{name_of(fs, match[1])} holds a table in the {kind} format, whose files also hold "
                f"rows that were removed. {way_out}."
            )


def _result_files(fs: AbstractFileSystem, entries: Entries, root: str, output: str | None) -> set[str]:
    """The files that earlier runs wrote, unless the user points at a result on purpose."""
    folders = {name: match[1] for name in entries if (match := _RESULT_FILE.fullmatch(name))}
    results = {
        folder
        for folder in set(folders.values())
        if len(folder) >= len(root) and (name_of(fs, folder) == output or fs.exists(f"{folder}/.daskcluster"))
    }
    if all(folders.get(name) == root or _is_hidden(name, root) for name in entries):
        return set()
    return {name for name, folder in folders.items() if folder in results}


def _is_hidden(path: str, root: str) -> bool:
    # Spark's _SUCCESS and _temporary, dot files and Excel's lock files; a folder _key=value is data.
    steps = path[len(root) :].split("/")
    return any(step.startswith((".", "_", "~$")) and "=" not in step for step in steps)


def _once_each(names: list[str]) -> list[str]:
    """Without files that a linked folder, such as latest -> 2026, shows a second time."""
    real = {folder: os.path.realpath(folder) for folder in set(map(posixpath.dirname, names))}
    first: dict[tuple[str, str], str] = {}
    for name in sorted(names, key=lambda name: (os.path.islink(posixpath.dirname(name)), name)):
        folder, base = posixpath.split(name)
        first.setdefault((real[folder], base), name)
    return list(first.values())


def _tables_among(fs: AbstractFileSystem, entries: Mapping[str, Details], root: str) -> list[File]:
    """A folder's data, without its read-me and its metadata."""
    suffixes = {name: suffix_and_compression(name)[0] for name in entries}
    known = [name for name in entries if suffixes[name] in FORMAT_OF]
    data = [name for name in known if suffixes[name] not in (".txt", ".json", ".npz")]
    # Hive and Athena number their files and give them no extension.
    bare = [name for name in entries if not suffixes[name] and entries[name]["size"]]
    numbered = [name for name in bare if re.match(r"(part\D*)?\d", posixpath.basename(name))]
    files = [_describe(fs, name, entries[name], root) for name in data or known]
    parts = [_describe(fs, name, entries[name], root) for name in numbered or ([] if known else bare)]
    if files and not data and parts and parts[0].format not in ("text", files[0].format):
        return parts
    return files + [part for part in parts if not files or part.format == files[0].format]


def _describe(fs: AbstractFileSystem, path: str, details: Details, root: str) -> File:
    if details.get("islink"):
        details = fs.info(os.path.realpath(path) if isinstance(fs, LocalFileSystem) else path)
    if details["type"] != "file" or details["size"] is None:
        raise InputError(
            f"{name_of(fs, path)} is a stream, but the input is read several times. Save it to a file first."
        )
    suffix, compression = suffix_and_compression(path)
    format = FORMAT_OF.get(suffix) or CUBE_FORMAT_OF.get(suffix) or _format_by_content(fs, path, suffix)
    if compression and format not in ("text", "jsonl"):
        raise InputError(
            f"{name_of(fs, path)} is compressed as a whole, which only text may be. Unpack it first."
        )
    folders = (step.partition("=") for step in path[len(root) :].split("/")[:-1])
    partition = tuple((unquote(key), unquote(value)) for key, equals, value in folders if equals)
    return File(fs, path, *stamp(details), format, compression, partition)


def _format_by_content(fs: AbstractFileSystem, path: str, suffix: str) -> str:
    start = fs.cat_file(path, 0, 16)
    for kind, marks in _UNREAD_SIGNATURES.items():
        if start.startswith(marks):
            raise unread_format(name_of(fs, path), kind)
    if suffix in (".h5", ".hdf5"):  # It begins as NetCDF does, but has no named dimensions.
        raise unread_format(name_of(fs, path), "an HDF5 file")
    if suffix in _UNREAD_SUFFIXES:
        raise unread_format(name_of(fs, path), f"a file of the {suffix} format")
    return next((format for format, marks in _SIGNATURES.items() if start.startswith(marks)), "text")


def _natural(path: str) -> list[str | int]:
    """Sorts part.2 before part.10."""
    return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"([0-9]+)", path))]
