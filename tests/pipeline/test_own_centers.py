"""Centers and models that the user brings, and labels regrouped by cluster."""

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster

from daskcluster import InputError, KMeans, fit_table, run_job
from daskcluster.jobs.naming import name_clusters
from daskcluster.tables.labels import partitions


def test_a_fit_starts_from_centers_in_the_inputs_units(job, tmp_path):
    rows = pd.read_csv(job["input"])[["x", "y"]]
    np.save(start := tmp_path / "start.npy", rows[:5])
    job |= {"init": start, "n_clusters": None, "algorithm": "lloyd", "tol": 0}
    scaled = (rows - rows.mean()) / rows.std(ddof=0)
    expected = cluster.KMeans(5, init=scaled[:5], tol=0).fit(scaled)
    assert run_job(job)["inertia"] == pytest.approx(expected.inertia_)
    assert fit_table(rows, previous=job["output"]).summary["start"] == "previous"

    np.save(start, np.ones((5, 3)))
    with pytest.raises(InputError, match="different result"):
        run_job(job)
    with pytest.raises(InputError, match="2 features: 'x', 'y'"):
        run_job(job | {"overwrite": True})


def test_a_job_labels_with_a_saved_estimator(job, tmp_path):
    rows = pd.read_csv(job["input"])[["y", "x"]]
    labelling = {"model": tmp_path / "model.npz", "input": job["input"], "output": job["output"]}
    (model := KMeans(4, random_state=0).fit(rows)).save(labelling["model"])
    assert run_job(labelling) == run_job(labelling)
    np.testing.assert_array_equal(pd.read_csv(job["output"] / "labels.csv").cluster, model.labels_)

    (model := KMeans(3, metric="cosine", random_state=0).fit(rows.to_numpy())).save(labelling["model"])
    with pytest.raises(InputError, match="one column of vectors of 2 numbers"):
        run_job(labelling | {"overwrite": True})
    np.save(tmp_path / "rows.npy", rows)
    run_job(labelling | {"input": tmp_path / "rows.npy", "overwrite": True})
    np.testing.assert_array_equal(pd.read_parquet(job["output"] / "labels.parquet").cluster, model.labels_)


@pytest.mark.parametrize("bucket_bytes", [1, 20_000, 2**26])
def test_each_cluster_gets_one_file_with_its_rows_in_order(tmp_path, blobs, monkeypatch, bucket_bytes):
    monkeypatch.setattr(partitions, "_BUCKET_BYTES", bucket_bytes)
    monkeypatch.setattr("daskcluster.tables.sources.formats.PART_BYTES", 15_000)
    rows = pd.DataFrame(
        {"id": np.arange(900), "vector": [None, *blobs(899)], "kind": pd.Categorical(["a", "b", "c"] * 300)}
    )
    result = fit_table(rows, 7, partition_by_cluster=True, output=(out := tmp_path / "out"))
    name_clusters(str(out), {2: "Two"})
    assert len(list(out.rglob("*.parquet"))) == 1 + 8
    for id, own in rows.groupby(result.labels):
        found = pd.read_parquet(out / f"labels.parquet/cluster={id}")
        assert found.id.tolist() == own.id.tolist()
        assert found.cluster_name.fillna("").eq("Two" * (id == 2)).all()
        if id >= 0:
            np.testing.assert_array_equal(np.stack(found.vector), np.stack(own.vector))
    moves = fit_table(rows, previous=out, key="id").summary["drift"]["moves"]
    assert sum(move["rows"] for move in moves if move["from"] == move["to"]) > 880
