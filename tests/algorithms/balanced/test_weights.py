import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from daskcluster import InputError
from daskcluster.algorithms.balanced.fit import fit_balanced
from daskcluster.algorithms.balanced.loads import whole_rows
from daskcluster.algorithms.balanced.settings import BalancedSettings
from daskcluster.engine.blocks import as_block
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.rows import open_rows
from daskcluster.kernels.transport import cheapest, transport


def fit(X, weights, k, metric="euclidean", **options):
    options = {"balance": "weight", "init": "k-means++", "n_init": 1, "max_iter": 5} | options
    with open_rows(as_source(X, weights), metric) as rows:
        result = fit_balanced(rows, BalancedSettings(k, **options))
    labels = result.predict(np.asarray(X), 0)
    np.testing.assert_array_equal(result.sizes, np.bincount(labels, minlength=k))
    np.testing.assert_allclose(result.weights, np.bincount(labels, weights, k), atol=1e-9)
    return result, labels


@given(st.integers(0, 9999))
def test_rounding_changes_no_load_by_a_whole_row(seed):
    random = np.random.default_rng(seed)
    table = random.integers(1, 30, (25, 6)) * (random.random((25, 6)) < 0.4)
    shares = {i: {j: int(x) for j, x in enumerate(row) if x} for i, row in enumerate(table) if row.any()}
    labels = whole_rows(shares)
    assert labels.keys() == shares.keys() and all(table[row, label] for row, label in labels.items())
    loads = np.bincount(list(labels.values()), table.sum(axis=1)[list(labels)], 6)
    assert np.abs(loads - table.sum(axis=0)).max() < table.sum(axis=1).max()


@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from([0.1, 1, 4]), st.booleans(), st.booleans())
@settings(max_examples=25)
def test_sums_are_within_one_row_of_the_bounds(blobs, seed, k, skew, loose, ties):
    random, X = np.random.default_rng(seed), blobs(400, 2, seed=seed)
    weights = random.lognormal(0, skew, 400) * (random.random(400) < 0.9)
    least, most = np.array([0.8, 1.1] if loose else [1, 1]) * weights.sum() / k
    bounds = {"size_min": least, "size_max": most} if loose else {}
    result, _ = fit((X / 4).round() if ties else X, weights, k, **bounds)
    assert least - weights.max() < result.weights.min() <= result.weights.max() < most + weights.max()
    assert loose or result.sizes.all()


def test_the_assignment_costs_about_what_the_linear_programs_does(blobs, squares):
    X, weights = blobs(300, 2), np.random.default_rng(0).uniform(1, 3, 300)
    result, _ = fit(X, weights, 4)
    costs = squares(X, result.model.centers) * weights[:, None]
    constraints = np.vstack([np.kron(np.eye(300), np.ones(4)), np.kron(weights, np.eye(4))])
    best = linprog(costs.ravel(), A_eq=constraints, b_eq=[1] * 300 + [weights.sum() / 4] * 4).fun
    assert result.inertia == pytest.approx(best, rel=0.03)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_more_rows_than_are_gathered_in_any_chunking(blobs, monkeypatch, metric):
    monkeypatch.setattr("daskcluster.engine.blocks.making._JOINED_BYTES", 0)
    X, weights = blobs(30_000), np.random.default_rng(0).lognormal(size=30_000)
    result, labels = fit(X, weights, 5, metric, sample_size=2000)
    assert np.abs(result.weights - weights.sum() / 5).max() < weights.max()
    _, chunked = fit(da.from_array(X, chunks=(7000, 3)), weights, 5, metric, sample_size=2000)
    np.testing.assert_array_equal(chunked, labels)


def test_a_row_heavier_than_a_share_leaves_no_cluster_empty(blobs):
    result, _ = fit(blobs(301), np.append(np.ones(300), 1e6), 4)
    assert 0 < result.sizes.min() <= result.sizes.max() < 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size_min": 20.5}, "size_min is 20.5, but 3 clusters share a sum of 45; set it to 15 or less"),
        ({"size_max": 3}, "15 or more"),
        ({"size_max": 40.5, "balance": "rows"}, "a whole number of rows"),
    ],
)
def test_impossible_bounds_are_refused(blobs, options, message):
    with pytest.raises(InputError, match=message):
        fit(blobs(90), np.full(90, 0.5), 3, **options)


def test_a_row_split_three_ways_does_not_move_in_slivers():
    # A few rows of very unequal mass must each be shared among several clusters.
    for seed in range(40):
        random = np.random.default_rng(seed)
        X, masses = random.normal(size=(12, 2)), random.integers(1, 2**40, 12) >> random.integers(36, size=12)
        costs = as_block(X).costs(random.normal(size=(6, 2)), np.zeros(12))
        labels = cheapest(costs, np.zeros(6))[0]
        order, total = np.argsort(labels, kind="stable"), int(masses.sum())
        sizes = np.bincount(labels, masses, 6).astype(np.int64)
        costs, bounds = as_block(X[order]).costs(costs.centers, costs.tilts), (total // 6, total // 6 + 1)
        flow = transport(costs, np.zeros(6), labels[order], np.zeros(12), masses[order], sizes, bounds)
        assert not flow.excess.any() and len(flow.pieces) < 300
