"""Finding the table in a grid of text cells, as in a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.errors import InputError
from daskcluster.tables.arrow import plain_array, without_empty_rows
from daskcluster.tables.names import blank_name, distinct_names
from daskcluster.tables.spelling import MISSING_NUMBERS, looks_like_number, parse_numbers

SAMPLE_ROWS = 200
_SAMPLE_COLUMNS = 64
_SUMMARY_LABEL = re.compile(r"((grand|sub) ?)?(totals?|totale|sum|summe|gesamt|average|mean):?", re.I)


class Header(NamedTuple):
    names: list[str]
    # Columns without a name or a value in the sample, as trailing separators leave.
    blank: frozenset[str]
    first_data_row: int
    notes: list[str]


def find_header(grid: Sequence[Sequence[str]], header_row: int | None, file: str) -> Header:
    """Tell the names and the data from what stands above them, in the first rows of a file."""
    rows = [[cell.strip() for cell in row] for row in grid]
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{file} is empty. Check the step that wrote it.")
    if header_row is None:
        header, first = _guess(rows, filled)
    elif header_row > len(rows):
        raise InputError(f"--header-row is {header_row}, but {file} has only {len(rows)} rows.")
    else:
        header, first = (header_row - 1 if header_row else None), header_row
    data = [rows[index] for index in filled if index >= first]
    cells = [] if header is None else rows[header]
    width = Counter(map(len, data)).most_common(1)[0][0] if data else len(cells)
    if len(cells) == width - 1 and any(len(row) == width and row[-1] for row in data):
        cells = ["", *cells]  # R writes no name above its row names.
    cells = cells + [""] * (width - len(cells))
    names = distinct_names(cells)
    blank = frozenset(
        name
        for column, name in enumerate(names)
        if not cells[column] and not any(row[column] for row in data if column < len(row))
    )
    notes = []
    if header_row is None:
        if skipped := sum(index < (first if header is None else header) for index in filled):
            notes.append(f"Skipped {skipped} row(s) above the table in {file}; --header-row overrides that.")
        if header is None:
            notes.append(
                f"{file} seems to have no header, so its columns are called {blank_name(1)} and so on. "
                f"If row {first + 1} holds their names, pass --header-row {first + 1}."
            )
    return Header(names, blank, first, notes)


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING_NUMBERS and not looks_like_number(cell)


def _guess(rows: list[list[str]], filled: list[int]) -> tuple[int | None, int]:
    """The header's row, if any, and the first row of data."""
    body = [rows[index][:_SAMPLE_COLUMNS] for index in filled[len(filled) // 2 :][-30:]]
    columns = [[row[c] for row in body if c < len(row) and row[c]] for c in range(max(map(len, body)))]
    numeric = [
        c for c, cells in enumerate(columns) if sum(map(looks_like_number, cells)) > sum(map(_is_word, cells))
    ]
    used = sum(map(bool, columns))

    def cells_of(index: int) -> list[str]:
        return [rows[index][c] for c in numeric if c < len(rows[index])]

    def is_wide(index: int) -> bool:
        return 2 * sum(map(bool, rows[index])) > used

    def is_data(index: int) -> bool:
        cells = cells_of(index)
        return is_wide(index) and any(map(looks_like_number, cells)) and not any(map(_is_word, cells))

    def is_heading(index: int) -> bool:
        return any(map(_is_word, cells_of(index))) and (
            is_wide(index) or len(cells_of(index)) == len(numeric) == 1
        )

    def fullness(index: int) -> int:
        return len(set(rows[index]) - {""})

    # A line such as "Rows:,200" above the header resembles data, so the header must be the fuller one.
    first = next((index for index in filled if is_data(index)), None)
    later = next((index for index in filled[:20] if is_heading(index) and not _has_number(rows[index])), None)
    if first is not None and later is not None and later > first and _starts_block(rows, later):
        first = next((index for index in filled if index > later and is_data(index)), None)
    if first is None:
        header = max(filled[:20], key=fullness)
        return header, header + 1
    if above := [index for index in filled if index < first and is_heading(index)]:
        start = max(index for index in above if index == above[0] or _starts_block(rows, index))
        header = max((index for index in above if index >= start), key=fullness)
        return header, header + 1
    following = [index for index in filled if index > first][:1]
    if following and _is_series(cells_of(first)) and not _is_series(cells_of(following[0])):
        return first, first + 1
    # Rows with many gaps may precede the first full one; a title has no number where the data does.
    while (
        first
        and any(map(looks_like_number, cells_of(first - 1)))
        and len(rows[first - 1]) == len(rows[first])
    ):
        first -= 1
    if first and fullness(first - 1) > 1 and len(rows[first - 1]) == len(rows[first]):
        return first - 1, first
    return None, first


def _has_number(row: list[str]) -> bool:
    return any(map(looks_like_number, row))


def _starts_block(rows: list[list[str]], index: int) -> bool:
    return not any(rows[index - 1])


def _is_series(cells: list[str]) -> bool:
    """Whether the cells read as names that are numbers: 0, 1, 2 or years or wavelengths."""
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    if len(numbers) < max(2, len(cells) - 1):
        return False
    steps = {b - a for a, b in pairwise(numbers)}
    years = min(steps) > 0 and numbers[0] >= 1900 and numbers[-1] <= 2100
    return years or (len(steps) == 1 and min(steps) > 0 and (len(numbers) >= 4 or numbers[:2] == [0, 1]))


def tidy(rows: pa.Table, blank: frozenset[str], file: str) -> pa.Table:
    """Trim the cells, make the empty ones null, and drop empty rows and the `blank` columns."""
    columns = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        column = pc.utf8_trim_whitespace(column)
        if pc.min(pc.binary_length(column)).as_py() == 0:
            column = pc.if_else(pc.equal(column, ""), None, column)
        if name not in blank:
            columns[name] = column
        elif column.null_count < len(column):
            raise InputError(
                f"{file} has the value {column.drop_null()[0].as_py()!r} in {name}, which has no name and "
                "is empty in the first rows. Give the column a name, or remove the value."
            )
    return without_empty_rows(pa.table(columns))


def without_footer(rows: pa.Table, footer_rows: int | None, file: str) -> pa.Table:
    """Drop the footer that the user named. Else refuse a row of totals, which would get a cluster."""
    if footer_rows is not None:
        return rows.slice(0, max(0, rows.num_rows - footer_rows))
    if rows.num_rows > 2 and _ends_in_totals(rows):
        raise InputError(
            f"The last row of {file} looks like totals, not data. Pass --footer-rows 1 to ignore it, "
            "or --footer-rows 0 to cluster it."
        )
    return rows


def _ends_in_totals(rows: pa.Table) -> bool:
    last = [column[-1].as_py() for column in rows.columns[:_SAMPLE_COLUMNS]]
    for column, cell in zip(rows.columns, last, strict=False):
        if cell and _SUMMARY_LABEL.fullmatch(cell) and pc.sum(pc.equal(column, cell)).as_py() == 1:
            return True
    sums = 0
    numeric = [index for index, cell in enumerate(last) if cell and looks_like_number(cell)]
    for misses, index in enumerate(numeric):
        if misses - sums > 1:
            return False
        values = parse_numbers(plain_array(rows.column(index)), ()).numbers.to_numpy(zero_copy_only=False)
        above = np.nan_to_num(values[:-1].astype(float))
        sums += bool(np.count_nonzero(above) > 3 and np.isclose(above.sum(), values[-1], rtol=1e-4, atol=0))
    return sums >= max(2, len(numeric) - 1)
