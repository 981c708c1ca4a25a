import datetime

import pytest

from daskcluster.errors import InputError
from daskcluster.jobs.job_file import load_job, parse_date
from daskcluster.pipeline.recipe import FitOptions
from daskcluster.redaction import redact

BASE = "input: in.csv\noutput: out\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **overrides):
        (tmp_path / "job.yaml").write_bytes(text.encode(encoding))
        return load_job(tmp_path / "job.yaml", "job file", overrides)

    return load


def test_relative_paths_start_at_the_job_file(load, tmp_path):
    job = load("input: [a.csv, 's3://shop/{date}/*.parquet']\noutput: ../out/{date}\nprevious: /old\n")
    assert job.input == (str(tmp_path / "a.csv"), "s3://shop/{date}/*.parquet")
    assert (job.output, job.previous) == (str(tmp_path.parent / "out/{date}"), "/old")


def test_a_file_a_dict_and_typed_options_give_one_job(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {"input": "in.csv", "output": tmp_path / "out"}
    from_file = load(BASE + "n_clusters: 5\nexclude: [a, b]\ntol: 1e-3\nna_values: -200\noverwrite: yes\n")
    typed = {"n_clusters": "5", "exclude": "a, b", "tol": "0.001", "na_values": "-200", "overwrite": True}
    python = {"n_clusters": 5, "exclude": ["a", "b"], "tol": 0.001, "na_values": [-200], "overwrite": True}
    assert from_file == load_job(paths | typed, "job file") == load_job(paths | python, "job file")


def test_text_is_kept_as_typed(load, tmp_path):
    job = load("input: in.csv\noutput: 007\ncolumns: [no, 1.10, 2027-01-02, null]\nscale: None\nseed: 010\n")
    assert job.given["columns"] == ("no", "1.10", "2027-01-02", "null")
    assert (job.output, job.given["scale"], job.given["seed"]) == (str(tmp_path / "007"), "none", 10)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_editors(load, encoding):
    assert load((BASE + "exclude: größe\n").replace("\n", "\r\n"), encoding).given["exclude"] == ("größe",)


@pytest.mark.parametrize(
    ("k", "expected"), [("auto", range(2, 13)), ("2..30", range(2, 31)), ("4..4", None), ("4", None)]
)
def test_ranges_of_k(load, k, expected):
    assert FitOptions.among(load(BASE + f"n_clusters: {k}\n").given).k_range == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "n_cluster: 3", "n_cluster is not an option. Did you mean n_clusters"),
        (BASE + "k: 3", "Did you mean n_clusters"),
        (BASE + "max-iter: 3", "Did you mean max_iter"),
        (BASE + "n_clusters: 2.5", "n_clusters is '2.5'"),
        (BASE + "n_clusters: 9..3", "rising range"),
        (BASE + "algorithm: dbscan", "algorithm is 'dbscan', but it must be one of auto"),
        (BASE + "tol: nan", "tol is 'nan'"),
        (BASE + "overwrite: maybe", "true or false"),
        (BASE + "columns: {a: b}", "no settings or lists"),
        (BASE + "columns: ''", "names of the columns"),
        (BASE + "seed: 1\nseed: 2", "line 4.*seed is set twice"),
        (BASE + "workers: 2\nscheduler: tcp://127.0.0.1:1", "give one of them"),
        (BASE + "memory_limit: 1GB", "set workers too"),
        (BASE + "workers: 1\nmemory_limit: 4", "300MB or more"),
        (BASE + "model: m\nn_clusters: 3", "n_clusters has no effect"),
        ("input: a.csv", "output is not set"),
        ("input: a.csv\noutput: {date}", "quotes"),
        ("input: {date}/a.csv\noutput: out", "quotes"),
        ("input: a.csv\noutput: out/{{ date }}", "spelled {date}"),
        ("input: a.csv\noutput: out/{date:%Y}", "spelled {date}"),
        (BASE + "seed: !!python/object/apply:int ['3']", "line 3 is not valid"),
        ("", "must hold settings"),
        ("\0", "not YAML text"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


def test_an_override_replaces_the_place_to_run(load):
    job = load(BASE + "workers: 2\nmemory_limit: 1GB", scheduler="tcp://127.0.0.1:1", overwrite=None)
    assert (job.workers, job.memory_limit, job.scheduler) == (None, None, "tcp://127.0.0.1:1")


def test_dates():
    assert parse_date("20270102") == parse_date(datetime.datetime(2027, 1, 2, 23)) == "2027-01-02"
    with pytest.raises(InputError, match="2027-01-31"):
        parse_date("01/02/2027")


@pytest.mark.parametrize(
    "text",
    [
        BASE + "password: hunter2",
        BASE + "previous: s3://me:hunter2/x@b/a",
        "input: 's3://me:hunter2@b/a\noutput: o",
        BASE + "seed: s3://me:hunter2@b",
    ],
)
def test_a_message_does_not_quote_a_password(load, text):
    with pytest.raises(InputError) as caught:
        load(text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://key:se/cr@t@shop/a.csv", "s3://***@shop/a.csv"),
        ("zip://a.csv::sftp://token@host/a.zip", "zip://a.csv::sftp://***@host/a.zip"),
        ("see https://host/a.csv?sig=abc&x=1 now", "see https://host/a.csv?*** now"),
        ("abfs://c/a.csv?sig=X", "abfs://c/a.csv?***"),
        ("ftp://me:pa/ss@h/a.csv", "ftp://***@h/a.csv"),
        ("ftp://me:it's mine@h/a.csv", "ftp://***@h/a.csv"),
        ("https://h/my file.csv?token", "https://h/my file.csv?***"),
        ("host=db password='it\\'s mine' port=1", "host=db password=*** port=1"),
        ("s3://shop/part-?.csv", "s3://shop/part-?.csv"),
        ("s3://shop/me@home/a.csv", "s3://shop/me@home/a.csv"),
    ],
)
def test_redaction(url, shown):
    assert redact(url) == shown
