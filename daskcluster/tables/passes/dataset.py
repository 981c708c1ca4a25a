"""A table together with its features: rows that are ready to be fitted or labelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from daskcluster.engine.inputs.matrix import held_type
from daskcluster.engine.presample import Presample, ScannedSource
from daskcluster.errors import InputError
from daskcluster.tables.arrow import is_vector, item_type, to_numpy, value_type
from daskcluster.tables.cells.notation import Notation
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.features.preparation import cell_notes
from daskcluster.tables.passes.chunks import Reading, Span, count_fitted, numeric_columns, read_chunk
from daskcluster.tables.passes.scan import TableFacts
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
    presample: Presample | None

    @property
    def reading(self) -> Reading:
        return _reading(self.table, self.features, self.notations)

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @property
    def n_fitted(self) -> int:
        return sum(self.fitted_lengths)

    def source(self) -> ScannedSource:
        features, schema = self.features, needed_schema(self.table, self.features)
        spans: list[Span] = []
        known: list[int | None] = []
        for part, length, fitted in zip(self.table.readable, self.lengths, self.fitted_lengths, strict=True):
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
        dtype = self._held_type()
        calls = [
            (part, partial(read_chunk, start, stop, length, dtype)) for (part, start, stop), length in chunks
        ]
        reads = over_parts("read", calls, schema, self.reading)
        lengths = [length for _, length in chunks]
        n_stored = sum(lengths) * features.stored if features.sparse else None
        return ScannedSource(
            reads,
            features.n_features,
            dtype,
            lengths,
            features.names,
            n_stored,
            presample=self.presample,
        )

    def _held_type(self) -> np.dtype:
        """Quantized vectors that are used as they are keep their narrow type."""
        features, vector = self.features, self.features.used[0]
        kind = value_type(needed_schema(self.table, features).field(0).type)
        is_alone = len(features.used) == 1 and is_vector(kind) and not features.sparse
        is_narrow = is_alone and features.dtype == np.float32
        if is_narrow and vector.is_unscaled and not any(self.missing.values()):
            own = to_numpy(pa.nulls(0, item_type(kind))).dtype
            if (held := held_type(own, self.n_fitted * vector.width)) == own:
                return held
        return features.dtype


def assemble(table: Table, features: Features, scan: TableFacts) -> Dataset:
    lengths, fitted = tuple(extent.rows for extent in scan.extents), _fitted_lengths(table, features, scan)
    if not sum(fitted) and features.text:
        raise InputError(f"No row of {listing(features.columns)} has a word that the model knows.")
    if not sum(fitted) and features.missing != "drop":
        raise InputError(f"No row has a value in {listing(features.columns)}. Check the input.")
    if not sum(fitted):
        raise InputError(
            f"Every row has a missing value, so {mention('missing', 'drop')} leaves none. "
            f"Pass {mention('missing', 'mean')}, or leave out the emptiest columns with {mention('exclude')}."
        )
    numeric = numeric_columns(features, table.schema.names)
    notes = [*table.notes, *formats.skipped_notes(scan.skipped), *_flag_notes(scan, numeric)]
    left_out = sum(lengths) - sum(fitted)
    notes += cell_notes(features, scan.profiles, left_out)
    if left_out:
        why = "a missing value" if features.missing == "drop" else "no value in any feature"
        why = "a missing value or no word of the vocabulary" if features.text else why
        notes.append(f"Left out {counted(left_out, 'row')} with {why}; such rows get no label.")
    number_types = {
        name: kind
        for name, facts in scan.text.items()
        if table.untyped and (kind := facts.stored_type(only_copied=name not in numeric))
    }
    missing = dict.fromkeys(features.columns, left_out) if features.text else features.gaps(scan.profiles)
    plain = frozenset(
        name
        for name, facts in scan.text.items()
        if facts.plain and table.untyped and scan.decisions[name].notation == "."
    )
    # A row that is left out shifts the positions, by which the sample was drawn.
    presample = _presample(scan, _reading(table, features, scan.notations)) if fitted == lengths else None
    return Dataset(
        table,
        features,
        tuple(notes),
        lengths,
        fitted,
        number_types,
        missing,
        scan.notations,
        plain,
        presample,
    )


def _presample(scan: TableFacts, reading: Reading) -> Presample | None:
    if scan.draw is None:
        return None
    positions = np.concatenate([each.positions for each in scan.sample])
    if not 0 < len(positions) * reading.features.row_bytes <= 2 * formats.PART_BYTES:
        return None  # One-hot features can be hundreds of times the size of their column.
    rows = pa.concat_tables(each.rows for each in scan.sample)
    values = reading.features.transform(reading.parsed(rows)).values
    return Presample(scan.draw.seed, scan.draw.chance, positions, values)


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


def _fitted_lengths(table: Table, features: Features, scan: TableFacts) -> tuple[int, ...]:
    """Rows per part that get a label. The parts in which some may not are read again."""
    own = features.own_names(table.schema.names)
    spans = [Span(part, 0, extent.rows) for part, extent in zip(table.readable, scan.extents, strict=True)]
    known = [
        None if features.may_drop({ours for ours in own if own[ours] in extent.with_gaps}) else extent.rows
        for extent in scan.extents
    ]
    return tuple(
        count_fitted(spans, known, needed_schema(table, features), _reading(table, features, scan.notations))
    )


def needed_schema(table: Table, features: Features) -> pa.Schema:
    columns, weight_column = features.find(table.schema.names)
    return table.select([*columns, *filter(None, [weight_column])])
