"""Which variables and dimensions of a cube make its table, and the pixels of a region as rows of it."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.tables.arrow import from_numpy
from daskcluster.tables.names import distinct_names
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.cubes import VARIABLES, dim_advice
from daskcluster.tables.sources.files import File
from daskcluster.wording import listing, mention

if TYPE_CHECKING:
    import xarray as xr

Region = Mapping[str, slice]
_VALUE_BYTES = 8  # at most, once decoded


@dataclass(frozen=True)
class Grid:
    """Each position along the dimensions of `sizes` is a row, in the order of the cube's own elements."""

    file: File
    dims: tuple[str, ...]  # that hold the features
    variables: tuple[str, ...]
    sizes: dict[str, int]

    @classmethod
    def of(cls, cube: "xr.Dataset", file: File, dim: tuple[str, ...] | None) -> "Grid":
        numeric = {
            str(name): {str(each): size for each, size in array.sizes.items()}
            for name, array in cube.data_vars.items()
            if array.ndim and array.dtype.kind in "biuf"
        }
        every = {name: size for sizes in numeric.values() for name, size in sizes.items()}
        if not every:
            raise InputError(f"{file.name} has no variable of numbers with a dimension, outside of groups.")
        if dim is None:
            raise InputError(f"{file.name} is a cube. {dim_advice(every)}")
        dims = tuple(name for name in dict.fromkeys(dim) if name != VARIABLES or name in every)
        holders = [sizes for sizes in numeric.values() if set(dims) < set(sizes)]
        if not holders or (file.format == "geotiff" and dims != ("band",)):
            raise InputError(
                f"{mention('dim', ','.join(dim))} leaves no map of {file.name} to label. {dim_advice(every)}"
            )
        largest = max(holders, key=lambda sizes: math.prod(sizes.values()))
        if not all(largest.values()):
            raise InputError(f"{file.name} is empty: its sizes are {largest}.")
        own = {name: size for name, size in largest.items() if name not in dims}
        variables = [name for name, sizes in numeric.items() if set() < set(sizes) - set(dims) <= set(own)]
        return cls(file, dims, tuple(sorted(variables, key=lambda name: numeric[name] is not largest)), own)

    def passed_over(self, cube: "xr.Dataset") -> list[str]:
        """A note on the variables that are no columns."""
        names = [
            str(name) for name, each in cube.data_vars.items() if each.ndim and name not in self.variables
        ]
        why = f"which are not numbers over {listing(self.sizes)}"
        return [f"Passed over the variables {listing(names, 5)}, {why}."] if names else []

    def width(self, cube: "xr.Dataset") -> int:
        """How many columns the variables give."""
        return sum(math.prod(cube[name].sizes.get(dim, 1) for dim in self.dims) for name in self.variables)

    def cuts(self, cube: "xr.Dataset") -> dict[str, int]:
        """The extent of a slab, which holds consecutive rows and is small enough for a task."""
        room = max(1, formats.PART_BYTES // ((self.width(cube) + len(self.sizes)) * _VALUE_BYTES))
        stored = cube[self.variables[0]].encoding.get("preferred_chunks", {})
        steps = {}
        for name, size in reversed(self.sizes.items()):
            # A stored chunk that two slabs share is unpacked twice.
            steps[name] = size if size <= room else room - room % stored.get(name, 1) or room
            room = max(1, room // size)
        return {name: steps[name] for name in self.sizes}

    def axes(self, cube: "xr.Dataset") -> dict[str, np.ndarray]:
        """The coordinates of those of the map's dimensions that have numbers, other than times."""
        return {
            name: cube[name].to_numpy()
            for name in self.sizes
            if name in cube.indexes and cube[name].dtype.kind in "iuf" and not _holds_times(cube[name])
        }

    def rows(self, cube: "xr.Dataset", region: Region, columns: Collection[str] | None = None) -> pa.Table:
        """The region's pixels: their coordinates, and then their values."""
        from daskcluster.engine.inputs.cube import Cube  # needs xarray

        part = cube[list(self.variables)].reset_coords(drop=True).isel(region)
        part = part.assign_coords({name: _labels(part[name]) for name in self.dims if name in part.indexes})
        is_single = len(self.variables) == 1 and self.dims
        stacked = Cube(part[self.variables[0]].load() if is_single else part.load(), self.dims)
        names = stacked.names
        if is_single and len(self.dims) == 1 and not all(name[:1].isalpha() for name in names):
            names = [f"{self.dims[0]}={name}" for name in names]
        # A column with "time" in its name may pass for one of dates, and options have the form NAME=VALUE.
        for dim in filter(lambda dim: _holds_times(cube[dim]), self.dims):
            names = [name.replace(f"{dim}=", "") for name in names]
        names = [name.replace("=", "_") for name in names]
        shape, axes = [part.sizes[name] for name in self.sizes], self.axes(part)
        places = [
            np.broadcast_to(axes[name].reshape(-1, *[1] * (len(shape) - axis - 1)), shape)
            for axis, name in enumerate(self.sizes)
            if name in axes
        ]
        every = zip(distinct_names([*axes, *names]), [*places, *stacked.samples.T], strict=True)
        return pa.table(
            {name: from_numpy(values.ravel()) for name, values in every if columns is None or name in columns}
        )


def _holds_times(coordinate: "xr.DataArray") -> bool:
    return " since " in str(coordinate.attrs.get("units"))


def _labels(coordinate: "xr.DataArray") -> np.ndarray:
    """A coordinate as it reads in the name of a column."""
    import xarray as xr

    if _holds_times(coordinate):
        with suppress(ValueError):  # as for months, which have no one length
            times = xr.decode_cf(xr.Dataset({"times": coordinate.variable.to_base_variable()}))["times"]
            return np.array([str(time).removesuffix(" 00:00:00") for time in times.to_index()])
    return coordinate.to_numpy().astype(str)
