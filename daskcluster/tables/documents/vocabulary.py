"""Which terms documents are clustered on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from daskcluster.tables.arrow import from_numpy, to_numpy
from daskcluster.tables.documents.stop_words import among, find_stop_words
from daskcluster.tables.documents.tally import TermTally

MOST_TERMS = 50_000
LEAST_DOCUMENTS = 2  # a term of one document links it to no other
MOST_SHARE = 0.8  # of the documents; what more of them have is a header or a signature


class Vocabulary(NamedTuple):
    terms: tuple[str, ...]  # in alphabetical order
    documents: tuple[int, ...]
    languages: tuple[str, ...]  # whose stop words are left out


def choose_vocabulary(tally: TermTally, unwanted: Sequence[str]) -> Vocabulary:
    """The commonest terms that tell documents apart. The tally must be exact.

    Only the terms that any tally of these documents would hold count, so the partitioning does not matter.
    """
    certain = tally.documents >= max(LEAST_DOCUMENTS, tally.least_certain)
    terms, documents = tally.terms.filter(from_numpy(certain)), tally.documents[certain]
    languages, ignored = find_stop_words(terms, documents)
    ignored |= among(terms, unwanted)
    ignored |= documents > MOST_SHARE * tally.n_documents
    alphabetical = to_numpy(pc.array_sort_indices(terms))
    usable = alphabetical[~ignored[alphabetical]]
    chosen = usable[np.sort(np.argsort(-documents[usable], kind="stable")[:MOST_TERMS])]
    return Vocabulary(
        tuple(terms.take(from_numpy(chosen)).to_pylist()), tuple(documents[chosen].tolist()), languages
    )
