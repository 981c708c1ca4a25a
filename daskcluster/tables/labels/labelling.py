"""Labelling the rows of a table, part by part on the workers."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from daskcluster.engine.scheduling import compute
from daskcluster.tables.arrow import from_numpy
from daskcluster.tables.passes.chunks import Reading, read_blocks
from daskcluster.tables.passes.dataset import Dataset, needed_schema
from daskcluster.tables.sources.table import Part, PendingPart
from daskcluster.tables.tasks import over_parts, reduce_parts

NO_CLUSTER = -1

D = TypeVar("D")
# Given features and the position of the first among the fitted rows: their clusters and distances.
Labeller = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]


class Extra(NamedTuple):
    """A further column of the labels, after the cluster and the distance."""

    name: str
    type: pa.DataType
    # Given the features, clusters and distances of labelled rows: their values. Runs on the workers.
    values: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray | pa.Array]


class LabelledRows(NamedTuple):
    """A batch of the rows that got a label, as a digest sees it."""

    table: pa.Table
    values: np.ndarray
    weights: np.ndarray | None
    labels: np.ndarray
    distances: np.ndarray
    numbers: np.ndarray  # each row's position in the labels, from 0


class LabelledBatch(NamedTuple):
    """A batch of rows. The arrays cover those that `kept` marks, or all if it is None."""

    rows: pa.Table
    parsed: pa.Table  # the same, with the features' text read as numbers
    start: int
    kept: np.ndarray | None
    values: np.ndarray
    weights: np.ndarray | None
    labels: np.ndarray
    distances: np.ndarray

    def labelled_only(self) -> LabelledRows:
        places = np.arange(self.values.shape[0]) if self.kept is None else np.flatnonzero(self.kept)
        rows = self.rows if self.kept is None else self.rows.filter(from_numpy(self.kept))
        return LabelledRows(rows, self.values, self.weights, self.labels, self.distances, self.start + places)

    def column(self, values: np.ndarray | pa.Array) -> pa.Array:
        """The values of the labelled rows, with null for each of the others."""
        array = (
            from_numpy(values)
            if isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
            else pa.array(values)
        )
        return array if self.kept is None else array.take(from_numpy(np.cumsum(self.kept) - 1, self.kept))

    def per_row(self, array: np.ndarray, filler: float) -> np.ndarray:
        """One of the arrays with an entry for every row."""
        if self.kept is None:
            return array
        whole = np.full(len(self.kept), filler, array.dtype)
        whole[self.kept] = array
        return whole


class Place(NamedTuple):
    """Where a part stands in its table."""

    length: int
    start: int
    fitted_start: int  # among the rows that get a label


def places(data: Dataset) -> list[tuple[Part | PendingPart, Place]]:
    """The parts that have rows."""
    starts, fitted_starts = accumulate(data.lengths, initial=0), accumulate(data.fitted_lengths, initial=0)
    every = map(Place, data.lengths, starts, fitted_starts)
    return [(part, place) for part, place in zip(data.table.readable, every, strict=True) if place.length]


def label_part(
    part: Part, place: Place, schema: pa.Schema, reading: Reading, label: Labeller
) -> Iterator[LabelledBatch]:
    start, fitted_start = place.start, place.fitted_start
    for rows, parsed, (values, weights, kept) in read_blocks(part, 0, place.length, schema, reading):
        labels, distances = label(values, fitted_start) if values.shape[0] else (np.empty(0), np.empty(0))
        labels, distances = labels.astype(np.int32, copy=False), distances.astype(np.float64, copy=False)
        yield LabelledBatch(rows, parsed, start, kept, values, weights, labels, distances)
        start, fitted_start = start + rows.num_rows, fitted_start + values.shape[0]


def merge_digests(merge: Callable[[list[D]], D] | None, groups: list[list[D]]) -> list[D]:
    """Digests travel in lists of one or none, as a part may have no labelled row."""
    digests = [digest for group in groups for digest in group]
    return [merge(digests)] if merge and len(digests) > 1 else digests


def digest_labels(
    data: Dataset,
    label: Labeller,
    digest: Callable[[LabelledRows], D],
    merge: Callable[[list[D]], D],
    collect: bool,
) -> tuple[D, np.ndarray | None]:
    """One pass that writes nothing: the digest of all rows and, with `collect`, their labels."""
    calls = [(part, partial(_digest_part, place, collect)) for part, place in places(data)]
    shared = data.table.schema, data.reading, label, digest, merge
    (whole,), labels = reduce_parts("label", calls, partial(_join, merge), *shared)
    return whole, np.concatenate(labels) if collect else None


def collect_labels(data: Dataset, label: Labeller) -> np.ndarray:
    """Every row's label, brought to this process."""
    calls = [(part, partial(_labels_of_part, place)) for part, place in places(data)]
    schema = needed_schema(data.table, data.features)
    return np.concatenate(compute(*over_parts("label", calls, schema, data.reading, label)))


def _labels_of_part(
    place: Place, part: Part, schema: pa.Schema, reading: Reading, label: Labeller
) -> np.ndarray:
    batches = label_part(part, place, schema, reading, label)
    return np.concatenate([batch.per_row(batch.labels, NO_CLUSTER) for batch in batches])


def _digest_part(
    place: Place,
    collect: bool,
    part: Part,
    schema: pa.Schema,
    reading: Reading,
    label: Labeller,
    digest: Callable[[LabelledRows], D],
    merge: Callable[[list[D]], D],
) -> tuple[list[D], list[np.ndarray]]:
    digests: list[D] = []
    labels = []
    for batch in label_part(part, place, schema, reading, label):
        if batch.values.shape[0]:
            digests = merge_digests(merge, [digests, [digest(batch.labelled_only())]])
        if collect:
            labels.append(batch.per_row(batch.labels, NO_CLUSTER))
    return digests, labels


def _join(
    merge: Callable[[list[D]], D], results: list[tuple[list[D], list[np.ndarray]]]
) -> tuple[list[D], list[np.ndarray]]:
    labels = [array for _, arrays in results for array in arrays]
    return merge_digests(merge, [digests for digests, _ in results]), labels
