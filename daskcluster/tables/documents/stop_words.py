"""The words that hold a sentence together, and say nothing of its topic."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from stop_words import AVAILABLE_LANGUAGES, get_stop_words

from daskcluster.tables.arrow import from_strings, to_numpy
from daskcluster.tables.documents.terms import TermCounts, count_terms

# A language's list applies if several of its words occur, and make up this share of all terms in documents.
# In prose that share is 15 to 40%. Using every list would lose "hat" to German and "men" to Danish.
_LEAST_SHARE = 0.03
_LEAST_WORDS = 3
_LANGUAGES = sorted(AVAILABLE_LANGUAGES)
# The library's English list has 1,300 words, among them "bill", "computer", "fire" and "research".
_ENGLISH = """
    about above across after again against all almost along already also although always am among an and
    another any anyone anything are aren around as at be because been before being below between both but by
    can cannot could couldn did didn do does doesn doing don down during each either else especially etc even
    ever every few for from further had hadn has hasn have haven having he her here hers herself him himself
    his how however if in into is isn it its itself just ll many may me might more most much must my myself
    neither no nor not now of off often on once one only onto or other others our ours ourselves out over own
    per quite rather re really same shall she should shouldn since so some someone something sometimes still
    such than that the their theirs them themselves then there these they this those though through thus to
    too toward towards under until up upon us usually ve very via was wasn we were weren what when where
    whether which while who whom whose why will with within without won would wouldn yet you your yours
    yourself yourselves
"""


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


def among(terms: pa.Array, words: Sequence[str]) -> np.ndarray:
    """Which terms are among a user's words, however those are written."""
    return to_numpy(pc.is_in(terms, count_terms(from_strings(words)).terms))


@cache
def _lists() -> TermCounts:
    """With a row for each language."""
    lists = [_ENGLISH if each == "english" else " ".join(get_stop_words(each)) for each in _LANGUAGES]
    return count_terms(from_strings(lists))
