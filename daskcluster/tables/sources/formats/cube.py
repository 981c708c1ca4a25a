"""A NetCDF, Zarr or GeoTIFF cube, cut into slabs of consecutive pixels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.cubes.grid import Grid, Region
from daskcluster.tables.sources.cubes.opening import open_cube
from daskcluster.tables.sources.files import File
from daskcluster.tables.sources.source import Files
from daskcluster.wording import listing


@dataclass(frozen=True)
class Slab:
    grid: Grid
    region: Region
    row_bytes: int

    @property
    def file(self) -> File:
        return self.grid.file

    @property
    def n_rows(self) -> int:
        return math.prod(each.stop - each.start for each in self.region.values())

    @property
    def size(self) -> int:
        return self.n_rows * self.row_bytes

    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        # A store's stamp lists all its chunks, so one task checks it for all.
        check = self.file.format != "zarr" or not any(each.start for each in self.region.values())
        with self.file.reading(check), open_cube(self.file) as cube:
            rows = self.grid.rows(cube, self.region, set(columns))
        for start, stop in formats.even_cuts(self.n_rows, formats.BATCH_BYTES // self.row_bytes):
            yield rows.slice(start, stop - start)


def open_files(source: Files) -> formats.Opened:
    file, *others = source.files
    if others:
        raise InputError(
            f"A cube is one file, but the input has {listing(source.names, 3)}. Run each by itself, or "
            "combine them first, as with xarray's open_mfdataset and to_zarr."
        )
    with file.reading(), open_cube(file) as cube:
        grid = Grid.of(cube, file, source.request.options.dim)
        formats.refuse_too_wide(grid.width(cube), file.name)
        schema = grid.rows(cube, dict.fromkeys(grid.sizes, slice(1))).schema
        cuts, axes, notes = grid.cuts(cube), list(grid.axes(cube)), grid.passed_over(cube)
    ranges = (
        [slice(start, min(start + cuts[name], size)) for start in range(0, size, cuts[name])]
        for name, size in grid.sizes.items()
    )
    row_bytes = sum(kind.byte_width for kind in schema.types)
    slabs = [Slab(grid, dict(zip(grid.sizes, each, strict=True)), row_bytes) for each in product(*ranges)]
    return formats.Opened(slabs, {file.name: schema}, notes, row_labels=axes)
