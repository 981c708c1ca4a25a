"""What clusters of documents are about: their telling terms, and their typical documents."""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from daskcluster.profiles.digest import Digest
from daskcluster.profiles.matrices import row_of_entries, to_sparse
from daskcluster.profiles.space import Space

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TERMS_PER_CLUSTER = 10
EXCERPT_LENGTH = 200
# Of a term's count in a cluster: one document's word is more often chance than a topic.
_DISCOUNT = 0.7
_ENOUGH_RECURRING = 3  # with this many terms that recur in a cluster, those that do not are left out


class Topics(NamedTuple):
    """Lists have an entry for each of the model's clusters, with the most telling or typical first."""

    column: str
    terms: list[list[str]]
    typical: list[list[str]]

    @classmethod
    def of(cls, column: str, terms: list[list[str]], digest: Digest) -> "Topics":
        picks = digest.typical.take(np.argsort(digest.typical.distances, kind="stable"))
        typical: list[list[str]] = [[] for _ in terms]
        documents = picks.cells[column].cast(pa.large_string()).to_pylist()
        for cluster, document in zip(picks.labels.tolist(), documents, strict=True):
            if (text := excerpt(document or "")) and text not in typical[cluster]:
                typical[cluster].append(text)
        return cls(column, terms, typical)


def excerpt(document: str) -> str:
    """The start of a document, on one line."""
    text = " ".join(document.split())
    return text if len(text) <= EXCERPT_LENGTH else f"{text[: EXCERPT_LENGTH - 1]}…"


def clustered_terms(digest: Digest, space: Space) -> list[list[str]]:
    """Where terms are the features: those whose mean weight in a cluster most exceeds that in the others."""
    means, shares = to_sparse(digest.means), digest.weight_shares
    clusters, terms = row_of_entries(means), means.indices
    own = shares[clusters]
    others = ((shares @ means)[terms] - own * means.data) / np.where(own < 1, 1 - own, np.inf)
    scores = (means.data - others) * space.of_kind("term")[terms] * (own > 0)
    return [[space.names[term] for term in own] for own in _best(clusters, terms, scores, len(shares))]


def sampled_terms(
    counts: "csr_array", terms: pa.Array, members: "csr_array", weights: np.ndarray
) -> list[list[str]]:
    """Where documents stand beside the features: the terms that a cluster has often, and the others seldom.

    `counts` marks the terms of sampled documents, `members` is clusters x documents with the worth of each
    document, and `weights` make the sample stand for all rows. A term that is in a share p of a cluster's
    documents and q of the other clusters' scores p log(p / q), its part in their Kullback-Leibler divergence.
    """
    found, sizes = members @ counts, members.sum(axis=1)
    clusters, places = row_of_entries(found), found.indices
    shares, cluster_weights = found.data / sizes[clusters], (members > 0) @ weights
    own = cluster_weights[clusters]
    elsewhere = np.maximum((weights @ counts)[places] - shares * own, 0)
    # One made-up document elsewhere has the term, so that the ratio is e where there is no other cluster.
    others = (elsewhere + weights.mean()) / (weights.sum() - own + weights.mean() * np.e / shares)
    scores = (found.data - _DISCOUNT) / sizes[clusters] * np.log(shares / others)
    recurs = (found.data > 1) & (scores > 0)
    has_enough = np.bincount(clusters[recurs], minlength=len(sizes)) >= _ENOUGH_RECURRING
    names = terms.to_pylist()
    best = _best(clusters, places, scores * (recurs | ~has_enough[clusters]), len(sizes))
    return [[names[term] for term in own] for own in best]


def _best(clusters: np.ndarray, terms: np.ndarray, scores: np.ndarray, k: int) -> list[list[int]]:
    """Per cluster, the terms with the highest scores above 0."""
    clusters, terms, scores = (each[scores > 0] for each in (clusters, terms, scores))
    # In float32, as later digits depend on where the parts were cut.
    order = np.lexsort((terms, -scores.astype(np.float32), clusters))
    ranked, starts = terms[order], np.searchsorted(clusters[order], np.arange(k + 1)).tolist()
    return [ranked[start : min(stop, start + TERMS_PER_CLUSTER)].tolist() for start, stop in pairwise(starts)]
