"""Cubes in files, from the command and from jobs to their maps."""

import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray as xr
from click.testing import CliRunner
from sklearn.metrics import adjusted_rand_score

from daskcluster import InputError, fit_table, run_job
from daskcluster.cli.main import commands
from daskcluster.jobs.naming import name_clusters
from daskcluster.report.overview import Overview
from daskcluster.tables.sources import formats

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:rioxarray")

BANDS = ["red", "green", "nir"]
SPECTRA = np.array([[300, 500, 3000], [900, 800, 200], [2000, 2200, 2500]])


def make_scene(seed=0):
    """Three kinds of ground in whole numbers, and their map. A cloud covers all bands, and a fault one."""
    random = np.random.default_rng(seed)
    truth = random.choice(3, (14, 20), p=[0.5, 0.3, 0.2])
    values = (SPECTRA[truth] + random.normal(0, 30, (14, 20, 3))).round().astype(np.float32)
    values[:3, :6], values[9, 4 + seed, 1] = np.nan, np.nan
    coords = {"y": 5e6 - 30.0 * np.arange(14), "x": 4e5 + 30.0 * np.arange(20), "band": BANDS}
    scene = xr.DataArray(values, coords, name="reflectance").transpose("band", ...).rio.write_crs(32633)
    return scene, np.where(np.isnan(values).any(axis=2), -1, truth)


def save(scene, path):
    """As integers with a fill value."""
    scene = scene.copy()
    scene.encoding |= {"dtype": "int16", "_FillValue": -9999}
    if path.suffix == ".tif":
        scene.assign_attrs(long_name=tuple(scene.band.values)).rio.to_raster(path)
    elif path.suffix == ".nc":
        scene.to_netcdf(path)
    else:
        scene.to_zarr(path, zarr_format=2)
    return path


def read_map(path):
    if path.suffix == ".tif":
        with rioxarray.open_rasterio(path) as bands:
            return bands.squeeze("band", drop=True).load()
    return xr.load_dataset(path, decode_coords="all")["cluster"]


def charted(page):
    return json.loads(re.search(r'id="overview".*?json">(.*?)</script>', page, re.DOTALL)[1])["data"][0]


@pytest.mark.parametrize("suffix", [".nc", ".tif", ".zarr"])
def test_a_scene_is_mapped_named_and_followed(tmp_path, suffix, snapshot):
    scene, truth = make_scene()
    out, name = tmp_path / "out", f"labels{suffix}"
    job = {"input": save(scene, tmp_path / f"a{suffix}"), "output": out, "n_clusters": 3, "dim": "band"}
    summary = run_job(job)
    assert summary["features"] == BANDS and summary["labels"]["file"] == name
    assert {file.split("/")[0] for file in summary["files"] if "labels" in file} == {name}
    labels = read_map(out / name)
    np.testing.assert_array_equal(labels, truth)  # ids go by size
    assert (labels.rio.crs, labels.rio.transform()) == (scene.rio.crs, scene.rio.transform())
    np.testing.assert_array_equal(labels.y, scene.y)
    assert charted((out / "report.html").read_text())["z"] == np.where(truth < 0, None, truth).tolist()

    before = snapshot(out)
    run_job(job)
    assert snapshot(out) == before
    name_clusters(str(out), {0: "Forest"})
    np.testing.assert_array_equal(read_map(out / name), truth)

    later, truth = make_scene(seed=1)
    path = save(later.isel(band=[2, 0, 1]), tmp_path / f"b{suffix}")
    for key in ("model", "previous"):
        run_job({"input": path, "output": tmp_path / key, key: out})
        np.testing.assert_array_equal(read_map(tmp_path / key / name), truth)


