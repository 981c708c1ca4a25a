"""CSV that a spreadsheet opens safely: UTF-8, commas, decimal points, and no text that runs as a formula."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.tables.arrow import from_strings, is_number, null_where, plain_array
from daskcluster.tables.cells.spelling import DRESSED_NUMBER, plain_numbers

_TEXT = pa.large_string()
_FORMULA = "^(?:[\t\r]|\\s*[-+=@\uff0d\uff0b\uff1d\uff20])"
_HARMLESS = rf"{DRESSED_NUMBER}|^(?:-+|[-+](?i:inf|infinity|nan))$"
# With semicolons and tabs quoted too, a spreadsheet set to split there finds no formula within a cell.
_NEEDS_QUOTES = '[",;\t\r\n]'


def csv_bytes(rows: pa.Table, header: bool = True) -> bytes:
    names = ",".join(_escaped(from_strings(rows.column_names)).to_pylist()) + "\n" if header else ""
    if not rows.num_rows:
        return names.encode()
    columns = [_cells(plain_array(column)) for column in rows.columns]
    lines = _join(*columns, separator=",")
    lines = _join(lines, "\n")
    ends = np.frombuffer(lines.buffers()[1], np.int64, len(lines) + 1)
    return names.encode() + lines.buffers()[2][: ends[-1]].to_pybytes()


def _cells(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_floating(kind):
        return null_where(pc.is_nan(column), column.cast(_TEXT))
    if is_number(kind) or pa.types.is_temporal(kind):
        return column.cast(_TEXT)
    try:
        return _escaped(column.cast(_TEXT))
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists, records and raw bytes.
        return _escaped(pa.array([_spell(value) for value in column.to_pylist()], _TEXT))


def _spell(value: object) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_spell)
    return None if value is None else value.hex() if isinstance(value, bytes) else str(value)


def _escaped(cells: pa.Array) -> pa.Array:
    # Most columns of a text file are plain numbers, which parse far faster than they match a pattern.
    if plain_numbers(cells) is not None:
        return cells
    formula = pc.match_substring_regex(cells, _FORMULA)
    if pc.any(formula).as_py():
        formula = pc.and_not(formula, pc.match_substring_regex(cells, _HARMLESS))
        cells = pc.if_else(formula, _join("'", cells), cells)
    quote = pc.match_substring_regex(cells, _NEEDS_QUOTES)
    if pc.any(quote).as_py():
        cells = pc.if_else(quote, _join('"', pc.replace_substring(cells, '"', '""'), '"'), cells)
    return cells


def _join(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    typed = [from_strings([part])[0] if isinstance(part, str) else part for part in (*parts, separator)]
    return pc.binary_join_element_wise(*typed, null_handling="replace")
