"""A table's columns as scaled features, in SQL. The counterpart of `Features.transform`.

Where that stops at a bad cell, a query cannot: the cell's feature is NULL, and so is its row's cluster.
"""

import math
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlglot import exp

from daskcluster.errors import InputError
from daskcluster.sql.steps import Steps
from daskcluster.sql.syntax import Sql, among, call, case, chain, minus, number, over, text, whole
from daskcluster.tables.cells.spelling import MISSING_NUMBERS, MISSING_WORDS
from daskcluster.tables.features import globe
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.features.kinds import (
    FLAG_WORDS,
    Category,
    Coordinates,
    Feature,
    Flag,
    Number,
    Ordinal,
    Vector,
    is_numeral,
    word_key,
)
from daskcluster.tables.features.markers import Markers


class Dimension(NamedTuple):
    is_missing: Sql
    value: Sql  # unscaled; not to be evaluated where it is missing


def define_features(steps: Steps, features: Features) -> list[Sql]:
    """Add the steps that read and scale the columns, and return the name of each dimension."""
    reader = _Reader(steps, features.na_values)
    read = [(feature, reader.dimensions(feature)) for feature in features.used]
    steps.next()
    scaled = [
        _scaled(feature, index, dimension, fill=features.missing == "mean")
        for feature, dimensions in read
        for index, dimension in enumerate(dimensions)
    ]
    gaps = {dimension.is_missing: None for _, dimensions in read for dimension in dimensions}
    # One NULL is enough to leave a row without a cluster.
    scaled[0] = case([(chain(exp.And, [gap.copy() for gap in gaps]), exp.null())], scaled[0])
    names = [steps.define("x", value) for value in scaled]
    steps.next()
    return names


def _scaled(feature: Feature, index: int, dimension: Dimension, fill: bool) -> Sql:
    center, divisor = feature.center[index], feature.divisors[index]
    value = minus(dimension.value, center)
    filler = number((feature.mean[index] - center) / divisor) if fill else exp.null()
    return case(
        [(dimension.is_missing.copy(), filler)], value if divisor == 1 else over(value, number(divisor))
    )


