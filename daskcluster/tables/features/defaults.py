"""Which columns are features when nothing is said, and why each other one is left out."""

import re
from collections.abc import Collection, Mapping

import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.tables.arrow import is_text, is_vector, item_type, value_type
from daskcluster.tables.features.columns import MOST_DENSE, ColumnProfile
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.features.kinds import is_scalar
from daskcluster.tables.names import earlier_labels, names_a_date, names_a_unit_of_time, names_an_identifier
from daskcluster.tables.sources.table import Table
from daskcluster.wording import counted, listing, mention

_IDENTIFIER = "an identifier"
_EARLIER_LABELS = "the labels of an earlier result"
_DATES = "dates or times"
_CODES = "codes with leading zeros"
_ROW_NUMBER = "a running row number"
_FOLDER_KEY = f"from the folders' names; {mention('include')} can add it"
_TRUE_FALSE = f"true or false; {mention('include')} can add it"
PLAIN_TEXT = re.compile(r"text such as ['\"].*['\"]")  # the reason of a column with no number in it
# Columns that say which row this is, not what it is like.
BOOKKEEPING = {_IDENTIFIER, _EARLIER_LABELS, _DATES, _CODES, _ROW_NUMBER}

# Recent dates as a spreadsheet's days, as 20260131, and as seconds or milliseconds since 1970.
_DATE_RANGES = ((25_569, 55_000), (19_000_101, 21_000_101), (6e8, 4e9), (6e11, 4e12))
_WRITTEN_DATE = re.compile(r"\d{4}([-/.])\d\d?\1\d|\d\d?([-/.])\d\d?\2\d\d")
# How many steps the clock and the calendar count before they start again.
_PERIODS = {12, 24, 28, 29, 30, 31, 48, 52, 53, 60, 96, 168, 365, 366, 1440}
# A column with more different words than this is rather names or free text than a category.
_MOST_DEFAULT_CATEGORIES = 50


def unfit_by_name_or_type(table: Table) -> dict[str, str]:
    labels, reasons = earlier_labels(table.schema.names), {}
    for field in table.schema:
        name, kind = field.name, value_type(field.type)
        if is_vector(kind):
            continue
        if name in table.row_labels or names_an_identifier(name, whole_numbers=False):
            reasons[name] = _IDENTIFIER
        elif name in labels:
            reasons[name] = _EARLIER_LABELS
        elif pa.types.is_null(kind):
            reasons[name] = "empty"
        elif not is_scalar(kind):
            reasons[name] = _DATES if pa.types.is_temporal(kind) else "not numbers"
        elif name in table.folder_keys:
            reasons[name] = _FOLDER_KEY
    return reasons


def unfit_by_content(
    profiles: Mapping[str, ColumnProfile], types: Mapping[str, pa.DataType], named: Collection[str]
) -> dict[str, str]:
    """Of the columns of `types`, those that are no measurements."""
    reasons = {name: _reason(name, kind, profiles[name]) for name, kind in types.items() if name not in named}
    fit = [name for name, reason in reasons.items() if reason is None]
    vectors = [name for name in types if is_vector(types[name]) and not reasons.get(name)]
    if len(vectors) > 1 and set(vectors) - set(named):
        raise InputError(
            f"The input has several columns of vectors: {listing(vectors)}. Choose with {mention('columns')}."
        )
    # One standardized column beside an embedding of length 1 would outweigh all of it.
    for name in set(fit).difference(vectors) if set(vectors) - set(named) else ():
        reasons[name] = f"the vectors in {vectors[0]!r} are used instead; {mention('include')} can add it"
    return {name: reason for name, reason in reasons.items() if reason}


def _reason(name: str, kind: pa.DataType, profile: ColumnProfile) -> str | None:
    """Why a column is no feature by default. A few words among numbers are an error, not a reason."""
    if is_vector(kind) and "length" in profile.problems:
        return None if pa.types.is_floating(item_type(kind)) else "lists of different lengths"
    if profile.is_text:
        word = profile.problems["word"].value
        some = f" and {counted(profile.numbers, 'number')}" if profile.numbers else ""
        return _TRUE_FALSE if word.lower() in ("true", "false") else f"text such as {word!r}{some}"
    if not profile.numbers:
        return "empty"
    if pa.types.is_boolean(kind):
        return _TRUE_FALSE
    if is_vector(kind):
        return None
    if names_an_identifier(name, profile.whole):
        return _IDENTIFIER
    if profile.codes and profile.whole:
        return _CODES
    low, high = profile.lowest.value, -profile.highest.value
    if names_a_date(name) and any(start <= low and high <= stop for start, stop in _DATE_RANGES):
        return _DATES
    # A few breaks allow for deleted rows and for files that each count from the start.
    counts_up = profile.whole and profile.pairs > 1 and profile.steps >= 0.9 * profile.pairs
    span = high - low + 1
    cycles = (span in _PERIODS and profile.numbers > span) or (
        span <= max(_PERIODS) and names_a_unit_of_time(name)
    )
    if counts_up and not cycles and (low in (0, 1) or profile.numbers > 200):
        return _ROW_NUMBER
    return None


def holds_words(kind: pa.DataType, profile: ColumnProfile) -> bool:
    """Text, or true and false."""
    return profile.is_text or (pa.types.is_boolean(kind) and profile.numbers > 0)


def is_category(profile: ColumnProfile) -> bool:
    """Whether a text column, counted in full, has few words that recur, and that are not dates."""
    words = profile.categories or ()
    dates = all(map(_WRITTEN_DATE.match, words))
    most = min(_MOST_DEFAULT_CATEGORIES, (profile.categorized - profile.no_category) / 2)
    return 0 < len(words) <= most and not dates


def is_free_text(profile: ColumnProfile) -> bool:
    """Whether a text column, counted in full, has many values, or values of several words."""
    cells = profile.categories
    return profile.is_text and (
        cells is None or len(cells) > MOST_DENSE or any(" " in cell for cell in cells)
    )


def describable(table: Table, features: Features) -> list[str]:
    """The columns that were not clustered on, but can tell what a cluster's rows are like."""
    columns, weight_column = features.find(table.schema.names)
    reasons = unfit_by_name_or_type(table)
    skipped = {*columns, weight_column}
    skipped |= {name for each in (reasons, features.left_out) for name in each if each[name] in BOOKKEEPING}
    return [
        field.name
        for field in table.schema
        if field.name not in skipped
        and is_scalar(kind := value_type(field.type))
        and not names_an_identifier(field.name, whole_numbers=pa.types.is_integer(kind) or is_text(kind))
    ]
