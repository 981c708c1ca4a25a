"""The labels of a cube as a map in the cube's own format, written a slab at a time."""

import math
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pyarrow as pa
import xarray as xr
from dask.local import get_sync

from daskcluster.tables.labels.labelling import NO_CLUSTER
from daskcluster.tables.sources.cubes.grid import Grid
from daskcluster.tables.sources.cubes.opening import local_path, open_cube
from daskcluster.wording import free_name

CLUSTER = "cluster"
_GDAL_CACHE_BYTES = 2**26  # Its default is a share of the machine's memory.


class Layer(NamedTuple):
    """A value for each pixel, in a raw file on this machine."""

    path: Path
    dtype: np.dtype

    def values(self) -> np.ndarray:
        return np.memmap(self.path, self.dtype, "r")

    def lazily(self, shape: tuple[int, ...], slab: tuple[int, ...]) -> da.Array:
        chunks = da.core.normalize_chunks(slab, shape)
        meta = np.empty((0,) * len(shape), self.dtype)
        return da.map_blocks(partial(_read_slab, self), chunks=chunks, dtype=self.dtype, meta=meta)


def _read_slab(layer: Layer, block_info: Any = None) -> np.ndarray:
    place = block_info[None]
    first = int(np.ravel_multi_index([start for start, _ in place["array-location"]], place["shape"]))
    count, offset = math.prod(place["chunk-shape"]), first * layer.dtype.itemsize
    return np.fromfile(layer.path, layer.dtype, count, offset=offset).reshape(place["chunk-shape"])


def spool_layers(batches: Iterable[pa.Table], names: Mapping[str, str], folder: Path) -> dict[str, Layer]:
    """The labels' columns that hold numbers. `names` has the column for the name of each layer."""
    layers = {}
    for rows in batches:
        for name, column in names.items():
            kind = rows[column].type
            if pa.types.is_floating(kind):
                values = rows[column].to_numpy().astype(np.float32)
            elif pa.types.is_primitive(kind):
                values = rows[column].fill_null(False if kind == pa.bool_() else NO_CLUSTER).to_numpy()
            else:
                continue
            layers[name] = Layer(folder / name, values.dtype)
            with layers[name].path.open("ab") as file:
                file.write(values.tobytes())
    return layers


def write_map(grid: Grid, layers: Mapping[str, Layer], path: Path) -> dict[str, str]:
    """Returns what the file calls each layer that it holds."""
    with open_cube(grid.file) as cube:
        cuts = grid.cuts(cube)
        shape, slab = tuple(grid.sizes.values()), tuple(cuts.values())
        arrays = {name: layer.lazily(shape, slab) for name, layer in layers.items()}
        if grid.file.format == "geotiff":
            _write_geotiff(grid, arrays[CLUSTER], path)
            return {CLUSTER: CLUSTER}
        labels = _coordinates(cube, grid)
        names = {name: free_name(name, [*map(str, labels.coords), *grid.sizes]) for name in layers}
        mapping = cube[grid.variables[0]].encoding.get("grid_mapping")
        encoding = {"grid_mapping": mapping} if mapping else {}
        if grid.file.format == "netcdf":
            encoding |= {"zlib": True, "complevel": 1, "chunksizes": slab}
        for name, array in arrays.items():
            labels[names[name]] = xr.Variable(list(grid.sizes), array, encoding=encoding)
        labels[names[CLUSTER]].attrs["long_name"] = f"cluster id, or {NO_CLUSTER} for none"
        labels = labels.chunk(cuts)
        if grid.file.format == "netcdf":
            writing = labels.to_netcdf(path, engine="netcdf4", compute=False)
        else:
            version = cube.encoding["zarr_format"]
            writing = labels.to_zarr(path, zarr_format=version, consolidated=version == 2, compute=False)
        writing.compute(scheduler=get_sync)  # here, where the layers are
    return names


def _coordinates(cube: xr.Dataset, grid: Grid) -> xr.Dataset:
    """Those over the map's dimensions, with their cells' bounds, and those over none, as a projection is."""
    kept = {name: each for name, each in cube.coords.items() if set(each.dims) <= set(grid.sizes)}
    bounds = {name: bound for name in kept if (bound := kept[name].encoding.get("bounds")) in cube.coords}
    kept |= {bound: cube[bound] for bound in bounds.values()}
    coordinates = xr.Dataset(coords={name: each.variable for name, each in kept.items()}).drop_encoding()
    for name, bound in bounds.items():
        coordinates[name].encoding["bounds"] = bound
    return coordinates


def _write_geotiff(grid: Grid, clusters: da.Array, path: Path) -> None:
    """A GeoTIFF's bands share one type, so it holds the ids alone."""
    import rasterio
    from rasterio.windows import Window

    with local_path(grid.file) as original, rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
        with rasterio.open(original) as scene:
            points, their_crs = scene.gcps
            place = {"gcps": points, "crs": their_crs} if points else {"crs": scene.crs}
            place |= {
                "rpcs": scene.rpcs,
                "transform": None if scene.transform.is_identity else scene.transform,
            }
        height, width = clusters.shape
        storage = {
            "dtype": clusters.dtype,
            "nodata": NO_CLUSTER,
            "compress": "deflate",
            "bigtiff": "if_safer",
        }
        with rasterio.open(path, "w", "GTiff", width, height, 1, **place, **storage) as image:
            image.set_band_description(1, CLUSTER)
            for region in da.core.slices_from_chunks(clusters.chunks):
                image.write(
                    clusters[region].compute(scheduler=get_sync), 1, window=Window.from_slices(*region)
                )
