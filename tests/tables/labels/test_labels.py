import csv
import errno
import io
import os
import socket

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from fsspec.implementations.local import LocalFileOpener
from hypothesis import given
from hypothesis import strategies as st

from daskcluster.errors import DaskClusterError, InputError, UnreachableError
from daskcluster.tables.labels.csv import csv_bytes, csv_rows
from daskcluster.tables.labels.labelling import Extra
from daskcluster.tables.labels.options import LabelOptions
from daskcluster.tables.labels.writing import write_labels
from daskcluster.tables.sources.table import open_table


@pytest.fixture
def label():
    """Labels a row with its position among the fitted ones, and gives its first feature as the distance."""
    return lambda values, start: (start + np.arange(len(values)), values[:, 0])


@pytest.fixture
def long_table():
    x = np.random.default_rng(0).normal(size=1500).round(3)
    x[400:1000] = x[7] = np.nan
    return pd.DataFrame({"name": [f"row {i}" for i in range(1500)], "x": x})


def read(folder, written):
    return (pd.read_csv if written.name.endswith("csv") else pd.read_parquet)(folder / written.name)


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("on_cluster", [False, True])
def test_each_label_is_beside_its_row(
    format, name, on_cluster, long_table, save, load, label, tmp_path, small_parts, request, monkeypatch
):
    if on_cluster:
        request.getfixturevalue("client")
    save(long_table, name)
    monkeypatch.chdir(tmp_path)
    data = load(name, scale="none", missing="drop").data
    assert len(data.table.parts) > 2
    written = write_labels(
        data,
        label,
        "out [1]",
        LabelOptions(format=format),
        digest=lambda rows: list(zip(rows.numbers, rows.table["name"].to_pylist(), strict=True)),
        merge=lambda digests: [pair for digest in digests for pair in digest],
    )
    labels, fitted = read(tmp_path / "out [1]", written), long_table.dropna()
    pd.testing.assert_frame_equal(labels[["name", "x"]], long_table)
    np.testing.assert_array_equal(labels.distance, long_table.x)
    assert labels.cluster.dropna().to_dict() == dict(zip(fitted.index, range(len(fitted)), strict=True))
    assert written.digest == list(fitted.name.items())
    assert os.listdir(tmp_path / "out [1]") == [f"labels.{format}"]


def test_values_stay_as_they_were(save, load, label, tmp_path):
    data = load(
        save("id;cluster;x;big\n0001;a;1,50;12345678901234567890\n0002;b;2;1\n"),
        columns=["x"],
        scale="standard",
    ).data
    written = write_labels(data, label, tmp_path / "csv")
    assert (tmp_path / "csv" / written.name).read_text().splitlines() == [
        "id,cluster,x,big,cluster_2,distance",
        "0001,a,1.50,12345678901234567890,0,-1.0",
        "0002,b,2,1,1,1.0",
    ]
    written = write_labels(data, label, tmp_path / "pq", LabelOptions(format="parquet"))
    assert list(read(tmp_path / "pq", written).iloc[0]) == ["0001", "a", 1.5, "12345678901234567890", 0, -1]


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize("separator", [",", ";"])
def test_a_copied_column_keeps_its_spelling(format, separator, save, load, label, tmp_path):
    copied = {
        "batch": ["1E5", "2E3", "7"],
        "version": ["1.10", "1.1", "2"],
        "size": ["unknown", "4", "5"],
        "pair": ["1,10", "1,1", "-2,5"],
        "count": ["3", "-4", "5"],
        "price": ["4.0", "2.25", "0.5"],
    }
    data = load(save(copied | {"x": [0.5, 1.5, 4]}, sep=separator), columns=["x"]).data
    path = tmp_path / write_labels(data, label, tmp_path, LabelOptions(format=format)).name
    labels = pd.read_csv(path, dtype=str) if format == "csv" else pd.read_parquet(path)
    numbers = {} if format == "csv" else {"count": [3, -4, 5], "price": [4, 2.25, 0.5]}
    assert labels[list(copied)].to_dict("list") == copied | numbers


def test_escaped_keys_have_an_exact_twin(save, load, label, tmp_path):
    keys = ["-Nx1k", "+44 207 946 000", "plain"]
    written = write_labels(load(save({"key": keys, "x": [0.5, 1.5, 4]})).data, label, tmp_path / "out")
    assert list(read(tmp_path / "out", written).key) == ["'-Nx1k", "'+44 207 946 000", "plain"]
    exact = pd.read_parquet(tmp_path / "out" / written.exact)
    assert (list(exact.key), list(exact.cluster)) == (keys, [0, 1, 2])
    assert "2 cells of labels.csv" in written.notes[0]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_further_columns_follow_the_distance(format, long_table, save, load, label, tmp_path, small_parts):
    data = load(save(long_table.rename(columns={"name": "Odd"}))).data
    extra = [
        Extra("odd", pa.bool_(), lambda values, labels, distances: labels % 2 == 1),
        Extra(
            "title", pa.string(), lambda values, labels, distances: np.char.add("no. ", labels.astype(str))
        ),
    ]
    written = write_labels(data, label, tmp_path / "out", LabelOptions(format=format), extra=extra)
    labels = read(tmp_path / "out", written)
    assert written.extra_columns == {"odd": "odd_2", "title": "title"}
    assert list(labels) == ["Odd", "x", "cluster", "distance", "odd_2", "title"]
    assert labels.title.isna().equals(long_table.x.isna())
    assert labels.dropna()[["odd_2", "title"]].values.tolist() == [
        [i % 2 == 1, f"no. {i}"] for i in range(899)
    ]


