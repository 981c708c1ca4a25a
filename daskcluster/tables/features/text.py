"""Documents as a feature: the TF-IDF weights of their terms."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.errors import InputError
from daskcluster.tables.arrow import from_strings, to_numpy
from daskcluster.tables.cells import reading
from daskcluster.tables.documents.cells import COUNTED, as_counts, counted_cells
from daskcluster.tables.documents.tally import TermTally
from daskcluster.tables.documents.vocabulary import LEAST_DOCUMENTS, MOST_SHARE, choose_vocabulary
from daskcluster.tables.features.kinds import Feature
from daskcluster.tables.features.markers import Markers
from daskcluster.wording import counted


@dataclass(frozen=True)
class Text(Feature):
    """One dimension per term: (1 + log of its count) * its inverse document frequency. Rows have length 1."""

    kind = "text"

    vocabulary: tuple[str, ...] = ()
    documents: tuple[int, ...] = ()  # how many of the `n_documents` had each term
    n_documents: int = 0
    languages: tuple[str, ...] = ()  # whose stop words were left out

    @property
    def names(self) -> list[str]:
        return list(self.vocabulary)

    def fitted(self, tally: TermTally, stop_words: tuple[str, ...]) -> "Text":
        terms, documents, languages = choose_vocabulary(tally, stop_words)
        if not terms:
            raise InputError(
                f"Column {self.column!r} has no words to cluster on. A word counts if it is no stop word, "
                f"and occurs in at least {LEAST_DOCUMENTS} of the {counted(tally.n_documents, 'document')} "
                f"and in at most {MOST_SHARE:.0%} of them."
            )
        return replace(
            self.unscaled(len(terms), sum(documents) / tally.n_documents),
            vocabulary=terms,
            documents=documents,
            n_documents=tally.n_documents,
            languages=languages,
        )

    def read(self, cells: Mapping[str, pa.ChunkedArray], markers: Markers) -> reading.Numbers:
        column = cells[self.column]
        has_no_text = column.type == COUNTED or column.null_count == len(column)  # pandas types that as float
        return self._read(cells, markers) if has_no_text else super().read(cells, markers)

    def _read(self, cells: Mapping[str, pa.ChunkedArray], markers: Markers) -> reading.Numbers:
        from scipy.sparse import csr_array

        documents = counted_cells(cells[self.column], markers.of(self.column))
        terms, counts = as_counts(documents)
        found = pc.index_in(terms, self._terms)
        known = to_numpy(found.is_valid())[counts.indices]
        ends = np.concatenate([[0], np.cumsum(known, dtype=np.int32)], dtype=np.int32)[counts.indptr]
        entries = counts.data[known], to_numpy(found)[counts.indices[known]], ends
        rows = csr_array(entries, (len(documents), self.width))
        rows.sort_indices()  # also so that a row's length is added up in one order
        weights = (1 + np.log(rows.data)) * self._idf[rows.indices]
        owners = np.repeat(np.arange(len(documents)), np.diff(ends))
        rows.data = weights / np.sqrt(np.bincount(owners, weights**2))[owners]
        return reading.Numbers(rows, reading.either(None, to_numpy(documents.is_null())))

    @cached_property
    def _terms(self) -> pa.Array:
        return from_strings(self.vocabulary)

    @cached_property
    def _idf(self) -> np.ndarray:
        return 1 + np.log((1 + self.n_documents) / (1 + np.array(self.documents)))
