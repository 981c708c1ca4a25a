"""A summary of labelled rows whose size does not depend on their number.

Workers sum up their parts, and the client merges the results in row order.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.engine.blocks import stack
from daskcluster.kernels.draws import uniforms
from daskcluster.profiles.matrices import Matrix, is_sparse, to_dense
from daskcluster.profiles.moments import ClusterMoments
from daskcluster.profiles.space import Space

TYPICAL_PER_CLUSTER = 3
FARTHEST = 20
SHOWN_COLUMNS = 24
_LONGEST_CELL = 1000  # characters that are kept of a shown row's text
SAMPLE_ROWS = 20_000
SAMPLE_ROWS_PER_CLUSTER = 100
MOST_SAMPLE_ROWS = 100_000
SAMPLE_CELLS = 2_000_000
_SAMPLE_SEED = 1


@dataclass(frozen=True, eq=False)
class Picks:
    """Some of the labelled rows, in input order; `cells` holds their features or their input columns."""

    numbers: np.ndarray
    labels: np.ndarray
    distances: np.ndarray
    weights: np.ndarray
    cells: Any

    def take(self, rows: np.ndarray) -> "Picks":
        cells = _take(self.cells, rows) if isinstance(self.cells, pa.Table) else self.cells[rows]
        return Picks(self.numbers[rows], self.labels[rows], self.distances[rows], self.weights[rows], cells)

    def __add__(self, other: "Picks") -> "Picks":
        if isinstance(self.cells, pa.Table):
            cells = pa.concat_tables([self.cells, other.cells], promote_options="permissive")
        else:
            cells = stack([self.cells, other.cells])
        return Picks(
            np.concatenate([self.numbers, other.numbers]),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.distances, other.distances]),
            np.concatenate([self.weights, other.weights]),
            cells,
        )


@dataclass(frozen=True, eq=False)
class Digest:
    """Arrays are indexed by the model's cluster numbers, and hold scaled features."""

    centers: np.ndarray
    metric: str
    moments: ClusterMoments
    errors: np.ndarray  # Each cluster's part of the inertia.
    sample: Picks
    typical: Picks
    farthest: Picks
    # Outliers count in these two and in the sizes, but not in the weights, means and spreads.
    outliers: np.ndarray
    full_weights: np.ndarray
    compressed_sums: np.ndarray  # of the weighted rows in the input's units, for features on a log-like scale

    @property
    def sizes(self) -> np.ndarray:
        return self.moments.sizes

    @property
    def weights(self) -> np.ndarray:
        return self.moments.weights

    @property
    def shares(self) -> np.ndarray:
        return self.sizes / max(self.sizes.sum(), 1)

    @property
    def weight_shares(self) -> np.ndarray:
        return self.weights / (self.weights.sum() or 1)

    @cached_property
    def means(self) -> Matrix:
        return self.moments.means(self.centers)

    @property
    def is_weighted(self) -> bool:
        return not np.array_equal(self.full_weights, self.sizes)

    def input_means(self, space: Space, features: np.ndarray) -> np.ndarray:
        """Each cluster's means of these features, which `Space.only` takes, and last those of all rows.

        They are in the input's units.
        """
        scaled = to_dense(self.means if len(features) == len(space.names) else self.means[:, features])
        means = space.only(features).to_input(np.vstack([scaled, self.weight_shares @ scaled]))
        if (asked := np.isin(compressed := _compressed(space), features)).any():
            weights = np.append(self.weights, self.weights.sum())
            (rows,) = np.nonzero(weights)
            sums = np.vstack([self.compressed_sums, self.compressed_sums.sum(axis=0)])[np.ix_(rows, asked)]
            means[np.ix_(rows, features.searchsorted(compressed[asked]))] = sums / weights[rows, None]
        return means

    @property
    def spreads(self) -> np.ndarray:
        """The root mean square distance to the center or, under the cosine metric, the mean distance."""
        distortions = self.moments.average(self.errors)
        return distortions if self.metric == "cosine" else np.sqrt(distortions)

    @property
    def inertia(self) -> float:
        return float(self.errors.sum())

    def around(self, centers: np.ndarray) -> "Digest":
        """With these centers. Only `means` needs them, so a digest can travel without."""
        return replace(self, centers=centers)

    def merge(self, later: "Digest") -> "Digest":
        sample = self.sample + later.sample
        typical = self.typical + later.typical
        farthest = self.farthest + later.farthest
        return replace(
            self,
            moments=self.moments + later.moments,
            errors=self.errors + later.errors,
            sample=_sample(sample, len(self.sizes)),
            typical=_typical(typical, len(self.sizes)),
            farthest=_farthest(farthest),
            outliers=self.outliers + later.outliers,
            full_weights=self.full_weights + later.full_weights,
            compressed_sums=self.compressed_sums + later.compressed_sums,
        )


