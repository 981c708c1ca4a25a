"""Finding the names and the first row of a table in a grid of text cells, as in a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise, zip_longest
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.errors import InputError
from daskcluster.tables.cells.spelling import MISSING_NUMBERS, looks_like_number
from daskcluster.tables.names import blank_name, distinct_names
from daskcluster.wording import counted, mention

ABOVE = f"above the data; see {mention('header_row')}"
SAMPLE_ROWS = 200
FEWEST_ROWS = 10  # from which a pattern in them is more than chance
_SAMPLE_COLUMNS = 64
_PREAMBLE_ROWS = 30
_RULER = re.compile(r"[-=_\u2013\u2014]+")


class Header(NamedTuple):
    names: list[str]
    # Columns without a name or a value in the sample, as trailing separators leave.
    blank: frozenset[str]
    # A first column without a name is the index that pandas and R write.
    row_labels: list[str]
    first_row: int  # of data
    n_skipped: int  # rows above that one, other than the names and empty ones
    notes: list[str]

    @property
    def columns(self) -> list[str]:
        return [name for name in self.names if name not in self.blank]


def find_header(rows: list[list[str]], header_row: int | None, markers: Sequence[str], file: str) -> Header:
    """Tell the names and the data from what stands above them, in the first rows of a file."""
    sample = _Sample(rows, markers)
    if not sample.filled:
        raise InputError(f"{file} is empty. Check the step that wrote it.")
    if header_row is None:
        header, first = sample.guess()
    elif header_row > len(rows):
        raise InputError(
            f"{mention('header_row')} is {header_row}, but {file} has only {counted(len(rows), 'row')}."
        )
    else:
        header, first = (header_row - 1 if header_row else None), header_row
    data = [rows[index] for index in sample.filled if index >= first]
    cells = _fitted([] if header is None else rows[header], data)
    names = distinct_names(cells)
    blank = frozenset(
        name
        for column, name in enumerate(names)
        if not cells[column] and not any(row[column] for row in data if column < len(row))
    )
    notes = []
    if header_row is None and header is None:
        notes.append(
            f"{file} seems to have no header, so its columns are called {blank_name(1)} and so on. "
            f"If row {first + 1} holds their names, pass {mention('header_row', first + 1)}."
        )
    elif (
        header_row is None
        and header is not None
        and len(data) > 1
        and not any(map(sample.is_word, cells[1:] or cells))
    ):
        notes.append(
            f"Took row {header + 1} of {file} for the names; if it is data, pass {mention('header_row', 0)}."
        )
    skipped = sum(index < first and index != header for index in sample.filled)
    return Header(
        names, blank, names[:1] if header is not None and not cells[0] else [], first, skipped, notes
    )


def _fitted(names: list[str], data: list[list[str]]) -> list[str]:
    """One name, perhaps an empty one, above each column of the data."""
    width = Counter(map(len, data)).most_common(1)[0][0] if data else len(names)
    if len(names) == width - 1 and any(len(row) == width and row[-1] for row in data):
        return ["", *names]  # R writes no name above its row names.
    if names[:1] == ["#"] and len(names) == width + 1:
        return names[1:]  # NumPy writes the names as a comment.
    return names if any(names[width:]) else (names + [""] * width)[:width]


class _Sample:
    """The first rows of a file. Its later rows show which columns hold numbers; a header has words there."""

    def __init__(self, rows: list[list[str]], markers: Sequence[str]) -> None:
        self.rows, self.filled = rows, [index for index, row in enumerate(rows) if any(row)]
        # A marker may be given for one column, as in age=n.d.
        self.markers = {
            form.strip().lower() for marker in markers for form in (marker, marker.partition("=")[2])
        }
        body = [
            rows[index][:_SAMPLE_COLUMNS] for index in self.filled[len(self.filled) // 2 :][-_PREAMBLE_ROWS:]
        ]
        columns = [list(filter(None, cells)) for cells in zip_longest(*body)]
        self.used = sum(map(bool, columns))
        self.numeric = [
            position
            for position, cells in enumerate(columns)
            if sum(map(looks_like_number, cells)) > sum(map(self.is_word, cells))
        ]

    def is_word(self, cell: str) -> bool:
        return not (
            cell.lower() in MISSING_NUMBERS or cell.lower() in self.markers or looks_like_number(cell)
        )

    def guess(self) -> tuple[int | None, int]:
        """The header's row, if any, and the first row of data."""
        first = self._first_data_row()
        if first is None:
            header = max(self.filled[:_PREAMBLE_ROWS], key=self._fullness)
            return header, header + 1
        if above := [index for index in self.filled if index < first and self._is_heading(index)]:
            start = max(index for index in above if index == above[0] or not any(self.rows[index - 1]))
            header = max((index for index in above if index >= start), key=self._fullness)
            return header, next(row for row in self.filled if row > header and not self._is_subheading(row))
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
            if any(map(self.is_word, above_first)):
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
        return (
            self._is_wide(index) and any(map(looks_like_number, cells)) and not any(map(self.is_word, cells))
        )

    def _is_heading(self, index: int) -> bool:
        row = self.rows[index]
        after_index = len(row) == 2 and not row[0]
        return (self._is_wide(index) or after_index) and any(map(self.is_word, self._numeric(index)))

    def _is_subheading(self, index: int) -> bool:
        """Whether a row below the names holds units, longer names or a ruler, and nothing that data has."""
        cells = list(filter(None, self._numeric(index)))
        below = {cell for later in self.filled if later > index for cell in self._numeric(later)}
        if not cells or any(looks_like_number(c) or c.lower() in self.markers for c in cells):
            return False
        words = list(filter(self.is_word, cells))
        if not below.isdisjoint(words or cells):
            return False
        filled = list(filter(None, self.rows[index][:_SAMPLE_COLUMNS]))
        if all(map(_RULER.fullmatch, filled)):
            return True
        # One word, all along a row that has a label, is more likely a remark that the values are missing.
        return len(set(words)) > 1 or (bool(words) and len(filled) == len(cells) and self.used > 1)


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


def trimmed(rows: pa.Table) -> pa.Table:
    """With no blanks around the cells, and nulls for those that have nothing else."""
    columns = list(map(pc.utf8_trim_whitespace, rows.columns))
    for position, column in enumerate(columns):
        if pc.min(lengths := pc.binary_length(column)).as_py() == 0:
            columns[position] = pc.if_else(lengths.cast(pa.bool_()), column, pa.nulls(1, column.type)[0])
    return pa.Table.from_arrays(columns, schema=rows.schema)


def tidy(rows: pa.Table, header: Header, file: str) -> pa.Table:
    """Without empty rows and the header's blank columns."""
    for name in header.blank:
        if values := rows[name].drop_null():
            raise InputError(
                f"{file} has the value {values[0].as_py()!r} in {name}, which has no name and "
                "is empty in the first rows. Give the column a name, or remove the value."
            )
    if all(column.null_count for column in rows.columns):
        rows = rows.filter(reduce(pc.or_, (column.is_valid() for column in rows.columns)))
    return rows.drop_columns(list(header.blank))
