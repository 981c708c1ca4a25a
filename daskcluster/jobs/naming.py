"""Naming the clusters of a finished result: its files are written again, and published like any result."""

import csv
import io
import posixpath
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import IO

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from daskcluster.errors import InputError
from daskcluster.jobs.failures import explained
from daskcluster.jobs.output import Output
from daskcluster.jobs.run import holding
from daskcluster.pipeline.labelling import NAME_COLUMN, names_of
from daskcluster.pipeline.records import CLUSTERS, FORMAT, MODEL, REPORT, Summary
from daskcluster.report.names import with_names
from daskcluster.storage.folder import Folder
from daskcluster.storage.paths import atomic_write, make_folder, storage_errors
from daskcluster.tables.labels.csv import csv_header, csv_rows
from daskcluster.tables.sources.cubes import MAP_NAMES
from daskcluster.wording import free_name

_CSV_BLOCK_BYTES = 2**24


def name_clusters(path: str, given: Mapping[int, str]) -> Summary:
    """Add names, or with an empty one remove a name. The input is not read."""
    with explained():
        output = Output(path)
        output.fit_summary("The result")  # before a lease makes a folder there
        with holding(output, attended=True) as lease:
            summary, model = output.fit_summary("The result"), output.model()
            if unknown := sorted(given.keys() - set(model.cluster_ids_.tolist())):
                raise InputError(
                    f"{output} has no cluster {unknown[0]}; its ids are {', '.join(summary['sizes'])}."
                )
            if not output.is_intact(summary):
                raise InputError(f"A file of {output} is missing or cut short; run its job again first.")
            names = {id: name for id, name in sorted({**model.names, **given}.items()) if name}
            staging = output.staging(lease.token)
            staging.write(MODEL, replace(model, names=names).to_bytes())
            staging.write(REPORT, with_names((output.folder.read(REPORT) or b"").decode(), names).encode())
            _rewrite_tables(output.folder, staging, summary, names)
            for cluster in summary["clusters"]:
                cluster.pop("name", None)
                if cluster["cluster"] in names:
                    cluster["name"] = names[cluster["cluster"]]
            summary["daskcluster_format"] = FORMAT  # that of the model, as it is written now
            return output.publish(lease, summary)


def _rewrite_tables(folder: Folder, staging: Folder, summary: Summary, names: Mapping[int, str]) -> None:
    columns = summary["labels"]
    for file in summary["files"]:
        if file.split("/")[0] in MAP_NAMES.values():  # a map holds ids, and no names
            _copy(folder, staging, file)
        elif file == CLUSTERS or file.startswith("labels."):
            with _batches(folder, file) as (schema, batches):
                if file == CLUSTERS:
                    cluster = schema.names[0]
                    column = free_name("name", summary["features"] + list(summary.get("described", ())))
                else:
                    cluster, taken = columns["cluster"], {name.lower() for name in schema.names}
                    column = columns.setdefault(NAME_COLUMN, free_name(NAME_COLUMN, taken))
                # The rows of a cluster's own folder have their id in its name only.
                own = re.search(rf"/{re.escape(cluster)}=(-?\d+)/", file)
                tables = (
                    _named(
                        pa.table(batch),
                        pa.repeat(int(own[1]), len(batch)) if own else batch[cluster],
                        column,
                        names,
                    )
                    for batch in batches
                )
                _write(staging, file, tables)


def _copy(folder: Folder, staging: Folder, file: str) -> None:
    (staging / posixpath.dirname(file)).make()
    with (
        atomic_write(staging.fs, staging.locate(file)) as target,
        folder.fs.open(folder.locate(file)) as source,
    ):
        shutil.copyfileobj(source, target)


def _named(rows: pa.Table, ids: pa.Array, column: str, names: Mapping[int, str]) -> pa.Table:
    named = names_of(names, ids)
    if column in rows.column_names:
        return rows.set_column(rows.column_names.index(column), column, named)
    return rows.append_column(column, named)


@contextmanager
def _batches(folder: Folder, file: str) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """A table of ours, with the cells of a CSV as they are written."""
    with storage_errors(str(folder / file)), folder.fs.open(folder.locate(file), "rb") as stream:
        if not file.endswith(".csv"):
            parquet = pq.ParquetFile(stream)
            yield parquet.schema_arrow, parquet.iter_batches()
            return
        reader = pyarrow.csv.open_csv(
            stream,
            pyarrow.csv.ReadOptions(block_size=_CSV_BLOCK_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=_as_text(stream), strings_can_be_null=True, null_values=[""]
            ),
        )
        yield reader.schema, reader


def _as_text(stream: IO[bytes]) -> dict[str, pa.DataType]:
    text = io.TextIOWrapper(stream, "utf-8", newline="")
    header = next(csv.reader(text))
    text.detach().seek(0)
    return dict.fromkeys(header, pa.string())


def _write(staging: Folder, file: str, tables: Iterator[pa.Table]) -> None:
    path, first = staging.locate(file), next(tables)
    make_folder(staging.fs, posixpath.dirname(path))
    with atomic_write(staging.fs, path) as stream:
        if file.endswith(".csv"):
            stream.write(csv_header(first.column_names).content)
            for rows in chain([first], tables):
                stream.write(csv_rows(rows).content)
        else:
            with pq.ParquetWriter(stream, first.schema) as writer:
                for rows in chain([first], tables):
                    writer.write_table(rows)
