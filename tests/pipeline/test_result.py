import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from daskcluster import InputError, load_model, run_job


def test_the_files_of_a_result_agree_with_pandas(job):
    summary = run_job(job)
    out = job["output"]
    assert summary == json.loads((out / "summary.json").read_text())
    files = {"labels.csv", "clusters.csv", "model.npz", "report.html", "summary.json"}
    assert {path.name for path in out.iterdir() if path.is_file()} == set(summary["files"]) == files

    labels, people = pd.read_csv(out / "labels.csv"), pd.read_csv(job["input"])
    pd.testing.assert_frame_equal(labels[people.columns], people)
    assert labels.groupby("group").cluster.agg(set).to_dict() == {"small": {0}, "tall": {1}, "wide": {2}}
    clusters = pd.read_csv(out / "clusters.csv", index_col="cluster")
    np.testing.assert_allclose(clusters[["x", "y"]], labels.groupby("cluster")[["x", "y"]].mean())
    assert summary["sizes"] == {str(id): size for id, size in labels.cluster.value_counts().items()}

    scaled = (people[["x", "y"]] - people[["x", "y"]].mean()) / people[["x", "y"]].std(ddof=0)
    squares = ((scaled - scaled.groupby(labels.cluster).transform("mean")) ** 2).sum(axis=1)
    np.testing.assert_allclose(labels.distance**2, squares, rtol=1e-6)
    assert (summary["inertia"], summary["distortion"]) == pytest.approx((squares.sum(), squares.mean()))
    assert (summary["rows"], summary["features"], summary["n_clusters"]) == (400, ["x", "y"], 3)


@pytest.mark.parametrize(
    "settings",
    [
        {"algorithm": "lloyd", "init": "k-means||", "n_init": 2, "max_iter": 50, "tol": 0, "empty": "drop"},
        {"algorithm": "macqueen", "scale": "robust"},
        {"algorithm": "hartigan-wong", "sample_size": 200},
        {"algorithm": "balanced", "size_min": 50, "n_clusters": "auto"},
        {"algorithm": "agglomerative", "linkage": "average", "summary_size": 50},
        {"algorithm": "agglomerative", "n_clusters": None, "distance_threshold": 10},
        {"algorithm": "divisive", "n_clusters": "2..6"},
        {"n_clusters": None},
        {"metric": "cosine", "format": "parquet"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_every_method_finds_the_groups_and_can_be_followed(job, settings, tmp_path):
    job |= settings
    summary = run_job(job)
    read = pd.read_parquet if "format" in settings else pd.read_csv
    labels = read(job["output"] / summary["labels"]["file"])
    assert adjusted_rand_score(labels.group, labels.cluster) > (0.7 if "metric" in settings else 0.98)
    assert (load_model(job["output"]).predict(labels) == labels.cluster).all()

    following = run_job(job | {"previous": job["output"], "output": tmp_path / "next"})
    assert list(following["sizes"]) == ["0", "1", "2"]
    assert not following["drift"]["detected"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"linkage": "ward"}, "linkage does not apply to the algorithm auto.*agglomerative"),
        ({"algorithm": "lloyd", "size_min": 3}, "size_min does not apply.*balanced"),
        ({"algorithm": "agglomerative", "empty": "drop"}, "empty does not apply"),
        ({"algorithm": "macqueen", "max_iter": 5}, "max_iter does not apply"),
        ({"algorithm": "divisive", "linkage": "single"}, "linkage"),
        ({"algorithm": "agglomerative", "distance_threshold": 2}, "give only one"),
        ({"algorithm": "agglomerative", "metric": "cosine"}, "Ward"),
        ({"algorithm": "balanced", "n_clusters": "2..5", "size_max": 10}, "size_max is 10"),
        ({"n_clusters": "2..1000000000"}, "values of k"),
        ({"n_clusters": 401}, "400 rows"),
        ({"keep": "grop"}, "group"),
        ({"input": "absent.csv"}, "absent.csv"),
        ({"previous": "absent"}, "previous is .*absent, which holds no complete result"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(job, settings, message):
    with pytest.raises(InputError, match=message):
        run_job(job | settings)
    assert not job["output"].exists()


def test_weights_and_rows_left_out(job):
    people = pd.read_csv(job["input"]).assign(visits=lambda frame: 1 + frame.index % 3)
    people.loc[5, "x"] = None
    people.to_csv(job["input"], index=False)
    summary = run_job(job | {"weight_column": "visits", "missing": "drop"})
    labels = pd.read_csv(job["output"] / "labels.csv")
    assert (summary["rows"], summary["rows_labelled"]) == (400, 399)
    used = labels.dropna()
    assert summary["distortion"] == pytest.approx(np.average(used.distance**2, weights=used.visits))
    assert (load_model(job["output"]).predict(people) == labels.cluster.fillna(-1)).all()


def test_predict_and_the_loaded_model_label_raw_rows_alike(job, tmp_path, write_people):
    run_job(job)
    new = write_people(tmp_path / "new.csv", seed=1)
    summary = run_job({"model": job["output"], "input": tmp_path / "new.csv", "output": tmp_path / "new"})
    assert summary["files"] == ["labels.csv", "summary.json"]
    expected = new.group.map({"small": 0, "tall": 1, "wide": 2})
    assert (pd.read_csv(tmp_path / "new/labels.csv").cluster == expected).all()

    model, shuffled = load_model(job["output"]), new[["y", "group", "x"]].set_axis(new.index + 100)
    assert (model.predict(shuffled) == expected).all()
    lazy = model.predict(dd.from_pandas(shuffled, npartitions=3)).compute()
    assert lazy.to_dict() == expected.set_axis(shuffled.index).to_dict()
    assert len(model.predict(shuffled[:0])) == 0
    np.testing.assert_allclose(model.cluster_centers_[:, 0], [0, 0, 8000], atol=400)
    with pytest.raises(InputError, match="'y'"):
        model.predict(new[["x"]])
    with pytest.raises(InputError, match="no column names"):
        model.predict(new[["y", "x"]].to_numpy())


def test_a_model_of_vectors_takes_arrays(slow_job):
    run_job(slow_job)
    labels = pd.read_parquet(f"{slow_job['output']}/labels.parquet").cluster
    assert (load_model(slow_job["output"]).predict(np.load(slow_job["input"])) == labels).all()


def test_a_damaged_model_is_named(job):
    run_job(job)
    model = job["output"] / "model.npz"
    model.write_bytes(model.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"model\.npz.*damaged"):
        load_model(job["output"])


def test_a_header_that_is_a_formula_stays_text(job):
    pd.read_csv(job["input"]).rename(columns={"x": "=1+1"}).to_csv(job["input"], index=False)
    run_job(job)
    assert "'=1+1" in pd.read_csv(job["output"] / "clusters.csv").columns
