"""Cubes give what stacking, masking and unstacking by hand gives."""

import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daskcluster import (
    BalancedKMeans,
    GaussianMixture,
    HierarchicalClustering,
    InputError,
    KMeans,
    choose_k,
    load_model,
)

xr = pytest.importorskip("xarray")

FITS = {
    "kmeans": lambda X, **given: KMeans(3, algorithm="lloyd", random_state=0).fit(X, **given),
    "stream": lambda X, **given: KMeans(3, random_state=0).partial_fit(X, **given).partial_fit(X, **given),
    "balanced": lambda X, **given: BalancedKMeans(3, n_init=1, random_state=0).fit(X, **given),
    "tree": lambda X, **given: HierarchicalClustering(2, random_state=0).fit(X, **given).cut(3),
    "mixture": lambda X, **given: GaussianMixture(3, max_iter=2, tol=9, random_state=0).fit(X, **given),
    "choose_k": lambda X, **given: choose_k(X, [3], random_state=0, **given).model(3),
}
kmeans = FITS["kmeans"]


@pytest.fixture(scope="module")
def scene(blobs):
    values = blobs(12 * 10).T.reshape(3, 12, 10).copy()
    values[1, :4], values[:, 7, 2:5], values[2, 11, 9] = np.nan, np.nan, np.nan
    coords = {"band": ["red", "green", "blue"], "y": np.linspace(70, 15, 12), "x": np.arange(10), "crs": 4326}
    return xr.DataArray(values, coords, ("band", "y", "x")).assign_coords(
        area=(("y", "x"), np.ones((12, 10)))
    )


def by_hand(scene):
    rows = scene.transpose(..., "band").to_numpy().reshape(-1, scene.sizes["band"])
    kept = ~np.isnan(rows).any(axis=1)
    return rows[kept], kept


def as_map(scene, labels):
    flat = np.full(120, -1, np.int32)
    flat[by_hand(scene)[1]] = labels
    return scene.isel(band=0, drop=True).copy(data=flat.reshape(12, 10)).rename("cluster")


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_every_estimator_maps_a_cube(scene, fit, lazy):
    (rows, kept), weights = by_hand(scene), np.cos(np.radians(scene.y))
    expected = fit(rows, sample_weight=np.repeat(weights.values, 10)[kept])
    cube = scene.chunk(band=1, y=3, x=4) if lazy else scene
    model = fit(cube, sample_weight=weights[::-1], dim="band")
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    for found, labels in (model.labels_, expected.labels_), (model.predict(cube), expected.predict(rows)):
        assert dask.is_dask_collection(found) == lazy
        xr.testing.assert_identical(found.compute(), as_map(scene, labels))
    assert model.score(cube) == expected.score(rows)


@settings(max_examples=8)
@given(
    st.permutations(["band", "t", "y", "x"]),
    st.lists(st.integers(2, 5), min_size=4, max_size=4),
    st.integers(1, 70),
)
def test_any_order_of_dimensions_in_any_chunks(scene, order, chunks, strip_rows):
    cube = xr.concat([scene, scene + 1], "t").isel(y=slice(3, 9), x=slice(5)).transpose(*order)
    rows, kept = by_hand(cube)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("daskcluster.engine.inputs.cube._STRIP_BYTES", 24 * strip_rows)
        labels = kmeans(cube.chunk(dict(zip(order, chunks, strict=True))), dim="band").labels_
    assert labels.dims == tuple(name for name in order if name != "band")
    np.testing.assert_array_equal(labels.values.ravel()[kept], kmeans(rows).labels_)
    assert (labels.values.ravel()[~kept] == -1).all()


@pytest.mark.parametrize("lazy", [False, True])
def test_a_datasets_variables_are_features_found_by_name(scene, lazy, tmp_path):
    dataset = scene.to_dataset("band").assign(projection=0)
    kmeans(dataset.chunk(y=5) if lazy else dataset).save(tmp_path / "model")
    model, expected = load_model(tmp_path / "model"), kmeans(scene, dim="band")
    xr.testing.assert_equal(model.predict(dataset[["blue", "red", "green"]]), expected.labels_)
    xr.testing.assert_equal(model.predict(scene[::-1].chunk(), dim="band"), expected.labels_)
    np.testing.assert_array_equal(model.centers_like(dataset).green, expected.cluster_centers_[:, 1])
    of_table = kmeans(pd.DataFrame(by_hand(scene)[0], columns=scene.band.values))
    xr.testing.assert_equal(of_table.predict(dataset), expected.labels_)
    with pytest.raises(InputError, match="lacks the features 'blue'"):
        model.predict(dataset[["red", "green"]])
    with_height = kmeans(dataset.assign(height=dataset.y / 50))
    rows, kept = by_hand(scene)
    assert with_height.inertia_ == kmeans(np.c_[rows, np.repeat(scene.y.values / 50, 10)[kept]]).inertia_


