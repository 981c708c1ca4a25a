"""What a pass over the table is to find out about its columns, and the answer for one batch of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa

from daskcluster.tables.arrow import is_vector, plain_array
from daskcluster.tables.cells.problems import BadCell
from daskcluster.tables.cells.reading import vector_lengths
from daskcluster.tables.features.columns import (
    ColumnProfile,
    Summarize,
    measure,
    profile_categories,
    profile_documents,
    profile_numbers,
)
from daskcluster.tables.features.encoding import Features, read_weights
from daskcluster.tables.features.kinds import Coordinates
from daskcluster.tables.features.markers import Markers
from daskcluster.tables.features.options import Missing
from daskcluster.tables.features.statistics import Distribution
from daskcluster.tables.sources import formats


@dataclass(frozen=True)
class Questions:
    columns: Sequence[str]
    weight_column: str | None
    markers: Markers
    missing: Missing
    # The columns that are read as words, which are counted, and those where a word in a batch calls for that.
    verbatim: frozenset[str] = frozenset()
    if_words: frozenset[str] = frozenset()
    values: Mapping[str, frozenset[str]] = field(default_factory=dict)  # by column, words such as NA
    as_dense: frozenset[str] = frozenset()  # the columns of sparse vectors that will be dense features
    coordinates: Coordinates | None = None  # whose latitude's profile gets the three dimensions
    histogram_bins: int = 0
    rounded_counts: bool = False
    only_kept_by: Features | None = None  # if given, the rows that it leaves out weigh nothing
    documents: str | None = None  # the column whose terms are counted
    only_terms: pa.Array | None = None  # if given, no others are

    @property
    def read(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *filter(None, [self.weight_column])]))


def profile_batch(rows: pa.Table, as_written: pa.Table, questions: Questions) -> dict[str, ColumnProfile]:
    """`rows` has the text of `as_written` parsed where it holds numbers, and its documents counted.

    A bad cell is noted, not raised, as its row's number in its file is known only after the pass.
    """
    markers = questions.markers
    profiles: dict[str, ColumnProfile] = {}
    weights = _weights(rows, questions, profiles)
    for name in questions.columns:
        if name == questions.documents:
            counted = plain_array(rows[name])
            profiles[name] = profile_documents(counted, as_written[name], weights, questions.only_terms)
            continue
        rounded = questions.rounded_counts and not is_vector(rows[name].type)
        summarize = partial(Distribution.of, bins=questions.histogram_bins, rounded=rounded)
        if name in questions.as_dense:
            profiles[name] = _profile_as_dense(rows[name], weights, markers.of(name), summarize)
            continue
        profiles[name] = profile = profile_numbers(rows[name], weights, markers.of(name), summarize, False)
        if name in questions.verbatim or (profile.words and name in questions.if_words):
            profile_categories(
                profile, as_written[name], weights, markers.of(name), questions.values.get(name, ())
            )
    if place := questions.coordinates:
        sound = not any({"word", "infinite"} & profiles[name].problems.keys() for name in place.columns)
        points = place.read({name: rows[name] for name in place.columns}, markers) if sound else None
        dimensions = measure(points.values, points.absent, weights, Distribution.of) if points else []
        profiles[place.column].dimensions = dimensions
    return profiles


def _profile_as_dense(
    column: pa.ChunkedArray, weights: np.ndarray | None, markers: Sequence[str], summarize: Summarize
) -> ColumnProfile:
    """Sparse vectors, of which few are dense at a time."""
    whole, row_bytes = ColumnProfile(), 8 * max(1, vector_lengths(column).max())
    for start, stop in formats.even_cuts(len(column), formats.BATCH_BYTES // row_bytes):
        own = None if weights is None else weights[start:stop]
        whole.extend(profile_numbers(column[start:stop], own, markers, summarize, True), start)
    return whole


def _weights(rows: pa.Table, questions: Questions, profiles: dict[str, ColumnProfile]) -> np.ndarray | None:
    """The rows' weights. Their column's profile goes into `profiles`."""
    weights = None
    if name := questions.weight_column:
        profiles[name] = profile = ColumnProfile()
        try:
            weights, absent = read_weights(rows, name, questions.markers.of(name), questions.missing)
            profile.missing = 0 if absent is None else int(np.count_nonzero(absent))
        except BadCell as error:
            profile.problems["weight"] = error.cell
    kept = questions.only_kept_by.kept(rows) if questions.only_kept_by else None
    return weights if kept is None else kept * (1.0 if weights is None else weights)
