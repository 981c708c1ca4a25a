"""How people spell numbers and missing values in text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.errors import InputError
from daskcluster.tables.arrow import from_numpy, null_where, plain_array, to_numpy
from daskcluster.tables.names import names_an_identifier

# In lower case. The second group could also be someone's category, so it counts among numbers only.
MISSING_WORDS = frozenset({"", "na", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "#na", "\\n", "(null)"})
MISSING_NUMBERS = MISSING_WORDS | {
    *("none", "nil", "missing", "unknown", "-nan", "-", "--", "\u2013", "\u2014", "?", "."),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
}

# The patterns suit both Python's `re` and Arrow's RE2.
_DIGITS = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_CURRENCY = "[$€£¥₹₩]"
_UNIT = rf"{_CURRENCY}|%|°[CF]?|[kmµ]?g|[kcm]?m|m?s|min|h|m?[lL]|Hz|hz|[vVwW]|k[wW]h|[kKmMgG][bB]|lbs?"
_BEFORE = f"[(]?[-+\u2212]?(?:{_CURRENCY} ?)?-?"
_AFTER = f"(?: ?(?:{_UNIT}))?[-)]?"
DRESSED_NUMBER = rf"^{_BEFORE}{_DIGITS}{_AFTER}$"
_PARTS = (
    rf"^(?P<open>\(?)(?P<sign>[-+]?)(?:(?P<currency>{_CURRENCY}) ?)?(?P<inner>-?)"
    rf"(?P<digits>{_DIGITS}|(?i:inf|infinity))(?: ?(?P<unit>{_UNIT}))?(?P<close>[-)]?)$"
)
_GAPS = " \u00a0\u202f'\u2019"


def _spelled_with(decimal: str) -> str:
    """Numbers with this decimal mark, their thousands set apart by the other mark, a gap or nothing."""
    group = "," if decimal == "." else "."
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{_GAPS}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}})"
    return rf"^{_BEFORE}(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?{_AFTER}$"


_SPELLED = {mark: _spelled_with(mark) for mark in ".,"}
_ANY_SPELLING = re.compile("|".join(_SPELLED.values()))


def looks_like_number(cell: str) -> bool:
    return _ANY_SPELLING.match(cell) is not None


def with_decimal_points(rows: pa.Table, decimal: str | None, separator: str, file: str) -> pa.Table:
    """Rewrite the columns of numbers with a decimal point and no marks between thousands.

    A column's own cells decide its mark (1,5 or 1,234.5), else the other columns do. If only cells
    such as 1,234 are there to judge by, the user must say.
    """
    names = [name for name in rows.column_names if not names_an_identifier(name, whole_numbers=True)]
    marked = {name for name in names if _may_contain(rows[name], f",{_GAPS}")}
    votes = {name: vote for name in names if name in marked and (vote := _vote(rows[name]))}
    # Between semicolons, 1.234 may be a European thousand; elsewhere it needs a comma nearby to be one.
    if not votes and separator != ";" and decimal != ",":
        return rows
    for name in names:
        if name not in marked and _may_contain(rows[name], ".") and (vote := _vote(rows[name])):
            votes[name] = vote
    certain = {vote.mark for vote in votes.values()} - {None}
    for name, vote in votes.items():
        mark = vote.mark or decimal or (next(iter(certain)) if len(certain) == 1 else None)
        if mark == "," and decimal == ".":
            continue
        if mark == "," and decimal is None and separator == "," and "." in certain:
            raise InputError(
                f"Column {name!r} of {file} has commas between digits, while others have decimal points. "
                "Pass --decimal comma if it holds numbers, or --decimal point if it holds text such as lists."
            )
        if mark is None and vote.doubtful is not None:
            raise InputError(
                f"Column {name!r} of {file} holds {vote.doubtful!r}, which may have decimals or thousands. "
                "Say which mark starts the decimals: --decimal point or --decimal comma."
            )
        if mark == "," or name in marked:
            rows = rows.set_column(
                rows.schema.get_field_index(name), name, _respelled(rows[name], mark or ".")
            )
    return rows


def _respelled(column: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    groups = f"[{',' if decimal == '.' else '.'}{_GAPS}](\\d)"
    pointed = pc.replace_substring(pc.replace_substring_regex(column, groups, r"\1"), ",", ".")
    return pc.if_else(pc.match_substring_regex(column, _SPELLED[decimal]), pointed, column)


class _Vote(NamedTuple):
    mark: str | None
    doubtful: str | None


def _vote(column: pa.ChunkedArray) -> _Vote | None:
    """The decimal mark that a column's cells point to; None if most of them are not numbers."""
    cells = plain_array(column).drop_null()
    point, comma = (to_numpy(pc.match_substring_regex(cells, _SPELLED[mark])) for mark in ".,")
    numbers = np.count_nonzero(point | comma)
    if 2 * numbers <= len(cells) and 2 * numbers <= len(cells) - is_missing(cells, MISSING_NUMBERS).sum():
        return None
    points, commas = np.count_nonzero(point & ~comma), np.count_nonzero(comma & ~point)
    doubtful = np.flatnonzero(point & comma & to_numpy(pc.match_substring_regex(cells, "[.,]")))
    if bool(points) != bool(commas) or (points and not len(doubtful)):
        return _Vote("." if points >= commas else ",", None)
    return _Vote(None, cells[int(doubtful[0])].as_py() if len(doubtful) else None)


