"""What the first release stored opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from daskcluster import load_model, run_job
from daskcluster.pipeline.table_model import TableModel

STORED = Path(__file__).parent / "format1"
JOBS = yaml.safe_load((STORED / "jobs.yaml").read_text())
MODELS, FITS = (json.loads((STORED / name).read_text()) for name in ("models.json", "results.json"))
RESULTS = sorted(JOBS.keys() - {"interrupted"})


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def restore_page(name):
    """A stand-in of the right size for the report, which is not stored."""
    sizes = json.loads(Path(f"results/{name}/.daskcluster/manifest.json").read_text())["files"]
    if "report.html" in sizes:
        with open(f"results/{name}/report.html", "wb") as page:
            page.truncate(sizes["report.html"])


def labels_in(folder):
    (file,) = Path(folder).glob("labels.*")
    return (pd.read_csv if file.suffix == ".csv" else pd.read_parquet)(file).cluster.fillna(-1)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_predicts_the_same(name, saved_again):
    X, answers, model = np.load("vectors.npy"), MODELS[name], load_model(f"models/{name}.npz")
    if saved_again:
        model.save("again.npz")
        model = load_model("again.npz")
    rows = pd.DataFrame(X, columns=list("abcde")) if name == "named" else X
    assert (model.predict(rows).tolist(), model.inertia_) == (answers["labels"], answers["inertia"])
    if "finer" in answers:
        assert model.cut(6).predict(X).tolist() == answers["finer"]
    if "continued" in answers:
        np.testing.assert_allclose(model.partial_fit(X[::-1]).cluster_centers_, answers["continued"])


@pytest.mark.parametrize("name", FITS)
def test_a_result_predicts_the_same(name):
    rows = np.load("vectors.npy") if name == "vectors" else pd.read_csv("later.csv").assign(month=4)
    model = load_model(f"results/{name}")
    assert model.predict(rows).tolist() == FITS[name]
    assert TableModel.from_bytes(model.to_bytes(), "a copy").predict(rows).tolist() == FITS[name]


@pytest.mark.parametrize("name", RESULTS)
def test_a_rerun_does_nothing(name, snapshot):
    restore_page(name)
    before = snapshot(Path("results"))
    for overwrite in (False, True):
        run_job(JOBS[name] | {"output": f"results/{name}", "overwrite": overwrite})
    assert snapshot(Path("results")) == before


@pytest.mark.parametrize("name", FITS)
def test_a_result_is_followed_with_its_ids_and_its_preparation(name):
    earlier = json.loads(Path(f"results/{name}/summary.json").read_text())
    summary = run_job({"input": JOBS[name]["input"], "previous": f"results/{name}", "output": "next"})
    assert summary["features"] == earlier["features"]
    assert not summary["drift"]["detected"]
    assert summary["inertia"] == pytest.approx(earlier["inertia"], rel=0.05)
    assert (labels_in("next") == labels_in(f"results/{name}")).mean() > 0.9


def test_a_truncated_result_is_made_again():
    restore_page("lloyd")
    before = labels_in("results/lloyd")
    Path("results/lloyd/labels.parquet").write_text("PAR1")
    run_job(JOBS["lloyd"] | {"output": "results/lloyd"})
    assert labels_in("results/lloyd").equals(before)


def test_a_checkpoint_resumes_to_the_result_of_an_unbroken_run():
    assert run_job(JOBS["interrupted"] | {"output": "results/interrupted"})["resumed"]
    pd.testing.assert_frame_equal(pd.read_csv("results/interrupted/labels.csv"), pd.read_csv("unbroken.csv"))
