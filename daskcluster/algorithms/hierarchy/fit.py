"""A hierarchy over any number of rows: a summary of them, a tree on the summary, and a cut of the tree."""

from dataclasses import dataclass

import numpy as np

from daskcluster.algorithms.hierarchy.agglomerative import agglomerate
from daskcluster.algorithms.hierarchy.divisive import divide
from daskcluster.algorithms.hierarchy.leaves import Leaves, summarize
from daskcluster.algorithms.hierarchy.merges import as_linkage, centers_of_unions, clusters_of
from daskcluster.algorithms.hierarchy.model import Tree, TreeModel
from daskcluster.algorithms.hierarchy.settings import HierarchySettings
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.model import Fit, Model, Step
from daskcluster.algorithms.monitor import SILENT, Monitor
from daskcluster.algorithms.settings import require_room
from daskcluster.engine.blocks import as_block
from daskcluster.engine.geometry import GEOMETRIES
from daskcluster.engine.rows import Rows
from daskcluster.storage.model_file import Record, require
from daskcluster.wording import counted


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeFit(Fit):
    summary: Leaves

    @property
    def tree(self) -> Tree:
        assert isinstance(self.model, TreeModel)
        return self.model.tree

    @property
    def leaves(self) -> Fit:
        """The fit whose clusters are the leaves."""
        centers, sizes, weights, _, inertia, (positions, own) = self.summary
        return Fit(
            Model(centers, self.model.metric), float(inertia), sizes, weights, exceptions=(positions, own)
        )

    def to_record(self) -> Record:
        # The model's tree holds the leaves' centers and sizes.
        leaves = {name: getattr(self.summary, name) for name in ("weights", "means", "inertia", "twins")}
        return super().to_record() | {"leaves": leaves}

    @classmethod
    def from_record(cls, model: Model, record: Record) -> "TreeFit":
        if not isinstance(model, TreeModel):
            raise ValueError("it holds no tree")
        leaves = Leaves(model.tree.centers, model.tree.sizes, **record["leaves"])
        require(leaves.weights.shape == leaves.sizes.shape and leaves.means.shape == leaves.centers.shape)
        require(leaves.inertia.shape == ())
        return cls(**vars(Fit.from_record(model, record)), summary=leaves)


def fit_hierarchy(rows: Rows, settings: HierarchySettings, monitor: Monitor = SILENT) -> TreeFit:
    settings.require_metric(rows.metric)
    require_room(settings.fewest_leaves, rows.n_rows, rows.n_features)
    size = settings.n_leaves(rows.n_rows, rows.width)
    if size < rows.n_rows:  # while they are searched for, even sparse leaves are dense
        size = settings.n_leaves(rows.n_rows, rows.n_features)
    run = Run(KMeansSettings(size, seed=settings.seed), monitor)
    if (state := monitor.load("summary")) is None:
        state = summarize(rows, size, run)._asdict()
        if not rows.is_sparse:  # checkpoints hold dense arrays
            monitor.save("summary", state)
    summary = Leaves(**state)
    monitor.report("tree")
    if settings.method == "divisive":
        merges = divide(summary.centers, summary.weights)
    else:
        merges = agglomerate(summary.centers, summary.weights, settings.linkage, rows.geometry)
    return cut(summary, as_linkage(merges), rows.metric, settings.n_clusters, settings.distance_threshold)


def cut(
    summary: Leaves, linkage: np.ndarray, metric: str, n_clusters: int | None, threshold: float | None
) -> TreeFit:
    """The clusters below a height, or else a number of them. Equal rows are never parted."""
    heights, notes, geometry = linkage[:, 2], [], GEOMETRIES[metric]
    wanted = n_clusters if threshold is None else 1 + np.count_nonzero(heights >= threshold)
    assert wanted is not None
    found = int(min(wanted, 1 + np.count_nonzero(heights)))
    if threshold is None and found < wanted:
        notes.append(f"The tree's distinct leaves give only {counted(found, 'cluster')}, not {wanted}.")
    require_room(found, len(summary.sizes), summary.centers.shape[1])
    clusters = clusters_of(linkage, found)
    sizes, weights = (np.bincount(clusters, each) for each in (summary.sizes, summary.weights))
    centers = centers_of_unions(summary.means, summary.weights, clusters, summary.centers, geometry)
    squares = float((summary.weights * as_block(summary.means).squares(centers, clusters)).sum())
    inertia = float(summary.inertia) + geometry.inertia(squares)
    model = TreeModel(centers, metric, tree=Tree(summary.centers, summary.sizes, linkage, clusters))
    history = [Step("final", inertia)]
    return TreeFit(model, inertia, sizes.astype(np.int64), weights, 1, True, history, notes, summary=summary)
