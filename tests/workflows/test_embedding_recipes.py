"""The recipes in workflows/embeddings, run as their docs say."""

import runpy
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from scipy.spatial.distance import cdist, pdist


def recipe(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "workflows" / "embeddings" / f"{name}.py"))


@pytest.fixture
def X(blobs, tmp_path, monkeypatch):
    """1,500 rows, and near copies of the first 300, in texts.parquet."""
    monkeypatch.chdir(tmp_path)
    X = blobs(1500, 32, 12, spread=2)
    X = np.concatenate([X, X[:300] + 1e-4]).astype(np.float32)
    pq.write_table(pa.table({"id": np.arange(len(X)), "embedding": list(X)}), "texts.parquet")
    return X


def test_curating_drops_the_copies_and_evens_out_the_clusters(X):
    main, line = recipe("curate")["main"], "texts.parquet {} --clusters 12 --similarity 0.99"
    assert "300 near-duplicates, 1,500 kept" in CliRunner().invoke(main, line.format("all.parquet")).output
    CliRunner().invoke(main, line.format("some.parquet --size 1200"))
    everything, some = (pq.read_table(name).to_pandas() for name in ("all.parquet", "some.parquet"))
    assert pdist(X[everything.id], "cosine").min() > 0.01
    assert len(some) == 1200
    assert set(some.id) < set(everything.id)
    sizes, taken = np.bincount(everything.cluster), np.bincount(some.cluster)
    assert (taken >= np.minimum(sizes, taken.max() - 1)).all()
    assert "exists already" in CliRunner().invoke(main, line.format("texts.parquet")).output


def test_duplicates_are_those_of_the_naive_rule_in_a_large_cluster():
    X, center = np.random.default_rng(0).normal(size=(2500, 6)), np.eye(6)[:1]
    from_center = cdist(X, center, "cosine")
    expected = ((cdist(X, X, "cosine") < 0.02) & (from_center < from_center.T)).any(axis=1)
    assert expected.any()
    np.testing.assert_array_equal(
        recipe("curate")["duplicates"](X, np.zeros(2500, int), center, 0.98), expected
    )


def test_the_index_finds_its_rows_and_recalls_as_well_as_faiss(X):
    faiss = pytest.importorskip("faiss")
    result = CliRunner().invoke(recipe("ivf_index")["main"], "texts.parquet texts.index --lists 40 --compare")
    found = faiss.read_index("texts.index").search(X[300:1500], 1)[1]
    np.testing.assert_array_equal(found[:, 0], np.arange(300, 1500))
    ours, theirs = (
        [float(cell.split()[0]) for cell in line.split("|")[2:]] for line in result.output.splitlines()[-2:]
    )
    assert ours[-1] == theirs[-1] == 1  # every list is probed
    assert ours[1] > theirs[1] - 0.03
