"""The default fit on sparse TF-IDF against scikit-learn: short, long and hashed texts, and more rows."""

import os
import tracemalloc
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse as sp
import sklearn.cluster
from distributed import wait
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import normalize

from benchmarks.datasets import SEED, shrunk, thinned
from benchmarks.harness import Table, above, local_cluster, mean_ratio, once, timed
from daskcluster import KMeans

KS = (20, 100, 500)
_HASHED_K = 10  # scikit-learn pays for every column of every center
_JOINED = 12  # neighbouring glosses, which are on related words, make one long document
_COPIES, _DROPPED_TERMS = 10, 0.2
_BLOCK_ROWS = 2**13


def _error(X: sp.csr_array, centers: np.ndarray | sp.csr_array) -> float:
    """The sum of squared distances to the nearest center, in float64, by no code under test."""
    used = np.unique(X.indices)
    norms, X, columns = (centers**2).sum(axis=1), X[:, used], centers[:, used].T
    columns = np.ascontiguousarray(columns.toarray() if sp.issparse(columns) else columns)
    blocks = (X[start : start + _BLOCK_ROWS] for start in range(0, X.shape[0], _BLOCK_ROWS))
    return float(sum((norms - 2 * (block @ columns)).min(axis=1).sum() for block in blocks) + X.data @ X.data)


def _describe(name: str, X: sp.csr_array, k: int) -> str:
    return f"{name}, {X.shape[0]:,} x {X.shape[1]:,}, k={k}"


def _fit(kind: type, X: sp.csr_array | da.Array, k: int) -> KMeans:
    return kind(k, random_state=SEED).fit(X)


def _compare(table: Table, name: str, X: sp.csr_array, k: int) -> float:
    """Adds a row, and returns our speed over that of scikit-learn's KMeans."""
    seconds, model = timed(partial(_fit, KMeans, X, k))
    error, cells, speeds = _error(X, model.sparse_centers_), [], []
    for kind in (sklearn.cluster.KMeans, sklearn.cluster.MiniBatchKMeans):
        theirs, peer = timed(partial(_fit, kind, X, k), partial(_fit, kind, X[:200], 2))
        speeds.append(theirs / seconds)
        cells += [theirs, f"{speeds[-1]:.1f}x", above(_error(X, peer.cluster_centers_), error)]
    table.row(_describe(name, X, k), seconds, *cells)
    return speeds[0]


def _against_scikit_learn(matrices: dict[str, sp.csr_array], hashed: sp.csr_array) -> None:
    peers = [each for peer in ("scikit-learn", "MiniBatchKMeans") for each in (peer, "speed-up", "its error")]
    table = Table("Default fit on TF-IDF: seconds", ["data", "daskcluster", *peers])
    speeds = [_compare(table, name, X, shrunk(k, 30)) for name, X in matrices.items() for k in KS]
    _compare(table, "hashed glosses", hashed, shrunk(_HASHED_K, 2))
    table.close(f"Unhashed: mean {mean_ratio(speeds):.1f}x scikit-learn's KMeans, least {min(speeds):.1f}x.")


def _memory(matrices: dict[str, sp.csr_array]) -> None:
    columns = ["data", "seconds", "input", "centers over the columns in use", "peak"]
    table = Table("Peak memory added by a default fit on sparse rows: MB", columns)
    for name, X in matrices.items():
        for k in (KS[0], shrunk(KS[-1], 30)):
            seconds, _ = once(fit := partial(_fit, KMeans, X, k))
            tracemalloc.start()
            fit()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            sizes = (
                X.data.nbytes + X.indices.nbytes + X.indptr.nbytes,
                8 * k * len(np.unique(X.indices)),
                peak,
            )
            table.row(_describe(name, X, k), seconds, *(size / 1e6 for size in sizes))


def _copies(X: sp.csr_array, count: int) -> sp.csr_array:
    """Each copy lacks other terms, so that few rows repeat."""
    X = sp.vstack([X] * count, format="csr")
    X.data *= np.random.default_rng(SEED).random(X.nnz) > _DROPPED_TERMS
    X.eliminate_zeros()
    return normalize(X).sorted_indices()


def _more_rows(glosses: sp.csr_array) -> None:
    k, columns = shrunk(100, 30), ["data", "2 threads", "2 workers", "error above a search on all rows"]
    table = Table("More sparse rows than the sample holds: seconds", columns)
    for count in (1, shrunk(_COPIES, 2), shrunk(2 * _COPIES, 3)):
        X = _copies(glosses, count)
        seconds, model = timed(partial(_fit, KMeans, X, k))
        whole = KMeans(k, sample_size=X.shape[0], random_state=SEED).fit(X)
        with local_cluster():
            wait(lazy := da.from_array(X, chunks=(glosses.shape[0], -1), asarray=False).persist())
            on_workers, _ = timed(partial(_fit, KMeans, lazy, k))
        errors = (_error(X, each.cluster_centers_) for each in (model, whole))
        table.row(_describe("glosses", X, k), seconds, on_workers, above(*errors))


def main() -> None:
    if "DASKCLUSTER_TEXTS" not in os.environ:
        return
    texts = pd.read_parquet(Path(os.environ["DASKCLUSTER_TEXTS"]) / "glosses.parquet").text
    texts = pd.Series(thinned(texts.to_numpy()))
    documents = texts.groupby(texts.index // _JOINED).agg(" ".join)
    tfidf = TfidfVectorizer(min_df=2, stop_words="english").fit_transform
    matrices = {"glosses": sp.csr_array(tfidf(texts)), "long documents": sp.csr_array(tfidf(documents))}
    counts = HashingVectorizer(stop_words="english", alternate_sign=False, norm=None).transform(texts)
    hashed = sp.csr_array(TfidfTransformer().fit_transform(counts))
    _against_scikit_learn(matrices, hashed)
    _memory({"glosses": matrices["glosses"], "hashed glosses": hashed})
    _more_rows(matrices["glosses"])
