"""How each kind of column becomes numbers."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import skew, zscore
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances

from daskcluster import fit_table
from daskcluster.errors import InputError
from daskcluster.pipeline.table_model import space_of
from daskcluster.tables.features.choice import apply_features
from daskcluster.tables.features.preparation import preparation
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.table import open_table


@pytest.fixture
def shapes():
    random = np.random.default_rng(2)
    heavy = random.lognormal(4, 1.6, 3000)
    return pd.DataFrame(
        {
            "heavy": heavy,
            "debt": -random.permutation(heavy),
            "profit": heavy * random.choice([-1, 1], 3000),
            "seldom": heavy * (random.random(3000) < 0.1),
            "bell": random.normal(50, 5, 3000),
            "score": random.integers(1, 17, 3000) * (random.random(3000) < 0.05),
            "rooms": random.choice([2, 5], 3000, p=[0.97, 0.03]),
        }
    )


def test_auto_compresses_heavy_tails_and_nothing_else(shapes, save, load):
    loaded = load(save(shapes, "t.parquet"))
    for feature, values in zip(loaded.features.used[:4], loaded.values.T, strict=False):
        column = shapes[feature.column]
        knee = column[column != 0].abs().quantile(0.25)
        np.testing.assert_allclose(values, zscore(np.arcsinh(column / knee)), atol=0.1)
    assert abs(skew(loaded.values[:, 0])) < 1
    np.testing.assert_allclose(loaded.values[:, 4:6], zscore(shapes[["bell", "score"]]), atol=1e-7)
    np.testing.assert_array_equal(loaded.values[:, 6], shapes.rooms == 5)
    np.testing.assert_allclose(loaded.raw, shapes, atol=1e-9)
    sentences = " ".join(preparation(loaded.features))
    assert "standardized in 'heavy', 'debt', 'profit', 'seldom'." in sentences
    assert "in 'bell', 'score' is scaled by its column's mean" in sentences


def test_auto_leaves_bounded_pixels_alone(save, load):
    features = load(save(pd.DataFrame(load_digits().data).add_prefix("p"), "t.parquet")).features
    assert not any(feature.knee for feature in features.used)


@pytest.mark.parametrize("seed", range(3))
def test_auto_does_not_depend_on_the_files(seed, shapes, save, load, monkeypatch):
    random = np.random.default_rng(seed)
    shapes = shapes[:600].assign(w=random.random(600)).sort_values("rooms")
    cuts = [0, *np.sort(random.integers(1, 600, 3)), 600]
    paths = [save(shapes[cuts[i] : cuts[i + 1]], f"{i}.csv") for i in range(4)]
    whole = load(save(shapes, "whole.parquet"), weight_column="w")
    monkeypatch.setattr(formats, "PART_BYTES", 2**18)  # a part for each file
    assert load(*paths, weight_column="w").features == whole.features


def test_groups_of_spenders_are_found_by_default():
    random = np.random.default_rng(0)
    groups = random.choice(3, 900, p=[0.6, 0.3, 0.1])
    frame = pd.DataFrame(np.exp(2 * groups[:, None] + random.normal(0, 0.5, (900, 3))), columns=[*"abc"])
    assert adjusted_rand_score(groups, fit_table(frame, n_clusters=3).labels) > 0.9
    assert adjusted_rand_score(groups, fit_table(frame, n_clusters=3, scale="standard").labels) < 0.6


def test_the_space_follows_every_kind(shapes, save, load):
    frame = shapes[:200].assign(
        lat=shapes.bell, lon=shapes.bell[::-1].to_numpy()[0] + shapes.score, t=["a", "b"] * 100
    )
    loaded = load(save(frame), columns="heavy,bell,t", coordinates="lat,lon", importance="heavy=3")
    space = space_of(loaded.features, "euclidean")
    assert space.kinds == ("number", "number", "category", "category", "latitude", "longitude", "depth")
    assert space.linear.tolist() == [False, True, True, True, False, False, False]
    np.testing.assert_allclose(loaded.raw[:, [0, 1, 4, 5]], frame[["heavy", "bell", "lat", "lon"]])
    np.testing.assert_allclose(space.to_points(loaded.raw), loaded.values, atol=1e-9)
    slopes = (space.to_input(loaded.values + 1e-6) - loaded.raw) / 1e-6
    np.testing.assert_allclose(space.slopes(loaded.values)[:, :4], slopes[:, :4], rtol=1e-4)


@pytest.mark.parametrize("scale", ["auto", "standard", "robust"])
@pytest.mark.parametrize("size", [1.0, 1e20, np.float32(1)])
def test_rounding_noise_is_a_constant(scale, size, save, load):
    noise = np.array([size, np.nextafter(size, 0 * size), size, size * 1], type(size))
    frame = {"x": np.float32([1, 5, 2, 9]), "total": noise, "wide": 2**50 + np.array([0, 1, 3, 1])}
    values = load(save(frame, "t.parquet"), scale=scale).values
    assert np.ptp(values[:, 1]) < 1e-6 and np.ptp(values[:, 2]) > 1


@pytest.mark.parametrize("scale", ["auto", "standard", "robust", "none"])
def test_a_flag_means_the_same_in_any_spelling(scale, save, load):
    truths = [1, 0, 0, None, 1, 0, 0]
    spellings = [(0, 1), (0.0, 1.0), (False, True), ("No", "yes"), ("FALSE", "TRUE"), ("n", "y")]
    paths = [
        save(
            {"x": [3, 1, 4, 1, 5, 9, 2], "f": [None if t is None else words[t] for t in truths]},
            f"{i}.{ending}",
        )
        for i, words in enumerate(spellings)
        for ending in ("csv", "parquet")
    ]
    first = load(paths[0], columns="x,f", scale=scale)
    for path in paths[1:]:
        loaded = load(path, columns="x,f", scale=scale)
        assert loaded.features == first.features
        np.testing.assert_array_equal(loaded.values, first.values)
        assert apply_features(open_table([path]), first.features).missing == {"x": 0, "f": 1}
    with pytest.raises(InputError, match="'maybe'"):
        apply_features(open_table([save("x,f\n1,yes\n2,maybe\n")]), first.features)


def test_a_mismatch_costs_the_same_however_many_values_a_column_has(save, load):
    for values in (["Yes", "No"], ["male", "female"], [*"abcdefgh"]):
        np.testing.assert_allclose(pdist(load(save({"t": values, "n": "a"}), columns="t").values), 1)


def test_numbers_as_categories_match_in_any_type(save, load):
    loaded = load(save("shop,x\n3.0,1\n12,7\n3,3\n,9\n"), categorical="shop", scale="none")
    assert loaded.features.names == ["shop=3", "shop=12", "x"]
    new = loaded.features.transform(pa.table({"shop": [3.0, 12.0, np.nan], "x": [0, 0, 0]}))
    np.testing.assert_allclose(new.values[:, :2], [[1, 0], [0, 1], [2 / 3, 1 / 3]])


def test_ordered_words_are_their_ranks(save, load):
    words = save("q1,q2\nlow,High\nmid,low\nhigh,NA\nlow,mid\n")
    numbers = save("q1,q2\n1,3\n2,1\n3,NA\n1,2\n", "numbers.csv")
    np.testing.assert_array_equal(load(words, ordinal="q*=low<mid<high").values, load(numbers).values)


def test_importance_multiplies_after_scaling(shapes, save, load):
    path = save(shapes[:100], "t.parquet")
    weighted = load(path, importance={"heavy": 2, "rooms": 0.5})
    np.testing.assert_allclose(weighted.values, load(path).values * [2, 1, 1, 1, 1, 1, 0.5])
    np.testing.assert_allclose(weighted.raw, shapes[:100], atol=1e-9)


def test_coordinates_are_true_to_the_ground(save, load):
    places = pd.DataFrame({"lat": [-17, -17.5, -16, -18.0], "lon": [179.9, -179.8, 178, 181]})
    kilometres = haversine_distances(np.radians(places))[np.triu_indices(4, 1)] * 6371
    np.testing.assert_allclose(pdist(load(save(places), coordinates="lat,lon").values), kilometres, rtol=1e-3)
    mixed = load(save(places.assign(x=[1, 5, 2, 9])), coordinates="lat,lon").values
    assert mixed[:, :3].var(axis=0).sum() == pytest.approx(2)
    [[latitude, longitude]] = fit_table(places, n_clusters=1, coordinates="lat,lon").model.cluster_centers_
    assert (latitude, longitude) == pytest.approx((-17.1, 179.8), abs=0.1)


def test_a_marker_can_hold_for_one_column(save, load):
    loaded = load(save("age,rent\n20,999\n999,500\n40,-1\n36,1\n"), na_values="age=999,-1", scale="none")
    assert loaded.values.tolist() == [[20, 999], [32, 500], [40, 500], [36, 1]]


def test_another_unit_is_refused(save, load):
    features = load(save("mass,x\n50 kg,1\n70 kg,5\n90 kg,2\n")).features
    with pytest.raises(InputError, match="'mass' is in 'lb', but the model was fitted on 'kg'"):
        apply_features(open_table([save("mass,x\n150 lb,1\n", "new.csv")]), features)
    with pytest.raises(InputError, match=r"'lb'.*'kg'"):
        features.transform(pa.table({"mass": ["150 lb"], "x": [1]}))
    assert features.transform(pa.table({"mass": [70], "x": [1]})).values[0, 0] == 0


def test_a_row_with_no_value_gets_no_label():
    frame = pd.DataFrame({"name": [*"abcde"], "x": [1, None, 9, None, 2.5], "y": [1, None, 8, 3, None]})
    result = fit_table(frame, n_clusters=2)
    assert (result.labels < 0).tolist() == [False, True, False, False, False]
    assert np.array_equal(result.predict(frame), result.labels)


@pytest.mark.parametrize("scale", ["auto", "robust"])
def test_a_dropped_row_does_not_count_in_the_scaling(scale, save, load):
    frame = pd.DataFrame({"x": [1, 4, 900, 6, 2.5], "y": [3, 8, None, 1, 2], "t": [*"abcab"]})
    dropped = load(save(frame), missing="drop", include="t", scale=scale)
    assert (
        dropped.features.used
        == load(save(frame.dropna(), "clean.csv"), include="t", scale=scale).features.used
    )
