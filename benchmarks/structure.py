"""Hierarchies, balanced clusters and the choice of k, beside the tools that do each on one machine."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import fastcluster
import numpy as np
import sklearn.cluster
from k_means_constrained import KMeansConstrained
from scipy.cluster.hierarchy import fcluster
from sklearn.metrics import adjusted_rand_score

from benchmarks.datasets import DATA, SEED, describe, mixture, public
from benchmarks.harness import Table, error_of, timed
from benchmarks.page import headline
from daskcluster import BalancedKMeans, HierarchicalClustering, KMeans, choose_k

_SEEDS = range(SEED, SEED + 5)


def _once(call: Callable[[], Any]) -> tuple[float, Any]:
    """For a peer that takes too long to be run twice."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _over_seeds(make: Callable[..., Any], X: np.ndarray) -> tuple[float, list[np.ndarray]]:
    """The median seconds of a fit, and each seed's labels."""
    make(random_state=0).fit(X)
    seconds, labels = zip(
        *(_once(partial(make(random_state=seed).fit_predict, X)) for seed in _SEEDS), strict=True
    )
    return float(np.median(seconds)), list(labels)


def _error_of_labels(X: np.ndarray, labels: np.ndarray) -> float:
    return float(sum(X[labels == j].var(axis=0).sum() * size for j, size in enumerate(np.bincount(labels))))


def hierarchy() -> None:
    if (X := public("labelled/birch1")) is None or DATA is None:
        return
    score = partial(adjusted_rand_score, np.load(DATA / "labelled/birch1.npz")["y"])
    table = Table(f"Ward on Birch1 ({describe(X, 100)})", ["tool", "seconds", "ratio", "ARI", "worst ARI"])
    ours, labels = _over_seeds(partial(HierarchicalClustering, 100), X)
    scores = list(map(score, labels))
    table.row("daskcluster", ours, None, float(np.mean(scores)), min(scores))
    theirs, found = _once(lambda: fcluster(fastcluster.linkage_vector(X, "ward"), 100, "maxclust"))
    table.row("fastcluster", theirs, theirs / ours, score(found), None)
    headline("Ward tree: fastcluster", theirs / ours)


def equal_sizes() -> None:
    if (X := public("labelled/letter")) is None:
        return
    k = 26
    table = Table(
        f"Equal sizes on letter ({describe(X, k)})", ["tool", "seconds", "ratio", "error", "worst error"]
    )
    ours, labels = _over_seeds(partial(BalancedKMeans, k), X)
    assert all(np.ptp(np.bincount(each)) <= 1 for each in labels)
    errors = [_error_of_labels(X, each) for each in labels]
    table.row("daskcluster", ours, None, float(np.mean(errors)), max(errors))
    peer = KMeansConstrained(k, size_min=len(X) // k, size_max=-(-len(X) // k), n_init=1, random_state=SEED)
    theirs, found = _once(partial(peer.fit_predict, X))
    table.row("k-means-constrained", theirs, theirs / ours, _error_of_labels(X, found), None)
    headline("Equal sizes: k-means-constrained", theirs / ours)


def equal_sizes_at_scale() -> None:
    X, k = mixture(10_000_000, 16, 32), 26
    table = Table(
        "Equal sizes beside 20 of our Lloyd iterations: seconds", ["data", "balanced", "Lloyd", "ratio"]
    )
    model = BalancedKMeans(k, random_state=SEED)
    ours, labels = timed(partial(model.fit_predict, X), partial(model.fit, X[:100_000]))
    assert np.ptp(np.bincount(labels)) <= 1
    model = KMeans(k, algorithm="lloyd", init=X[:k], max_iter=20, tol=0)
    lloyd, _ = timed(partial(model.fit, X), partial(model.fit, X[:100_000]))
    table.row(describe(X, k), ours, lloyd, ours / lloyd)


def choice_of_k() -> None:
    X, ks = mixture(1_000_000, 16, 12), range(2, 21)
    columns = ["data", "choose_k", "scikit-learn loop", "ratio", "its error, mean", "its error, least"]
    table = Table("Choosing k from 2 to 20: seconds", columns)
    ours, result = timed(partial(choose_k, X, ks, random_state=SEED))
    theirs, models = _once(lambda: [sklearn.cluster.KMeans(k, random_state=SEED).fit(X) for k in ks])
    excess = [
        error_of(X, model.cluster_centers_) / error_of(X, result.model(k).cluster_centers_) - 1
        for k, model in zip(ks, models, strict=True)
    ]
    table.row(
        describe(X, ks[-1]), ours, theirs, theirs / ours, f"{np.mean(excess):+.2%}", f"{min(excess):+.2%}"
    )
    table.close(f"The loop computes no criteria. The mixture has 12 overlapping groups. {result.verdict}")
    headline("Choosing k: a scikit-learn loop", theirs / ours)


def main() -> None:
    hierarchy()
    equal_sizes()
    equal_sizes_at_scale()
    choice_of_k()
