"""Finds a table's columns in a data file that was written before some were renamed, dropped or added."""

import json
from collections.abc import Sequence

import pyarrow as pa

# Keys of a field's metadata.
FORMER_NAMES = b"daskcluster.former_names"
_ID, _DELTA_ID = b"PARQUET:field_id", b"delta.columnMapping.id"
_PHYSICAL_NAME = b"delta.columnMapping.physicalName"


def position_of(column: pa.Field, stored: Sequence[pa.Field]) -> int | None:
    """A column's lasting name or id decides, if it has one: its present name may have been another's."""
    about, names = column.metadata or {}, [each.name for each in stored]
    physical = about.get(_PHYSICAL_NAME, b"").decode()
    wanted_id = about.get(_ID) or about.get(_DELTA_ID)
    ids = [(each.metadata or {}).get(_ID) for each in stored]
    if wanted_id and any(ids) and physical not in names:
        return ids.index(wanted_id) if wanted_id in ids else None
    aliases = json.loads(about[FORMER_NAMES]) if FORMER_NAMES in about else [physical or column.name]
    return next((names.index(alias) for alias in aliases if alias in names), None)


def with_current_names(values: pa.ChunkedArray, current: pa.DataType) -> pa.ChunkedArray:
    """The values with the fields inside them named as they are now, ready for a cast that goes by name."""
    renamed = _renamed(values.type, current)
    if renamed == values.type:
        return values
    return pa.chunked_array([pa.concat_arrays(values.chunks).view(renamed)])


def _renamed(stored: pa.DataType, current: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(stored) and pa.types.is_struct(current):
        fields = [each.with_name(f"dropped field {i}") for i, each in enumerate(stored)]
        for each in current:
            if (at := position_of(each, list(stored))) is not None:
                fields[at] = fields[at].with_name(each.name).with_type(_renamed(stored[at].type, each.type))
        return pa.struct(fields)
    if pa.types.is_map(stored) and pa.types.is_map(current):
        items = stored.item_field.with_type(_renamed(stored.item_type, current.item_type))
        return pa.map_(stored.key_field.with_type(_renamed(stored.key_type, current.key_type)), items)
    if isinstance(stored, pa.ListType | pa.LargeListType) and isinstance(
        current, pa.ListType | pa.LargeListType
    ):
        listed = pa.list_ if pa.types.is_list(stored) else pa.large_list
        return listed(stored.value_field.with_type(_renamed(stored.value_type, current.value_type)))
    return stored
