"""The words that hold a sentence together, and say nothing of its topic."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stopwords

from daskcluster.tables.arrow import from_strings, to_numpy
from daskcluster.tables.documents.terms import TermCounts, count_terms

# A language's list applies if several of its words occur, and make up this share of all terms in documents.
# In prose that share is 15 to 40%. Using every list would lose "hat" to German and "men" to Danish.
_LEAST_SHARE = 0.03
_LEAST_WORDS = 3
_LANGUAGES = sorted(set(stopwords.languages()))


class StopWords(NamedTuple):
    languages: tuple[str, ...]
    mask: np.ndarray  # over the terms


def find_stop_words(terms: pa.Array, documents: np.ndarray) -> StopWords:
    """Those of the languages that the text is written in. `documents` is how many have each term."""
    words, lists = _lists()
    places = pc.index_in(words, terms.cast(words.type))
    present = to_numpy(places.is_valid())
    places, members = to_numpy(places)[present], lists.toarray()[:, present] > 0
    mask = np.zeros(len(terms), bool)
    languages: list[str] = []
    while True:
        counts = np.where(mask[places], 0, documents[places])
        covered = (members @ counts) * (members @ np.sign(counts) >= _LEAST_WORDS)
        if covered[best := covered.argmax()] <= _LEAST_SHARE * documents.sum():
            return StopWords(tuple(languages), mask)
        mask[places[members[best]]] = True
        languages.append(_LANGUAGES[best].title())


def stop_words(terms: pa.Array, documents: np.ndarray) -> np.ndarray:
    return find_stop_words(terms, documents).mask


@cache
def _lists() -> TermCounts:
    """With a row for each language."""
    return count_terms(from_strings([" ".join(stopwords.get_stopwords(each)) for each in _LANGUAGES]))