def make_digest(
    values: Matrix,
    labels: np.ndarray,
    distances: np.ndarray,
    row_numbers: np.ndarray,
    *,
    centers: np.ndarray,
    metric: str = "euclidean",
    weights: np.ndarray | None = None,
    rows: pa.Table | None = None,
    space: Space | None = None,
    outliers: np.ndarray | None = None,
    n_rows: int = 0,
    stretch: np.ndarray | None = None,
    documents: Collection[str] = (),
) -> Digest:
    """Summarize one part, which may be empty.

    Every argument with a row axis covers the same rows: those with a label. `labels` index `centers`,
    `row_numbers` count from 0 through the whole input, and `rows` holds the input's columns. Knowing
    `n_rows`, those of all parts, saves sampling more of this one than can last. `stretch` is that of
    the moments, and `documents` are columns that the shown rows must have.
    """
    k = len(centers)
    full_weights = np.bincount(labels, weights, k)
    if outliers is not None:
        weights = np.where(outliers, 0.0, 1.0 if weights is None else weights)
    errors = distances if metric == "cosine" else np.square(distances, dtype=np.float64)
    if weights is not None:
        errors = errors * weights
    every_weight = np.ones(len(labels)) if weights is None else weights
    features = Picks(row_numbers, labels, distances, every_weight, values)
    shown = replace(features, cells=_shown_columns(rows, documents))
    return Digest(
        centers,
        metric,
        ClusterMoments.of(values, every_weight, labels, centers, stretch),
        np.bincount(labels, errors, len(centers)).astype(np.float64),
        _sample(features, k, n_rows),
        _cut_short(_typical(shown, k)),
        _cut_short(_farthest(shown)),
        np.zeros(k, np.int64) if outliers is None else np.bincount(labels[outliers], minlength=k),
        full_weights.astype(np.float64),
        _compressed_sums(features, k, space) if space else np.empty((k, 0)),
    )


def _compressed(space: Space) -> np.ndarray:
    return np.flatnonzero(~space.linear & space.of_kind("number"))


def _compressed_sums(rows: Picks, k: int, space: Space) -> np.ndarray:
    features = _compressed(space)
    sums = np.zeros((k, len(features)))
    for place, feature in enumerate(features.tolist()):
        values = space.only([feature]).to_input(to_dense(rows.cells[:, feature : feature + 1]))
        sums[:, place] = np.bincount(rows.labels, values[:, 0] * rows.weights, k)
    return sums


def sampling_keys(row_numbers: np.ndarray) -> np.ndarray:
    """A number from 0 to 1 for each row; the rows with the lowest are a uniform sample."""
    return uniforms(row_numbers, _SAMPLE_SEED)


