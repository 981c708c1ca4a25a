import json
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from daskcluster.drift.baseline import Baseline
from daskcluster.drift.coverage import Coverage
from daskcluster.drift.ids import first_ids, match_ids
from daskcluster.drift.verdict import measure_drift
from daskcluster.profiles.digest import make_digest
from daskcluster.profiles.space import Space

GROUPS = np.array([[0.0, 0, 0], [12, 0, 0], [0, 12, 0], [0, 0, 12]])


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Hundreds of tiny fits spend their time waking threads."""
    with threadpool_limits(1):
        yield


SAME_COVERAGE = Coverage(1000, {})


def draw(rng, n_rows, groups=GROUPS, shares=None):
    return groups[rng.choice(len(groups), n_rows, p=shares)] + rng.normal(size=(n_rows, groups.shape[1]))


def label(rows, space, centers, weights=None, stretch=None):
    values = (rows - space.offset) / space.scale
    distances = cdist(values, centers, space.metric)
    labels, numbers = distances.argmin(axis=1), np.arange(len(rows))
    return make_digest(
        values,
        labels,
        distances.min(axis=1),
        numbers,
        centers=centers,
        metric=space.metric,
        weights=weights,
        stretch=stretch,
    )


def fit(rows, k, previous=None, *, names=None, metric="euclidean", weights=None, n_init=3):
    """One day of a job, with the profile passed through JSON as a stored one is."""
    names = names or tuple(map(str, range(rows.shape[1])))
    scale = np.where(rows.std(axis=0) > 0, rows.std(axis=0), 1)
    kinds = tuple("category" if "=" in name else "number" for name in names)
    space = Space(names, rows.mean(axis=0), scale, metric, kinds=kinds)
    centers = (
        KMeans(k, n_init=n_init, max_iter=30, random_state=0).fit(space.to_points(rows)).cluster_centers_
    )
    digest = label(rows, space, centers, weights, previous and previous.profile.stretch(space))
    ids = match_ids(previous.profile, centers, digest.sizes, space) if previous else first_ids(digest.sizes)
    drift = previous and measure_drift(previous.profile, digest, space, ids, SAME_COVERAGE)
    return SimpleNamespace(
        profile=Baseline.of(digest, space, ids, SAME_COVERAGE),
        centers=centers,
        drift=json.loads(json.dumps(drift, allow_nan=False)),
    )


def predict(day, rows, weights=None):
    digest = label(rows, day.profile.space, day.centers, weights)
    return measure_drift(day.profile, digest, day.profile.space, day.profile.ids, SAME_COVERAGE)


def id_at(day, place):
    return int(day.profile.ids[cdist([place], day.profile.centers).argmin()])


def drifted(drift):
    return [entry["cluster"] for entry in drift["clusters"] if entry["drifted"]]


@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_seven_days_keep_their_ids_and_flag_only_the_move_and_the_new_group(n_rows):
    rng = np.random.default_rng(0)
    moved = GROUPS + np.outer([0, 1, 0, 0], [4, 0, 0])
    grown = np.vstack([moved, [-14, -14, 0]])
    days = [fit(draw(rng, n_rows), 4)]
    for groups in GROUPS, GROUPS, moved, moved, grown, grown:
        days.append(fit(draw(rng, n_rows, groups), len(groups), days[-1]))

    assert [day.drift["detected"] for day in days[1:]] == [False, False, True, False, True, False]
    assert len({tuple(id_at(day, group) for group in GROUPS) for day in days}) == 1
    assert drifted(days[3].drift) == [id_at(days[0], GROUPS[1])]
    assert days[5].drift["new"] == [id_at(days[6], grown[4])] == [4]
    assert days[5].drift["verdict"].startswith("Drift: cluster 4 is new")


POPULATIONS = {
    "overlapping": lambda rng, n: draw(rng, n, GROUPS / 6),
    "one gaussian": lambda rng, n: rng.normal(size=(n, 2)),
    "many features": lambda rng, n: rng.normal(size=(n, 120)),
    "heavy tails": lambda rng, n: rng.lognormal(0, 1.3, (n, 6)),
    "counts": lambda rng, n: rng.poisson([0.2, 1, 3], (n, 3)).astype(float),
}


@pytest.mark.parametrize("population", POPULATIONS.values(), ids=POPULATIONS)
def test_a_fresh_sample_raises_no_alarm(population):
    rng = np.random.default_rng(0)
    for before, now in [(60, 60), (300, 300), (200, 3000), (3000, 80)] * 3 + [(8000, 8000)]:
        first = fit(population(rng, before), 6, n_init=1)
        assert not fit(population(rng, now), 6, first, n_init=1).drift["detected"]
        assert not predict(first, population(rng, now))["detected"]


def test_a_refit_that_lands_elsewhere_on_the_same_population_is_no_drift():
    rng = np.random.default_rng(0)
    first = fit(rng.normal(size=(30_000, 2)), 3)
    drift = fit(rng.normal(size=(30_000, 2)), 7, first).drift
    assert drift["new"] and not drift["detected"] and not drifted(drift)


def test_the_figures_are_in_the_previous_scaling():
    rng = np.random.default_rng(0)
    left, right = rng.normal(0, 1, (6000, 1)), rng.normal(50, 1, (4000, 1))
    first = fit(np.vstack([left, right]), 2)
    still, changed = fit(np.vstack([left, 53 + 2 * (right[:2000] - 50)]), 2, first).drift["clusters"]
    assert (still["movement"], still["spread_ratio"]) == pytest.approx((0, 1), abs=1e-9)
    assert (changed["movement"], changed["spread_ratio"]) == pytest.approx((3, 2), rel=0.04)
    assert (changed["previous_share"], changed["share"]) == (0.4, 0.25)


CHANGES = {
    "moved": lambda rng: draw(rng, 2000, GROUPS + np.outer([1, 0, 0, 0], [-1, 0, 0])),
    "resized": lambda rng: draw(rng, 2000, shares=[0.4, 0.2, 0.2, 0.2]),
    "gone": lambda rng: draw(rng, 2000, GROUPS[1:]),
    "widened": lambda rng: np.vstack([draw(rng, 1500, GROUPS[1:]), rng.normal(0, 1.5, (500, 3))]),
    "joined by a few": lambda rng: np.vstack([draw(rng, 2000), rng.normal(-20, 1, (15, 3))]),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_predict_flags_the_cluster_that_changed(change):
    rng = np.random.default_rng(0)
    first = fit(draw(rng, 2000), 4)
    drift = predict(first, change(rng))
    assert drift["detected"] and id_at(first, GROUPS[0]) in drifted(drift)


def test_a_real_but_tiny_change_in_many_rows_is_no_drift():
    rng = np.random.default_rng(0)
    assert not predict(fit(draw(rng, 20_000), 4), draw(rng, 20_000) + 0.1)["detected"]


def test_a_new_group_that_forces_two_old_ones_together_is_flagged():
    rng = np.random.default_rng(0)
    drift = fit(draw(rng, 2000, np.vstack([GROUPS, [40, 40, 40]])), 4, fit(draw(rng, 2000), 4)).drift
    assert drift["detected"] and drift["new"] == [4] and len(drift["vanished"]) == 1


def test_a_far_group_too_small_for_the_sample_is_flagged():
    rng = np.random.default_rng(0)
    first = fit(draw(rng, 100_000), 4, n_init=1)
    drift = fit(np.vstack([draw(rng, 100_000), rng.normal(900, 1, (12, 3))]), 5, first).drift
    assert drift["detected"] and 4 in drifted(drift)


@pytest.mark.parametrize("n_rows", [0, 1, 3])
def test_a_handful_of_rows_proves_nothing(n_rows):
    rng = np.random.default_rng(0)
    drift = predict(fit(draw(rng, 2000), 4), draw(rng, n_rows))
    assert not json.loads(json.dumps(drift, allow_nan=False))["detected"]


def test_clusters_of_identical_rows():
    rows = np.repeat(GROUPS + 0.1, 50, axis=0)
    first = fit(rows, 4)
    assert not fit(rows[::-1].astype(np.float32), 4, first).drift["detected"]
    assert fit(rows + 1, 4, first).drift["detected"]


def test_uneven_weights_make_a_sample_count_for_less():
    rng = np.random.default_rng(0)
    for _ in range(10):
        first = fit(draw(rng, 1000), 4, weights=rng.lognormal(0, 2, 1000))
        assert not predict(first, draw(rng, 1000), rng.lognormal(0, 2, 1000))["detected"]


def test_under_cosine_a_turn_is_drift_and_a_stretch_is_not():
    rng = np.random.default_rng(0)
    first = fit(draw(rng, 2000), 4, metric="cosine")
    middle = first.profile.space.offset
    assert not predict(first, middle + 5 * (draw(rng, 2000) - middle))["detected"]
    assert predict(first, draw(rng, 2000, GROUPS + np.outer([0, 1, 0, 0], [0, 4, 0])))["detected"]


def test_a_lost_column_is_drift_but_an_absent_rare_category_or_an_added_column_is_not():
    rng = np.random.default_rng(0)
    rows = np.column_stack([draw(rng, 2000), np.arange(2000) == 0])
    first = fit(rows, 4, names=("a", "b", "c", "kind=rare"))
    assert not fit(draw(rng, 2000), 4, first, names=("a", "b", "c")).drift["detected"]
    assert not fit(rows, 4, first, names=("a", "b", "c", "extra")).drift["detected"]
    drift = fit(draw(rng, 2000)[:, :2], 4, first, names=("a", "b")).drift
    assert drift["detected"] and "'c' is no longer a feature" in drift["verdict"]
