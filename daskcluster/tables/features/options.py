"""What a user can say about which columns are clustered, and how they are prepared."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from daskcluster.options import parsers
from daskcluster.options.declaration import Options, choice, option
from daskcluster.options.parsers import amount, named_values, names, texts

Scale = Literal["auto", "standard", "robust", "none"]
Missing = Literal["mean", "drop", "error"]


def _some_names(value: object) -> tuple[str, ...]:
    if not (found := names(value)):
        raise ValueError("the names of the columns to cluster on")
    return found


def _two_names(value: object) -> tuple[str, ...]:
    if len(found := names(value)) not in (0, 2):
        raise ValueError("two columns, latitude and then longitude")
    return found


def _orders(value: object) -> tuple[tuple[str, tuple[str, ...]], ...]:
    expected = "a column with two or more different words, lowest first, as in size=small<medium<large"
    orders = []
    for column, words in named_values(value, expected).items():
        # A "<" with no word before it starts a word, as in <18<18-64<65+.
        listed = re.findall(r"\s*(<?[^<]+)<?", words) if isinstance(words, str) else texts(words)
        levels = tuple(word.strip() for word in listed)
        if not all(levels) or not 2 <= len(levels) == len(set(map(str.casefold, levels))):
            raise ValueError(expected)
        orders.append((column, levels))
    return tuple(orders)


def _factors(value: object) -> tuple[tuple[str, float], ...]:
    expected = "columns with factors above 0, as in income=2,age=0.5"
    try:
        factors = {column: amount(factor) for column, factor in named_values(value, expected).items()}
    except ValueError:
        raise ValueError(expected) from None
    if not all(0 < factor < math.inf for factor in factors.values()):
        raise ValueError(expected)
    return tuple(factors.items())


def _markers(value: object) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        return tuple(f"{column}={marker}" for column, own in value.items() for marker in texts(own))
    return names(value)


@dataclass(frozen=True)
class FeatureOptions(Options):
    HEADING = "Features"

    columns: tuple[str, ...] | None = option(
        None,
        _some_names,
        "A,B",
        "Columns to cluster on; Mnt* is a pattern. Default: every numeric column but identifiers.",
    )
    include: tuple[str, ...] = option((), names, "A,B", "Columns to cluster on besides the default ones.")
    exclude: tuple[str, ...] = option((), names, "A,B", "Columns not to cluster on.")
    categorical: tuple[str, ...] = option((), names, "A,B", "Columns whose numbers are categories.")
    ordinal: tuple[tuple[str, tuple[str, ...]], ...] = option(
        (), _orders, "A=low<high,...", "Columns of ordered words, which count as 1, 2, 3..."
    )
    coordinates: tuple[str, ...] = option(
        (), _two_names, "LAT,LON", "Two columns of degrees, measured as places on the globe."
    )
    text: str | None = option(
        None, parsers.text, "COLUMN", "Cluster documents by their words (TF-IDF, cosine)."
    )
    stop_words: tuple[str, ...] | None = option(
        None, names, "A,B", "Words of the documents to ignore, besides those such as 'the' and 'of'."
    )
    importance: tuple[tuple[str, float], ...] = option(
        (), _factors, "A=2,...", "Multiply these features after scaling."
    )
    weight_column: str | None = option(None, parsers.text, "NAME", "The column of row weights.")
    # None rather than auto, so that a fit which follows a previous result can tell that nothing was said.
    scale: Scale | None = choice(
        None,
        Scale,
        "Default: auto, which is standard but compresses heavy tails, and leaves flags and vectors.",
    )
    missing: Missing = choice("mean", Missing, "What to do about a missing value.")
    na_values: tuple[str, ...] = option(
        (), _markers, "A,B", "More markers of a missing value: -999 in every column, age=999 in one."
    )
