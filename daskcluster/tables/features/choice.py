"""Which columns to cluster and how to scale them, from one pass over the input."""

from collections import Counter

import numpy as np
import pyarrow as pa

from daskcluster.errors import InputError
from daskcluster.tables.arrow import is_number, is_text, is_vector, value_type
from daskcluster.tables.cells.reading import category_key
from daskcluster.tables.features.columns import MAX_CATEGORIES, ColumnProfile
from daskcluster.tables.features.encoding import Feature, Features, check_type
from daskcluster.tables.features.options import FeatureOptions
from daskcluster.tables.features.statistics import stable
from daskcluster.tables.names import find_columns, names_a_date, names_an_identifier
from daskcluster.tables.passes.dataset import Dataset, assemble, check_cells
from daskcluster.tables.passes.scan import Questions, TableFacts, survey_table
from daskcluster.tables.sources.table import Table
from daskcluster.wording import counted, listing, mention

_YES_NO = "true or false; name it in --columns to use it"
# Recent dates as a spreadsheet's days, as 20260131, and as seconds or milliseconds since 1970.
_DATE_RANGES = ((25_569, 55_000), (19_000_101, 21_000_101), (6e8, 4e9), (6e11, 4e12))


def choose_features(
    table: Table, options: FeatureOptions | None = None, asker: str = mention("columns")
) -> Dataset:
    """`asker` is what messages call the source of `options.columns`."""
    options = options or FeatureOptions()
    names = table.schema.names
    named = find_columns(options.columns or (), names, asker[0].upper() + asker[1:])
    left_out = dict.fromkeys(find_columns(options.exclude, names, "--exclude"), "excluded")
    weight_column = None
    if options.weight_column is not None:
        [weight_column] = find_columns([options.weight_column], names, "--weight-column")
        check_type(weight_column, "number", table.schema.field(weight_column).type)
        if weight_column in named:
            raise InputError(f"{weight_column!r} is in --columns and is the --weight-column; choose one.")
        left_out[weight_column] = "the weights"
    kinds = {field.name: value_type(field.type) for field in table.schema}
    for name in named:
        if name not in left_out:
            check_type(name, "vector" if is_vector(kinds[name]) else "number", kinds[name])
    for name in set(names).difference(named, left_out):
        if reason := f"not in {asker}" if named else _unfit_by_name_or_type(table, name, kinds[name]):
            left_out[name] = reason
    candidates = [name for name in named or names if name not in left_out]
    # Quantiles take memory per dimension, so wide tables get coarser ones.
    wide = len(candidates) > 256 or any(is_vector(kinds[name]) for name in candidates)
    questions = Questions(
        names if table.untyped else candidates,
        frozenset(candidates),
        frozenset(name for name in named if is_text(kinds[name])),
        weight_column,
        options.na_values,
        options.missing,
        0 if options.scale != "robust" else 512 if wide else 8192,
    )
    survey = survey_table(table, questions) if questions.columns else TableFacts()
    if not named:
        left_out |= _unfit_by_content(survey, {name: kinds[name] for name in candidates})
    left_out = {name: left_out[name] for name in names if name in left_out}
    chosen = [name for name in candidates if name not in left_out]
    if not chosen:
        reasons = "; ".join(f"{name!r} ({reason})" for name, reason in list(left_out.items())[:8])
        raise InputError(
            f"The input has no column to cluster. Left out: {reasons}. Name the columns to use with "
            "--columns; if they are not the table's own, see --separator and --header-row."
        )
    used = tuple(_feature(survey, name, kinds[name], options) for name in chosen)
    scale = options.scale or ("standard" if any(feature.kind == "number" for feature in used) else "none")
    dtype = _precision([kinds[feature.column] for feature in used if feature.kind != "category"])
    features = Features(
        used, left_out, scale, options.missing, tuple(options.na_values), weight_column, dtype
    )
    return assemble(table, features, survey)


def _unfit_by_name_or_type(table: Table, name: str, kind: pa.DataType) -> str | None:
    if is_vector(kind):
        return None
    if name in table.row_labels or names_an_identifier(name, whole_numbers=False):
        return "an identifier"
    if name in ("cluster", "distance") and table.schema.names[-2:] == ["cluster", "distance"]:
        return "the labels of an earlier result"
    if pa.types.is_temporal(kind):
        return "dates or times"
    if pa.types.is_null(kind):
        return "empty"
    return None if is_number(kind) or is_text(kind) or pa.types.is_boolean(kind) else "not numbers"


