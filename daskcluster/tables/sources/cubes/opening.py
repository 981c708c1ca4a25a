"""A cube's file as an xarray Dataset, whose values are read only when they are asked for."""

import shutil
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from daskcluster.errors import InputError
from daskcluster.storage.paths import optional_library
from daskcluster.tables.sources.files import File

if TYPE_CHECKING:
    import xarray as xr

# The NetCDF library crashes if two threads use it at once, and xarray guards only its reading of values.
_ONE_THREAD = threading.RLock()
# Times stay as they are stored, so that the map gets them back exactly, whatever their calendar.
_DECODING: dict[str, Any] = {"decode_coords": "all", "decode_times": False, "decode_timedelta": False}


@contextmanager
def open_cube(file: File) -> Iterator["xr.Dataset"]:
    """Values come unpacked, with NaN where they are masked."""
    xarray = optional_library("xarray", "xarray", file.name)
    if file.format == "zarr":
        from daskcluster.tables.sources.formats.zarr import open_node

        if hasattr(node := open_node(file), "shape"):
            raise InputError(f"{file.name} is a bare array. As a cube, give the group that xarray wrote.")
        version = node.metadata.zarr_format
        cube = xarray.open_zarr(node.store, chunks=None, consolidated=False, zarr_format=version, **_DECODING)
        cube.encoding["zarr_format"] = version
        yield cube
    elif file.format == "netcdf":
        optional_library("netCDF4", "xarray", file.name)
        with local_path(file) as path, _netcdf(path) as cube:
            yield cube
    else:
        rioxarray = optional_library("rioxarray", "xarray", file.name)
        with local_path(file) as path, rioxarray.open_rasterio(path, mask_and_scale=True) as bands:
            yield _raster(bands)


@contextmanager
def _netcdf(path: str) -> Iterator["xr.Dataset"]:
    """Raises a ValueError for a damaged file, which `File.reading` explains."""
    import xarray as xr

    try:
        store = xr.backends.NetCDF4DataStore.open(path)
    except OSError as error:
        if (error.errno or 0) < 0:  # the library's own codes
            raise ValueError(error.strerror) from None
        raise
    with closing(store):
        # The library reads zeros past the end of a classic file, whose values are stored as they are.
        stored = sum(each.size * np.dtype(each.dtype).itemsize for each in store.ds.variables.values())
        if store.ds.data_model.startswith("NETCDF3") and stored > Path(path).stat().st_size:
            raise ValueError("it is shorter than its values")
        yield xr.open_dataset(store, **_DECODING)


def _raster(bands: "xr.DataArray") -> "xr.Dataset":
    """With the bands under their descriptions, if each has its own."""
    described = bands.attrs.get("long_name", ())
    described = [described] if isinstance(described, str) else list(described)
    if all(described) and len(set(described)) == bands.sizes["band"]:
        bands = bands.assign_coords(band=described)
    if bands.rio.transform().is_identity:  # a plain image, whose coordinates only count its pixels
        bands = bands.drop_vars(["x", "y"], errors="ignore")
    return bands.drop_attrs(deep=False).to_dataset(name="bands")


@contextmanager
def local_path(file: File) -> Iterator[str]:
    """For the NetCDF and GeoTIFF libraries, which read from a disk. One thread at a time is let in."""
    with _ONE_THREAD, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="rasterio|rioxarray")  # an image need not be georeferenced
        yield file.path if file.is_local else str(Path(_download(file).name, "cube"))


@lru_cache(maxsize=1)
def _download(file: File) -> TemporaryDirectory[str]:
    """The folder is removed when another file takes its place here, or when the process ends."""
    folder = TemporaryDirectory(prefix="daskcluster-")
    with file.open() as source, Path(folder.name, "cube").open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return folder
