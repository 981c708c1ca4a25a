import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils import estimator_checks

from daskcluster import GaussianMixture, InputError, load_model

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
PARAMETERS = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_")


@pytest.fixture(params=["full", "tied", "diag", "spherical"])
def form(request):
    return request.param


def start_of(X, k, form):
    d = X.shape[1]
    ones = {"full": np.tile(np.eye(d), (k, 1, 1)), "tied": np.eye(d), "diag": np.ones((k, d))}
    precisions = 0.5 * ones.get(form, np.ones(k))
    given = {"weights_init": np.full(k, 1 / k), "means_init": X[:k], "precisions_init": precisions}
    return {"n_components": k, "covariance_type": form, **given}


def fit(X, k, form="full", sample_weight=None, **others):
    return GaussianMixture(k, covariance_type=form, random_state=0, **others).fit(X, None, sample_weight)


def test_from_the_same_start_the_result_is_scikit_learns(blobs, form):
    X = blobs(1500, 5)
    ours = GaussianMixture(**start_of(X, 4, form)).fit(X)
    theirs = sklearn.mixture.GaussianMixture(**start_of(X, 4, form)).fit(X)
    for name in (*PARAMETERS, "lower_bound_", "lower_bounds_", "n_iter_", "converged_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-9, err_msg=name)
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-8, atol=1e-9, err_msg=name)
    assert_array_equal(ours.labels_, theirs.predict(X))
    assert_array_equal(ours.cluster_sizes_, np.bincount(ours.labels_))
    assert ours.inertia_ == pytest.approx(np.square(X - ours.means_[ours.labels_]).sum())
    assert ours.history_.log_likelihood.iloc[-1] == ours.score(X)


def test_scikit_learns_parameters_are_all_there():
    theirs = sklearn.mixture.GaussianMixture().get_params() | {"reg_covar": "auto"}
    assert theirs.items() <= GaussianMixture().get_params().items()


@pytest.mark.parametrize("form", ["full", "diag"])
def test_any_chunking_gives_one_result(blobs, form, client):
    X, weights = blobs(5000), np.random.default_rng(0).integers(0, 4, 5000)
    expected = fit(X, 3, form, weights, sample_size=1000)
    lazy = da.from_array(X, chunks=((0, 1, 130, 3000, 1869), 2))
    model = fit(lazy, 3, form, weights, sample_size=1000)
    for name in PARAMETERS:
        assert_array_equal(getattr(model, name), getattr(expected, name))
    assert_array_equal(model.labels_.compute(), expected.labels_)


def test_probabilities_and_densities_are_lazy(blobs):
    frame = pd.DataFrame(blobs(300), columns=list("abc"))
    model = fit(frame, 3)
    for name in ("predict_proba", "score_samples"):
        lazy = getattr(model, name)(dd.from_pandas(frame, 3))
        assert_array_equal(lazy.compute(), getattr(model, name)(frame))
    with pytest.raises(ValueError, match="order"):
        model.predict_proba(frame[["c", "b", "a"]])


def test_whole_weights_act_as_repeated_rows(blobs, form):
    X, weights = blobs(400), np.random.default_rng(0).integers(0, 4, 400)
    weighted = GaussianMixture(**start_of(X, 3, form)).fit(X, sample_weight=weights)
    repeated = GaussianMixture(**start_of(X, 3, form)).fit(np.repeat(X, weights, axis=0))
    for name in PARAMETERS:
        assert_allclose(getattr(weighted, name), getattr(repeated, name), atol=1e-9)


def test_extreme_weights():
    X = np.array([1.0, 1, 5, 5, 100, 100, 1e30])[:, None]
    assert_allclose(np.sort(fit(X, 2, "full", [1e8] * 4 + [1e-8] * 2 + [0]).means_[:, 0]), [1, 5])


