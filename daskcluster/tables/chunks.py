"""The tasks that turn rows of a part into features."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import dask
import numpy as np
import pyarrow as pa

from daskcluster.tables import formats
from daskcluster.tables.features import FeatureRows, Features
from daskcluster.tables.files import changed
from daskcluster.tables.table import Part
from daskcluster.tables.tasks import tasks


class Span(NamedTuple):
    """Rows `start` to `stop` of a part."""

    part: Part
    start: int
    stop: int


def read_blocks(span: Span, schema: pa.Schema, features: Features) -> Iterator[tuple[pa.Table, FeatureRows]]:
    """The span's rows with their features, in batches in which both are of bounded size."""
    step = max(1, formats.PART_BYTES // features.row_bytes)
    position = 0
    # To the part's end even when the span's is reached, as that is when a change to a file shows.
    for batch in span.part.read(schema):
        first, last = max(0, span.start - position), min(batch.rows.num_rows, span.stop - position)
        for start in range(first, last, step):
            rows = batch.rows.slice(start, min(step, last - start))
            yield rows, features.transform(rows)
        position += batch.rows.num_rows
    if position < span.stop:
        raise changed(span.part.pieces[0].file.name)


def read_chunk(
    span: Span, length: int, schema: pa.Schema, features: Features
) -> tuple[np.ndarray, np.ndarray | None]:
    values = np.empty((length, features.n_features), features.dtype)
    weights = np.empty(length) if len(schema) > len(features.used) else None
    start = 0
    for _, block in read_blocks(span, schema, features):
        stop = start + len(block.values)
        if stop <= length:
            values[start:stop] = block.values
            if weights is not None:
                weights[start:stop] = block.weights
        start = stop
    if start != length:
        raise changed(span.part.pieces[0].file.name)
    return values, weights


def count_fitted(
    spans: Sequence[Span], known: Sequence[int | None], schema: pa.Schema, features: Features
) -> list[int]:
    """How many rows of each span have features, reading only the spans for which that is not `known`."""
    calls = (partial(_count, span) for span, count in zip(spans, known, strict=True) if count is None)
    counts = iter(dask.compute(*tasks("count", calls, schema, features)))
    return [next(counts) if count is None else count for count in known]


def _count(span: Span, schema: pa.Schema, features: Features) -> int:
    return sum(len(block.values) for _, block in read_blocks(span, schema, features))
