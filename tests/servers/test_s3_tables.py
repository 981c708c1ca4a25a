import io

import fsspec
import numpy as np
import pandas as pd
import pytest
import zarr

from daskcluster.errors import InputError, UnreachableError
from daskcluster.pipeline.table_model import space_of
from daskcluster.tables.features.choice import choose_features
from daskcluster.tables.labels.options import LabelOptions
from daskcluster.tables.labels.writing import write_labels
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.table import open_table

pytestmark = [pytest.mark.servers, pytest.mark.floors]
X = np.random.default_rng(0).normal(size=(2000, 2)).round(3)


def label(values, start):
    return start + np.arange(len(values)), values[:, 0]


def upload(url):
    frame = pd.DataFrame(X, columns=["a", "b"])
    if url.endswith(".zarr"):
        zarr.create_array(url, data=X, chunks=(300, 2))
        return
    with fsspec.open(url, "wb") as file:
        if url.endswith(".npy"):
            np.save(file, X)
        elif url.endswith(".parquet"):
            frame.to_parquet(file, row_group_size=300)
        elif url.endswith(".xlsx"):
            frame.to_excel(workbook := io.BytesIO(), index=False)
            file.write(workbook.getvalue())
        else:
            frame.to_csv(file, index=False)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "xlsx", "npy", "zarr"])
@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_each_format_from_s3_to_s3(suffix, format, s3_bucket, monkeypatch):
    monkeypatch.setattr(formats, "PART_BYTES", 10_000)
    upload(f"{s3_bucket}/in/t.{suffix}")
    data = choose_features(open_table([f"{s3_bucket}/in/*"]))
    written = write_labels(data, label, f"{s3_bucket}/out", LabelOptions(format=format))
    fs = fsspec.filesystem("s3", use_listings_cache=False)
    assert [path.rpartition("/")[2] for path in fs.ls(f"{s3_bucket}/out")] == [written.name]
    path = f"{s3_bucket}/out/{written.name}"
    labels = pd.read_csv(path) if format == "csv" else pd.read_parquet(path[5:], filesystem=fs)
    assert list(labels.cluster) == list(range(len(X)))
    first = space_of(data.features, "euclidean").to_input(labels[["distance"]].to_numpy())[:, 0]
    np.testing.assert_allclose(first, X[:, 0], atol=1e-12)


def test_an_object_that_changes_is_named(s3_bucket):
    upload(f"{s3_bucket}/t.csv")
    data = choose_features(open_table([f"{s3_bucket}/t.csv"]))
    data.table.release()  # as a table that is too large to keep, which is read again
    fs = fsspec.filesystem("s3")
    fs.pipe_file(f"{s3_bucket}/t.csv", fs.cat_file(f"{s3_bucket}/t.csv").replace(b"1", b"2"))
    with pytest.raises(InputError, match="changed during the run"):
        write_labels(data, label, f"{s3_bucket}/out")
    assert not fs.find(f"{s3_bucket}/out")


def test_an_endpoint_that_does_not_answer(s3_bucket, programs, monkeypatch):
    import s3fs

    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{programs.free_ports(1)[0]}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    s3fs.S3FileSystem.clear_instance_cache()
    with pytest.raises(UnreachableError, match="did not answer"):
        open_table([f"{s3_bucket}/t.csv"])
