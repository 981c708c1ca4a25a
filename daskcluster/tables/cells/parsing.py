"""A column of text as the numbers or vectors that its notation makes of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.tables.arrow import is_text, null_where, to_numpy
from daskcluster.tables.cells.notation import VECTOR, Notation, with_decimal_points
from daskcluster.tables.cells.spelling import FLAGGED, SPELLED, plain_numbers, without_missing

VECTOR_TYPE = pa.large_list(pa.float64())
_WIDEST_EXACT = 2**53  # of the integers in a float


class Parsed(NamedTuple):
    column: pa.Array  # numbers or vectors; text with decimal points if it has units, words or codes
    # The cells that the notation does not allow, though they could be read by another.
    strays: np.ndarray | None = None


def parse(
    cells: pa.Array, notation: Notation, markers: Sequence[str], plain: pa.Array | None = None
) -> Parsed:
    """`plain` is what `examine` found, if it has seen these cells."""
    if notation == "text":
        return Parsed(cells)
    if notation == "vector":
        return _vectors(without_missing(cells, markers))
    if plain is None and notation == ".":
        plain = plain_numbers(cells)
    strays = None
    if plain is None or (notation == "," and pa.types.is_floating(plain.type)):
        cells = without_missing(cells, markers)
        if notation == ",":
            point, comma = (pc.match_substring_regex(cells, SPELLED[mark]) for mark in ".,")
            strays = _mask(pc.and_not(point, comma))
        if notation == "," or (plain := plain_numbers(cells)) is None:
            cells = with_decimal_points(cells, notation)
            plain = plain_numbers(cells)
        if plain is None:
            cells = pc.replace_substring_regex(cells, FLAGGED, r"\1")
            plain = plain_numbers(cells)
    if plain is None or (pa.types.is_integer(plain.type) and not _spells(plain.cast(cells.type), cells)):
        return Parsed(cells, strays)  # 00123 is a code, which only its text shows.
    return Parsed(plain, strays)


def _vectors(cells: pa.Array) -> Parsed:
    strays = pc.invert(pc.match_substring_regex(cells, VECTOR))
    inner = pc.ascii_trim(pc.replace_substring(cells, ",", " "), "[] \t\r\n")
    inner = null_where(pc.or_(strays, pc.equal(inner, "")), inner)
    return Parsed(pc.ascii_split_whitespace(inner).cast(VECTOR_TYPE), _mask(strays))


def _mask(found: pa.Array) -> np.ndarray | None:
    return to_numpy(found.fill_null(False)) if pc.any(found).as_py() else None


def _spells(text: pa.Array, cells: pa.Array) -> bool:
    """Whether the text is that of the cells, wherever it is not null."""
    return bool(pc.all(pc.equal(text, cells), min_count=0).as_py())


def number_types(cells: pa.Array, parsed: pa.Array) -> frozenset[str]:
    """The types that hold the values of these cells: int64, double, both or none."""
    if is_text(parsed.type) or parsed.type == VECTOR_TYPE:
        return frozenset()
    integers = pa.types.is_integer(parsed.type)
    low, high = pc.min_max(parsed).as_py().values()
    wide = max(-(low or 0), high or 0) >= _WIDEST_EXACT
    if wide and (integers or pc.any(pc.match_substring_regex(cells, r"^-?\d{16,}$")).as_py()):
        return frozenset({"int64"} if integers else ())
    return frozenset({"int64", "double"} if integers else {"double"})


def exact_styles(cells: pa.Array, parsed: pa.Array, floats_too: bool) -> frozenset[str]:
    """The ways of printing the numbers that give back each cell: a whole one as "12", or as "12.0"."""
    if parsed.null_count == len(parsed) == cells.null_count:
        return frozenset({"12", "12.0"})
    numbers = pa.types.is_integer(parsed.type) or (floats_too and pa.types.is_floating(parsed.type))
    if not numbers or parsed.null_count > cells.null_count:
        return frozenset()
    short = parsed.cast(cells.type)
    if _spells(short, cells):
        has_whole = pa.types.is_integer(parsed.type) or pc.any(pc.equal(pc.floor(parsed), parsed)).as_py()
        return frozenset({"12"} if has_whole else {"12", "12.0"})
    return frozenset(
        {"12.0"} if _spells(pc.replace_substring_regex(short, r"^(-?\d+)$", r"\1.0"), cells) else ()
    )
