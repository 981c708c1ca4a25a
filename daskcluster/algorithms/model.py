"""What a fit leaves behind: a model that labels rows, and the figures of the fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from daskcluster.engine.block import Block
from daskcluster.engine.survey import survey_block
from daskcluster.kernels.columns import all_distances
from daskcluster.kernels.data import Data, as_data
from daskcluster.kernels.macqueen import Stream
from daskcluster.kernels.nearest import NO_LABEL, distances_to, nearest
from daskcluster.kernels.panel import Panel, as_panel


class Tree(NamedTuple):
    """A hierarchy over leaves, cut into clusters."""

    centers: np.ndarray  # of the leaves
    sizes: np.ndarray
    linkage: np.ndarray  # in SciPy's format
    clusters: np.ndarray  # of the leaves


@dataclass(frozen=True, eq=False)
class Model:
    """A row belongs to the center that is nearest once prices are added, or to its nearest leaf's cluster."""

    centers: np.ndarray
    metric: str = "euclidean"
    prices: np.ndarray | None = None
    tree: Tree | None = None

    @property
    def n_clusters(self) -> int:
        return len(self.centers)

    @cached_property
    def _panel(self) -> Panel:
        return as_panel(self.centers if self.tree is None else self.tree.centers, self.prices)

    def predict(self, values: np.ndarray, start: int = 0, names: Sequence[str] | None = None) -> np.ndarray:
        """The rows' clusters. `start` and `names` serve to point at a value that is not finite."""
        labels = nearest(self._data(values), self._panel)
        if labels.min(initial=0) == NO_LABEL:
            self._check(values, start, names)
        return labels if self.tree is None else self.tree.clusters.astype(np.int32)[labels]

    def distances(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """From each row to the center of its label: the Euclidean distance, or 1 - cosine."""
        data = self._data(values)
        squares = distances_to(data, self.centers, labels)
        return np.where(data.factors == 0, 1, squares / 2) if self.metric == "cosine" else np.sqrt(squares)

    def assign(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels = self.predict(values)
        return labels, self.distances(values, labels)

    def transform(self, values: np.ndarray, start: int = 0, names: Sequence[str] | None = None) -> np.ndarray:
        """The distance from each row to every center."""
        data, out = self._data(values), np.empty((len(values), self.n_clusters), values.dtype)
        all_distances(data, self.centers, out)
        if not np.isfinite(out[:, 0]).all():
            self._check(values, start, names)
        return np.where(data.factors[:, None] == 0, 1, out**2 / 2) if self.metric == "cosine" else out

    def _data(self, values: np.ndarray) -> Data:
        return as_data(values, None, self.metric == "cosine")

    def _check(self, values: np.ndarray, start: int, names: Sequence[str] | None) -> None:
        survey_block(Block.of(values, None, False, start)).check_values(names)


class Step(NamedTuple):
    """One step of a fit, and the error over all rows after it."""

    stage: str
    error: float


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    inertia: float
    sizes: np.ndarray
    weights: np.ndarray
    n_iter: int = 0
    converged: bool = True
    history: Sequence[Step] = ()
    notes: Sequence[str] = ()
    # Fitted rows whose label is not the model's: their positions, rising, and their labels.
    exceptions: tuple[np.ndarray, np.ndarray] | None = None
    stream: Stream | None = None  # of MacQueen, to go on from

    def predict(self, values: np.ndarray, start: int) -> np.ndarray:
        """The clusters of fitted rows, the first of which stood at position `start`."""
        return self.with_exceptions(self.model.predict(values, start), start)

    def with_exceptions(self, labels: np.ndarray, start: int) -> np.ndarray:
        if self.exceptions is not None:
            positions, others = self.exceptions
            here = slice(*np.searchsorted(positions, [start, start + len(labels)]))
            labels[positions[here] - start] = others[here]
        return labels

    def label(self, values: np.ndarray, start: int) -> tuple[np.ndarray, np.ndarray]:
        labels = self.predict(values, start)
        return labels, self.model.distances(values, labels)
