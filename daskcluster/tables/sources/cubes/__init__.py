"""Cubes in NetCDF, Zarr and GeoTIFF files: pixels as rows, labels as a map. Imports nothing heavy."""

import os
from collections.abc import Callable, Mapping

from daskcluster.errors import InputError
from daskcluster.options.declaration import Given
from daskcluster.tables.sources.files import CUBE_FORMAT_OF, suffix_and_compression
from daskcluster.wording import listing, mention

MAP_NAMES = {"netcdf": "labels.nc", "geotiff": "labels.tif", "zarr": "labels.zarr"}
# As a `dim`: the variables alone are the features. xarray calls the dimension so when it stacks them.
VARIABLES = "variable"


def cube_options(
    inputs: object, given: Given, earlier: Callable[[], Mapping[str, object]], fitting: bool
) -> dict[str, object]:
    """`given`, with what follows if the input is a cube. `earlier` gets the settings that a run builds on."""
    paths = inputs if isinstance(inputs, list | tuple) else [inputs]
    if "dim" not in given and all(map(_is_named_as_cube, paths)):
        dim = earlier().get("dim")
        given = {**given, "dim": tuple(dim)} if isinstance(dim, list | tuple) else given
    if "dim" not in given:
        return dict(given)
    for name in ("keep", "format", "key", "partition_by_cluster"):
        if name in given:
            raise InputError(f"{mention(name)} has no meaning for a cube, whose labels are a map; remove it.")
    # A masked pixel is left out, not filled. The map is made from labels that copy no column.
    return {**({"missing": "drop"} if fitting else {}), **given, "keep": ()}


def _is_named_as_cube(path: object) -> bool:
    is_path = isinstance(path, str | os.PathLike)
    return is_path and suffix_and_compression(str(path).rstrip("/"))[0] in (*CUBE_FORMAT_OF, ".zarr")


def dim_advice(sizes: Mapping[str, int]) -> str:
    """What to tell a user who has not named a dimension of a cube with these."""
    example = "band" if "band" in sizes else next(iter(sizes), VARIABLES)
    return (
        f"Its dimensions are {listing(sizes)}. Name the one that holds the features, as in "
        f"{mention('dim', example)}; or pass {mention('dim', VARIABLES)} if each variable is one feature."
    )
