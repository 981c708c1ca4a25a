"""Finding what each cluster is about, where the features are terms or have documents beside them."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.kernels.draws import uniforms
from daskcluster.profiles.digest import Digest, Picks
from daskcluster.profiles.matrices import scattered, with_entries
from daskcluster.profiles.space import Space
from daskcluster.profiles.topics import Topics, clustered_terms, sampled_terms
from daskcluster.tables.arrow import from_numpy, is_text, plain_array, to_numpy, value_type
from daskcluster.tables.documents.stop_words import among, find_stop_words
from daskcluster.tables.documents.terms import count_terms
from daskcluster.tables.features.defaults import describable
from daskcluster.tables.labels.labelling import LabelledRows
from daskcluster.tables.passes.dataset import Dataset

# The documents that are read for their terms: this many in all or per cluster, and of each its start.
_SAMPLE_ROWS, _FEWEST_PER_CLUSTER, _MOST_ROWS = 30_000, 40, 1_000_000
_SAMPLE_CHARACTERS, _SHORTEST, _LONGEST = 2**27, 100, 500
_SAMPLE_SEED = 2
_MOST_CANDIDATES = 8
_FEWEST_DIMENSIONS = 64  # from which numbered columns, as in a CSV, are taken for an embedding
_PROBE_ROWS = 1000
_WORDS = r"^[\pL\pM'-]+$|\pL\S*\s+\S*\pL|\p{Han}"  # as against a code, a path or a number
_SENTENCE_WORDS = 4  # text that has this many on average is documents, even if few of them differ
_FARTHEST_WORTH = 0.8  # of a cluster's farthest sampled document, to its nearest one's 1; settles ties


class Text(NamedTuple):
    """The column whose terms are the features."""

    column: str

    @property
    def columns(self) -> list[str]:
        return [self.column]


@dataclass(frozen=True, eq=False)
class TextBeside:
    """The columns beside an embedding that may hold its documents."""

    columns: list[str]
    named: list[str]  # those of them that the caller asked to have described
    chances: np.ndarray  # per cluster, that a row is sampled
    length: int
    fewest_words: int  # that a column of documents has on average
    unwanted: tuple[str, ...]  # the caller's stop words

    def sample(self, rows: LabelledRows, labels: np.ndarray, weights: np.ndarray) -> Picks:
        chances = self.chances[labels]
        (drawn,) = np.nonzero((uniforms(rows.numbers, _SAMPLE_SEED) < chances) & (weights > 0))
        starts = {
            name: pc.utf8_slice_codeunits(
                plain_array(rows.table[name]).take(from_numpy(drawn)), 0, self.length
            )
            for name in self.columns
        }
        stand_for = weights[drawn] / chances[drawn]
        return Picks(rows.numbers[drawn], labels[drawn], rows.distances[drawn], stand_for, pa.table(starts))

    def choose(self, sample: Picks, profiled: list[str]) -> str | None:
        """The column with the most words, but a named one before any other. A category is none."""
        probe = sample.cells.take(
            from_numpy(np.arange(0, len(sample.labels), len(sample.labels) // _PROBE_ROWS + 1))
        )
        words = {name: _mean_words(plain_array(probe[name])) for name in self.columns}
        found = [
            name
            for name in words
            if words[name] >= (_SENTENCE_WORDS if name in profiled else self.fewest_words)
        ]
        return max(found, key=lambda name: (name in self.named, words[name]), default=None)


Documents = Text | TextBeside | None


def find_documents(
    data: Dataset, space: Space, named: list[str], sizes: np.ndarray, unwanted: tuple[str, ...]
) -> Documents:
    """`sizes` are about those of the clusters."""
    schema = data.table.schema
    if (terms := space.of_kind("term")).any():
        own = data.features.own_names(schema.names)
        return Text(own[space.columns[terms.argmax()]])
    if not (has_vectors := space.of_kind("vector").any()) and not _is_numbered(space):
        return None
    columns = [
        name
        for name in dict.fromkeys([*named, *describable(data.table, data.features)])
        if is_text(value_type(schema.field(name).type)) and name not in data.number_types
    ][:_MOST_CANDIDATES]
    total = np.clip(_FEWEST_PER_CLUSTER * len(sizes), _SAMPLE_ROWS, _MOST_ROWS)
    chances = np.minimum(total / len(sizes) / np.maximum(sizes, 1), 1)
    length = int(np.clip(_SAMPLE_CHARACTERS // total, _SHORTEST, _LONGEST))
    # Numbered columns may as well be the hours of a day, with a name beside them.
    fewest_words = 1 if has_vectors else _SENTENCE_WORDS
    return TextBeside(columns, named, chances, length, fewest_words, unwanted) if columns else None


def _is_numbered(space: Space) -> bool:
    names = space.only(np.flatnonzero(space.of_kind("number"))).names
    return len(names) >= _FEWEST_DIMENSIONS and len({re.sub(r"\d+", "", name) for name in names}) == 1


def find_topics(
    documents: Documents, sample: Picks | None, digest: Digest, space: Space, profiled: list[str]
) -> Topics | None:
    if isinstance(documents, Text):
        return Topics.of(documents.column, clustered_terms(digest, space), digest)
    if documents is None or sample is None or (column := documents.choose(sample, profiled)) is None:
        return None
    return Topics.of(column, _terms(sample, column, len(digest.sizes), documents.unwanted), digest)


def _terms(sample: Picks, column: str, k: int, unwanted: tuple[str, ...]) -> list[list[str]]:
    found, n = count_terms(sample.cells[column]), len(sample.labels)
    alphabetical = to_numpy(pc.sort_indices(found.terms)).astype(np.int64)
    ignored = find_stop_words(found.terms, found.documents).mask | among(found.terms, unwanted)
    alphabetical = alphabetical[~ignored[alphabetical]]
    counts = found.counts[:, alphabetical]
    order, sizes = np.lexsort((sample.distances, sample.labels)), np.bincount(sample.labels, minlength=k)
    labels = sample.labels[order]
    ranks = (np.arange(n) - (np.cumsum(sizes) - sizes)[labels]) / sizes[labels]
    members = scattered(1 - (1 - _FARTHEST_WORTH) * ranks, labels, order, (k, n))
    marks = with_entries(counts, np.ones(counts.nnz))
    return sampled_terms(marks, found.terms.take(from_numpy(alphabetical)), members, sample.weights)


def _mean_words(cells: pa.Array) -> float:
    """0 unless most of the cells that have any text are made of words."""
    cells = cells.filter(pc.match_substring_regex(cells, r"\S"))
    if 2 * pc.match_substring_regex(cells, _WORDS).true_count <= len(cells):
        return 0
    return float(to_numpy(pc.count_substring_regex(cells, r"\p{Han}|[^\s\p{Han}]+")).mean())
