"""Which kind of feature a column makes."""

import pyarrow as pa

from daskcluster.tables.arrow import is_vector
from daskcluster.tables.cells.spelling import MISSING_NUMBERS
from daskcluster.tables.features.columns import ColumnProfile
from daskcluster.tables.features.kinds import FLAG_WORDS, Category, Feature, Flag, Number, Vector, word_key


def recognize(name: str, arrow_type: pa.DataType, profile: ColumnProfile, known: Feature | None) -> Feature:
    """The column's feature, yet to be measured: the `known` one, unless a number is now spelled as a flag."""
    if known and not (type(known) is Number and _is_flag_in_words(profile)):
        return known
    if is_vector(arrow_type):
        return Vector(name)
    if _is_flag_in_words(profile) or is_zero_or_one(profile):
        return Flag(name)
    return Category(name) if profile.is_text else Number(name)


def needs_words_counted(profile: ColumnProfile) -> bool:
    """Whether the column can become a feature only with the weight of each of its spellings."""
    return profile.is_text or _starts_as_flag(profile)


def is_zero_or_one(profile: ColumnProfile) -> bool:
    levels = profile.dimensions[0].levels if len(profile.dimensions) == 1 else None
    return bool(levels and levels <= {0, 1} and not profile.words and not any(profile.units))


def _starts_as_flag(profile: ColumnProfile) -> bool:
    return bool(profile.words) and word_key(profile.problems["word"].value, numeric=True) in FLAG_WORDS


def _is_flag_in_words(profile: ColumnProfile) -> bool:
    keys = {word_key(text, numeric=True) for text in profile.categories or ()} - MISSING_NUMBERS
    if not _starts_as_flag(profile) or not keys <= FLAG_WORDS.keys():
        return False
    # A column of nothing but F may as well be of women, and one of nothing but N of the north.
    return len({FLAG_WORDS[key] for key in keys}) == 2 or any(len(key) > 1 for key in keys)
