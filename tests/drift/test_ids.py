import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from daskcluster.drift.baseline import Baseline
from daskcluster.drift.coverage import Coverage
from daskcluster.drift.distances import closest_centers
from daskcluster.drift.ids import first_ids, match_ids, starting_centers
from daskcluster.errors import InputError
from daskcluster.profiles.digest import make_digest
from daskcluster.profiles.space import Space

CORNERS = np.array([[0.0, 0], [10, 0], [0, 10], [10, 10]])
PLAIN = Space(("x", "y"), np.zeros(2), np.ones(2))


def profile_of(centers, ids, space=PLAIN, noise=0.5):
    """The profile of groups whose means, in the input's units, are exactly `centers`."""
    steps = noise * np.vstack([np.eye(centers.shape[1]), -np.eye(centers.shape[1])])
    labels = np.repeat(np.arange(len(centers)), len(steps))
    values = space.to_points(centers[labels] + np.tile(steps, (len(centers), 1)))
    scaled = space.to_points(centers)
    distances = cdist(values, scaled, space.metric)[np.arange(len(labels)), labels]
    digest = make_digest(
        values, labels, distances, np.arange(len(labels)), centers=scaled, metric=space.metric
    )
    return Baseline.of(digest, space, np.array(ids), Coverage(len(ids), {}))


def match(previous, centers, space=PLAIN, **options):
    return match_ids(previous, space.to_points(np.array(centers)), np.ones(len(centers)), space, **options)


def test_first_ids_go_by_falling_size_and_ties_by_position():
    assert first_ids(np.array([5, 9, 5, 20], np.uint32)).tolist() == [2, 1, 3, 0]


@given(st.permutations(range(4)), st.floats(1e-3, 1e3), st.floats(-1e3, 1e3))
def test_ids_follow_their_clusters_through_any_order_and_scaling(order, scale, offset):
    ids = np.array([7, 0, 3, 12])
    today = Space(("y", "x"), np.array([offset, 2]), np.array([scale, 3]))
    found = match(profile_of(CORNERS, ids), CORNERS[order, ::-1] + 0.4, today)
    assert found.tolist() == ids[order].tolist()


@pytest.mark.parametrize(("step", "ids"), [(7.4, [0, 1, 2, 3]), (7.6, [0, 1, 2, 4])])
def test_the_cutoff_is_three_quarters_of_the_way_to_the_nearest_neighbour(step, ids):
    found = match(profile_of(CORNERS, range(4)), [*CORNERS[:3], [10 + step, 10]])
    assert found.tolist() == ids


def test_a_wide_cluster_keeps_its_id_within_its_spread():
    assert match(profile_of(CORNERS, range(4), noise=9), [*CORNERS[:3], [18.5, 10]])[3] == 3


def test_new_ids_avoid_the_used_ones_and_go_by_size():
    centers = np.array([[90.0, 0], [0, 0], [0, 90]])
    found = match_ids(profile_of(CORNERS, range(4)), centers, np.array([1, 5, 3]), PLAIN, used={2, 9})
    assert found.tolist() == [11, 0, 10]


def test_the_nearer_half_of_a_split_cluster_inherits():
    assert match(profile_of(CORNERS[:2], [0, 1]), [[0, 2], [0, -1], [10, 0]]).tolist() == [2, 0, 1]


def test_a_lone_cluster_keeps_its_id_wherever_it_goes():
    assert match(profile_of(CORNERS[:1], [4]), [[500, 500]]).tolist() == [4]


def test_cosine_clusters_are_matched_by_direction():
    space = Space(("x", "y"), np.zeros(2), np.ones(2), "cosine")
    previous = profile_of(np.array([[50.0, 0], [0, 5]]), [0, 1], space)
    assert match(previous, [[1, 90], [2, 0.1]], space).tolist() == [1, 0]


def test_results_without_a_common_feature_are_refused():
    with pytest.raises(InputError, match="none of this run's features"):
        match(profile_of(CORNERS, range(4)), CORNERS, Space(("a", "b"), np.zeros(2), np.ones(2)))


def test_a_warm_start_is_in_todays_scaling_and_features():
    today = Space(
        ("y", "z", "kind=new"),
        np.array([5, 7, 0.5]),
        np.array([5, 2, 0.5]),
        kinds=("number", "number", "category"),
    )
    start = starting_centers(profile_of(CORNERS[1:3], [0, 1]), today)
    np.testing.assert_allclose(start, [[-1, 0, -1], [1, 0, -1]], atol=1e-12)


def test_nearest_agrees_with_scipy_far_from_the_origin():
    rng = np.random.default_rng(0)
    points, centers = rng.random((3000, 3)) + 1e8, rng.random((700, 3)) + 1e8
    found, distances = closest_centers(points, centers, 3)
    expected = cdist(points, centers)
    np.testing.assert_array_equal(found, expected.argsort(axis=1)[:, :3])
    np.testing.assert_allclose(distances, np.sort(expected, axis=1)[:, :3])
