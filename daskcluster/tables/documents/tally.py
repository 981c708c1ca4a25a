"""In how many documents each term occurs, counted in bounded memory."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.tables.arrow import from_numpy, to_numpy
from daskcluster.tables.documents.terms import TermCounts

CAPACITY = 2**19  # terms


@dataclass(frozen=True)
class TermTally:
    """A Misra-Gries summary: past its capacity all counts are lowered alike, and those that reach 0 go.

    Whatever the order of merging, it holds every term that `least_certain` documents have.
    """

    terms: pa.Array
    documents: np.ndarray
    n_documents: int  # that have any term
    total: int  # the distinct terms of each document, added up
    exact: bool = True

    @classmethod
    def of(cls, found: TermCounts, only: pa.Array | None = None) -> "TermTally":
        """To count `only` the terms of an earlier tally gives their exact numbers."""
        documents = found.documents
        if only is not None:
            documents = documents * to_numpy(pc.is_in(found.terms, only))
        n_documents = int(np.count_nonzero(np.diff(found.counts.indptr)))
        return cls(found.terms, documents, n_documents, found.counts.nnz)._bounded()

    @property
    def least_certain(self) -> int:
        return self.total // (CAPACITY + 1) + 1

    def __add__(self, other: "TermTally") -> "TermTally":
        both = pa.concat_arrays([self.terms, other.terms]).dictionary_encode()
        documents = np.bincount(to_numpy(both.indices), np.concatenate([self.documents, other.documents]))
        return TermTally(
            both.dictionary,
            documents.astype(np.int64),
            self.n_documents + other.n_documents,
            self.total + other.total,
            self.exact and other.exact,
        )._bounded()

    def _bounded(self) -> "TermTally":
        cut = np.partition(self.documents, -CAPACITY - 1)[-CAPACITY - 1] if len(self.terms) > CAPACITY else 0
        left = self.documents > cut
        terms, documents = self.terms.filter(from_numpy(left)), self.documents[left] - cut
        return replace(self, terms=terms, documents=documents, exact=self.exact and not cut)
