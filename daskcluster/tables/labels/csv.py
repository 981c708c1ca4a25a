"""CSV that a spreadsheet opens safely: UTF-8, commas, and no text that runs as a formula."""

import io
import json
from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.tables.arrow import from_strings, is_number, null_where, plain_array
from daskcluster.tables.cells.spelling import DRESSED_NUMBER, SPELLED, plain_numbers

_TEXT = pa.large_string()
_FORMULA = "^(?:[\t\r]|\\s*[-+=@\uff0d\uff0b\uff1d\uff20])"
_HARMLESS = rf"{DRESSED_NUMBER}|^(?:-+|[-+](?i:inf|infinity|nan))$"
# With semicolons and tabs quoted too, a spreadsheet set to split there finds no formula within a cell.
# Polars would quote neither, so the quotes are set here.
_NEEDS_QUOTES = '[",;\t\r\n]'


class Csv(NamedTuple):
    content: bytes
    escaped: int  # the cells that got a leading '


def csv_bytes(rows: pa.Table) -> bytes:
    """A small table, which is not worth the time that importing Polars takes."""
    columns = [_cells(plain_array(column))[0].cast(_TEXT).to_pylist() for column in rows.columns]
    lines = (",".join(cell or "" for cell in row) + "\n" for row in zip(*columns, strict=True))
    return csv_header(rows.column_names).content + "".join(lines).encode()


def csv_header(names: list[str]) -> Csv:
    cells, escaped = _escaped(from_strings(names))
    return Csv(f"{','.join(cells.to_pylist())}\n".encode(), escaped)


def csv_rows(rows: pa.Table, numeric: Collection[str] = ()) -> Csv:
    """The `numeric` columns are known to hold plain numbers as text, so they need no check."""
    import polars as pl  # not at the top: slow to import

    columns, escaped = [], 0
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        cells, count = (column, 0) if name in numeric else _cells(plain_array(column))
        columns.append(cells)
        escaped += count
    frame = pl.DataFrame(pa.table(columns, names=[str(position) for position in range(len(columns))]))
    frame.write_csv(content := io.BytesIO(), include_header=False, quote_style="never")
    return Csv(content.getvalue(), escaped)


def _cells(column: pa.Array) -> tuple[pa.Array, int]:
    kind = column.type
    if isinstance(kind, pa.ExtensionType) and kind.extension_name.startswith("pandas."):
        return _escaped(pa.array(column.to_pandas().astype("string"), _TEXT))  # periods and intervals
    if pa.types.is_floating(kind):
        return (null_where(nan, column) if (nan := pc.is_nan(column)).true_count else column), 0
    if pa.types.is_integer(kind):
        return column, 0
    if is_number(kind) or pa.types.is_temporal(kind):
        return column.cast(_TEXT), 0
    try:
        return _escaped(column.cast(_TEXT))
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists, records and raw bytes.
        return _escaped(pa.array([_spell(value) for value in column.to_pylist()], _TEXT))


def _spell(value: object) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_spell)
    return None if value is None else value.hex() if isinstance(value, bytes) else str(value)


def _escaped(cells: pa.Array) -> tuple[pa.Array, int]:
    # Plain numbers parse far faster than they match a pattern.
    if plain_numbers(cells) is not None:
        return cells, 0
    formula = pc.match_substring_regex(cells, _FORMULA)
    if formula.true_count:
        number = pc.match_substring_regex(cells, "|".join(SPELLED.values()))
        negative = pc.and_(pc.starts_with(cells, "-"), number)  # but +44 207 946 000 is a phone's
        formula = pc.and_not(formula, pc.or_(negative, pc.match_substring_regex(cells, _HARMLESS)))
        cells = pc.if_else(formula, pc.binary_replace_slice(cells, 0, 0, "'"), cells)
    quote = pc.match_substring_regex(cells, _NEEDS_QUOTES)
    if quote.true_count:
        quoted = pc.replace_substring_regex(pc.replace_substring(cells, '"', '""'), "(?s)^.+$", r'"\0"')
        cells = pc.if_else(quote, quoted, cells)
    return cells, formula.true_count
