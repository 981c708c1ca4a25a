"""Hierarchies, balanced clusters and the choice of k, beside the tools that do each on one machine."""

import statistics
from collections.abc import Callable
from functools import partial

import faiss
import fastcluster
import numpy as np
import sklearn.cluster
from k_means_constrained import KMeansConstrained
from scipy.cluster.hierarchy import fcluster
from sklearn.metrics import adjusted_rand_score

from benchmarks import peers
from benchmarks.datasets import DATA, SEED, describe, mixture, public, shrunk, thinned
from benchmarks.harness import Table, above, error_of, error_of_labels, once, timed
from benchmarks.page import headline
from daskcluster import BalancedKMeans, HierarchicalClustering, KMeans, choose_k

Labeller = Callable[[np.ndarray, int], np.ndarray]  # from rows and a seed

_LEAVES = 1000  # of our default summary
_WARM_UP_ROWS = 2000
_PATIENCE = 2  # seconds, after which a contender gets no further seed


def _over_seeds(label: Labeller, X: np.ndarray) -> tuple[float, list[np.ndarray]]:
    """The median seconds of a fit, and each seed's labels."""
    label(X[:: len(X) // shrunk(_WARM_UP_ROWS, _LEAVES)], SEED)
    times, labels = [], []
    for seed in range(SEED, SEED + shrunk(5, 1)):
        if sum(times) < _PATIENCE:
            seconds, found = once(partial(label, X, seed))
            times.append(seconds)
            labels.append(found)
    return statistics.median(times), labels


def _ward(X: np.ndarray, k: int) -> np.ndarray:
    return fcluster(fastcluster.linkage_vector(X, "ward"), k, "maxclust")


def _leaves(X: np.ndarray, seed: int) -> faiss.Kmeans:
    leaves = faiss.Kmeans(X.shape[1], _LEAVES, seed=seed, min_points_per_centroid=1)
    leaves.train(X)
    return leaves


def _linked_leaves(k: int, X: np.ndarray, seed: int) -> np.ndarray:
    X = X.astype(np.float32)
    leaves = _leaves(X, seed)
    return _ward(leaves.centroids, k)[leaves.assign(X)[1]]


def hierarchy(name: str, k: int) -> None:
    if (X := public(f"labelled/{name}")) is None:
        return
    score = partial(adjusted_rand_score, thinned(np.load(DATA / f"labelled/{name}.npz")["y"]))
    # Birch is given the radius of k-means' leaves for nothing, where a user would search for it.
    radius = np.sqrt(error_of(X, _leaves(X.astype(np.float32), SEED).centroids) / len(X))
    birch = sklearn.cluster.Birch(threshold=radius, n_clusters=k)
    tools: dict[str, Labeller] = {
        "ours": lambda X, seed: HierarchicalClustering(
            k, summary_size=_LEAVES, random_state=seed
        ).fit_predict(X),
        "faiss k-means, then fastcluster": partial(_linked_leaves, k),
        "Birch": lambda X, seed: birch.fit_predict(X),
        "fastcluster, exact": lambda X, seed: _ward(X, k),
    }
    results = {tool: _over_seeds(label, X) for tool, label in tools.items()}
    errors = {tool: np.mean([error_of_labels(X, each) for each in results[tool][1]]) for tool in tools}
    table = Table(
        f"Ward on {name} ({describe(X, k)})",
        ["tool", "leaves", "seconds", "ratio", "error above ours", "ARI", "worst ARI"],
    )
    leaves = [_LEAVES, _LEAVES, len(birch.subcluster_centers_), len(X)]
    ours = results["ours"][0]
    for (tool, (seconds, labels)), n_leaves in zip(results.items(), leaves, strict=True):
        scores = list(map(score, labels))
        excess = above(errors[tool], errors["ours"])
        table.row(
            tool, f"{n_leaves:,}", seconds, seconds / ours, excess, statistics.mean(scores), min(scores)
        )
    fastest = min(seconds for tool, (seconds, _) in results.items() if tool != "ours")
    headline(f"Ward on a summary of {name}: the fastest peer", fastest / ours)


def equal_sizes() -> None:
    if (X := public("labelled/letter")) is None:
        return
    k = 26

    def constrained(X: np.ndarray, seed: int) -> np.ndarray:
        sizes = {"size_min": len(X) // k, "size_max": -(-len(X) // k)}
        return KMeansConstrained(k, n_init=1, random_state=seed, **sizes).fit_predict(X)

    ours, labels = _over_seeds(lambda X, seed: BalancedKMeans(k, random_state=seed).fit_predict(X), X)
    theirs, found = _over_seeds(constrained, X)
    assert all(np.ptp(np.bincount(each)) <= 1 for each in labels + found)
    table = Table(
        f"Equal sizes on letter ({describe(X, k)})", ["tool", "seconds", "ratio", "error", "worst error"]
    )
    for tool, seconds, results in [("ours", ours, labels), ("k-means-constrained", theirs, found)]:
        errors = [error_of_labels(X, each) for each in results]
        table.row(tool, seconds, seconds / ours, statistics.mean(errors), max(errors))
    headline("Equal sizes on letter: k-means-constrained", theirs / ours)


def equal_sizes_at_scale() -> None:
    X, k = mixture(10_000_000, 16, 32), 26
    table = Table(
        "Equal sizes beside 20 of our Lloyd iterations: seconds",
        ["data", "balanced", "Lloyd", "times as long"],
    )
    model = BalancedKMeans(k, random_state=SEED)
    ours, labels = timed(partial(model.fit_predict, X), partial(model.fit, X[:100_000]))
    assert np.ptp(np.bincount(labels)) <= 1
    model = KMeans(k, algorithm="lloyd", init=X[:k], max_iter=20, tol=0)
    lloyd, _ = timed(partial(model.fit, X), partial(model.fit, X[:100_000]))
    table.row(describe(X, k), ours, lloyd, ours / lloyd)


def choice_of_k() -> None:
    X, ks = mixture(1_000_000, 16, 12), range(2, 21)
    small = X[:_WARM_UP_ROWS]
    table = Table(
        f"Choosing k from 2 to 20 on {describe(X, 12)}",
        ["tool", "seconds", "ratio", "error above ours, mean", "least"],
    )
    ours, result = timed(*(partial(choose_k, rows, ks, random_state=SEED) for rows in (X, small)))
    our_errors = np.array([error_of(X, result.model(k).cluster_centers_) for k in ks])
    table.row("choose_k", ours, 1.0, None, None)

    def loop(fit: peers.Default, X: np.ndarray) -> list[np.ndarray]:
        return [fit(X, k, SEED) for k in ks]

    ratios = {}
    for peer in ("scikit-learn", "faiss"):
        theirs, found = timed(*(partial(loop, peers.DEFAULT[peer], rows) for rows in (X, small)))
        excess = [error_of(X, centers) for centers in found] / our_errors
        ratios[peer] = theirs / ours
        table.row(f"a loop of {peer}", theirs, ratios[peer], above(excess.mean(), 1), above(excess.min(), 1))
    table.close(f"The verdict of `choose_k`: {result.verdict}")
    for peer, ratio in ratios.items():
        headline(f"Choosing k: a loop of {peer}", ratio)


def main() -> None:
    hierarchy("birch1", 100)
    hierarchy("letter", 26)
    equal_sizes()
    equal_sizes_at_scale()
    choice_of_k()
