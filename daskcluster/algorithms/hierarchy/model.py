"""The model of a hierarchy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from daskcluster.algorithms.model import Model
from daskcluster.engine.blocks import CenterIndex
from daskcluster.engine.inputs.used_columns import UsedColumns
from daskcluster.engine.shared import built_once
from daskcluster.storage.model_file import Record, require


class Tree(NamedTuple):
    """A hierarchy over leaves, cut into clusters."""

    centers: np.ndarray  # of the leaves
    sizes: np.ndarray
    linkage: np.ndarray  # in SciPy's format
    clusters: np.ndarray  # of the leaves


@dataclass(frozen=True, eq=False, kw_only=True)
class TreeModel(Model):
    """A row belongs to the cluster of its nearest leaf."""

    KIND = "tree"

    tree: Tree

    @built_once
    def index(self) -> CenterIndex:
        return CenterIndex(self.tree.centers)

    def predict(self, values: np.ndarray, start: int = 0, names: Sequence[str] | None = None) -> np.ndarray:
        return self.tree.clusters.astype(np.int32)[super().predict(values, start, names)]

    def reordered(self, order: np.ndarray) -> Self:
        tree = self.tree._replace(clusters=np.argsort(order)[self.tree.clusters])
        return replace(self, centers=self.centers[order], tree=tree)

    def widened(self, used: UsedColumns) -> Self:
        return replace(super().widened(used), tree=self.tree._replace(centers=used.widen(self.tree.centers)))

    def to_record(self) -> Record:
        return super().to_record() | {"tree": self.tree._asdict()}

    @classmethod
    def from_record(cls, record: Record) -> "TreeModel":
        plain, tree = Model.from_record(record), Tree(**record["tree"])
        (k, d), n = plain.centers.shape, len(tree.clusters)
        require([array.shape for array in tree] == [(n, d), (n,), (n - 1, 4), (n,)])
        require(np.isfinite(abs(tree.centers).max()) and tree.clusters.min() >= 0 and tree.clusters.max() < k)
        children = tree.linkage[:, :2]
        each_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * n - 2))
        require(each_once and (children.max(axis=1) < n + np.arange(n - 1)).all())
        return cls(plain.centers, plain.metric, tree=tree)