def _sample(picks: Picks, n_clusters: int, n_rows: int = 0) -> Picks:
    wanted = max(SAMPLE_ROWS, min(SAMPLE_ROWS_PER_CLUSTER * n_clusters, MOST_SAMPLE_ROWS))
    if not is_sparse(picks.cells):
        wanted = min(wanted, SAMPLE_CELLS // picks.cells.shape[1] + 1)
    keys = sampling_keys(picks.numbers)
    # Six standard deviations above the highest key that the whole sample is expected to have.
    (hopeful,) = np.nonzero(keys * n_rows < wanted + 6 * np.sqrt(wanted) + 6)
    chosen = hopeful[_lowest(keys[hopeful], wanted)]
    if is_sparse(picks.cells):
        # Up to and with the row that fills the sample, so that a part's later rows cannot matter.
        chosen = chosen[np.argsort(keys[chosen], kind="stable")]
        stored = np.diff(picks.cells.indptr)[chosen]
        chosen = np.sort(chosen[np.cumsum(stored) - stored < SAMPLE_CELLS])
    return picks.take(chosen)


def _farthest(picks: Picks) -> Picks:
    return picks.take(_lowest(-picks.distances, FARTHEST))


def _typical(picks: Picks, n_clusters: int) -> Picks:
    # NumPy sorts 8- and 16-bit integers by radix, ten times faster than wider ones.
    order = np.argsort(picks.labels.astype(np.min_scalar_type(n_clusters)), kind="stable")
    distances, sizes = picks.distances[order], np.bincount(picks.labels)
    sizes = sizes[sizes > 0]
    starts = np.cumsum(sizes) - sizes
    found = []
    for _ in range(TYPICAL_PER_CLUSTER):
        ties = np.flatnonzero(distances == np.repeat(np.minimum.reduceat(distances, starts), sizes))
        nearest = ties[np.searchsorted(ties, starts)]
        distances[nearest] = np.inf
        found.append(order[nearest])
    return picks.take(np.unique(found))


def _lowest(keys: np.ndarray, count: int) -> np.ndarray:
    """Positions of the lowest keys, in rising position. Ties go to the earlier, whatever the parts."""
    if len(keys) <= count:
        return np.arange(len(keys))
    candidates = np.flatnonzero(keys <= np.partition(keys, count - 1)[count - 1])
    return np.sort(candidates[np.argsort(keys[candidates], kind="stable")[:count]])


def _cut_short(picks: Picks) -> Picks:
    cells = picks.cells
    for index, field in enumerate(cells.schema):
        if field.type in (pa.string(), pa.large_string()):
            cells = cells.set_column(index, field, pc.utf8_slice_codeunits(cells[index], 0, _LONGEST_CELL))
    return replace(picks, cells=cells)


def _shown_columns(rows: pa.Table | None, documents: Collection[str]) -> pa.Table:
    if rows is None:
        return pa.table({})
    names = [field.name for field in rows.schema if _is_readable(field.type)]
    if len(names) > SHOWN_COLUMNS:
        names.sort(key=lambda name: name not in documents)
    shown = rows.select(names[:SHOWN_COLUMNS])
    return _recast(
        shown, pa.types.is_string_view, lambda _: pa.large_string()
    )  # Arrow cannot take from views.


def _is_readable(kind: pa.DataType) -> bool:
    return not pa.types.is_nested(kind) and "binary" not in str(kind)


def _recast(
    table: pa.Table, applies: Callable[[pa.DataType], bool], target: Callable[[pa.DataType], pa.DataType]
) -> pa.Table:
    for index, field in enumerate(table.schema):
        if applies(field.type):
            table = table.set_column(index, field.name, table.column(index).cast(target(field.type)))
    return table


def _take(table: pa.Table, rows: np.ndarray) -> pa.Table:
    if not table.num_columns:
        return pa.table({})
    # Given a NumPy array, pyarrow would import pandas to check its type.
    indices = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows.astype(np.int64))])
    # A dictionary column would carry along the values of all the rows left behind.
    return _recast(table.take(indices), pa.types.is_dictionary, lambda kind: kind.value_type)