@pytest.mark.parametrize("lazy", [False, True])
def test_cells_that_are_always_masked_are_no_features(blobs, lazy, tmp_path):
    days = blobs(60, 12).reshape(60, 3, 4)
    days[:, 0, :2], days[5, 2, 2], days[20:40, 1, 1] = np.nan, np.nan, np.nan
    cube = xr.DataArray(days, {"lat": [10.0, 20, 30]}, ("time", "lat", "lon"))
    cube = cube.chunk(time=20, lon=2) if lazy else cube
    fitted, kept = kmeans(cube, dim=["lat", "lon"]), np.r_[:5, 6:20, 40:60]
    expected = kmeans(days.reshape(60, 12)[kept, 2:])
    fitted.save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    for labels in (fitted.labels_, model.predict(cube.transpose("lon", "time", "lat")[:, :, ::-1])):
        assert labels.values[kept].tolist() == expected.labels_.tolist() and (labels == -1).sum() == 21
    centers = model.centers_like(cube)
    assert centers.dims == ("cluster", "lat", "lon") and centers.isnull().sum() == 3 * 2
    np.testing.assert_array_equal(centers.values.reshape(3, 12)[:, 2:], expected.cluster_centers_)
    with pytest.raises(InputError, match="lacks the features"):
        model.predict(cube.pad(lon=1))


def test_other_results_are_maps_too(scene):
    (rows, kept), cube = by_hand(scene), scene.chunk(y=4)
    model, mixture = kmeans(cube, dim="band"), FITS["mixture"](cube, dim="band")
    for found, expected, filler in [
        (model.transform(cube), model.transform(rows), np.nan),
        (model.is_outlier(cube), model.is_outlier(rows), False),
        *zip(model.nearest(cube, 2), model.nearest(rows, 2), (np.nan, -1), strict=True),
        (mixture.predict_proba(cube), mixture.predict_proba(rows), np.nan),
    ]:
        assert found.dims[:2] == ("y", "x") and found.dtype == expected.dtype
        flat = found.values.reshape(120, *expected.shape[1:])
        np.testing.assert_array_equal(flat[kept], expected)
        np.testing.assert_array_equal(flat[~kept], filler)


def test_undecoded_fill_values_are_masked(scene):
    packed = (
        (scene * 100).round().fillna(-32768).astype("int16").assign_attrs(_FillValue=-32768, scale_factor=0.5)
    )
    model, expected = kmeans(packed.chunk(y=5), dim="band"), kmeans((scene * 100).round() / 2, dim="band")
    xr.testing.assert_equal(model.labels_, expected.labels_)
    np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)


def test_a_lazy_map_notices_a_changed_cube_and_is_not_pickled(scene):
    values = scene.values.copy()
    model = kmeans(
        scene.copy(data=da.from_delayed(dask.delayed(lambda: values.copy())(), values.shape, float)),
        dim="band",
    )
    xr.testing.assert_equal(pickle.loads(pickle.dumps(model)).predict(scene), model.labels_)
    for change in (1, np.nan):
        values[0, 5, 5] += change
        with pytest.raises(InputError, match="no longer holds"):
            model.labels_.compute()


def test_a_stream_passes_over_a_scene_that_is_all_masked(scene):
    model = KMeans(3).partial_fit(scene, dim="band")
    before, clouded = model.cluster_centers_, (scene * np.nan).chunk(y=5)
    np.testing.assert_array_equal(model.partial_fit(clouded).cluster_centers_, before)
    assert (model.predict(clouded) == -1).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scene: kmeans(scene), "dim is None; name the dimensions .* among 'band', 'y', 'x'"),
        (lambda scene: kmeans(scene, dim="bands"), "dim is 'bands'"),
        (lambda scene: kmeans(scene, dim=scene.dims), "no samples"),
        (lambda scene: kmeans(scene.values, dim="band"), "dim is for xarray"),
        (lambda scene: kmeans(scene * np.nan, dim="band"), "Every sample"),
        (lambda scene: kmeans(scene.astype(str), dim="band"), "not real numbers"),
        (lambda scene: kmeans(scene, dim=["band", "y"], sample_weight=scene.y), "square root"),
        (lambda scene: kmeans(scene, dim="band", sample_weight=np.ones(12)), r"shape \(12,\)"),
        (lambda scene: kmeans(scene, dim="band", sample_weight=scene.y[:6]), "sample_weight is nan"),
        (
            lambda scene: kmeans(scene.to_dataset("band").assign(bounds=("side", [0, 1]))),
            "'bounds' has the sizes",
        ),
        (
            lambda scene: kmeans(scene, dim="band").predict(scene.where(scene.x < 9, np.inf)),
            "infinity in row 9 ",
        ),
    ],
)
def test_what_is_wrong_is_named(scene, call, message):
    with pytest.raises(InputError, match=message):
        call(scene)