def _may_contain(column: pa.ChunkedArray, characters: str) -> bool:
    """A quick look for each character's first byte, which spares clean columns every regular expression."""
    texts = [bytes(chunk.buffers()[2] or b"") for chunk in column.chunks]
    return any(character.encode()[0] in text for text in texts for character in characters)


def is_missing(cells: pa.Array, words: frozenset[str]) -> np.ndarray:
    known = pa.array([*words, None], cells.type)
    return to_numpy(pc.is_in(pc.utf8_lower(cells), value_set=known))


class Parsed(NamedTuple):
    numbers: pa.Array  # int64 or float64; null where a cell is missing or is not a number
    words: np.ndarray | None = None  # which cells are neither a number nor missing
    units: frozenset[str] = frozenset({""})


def parse_numbers(cells: pa.Array, markers: Sequence[str]) -> Parsed:
    """Read cells such as 12, 1.5e3, $12, 12% and (12), which is negative."""
    if (numbers := plain_numbers(cells)) is not None:
        return Parsed(numbers)
    # Slower from here on, so each distinct cell is looked at once.
    encoded = cells.dictionary_encode()
    distinct = pc.utf8_trim_whitespace(encoded.dictionary)
    missing = is_missing(distinct, MISSING_NUMBERS.union(marker.strip().lower() for marker in markers))
    distinct = null_where(from_numpy(missing), distinct)
    numbers, units = plain_numbers(distinct), frozenset({""})
    if numbers is None:
        numbers, units = _undress(distinct)
    words = from_numpy(to_numpy(numbers.is_null()) & ~missing).take(encoded.indices)
    mask = to_numpy(words.fill_null(False) if words.null_count else words)
    return Parsed(numbers.take(encoded.indices), mask if mask.any() else None, units)


def _undress(cells: pa.Array) -> tuple[pa.Array, frozenset[str]]:
    """The numbers within currency signs, units and brackets, and the units; null where there is none."""
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        cells = pc.utf8_normalize(cells, "NFKC")
        cells = pc.replace_substring(pc.replace_substring(cells, "\u2212", "-"), "\u03bc", "µ")
    # Matching is many times faster than capturing, and rules out nearly all cells of real text.
    cells = pc.if_else(pc.match_substring_regex(cells, _PARTS), cells, None)
    opening, sign, currency, inner, digits, unit, closing = pc.extract_regex(cells, _PARTS).flatten()
    digits = pc.if_else(pc.equal(pc.equal(opening, "("), pc.equal(closing, ")")), digits, None)
    negative = pc.or_(pc.or_(pc.equal(sign, "-"), pc.equal(inner, "-")), pc.not_equal(closing, ""))
    sizes = plain_numbers(digits)
    units = pc.binary_join_element_wise(currency, unit, pa.scalar("", unit.type))
    units = units.filter(pc.not_equal(sizes, pa.scalar(0, pa.int8())))  # Zero is the same in any unit.
    return pc.if_else(negative, pc.negate(sizes), sizes), frozenset(units.unique().to_pylist())


def plain_numbers(cells: pa.Array) -> pa.Array | None:
    """The cells as int64 or else float64, if all are written as a program would write them."""
    for kind in (pa.int64(), pa.float64()):
        # Arrow reads 0x1F as an integer, but in a table that is a code.
        if kind == pa.int64() and _may_contain(pa.chunked_array([cells]), ".xX"):
            continue
        try:
            cells[:64].cast(kind)  # A cast that fails costs far more per cell than one that succeeds.
            return cells.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None
