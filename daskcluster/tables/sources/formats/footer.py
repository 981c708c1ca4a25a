"""What stands below a table: notes, which are skipped, and totals, which the user must decide on."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.errors import InputError
from daskcluster.tables.cells.spelling import MISSING_NUMBERS, looks_like_number
from daskcluster.wording import mention

BELOW = f"below the data; see {mention('footer_rows')}"
_MOST_NOTES = 100
_CHECKED_COLUMNS = 64
_FEWEST_TERMS = 4  # of a sum that is no coincidence
# How far a total may be from the sum, when the rows were rounded after they were added up.
_ROUNDING = 0.005
_SUMMARY_LABEL = re.compile(r"((grand|sub) ?)?(totals?|totale|sum|summe|gesamt|average|mean):?", re.I)


def find_footer(upwards: Iterable[list[str]], footer_rows: int | None) -> tuple[int, int]:
    """How many of the last rows are a footer, and how many of those are not empty.

    Unless the user says: rows of words alone below rows with numbers, set apart by an empty row or by
    being a plain sentence.
    """
    found, n_rows = (0, 0), 0
    for height, row in enumerate(upwards, 1):
        cells = list(filter(None, row))
        if footer_rows is not None:
            if n_rows == footer_rows:
                break
        elif n_rows > _MOST_NOTES:
            break
        elif any(looks_like_number(cell) or cell.lower() in MISSING_NUMBERS for cell in cells):
            return found if len(row) > 1 else (0, 0)
        n_rows += bool(cells)
        if footer_rows or not cells or (len(row) == 1 and " " in row[0]):
            found = height, n_rows
    return found if footer_rows else (0, 0)


def refuse_totals(rows: pa.Table, is_whole: bool, n_notes: int, file: str) -> None:
    """Stop at a last row of totals, which would get a cluster. Only a whole table can be added up."""
    columns = [column.cast(pa.string()) for column in rows.columns[:_CHECKED_COLUMNS]]
    if rows.num_rows > 2 and (any(map(_ends_in_label, columns)) or (is_whole and _end_in_sums(columns))):
        raise InputError(
            f"The last row of {file} looks like totals, not data. Pass {mention('footer_rows', n_notes + 1)} "
            f"to ignore it, or {mention('footer_rows', n_notes)} to cluster it."
        )


def _ends_in_label(column: pa.ChunkedArray) -> bool:
    last = column[-1]
    return bool(_SUMMARY_LABEL.fullmatch(last.as_py() or "")) and pc.sum(pc.equal(column, last)).as_py() == 1


def _end_in_sums(columns: list[pa.ChunkedArray]) -> bool:
    """Whether two columns of numbers or more do, and all but one."""
    sums = misses = 0
    for column in columns:
        if misses <= 1 and looks_like_number(column[-1].as_py() or ""):
            is_sum = any(_ends_in_sum(column, mark) for mark in ".,")
            sums, misses = sums + is_sum, misses + (not is_sum)
    return sums >= 2 and misses <= 1


def _ends_in_sum(column: pa.ChunkedArray, decimal: str) -> bool:
    cells = pc.replace_substring(pc.replace_substring_regex(column, f"[^-0-9{decimal}]", ""), decimal, ".")
    *terms, total = cells.filter(pc.match_substring_regex(cells, r"^-?\d*\.?\d+$")).cast(
        "f8"
    ).to_pylist() or [0]
    exceeds_all = all(abs(term) < abs(total) for term in terms)
    error = abs(total) * (_ROUNDING if exceeds_all else 1e-9)
    return sum(map(bool, terms)) >= _FEWEST_TERMS and abs(sum(terms) - total) <= error