def test_periods_stay_periods(save, load, label, tmp_path):
    frame = pd.DataFrame({"month": pd.period_range("2026-01", periods=2, freq="M"), "x": [0.5, 2]})
    written = write_labels(load(save(frame, "t.parquet")).data, label, tmp_path, LabelOptions(format="csv"))
    assert list(read(tmp_path, written).month) == ["2026-01", "2026-02"]


def test_keep(save, load, label, tmp_path):
    data = load(save({"name": ["a", "b"], "v": [[1.0, 2], [3, 4]]}, "t.parquet")).data
    assert list(read(tmp_path, write_labels(data, label, tmp_path))) == ["name", "cluster", "distance"]
    written = write_labels(data, label, tmp_path, LabelOptions(keep=["v"], format="csv"))
    assert read(tmp_path, written).to_dict("list") == {
        "v": ["[1.0, 2.0]", "[3.0, 4.0]"],
        "cluster": [0, 1],
        "distance": [1, 3],
    }
    assert not (tmp_path / "labels.parquet").exists()
    with pytest.raises(InputError, match="Did you mean 'name'"):
        write_labels(data, label, tmp_path, LabelOptions(keep=["nane"]))


def test_formulas_are_escaped_and_numbers_are_not():
    cells = ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =1", "\t1", "-5", "+1.5e3", "-5%", "-", "<script>"]
    text = csv_bytes(pa.table({"=name": cells, "n": [-1.5] * len(cells)})).decode()
    expected = [f"'{cell}" for cell in ["=name", *cells[:6]]] + cells[6:]
    assert list(csv.reader(io.StringIO(text))) == [
        [cell, "n" if cell == "'=name" else "-1.5"] for cell in expected
    ]


@given(st.lists(st.text('b1,;"\n\r\t =é\0', max_size=8).map("a{}".format), min_size=1, max_size=6))
def test_any_text_survives_csv(cells):
    text = csv_rows(pa.table({"t": cells, "n": pa.nulls(len(cells))})).content.decode()
    assert list(csv.reader(io.StringIO(text, newline=""))) == [[cell, ""] for cell in cells]


def test_the_labels_never_replace_the_input(people, save, load, label):
    path = save(people, "labels.csv")
    with pytest.raises(InputError, match="would replace the input"):
        write_labels(load(path).data, label, path.parent)
    assert len(pd.read_csv(path)) == 40


def test_a_worker_that_dies_while_writing_leaves_no_trace(long_table, save, load, tmp_path, small_parts):
    from distributed import Client

    mark = tmp_path / "died"

    def label(values, start):
        if start and not mark.exists():
            mark.touch()
            os._exit(1)
        return start + np.arange(len(values)), values[:, 0]

    data = load(save(long_table.fillna(0), "t.parquet")).data
    data.table.release()
    with Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"):
        written = write_labels(data, label, tmp_path / "out")
    assert mark.exists()
    assert list(read(tmp_path / "out", written).cluster) == list(range(1500))
    assert len(os.listdir(tmp_path / "out" / written.name)) == len(data.table.parts)


@pytest.mark.parametrize(("format", "kept"), [("csv", True), ("csv", False), ("parquet", True)])
def test_a_full_disk_is_named_and_leaves_no_labels(
    format, kept, long_table, save, load, label, tmp_path, small_parts, monkeypatch
):
    data = load(save(long_table), kept=kept).data

    def write(file, content):
        if "part-0000002" in file.path or file.f.tell() > 20_000:
            raise OSError(errno.ENOSPC, "No space left on device")
        return file.f.write(content)

    monkeypatch.setattr(LocalFileOpener, "write", write)
    with pytest.raises(DaskClusterError, match="the disk is full") as raised:
        write_labels(data, label, tmp_path / "out", LabelOptions(format=format))
    assert raised.value.exit_code == 1
    assert not os.listdir(tmp_path / "out")


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_an_input_that_changes_is_named(name, people, save, load, label, tmp_path):
    data = load(save(people, name)).data
    data.table.release()
    save(people[::-1], name)
    with pytest.raises(InputError, match=f"{name} changed during the run"):
        data.source().chunks[0].compute()
    with pytest.raises(InputError, match=f"{name} changed during the run"):
        write_labels(data, label, tmp_path / "out")
    assert not os.listdir(tmp_path / "out")


def test_a_truncated_or_damaged_parquet_file_is_named(people, save, load):
    whole = save(people, "whole.parquet").read_bytes()
    for content in (whole[:-100], whole[:4] + bytes(600) + whole[604:]):
        with pytest.raises(InputError, match=r"bad\.parquet: the file is truncated, damaged"):
            load(save(content, "bad.parquet"))


def test_storage_that_does_not_answer():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(UnreachableError, match="did not answer") as raised:
            open_table([f"http://me:secret@127.0.0.1:{silent.getsockname()[1]}/t.csv"])
    assert "secret" not in str(raised.value)
