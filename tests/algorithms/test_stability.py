import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskcluster.algorithms.methods import METHODS
from daskcluster.algorithms.model import Fit, Model
from daskcluster.algorithms.monitor import SILENT
from daskcluster.algorithms.stability import best_jaccard, cluster_stability
from daskcluster.engine.blocks import as_block
from daskcluster.engine.rows import Rows


def stability(X, k, name="auto", weights=None, sampled=slice(None), **options):
    method, weights = METHODS[name], np.ones(len(X)) if weights is None else weights
    fit = method.fit(Rows.of(as_block(X, weights)), settings := method.configure(options, k), SILENT)
    labels = fit.predict(X, 0)
    return cluster_stability(X[sampled], weights[sampled], labels[sampled], fit, method, settings), labels


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.integers(1, 9)), min_size=1))
def test_jaccard_is_intersection_over_union(rows):
    labels, others, weights = np.array(rows).T
    expected = [
        max(weights[own & (others == j)].sum() / weights[own | (others == j)].sum() for j in range(5))
        if (own := labels == i).any()
        else np.nan
        for i in range(4)
    ]
    np.testing.assert_allclose(best_jaccard(labels, others, weights, 4), expected)


@pytest.mark.parametrize("name", METHODS)
def test_separate_groups_are_stable_under_every_method(name):
    X = np.random.default_rng(0).normal(size=(240, 2)) + 30 * (np.arange(240)[:, None] % 3)
    assert stability(X, 3, name)[0].min() > 0.85


def test_only_the_parts_of_a_round_cloud_are_unstable():
    X = np.random.default_rng(0).normal(size=(3000, 6))
    X[:1000] = 30 + X[:1000] / 10
    found, labels = stability(X, 4, sampled=slice(None, None, 5))
    assert found[labels[0]] == 1 and np.delete(found, labels[0]).max() < 0.7


@pytest.mark.parametrize("options", [{"size_min": 150}, {"balance": "weight", "size_max": 1500}])
def test_size_bounds_shrink_with_the_resample(options):
    X = np.random.default_rng(0).normal(size=(600, 2)) + 30 * (np.arange(600)[:, None] % 3)
    assert stability(X, 3, "balanced", np.full(600, 5.0), slice(200), **options)[0].min() == 1


def test_what_cannot_be_told_is_nan():
    X = np.append(np.arange(99.0), 1e6)[:, None]
    found, labels = stability(X, 2, sampled=slice(99))
    assert np.isnan(found).tolist() == [cluster == labels[-1] for cluster in range(2)]
    wide, method = np.zeros((3000, 700), np.float32), METHODS["auto"]
    fit = Fit(Model(wide[:100]), 0, np.full(100, 30), np.full(100, 30.0))
    found = cluster_stability(
        wide, np.ones(3000), np.arange(3000) % 100, fit, method, method.configure({}, 100)
    )
    assert np.isnan(found).all()
