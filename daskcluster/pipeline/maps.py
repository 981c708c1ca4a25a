"""The result of a cube: its table of labels becomes a map, of which the report shows an overview."""

import posixpath
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from daskcluster.report.overview import Overview
from daskcluster.storage.folder import Folder
from daskcluster.storage.paths import atomic_write, remove, storage_errors
from daskcluster.tables.labels.writing import Written
from daskcluster.tables.sources.cubes import MAP_NAMES
from daskcluster.tables.sources.cubes.grid import Grid
from daskcluster.tables.sources.cubes.opening import open_cube
from daskcluster.tables.sources.formats.cube import Slab
from daskcluster.tables.sources.table import Part, Table, open_table


def grid_of(table: Table) -> Grid | None:
    """If the table's rows are the pixels of a cube."""
    part = table.parts[0]
    return part.pieces[0].grid if isinstance(part, Part) and isinstance(part.pieces[0], Slab) else None


def overview(grid: Grid, labels: np.ndarray) -> Overview:
    with grid.file.reading(check=False), open_cube(grid.file) as cube:
        return Overview.of(labels, grid.sizes, grid.axes(cube))


def replace_with_map(grid: Grid, folder: Folder, written: Written) -> tuple[dict[str, str], Overview]:
    """Returns the summary's entry on the labels, and their overview."""
    from daskcluster.tables.labels.maps import CLUSTER, spool_layers, write_map  # needs xarray

    name, table = MAP_NAMES[grid.file.format], open_table([(folder / written.name).url])
    columns = {CLUSTER: written.cluster_column, "distance": written.distance_column, **written.extra_columns}
    parts = (part for part in table.parts if isinstance(part, Part))
    batches = (batch.rows for part in parts for batch in part.read(table.schema))
    with (
        storage_errors(str(folder / name), writing=True),
        TemporaryDirectory(dir=folder.path if folder.is_local else None) as scratch,
    ):
        layers, made = spool_layers(batches, columns, Path(scratch)), Path(scratch, name)
        remove(folder.fs, folder.locate(written.name))
        names = write_map(grid, layers, made)
        for file in filter(Path.is_file, [made, *made.rglob("*")]):
            relative = file.relative_to(scratch).as_posix()
            (folder / posixpath.dirname(relative)).make()
            with file.open("rb") as source, atomic_write(folder.fs, folder.locate(relative)) as target:
                shutil.copyfileobj(source, target)
        return {"file": name, **names}, overview(grid, layers[CLUSTER].values())
