"""A hierarchy over any number of rows: a summary of them, a tree on the summary, and a cut of the tree."""

from dataclasses import dataclass

import numpy as np

from daskcluster.algorithms.agglomerative import agglomerate
from daskcluster.algorithms.divisive import divide
from daskcluster.algorithms.hierarchy_settings import HierarchySettings
from daskcluster.algorithms.model import Fit, Model, Step, Tree
from daskcluster.algorithms.monitor import SILENT, Monitor
from daskcluster.algorithms.run import Run
from daskcluster.algorithms.settings import KMeansSettings, require_room
from daskcluster.algorithms.summary import Summary, summarize
from daskcluster.algorithms.tally import unit_rows
from daskcluster.engine.rows import Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeFit(Fit):
    summary: Summary

    @property
    def tree(self) -> Tree:
        assert self.model.tree is not None
        return self.model.tree

    @property
    def leaves(self) -> Fit:
        """The fit whose clusters are the leaves."""
        centers, sizes, weights, _, inertia, (positions, own) = self.summary
        return Fit(
            Model(centers, self.model.metric), float(inertia), sizes, weights, exceptions=(positions, own)
        )


def fit_hierarchy(rows: Rows, settings: HierarchySettings, monitor: Monitor = SILENT) -> TreeFit:
    settings.require_metric(rows.metric)
    require_room(settings.fewest_leaves, rows.n_rows, rows.n_features)
    size = settings.n_leaves(rows.n_rows, rows.n_features)
    run = Run(KMeansSettings(size, seed=settings.seed), monitor)
    if (state := monitor.load("summary")) is None:
        monitor.save("summary", state := summarize(rows, size, run)._asdict())
    summary = Summary(**state)
    monitor.report("tree")
    if settings.method == "divisive":
        merges = divide(summary.centers, summary.weights)
    else:
        merges = agglomerate(summary.centers, summary.weights, settings.linkage, rows.cosine)
    return cut(summary, _as_linkage(merges), rows.metric, settings.n_clusters, settings.distance_threshold)


def _as_linkage(merges: np.ndarray) -> np.ndarray:
    """Merges that name a leaf of either side, in SciPy's format: both sides' nodes, height, and leaves."""
    n_leaves = len(merges) + 1
    parents, counts = list(range(2 * n_leaves - 1)), [1] * n_leaves

    def root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    linkage = np.empty((len(merges), 4))
    for i, (left, right, height) in enumerate(merges.tolist()):
        a, b = sorted((root(int(left)), root(int(right))))
        parents[a] = parents[b] = n_leaves + i
        counts.append(counts[a] + counts[b])
        linkage[i] = a, b, height, counts[-1]
    return linkage


def cut(
    summary: Summary, linkage: np.ndarray, metric: str, n_clusters: int | None, threshold: float | None
) -> TreeFit:
    """The clusters below a height, or else a number of them. Equal rows are never parted."""
    heights, notes = linkage[:, 2], []
    wanted = n_clusters if threshold is None else 1 + np.count_nonzero(heights >= threshold)
    assert wanted is not None
    found = min(wanted, 1 + np.count_nonzero(heights))
    if threshold is None and found < wanted:
        notes.append(
            f"The tree has only {found} distinct leaves, so there are {found} clusters, not {wanted}."
        )
    clusters = _clusters(linkage, int(found))
    sizes, weights = (np.bincount(clusters, each) for each in (summary.sizes, summary.weights))
    # Means are taken around one leaf of each cluster, so that a cluster of equal leaves has no error.
    firsts = np.unique(clusters, return_index=True)[1]
    centers = summary.means[firsts]
    shares = (summary.weights / weights[clusters])[:, None]
    np.add.at(centers, clusters, shares * (summary.means - centers[clusters]))
    if metric == "cosine":
        centers = unit_rows(centers, summary.centers[firsts])
    squares = float((summary.weights * np.square(summary.means - centers[clusters]).sum(axis=1)).sum())
    inertia = float(summary.inertia) + (squares / 2 if metric == "cosine" else squares)
    model = Model(centers, metric, tree=Tree(summary.centers, summary.sizes, linkage, clusters))
    history = [Step("final", inertia)]
    return TreeFit(model, inertia, sizes.astype(np.int64), weights, 1, True, history, notes, summary=summary)


def _clusters(linkage: np.ndarray, count: int) -> np.ndarray:
    """Each leaf's cluster when the last merges are undone, numbered in the order of their first leaves."""
    n_leaves = len(linkage) + 1
    tops = list(range(2 * n_leaves - count))
    children = linkage[:, :2].astype(int).tolist()
    for node in reversed(range(n_leaves, len(tops))):
        left, right = children[node - n_leaves]
        tops[left] = tops[right] = tops[node]
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(top, len(numbers)) for top in tops[:n_leaves]], np.int32)