def test_the_default_finds_groups_of_unequal_sizes_that_k_means_misses():
    random = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], [3600, 200, 200])
    X = np.array([[0, 0], [20, 0], [20, 3]])[truth]
    X = X + random.normal(size=X.shape) * np.array([4, 0.3, 0.3])[truth, None]
    assert adjusted_rand_score(truth, fit(X, 3).labels_) > 0.99
    assert fit(X, 3).score(X) > sklearn.mixture.GaussianMixture(3, random_state=0).fit(X).score(X) + 0.03


def test_a_few_distant_rows_get_a_component(blobs):
    X = blobs(60_000, 2, 2)
    X[1000:1012] += 5000
    model = fit(X, 3, sample_size=2000)
    assert_array_equal(np.flatnonzero(model.labels_ == model.labels_[1000]), np.arange(1000, 1012))


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1e-80, 0), (1e80, 0), (1, 1e9)])
def test_units_and_offsets_change_no_label(blobs, form, scale, offset):
    X = blobs(600, n_groups=3, spread=0.7)
    assert adjusted_rand_score(fit(X * scale + offset, 3, form).labels_, fit(X, 3, form).labels_) == 1


def test_columns_of_very_different_units(form):
    X = np.random.default_rng(0).normal(size=(1500, 6)) * [1, 1e60, 1e-8, 1e60, 1e-60, 1e8]
    assert np.isfinite(fit(X, 5, form).score_samples(X)).all()


@pytest.mark.parametrize("seed", range(4))
def test_large_columns_of_few_values(seed):
    X = np.random.default_rng(seed).integers(0, 3, (1000, 3)) * [1e8, 1e8, 1]
    assert np.isfinite(GaussianMixture(6, random_state=seed).fit(X).score_samples(X)).all()


def test_a_search_that_collapses_without_a_ridge_does_not_fail_the_fit():
    random = np.random.default_rng(0)
    X = np.column_stack(
        [10 * random.integers(0, 2, 400), random.normal(size=400) + 100 * (np.arange(400) % 2)]
    )
    assert_array_equal(fit(X, 2, reg_covar=0).cluster_sizes_, [200, 200])


def test_tight_groups_far_from_the_origin_in_single_precision(form):
    truth = np.arange(400) % 2
    X = np.asfortranarray(100_000 + truth[:, None] + np.random.default_rng(0).normal(0, 0.02, (400, 2)), "f4")
    model = fit(X, 2, form)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert_array_equal(model.predict(X), model.labels_)
    assert model.covariances_.max() == pytest.approx(0.02**2, rel=0.3)


def test_one_huge_value_leaves_the_others_alone(blobs, form):
    X = blobs(600, n_groups=3, spread=0.5)
    model = fit(np.vstack([X, [1e12, 0, 0]]), 4, form)
    assert model.cluster_sizes_[model.labels_[-1]] == 1
    plain = fit(X, 3, form)
    clear = plain.predict_proba(X).max(axis=1) > 0.55  # the further row shifts a shared covariance a little
    assert adjusted_rand_score(model.labels_[:-1][clear], plain.labels_[clear]) == 1


def test_a_start_far_from_the_rows_loses_no_digits(blobs):
    X = blobs(500)
    model = fit(X, 1, means_init=[[1e12, 0, 0]], precisions_init=[np.eye(3)], reg_covar=0, tol=1e30)
    assert_allclose(model.covariances_[0], np.cov(X.T, bias=True), rtol=1e-9)


def test_constant_and_dependent_columns(blobs, form):
    X = blobs(600, 2, 3, spread=0.5)
    wider = np.column_stack([X, X.sum(axis=1), np.full(600, 0.1)]) * 1e7
    model = fit(wider, 3, form)
    assert np.isfinite(model.score_samples(wider)).all()
    assert_array_equal(model.means_[:, -1], wider[:3, -1])
    if form != "spherical":
        with pytest.raises(InputError, match=r"singular.*reg_covar"):
            fit(wider, 3, form, reg_covar=0)


def test_components_that_collapse_onto_single_rows(form):
    X = np.random.default_rng(0).normal(size=(9, 2))[np.arange(17) % 9]
    with pytest.warns(ConvergenceWarning, match="only 9 distinct rows"):
        model = fit(X, 10, form)
    assert_allclose(model.means_[model.labels_], X, atol=1e-12)
    assert model.covariances_.max() == pytest.approx(1e-6)


