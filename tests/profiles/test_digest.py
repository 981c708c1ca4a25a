import pickle
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import kstest

from daskcluster.profiles.digest import FARTHEST, SAMPLE_CELLS, SAMPLE_ROWS, Digest, make_digest
from daskcluster.profiles.space import Space
from daskcluster.profiles.table import cluster_table


def digest_of(values, centers, cuts=(), weights=None, metric="euclidean"):
    distances = cdist(values, centers, metric)
    labels, distances = distances.argmin(axis=1).astype(np.int32), distances.min(axis=1)
    names = pa.array(np.arange(len(values)) + 10**6).cast(pa.string())
    rows = pa.table({"number": np.arange(len(values)), "name": names.dictionary_encode()})
    parts = [
        make_digest(
            values[a:b],
            labels[a:b],
            distances[a:b],
            np.arange(a, b),
            centers=centers,
            metric=metric,
            weights=None if weights is None else weights[a:b],
            rows=rows[a:b],
        )
        for a, b in pairwise([0, *sorted(cuts), len(values)])
    ]
    return reduce(Digest.merge, parts), pd.DataFrame({"label": labels, "distance": distances})


@given(st.integers(0, 99), st.integers(1, 6), st.lists(st.integers(0, 200), max_size=5), st.booleans())
def test_any_parts_give_the_figures_and_rows_that_pandas_finds(seed, k, cuts, weighted):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 5, (200, 2)).astype(np.float32)  # A grid, for tied distances.
    centers = rng.permutation(np.unique(values, axis=0))[:k].astype(np.float64)
    weights = rng.integers(1, 4, 200) if weighted else np.ones(200, int)
    digest, rows = digest_of(values, centers, cuts, weights.astype(float) if weighted else None)

    repeated = rows.loc[rows.index.repeat(weights)]
    groups = pd.DataFrame(values[repeated.index], dtype=float).groupby(repeated.label.to_numpy())
    np.testing.assert_array_equal(digest.sizes, rows.groupby("label").size())
    np.testing.assert_allclose(digest.means, groups.mean(), atol=1e-12)
    np.testing.assert_allclose(digest.moments.variances, groups.var(ddof=0).sum(axis=1), atol=1e-12)
    np.testing.assert_allclose(digest.moments.within, digest.weight_shares @ groups.var(ddof=0), atol=1e-12)
    np.testing.assert_allclose(digest.spreads**2, (repeated.distance**2).groupby(repeated.label).mean())
    typical = rows.sort_values("distance", kind="stable").groupby("label").head(3)
    assert digest.typical.cells["number"].to_pylist() == sorted(typical.index)
    assert digest.farthest.cells["number"].to_pylist() == sorted(rows.nlargest(FARTHEST, "distance").index)


def test_the_sample_is_uniform_and_the_same_whatever_the_parts():
    values = np.random.default_rng(0).normal(size=(70_000, 2))
    whole, split = (digest_of(values, values[:3], cuts)[0].sample for cuts in [(), (5, 5, 30_000, 31_000)])
    np.testing.assert_array_equal(whole.numbers, split.numbers)
    np.testing.assert_array_equal(split.cells, values[split.numbers])
    assert len(whole.numbers) == SAMPLE_ROWS
    assert kstest(whole.numbers / len(values), "uniform").pvalue > 0.01
    assert np.bincount(whole.numbers % 7).min() > 0.95 * SAMPLE_ROWS / 7


def test_the_size_does_not_grow_with_the_rows_and_wide_rows_get_a_smaller_sample():
    rng = np.random.default_rng(0)
    small, large = (pickle.dumps(digest_of(rng.random((n, 2)), np.eye(2))[0]) for n in (30_000, 300_000))
    assert len(small) == len(large)
    wide = digest_of(rng.random((1500, 2000)), rng.random((2, 2000)))[0]
    assert wide.sample.cells.size <= SAMPLE_CELLS + 2000


def test_more_clusters_than_a_byte_counts():
    values = np.arange(600.0)[:, None]
    np.testing.assert_array_equal(digest_of(values, values[::2] + 0.25)[0].means, values[::2] + 0.5)


def test_variances_keep_their_digits_far_from_the_origin():
    values = 1e9 + np.random.default_rng(0).normal(size=(1000, 1))
    assert digest_of(values, values[:1])[0].moments.variances[0] == pytest.approx(values.var())


def test_a_cluster_without_rows_stays_at_its_center():
    digest, _ = digest_of(np.ones((4, 1)), np.array([[0.0], [9]]))
    assert (digest.means.tolist(), digest.spreads.tolist()) == ([[1], [9]], [1, 0])


def test_cosine_errors_are_not_squared():
    values = np.random.default_rng(0).normal(size=(50, 3))
    digest, rows = digest_of(values, np.eye(3), metric="cosine")
    assert digest.inertia == pytest.approx(rows.distance.sum())
    np.testing.assert_allclose(digest.spreads, rows.groupby("label").distance.mean())


def test_the_table_is_by_id_in_the_inputs_units_and_keeps_a_feature_named_size():
    digest, _ = digest_of(np.array([[0.0], [2], [1], [10]]), np.array([[1.0], [10]]))
    table = cluster_table(digest, Space(("size",), np.array([100]), np.array([2])), [7, 3])
    assert {name: column.tolist() for name, column in table.items()} == {
        "cluster": [3, 7],
        "size_2": [1, 3],
        "share": [0.25, 0.75],
        "spread": [0, pytest.approx((2 / 3) ** 0.5)],
        "size": [120, 102],
    }
