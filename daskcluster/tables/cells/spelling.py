"""How people spell numbers and missing values in text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.tables.arrow import from_numpy, from_strings, null_where, to_numpy

# In lower case. The second group could also be someone's category, so it counts among numbers only.
MISSING_WORDS = frozenset({"", "na", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "#na", "\\n", "(null)"})
MISSING_NUMBERS = MISSING_WORDS | {
    *("none", "nil", "missing", "unknown", "-nan", "-", "--", "\u2013", "\u2014", "?", ".", "..", "...", ":"),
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
_DURATION = (
    r"^(?P<days>-?\d+) days?(?:,? \+?(?P<hours>\d\d?):(?P<minutes>\d\d):(?P<seconds>\d\d(?:\.\d+)?))?$"
)
DAYS = "days"  # the unit of every duration
SECONDS_A_DAY = 86_400
# What a statistical office writes after a value, such as e for estimated, or p for provisional.
# A lone s is for seconds.
_FLAGS = "[bcdefnpruz]|[bcdefnpr][defnprsuz]|[bcde][def][nprsu]"
FLAGGED = rf"(\d) (?:{_FLAGS})$"
GAPS = " \u00a0\u202f'\u2019"


def _spelled_with(decimal: str) -> str:
    """Numbers with this decimal mark, their thousands set apart by the other mark, a gap or nothing."""
    after = f"(?:{_AFTER}| (?:{_FLAGS}))"
    group = "," if decimal == "." else "."
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{GAPS}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}})"
    return rf"^{_BEFORE}(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?{after}$"


SPELLED = {mark: _spelled_with(mark) for mark in ".,"}
_ANY_SPELLING = re.compile("|".join(SPELLED.values()))


def looks_like_number(cell: str) -> bool:
    return _ANY_SPELLING.match(cell) is not None


def without_missing(cells: pa.Array, markers: Sequence[str]) -> pa.Array:
    """The cells trimmed, with null for each that stands for a missing number."""
    cells = pc.utf8_trim_whitespace(cells)
    words = from_strings([*MISSING_NUMBERS, *(marker.strip().lower() for marker in markers)]).cast(cells.type)
    missing = pc.is_in(pc.utf8_lower(cells), value_set=words)
    if pc.any(pc.starts_with(cells, ":")).as_py():
        missing = pc.or_(missing, pc.match_substring_regex(cells, f"^: (?:{_FLAGS})$"))
    return null_where(missing, cells)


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
    distinct = without_missing(encoded.dictionary, markers)
    missing = to_numpy(distinct.is_null())
    numbers, units = plain_numbers(distinct), frozenset({""})
    if numbers is None:
        numbers, units = _undress(distinct)
        if numbers.null_count > distinct.null_count and (days := _days(distinct)) is not None:
            numbers, units = pc.coalesce(days, numbers.cast(pa.float64(), safe=False)), units | {DAYS}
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


def _days(cells: pa.Array) -> pa.Array | None:
    """Durations as pandas and Python write them, in days; null for other cells, or None if all are such."""
    found = pc.match_substring_regex(cells, _DURATION)
    if not found.true_count:
        return None
    fields = pc.extract_regex(pc.if_else(found, cells, None), _DURATION).flatten()
    days, hours, minutes, seconds = (
        to_numpy(pc.utf8_lpad(field, 1, "0").cast(pa.float64()).fill_null(0)) for field in fields
    )
    total = (((days * 24 + hours) * 60 + minutes) * 60 + seconds) / SECONDS_A_DAY
    return from_numpy(total, to_numpy(found.fill_null(False)))


def plain_numbers(cells: pa.Array) -> pa.Array | None:
    """The cells as int64 or else float64, if all are written as a program would write them."""
    for kind in (pa.int64(), pa.float64()):
        try:
            cells[:64].cast(kind)  # A cast that fails costs far more per cell than one that succeeds.
            numbers = cells.cast(kind)
        except pa.ArrowInvalid:
            continue
        # Arrow reads 0x1F as an integer, but in a table that is a code.
        if kind == pa.float64() or not any(pc.starts_with(cells, start).true_count for start in ("0x", "0X")):
            return numbers
    return None