def _unfit_by_content(survey: TableFacts, kinds: dict[str, pa.DataType]) -> dict[str, str]:
    reasons = {name: _reason(name, kind, survey.profiles[name]) for name, kind in kinds.items()}
    if all(reasons.values()):
        reasons = {name: None if reason == _YES_NO else reason for name, reason in reasons.items()}
    fit = [name for name, reason in reasons.items() if reason is None]
    vectors = [name for name in fit if is_vector(kinds[name])]
    if len(vectors) > 1:
        raise InputError(
            f"The input has several columns of vectors: {listing(vectors)}. Choose with --columns."
        )
    # One standardized column beside an embedding of length 1 would outweigh all of it.
    for name in set(fit).difference(vectors) if vectors else ():
        reasons[name] = f"the vectors in {vectors[0]!r} are used instead; --columns can name both"
    return {name: reason for name, reason in reasons.items() if reason}


def _reason(name: str, kind: pa.DataType, profile: ColumnProfile) -> str | None:
    """Why a column is no feature by default. A few words among numbers are an error, not a reason."""
    if is_vector(kind) and "length" in profile.problems:
        return None if pa.types.is_floating(kind.value_type) else "lists of different lengths"
    if profile.words > profile.numbers:
        some = f" and {counted(profile.numbers, 'number')}" if profile.numbers else ""
        return f"text such as {profile.problems['word'].value!r}{some}"
    if not profile.numbers:
        return "empty"
    if pa.types.is_boolean(kind):
        return _YES_NO
    if is_vector(kind):
        return None
    if names_an_identifier(name, profile.whole):
        return "an identifier"
    if profile.codes and profile.whole:
        return "codes with leading zeros"
    low, high = profile.lowest.value, -profile.highest.value
    if names_a_date(name) and any(start <= low and high <= stop for start, stop in _DATE_RANGES):
        return "dates or times"
    # A few breaks allow for deleted rows and for files that each count from the start.
    counts_up = profile.whole and profile.pairs > 1 and profile.steps >= 0.9 * profile.pairs
    if counts_up and (low in (0, 1) or profile.numbers > 200):
        return "a running row number"
    return None


def _feature(survey: TableFacts, name: str, arrow_type: pa.DataType, options: FeatureOptions) -> Feature:
    profile = survey.profiles[name]
    kind = "vector" if is_vector(arrow_type) else "category" if profile.words > profile.numbers else "number"
    check_cells(survey, name, kind, options.missing)
    if kind == "category":
        return _one_hot(name, profile.categories)
    if not profile.moments or not all(moments.weight for moments in profile.moments):
        raise InputError(
            f"Column {name!r} has no values{' in rows of positive weight' if options.weight_column else ''}. "
            "Leave it out, or check the step that wrote it."
        )
    low, high = profile.lowest.value, -profile.highest.value
    wide = kind == "number" and isinstance(low, int) and max(-low, high) > 2**53
    origin = int(low) if wide else 0
    mean, deviation = zip(*(moments.mean_and_deviation(origin) for moments in profile.moments), strict=True)
    scale = options.scale or ("none" if kind == "vector" else "standard")
    center, spread = ((0.0,) * len(mean), (1.0,) * len(mean)) if scale == "none" else (mean, deviation)
    if scale == "robust":
        quartiles = [[h.quantile(share) for share in (0.25, 0.5, 0.75)] for h in profile.histograms if h]
        center = tuple(median - origin for _, median, _ in quartiles)
        # Where most rows share one value, the quartiles meet and say nothing of the spread.
        spread = tuple(
            high - low or other for (low, _, high), other in zip(quartiles, deviation, strict=True)
        )
    return Feature(name, kind, center, tuple(size or 1.0 for size in spread), mean, origin)


def _one_hot(name: str, spellings: Counter[str] | None) -> Feature:
    if not spellings:
        raise InputError(
            f"Column {name!r} is text with more than {MAX_CATEGORIES} different values, too many for "
            "a feature each. Group them into fewer, or take the column out of --columns."
        )
    weights: Counter[str] = Counter()
    shown: dict[str, str] = {}
    for spelling in sorted(spellings, key=lambda text: (-spellings[text], text)):
        weights[category_key(spelling)] += spellings[spelling]
        shown.setdefault(category_key(spelling), spelling)
    keys, total = sorted(weights), weights.total()
    shares = tuple(stable(weights[key] / total) for key in keys)
    categories = tuple(shown[key] for key in keys)
    return Feature(name, "category", (0.0,) * len(keys), (1.0,) * len(keys), shares, 0, categories)


def _precision(kinds: list[pa.DataType]) -> np.dtype:
    """float32 where the input is that or a vector, and it holds every value exactly; else float64."""
    items = [kind.value_type if is_vector(kind) else kind for kind in kinds]
    fits = all(
        pa.types.is_primitive(item) and item.bit_width <= (32 if pa.types.is_floating(item) else 16)
        for item in items
    )
    compact = any(is_vector(kind) or pa.types.is_floating(kind) for kind in kinds)
    return np.dtype(np.float32 if fits and compact else np.float64)
