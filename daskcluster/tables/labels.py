"""Labelling every row and writing it beside its own columns, in one pass on the workers."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from fsspec import AbstractFileSystem

from daskcluster.errors import InputError
from daskcluster.tables.arrow import from_numpy, is_vector, plain_array
from daskcluster.tables.chunks import Span, read_blocks
from daskcluster.tables.csv_output import csv_bytes
from daskcluster.tables.dataset import Dataset, needed_schema
from daskcluster.tables.features import Features
from daskcluster.tables.names import find_columns, free_name
from daskcluster.tables.options import FORMATS, LabelOptions
from daskcluster.tables.spelling import parse_numbers
from daskcluster.tables.storage import atomic_write, locate, name_of, remove, remove_drafts, storage_errors
from daskcluster.tables.table import Part
from daskcluster.tables.tasks import merged, tasks

Labeller = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]
_CSV_PARTS = ".labels.csv.parts"


class LabelledRows(NamedTuple):
    """A batch of the rows that got a label, as a digest sees it."""

    table: pa.Table
    values: np.ndarray
    weights: np.ndarray | None
    labels: np.ndarray
    distances: np.ndarray
    numbers: np.ndarray  # each row's position in the labels, from 0


@dataclass(frozen=True)
class Written:
    name: str
    cluster_column: str
    distance_column: str
    digest: Any


@dataclass(frozen=True)
class _Plan:
    """What all tasks share."""

    fs: AbstractFileSystem
    format: str
    read: pa.Schema
    written: pa.Schema
    features: Features
    label: Labeller
    digest: Callable[[LabelledRows], Any] | None
    merge: Callable[[list[Any]], Any] | None


def write_labels(
    data: Dataset,
    label: Labeller,
    folder: str,
    options: LabelOptions | None = None,
    digest: Callable[[LabelledRows], Any] | None = None,
    merge: Callable[[list[Any]], Any] | None = None,
) -> Written:
    """Write labels.parquet or labels.csv into `folder`, in place of any that is there.

    `label(values, start)` is given features and the position of the first among the fitted rows.
    `digest` sums up each batch on its worker, and `merge` combines such results, in row order.
    """
    options, table = options or LabelOptions(), data.table
    format = options.format_for(table.files[0])
    kept = [field.name for field in table.schema if not is_vector(field.type)]
    if options.keep is not None:
        kept = find_columns(options.keep, table.schema.names, "--keep")
    # Databases and Spark do not tell Cluster from cluster.
    taken = {name.lower() for name in table.schema.names}
    cluster, distance = free_name("cluster", taken), free_name("distance", taken)
    kinds = {field.name: field.type for field in table.schema}
    if format == "parquet":
        kinds |= data.number_types
    written = pa.schema({**{name: kinds[name] for name in kept}, cluster: pa.int32(), distance: pa.float64()})
    needed = list(dict.fromkeys([*kept, *needed_schema(table, data.features).names]))
    fs, root = locate(folder)
    read = table.schema if digest else table.select(needed)
    plan = _Plan(fs, format, read, written, data.features, label, digest, merge)
    with storage_errors(name_of(fs, root), writing=True):
        _clear(data, fs, root.rstrip("/"))
    digests = _write(data, plan, root.rstrip("/"))
    return Written(f"labels.{format}", cluster, distance, digests[0] if digests else None)


def _clear(data: Dataset, fs: AbstractFileSystem, root: str) -> None:
    paths = [f"{root}/{name}" for name in (*(f"labels.{format}" for format in FORMATS), _CSV_PARTS)]
    places = tuple(f"{name_of(fs, path)}/" for path in paths)
    for file in data.table.files:
        if f"{file.name}/".startswith(places):
            raise InputError(f"The labels would replace the input {file.name}. Choose another output folder.")
    fs.makedirs(root, exist_ok=True)
    for path in paths:
        remove(fs, path)


def _write(data: Dataset, plan: _Plan, root: str) -> list[Any]:
    fs, target = plan.fs, f"{root}/labels.{plan.format}"
    starts, fitted_starts = accumulate(data.lengths, initial=0), accumulate(data.fitted_lengths, initial=0)
    shares = [s for s in zip(data.table.parts, data.lengths, starts, fitted_starts, strict=False) if s[1]]
    folder = root if len(shares) == 1 else target if plan.format == "parquet" else f"{root}/{_CSV_PARTS}"
    paths = (
        [target] if len(shares) == 1 else [f"{folder}/part-{i:07}.{plan.format}" for i in range(len(shares))]
    )
    try:
        with storage_errors(name_of(fs, target), writing=True):
            fs.makedirs(folder, exist_ok=True)
        calls = (partial(_write_part, path, *share) for path, share in zip(paths, shares, strict=True))
        digests = merged(tasks("label", calls, plan), partial(_merge, plan.merge)).compute()
        if len(paths) > 1 and plan.format == "csv":
            tasks("join", [partial(_concatenate, fs, paths, target)])[0].compute()
        with storage_errors(name_of(fs, target), writing=True):
            remove(fs, f"{root}/{_CSV_PARTS}")
            remove_drafts(fs, root, "labels.")
            if folder == target:
                remove_drafts(fs, folder, "part-")
    except Exception:
        # Some of the parts would pass for all of them, and on a full disk they hold the space.
        with suppress(Exception):
            remove(fs, target if folder == root else folder)
        raise
    return list(digests)


def _merge(merge: Callable[[list[Any]], Any] | None, groups: list[list[Any]]) -> list[Any]:
    """Digests travel in lists of one or none, as a part may have no labelled row."""
    digests = [digest for group in groups for digest in group]
    return [merge(digests)] if merge and len(digests) > 1 else digests


def _write_part(path: str, part: Part, length: int, start: int, fitted_start: int, plan: _Plan) -> list[Any]:
    digests: list[Any] = []
    with atomic_write(plan.fs, path) as file, _writer(file, plan, first=start == 0) as write:
        for rows, (values, weights, kept) in read_blocks(Span(part, 0, length), plan.read, plan.features):
            labels, distances = (
                plan.label(values, fitted_start) if len(values) else (np.empty(0), np.empty(0))
            )
            write(_beside(rows, labels.astype(np.int32), distances.astype(np.float64), kept, plan.written))
            if plan.digest and len(values):
                numbers = start + (np.arange(len(values)) if kept is None else np.flatnonzero(kept))
                own = rows if kept is None else rows.filter(from_numpy(kept))
                new = plan.digest(LabelledRows(own, values, weights, labels, distances, numbers))
                digests = _merge(plan.merge, [digests, [new]])
            start, fitted_start = start + rows.num_rows, fitted_start + len(values)
    return digests


def _beside(
    rows: pa.Table, labels: np.ndarray, distances: np.ndarray, kept: np.ndarray | None, schema: pa.Schema
) -> pa.Table:
    columns = []
    for field in list(schema)[:-2]:
        column = rows[field.name]
        if column.type != field.type:
            column = parse_numbers(plain_array(column), ()).numbers.cast(field.type, safe=False)
        columns.append(column)
    for values in (labels, distances):
        if kept is not None:
            values, own = np.zeros(len(kept), values.dtype), values
            values[kept] = own
        columns.append(from_numpy(values, kept))
    return pa.Table.from_arrays(columns, schema=schema)


@contextmanager
def _writer(file: IO[bytes], plan: _Plan, first: bool) -> Iterator[Callable[[pa.Table], object]]:
    if plan.format == "csv":
        file.write(csv_bytes(plan.written.empty_table(), header=first))
        yield lambda rows: file.write(csv_bytes(rows, header=False))
        return
    import pyarrow.parquet as pq

    # Measurements rarely repeat, so looking for a dictionary would take most of the time and save nothing.
    repeating = [field.name for field in plan.written if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(file, plan.written, use_dictionary=repeating, write_statistics=repeating) as writer:
        yield writer.write_table


def _concatenate(fs: AbstractFileSystem, paths: Sequence[str], target: str) -> None:
    with atomic_write(fs, target) as whole:
        for path in paths:
            with fs.open(path, "rb") as part:
                shutil.copyfileobj(part, whole, 2**23)
