"""Labelling every row and writing it beside its own columns, in one pass on the workers."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import IO, Any, NamedTuple, cast

import pyarrow as pa
from dask.delayed import Delayed, delayed
from fsspec import AbstractFileSystem

from daskcluster.engine.scheduling import compute
from daskcluster.errors import InputError
from daskcluster.storage.paths import (
    atomic_write,
    locate,
    make_folder,
    name_of,
    remove,
    remove_drafts,
    storage_errors,
)
from daskcluster.tables.arrow import is_text, is_vector, plain_array
from daskcluster.tables.cells.notation import with_decimal_points
from daskcluster.tables.labels.csv import csv_header, csv_rows
from daskcluster.tables.labels.joining import join_files
from daskcluster.tables.labels.labelling import (
    Extra,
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
from daskcluster.tables.passes.chunks import Reading
from daskcluster.tables.passes.dataset import Dataset, needed_schema
from daskcluster.tables.passes.keeping import held_here
from daskcluster.tables.sources.table import Part, PendingPart
from daskcluster.tables.tasks import over_parts, reduce_parts
from daskcluster.wording import counted, free_name, mention

_CSV_PARTS = ".labels.csv.parts"


@dataclass(frozen=True)
class Written:
    name: str
    cluster_column: str
    distance_column: str
    digest: Any
    extra_columns: dict[str, str]  # the final name of each `Extra`
    exact: str | None = None  # the file beside a labels.csv in which cells had to be escaped
    notes: tuple[str, ...] = ()


class _Done(NamedTuple):
    digests: list[Any]
    escaped: int  # cells


@dataclass(frozen=True)
class _Plan:
    """What all tasks share."""

    fs: AbstractFileSystem
    format: str
    read: pa.Schema
    written: pa.Schema
    reading: Reading
    plain: frozenset[str]
    label: Labeller
    extra: Sequence[Extra]
    digest: Callable[[LabelledRows], Any] | None
    merge: Callable[[list[Any]], Any] | None


def write_labels(
    data: Dataset,
    label: Labeller,
    folder: str,
    options: LabelOptions | None = None,
    digest: Callable[[LabelledRows], Any] | None = None,
    merge: Callable[[list[Any]], Any] | None = None,
    extra: Sequence[Extra] = (),
) -> Written:
    """Write labels.parquet or labels.csv into `folder`, in place of any that is there.

    `label(values, start)` is given features and the position of the first among the fitted rows.
    `digest` sums up each batch on its worker, and `merge` combines such results, in row order.
    """
    options, table = options or LabelOptions(), data.table
    format = options.format_for(table.untyped)
    vectors = {name for name, notation in data.reading.notations.items() if notation == "vector"}
    kept = [each.name for each in table.schema if not is_vector(each.type) and each.name not in vectors]
    if options.partition_by_cluster:
        kept = table.schema.names
    if options.keep is not None:
        kept = find_columns(options.keep, table.schema.names, mention("keep"))
    # Databases and Spark do not tell Cluster from cluster.
    taken = {name.lower() for name in table.schema.names}
    ours = {"cluster": pa.int32(), "distance": pa.float64(), **{each.name: each.type for each in extra}}
    names = {name: free_name(name, taken) for name in ours}

    def columns(number_types: dict[str, pa.DataType]) -> pa.Schema:
        own = {name: number_types.get(name, table.schema.field(name).type) for name in kept}
        return pa.schema(own | {names[name]: kind for name, kind in ours.items()})

    needed = table.select(list(dict.fromkeys([*kept, *needed_schema(table, data.features).names])))
    written = columns(data.number_types if format == "parquet" else {})
    fs, root = locate(folder)
    root = root.rstrip("/")
    plan = _Plan(
        fs,
        format,
        table.schema if digest else needed,
        written,
        data.reading,
        data.plain,
        label,
        extra,
        digest,
        merge,
    )
    with storage_errors(name_of(fs, root), writing=True):
        _clear(data, fs, root)
    digests, escaped = _write(data, plan, root)
    further = {each.name: names[each.name] for each in extra}
    result = Written(
        f"labels.{format}", names["cluster"], names["distance"], next(iter(digests), None), further
    )
    if not escaped:
        return result
    _write(
        data,
        replace(plan, format="parquet", read=needed, written=columns(data.number_types), digest=None),
        root,
    )
    note = (
        f"{counted(escaped, 'cell')} of labels.csv got a leading ', so that no spreadsheet runs a formula. "
        "labels.parquet has the same rows unchanged; join on that."
    )
    return replace(result, exact="labels.parquet", notes=(note,))


def _clear(data: Dataset, fs: AbstractFileSystem, root: str) -> None:
    paths = [f"{root}/{name}" for name in (*(f"labels.{format}" for format in FORMATS), _CSV_PARTS)]
    replaced = tuple(f"{name_of(fs, path)}/" for path in paths)
    for file in data.table.files:
        if f"{file.name}/".startswith(replaced):
            raise InputError(f"The labels would replace the input {file.name}. Choose another output folder.")
    make_folder(fs, root)
    for path in paths:
        remove(fs, path)


def _write(data: Dataset, plan: _Plan, root: str) -> _Done:
    fs, target = plan.fs, f"{root}/labels.{plan.format}"
    shares = places(data)
    if plan.format == "csv" and len(shares) > 1 and held_here(data.table):
        with atomic_write(fs, target) as file:
            return _write_in_turn(file, shares, plan)
    folder = root if len(shares) == 1 else target if plan.format == "parquet" else f"{root}/{_CSV_PARTS}"
    paths = (
        [target] if len(shares) == 1 else [f"{folder}/part-{i:07}.{plan.format}" for i in range(len(shares))]
    )
    try:
        make_folder(fs, folder)
        calls = [
            (part, partial(_write_part, path, place))
            for path, (part, place) in zip(paths, shares, strict=True)
        ]
        done = reduce_parts("label", calls, partial(_join, plan.merge), plan)
        if len(paths) > 1 and plan.format == "csv":
            join_files(fs, paths, target)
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
    return done


def _join(merge: Callable[[list[Any]], Any] | None, parts: list[_Done]) -> _Done:
    return _Done(merge_digests(merge, [part.digests for part in parts]), sum(part.escaped for part in parts))


def _write_in_turn(file: IO[bytes], shares: list[tuple[Part | PendingPart, Place]], plan: _Plan) -> _Done:
    """Threads make the parts' CSV and append it in order, which spares joining files afterwards."""
    done: Delayed | _Done = _Done([], 0)
    append = delayed(partial(_append, file, plan.merge), name=f"append-{uuid.uuid4().hex}")
    for rendered in over_parts("label", [(part, partial(_render, place)) for part, place in shares], plan):
        done = append(done, rendered)
    return cast(_Done, compute(done)[0])


