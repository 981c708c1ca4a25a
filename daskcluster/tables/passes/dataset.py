"""A table together with its features: rows that are ready to be fitted or labelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from daskcluster.engine.inputs.source import Source
from daskcluster.errors import InputError
from daskcluster.tables.arrow import is_text, value_type
from daskcluster.tables.cells.notation import Notation
from daskcluster.tables.features.columns import ColumnProfile
from daskcluster.tables.features.encoding import Features, check_type
from daskcluster.tables.passes.chunks import Reading, Span, count_fitted, numeric_columns, read_chunk
from daskcluster.tables.passes.scan import Questions, TableFacts, scan_table
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.table import Table
from daskcluster.tables.tasks import over_parts
from daskcluster.wording import counted, listing, mention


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
    notations: dict[str, Notation]  # of every column of text that the scan has read
    plain: frozenset[str]  # those of them that hold nothing but plain numbers

    @property
    def reading(self) -> Reading:
        return _reading(self.table, self.features, self.notations)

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
            pair
            for pair in zip(spans, count_fitted(spans, known, schema, self.reading), strict=True)
            if pair[1]
        ]
        calls = [(part, partial(read_chunk, start, stop, length)) for (part, start, stop), length in chunks]
        reads = over_parts("read", calls, schema, self.reading)
        return Source(reads, features.n_features, features.dtype, [n for _, n in chunks], features.names)


def apply_features(table: Table, features: Features) -> Dataset:
    """Check new rows against stored features, in one pass, so that nothing is written for bad ones."""
    columns, weight_column = features.find(table.schema.names)
    categorical = [name for f, name in zip(features.used, columns, strict=True) if f.kind == "category"]
    questions = Questions(
        table.schema.names if table.untyped else columns,
        frozenset(columns),
        frozenset(categorical),
        weight_column,
        features.na_values,
        features.missing,
        verbatim=frozenset(categorical),
    )
    for feature, name in zip(features.used, columns, strict=True):
        if not is_text(value_type(kind := table.schema.field(name).type)):
            check_type(name, feature.kind, kind)
    scan = scan_table(table, questions)
    notes = []
    for feature, name in zip(features.used, columns, strict=True):
        profile = scan.profiles[name]
        check_type(name, feature.kind, scan.kinds[name])
        check_cells(scan, name, feature.kind, features.missing)
        if feature.kind == "vector" and profile.moments and len(profile.moments) != feature.width:
            raise InputError(
                f"The vectors in column {name!r} have {len(profile.moments)} numbers, but the model was "
                f"fitted on {feature.width}. Label vectors of that length, or fit again."
            )
        if unknown := feature.unknown(profile.categories or ()):
            notes.append(f"Column {name!r} has categories that the model never saw: {listing(unknown, 5)}.")
    return assemble(table, features, scan, notes)


def check_cells(scan: TableFacts, column: str, kind: str, missing: str) -> None:
    """Refuse a feature that has a cell which cannot be clustered."""
    if kind == "category":
        scan.refuse(column, *(["no category"] if missing == "error" else []))
        return
    scan.refuse(column, "word", "length", "infinite", *(["missing"] if missing == "error" else []))
    if len(units := scan.profiles[column].units) > 1:
        raise InputError(
            f"Column {column!r} mixes units: {listing(sorted(u or 'none' for u in units))}. "
            "Convert them to one unit, or leave the column out with --exclude."
        )


def assemble(table: Table, features: Features, scan: TableFacts, notes: Sequence[str] = ()) -> Dataset:
    columns = features.find(table.schema.names)[0]
    kinds = {name: feature.kind for feature, name in zip(features.used, columns, strict=True)}
    lengths = tuple(extent.rows for extent in scan.extents)
    fitted = _fitted_lengths(table, features, scan, kinds) if features.missing == "drop" else lengths
    if not sum(fitted):
        raise InputError(
            f"Every row has a missing value, so {mention('missing', 'drop')} leaves none. "
            f"Pass {mention('missing', 'mean')}, or leave out the emptiest columns with {mention('exclude')}."
        )
    numeric = numeric_columns(features, table.schema.names)
    notes = [
        *table.notes,
        *formats.skipped_notes(scan.skipped),
        *_flag_notes(scan, numeric),
        *notes,
        *_marker_notes(scan, columns),
    ]
    if left_out := sum(lengths) - sum(fitted):
        notes.append(f"Left out {counted(left_out, 'row')} with a missing value; such rows get no label.")
    elif gaps := [name for name, kind in kinds.items() if _has_gaps(scan.profiles[name], kind)]:
        counts = [f"{name!r} ({scan.profiles[name].missing:,})" for name in gaps[:8]]
        more = f" and {len(gaps) - 8:,} more columns" if len(gaps) > 8 else ""
        notes.append(f"Filled missing values with the column's mean in {', '.join(counts)}{more}.")
    number_types = {
        name: kind
        for name, facts in scan.text.items()
        if table.untyped and (kind := facts.stored_type(only_copied=name not in numeric))
    }
    missing = {
        feature.column: scan.profiles[name].no_category
        if feature.kind == "category"
        else scan.profiles[name].missing
        for feature, name in zip(features.used, columns, strict=True)
    }
    plain = frozenset(
        name
        for name, facts in scan.text.items()
        if facts.plain and table.untyped and scan.decisions[name].notation == "."
    )
    return Dataset(
        table, features, tuple(notes), lengths, fitted, number_types, missing, scan.notations, plain
    )


def _reading(table: Table, features: Features, notations: dict[str, Notation]) -> Reading:
    numeric = numeric_columns(features, table.schema.names)
    return Reading(features, {name: notations[name] for name in numeric if name in notations})


def _flag_notes(scan: TableFacts, columns: Sequence[str]) -> list[str]:
    counts = {name: scan.text[name].evidence.flagged for name in columns if name in scan.text}
    if not (flagged := [name for name, count in counts.items() if count]):
        return []
    return [
        f"Ignored the flag after {counted(sum(counts.values()), 'number')} in {listing(flagged, 5)}, "
        "as in '44.0 e' for an estimate."
    ]


def _has_gaps(profile: ColumnProfile, kind: str) -> bool:
    return ("no category" if kind == "category" else "missing") in profile.problems


def _marker_notes(scan: TableFacts, columns: Sequence[str]) -> list[str]:
    """Point at a round value that recurs far from all the others, as a marker such as -999 does."""
    suspects: dict[int, list[str]] = {}
    for name in columns:
        profile = scan.profiles[name]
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
    table: Table, features: Features, scan: TableFacts, kinds: dict[str, str]
) -> tuple[int, ...]:
    """Rows per part without a gap. Parts in which the scan counted the wrong columns are read again."""
    used = {(name, "category" if kind == "category" else "number") for name, kind in kinds.items()}
    spans = [Span(part, 0, extent.rows) for part, extent in zip(table.parts, scan.extents, strict=True)]
    known = [
        None if extent.counted - used or extent.uncounted & used else extent.rows - extent.incomplete
        for extent in scan.extents
    ]
    return tuple(
        count_fitted(spans, known, needed_schema(table, features), _reading(table, features, scan.notations))
    )


def needed_schema(table: Table, features: Features) -> pa.Schema:
    columns, weight_column = features.find(table.schema.names)
    return table.select([*columns, *filter(None, [weight_column])])
