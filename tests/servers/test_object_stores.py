"""What differs between object stores: S3 keys that are good for one prefix only, and Azure."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from daskcluster import InputError, KMeans, load_model, run_job
from daskcluster.storage.folder import Folder
from daskcluster.storage.paths import atomic_write

pytestmark = [pytest.mark.servers, pytest.mark.floors]


@pytest.fixture
def s3_prefix(s3_bucket, s3_environment, programs, monkeypatch):
    """A prefix of a bucket, with keys in the environment that have no rights outside it."""
    import s3fs

    bucket, user = f"arn:aws:s3:::{s3_bucket.removeprefix('s3://')}", f"team-{uuid.uuid4().hex[:8]}"
    on_objects = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
    within = {"StringLike": {"s3:prefix": ["team/*"]}}
    rights = [
        {"Effect": "Allow", "Action": on_objects, "Resource": [f"{bucket}/team/*"]},
        {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": [bucket], "Condition": within},
    ]
    (programs.folder / "policy.json").write_text(json.dumps({"Version": "2012-10-17", "Statement": rights}))
    keys = "{AWS_ACCESS_KEY_ID}:{AWS_SECRET_ACCESS_KEY}".format(**s3_environment)
    server = {"MC_HOST_test": s3_environment["AWS_ENDPOINT_URL"].replace("://", f"://{keys}@")}
    for command in (
        f"user add test {user} dummy-team-secret",
        f"policy create test {user} policy.json",
        f"policy attach test {user} --user {user}",
    ):
        programs.run("mc", "--config-dir", "mc", "admin", *command.split(), env=server | {"MC_UPDATE": "off"})
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", user)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-team-secret")
    s3fs.S3FileSystem.clear_instance_cache()
    yield f"{s3_bucket}/team"
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture(params=["s3_prefix", "azure_container"])
def store(request):
    return Folder.at(request.getfixturevalue(request.param))


def rows(seed):
    random = np.random.default_rng(seed)
    group = random.integers(3, size=300)
    return pd.DataFrame({"kind": np.array(list("abc"))[group], "x": 20 * group + random.normal(size=300)})


@pytest.mark.parametrize(("format", "n_files"), [("csv", 1), ("parquet", 1), ("parquet", 3)])
def test_dated_jobs_read_and_write_there(store, format, n_files):
    for day in (1, 2):
        for part in range(n_files):
            getattr(rows([day, part]), f"to_{format}")(data := BytesIO(), index=False)
            store.write(f"in/2027-01-0{day}/{part}.{format}", data.getvalue())
    files = f"0.{format}" if n_files == 1 else ""
    job = {"input": f"{store}/in/{{date}}/{files}", "output": f"{store}/out/{{date}}", "n_clusters": 3}
    first, second = run_job(job, "2027-01-01"), run_job(job, "2027-01-02")
    assert (second["rows"], second["previous"]) == (300 * n_files, f"{store}/out/2027-01-01")
    assert run_job(job, "2027-01-01") == first
    again = run_job(job | {"n_clusters": 2, "overwrite": True}, "2027-01-02")
    output = store / "out/2027-01-02"
    assert set(output.sizes()) == {*again["files"], ".daskcluster/manifest.json"}
    read = getattr(pd, f"read_{format}")
    labels = pd.concat(read(BytesIO(output.read(name))) for name in output.sizes(f"labels.{format}"))
    assert labels.cluster.tolist() == load_model(str(output)).predict(labels[["x"]]).tolist()


def test_the_keys_are_good_for_nothing_else(s3_prefix, s3_bucket):
    with pytest.raises(InputError, match="permission denied"):
        Folder.at(s3_bucket).write("other/file", b"")


def test_models_are_saved_from_many_threads(store):
    model = KMeans(3, random_state=0).fit(rows(0)[["x"]])
    urls = [f"{store}/models/{i % 8}.npz" for i in range(64)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(model.save, sorted(urls)))
    assert all((load_model(url).cluster_centers_ == model.cluster_centers_).all() for url in urls[:8])


def test_one_of_many_creates_a_file(store):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda i: store.create("lease", bytes([i])), range(8)))
    assert (sum(won), store.read("lease")) == (1, bytes([won.index(True)]))


@pytest.mark.parametrize("size", [10, 60 * 2**20], ids=["one request", "several"])
def test_an_upload_that_fails_leaves_the_old_file(store, size):
    store.write("file", b"old")
    with pytest.raises(KeyError), atomic_write(store.fs, store.locate("file")) as file:
        file.write(bytes(size))
        raise KeyError
    del file
    assert store.read("file") == b"old"


def test_failures_of_azure_have_their_exit_codes(azure_container, azure_connection, programs, tmp_path):
    rows(0).to_csv(tmp_path / "rows.csv")
    fit = ("daskcluster", "fit", tmp_path / "rows.csv", "-k", "3", "-o")
    wrong = {"AZURE_STORAGE_CONNECTION_STRING": azure_connection.replace("AccountKey=", "AccountKey=AAAA")}
    assert "permission denied" in programs.run(*fit, f"{azure_container}/out", env=wrong, exit_code=2)
    assert "no such file" in programs.run(*fit, f"{azure_container}-mistyped/out", exit_code=2)


@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_a_lake_table_there(store, format, tmp_path):
    import deltalake
    from pyiceberg.catalog.sql import SqlCatalog

    old, new = (pa.Table.from_pandas(rows(seed)[:size]) for seed, size in ((0, 300), (1, 200)))
    if format == "delta":
        for each in (old, new):
            deltalake.write_deltalake(tmp_path / "table", each, mode="overwrite", partition_by=["kind"])
    else:
        catalog = SqlCatalog("lake", uri="sqlite://")
        catalog.create_namespace("shop")
        table = catalog.create_table("shop.people", old.schema, str(tmp_path / "table"))
        table.append(old)
        table.overwrite(new)
    local = Folder.at(tmp_path / "table")
    for name in local.sizes():
        store.write(f"table/{name}", local.read(name))
    local.remove_all()
    assert run_job({"input": f"{store}/table", "output": tmp_path / "out", "n_clusters": 3})["rows"] == 200
