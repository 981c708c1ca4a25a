"""Cells that cannot be clustered, and the messages that point at them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.tables.cells.spelling import looks_like_number
from daskcluster.wording import mention


class Cell(NamedTuple):
    row: int  # from 0, among the rows at hand
    value: str


def first_cell(column: pa.ChunkedArray, mask: np.ndarray) -> Cell:
    row = int(mask.reshape(len(column), -1).any(axis=1).argmax())
    value = column[row].as_py()
    text = "" if value is None else str(value)
    return Cell(row, text if len(text) <= 60 else f"{text[:57]}...")


class BadCell(InputError):
    """`problem` is one of word, vector, infinite, missing, weight, length and entry."""

    def __init__(self, problem: str, column: str, cell: Cell, place: str | None = None) -> None:
        self.problem, self.column, self.cell, self.place = problem, column, cell, place
        super().__init__(_message(problem, column, cell.value, place or f"row {cell.row + 1:,}"))

    def __reduce__(self) -> tuple[type, tuple[str, str, Cell, str | None]]:
        return BadCell, (self.problem, self.column, self.cell, self.place)


def _message(problem: str, column: str, value: str, place: str) -> str:
    leave_out = f"leave the column out with {mention('exclude')}"
    if problem == "vector":
        return (
            f"Column {column!r} holds vectors, but {value!r} in {place} is none. Correct it, or {leave_out}."
        )
    if problem == "missing":
        return (
            f"Column {column!r} has a missing value in {place}. "
            f"Pass {mention('missing', 'mean')} to fill such cells, or {mention('missing', 'drop')} to leave "
            "their rows out."
        )
    if problem == "weight":
        return (
            f"The weight column {column!r} holds {repr(value) if value else 'nothing'} in {place}. "
            f"A weight must be a number, 0 or more; {mention('missing', 'drop')} leaves out the rows "
            "that have none."
        )
    if problem == "length":
        return (
            f"Column {column!r} holds a vector of another length than the rest in {place}: {value}. "
            f"Give all vectors one length, or {leave_out}."
        )
    if problem == "entry":
        return (
            f"The sparse vector in column {column!r}, {place}, has an entry that is missing or not finite. "
            "Replace such entries, or leave their rows out."
        )
    what = "is not finite" if problem == "infinite" else "is not a number"
    if problem == "word" and looks_like_number(value):
        what = "does not have the decimal mark of the rest"
    return (
        f"Column {column!r} holds numbers, but {value!r} in {place} {what}. Correct the cell, "
        f"pass {mention('na_values', value)} if it means missing, or {leave_out}."
    )
