"""Sparse rows give what their dense form gives, and what is added up stays as small as the rows."""

import pickle
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from daskcluster.drift.distances import MANY_CENTERS, closest_centers
from daskcluster.profiles import table
from daskcluster.profiles.digest import Digest, make_digest
from daskcluster.profiles.space import Space
from daskcluster.profiles.traits import Contrast, describe

NAMES = ("age", *(f"town={number}" for number in range(8)))
SPACE = Space(NAMES, np.eye(9)[0] * 40, np.arange(1.0, 10), kinds=("number", *["category"] * 8))


def rows_of(seed):
    random = np.random.default_rng(seed)
    towns = np.eye(8)[random.integers(7, size=120)] / SPACE.scale[1:]
    return np.column_stack([random.normal(size=120), towns])


def digest_of(values, centers, form=np.asarray, cuts=()):
    distances = cdist(values, centers)
    labels, distances, weights = distances.argmin(axis=1), distances.min(axis=1), np.arange(len(values)) % 3.0
    parts = (slice(*ends) for ends in pairwise([0, *sorted(cuts), len(values)]))
    return reduce(
        Digest.merge,
        (
            make_digest(
                form(values[part]),
                labels[part],
                distances[part],
                np.arange(len(values))[part],
                centers=centers,
                weights=weights[part],
            )
            for part in parts
        ),
    )


@given(st.integers(0, 99), st.lists(st.integers(0, 120), max_size=3))
def test_sparse_rows_are_described_as_dense_ones(seed, cuts):
    values = rows_of(seed)
    centers = np.vstack([values[:4], np.eye(9)[0] * 50])  # the last has no rows
    dense, sparse = digest_of(values, centers), digest_of(values, centers, csr_array, cuts)
    np.testing.assert_allclose(sparse.means.toarray(), dense.means, atol=1e-12)
    np.testing.assert_allclose(sparse.moments.variances, dense.moments.variances, atol=1e-9)
    np.testing.assert_array_equal(sparse.sample.cells.toarray(), dense.sample.cells)
    ours, theirs = Contrast.of(sparse, replace(SPACE, sparse=True)), Contrast.of(dense, SPACE)
    assert ours.explained == pytest.approx(theirs.explained)
    assert describe(ours, sparse.sizes) == describe(theirs, dense.sizes)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("today", "before"), [(True, True), (True, False), (False, True)])
def test_rows_reach_another_space_alike_in_either_form(metric, today, before):
    names = ("town=3", "height", "age", "town=9")
    kinds = ("category", "number", "number", "category")
    other = Space(names, np.array([0, 170, 35, 0.0]), np.full(4, 2.0), metric, kinds=kinds)
    values = rows_of(0)
    expected = other.to_points(other.adopt(SPACE.to_input(values), SPACE))
    space, other = replace(SPACE, sparse=today), replace(other, sparse=before)
    found = other.to_points(other.adopt(space.to_input(csr_array(values) if today else values), space))
    np.testing.assert_allclose(found.toarray() if before else found, expected, atol=1e-12)


@pytest.mark.parametrize(("form", "k", "count"), [(csr_array, 30, 3), (np.asarray, MANY_CENTERS + 1, 1)])
def test_nearest_centers_are_scipys(form, k, count):
    random = np.random.default_rng(0)
    points, centers = (random.random((n, 40)) * (random.random((n, 40)) < 0.3) for n in (200, k))
    found, distances = closest_centers(form(points), form(centers), count)
    np.testing.assert_array_equal(found, cdist(points, centers).argsort(axis=1)[:, :count])
    np.testing.assert_allclose(distances, np.sort(cdist(points, centers), axis=1)[:, :count])


def test_what_a_part_sends_does_not_grow_with_clusters_times_features():
    centers = np.random.default_rng(0).normal(size=(3000, 200))
    sent = pickle.dumps(digest_of(centers[:20], centers).around(np.empty((0, 0))))
    assert len(sent) < centers.nbytes / 10


def test_means_are_listed_up_to_a_limit(monkeypatch):
    values = np.random.default_rng(0).normal(size=(50, 4))
    space = Space(("a", "v[0]", "v[1]", "v[2]"), np.zeros(4), np.ones(4), kinds=("number", *["vector"] * 3))
    digest = digest_of(values, values[:5])
    monkeypatch.setattr(table, "_MANY_MEANS", 10)
    np.testing.assert_allclose(table.cluster_table(digest, space, range(5))["v[2]"], digest.means[:, 3], 1e-6)
    monkeypatch.setattr(table, "_MOST_MEANS", 19)
    assert list(table.cluster_table(digest, space, range(5)))[-2:] == ["spread", "a"]