@pytest.mark.parametrize(("suffix", "part_bytes"), [(".nc", 4000), (".tif", 600), (".zarr", 4000)])
def test_slabs_give_the_labels_of_the_same_table(tmp_path, monkeypatch, suffix, part_bytes):
    scene = make_scene()[0].isel(y=slice(10))
    table = pd.DataFrame(scene.values.reshape(3, -1).T, columns=BANDS)
    expected = fit_table(table, 7, missing="drop", algorithm="lloyd").labels.to_numpy()
    monkeypatch.setattr(formats, "PART_BYTES", part_bytes)
    job = {"input": save(scene, tmp_path / f"a{suffix}"), "output": tmp_path / "out", "dim": "band"}
    run_job(job | {"n_clusters": 7, "algorithm": "lloyd"})
    np.testing.assert_array_equal(read_map(tmp_path / f"out/labels{suffix}").values.ravel(), expected)


def test_fit_table_on_a_path(tmp_path):
    scene, truth = make_scene()
    result = fit_table(path := save(scene, tmp_path / "a.nc"), 3, dim="band", outliers=0.02)
    assert adjusted_rand_score(result.labels, truth.ravel()) == 1
    assert "The map" in result._repr_html_()
    result.save(tmp_path / "out")
    saved = xr.load_dataset(tmp_path / "out/labels.nc")
    np.testing.assert_array_equal(saved.distance.isnull(), truth < 0)
    np.testing.assert_array_equal(saved.cluster.values.ravel(), result.labels)
    assert 0 < saved.outlier.sum() < 10
    np.testing.assert_array_equal(fit_table(path, previous=result).labels, result.labels)


@pytest.fixture
def climate(tmp_path):
    """Two regimes in time. One cell is always masked; there are bounds, and latitudes for each cell."""
    regime = np.arange(12) % 3 == 0
    heat = (
        np.random.default_rng(0).normal(size=(12, 4, 5)) + 20 * regime[:, None, None] + 50_000
    )  # as a spreadsheet's dates
    heat[:, 0, 0] = np.nan
    coords = {"time": pd.date_range("2020-01-01", periods=12), "lat": [10.0, 20, 30, 40], "lon": range(5)}
    cube = xr.Dataset({"heat": (list(coords), heat), "rain": (list(coords), -heat)}, coords)
    cube["lat_bnds"] = ("lat", "nv"), cube.lat.values[:, None] + [-5, 5]
    cube["lat"].attrs["bounds"] = "lat_bnds"
    cube.coords["area"] = ("lat", "lon"), np.arange(20.0).reshape(4, 5)
    cube["station"] = "site", [1, 2]
    cube.to_netcdf(tmp_path / "climate.nc")
    return cube, regime, {"input": tmp_path / "climate.nc", "output": tmp_path / "out", "n_clusters": 2}


def test_variables_as_features(climate):
    cube, regime, job = climate
    summary = run_job(job | {"dim": "variable"})
    assert summary["features"] == ["heat", "rain"] and "'station'" in summary["notes"][0]
    saved = xr.load_dataset(job["output"] / "labels.nc")
    np.testing.assert_array_equal(saved.cluster, np.where(cube.heat.isnull(), -1, regime[:, None, None]))
    for name in ("time", "lat_bnds", "area"):
        np.testing.assert_array_equal(saved[name], cube[name])


def test_cells_as_features_leave_out_those_always_masked(climate):
    _, regime, job = climate
    summary = run_job(job | {"dim": "lat,lon", "exclude": "rain*"})
    assert len(summary["features"]) == 19
    assert adjusted_rand_score(regime, read_map(job["output"] / "labels.nc")) == 1


def test_times_as_features_are_named_by_date(climate):
    features = run_job(climate[2] | {"dim": "time"})["features"]
    assert len(features) == 24 and features[1] == "heat 2020-01-02"


@pytest.mark.servers
def test_on_a_cluster(tmp_path, client):
    scene, truth = make_scene()
    job = {"input": save(scene, tmp_path / "a.nc"), "output": tmp_path / "out", "dim": "band"}
    run_job(job | {"n_clusters": 3}, client=client)
    np.testing.assert_array_equal(read_map(tmp_path / "out/labels.nc"), truth)


