"""Labelling every row and writing it beside its own columns, in one pass on the workers."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import pyarrow as pa
from fsspec import AbstractFileSystem

from daskcluster.errors import InputError
from daskcluster.storage.paths import atomic_write, locate, name_of, remove, remove_drafts, storage_errors
from daskcluster.tables.arrow import from_numpy, is_vector, plain_array
from daskcluster.tables.cells.spelling import parse_numbers
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.labels.csv import csv_bytes
from daskcluster.tables.labels.labelling import (
    LabelledBatch,
    LabelledRows,
    Labeller,
    Place,
    label_part,
    merge_digests,
    places,
)
from daskcluster.tables.labels.options import FORMATS, LabelOptions
from daskcluster.tables.names import find_columns
from daskcluster.tables.passes.dataset import Dataset, needed_schema
from daskcluster.tables.sources.table import Part
from daskcluster.tables.tasks import merged, over_parts, tasks
from daskcluster.wording import free_name, mention

_CSV_PARTS = ".labels.csv.parts"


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
    format = options.format_for(table.untyped)
    kept = [field.name for field in table.schema if not is_vector(field.type)]
    if options.keep is not None:
        kept = find_columns(options.keep, table.schema.names, mention("keep"))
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
    replaced = tuple(f"{name_of(fs, path)}/" for path in paths)
    for file in data.table.files:
        if f"{file.name}/".startswith(replaced):
            raise InputError(f"The labels would replace the input {file.name}. Choose another output folder.")
    fs.makedirs(root, exist_ok=True)
    for path in paths:
        remove(fs, path)


def _write(data: Dataset, plan: _Plan, root: str) -> list[Any]:
    fs, target = plan.fs, f"{root}/labels.{plan.format}"
    shares = places(data)
    folder = root if len(shares) == 1 else target if plan.format == "parquet" else f"{root}/{_CSV_PARTS}"
    paths = (
        [target] if len(shares) == 1 else [f"{folder}/part-{i:07}.{plan.format}" for i in range(len(shares))]
    )
    try:
        with storage_errors(name_of(fs, target), writing=True):
            fs.makedirs(folder, exist_ok=True)
        calls = [
            (part, partial(_write_part, path, place))
            for path, (part, place) in zip(paths, shares, strict=True)
        ]
        digests = merged(over_parts("label", calls, plan), partial(merge_digests, plan.merge)).compute()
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


def _write_part(path: str, place: Place, part: Part, plan: _Plan) -> list[Any]:
    digests: list[Any] = []
    with atomic_write(plan.fs, path) as file, _writer(file, plan, first=place.start == 0) as write:
        for batch in label_part(part, place, plan.read, plan.features, plan.label):
            write(_beside(batch, plan.written))
            if plan.digest and len(batch.values):
                digests = merge_digests(plan.merge, [digests, [plan.digest(batch.labelled_only())]])
    return digests


def _beside(batch: LabelledBatch, schema: pa.Schema) -> pa.Table:
    columns = []
    for field in list(schema)[:-2]:
        column = batch.rows[field.name]
        if column.type != field.type:
            column = parse_numbers(plain_array(column), ()).numbers.cast(field.type, safe=False)
        columns.append(column)
    columns += [from_numpy(batch.per_row(array, 0), batch.kept) for array in (batch.labels, batch.distances)]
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
