"""Delta and Iceberg tables, written by their own libraries. Those write no deletes by position, so we do."""

import json
import shutil
import struct
import sys
import zlib

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyiceberg.types import DoubleType, LongType
from pyroaring import BitMap

from daskcluster import InputError, fit_table, run_job
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.source import find_source

DELETED = [0, 7, 99, 100, 101, 299]


def people(start, stop):
    ids = np.arange(start, stop)
    x = 20.0 * (ids % 3) + np.random.default_rng(start).normal(size=len(ids))
    return pa.table({"id": ids, "x": x, "shop": np.array(["a b/c%", "d=e", "f"])[ids % 3]})


def read(path):
    opened = find_source(str(path)).open()
    (schema,) = opened.schemas.values()
    parts = [rows.cast(schema) for piece in opened.pieces for rows in piece.read(schema.names)]
    assert sum(map(len, parts)) == sum(piece.n_rows for piece in opened.pieces)
    return pa.concat_tables(parts).sort_by("id").to_pylist()


def deletion_vector(positions):
    """In the layout that both formats share."""
    content = bytes.fromhex("d1d33964") + struct.pack("<qi", 1, 0) + BitMap(positions).serialize()
    return struct.pack(">i", len(content)) + content + struct.pack(">I", zlib.crc32(content))


def delta_log(path):
    return [json.loads(line) for line in (path / f"_delta_log/{0:020}.json").read_text().splitlines()]


def delta_commit(path, *actions):
    version = len(list(path.glob("_delta_log/*.json")))
    (path / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


@pytest.fixture
def catalog(tmp_path):
    with SqlCatalog("lake", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=str(tmp_path)) as catalog:
        catalog.create_namespace("shop")
        yield catalog


@pytest.fixture
def iceberg(catalog):
    return catalog.create_table("shop.people", people(0, 1).schema)


def add_deletes(table, path, format, content=DataFileContent.POSITION_DELETES):
    file = DataFile.from_args(
        content=content,
        file_path=str(path),
        file_format=format,
        partition=Record(),
        record_count=len(DELETED),
        file_size_in_bytes=path.stat().st_size,
    )
    file.spec_id = 0
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_a_job_takes_the_current_rows_and_knows_their_version(format, tmp_path, request):
    if format == "delta":
        path = tmp_path / "my table"
        for rows in (people(1000, 1200), people(0, 300)):
            deltalake.write_deltalake(path, rows, mode="overwrite", partition_by=["shop"])
        table = deltalake.DeltaTable(path)
    else:
        table = request.getfixturevalue("iceberg")
        table.append(people(1000, 1200))
        table.overwrite(people(0, 300))
        path = table.location()
    table.delete("id >= 240")
    job = {"input": path, "output": tmp_path / "out", "n_clusters": 3, "columns": "x"}
    summary = run_job(job)
    labels = pd.read_parquet(tmp_path / "out/labels.parquet")
    assert (
        labels.sort_values("id")[["id", "x", "shop"]].to_dict("records") == people(0, 300)[:240].to_pylist()
    )
    assert labels.groupby("shop").cluster.nunique().tolist() == [1, 1, 1]
    assert list(fit_table(path, 3, columns="x").labels) == labels.cluster.tolist()
    assert run_job(job) == summary
    table.delete("id = 5")
    with pytest.raises(InputError, match="has changed"):
        run_job(job)


def test_delta_deletion_vectors_across_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "PART_BYTES", 2000)
    monkeypatch.setattr(formats, "BATCH_BYTES", 500)
    path, rows = tmp_path / "my table", people(0, 300).append_column("day", pa.repeat("1 May/%", 300))
    deltalake.write_deltalake(
        path,
        rows,
        partition_by=["day"],
        configuration={"delta.enableDeletionVectors": "true"},
        writer_properties=deltalake.WriterProperties(max_row_group_size=100),
    )
    (add,) = [action["add"] for action in delta_log(path) if "add" in action]
    (path / "deleted.bin").write_bytes(b"\x01" + (vector := deletion_vector(DELETED)))
    place = {"storageType": "p", "pathOrInlineDv": (path / "deleted.bin").as_uri(), "offset": 1}
    sizes = {"sizeInBytes": len(vector) - 8, "cardinality": len(DELETED)}
    removal = {"path": add["path"], "dataChange": True}
    delta_commit(path, {"remove": removal}, {"add": add | {"deletionVector": place | sizes}})
    assert len(find_source(path).open().pieces) > 1
    assert read(path) == [row for row in rows.to_pylist() if row["id"] not in DELETED]


@pytest.mark.parametrize("mode", ["name", "id"])
def test_delta_columns_that_swapped_names(tmp_path, mode):
    rows = pa.table({"id": [1], "p": [2.0], "q": [3.0], "nested": [[{"p": 4, "q": 5}]]})
    deltalake.write_deltalake(tmp_path, rows, configuration={"delta.columnMapping.mode": mode})
    (about,) = [action["metaData"] for action in delta_log(tmp_path) if "metaData" in action]
    swapped = about["schemaString"].replace('"p"', '"?"').replace('"q"', '"p"').replace('"?"', '"q"')
    delta_commit(tmp_path, {"metaData": about | {"schemaString": swapped}})
    assert read(tmp_path) == [{"id": 1, "q": 2.0, "p": 3.0, "nested": [{"q": 4, "p": 5}]}]


