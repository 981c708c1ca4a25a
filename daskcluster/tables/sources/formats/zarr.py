"""Zarr arrays, cut along their own chunks."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import zarr

from daskcluster.errors import InputError
from daskcluster.storage.paths import missing_extra
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.cubes import dim_advice
from daskcluster.tables.sources.files import File
from daskcluster.tables.sources.formats import arrays
from daskcluster.tables.sources.source import Files
from daskcluster.wording import listing

_ENCODING_ATTRIBUTES = {"_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"}


class RowRange(arrays.RowRange):
    def read(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        # A store's stamp lists all its chunks, so one task checks it for all.
        with self.file.reading(check=self.start == 0):
            array = _open(self.file)
            values = _decoded(array, np.asarray(array[self.start : self.stop]))
        step = arrays.batch_rows(values.shape, values.dtype)
        for start in range(0, len(values), step):
            yield arrays.as_table(values[start : start + step])


def open_files(source: Files) -> formats.Opened:
    files = source.files
    pieces, schemas = [], {}
    for file in files:
        with file.reading():
            array = _open(file)
        arrays.check(array.shape, np.dtype(array.dtype), file.name)
        shape, dtype = array.shape, _decoded(array, np.empty(0, array.dtype)).dtype
        schemas[file.name] = arrays.as_table(np.empty((0, *shape[1:]), dtype)).schema
        step = arrays.part_rows(shape, dtype)
        step = step - step % array.chunks[0] or step
        for start in range(0, shape[0], step):
            stop = min(start + step, shape[0])
            pieces.append(RowRange(file, (stop - start) * arrays.row_bytes(shape, dtype), start, stop))
    return formats.Opened(pieces, schemas)


def _dimensions(array: zarr.Array) -> list[str]:
    names: Any = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    return list(names or ())


def _decoded(array: zarr.Array, values: np.ndarray) -> np.ndarray:
    """Stored values as xarray reads them: unpacked by a scale and an offset, with NaN for the fill value."""
    attributes: dict[str, Any] = dict(array.attrs)
    if array.metadata.zarr_format == 2 and _dimensions(array) and array.metadata.fill_value is not None:
        attributes["_FillValue"] = array.metadata.fill_value
    # As text, a fill value is a float in base64, which is how xarray writes it to version 3.
    if isinstance(fill := attributes.get("_FillValue"), str):
        attributes["_FillValue"] = np.frombuffer(base64.b64decode(fill), "<f8")[0]
    if "_FillValue" in attributes and np.isnan(attributes["_FillValue"]):
        del attributes["_FillValue"]
    if _ENCODING_ATTRIBUTES.isdisjoint(attributes):
        return values
    try:
        import xarray
    except ImportError:
        raise missing_extra("Reading packed or masked Zarr values", "xarray") from None
    stored = xarray.Dataset({"values": (["rows", "features"][: values.ndim], values, attributes)})
    return np.asarray(
        xarray.decode_cf(stored, decode_times=False, decode_timedelta=False, decode_coords=False)["values"]
    )


def open_node(file: File) -> zarr.Array | zarr.Group:
    store = (
        file.path if file.is_local else zarr.storage.FsspecStore.from_mapper(file.fs.get_mapper(file.path))
    )
    return zarr.open(store, mode="r")


def _open(file: File) -> zarr.Array:
    """The array at the path, or the only one in the group there."""
    node = open_node(file)
    if isinstance(node, zarr.Array):
        return node
    # xarray stores the coordinates beside the values, each as an array along the dimension of its name.
    members = {name: array for name, array in sorted(node.arrays()) if _dimensions(array) != [name]}
    sizes = {
        name: size
        for array in members.values()
        for name, size in zip(_dimensions(array), array.shape, strict=False)
    }
    if any(len(_dimensions(array)) > 2 for array in members.values()):
        raise InputError(f"{file.name} is a cube. {dim_advice(sizes)}")
    if len(members) != 1:
        raise InputError(
            f"{file.name} is a group of {len(members)} arrays ({listing(members)}). "
            f"Name one, as in {file.name}/{next(iter(members), 'NAME')}."
            + (f" Or is it a cube? {dim_advice(sizes)}" if sizes else "")
        )
    return members.popitem()[1]
