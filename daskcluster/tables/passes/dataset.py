"""A table together with its features: rows that are ready to be fitted or labelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from daskcluster.engine.inputs.source import Source
from daskcluster.errors import InputError
from daskcluster.tables.features.columns import ColumnProfile
from daskcluster.tables.features.encoding import Features, check_type
from daskcluster.tables.passes.chunks import Span, count_fitted, read_chunk
from daskcluster.tables.passes.scan import Questions, TableFacts, survey_table
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.table import Table
from daskcluster.tables.tasks import over_parts
from daskcluster.wording import counted, listing


@dataclass(frozen=True)
class Dataset:
    table: Table
    features: Features
    notes: tuple[str, ...]
    # Per part: all its rows, and those that get a label.
    lengths: tuple[int, ...]
    fitted_lengths: tuple[int, ...]
    # The columns of text files and workbooks that can be stored as numbers with nothing lost.
    number_types: dict[str, pa.DataType]
    missing: dict[str, int]  # per feature's column, the rows with a missing value

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @property
    def n_fitted(self) -> int:
        return sum(self.fitted_lengths)

    def source(self) -> Source:
        features, schema = self.features, needed_schema(self.table, self.features)
        spans: list[Span] = []
        known: list[int | None] = []
        for part, length, fitted in zip(self.table.parts, self.lengths, self.fitted_lengths, strict=True):
            # One-hot features can be hundreds of times the size of their column.
            most = max(3 * formats.PART_BYTES, 2 * part.size) // features.row_bytes
            cuts = formats.even_cuts(length, most) if fitted else []
            spans += [Span(part, start, stop) for start, stop in cuts]
            known += [fitted if len(cuts) == 1 else b - a if fitted == length else None for a, b in cuts]
        chunks = [
            pair for pair in zip(spans, count_fitted(spans, known, schema, features), strict=True) if pair[1]
        ]
        calls = [(part, partial(read_chunk, start, stop, length)) for (part, start, stop), length in chunks]
        reads = over_parts("read", calls, schema, features)
        return Source(reads, features.n_features, features.dtype, [n for _, n in chunks], features.names)


def apply_features(table: Table, features: Features) -> Dataset:
    """Check new rows against stored features, in one pass, so that nothing is written for bad ones."""
    columns, weight_column = features.find(table.schema.names)
    for feature, name in zip(features.used, columns, strict=True):
        check_type(name, feature.kind, table.schema.field(name).type)
    categorical = [name for f, name in zip(features.used, columns, strict=True) if f.kind == "category"]
    questions = Questions(
        table.schema.names if table.untyped else columns,
        frozenset(columns),
        frozenset(categorical),
        weight_column,
        features.na_values,
        features.missing,
    )
    survey = survey_table(table, questions)
    notes = []
    for feature, name in zip(features.used, columns, strict=True):
        profile = survey.profiles[name]
        check_cells(survey, name, feature.kind, features.missing)
        if feature.kind == "vector" and profile.moments and len(profile.moments) != feature.width:
            raise InputError(
                f"The vectors in column {name!r} have {len(profile.moments)} numbers, but the model was "
                f"fitted on {feature.width}. Label vectors of that length, or fit again."
            )
        if unknown := feature.unknown(profile.categories or ()):
            notes.append(f"Column {name!r} has categories that the model never saw: {listing(unknown, 5)}.")
    return assemble(table, features, survey, notes)


def check_cells(survey: TableFacts, column: str, kind: str, missing: str) -> None:
    """Refuse a feature that has a cell which cannot be clustered."""
    if kind == "category":
        survey.refuse(column, *(["no category"] if missing == "error" else []))
        return
    survey.refuse(column, "word", "length", "infinite", *(["missing"] if missing == "error" else []))
    if len(units := survey.profiles[column].units) > 1:
        raise InputError(
            f"Column {column!r} mixes units: {listing(sorted(u or 'none' for u in units))}. "
            "Convert them to one unit, or leave the column out with --exclude."
        )


def assemble(table: Table, features: Features, survey: TableFacts, notes: Sequence[str] = ()) -> Dataset:
    columns = features.find(table.schema.names)[0]
    kinds = {name: feature.kind for feature, name in zip(features.used, columns, strict=True)}
    lengths = tuple(extent.rows for extent in survey.extents)
    fitted = _fitted_lengths(table, features, survey, kinds) if features.missing == "drop" else lengths
    if not sum(fitted):
        raise InputError(
            "Every row has a missing value, so --missing drop leaves none. "
            "Pass --missing mean, or leave out the emptiest columns with --exclude."
        )
    notes = [*table.notes, *notes, *_marker_notes(survey, columns)]
    if left_out := sum(lengths) - sum(fitted):
        notes.append(f"Left out {counted(left_out, 'row')} with a missing value; such rows get no label.")
    elif gaps := [name for name, kind in kinds.items() if _has_gaps(survey.profiles[name], kind)]:
        counts = [f"{name!r} ({survey.profiles[name].missing:,})" for name in gaps[:8]]
        more = f" and {len(gaps) - 8:,} more columns" if len(gaps) > 8 else ""
        notes.append(f"Filled missing values with the column's mean in {', '.join(counts)}{more}.")
    number_types = {}
    for name, profile in survey.profiles.items():
        if table.untyped and profile.storable and "string" not in profile.storable:
            number_types[name] = pa.float64() if "double" in profile.storable else pa.int64()
    missing = {
        feature.column: survey.profiles[name].no_category
        if feature.kind == "category"
        else survey.profiles[name].missing
        for feature, name in zip(features.used, columns, strict=True)
    }
    return Dataset(table, features, tuple(notes), lengths, fitted, number_types, missing)


def _has_gaps(profile: ColumnProfile, kind: str) -> bool:
    return ("no category" if kind == "category" else "missing") in profile.problems


def _marker_notes(survey: TableFacts, columns: Sequence[str]) -> list[str]:
    """Point at a round value that recurs far from all the others, as a marker such as -999 does."""
    suspects: dict[int, list[str]] = {}
    for name in columns:
        profile = survey.profiles[name]
        for sign, end, other in ((1, profile.lowest, profile.highest), (-1, profile.highest, profile.lowest)):
            gap, rest = end.runner_up - end.value, -other.value - end.runner_up
            across_zero = sign == 1 and end.runner_up >= 0
            if end.count > 1 and rest > 0 and gap < np.inf and (gap > rest or across_zero):
                suspects.setdefault(int(sign * end.value), []).append(name)
    return [
        f"The value {value} recurs far from the others in {listing(names, 5)}. "
        f"If it stands for a missing value, pass --na-values={value}."
        for value, names in suspects.items()
    ]


def _fitted_lengths(
    table: Table, features: Features, survey: TableFacts, kinds: dict[str, str]
) -> tuple[int, ...]:
    """Rows per part without a gap. Parts in which the survey counted the wrong columns are read again."""
    used = {(name, "category" if kind == "category" else "number") for name, kind in kinds.items()}
    spans = [Span(part, 0, extent.rows) for part, extent in zip(table.parts, survey.extents, strict=True)]
    known = [
        None if extent.counted - used or extent.uncounted & used else extent.rows - extent.incomplete
        for extent in survey.extents
    ]
    return tuple(count_fitted(spans, known, needed_schema(table, features), features))


def needed_schema(table: Table, features: Features) -> pa.Schema:
    columns, weight_column = features.find(table.schema.names)
    return table.select([*columns, *filter(None, [weight_column])])