def _render(place: Place, part: Part, plan: _Plan) -> tuple[list[bytes], _Done]:
    pieces: list[bytes] = []
    return pieces, _write_batches(partial(_write_csv, pieces.append, plan), place, part, plan)


def _append(
    file: IO[bytes],
    merge: Callable[[list[Any]], Any] | None,
    done: _Done,
    rendered: tuple[list[bytes], _Done],
) -> _Done:
    for piece in rendered[0]:
        file.write(piece)
    return _join(merge, [done, rendered[1]])


def _write_part(path: str, place: Place, part: Part, plan: _Plan) -> _Done:
    with atomic_write(plan.fs, path) as file:
        if plan.format == "csv":
            return _write_batches(partial(_write_csv, file.write, plan), place, part, plan)
        with _parquet_writer(file, plan) as write:
            return _write_batches(write, place, part, plan)


def _write_batches(write: Callable[[LabelledBatch], int], place: Place, part: Part, plan: _Plan) -> _Done:
    """`write` tells how many of a batch's cells it escaped."""
    digests: list[Any] = []
    escaped = 0
    for batch in label_part(part, place, plan.read, plan.reading, plan.label):
        escaped += write(batch)
        if plan.digest and batch.values.shape[0]:
            digests = merge_digests(plan.merge, [digests, [plan.digest(batch.labelled_only())]])
    return _Done(digests, escaped)


def _beside(batch: LabelledBatch, plan: _Plan, own: Callable[[pa.Field], pa.Array]) -> pa.Table:
    """The input's columns as `own` gives them, and then ours."""
    labelled = (batch.values, batch.labels, batch.distances)
    extra = [
        each.values(*labelled) if batch.values.shape[0] else pa.nulls(0, each.type) for each in plan.extra
    ]
    ours = [batch.column(values) for values in (batch.labels, batch.distances, *extra)]
    return pa.Table.from_arrays([*map(own, list(plan.written)[: -len(ours)]), *ours], schema=plan.written)


def _write_csv(write: Callable[[bytes], object], plan: _Plan, batch: LabelledBatch) -> int:
    def own(field: pa.Field) -> pa.Array:
        """The numbers that are clustered get decimal points; all else stays as it is."""
        column, mark = batch.rows[field.name], plan.reading.notations.get(field.name)
        if mark not in (".", ",") or field.name in plan.plain or not is_text(column.type):
            return column
        return with_decimal_points(plain_array(column), mark)

    rows = _beside(batch, plan, own)
    pieces = [*([] if batch.start else [csv_header(rows.column_names)]), csv_rows(rows, plan.plain)]
    for piece in pieces:
        write(piece.content)
    return sum(piece.escaped for piece in pieces)


@contextmanager
def _parquet_writer(file: IO[bytes], plan: _Plan) -> Iterator[Callable[[LabelledBatch], int]]:
    import pyarrow.parquet as pq

    def write(batch: LabelledBatch) -> int:
        def own(field: pa.Field) -> pa.Array:
            if batch.rows[field.name].type == field.type:
                return batch.rows[field.name]
            column = plain_array(batch.parsed[field.name])
            return column.cast(field.type)

        writer.write_table(_beside(batch, plan, own))
        return 0

    # Measurements rarely repeat, so looking for a dictionary would take most of the time and save nothing.
    repeating = [field.name for field in plan.written if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(file, plan.written, use_dictionary=repeating, write_statistics=repeating) as writer:
        yield write
