import math
import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from daskcluster.engine.reduction import merge
from daskcluster.kernels.data import as_data, magnitudes
from daskcluster.kernels.draws import uniforms
from daskcluster.kernels.sums import bins_of, make_grid, sums_of, total_of, touched_sums

sizes = st.floats(1e-12, 1e12)
tables = arrays(
    np.float64, st.tuples(st.integers(2, 80), st.integers(1, 9)), elements=sizes | sizes.map(lambda x: -x)
)


@given(tables, st.integers(0, 2**32))
def test_sums_are_exact_in_any_order_and_any_parts(X, seed):
    random = np.random.default_rng(seed)
    largest, smallest = magnitudes(as_data(X).values)
    grid = make_grid(np.append(largest, 1), np.append(smallest, 1), 53, len(X))
    labels, anchors = random.integers(2, size=len(X)), X[:2]
    whole = sums_of(as_data(X), labels, anchors, grid)
    parts = np.array_split(random.permutation(len(X)), 3)
    np.testing.assert_equal(merge([sums_of(as_data(X[p]), labels[p], anchors, grid) for p in parts]), whole)
    for column in range(X.shape[1]):
        assert math.fsum(whole.limbs[0, :, column]) == math.fsum(X[labels == 0, column])


@given(arrays(np.float64, st.integers(0, 50), elements=st.floats(0, 1e250)))
def test_bins_hold_the_sum(terms):
    assert math.isclose(total_of(bins_of(terms)), math.fsum(terms), rel_tol=1e-15)


@given(tables)
def test_magnitudes(X):
    X = np.tile(X, (5, 1))
    np.testing.assert_equal(magnitudes(as_data(X).values), (np.abs(X).max(axis=0), np.abs(X).min(axis=0)))


def test_draws_are_uniform_and_unrelated_between_seeds():
    a, b = (uniforms(np.arange(100_000), seed) for seed in (0, 1))
    assert np.abs(np.sort(a) - np.linspace(0, 1, len(a))).max() < 0.006
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.015
    assert abs(np.corrcoef(a[1:], a[:-1])[0, 1]) < 0.015


@given(st.floats(-1e50, 1e50).filter(lambda x: abs(x) > 1e-50), st.integers(1, 3000))
def test_the_mean_of_equal_rows_is_their_value(value, count):
    X = np.full((count, 1), value)
    grid = make_grid(np.abs([value, 1]), np.abs([value, 1]), 53, count)
    assert sums_of(as_data(X), np.zeros(count), X[:1], grid).means(X[:1] * 0) == value


def test_sums_of_touched_clusters_are_small_and_add_up_to_those_of_all():
    random = np.random.default_rng(0)
    X, labels = random.normal(size=(90, 20)), random.integers(5000, size=90, dtype=np.int32)
    anchors, grid = random.normal(size=(5000, 20)), make_grid(np.full(21, 9.0), np.full(21, 1e-9), 53, 90)
    whole = sums_of(as_data(X), labels, anchors, grid)
    parts = [touched_sums(as_data(X[i::3]), labels[i::3].copy(), anchors, grid) for i in range(3)]
    assert len(pickle.dumps(merge(parts))) < len(pickle.dumps(whole)) / 10
    dense = parts[0].for_all_clusters()
    for total in map(merge, (parts, [dense, *parts[1:]], [*parts[1:], dense])):
        np.testing.assert_equal(tuple(total.for_all_clusters()), tuple(whole))
        np.testing.assert_array_equal(total.means(anchors), whole.means(anchors))
    np.testing.assert_array_equal(merge(parts).after_move(whole, whole).limbs, whole.limbs)
