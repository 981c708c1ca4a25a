"""From documents to the counts of their terms. Stored vocabularies depend on these rules."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.tables.arrow import list_ends, plain_array, to_numpy

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_LONGEST_TERM = 40  # characters; what is longer is a hash, or encoded data

# The patterns are for Polars' regular expressions, which know Unicode's scripts.
_MARKUP = r"(?:https?://|www\.)[!-~]+|</?[a-z][a-z0-9]*|&#?[a-z0-9]+;"
# Soft hyphens and joiners, and the dot that is left over when a Turkish capital I is lowered.
_INVISIBLE = r"[\p{Cf}--\u200b]|\u0307"
# Scripts without spaces. As in search engines, each pair of neighbouring letters is a term.
_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"(?:[\p{{L}}&&[{_SCRIPTS}]]\p{{M}}*)"
_KATAKANA = r"\p{Katakana}\u30fc"  # spells loanwords, each of which stands out from the text around it
_WORD = rf"[{_KATAKANA}]{{2,}}|[[\p{{L}}\p{{M}}\p{{N}}]--[{_SCRIPTS}{_KATAKANA}]]{{2,}}"


class TermCounts(NamedTuple):
    terms: pa.Array  # distinct, in no particular order
    counts: "csr_array"  # documents x terms, with no term twice in a row; a row's terms are in no order

    @property
    def documents(self) -> np.ndarray:
        """How many documents have each term."""
        return np.bincount(self.counts.indices, minlength=len(self.terms))


def count_terms(column: pa.ChunkedArray | pa.Array) -> TermCounts:
    """Terms are words of two or more characters with a letter, in lower case. A null document has none."""
    # Text is first cut at its spaces, which is quick, so that the slower rules see each piece only once.
    pieces = _tallied(pc.utf8_split_whitespace(plain_array(column).cast(pa.large_string())))
    terms = _tallied(_terms_of(pieces.terms))
    return TermCounts(terms.terms, pieces.counts @ terms.counts)


def _terms_of(pieces: pa.Array) -> pa.Array:
    import polars as pl  # not at the top: slow to import

    text = pl.Series(pieces).str.normalize("NFKC").str.to_lowercase()
    text = text.str.replace_all(_INVISIBLE, "").str.replace_all(_MARKUP, " ")
    terms = text.str.extract_all(_WORD)
    if text.str.contains(f"[{_SCRIPTS}]").any():
        shifted = text.str.replace_all(f"{_LETTER}({_LETTER}*)", "${1}")
        alone = text.str.replace_all(f"{_LETTER}{{2,}}", " ").str.extract_all(r"\p{Han}")
        terms = terms.list.concat([*(each.str.extract_all(_LETTER * 2) for each in (text, shifted)), alone])
    term = pl.element()
    terms = terms.list.filter(term.str.contains(r"\p{L}") & (term.str.len_chars() <= _LONGEST_TERM))
    return terms.to_arrow()


def _tallied(lists: pa.Array) -> TermCounts:
    """Lists of strings as a matrix, with an entry for each occurrence."""
    from scipy.sparse import csr_array

    encoded = lists.flatten().cast(pa.large_string()).dictionary_encode()
    entries = np.ones(len(encoded), np.int32), to_numpy(encoded.indices), list_ends(lists)
    return TermCounts(encoded.dictionary, csr_array(entries, (len(lists), len(encoded.dictionary))))
