"""What is done to the data, in sentences."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from daskcluster.tables.features.columns import ColumnProfile
from daskcluster.tables.features.defaults import PLAIN_TEXT
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.features.kinds import Category, Coordinates, Feature, Flag, Ordinal
from daskcluster.tables.features.text import Text
from daskcluster.wording import counted, listing, mention

_MOST_REASONS = 12
_MOST_COLUMNS = 8

_SCALINGS = {
    "standard": "{numbers} is scaled by its column's mean and standard deviation.",
    "robust": "{numbers} is scaled by its column's median and interquartile range.",
    "none": "{numbers} is used as it is, with no scaling.",
}


def preparation(features: Features) -> list[str]:
    sentences = [f"Features: {listing(features.columns)}."]
    by_reason = defaultdict(list)
    texts = {column for column, reason in features.left_out.items() if PLAIN_TEXT.fullmatch(reason)}
    for column, reason in features.left_out.items():
        if column in texts and len(texts) > 1:  # An example of each would bury the other reasons.
            reason = f"text; {mention('include')} can add categories"
        by_reason[reason].append(column)
    if by_reason:
        shown = [
            f"{listing(columns)} ({reason})" for reason, columns in list(by_reason.items())[:_MOST_REASONS]
        ]
        more = sum(map(len, list(by_reason.values())[_MOST_REASONS:]))
        sentences.append(f"Left out: {'; '.join(shown)}{f'; and {more:,} more' if more else ''}.")
    if features.text:
        return sentences + _text_sentences(features.text)
    by_treatment: dict[tuple[str, str], list[str]] = defaultdict(list)
    by_importance: dict[float, list[str]] = defaultdict(list)
    by_scaling = defaultdict(list)
    for feature in features.used:
        if treatment := _treatment(feature):
            by_treatment[treatment] += feature.columns
        if feature.scaling in _SCALINGS and not isinstance(feature, Category | Coordinates):
            by_scaling[feature.scaling].append(feature.column)
        if feature.importance != 1:
            by_importance[feature.importance] += feature.columns
    sentences += [f"{before}{listing(columns)}{after}" for (before, after), columns in by_treatment.items()]
    for scaling, columns in by_scaling.items():
        all_alike = len(columns) == sum(not isinstance(each, Category) for each in features.used)
        which = "Each number" if all_alike else f"Each number in {listing(columns)}"
        sentences.append(_SCALINGS[scaling].format(numbers=which))
    if by_importance:
        factors = [f"{listing(columns)} by {factor:g}" for factor, columns in by_importance.items()]
        sentences.append(f"Multiplied after scaling: {'; '.join(factors)}.")
    return sentences


def _text_sentences(text: Text) -> list[str]:
    ignored = f" and the stop words of {' and '.join(text.languages)}" if text.languages else ""
    return [
        f"Each document is the TF-IDF weights of its words, scaled to length 1. The vocabulary has "
        f"{counted(text.width, 'word')}; it leaves out the rarest and the commonest{ignored}."
    ]


def _treatment(feature: Feature) -> tuple[str, str] | None:
    """The words before and after the names of the columns that are treated like this one."""
    if isinstance(feature, Category):
        apart = "; rows that differ in it are 1 apart" if feature.scaling == "mismatch" else ", 0 or 1"
        return "Each value of ", f" is a feature of its own{apart}."
    if isinstance(feature, Ordinal):
        ranks = "0 and 1" if feature.scaling == "two-valued" else f"1 to {len(feature.levels)}"
        return "The words of ", f" count as {ranks}: {' < '.join(feature.levels)}."
    if isinstance(feature, Coordinates):
        unit = "in kilometres" if feature.scaling == "none" else "scaled to weigh as two columns"
        return "The degrees in ", f" are places on the globe, with distances {unit}."
    if feature.scaling == "compressed":
        return "Heavy tails are compressed, as by a logarithm, and then standardized in ", "."
    if feature.scaling == "two-valued":
        return "Flags count as 0 or 1, unscaled: " if isinstance(
            feature, Flag
        ) else "Two values count as 0 and 1, unscaled, in ", "."
    return None


def cell_notes(features: Features, profiles: Mapping[str, ColumnProfile], unlabelled: int) -> list[str]:
    """What a user should know about the cells of these rows, of which `unlabelled` get no label."""
    own = features.own_names(list(profiles))
    numeric = set(features.numeric_columns)
    notes = [
        f"Column {own[each.column]!r} has categories that the model never saw: {listing(unknown, 5)}."
        for each in features.used
        if isinstance(each, Category)
        and (unknown := each.unknown(profiles[own[each.column]].categories or ()))
    ]
    notes += [
        f"Read {word!r} in column {own[each.column]!r} as a category, as it is spelled like the others. "
        f"If it stands for a missing value, fit with {mention('na_values', f'{own[each.column]}={word}')}."
        for each in features.used
        if isinstance(each, Category)
        for word in (each.categories[each.positions[key]] for key in sorted(each.lookalikes))
    ]
    notes += _marker_notes({name: profiles[name] for column, name in own.items() if column in numeric})
    # A row that has no value at all is left out, not filled.
    filled = {column: count - unlabelled for column, count in features.gaps(profiles).items()}
    gaps = [f"{own[column]!r} ({count:,})" for column, count in filled.items() if count > 0]
    if gaps and features.missing == "mean":
        more = f" and {len(gaps) - _MOST_COLUMNS:,} more columns" if len(gaps) > _MOST_COLUMNS else ""
        notes.append(
            f"Filled missing values with the column's mean in {', '.join(gaps[:_MOST_COLUMNS])}{more}."
        )
    return notes


def _marker_notes(profiles: Mapping[str, ColumnProfile]) -> list[str]:
    """Point at a round value that recurs far from all the others, as a marker such as -999 does."""
    suspects: dict[int, list[str]] = {}
    for name, profile in profiles.items():
        for sign, end, other in ((1, profile.lowest, profile.highest), (-1, profile.highest, profile.lowest)):
            gap, rest = end.runner_up - end.value, -other.value - end.runner_up
            across_zero = sign == 1 and end.runner_up >= 0
            if end.count > 1 and rest > 0 and gap < np.inf and (gap > rest or across_zero):
                suspects.setdefault(int(sign * end.value), []).append(name)
    return [
        f"The value {value} recurs far from the others in {listing(names, 5)}. "
        f"If it stands for a missing value, pass {mention('na_values', value)}."
        for value, names in suspects.items()
    ]