def test_a_component_that_gets_no_rows_stays_finite(blobs, form):
    X = blobs(300)
    model = fit(X, 2, form, means_init=[[0, 0, 0], [1e6, 0, 0]])
    assert model.weights_[1] < 1e-15
    assert model.score(X) == pytest.approx(fit(X, 1, form).score(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_warm_starts_add_up_to_one_fit(blobs, capsys):
    X = blobs(500)
    stepped = GaussianMixture(**start_of(X, 3, "full"), tol=0, max_iter=2, warm_start=True).fit(X).fit(X)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        whole = GaussianMixture(
            **start_of(X, 3, "full"), tol=0, max_iter=4, verbose=2, verbose_interval=2
        ).fit(X)
    assert_allclose(stepped.covariances_, whole.covariances_)
    assert [line[:10] for line in capsys.readouterr().out.splitlines()] == ["EM, step 2", "EM, step 4"]
    with pytest.raises(InputError, match="warm_start"):
        stepped.set_params(n_components=4).fit(X)


def test_no_rounds_give_the_start(blobs):
    X = blobs(100)
    assert_array_equal(fit(X, 3, means_init=X[:3], max_iter=0).means_, X[:3])


@pytest.mark.parametrize("init", ["k-means++", "random", "random_from_data"])
def test_restarts_of_a_seeding_gain(blobs, init):
    X = blobs(400, n_groups=8)
    assert fit(X, 6, init_params=init, n_init=5).score(X) > fit(X, 6, init_params=init).score(X)


def test_drawn_rows_follow_the_model(blobs, form):
    model = fit(blobs(500), 2, form)
    rows, components = model.sample(20_000)
    again = fit(rows, 2, form, means_init=model.means_)
    assert_allclose(np.bincount(components) / 20_000, model.weights_, atol=0.02)
    assert_allclose(again.covariances_, model.covariances_, rtol=0.1, atol=0.2)


def test_a_saved_model_predicts_the_same(blobs, form, tmp_path):
    X = blobs(300)
    model = GaussianMixture(**start_of(X, 3, form)).fit(X)
    model.save(tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert loaded.lower_bounds_ == model.lower_bounds_


def test_a_fit_holds_no_matrix_of_rows_by_components():
    X = np.random.default_rng(0).random((100_000, 2))
    given = start_of(X, 200, "diag") | {"tol": 1e30}
    GaussianMixture(**given).fit(X[:200])
    tracemalloc.start()
    GaussianMixture(**given).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) * 200 * 8 / 10


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_components": 0}, "n_components is 0"),
        ({"n_components": 21}, "n_components is 21 but the input has 20 rows"),
        ({"covariance_type": "round"}, "covariance_type is 'round'"),
        ({"reg_covar": -1}, "reg_covar is -1"),
        ({"weights_init": [0.5]}, "add up to 1"),
        ({"means_init": [[1, 2]]}, r"means_init has shape \(1, 2\)"),
        ({"means_init": [[1, 2, np.nan]]}, "not finite"),
        ({"precisions_init": [-np.eye(3)]}, "positive-definite"),
    ],
)
def test_bad_parameters(blobs, parameters, message):
    with pytest.raises(InputError, match=message):
        GaussianMixture(**parameters).fit(blobs(20))


def test_bad_values_and_sizes(blobs):
    X = blobs(20)
    model, X[7, 1] = fit(X, 2), np.nan
    for call in (model.predict, model.predict_proba, model.score_samples, model.score, model.fit):
        with pytest.raises(InputError, match="Column 1 holds NaN in row 7"):
            call(X)
    with pytest.raises(InputError, match="use diag"):
        fit(np.zeros((2, 6000)), 2)


def test_scikit_learns_conventions():
    expected = {"check_clustering": "it sets n_clusters, which a mixture calls n_components"}
    estimator_checks.check_estimator(GaussianMixture(), expected_failed_checks=expected, on_skip=None)
