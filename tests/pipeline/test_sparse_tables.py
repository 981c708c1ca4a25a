"""Documents, sparse matrices and many categories, from a table to its labels."""

import sqlite3

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from daskcluster import fit_table, load_model
from daskcluster.errors import InputError

TOPICS = [
    "wine grape cellar barrel vintage cork vineyard bottle",
    "engine wheel brake clutch diesel tyre gear piston",
    "violin chord melody tempo sonata cello rhythm choir",
]


def documents(seed=0, n=150):
    rng = np.random.default_rng(seed)
    topic = rng.integers(3, size=n)
    body = [
        "The {} and {} of {}, with {}.".format(*rng.choice(TOPICS[t].split(), 4, replace=False))
        for t in topic
    ]
    return pd.DataFrame({"body": body, "topic": topic})


@pytest.fixture(scope="module")
def result():
    return fit_table(documents(), text="body", n_clusters=3)


def test_topics_are_found_stored_and_predicted(result, tmp_path):
    assert adjusted_rand_score(documents().topic, result.labels) == 1
    assert result.summary["settings"]["metric"] == "cosine"
    result.save(tmp_path / "topics")
    model = load_model(tmp_path / "topics")
    wine = result.labels[documents().topic == 0].iloc[0]
    new = pd.DataFrame({"Body": ["A VINTAGE zeppelin", None, "zeppelin", ""]})
    assert model.predict(new).tolist() == [wine, -1, -1, -1]
    assert model.predict(["cork", None]).tolist() == [wine, -1]
    assert model.predict(pd.DataFrame({"body": [np.nan]})).tolist() == [-1]
    assert model.predict(dd.from_pandas(new, 2)).compute().tolist() == [wine, -1, -1, -1]


@pytest.mark.parametrize(
    "options",
    [{"n_clusters": "2..5"}, *({"algorithm": each} for each in ("agglomerative", "divisive", "balanced"))],
    ids=str,
)
def test_other_methods(options):
    found = fit_table(documents(), text="body", **{"n_clusters": 3, **options})
    assert adjusted_rand_score(documents().topic, found.labels) > 0.7


def test_ids_follow_topics_into_another_vocabulary(result):
    later = documents(1)
    later["body"] = later.body.str.replace("cork", "amphora")
    following = fit_table(later, previous=result)
    assert "amphora" in following.model.features.names
    assert following.labels.tolist() == result.predict(later).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": ["topic"]}, "words alone, so include does not apply"),
        ({"scale": "robust"}, "scale does not apply"),
        ({"algorithm": "gaussian-mixture"}, "cannot take the thousands of sparse features"),
    ],
)
def test_what_cannot_go_with_text(options, message):
    with pytest.raises(InputError, match=message):
        fit_table(documents(), **{"text": "body", **options})


def test_text_has_no_query(result):
    with pytest.raises(InputError, match="SQL cannot split documents"):
        result.model.to_sql("notes")


def test_a_sparse_matrix_in_a_file_or_in_memory(tmp_path):
    rng = np.random.default_rng(0)
    group = np.arange(120) % 3
    columns = group[:, None] * 700 + rng.integers(8, size=(120, 6))
    matrix = sparse.coo_array((np.ones(720), (np.arange(720) // 6, columns.ravel())), (120, 4000))
    sparse.save_npz(tmp_path / "x.npz", matrix)
    found = fit_table(matrix, n_clusters=3)
    assert adjusted_rand_score(group, found.labels) == 1
    assert fit_table(tmp_path / "x.npz", n_clusters=3).predict(matrix).tolist() == list(found.labels)


def test_many_categories_and_namibia_give_the_same_labels_in_sql():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": [f"s{i % 520}" for i in range(1100)], "x": rng.normal(size=1100)})
    frame["country"] = rng.choice(["NA", "ZA", None], 1100)
    frame.loc[0, "shop"] = None
    found = fit_table(frame, include=["shop", "country"], n_clusters=3, importance={"country": 4})
    assert found.model.features.sparse
    assert found.labels[frame.country == "NA"].nunique() == 1
    frame.to_sql("t", database := sqlite3.connect(":memory:"), index=False)
    rows = pd.read_sql(found.model.to_sql("t", "sqlite"), database)
    database.close()
    assert rows.cluster.tolist() == found.labels.tolist()
