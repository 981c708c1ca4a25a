import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler

from daskcluster import InputError, fit_table, load_model, run_job

MIXTURE = {"algorithm": "gaussian-mixture"}


@pytest.mark.parametrize("covariance", ["full", "tied"])
def test_a_job_is_stored_and_followed(job, covariance, tmp_path):
    people = pd.read_csv(job["input"])
    run_job(job | MIXTURE | {"covariance": covariance})
    labels = pd.read_csv(job["output"] / "labels.csv").cluster
    assert adjusted_rand_score(people.group, labels) > 0.99
    np.testing.assert_array_equal(load_model(job["output"]).predict(people), labels)

    run_job({"input": job["input"], "output": tmp_path / "next", "previous": job["output"], "seed": 5})
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "next/labels.csv").cluster, labels)
    assert load_model(tmp_path / "next").model.covariance == covariance


def test_cosine_is_refused(job):
    with pytest.raises(InputError, match="not defined for the metric cosine"):
        fit_table(job["input"], n_clusters=3, metric="cosine", **MIXTURE)


def test_the_bic_chooses_k_and_labels_have_their_probability(job, write_people):
    people = write_people(job["input"], {"a": (0, 0, 1), "b": (4, 0, 1), "c": (0, 9, 1)}, rows=900)
    run_job(job | MIXTURE | {"n_clusters": "2..5"})
    choice = json.loads((job["output"] / "summary.json").read_text())["choice_of_k"]
    assert choice["best_k"] == 3 == choice["table"]["k"][np.argmin(choice["table"]["bic"])]
    assert "BIC" in (job["output"] / "report.html").read_text()

    points = StandardScaler().fit_transform(people[["x", "y"]])
    theirs = GaussianMixture(3, tol=1e-6, random_state=0).fit(points).predict_proba(points).max(axis=1)
    np.testing.assert_allclose(pd.read_csv(job["output"] / "labels.csv").probability, theirs, atol=0.05)
