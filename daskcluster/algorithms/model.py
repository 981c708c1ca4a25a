"""What a fit leaves behind: a model that labels rows, and the figures of the fit."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from daskcluster.algorithms.settings import MOST_MODEL_VALUES
from daskcluster.engine import METRICS
from daskcluster.engine.blocks import Block, CenterIndex, as_block
from daskcluster.engine.geometry import GEOMETRIES, Geometry
from daskcluster.engine.inputs.matrix import float_type
from daskcluster.engine.inputs.sparse import require_sparse_width
from daskcluster.engine.inputs.used_columns import UsedColumns
from daskcluster.engine.shared import built_once
from daskcluster.engine.survey import LARGEST_VALUE, survey_block
from daskcluster.kernels.macqueen import Stream
from daskcluster.storage.model_file import Record, require

_MOST_UNCOMPRESSED = 2**17  # values


@dataclass(frozen=True, eq=False)
class Model:
    """A row belongs to its nearest center. A method with another rule has a subclass in its own folder."""

    KIND: ClassVar[str] = "centers"  # in the model file

    centers: np.ndarray
    metric: str = "euclidean"
    cutoff: float | None = None  # of a trimmed fit: the distance beyond which a row is an outlier

    def __getstate__(self) -> dict[str, object]:
        """Without what is cached, and as small as may be, since it travels to workers."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"centers": _compact(self.centers), "dense": isinstance(self.centers, np.ndarray)}

    def __setstate__(self, state: Record) -> None:
        if state.pop("dense", False):
            state["centers"] = _dense(state["centers"])
        self.__dict__.update(state)

    @property
    def n_clusters(self) -> int:
        return self.centers.shape[0]

    @property
    def geometry(self) -> Geometry:
        return GEOMETRIES[self.metric]

    @built_once
    def index(self) -> CenterIndex:
        return CenterIndex(self.centers)

    def predict(self, values: np.ndarray, start: int = 0, names: Sequence[str] | None = None) -> np.ndarray:
        """The rows' clusters. `start` and `names` serve to point at a value that is not finite."""
        if not values.shape[0]:  # callers probe with no rows, which must not cost an index
            return np.empty(0, np.int32)
        labels = self._block(values).nearest(self.index)
        if labels.min(initial=0) < 0:
            self._check(values, start, names)
        return labels

    def distances(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """From each row to the center of its label: the Euclidean distance, or 1 - cosine."""
        return self._block(values).distances(self.centers, labels)

    def is_outlier(self, distances: np.ndarray) -> np.ndarray:
        return distances > (np.inf if self.cutoff is None else self.cutoff)

    def assign(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        labels = self.predict(values)
        return labels, self.distances(values, labels)

    def transform(self, values: np.ndarray, start: int = 0, names: Sequence[str] | None = None) -> np.ndarray:
        """The distance from each row to every center."""
        out = np.empty((values.shape[0], self.n_clusters), float_type(values.dtype))
        if len(out):
            self._block(values).all_distances(self.centers, out)
        if not np.isfinite(out[:, 0]).all():
            self._check(values, start, names)
        return out

    def extra_columns(self, values: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Further columns for the labels file, by name. `labels` are the model's own cluster numbers."""
        return {} if self.cutoff is None else {"outlier": self.is_outlier(self.distances(values, labels))}

    def reordered(self, order: np.ndarray) -> Self:
        """The same model, whose cluster i is this one's `order[i]`."""
        return replace(self, centers=self.centers[order])

    def widened(self, used: UsedColumns) -> Self:
        """This model of narrowed rows, for rows with all their columns."""
        return replace(self, centers=used.widen(self.centers).toarray())

    def restored_columns(self, record: Record) -> UsedColumns:
        """The columns that this model's rows were narrowed to, from its file."""
        used = UsedColumns(**record)
        require_sparse_width(used.n_features)
        require(used.numbers.dtype.kind == "i" and used.numbers.shape == (self.centers.shape[1] - 1,))
        require((np.diff(used.numbers, prepend=-1, append=used.n_features) > 0).all())
        require(not self.centers[:, -1].any())
        return used

    def to_record(self) -> Record:
        return {
            "kind": self.KIND,
            "centers": _compact(self.centers),
            "metric": self.metric,
            "cutoff": self.cutoff,
        }

    @classmethod
    def from_record(cls, record: Record) -> "Model":
        centers, metric = _dense(record["centers"]), record["metric"]
        require(metric in METRICS and centers.ndim == 2 and np.abs(centers).max() <= LARGEST_VALUE)
        require((cutoff := record.get("cutoff")) is None or cutoff >= 0)
        return Model(centers, metric, cutoff)

    def _block(self, values: np.ndarray) -> Block:
        return as_block(values, None, self.geometry)

    def _check(self, values: np.ndarray, start: int, names: Sequence[str] | None) -> None:
        survey_block(as_block(values, start=start)).check_values(names)


def _compact(centers: np.ndarray) -> np.ndarray:
    """Large centers that are mostly zeros as a CSR array, and others as they are."""
    is_large = isinstance(centers, np.ndarray) and centers.size > _MOST_UNCOMPRESSED
    return (
        CenterIndex(centers).compressed
        if is_large and np.count_nonzero(centers) < centers.size / 4
        else centers
    )


def _dense(centers: np.ndarray) -> np.ndarray:
    if isinstance(centers, np.ndarray):
        return centers
    require(centers.shape[0] * centers.shape[1] <= MOST_MODEL_VALUES)
    return centers.toarray()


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
    # If not, the sizes and weights are those before the centers' last move, and the inertia an upper bound.
    measured: bool = True

    @property
    def loss(self) -> float:
        """What fits of the same rows are compared by; lower is better."""
        return self.inertia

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

    def to_record(self) -> Record:
        """The figures, without the model."""
        names = ("inertia", "sizes", "weights", "n_iter", "converged", "history", "notes")
        stream = (
            None if self.stream is None else self.stream._asdict() | {"means": _compact(self.stream.means)}
        )
        return {name: getattr(self, name) for name in names} | {"stream": stream}

    @classmethod
    def from_record(cls, model: Model, record: Record) -> "Fit":
        stream = record["stream"] and Stream(
            **record["stream"] | {"means": _dense(record["stream"]["means"])}
        )
        per_cluster = [record["sizes"], record["weights"], *(stream[1:] if stream else ())]
        require(all(array.shape == (model.n_clusters,) for array in per_cluster))
        require(not stream or stream.means.shape == model.centers.shape)
        figures = {name: record[name] for name in ("inertia", "sizes", "weights", "n_iter", "converged")}
        history = [Step(*step) for step in record["history"]]
        return Fit(model, **figures, history=history, notes=record["notes"], stream=stream)
