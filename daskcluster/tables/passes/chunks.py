"""The tasks that turn rows of a part into features."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import dask
import numpy as np
import pyarrow as pa

from daskcluster.tables.features.encoding import FeatureRows, Features
from daskcluster.tables.sources import formats
from daskcluster.tables.sources.files import changed
from daskcluster.tables.sources.table import Part, PendingPart
from daskcluster.tables.tasks import over_parts


class Span(NamedTuple):
    """Rows `start` to `stop` of a part."""

    part: Part | PendingPart
    start: int
    stop: int


def read_blocks(
    part: Part, begin: int, end: int, schema: pa.Schema, features: Features
) -> Iterator[tuple[pa.Table, FeatureRows]]:
    """Rows `begin` to `end` of a part with their features, in batches in which both are of bounded size."""
    step = max(1, formats.PART_BYTES // features.row_bytes)
    position = 0
    # To the part's end even when `end` is reached, as that is when a change to a file shows.
    for batch in part.read(schema):
        first, last = max(0, begin - position), min(batch.rows.num_rows, end - position)
        for start in range(first, last, step):
            rows = batch.rows.slice(start, min(step, last - start))
            yield rows, features.transform(rows)
        position += batch.rows.num_rows
    if position < end:
        raise changed(part.pieces[0].file.name)


def read_chunk(
    begin: int, end: int, length: int, part: Part, schema: pa.Schema, features: Features
) -> tuple[np.ndarray, np.ndarray | None]:
    values = np.empty((length, features.n_features), features.dtype)
    weights = np.empty(length) if len(schema) > len(features.used) else None
    start = 0
    for _, block in read_blocks(part, begin, end, schema, features):
        stop = start + len(block.values)
        if stop <= length:
            values[start:stop] = block.values
            if weights is not None:
                weights[start:stop] = block.weights
        start = stop
    if start != length:
        raise changed(part.pieces[0].file.name)
    return values, weights


def count_fitted(
    spans: Sequence[Span], known: Sequence[int | None], schema: pa.Schema, features: Features
) -> list[int]:
    """How many rows of each span have features, reading only the spans for which that is not `known`."""
    calls = [
        (part, partial(_count, a, b))
        for (part, a, b), count in zip(spans, known, strict=True)
        if count is None
    ]
    counts = iter(dask.compute(*over_parts("count", calls, schema, features)))
    return [next(counts) if count is None else count for count in known]


def _count(begin: int, end: int, part: Part, schema: pa.Schema, features: Features) -> int:
    return sum(len(block.values) for _, block in read_blocks(part, begin, end, schema, features))
