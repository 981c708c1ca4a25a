"""How a column of text is to be read: decided once, from the cells of the whole input.

1.234 is a thousand beside 1.234,5 and about one beside 1.5, wherever in the input those stand.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.tables.arrow import from_numpy, to_numpy
from daskcluster.tables.cells.spelling import FLAGGED, GAPS, SPELLED, plain_numbers, without_missing
from daskcluster.wording import mention

# Numbers with this decimal mark, vectors such as [1.0, 0.2], or text to be left as it is.
Notation = Literal[".", ",", "vector", "text"]

_ITEM = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf|infinity))"
# As Python, JSON and pgvector write them, or NumPy, which leaves out the commas.
VECTOR = rf"^\[\s*(?:{_ITEM}(?:(?:\s*,\s*|\s+){_ITEM})*\s*)?\]$"
_LIKE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}(?!\d)")
_GLANCE = 64  # cells, which mostly show the mark of plain numbers and spare the others any pattern


@dataclass(frozen=True)
class Evidence:
    """What a column's cells show of its notation. Missing cells show nothing."""

    cells: int = 0
    numbers: int = 0
    vectors: int = 0
    # The numbers that can only have a decimal point, and only a decimal comma.
    points: int = 0
    commas: int = 0
    flagged: int = 0
    doubtful: str | None = None  # a number that has another value with each mark; one with a comma, if any

    def __add__(self, other: "Evidence") -> "Evidence":
        doubtful = [cell for cell in (self.doubtful, other.doubtful) if cell]
        return Evidence(
            self.cells + other.cells,
            self.numbers + other.numbers,
            self.vectors + other.vectors,
            self.points + other.points,
            self.commas + other.commas,
            self.flagged + other.flagged,
            max(doubtful, key=lambda cell: "," in cell, default=None),
        )

    @property
    def mark(self) -> Literal[".", ","] | None:
        """The decimal mark of most cells that show one."""
        return "," if self.commas > self.points else "." if self.points else None

    @property
    def numeric(self) -> bool:
        return 2 * self.numbers >= self.cells

    def read_alike(self, notation: Notation) -> frozenset[Notation]:
        """The notations that give these cells the same meaning as this one."""
        marks: frozenset[Notation] = frozenset({".", ","})
        if not self.numbers and notation == "text":
            return marks | {"text"}
        return marks if notation in marks and not (self.mark or self.doubtful) else frozenset({notation})


class Examined(NamedTuple):
    evidence: Evidence
    plain: pa.Array | None  # the numbers, if every cell is missing or written as a program would write it


def examine(cells: pa.Array, markers: Sequence[str]) -> Examined:
    if (plain := plain_numbers(cells)) is None:
        cells = without_missing(cells, markers)
        plain = plain_numbers(cells)
    cells = cells.drop_null()
    if plain is not None and pa.types.is_integer(plain.type):
        return Examined(Evidence(len(cells), len(cells)), plain)
    if plain is not None and any(map(_shows_point, cells[:_GLANCE].to_pylist())):
        return Examined(Evidence(len(cells), len(cells), points=len(cells)), plain)
    return Examined(_tally(cells), plain)


def _shows_point(number: str) -> bool:
    return "." in number and not _LIKE_THOUSANDS.match(number)


def _tally(cells: pa.Array) -> Evidence:
    numbers = cells.filter(pc.match_substring_regex(cells, "|".join(SPELLED.values())))
    point, comma = (_matches(numbers, SPELLED[mark]) for mark in ".,")
    either = numbers.filter(from_numpy(point & comma))
    examples = [either.filter(pc.match_substring(either, mark))[:1].to_pylist() for mark in ",."]
    return Evidence(
        cells=len(cells),
        numbers=len(numbers),
        vectors=int(_matches(cells, VECTOR).sum()),
        points=int(np.count_nonzero(point & ~comma)),
        commas=int(np.count_nonzero(comma & ~point)),
        flagged=int(_matches(numbers, FLAGGED).sum()),
        doubtful=next((found[0] for found in examples if found), None),
    )


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(cells, pattern))


class Decision(NamedTuple):
    notation: Notation
    doubt: str | None = None  # if it is a guess: the message that stops a run which needs the numbers


@dataclass(frozen=True)
class Habits:
    """What is known of an input's numbers besides its cells."""

    decimal: str | None = None  # as the user gave it
    separator: str = ""

    def decide(self, columns: Mapping[str, Evidence]) -> dict[str, Decision]:
        """A column's own cells decide its mark (1,5 or 1,234.5), else the user does, else other columns."""
        marks = {mark for evidence in columns.values() if evidence.numeric and (mark := evidence.mark)}
        return {name: self._decide(name, evidence, marks) for name, evidence in columns.items()}

    def _decide(self, name: str, own: Evidence, marks: set[Literal[".", ","]]) -> Decision:
        if 2 * own.vectors > own.cells:
            return Decision("vector")
        if not own.numeric or (own.mark == "," and self.decimal == "."):
            return Decision("text")
        point, comma = mention("decimal", "point"), mention("decimal", "comma")
        if own.mark == "," and self.decimal is None and self.separator == "," and "." in marks:
            return Decision(
                ",",
                f"Column {name!r} has commas between digits, while others have decimal points. "
                f"Pass {comma} if it holds numbers, or {point} if it holds text such as lists.",
            )
        if own.mark or self.decimal or own.doubtful is None:
            return Decision("," if (own.mark or self.decimal) == "," else ".")
        if self.separator == "," and "," not in own.doubtful:
            # Quoted commas in another column are as likely a list as a sign of European thousands.
            settled = "," not in marks or "." in marks
        elif len(marks) == 1:
            return Decision(next(iter(marks)))
        else:
            settled = not marks and self.separator != ";" and "," not in own.doubtful
        doubt = (
            f"Column {name!r} holds {own.doubtful!r}, which may have decimals or thousands. "
            f"Say which mark starts the decimals: {point} or {comma}."
        )
        return Decision(".", None if settled else doubt)


def with_decimal_points(cells: pa.Array, mark: str) -> pa.Array:
    """The numbers that are spelled with `mark`, with a point and nothing between thousands."""
    trimmed = pc.utf8_trim_whitespace(cells)
    spelled = pc.match_substring_regex(trimmed, SPELLED[mark])
    groups = f"[{',' if mark == '.' else '.'}{GAPS}](\\d)"
    pointed = pc.replace_substring(pc.replace_substring_regex(trimmed, groups, r"\1"), ",", ".")
    return pc.if_else(spelled, pointed, cells)


def spelled_like(cells: pa.Array, decimal: str | None) -> Callable[[str], str]:
    """Gives a plain number the decimal mark of these cells, in a form that cannot pass for thousands."""
    evidence = examine(cells, ()).evidence
    mark = evidence.mark or decimal or "."

    def spell(number: str) -> str:
        doubtful = _LIKE_THOUSANDS.fullmatch(number)
        return number.replace(".", mark) + ("0" if doubtful else "")

    return spell
