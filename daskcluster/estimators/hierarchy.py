"""The HierarchicalClustering estimator."""

import warnings
from copy import copy
from typing import Self, cast

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from daskcluster.algorithms.hierarchy.fit import TreeFit, cut
from daskcluster.algorithms.hierarchy.settings import Direction, HierarchySettings, Linkage
from daskcluster.algorithms.kmeans.tally import labels_of
from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.settings import Auto
from daskcluster.engine import Metric
from daskcluster.engine.inputs.lazy import Data, is_lazy, relabel
from daskcluster.engine.rows import Rows
from daskcluster.errors import InputError
from daskcluster.estimators.base import Clusterer, RandomState
from daskcluster.estimators.labelling import FittedRows


class HierarchicalClustering(Clusterer):
    """A tree of clusters on data of any size, built on a k-means summary of the rows.

    Parameters
    ----------
    n_clusters : int or None
    method : {"agglomerative", "divisive"}
    linkage : {"ward", "single", "complete", "average"}
        The divisive method has Ward's heights, and takes no other linkage.
    distance_threshold : float, optional
        Clusters at this distance or more stay apart. It takes precedence over `n_clusters`.
    summary_size : int or "auto"
        The most leaves. Rows that are no more than this are the leaves themselves, and the tree is exact.
    metric : {"euclidean", "cosine"}
        Agglomerative Ward linkage is for Euclidean distances only.
    progress, random_state
        As for `KMeans`.

    Attributes
    ----------
    labels_, n_clusters_, cluster_centers_, cluster_sizes_, cluster_weights_, inertia_
    summary_centers_, summary_sizes_, summary_weights_ : one entry per leaf
    summary_labels_ : each row's leaf
    linkage_matrix_ : the tree over the leaves, for SciPy's `dendrogram` and `fcluster`

    Examples
    --------
    >>> tree = HierarchicalClustering(2).fit([[1.0], [4.0], [5.0]])
    >>> tree.labels_.tolist(), tree.cut(3).labels_.tolist()
    ([0, 1, 1], [0, 1, 2])
    """

    _FIT = TreeFit

    _TAKES_SPARSE = True

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        method: Direction = "agglomerative",
        linkage: Linkage = "ward",
        distance_threshold: float | None = None,
        summary_size: int | Auto = "auto",
        metric: Metric = "euclidean",
        progress: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.method = method
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.summary_size = summary_size
        self.metric = metric
        self.progress = progress
        self.random_state = random_state

    def cut(self, n_clusters: int | None = None, distance_threshold: float | None = None) -> Self:
        """A fitted estimator for another level of the same tree. The data is not read again."""
        fit = self._tree_fit
        HierarchySettings(n_clusters, distance_threshold=distance_threshold)  # checks them
        if distance_threshold is None and n_clusters and n_clusters > (n_leaves := len(fit.summary.sizes)):
            raise InputError(
                f"n_clusters is {n_clusters} but the tree has {n_leaves} leaves; ask for {n_leaves} or "
                "fewer, or fit again with a larger summary_size."
            )
        level = cut(fit.summary, fit.tree.linkage, fit.model.metric, n_clusters, distance_threshold)
        other = copy(self).set_params(n_clusters=n_clusters, distance_threshold=distance_threshold)
        other._adopt(level)
        if hasattr(self, "summary_labels_"):  # a loaded model has no rows
            other.labels_ = relabel(self.summary_labels_, level.tree.clusters)
        for note in level.notes:
            warnings.warn(note, ConvergenceWarning, stacklevel=2)
        return other

    @property
    def _tree_fit(self) -> TreeFit:
        return cast(TreeFit, self._fitted())

    def _adopt(self, fit: Fit) -> None:
        super()._adopt(fit)
        summary = self._tree_fit.summary
        self.n_clusters_ = fit.model.n_clusters
        # Copies, since `predict` and `cut` must not follow an edit, and SciPy wants arrays that it can write.
        self.linkage_matrix_ = np.array(self._tree_fit.tree.linkage)
        self.summary_centers_, self.summary_sizes_, self.summary_weights_ = (
            each.copy() for each in summary[:3]
        )
        if self._used:
            self.summary_centers_ = self._used.widen(summary.centers)

    @property
    def _method_name(self) -> str:
        return HierarchySettings(method=self.method).method

    def _label_fitted(self, fitted: FittedRows, rows: Rows) -> Data:
        fit = self._tree_fit
        if fit.summary.twins.size or is_lazy(fitted.X):
            leaves = fitted.labels(fit.leaves)
        else:
            leaves = labels_of(rows, fit.summary.centers)
        self.summary_labels_ = fitted.arrange(leaves)
        return relabel(leaves, fit.tree.clusters)