def test_delta_columns_added_later_and_a_checkpoint(tmp_path):
    deltalake.write_deltalake(tmp_path, pa.table({"id": [1, 2], "x": [1.5, None]}))
    deltalake.write_deltalake(
        tmp_path, pa.table({"id": [3], "y": ["new"]}), mode="append", schema_mode="merge"
    )
    deltalake.DeltaTable(tmp_path).create_checkpoint()
    assert read(tmp_path) == deltalake.DeltaTable(tmp_path).to_pyarrow_table().sort_by("id").to_pylist()


def test_a_delta_feature_that_is_not_read(tmp_path):
    deltalake.write_deltalake(tmp_path, people(0, 9))
    features = {"readerFeatures": ["futureFeature"], "writerFeatures": ["futureFeature"]}
    delta_commit(tmp_path, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(InputError, match="futureFeature"):
        read(tmp_path)


def test_a_delta_table_that_is_empty_or_damaged(tmp_path):
    deltalake.write_deltalake(tmp_path, people(0, 9))
    next(tmp_path.glob("*.parquet")).unlink()
    with pytest.raises(InputError, match=r"parquet: no such file"):
        read(tmp_path)
    deltalake.DeltaTable(tmp_path).delete()
    with pytest.raises(InputError, match="no rows at version 1"):
        read(tmp_path)
    delta_commit(tmp_path, "no action")
    with pytest.raises(InputError, match="Cannot read the table"):
        read(tmp_path)


def test_iceberg_columns_that_changed(catalog):
    rows = pa.table({"id": pa.array([1], pa.int32()), "x": [2.0], "y": [3.0], "nested": [{"p": 4, "q": 5}]})
    table = catalog.create_table("shop.changing", rows.schema)
    table.append(rows)
    table.update_schema().delete_column("x").rename_column("y", "z").rename_column("nested.p", "r").commit()
    table.update_schema().add_column("x", DoubleType()).update_column("id", LongType()).commit()
    assert read(table.location()) == [{"id": 1, "z": 3.0, "nested": {"r": 4, "q": 5}, "x": None}]


def test_iceberg_files_that_have_no_ids(iceberg, tmp_path):
    pq.write_table(people(0, 5), tmp_path / "added.parquet")
    iceberg.add_files([str(tmp_path / "added.parquet")])
    iceberg.update_schema().rename_column("x", "z").commit()
    assert read(iceberg.location()) == people(0, 5).rename_columns(["id", "z", "shop"]).to_pylist()


@pytest.mark.parametrize("format", [FileFormat.PARQUET, FileFormat.PUFFIN])
def test_iceberg_deletes_by_position(iceberg, tmp_path, format):
    iceberg.append(people(0, 300))
    (target,) = [task.file.file_path for task in iceberg.scan().plan_files()]
    iceberg.append(people(300, 400))
    path = tmp_path / "deletes"
    if format == FileFormat.PARQUET:
        pq.write_table(pa.table({"file_path": [target] * len(DELETED), "pos": DELETED}), path)
    else:
        vector = deletion_vector(DELETED)
        blob = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
        blob |= {"offset": 4, "length": len(vector), "properties": {"referenced-data-file": target}}
        footer = json.dumps({"blobs": [blob]}).encode()
        path.write_bytes(b"PFA1" + vector + b"PFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1")
    add_deletes(iceberg, path, format)
    assert [row["id"] for row in read(iceberg.location())] == [i for i in range(400) if i not in DELETED]


def test_iceberg_deletes_by_value_are_refused(iceberg, tmp_path):
    iceberg.append(people(0, 9))
    pq.write_table(pa.table({"id": DELETED}), tmp_path / "deletes")
    add_deletes(iceberg, tmp_path / "deletes", FileFormat.PARQUET, DataFileContent.EQUALITY_DELETES)
    with pytest.raises(InputError, match="uses equality deletes"):
        read(iceberg.location())


def test_the_ways_to_name_an_iceberg_table(iceberg, catalog, tmp_path, monkeypatch):
    iceberg.append(people(0, 5))
    earlier = iceberg.metadata_location
    iceberg.overwrite(people(5, 9))
    assert read(earlier) == people(0, 5).to_pylist()
    monkeypatch.setattr("pyiceberg.catalog.load_catalog", {"lake": catalog}.get)
    assert read("iceberg://lake/shop.people") == people(5, 9).to_pylist()
    assert read(shutil.move(iceberg.location(), tmp_path / "moved")) == people(5, 9).to_pylist()


def test_two_iceberg_tables_in_one_folder(iceberg, catalog):
    iceberg.append(people(0, 5))
    catalog.drop_table("shop.people")
    with pytest.raises(InputError, match="which version of the table is current"):
        read(catalog.create_table("shop.people", people(0, 1).schema).location())


def test_a_missing_library_is_named_with_its_extra(tmp_path, monkeypatch):
    (tmp_path / "_delta_log").mkdir()
    for module, extra, url in (("deltalake", "delta", tmp_path), ("pyiceberg", "iceberg", "iceberg://a/b.c")):
        monkeypatch.setitem(sys.modules, module, None)
        with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
            read(url)