@pytest.mark.parametrize("suffix", [".tif", ".zarr"])
def test_other_storage(tmp_path, suffix):
    import fsspec

    scene, truth = make_scene()
    fs, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    fs.put(str(save(scene, tmp_path / f"a{suffix}")), f"{root}/a{suffix}", recursive=True)
    run_job({"input": f"{root}/a{suffix}", "output": f"{root}/out", "dim": "band", "n_clusters": 3})
    fs.get(f"{root}/out", str(tmp_path / "out"), recursive=True)
    fs.rm(root, recursive=True)
    np.testing.assert_array_equal(read_map(tmp_path / f"out/labels{suffix}"), truth)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    "transform", [rasterio.Affine(20, 5, 4e5, 5, -20, 5e6), None], ids=["turned", "plain"]
)
def test_images_without_axes(tmp_path, transform):
    scene, truth = make_scene()
    place = {"transform": transform, "crs": transform and "EPSG:32633"}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 20, 14, 3, dtype="float32", **place) as image:
        image.write(scene.values)
    summary = run_job(
        {"input": tmp_path / "a.tif", "output": tmp_path / "out", "dim": "band", "n_clusters": 3}
    )
    assert summary["features"] == ["band_1", "band_2", "band_3"]
    with rasterio.open(tmp_path / "out/labels.tif") as image:
        assert (image.transform, image.nodata) == (transform or rasterio.Affine.identity(), -1)
        np.testing.assert_array_equal(image.read(1), truth)


@pytest.mark.parametrize("suffix", [".nc", ".tif", ".zarr"])
def test_refusals(tmp_path, suffix, monkeypatch):
    path, out = save(make_scene()[0], tmp_path / f"a{suffix}"), tmp_path / "out"
    job = {"input": path, "output": out, "dim": "band", "n_clusters": 3}
    shown = CliRunner().invoke(commands, ["fit", str(path), "-o", str(out)])
    assert re.search(r"'band', 'y', 'x'.*--dim band", " ".join(f"{shown.output}{shown.exception}".split()))
    for change, message in [
        ({"dim": "bands"}, "'band', 'y', 'x'"),
        ({"dim": "band,y,x"}, "no map"),
        ({"format": "csv"}, "labels are a map"),
        ({"input": [path, save(make_scene()[0], tmp_path / f"b{suffix}")]}, "one file"),
    ]:
        with pytest.raises(InputError, match=message):
            run_job(job | change)
    with monkeypatch.context() as patch, pytest.raises(InputError, match=r'pip install "\.\[xarray\]"'):
        patch.setitem(sys.modules, {".nc": "netCDF4", ".tif": "rioxarray", ".zarr": "xarray"}[suffix], None)
        run_job(job)
    out.mkdir(exist_ok=True)
    (out / f"labels{suffix}").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        run_job(job | {"overwrite": True})


@pytest.mark.parametrize("name", ["a.nc", "a.tif", "classic.nc"])
def test_a_file_that_is_cut_short(tmp_path, name):
    path = save(scene := make_scene()[0], tmp_path / name)
    if name == "classic.nc":
        scene.drop_vars("spatial_ref").to_netcdf(path, format="NETCDF3_CLASSIC")
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(InputError, match="truncated"):
        fit_table(path, 3, dim="band")


def test_a_large_map_is_thinned_and_stands_upright():
    labels = np.random.default_rng(0).integers(5, size=(2, 1200, 30))
    overview = Overview.of(labels.ravel(), {"time": 2, "lon": 1200, "lat": 30}, {"lat": np.arange(30.0)})
    np.testing.assert_array_equal(overview.ids, labels[0, ::3, ::3].T)
    assert overview.chart()["data"][0]["y"] == list(range(0, 30, 3))
    assert "'time'" in overview.caption
