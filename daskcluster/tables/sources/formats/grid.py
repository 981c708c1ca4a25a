"""Finding the table in a grid of text cells, as in a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.errors import InputError
from daskcluster.tables.arrow import plain_array, without_empty_rows
from daskcluster.tables.cells.spelling import MISSING_NUMBERS, looks_like_number, parse_numbers
from daskcluster.tables.names import blank_name, distinct_names
from daskcluster.wording import counted

SAMPLE_ROWS = 200
_SAMPLE_COLUMNS = 64
_PREAMBLE_ROWS = 30
_SUMMARY_LABEL = re.compile(r"((grand|sub) ?)?(totals?|totale|sum|summe|gesamt|average|mean):?", re.I)


class Header(NamedTuple):
    names: list[str]
    # Columns without a name or a value in the sample, as trailing separators leave.
    blank: frozenset[str]
    # A first column without a name is the index that pandas and R write.
    row_labels: list[str]
    first_data_row: int
    notes: list[str]


def find_header(grid: Sequence[Sequence[str]], header_row: int | None, file: str) -> Header:
    """Tell the names and the data from what stands above them, in the first rows of a file."""
    rows = [[cell.strip() for cell in row] for row in grid]
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        raise InputError(f"{file} is empty. Check the step that wrote it.")
    if header_row is None:
        header, first = _Sample(rows, filled).guess()
    elif header_row > len(rows):
        raise InputError(f"--header-row is {header_row}, but {file} has only {counted(len(rows), 'row')}.")
    else:
        header, first = (header_row - 1 if header_row else None), header_row
    data = [rows[index] for index in filled if index >= first]
    cells = [] if header is None else rows[header]
    width = Counter(map(len, data)).most_common(1)[0][0] if data else len(cells)
    if len(cells) == width - 1 and any(len(row) == width and row[-1] for row in data):
        cells = ["", *cells]  # R writes no name above its row names.
    if cells[:1] == ["#"] and len(cells) == width + 1:
        cells = cells[1:]  # NumPy writes the names as a comment.
    if not any(cells[width:]):
        cells = cells[:width]
    cells = cells + [""] * (width - len(cells))
    names = distinct_names(cells)
    blank = frozenset(
        name
        for column, name in enumerate(names)
        if not cells[column] and not any(row[column] for row in data if column < len(row))
    )
    notes = []
    if header_row is None:
        if skipped := sum(index < first and index != header for index in filled):
            notes.append(f"Skipped {counted(skipped, 'row')} above the data in {file}; see --header-row.")
        if header is None:
            notes.append(
                f"{file} seems to have no header, so its columns are called {blank_name(1)} and so on. "
                f"If row {first + 1} holds their names, pass --header-row {first + 1}."
            )
        elif len(data) > 1 and not any(map(_is_word, cells[1:] or cells)):
            notes.append(
                f"Took row {header + 1} of {file} for the names; if it is data, pass --header-row 0."
            )
    return Header(names, blank, names[:1] if header is not None and not cells[0] else [], first, notes)


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING_NUMBERS and not looks_like_number(cell)


class _Sample:
    """The first rows of a file. Its later rows show which columns hold numbers; a header has words there."""

    def __init__(self, rows: list[list[str]], filled: list[int]) -> None:
        self.rows, self.filled = rows, filled
        body = [rows[index][:_SAMPLE_COLUMNS] for index in filled[len(filled) // 2 :][-30:]]
        columns = [list(filter(None, cells)) for cells in zip_longest(*body)]
        self.used = sum(map(bool, columns))
        self.numeric = [
            position
            for position, cells in enumerate(columns)
            if sum(map(looks_like_number, cells)) > sum(map(_is_word, cells))
        ]

    def guess(self) -> tuple[int | None, int]:
        """The header's row, if any, and the first row of data."""
        first = self._first_data_row()
        if first is None:
            header = max(self.filled[:_PREAMBLE_ROWS], key=self._fullness)
            return header, header + 1
        if above := [index for index in self.filled if index < first and self._is_heading(index)]:
            start = max(index for index in above if index == above[0] or not any(self.rows[index - 1]))
            header = max((index for index in above if index >= start), key=self._fullness)
            return header, header + (2 if self._is_units(header + 1) else 1)
        following = [index for index in self.filled if index > first][:_PREAMBLE_ROWS]
        for looks_like_names in (_is_series, _has_units):
            alike = [index for index in (first, *following) if looks_like_names(self._numeric(index))]
            if following and alike == [first]:
                return first, first + 1
        # Rows with many gaps may precede the first full one; a title has no number where the data does.
        width = len(self.rows[first])
        while first and len(self.rows[first - 1]) == width:
            above_first = self._numeric(first - 1)
            if not any(above_first) and self._fullness(first - 1) <= 1:
                break
            if any(map(_is_word, above_first)):
                return (first - 1, first) if self._fullness(first - 1) > 1 else (None, first)
            first -= 1
        return None, first

    def _first_data_row(self) -> int | None:
        # A line such as "Rows:,200" resembles data, but an empty row and then the names follow it.
        names = (
            index
            for index in self.filled[:_PREAMBLE_ROWS]
            if self._is_heading(index) and not any(map(looks_like_number, self.rows[index]))
        )
        start = next((index for index in names if index == 0 or not any(self.rows[index - 1])), 0)
        if sum(map(self._is_data, range(start))) > 2:
            start = 0  # A whole table stands above, and its rows must not be skipped.
        return next((index for index in self.filled if index >= start and self._is_data(index)), None)

    def _numeric(self, index: int) -> list[str]:
        row = self.rows[index]
        return [row[position] for position in self.numeric if position < len(row)]

    def _fullness(self, index: int) -> int:
        return len(set(self.rows[index]) - {""})

    def _is_wide(self, index: int) -> bool:
        return 2 * sum(map(bool, self.rows[index])) > self.used

    def _is_data(self, index: int) -> bool:
        cells = self._numeric(index)
        return self._is_wide(index) and any(map(looks_like_number, cells)) and not any(map(_is_word, cells))

    def _is_heading(self, index: int) -> bool:
        row = self.rows[index]
        after_index = len(row) == 2 and not row[0]
        return (self._is_wide(index) or after_index) and any(map(_is_word, self._numeric(index)))

    def _is_units(self, index: int) -> bool:
        """Whether the row has different words above the numbers, and nothing else: "", "cm", "kg"."""
        words = list(filter(_is_word, self._numeric(index)))
        others = [cell for cell in self.rows[index][:_SAMPLE_COLUMNS] if cell.lower() not in MISSING_NUMBERS]
        return len(set(words)) > 1 and words == others


def _is_series(cells: list[str]) -> bool:
    """Whether the cells read as names that are numbers: 0, 1, 2 or years or wavelengths."""
    numbers = [int(cell) for cell in cells if cell.isdecimal()]
    if not numbers or len(numbers) < len(cells) - 1:
        return False
    steps = {b - a for a, b in pairwise(numbers)}
    if min(steps, default=1) <= 0:
        return False
    years = numbers[0] >= 1900 and numbers[-1] <= 2100 and len(numbers) >= min(2, len(cells))
    return years or (len(steps) == 1 and (len(numbers) >= 4 or numbers[:2] == [0, 1]))


def _has_units(cells: list[str]) -> bool:
    """Whether the cells read as names such as 1h, 24h or 25%."""
    return any(looks_like_number(cell) and re.search("[a-zA-Z%]$", cell) for cell in cells)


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
        with np.errstate(all="ignore"):
            sums += bool(
                np.count_nonzero(above) > 3 and np.isclose(above.sum(), values[-1], rtol=1e-4, atol=0)
            )
    return sums >= max(2, len(numeric) - 1)
