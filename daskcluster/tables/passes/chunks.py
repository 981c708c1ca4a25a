"""The tasks that turn rows of a part into features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskcluster.engine.blocks.making import stack
from daskcluster.engine.scheduling import compute
from daskcluster.errors import InputError
from daskcluster.tables.arrow import plain_array
from daskcluster.tables.cells.notation import Habits, Notation, examine
from daskcluster.tables.cells.parsing import parse
from daskcluster.tables.cells.problems import BadCell, first_cell
from daskcluster.tables.features.encoding import FeatureRows, Features
from daskcluster.tables.passes.text_columns import text_names, with_columns
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import changed
from daskcluster.tables.sources.table import Part, PendingPart
from daskcluster.tables.tasks import over_parts


class Span(NamedTuple):
    """Rows `start` to `stop` of a part."""

    part: Part | PendingPart
    start: int
    stop: int


@dataclass(frozen=True)
class Reading:
    """How the rows of one input become features."""

    features: Features
    notations: Mapping[str, Notation]  # of the columns of text that hold numbers or vectors

    def parsed(self, rows: pa.Table, known: Mapping[str, pa.Array] | None = None) -> pa.Table:
        """The rows with their text read as numbers and vectors. `known` columns have been read already."""
        read = {*self.notations, *(self.features.find(rows.column_names)[0] if self.features.text else ())}
        columns = {name: column for name, column in (known or {}).items() if name in read}
        markers = self.features.markers_for(rows.column_names)
        for name in set(rows.column_names).intersection(self.notations).difference(columns):
            notation = self.notations[name]
            columns[name], strays = parse(plain_array(rows[name]), notation, markers.of(name))
            if strays is not None:
                raise BadCell(
                    "vector" if notation == "vector" else "word", name, first_cell(rows[name], strays)
                )
        return with_columns(rows, columns)


def numeric_columns(features: Features, names: Sequence[str]) -> list[str]:
    """Those of `names` that the features read as numbers or vectors."""
    own = features.own_names(names)
    return [own[column] for column in features.numeric_columns if column in own]


def transform(
    rows: pa.Table, features: Features, decided: Mapping[str, Notation] | None = None
) -> FeatureRows:
    """The features of raw rows. The notation of a column that is not `decided` is found from these rows."""
    names = set(numeric_columns(features, rows.column_names)).intersection(text_names(rows.schema))
    notations = {name: notation for name, notation in (decided or {}).items() if name in names}
    markers = features.markers_for(rows.column_names)
    evidence = {
        name: examine(plain_array(rows[name]), markers.of(name)).evidence
        for name in sorted(names.difference(notations))
    }
    for name, (notation, doubt) in Habits().decide(evidence).items():
        if doubt:
            raise InputError(doubt)
        notations[name] = notation
    return features.transform(Reading(features, notations).parsed(rows))


class RowBlock(NamedTuple):
    rows: pa.Table  # as the input has them
    parsed: pa.Table
    features: FeatureRows


def read_blocks(part: Part, begin: int, end: int, schema: pa.Schema, reading: Reading) -> Iterator[RowBlock]:
    """Rows `begin` to `end` of a part with their features, in batches in which both are of bounded size."""
    for rows, parsed in _slices(part, begin, end, schema, reading, as_written=True):
        yield RowBlock(rows, parsed, reading.features.transform(parsed))


def _slices(
    part: Part, begin: int, end: int, schema: pa.Schema, reading: Reading, as_written: bool = False
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Rows, and the same rows parsed. The former may be parsed too, unless asked for `as_written`."""
    step = max(1, formats.PART_BYTES // reading.features.row_bytes)
    position = 0
    # To the part's end even when `end` is reached, as that is when a change to a file shows.
    only_numbers = not as_written and reading.notations.keys() >= set(schema.names)
    for batch in part.read_numbers(schema) if only_numbers else part.read(schema):
        first, last = max(0, begin - position), min(batch.rows.num_rows, end - position)
        whole = reading.parsed(batch.rows, batch.parsed) if first < last else batch.rows
        for start in range(first, last, step):
            rows, parsed = (each.slice(start, min(step, last - start)) for each in (batch.rows, whole))
            yield rows, parsed
        position += batch.rows.num_rows
    if position < end:
        raise changed(part.pieces[0].file.name)


def read_chunk(
    begin: int, end: int, length: int, dtype: np.dtype, part: Part, schema: pa.Schema, reading: Reading
) -> tuple[np.ndarray, np.ndarray | None]:
    features = reading.features
    if features.sparse:
        return _read_sparse_chunk(begin, end, length, part, schema, reading)
    values = np.empty((length, features.n_features), dtype)
    weights = np.empty(length) if len(schema) > len(features.columns) else None
    start = 0
    for _, parsed in _slices(part, begin, end, schema, reading):
        block = features.transform(parsed, values[start:])
        stop = start + len(block.values)
        if stop <= length:
            values[start:stop] = block.values  # which NumPy skips if they are there already
            if weights is not None:
                weights[start:stop] = block.weights
        start = stop
    if start != length:
        raise changed(part.pieces[0].file.name)
    return values, weights


def _read_sparse_chunk(
    begin: int, end: int, length: int, part: Part, schema: pa.Schema, reading: Reading
) -> tuple[np.ndarray, np.ndarray | None]:
    blocks = [reading.features.transform(parsed) for _, parsed in _slices(part, begin, end, schema, reading)]
    values = stack([block.values for block in blocks])
    if values.shape[0] != length:
        raise changed(part.pieces[0].file.name)
    weights = [block.weights for block in blocks if block.weights is not None]
    return values, np.concatenate(weights) if weights else None


def count_fitted(
    spans: Sequence[Span], known: Sequence[int | None], schema: pa.Schema, reading: Reading
) -> list[int]:
    """How many rows of each span have features, reading only the spans for which that is not `known`."""
    calls = [
        (part, partial(_count, a, b))
        for (part, a, b), count in zip(spans, known, strict=True)
        if count is None
    ]
    counts = iter(compute(*over_parts("count", calls, schema, reading)))
    return [next(counts) if count is None else count for count in known]


def _count(begin: int, end: int, part: Part, schema: pa.Schema, reading: Reading) -> int:
    masks = (
        (len(rows), reading.features.kept(parsed))
        for rows, parsed in _slices(part, begin, end, schema, reading)
    )
    return sum(length if kept is None else int(np.count_nonzero(kept)) for length, kept in masks)
