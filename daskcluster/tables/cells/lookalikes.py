"""Categories that are spelled like a missing value: NA for Namibia, Na for sodium, the surname Null."""

from collections.abc import Collection

LOOKALIKES = frozenset({"na", "nan", "null"})
# Beside these, NA is North America.
_SALES_REGIONS = {"emea", "apac", "apj", "latam", "anz", "mena", "europe"}
# "Nan" and "Null" are names only among many. Beside "Male" and "Female" they are gaps.
_LEAST_NAMES = 20


def meant_as_values(lookalikes: Collection[str], others: Collection[str]) -> frozenset[str]:
    """Of the spellings of `LOOKALIKES` in a column, those that resemble its other values, in lower case."""
    return frozenset(word.lower() for word in lookalikes if _resembles(word, others))


def _resembles(word: str, others: Collection[str]) -> bool:
    if word == "NA" and not _SALES_REGIONS.isdisjoint(map(str.lower, others)):
        return True
    if len(word) > 2 and not (word.istitle() and len(others) >= _LEAST_NAMES):
        return False
    return any(_shape(other) == _shape(word) and other.lower() != "no" for other in others)


def _shape(word: str) -> list[tuple[bool, bool]]:
    return [(letter.isupper(), letter.islower()) for letter in word]