class _Reader:
    def __init__(self, steps: Steps, markers: Markers) -> None:
        self._steps, self._markers, self._dialect = steps, markers, steps.dialect

    def dimensions(self, feature: Feature) -> list[Dimension]:
        match feature:
            case Flag():
                return [self._flag(feature)]
            case Number():
                return [self._number(feature)]
            case Ordinal():
                is_missing, tests = self._words(feature.column, feature.levels, numeric=True)
                return [
                    Dimension(is_missing, case((test, number(rank)) for rank, test in enumerate(tests, 1)))
                ]
            case Category():
                is_missing, tests = self._words(feature.column, feature.categories, feature.numeric)
                return [Dimension(is_missing, case([(test, number(1))], number(0))) for test in tests]
            case Vector():
                return self._vector(feature)
            case Coordinates():
                return self._place(feature)
        raise InputError(f"SQL cannot express {feature.column!r}, a feature of the kind {feature.kind}.")

    def _number(self, feature: Number) -> Dimension:
        cell = source = self._steps.column(feature.column)
        if feature.unit:
            source = call("TRIM", call("REPLACE", _as_text(cell), text(feature.unit), text("")))
        value = self._double(source)
        is_missing = self._is_missing(feature.column, cell, value)
        if feature.origin:
            counted = exp.Sub(
                this=exp.cast(source, "bigint"), expression=exp.Paren(this=whole(feature.origin))
            )
            value = exp.cast(counted, "double")
        return Dimension(
            is_missing, call("ASINH", over(value, number(feature.knee))) if feature.knee else value
        )

    def _flag(self, feature: Flag) -> Dimension:
        cell = self._steps.column(feature.column)
        key = _key(cell)
        spelled = [
            (among(key, (text(w) for w in FLAG_WORDS if FLAG_WORDS[w] == truth)), number(truth))
            for truth in (0, 1)
        ]
        value = case(spelled, self._double(key))
        return Dimension(self._is_missing(feature.column, cell, value), value)

    def _vector(self, feature: Vector) -> list[Dimension]:
        cell, dimensions = self._steps.column(feature.column), []
        is_json = self._dialect == "sqlite"
        for index in range(feature.width):
            item = (
                call("JSON_EXTRACT", cell.copy(), text(f"$[{index}]"))
                if is_json
                else exp.Bracket(this=cell.copy(), expressions=[whole(index)], offset=0, safe=True)
            )
            value = exp.cast(item, "double")
            dimensions.append(Dimension(self._is_missing(feature.column, item, value, {"nan"}), value))
        length = call("JSON_ARRAY_LENGTH", cell.copy()) if is_json else exp.ArraySize(this=cell.copy())
        is_missing, first = dimensions[0]
        return [Dimension(is_missing, case([(length.eq(feature.width), first)])), *dimensions[1:]]

    def _place(self, feature: Coordinates) -> list[Dimension]:
        degrees = [self._number(Number(column)) for column in feature.columns]
        is_missing = chain(exp.Or, [each.is_missing for each in degrees])
        north, east = (each.value * number(math.pi / 180) for each in degrees)
        from_axis = number(globe.RADIUS) * call("COS", north)
        axes = (
            from_axis * call("COS", east),
            from_axis * call("SIN", east),
            number(globe.RADIUS) * call("SIN", north),
        )
        return [Dimension(is_missing, axis) for axis in axes]

    def _double(self, cell: Sql) -> Sql:
        value = exp.cast(cell, "double")
        # Other databases stop at text that is no number. SQLite would cast it to 0.
        return case([(cell.eq(value), value)]) if self._dialect == "sqlite" else value

    def _is_missing(
        self, column: str, cell: Sql, value: Sql, words: Collection[str] = MISSING_NUMBERS
    ) -> Sql:
        """Going by the cell's text covers NaN, and columns that were loaded as text."""
        markers = [word_key(marker, numeric=True) for marker in self._markers.of(column)]
        spelled = [*sorted(words), *(marker for marker in markers if not is_numeral(marker))]
        tests = [cell.is_(exp.null()), among(_key(cell), map(text, spelled))]
        if numbers := [number(float(marker)) for marker in markers if is_numeral(marker)]:
            tests.append(among(value, numbers))
        # Unlike OR, CASE is sure to stop before it casts a word.
        return self._steps.define("gap", case(((test, exp.true()) for test in tests), exp.false()))

    def _words(self, column: str, words: Sequence[str], numeric: bool) -> tuple[Sql, list[Sql]]:
        """Whether the cell is missing, and for each word whether the cell is that word."""
        cell = self._steps.column(column)
        key, keys = _key(cell), {word_key(word, numeric) for word in words}
        if numeric and all(map(is_numeral, keys)):  # 2.50 is 2.5, and 3.0 is 3
            key = case([(key.like("%.%"), _without_ending(_without_ending(key, "0"), "."))], key)
        elif keys <= {"true", "false"} and self._dialect == "sqlite":  # which stores them as numbers
            key = case([(text("1"), text("true")), (text("0"), text("false"))], key, of=key.copy())
        markers = [each for marker in self._markers.of(column) for each in _spellings(marker, numeric)]
        is_missing = among(key, [*map(text, sorted(MISSING_WORDS - keys)), *markers])
        gap = self._steps.define("gap", chain(exp.Or, [cell.is_(exp.null()), is_missing]))
        word = self._steps.define("word", key)
        return gap, [among(word, _spellings(each, numeric)) for each in words]


def _as_text(cell: Sql) -> Sql:
    return exp.cast(cell, "text")


def _key(cell: Sql) -> Sql:
    return call("LOWER", exp.Trim(this=_as_text(cell), expression=text(" \t\r\n\xa0")))


def _without_ending(value: Sql, character: str) -> Sql:
    return exp.Trim(this=value.copy(), expression=text(character), position="TRAILING")


def _spellings(word: str, numeric: bool) -> list[Sql]:
    """What `_key` makes of the word's usual spellings. Databases differ in the letters that LOWER knows."""
    key = word_key(word, numeric)
    if word.isascii():
        return [text(each) for each in sorted({key, word.lower()})]
    cases = {word, key, word.lower(), word.upper(), word.title(), word.capitalize()}
    forms = {unicodedata.normalize(form, each) for each in cases for form in ("NFC", "NFD")}
    return [call("LOWER", text(each)) for each in sorted(cases | forms)]
