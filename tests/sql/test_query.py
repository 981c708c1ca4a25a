"""The query gives the labels of `predict`, in real databases."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot

from daskcluster import fit_table, load_model
from daskcluster.errors import InputError
from daskcluster.sql import query
from daskcluster.sql.dialects import Dialect

ODD = 'a "b" `c`; -- $d \\ %s?'
TOWNS = ["O'Fallon", "Zürich", "back\\slash", "two\nlines", "${x}", "ΟΔΟΣ"]


def assert_agrees(model, frame, answer):
    assert list(answer)[: frame.shape[1]] == list(frame)
    labels = model.predict(frame)
    assert answer.iloc[:, frame.shape[1]].fillna(-1).tolist() == labels.tolist()
    values = model.features.transform(pa.Table.from_pandas(frame)).values
    distances = answer.iloc[:, frame.shape[1] + 1].to_numpy(float)
    np.testing.assert_allclose(distances[labels >= 0], model.model.assign(values)[1], rtol=1e-9, atol=1e-12)
    assert np.isnan(distances[labels < 0]).all()


def customers(seed, size=150):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "spend": random.lognormal(3, 2, size),
            ODD: random.normal(size=size),
            "age": random.choice([20, 35, 50, 64, 999], size),
            "wide": 2**62 + random.integers(0, 50, size),
            "member": random.random(size) < 0.3,
            "opted": random.choice(["Yes", "no", "?", "NO "], size),
            "town": random.choice([*TOWNS, "n/a"], size),
            "size": random.choice(["S", "M", "l"], size),
            "shop": random.choice([1.0, 2.5, 10.0], size),
            "lat": random.uniform(-20, -10, size),
            "lon": random.choice([-179, 179], size) + random.random(size),
            "_x1": "kept",
        }
    )
    for name in ["spend", "town", "size", "shop", "lat"]:
        frame.loc[random.random(size) < 0.05, name] = None
    return frame


MIXED = {
    "include": "member,opted,town",
    "ordinal": "size=S<M<L",
    "categorical": "shop",
    "coordinates": "lat,lon",
    "importance": "town=3,opted=2",
    "na_values": "age=999",
}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"missing": "drop", "scale": "robust"},
        {"metric": "cosine"},
        {"algorithm": "balanced"},
        {"algorithm": "agglomerative", "summary_size": 8},
    ],
    ids=str,
)
def test_new_rows_get_the_labels_of_predict(options, label):
    model = fit_table(customers(0), n_clusters=4, **MIXED, **options).model
    new = customers(1)
    new.loc[:3, "town"] = ["elsewhere", "ZÜRICH", " o'fallon\t", "Zu\u0308rich"]
    assert_agrees(model, new, label(model, new, 'my "table"'))


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_a_mixture_gives_its_probability(covariance, label, blobs):
    frame = pd.DataFrame(blobs(100, spread=2), columns=[*"xyz"])
    model = fit_table(frame, n_clusters=3, algorithm="gaussian-mixture", covariance=covariance).model
    frame.loc[0] *= 1000
    assert_agrees(model, frame, answer := label(model, frame))
    values = model.features.transform(pa.Table.from_pandas(frame)).values
    np.testing.assert_allclose(answer.probability, model.model.probabilities(values).max(axis=1), rtol=1e-6)


def test_ties_zeros_and_empty_rows(label):
    model = fit_table(pd.DataFrame({"x": [-2.0, 2.0], "y": [-1.0, 1.0]}), n_clusters=2, metric="cosine").model
    new = pd.DataFrame({"x": [0, 2, np.nan, np.nan], "y": [0, -1, np.nan, 4.0]})
    assert_agrees(model, new, label(model, new))


def test_many_centers(label, blobs):
    frame = pd.DataFrame(blobs(300, 2), columns=["x", "y"])
    model = fit_table(frame, n_clusters=130, algorithm="lloyd").model
    assert_agrees(model, frame, label(model, frame))


def test_vectors(label, blobs):
    frame = pd.DataFrame({"v": [*blobs(40, 3).tolist(), None, [1.0, None, 2.0]]})
    model = fit_table(frame, n_clusters=3).model
    assert_agrees(model, frame, label(model, frame))


def test_numbers_stored_as_text(label):
    frame = pd.DataFrame({"mass": ["5 kg", "7.5 kg", "NA", "9 kg"], "x": ["1.5", "", "30", " 4"]})
    model = fit_table(frame, n_clusters=2).model
    assert_agrees(model, frame, label(model, frame))


def test_a_cell_that_predict_refuses_gets_no_cluster(label):
    frame = pd.DataFrame({"x": [1.0, 2, 9], "size": ["S", "M", "L"]})
    model = fit_table(frame, n_clusters=2, ordinal="size=S<M<L").model
    assert label(model, frame.assign(size=["S", "XXL", "L"])).cluster.isna().tolist() == [False, True, False]


def test_names_outliers_and_a_taken_name(label):
    frame = pd.DataFrame({"x": [1.0, 2, 3, 20, 26], "Distance": "far"})
    model = fit_table(frame, n_clusters=2).model
    answer = label(replace(model, names={0: "Kids' club"}, model=replace(model.model, cutoff=0.2)), frame)
    assert list(answer) == ["x", "Distance", "cluster", "distance_2", "outlier", "cluster_name"]
    assert answer.cluster_name.fillna("").tolist() == ["Kids' club"] * 3 + [""] * 2
    assert answer.outlier.astype(bool).tolist() == [False] * 3 + [True] * 2


@pytest.mark.parametrize("result", ["categories", "followed", "dropped"])
def test_results_of_the_first_release(result, label):
    folder = Path(__file__).parents[1] / "released" / "format1"
    model, frame = load_model(folder / "results" / result), pd.read_csv(folder / "later.csv")
    assert_agrees(model, frame, label(model, frame))


@pytest.mark.parametrize("dialect", get_args(Dialect))
def test_each_dialect_gets_one_select_with_the_names_intact(dialect):
    model = fit_table(customers(0), n_clusters=2, **MIXED).model
    [statement] = sqlglot.parse(model.to_sql('sales."all 2026"', dialect), dialect)
    [table] = statement.find_all(sqlglot.exp.Table)
    assert (statement.key, table.db.lower(), table.name) == ("select", "sales", "all 2026")
    assert ODD in {column.name for column in statement.find_all(sqlglot.exp.Column)}
    assert "back\\slash" in {literal.name for literal in statement.find_all(sqlglot.exp.Literal)}


def test_refusals(monkeypatch):
    model = fit_table(pd.DataFrame({"x": [1.0, 2, 9]}), n_clusters=2).model
    with pytest.raises(InputError, match="one of postgres, sqlite"):
        model.to_sql("t", "oracle")
    with pytest.raises(InputError, match="must be a name"):
        model.to_sql("a..b")
    with pytest.raises(InputError, match="for a variable"):
        model.to_sql("${env}.t", "spark")
    monkeypatch.setattr(query, "MOST_NUMBERS", 1)
    with pytest.raises(InputError, match=r"too large .* 2 numbers"):
        model.to_sql("t")
