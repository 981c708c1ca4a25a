"""A result as the basis of a later run: its options, its model and its drift."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from daskcluster import DriftError, InputError, fit_table, load_model, run_job
from daskcluster.storage.model_file import unpacked


@pytest.fixture
def people(job):
    return pd.read_csv(job["input"])


@pytest.fixture
def predict(job, tmp_path):
    def predict(frame, **options):
        frame.to_csv(tmp_path / "new.csv", index=False)
        paths = {"model": job["output"], "input": tmp_path / "new.csv", "output": tmp_path / "new"}
        return run_job(paths | {"overwrite": True} | options)

    return predict


def test_every_feature_and_method_option_is_passed_on(job, tmp_path):
    options = {"algorithm": "balanced", "size_min": 120, "scale": "robust", "seed": 4, "na_values": ["-1"]}
    first = run_job(job | options)
    for step in ("second", "third"):
        following = {
            "input": job["input"],
            "previous": first["settings"]["output"],
            "output": tmp_path / step,
        }
        first = run_job(following)
        assert first["settings"].items() >= options.items()
        assert min(first["sizes"].values()) >= 120
        assert run_job(following) == run_job(following | {"size_min": 120}) == first
    with pytest.raises(InputError, match="algorithm was balanced"):
        run_job(following | {"algorithm": "auto"})


def test_an_option_given_anew_replaces_those_that_it_contradicts(people):
    first = fit_table(people, algorithm="agglomerative", linkage="average", distance_threshold=1.5)
    assert fit_table(people, previous=first).summary["settings"]["distance_threshold"] == 1.5
    assert fit_table(people, 5, previous=first).summary["n_clusters"] == 5
    assert "linkage" not in fit_table(people, previous=first, algorithm="lloyd").summary["settings"]


def test_missing_values_and_lost_rows_are_drift(job, people, predict):
    run_job(job)
    assert not predict(people[:300])["drift"]["detected"]
    assert not predict(people.assign(x=people.x.mask(people.index < 3)))["drift"]["detected"]
    with pytest.raises(DriftError, match="40 rows, against 400"):
        predict(people[:40], fail_on_drift=True)
    for share in (0.2, 1):
        with pytest.raises(DriftError, match=f"'x' is missing in {share:.0%}"):
            predict(people.assign(x=people.x.mask(people.index < 400 * share)), fail_on_drift=True)


@pytest.mark.parametrize("value", [None, "small"])
def test_a_constant_feature_is_no_trait(job, people, predict, value):
    run_job(job | {"columns": ["x", "y", "group"]})
    clusters = predict(people.assign(group=value)[people.group != "wide"])["clusters"]
    assert not any("group" in cluster["traits"] for cluster in clusters)
    assert [cluster["traits"] for cluster in clusters if not cluster["size"]] == ["no rows"]


def test_cosine_centers_give_the_labels(tmp_path, blobs):
    np.save(tmp_path / "rows.npy", X := blobs(500) * np.random.default_rng(0).lognormal(size=(500, 1)))
    result = fit_table(tmp_path / "rows.npy", 6, metric="cosine", output=tmp_path / "out")
    model = load_model(tmp_path / "out")
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    np.testing.assert_array_equal(
        model.cluster_ids_[(X @ model.cluster_centers_.T).argmax(axis=1)], result.labels
    )


def test_the_model_file_holds_arrays_in_the_order_of_the_ids(blobs):
    model = fit_table(blobs(1000, 64), 50).model
    data = model.to_bytes()
    assert zipfile.ZipFile(io.BytesIO(data)).getinfo("json.npy").file_size < 8000
    with unpacked(data, "the model") as record:
        np.testing.assert_array_equal(record["baseline"]["ids"], np.arange(50))
        np.testing.assert_array_equal(record["centers"], model.cluster_centers_)


@pytest.mark.parametrize("seed", range(4))
def test_a_row_midway_between_centers_keeps_its_label_through_saving(tmp_path, seed):
    result = fit_table(pd.DataFrame({"x": [-2.0, 2.0, 2.0, 6.0, 6.0, 6.0]}), 3, scale="none", seed=seed)
    result.save(tmp_path)
    midway = pd.DataFrame({"x": [0.0, 4.0]})
    np.testing.assert_array_equal(load_model(tmp_path).predict(midway), result.predict(midway))
