import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from daskcluster import KMeans


def hartigan_wong(k, **options):
    return KMeans(k, algorithm="hartigan-wong", random_state=0, **options)


def error_of(X, weights, members, cosine=False):
    if cosine:
        return weights[members].sum() - np.linalg.norm(weights[members] @ X[members])
    mean = np.average(X[members], axis=0, weights=weights[members])
    return weights[members] @ np.square(X[members] - mean).sum(axis=1)


def costs_of_moving(X, weights, labels, i, k, cosine=False):
    """What row i adds to the error of each cluster, from the errors with it and without."""
    this = np.arange(len(X)) == i
    return np.array(
        [
            error_of(X, weights, (labels == j) | this, cosine)
            - error_of(X, weights, (labels == j) & ~this, cosine)
            if ((labels == j) & ~this).any()
            else 0
            for j in range(k)
        ]
    )


def naive(X, weights, labels, k):
    """The two stages, with no live sets, bounds or running means."""
    runners_up = labels.copy()

    def sweep(optimal):
        moves = 0
        for i in range(len(X)):
            costs = costs_of_moving(X, weights, labels, i, k)
            if optimal:
                runners_up[i] = np.where(np.arange(k) == labels[i], np.inf, costs).argmin()
            if costs[runners_up[i]] < costs[labels[i]]:
                labels[i], runners_up[i] = runners_up[i], labels[i]
                moves += 1
        return moves

    while sweep(optimal=True):
        while sweep(optimal=False):
            pass
    return labels


@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_a_naive_version(blobs, squares, seed):
    X, k = blobs(70, 2, 2, seed), 3 + seed
    weights = np.random.default_rng(seed).uniform(0.2, 3, 70) if seed % 2 else np.ones(70)
    expected = naive(X, weights, squares(X, X[:k]).argmin(axis=1), k)
    np.testing.assert_array_equal(
        hartigan_wong(k, init=X[:k]).fit(X, sample_weight=weights).labels_, expected
    )


@given(st.integers(0, 999), st.integers(2, 6), st.booleans(), st.sampled_from(["random-partition", "auto"]))
def test_ends_where_no_single_move_helps(blobs, seed, k, cosine, init):
    X, weights = blobs(30, seed=seed), np.random.default_rng(seed).uniform(0.1, 5, 30)
    model = hartigan_wong(k, init=init, n_init=1, metric="cosine" if cosine else "euclidean")
    labels = model.fit(X, sample_weight=weights).labels_
    X = X / np.linalg.norm(X, axis=1, keepdims=True) if cosine else X
    assert model.converged_
    for i in range(len(X)):
        costs = costs_of_moving(X, weights, labels, i, k, cosine)
        assert costs[labels[i]] <= costs.min() + 1e-9


@pytest.mark.parametrize("jitter", [0, 1e-16, 1e-14, 1e-9])
@pytest.mark.parametrize("init", ["random-partition", "random"])
@pytest.mark.filterwarnings("ignore:Found only")
def test_terminates_on_near_duplicates(jitter, init):
    random = np.random.default_rng(0)
    X = random.integers(3, size=(3000, 2)) * 0.1 + 0.7 + jitter * random.normal(size=(3000, 2))
    assert hartigan_wong(14, init=init, n_init=2).fit(X).converged_


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_refining_a_sample_lowers_the_error_of_all_rows(blobs, metric):
    X = blobs(20_000, 8, 3)
    start = KMeans(12, algorithm="lloyd", tol=1e-3, metric=metric, random_state=0).fit(X)
    options = {"init": start.cluster_centers_, "sample_size": 1500, "metric": metric}
    errors = [hartigan_wong(12, max_iter=n, **options).fit(X).inertia_ for n in (1, 2, 3)]
    lloyd = KMeans(12, algorithm="lloyd", max_iter=3, **options).fit(X)
    assert start.inertia_ > errors[0] > errors[1] > errors[2]
    assert errors[2] < lloyd.inertia_


R_SCRIPT = """
X <- as.matrix(read.table("rows.txt"))
for (first in 0:19 * 12) cat(sprintf("%.17g\\n", kmeans(X, X[first + 1:12, ], iter.max = 300)$tot.withinss))
"""


@pytest.mark.servers
def test_error_is_no_higher_than_rs(blobs, tmp_path):
    X = blobs(3000, 4, 7)
    np.savetxt(tmp_path / "rows.txt", X)
    (tmp_path / "fit.R").write_text(R_SCRIPT)
    theirs = np.array(subprocess.check_output(["Rscript", "fit.R"], cwd=tmp_path).split(), float)
    ours = [hartigan_wong(12, init=X[first : first + 12]).fit(X).inertia_ for first in range(0, 240, 12)]
    assert np.mean(ours) <= np.mean(theirs) * (1 + 1e-9)
