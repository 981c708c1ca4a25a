"""A summary of labelled rows whose size does not depend on their number.

Workers sum up their parts, and the client merges the results in row order.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from daskcluster.kernels.draws import uniforms
from daskcluster.profiles.moments import ClusterMoments, Groups
from daskcluster.profiles.space import Space

TYPICAL_PER_CLUSTER = 3
FARTHEST = 20
SHOWN_COLUMNS = 24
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
            cells = np.concatenate([self.cells, other.cells])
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
    def means(self) -> np.ndarray:
        return self.centers + self.moments.shifts

    @property
    def is_weighted(self) -> bool:
        return not np.array_equal(self.full_weights, self.sizes)

    def input_means(self, space: Space) -> np.ndarray:
        """Each cluster's means in the input's units, and last those of all rows."""
        shares = self.weights / (self.weights.sum() or 1)
        means = space.to_input(np.vstack([self.means, shares @ self.means]))
        if self.compressed_sums.size:
            (rows,) = np.nonzero(np.append(self.weights, self.weights.sum()))
            sums = np.vstack([self.compressed_sums, self.compressed_sums.sum(axis=0)])[rows]
            means[np.ix_(rows, _compressed(space))] = (
                sums / np.append(self.weights, self.weights.sum())[rows, None]
            )
        return means

    @property
    def spreads(self) -> np.ndarray:
        """The root mean square distance to the center or, under the cosine metric, the mean distance."""
        distortions = self.moments.average(self.errors)
        return distortions if self.metric == "cosine" else np.sqrt(distortions)

    @property
    def inertia(self) -> float:
        return float(self.errors.sum())

    def merge(self, later: "Digest") -> "Digest":
        sample = self.sample + later.sample
        typical = self.typical + later.typical
        farthest = self.farthest + later.farthest
        return replace(
            self,
            moments=self.moments + later.moments,
            errors=self.errors + later.errors,
            sample=_sample(sample, self.centers),
            typical=_typical(typical, Groups.of(typical.labels, len(self.centers))),
            farthest=_farthest(farthest),
            outliers=self.outliers + later.outliers,
            full_weights=self.full_weights + later.full_weights,
            compressed_sums=self.compressed_sums + later.compressed_sums,
        )


def make_digest(
    values: np.ndarray,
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
) -> Digest:
    """Summarize one part, which may be empty.

    Every argument with a row axis covers the same rows: those with a label. `labels` index `centers`,
    `row_numbers` count from 0 through the whole input, and `rows` holds the input's columns. Knowing
    `n_rows`, those of all parts, saves sampling more of this one than can last.
    """
    k = len(centers)
    groups = Groups.of(labels, k)
    full_weights = groups.sizes if weights is None else np.bincount(labels, weights, k)
    if outliers is not None:
        weights = np.where(outliers, 0.0, 1.0 if weights is None else weights)
    errors = distances if metric == "cosine" else np.square(distances, dtype=np.float64)
    if weights is not None:
        errors = errors * weights
    every_weight = np.broadcast_to(1.0, len(labels)) if weights is None else weights
    features = Picks(row_numbers, labels, distances, every_weight, values)
    shown = replace(features, cells=_shown_columns(rows))
    return Digest(
        centers,
        metric,
        ClusterMoments.of(values, weights, labels, centers, groups),
        np.bincount(labels, errors, len(centers)).astype(np.float64),
        _sample(features, centers, n_rows),
        _typical(shown, groups),
        _farthest(shown),
        np.zeros(k, np.int64) if outliers is None else np.bincount(labels[outliers], minlength=k),
        full_weights.astype(np.float64),
        _compressed_sums(features, k, space) if space else np.empty((k, 0)),
    )


def _compressed(space: Space) -> np.ndarray:
    return np.flatnonzero(~space.linear & (np.array(space.kinds) == "number"))


def _compressed_sums(rows: Picks, k: int, space: Space) -> np.ndarray:
    sums = np.zeros((k, len(space.names)))
    for features, curve in space.curves:
        if space.kinds[features.start] == "number":
            values = curve.decode(rows.cells[:, features] * space.scale[features] + space.offset[features])
            sums[:, features.start] = np.bincount(rows.labels, values[:, 0] * rows.weights, k)
    return sums[:, _compressed(space)]


def sampling_keys(row_numbers: np.ndarray) -> np.ndarray:
    """A number from 0 to 1 for each row; the rows with the lowest are a uniform sample."""
    return uniforms(row_numbers, _SAMPLE_SEED)


def _sample(picks: Picks, centers: np.ndarray, n_rows: int = 0) -> Picks:
    n_clusters, n_features = centers.shape
    wanted = max(SAMPLE_ROWS, min(SAMPLE_ROWS_PER_CLUSTER * n_clusters, MOST_SAMPLE_ROWS))
    wanted, keys = min(wanted, SAMPLE_CELLS // n_features + 1), sampling_keys(picks.numbers)
    # Six standard deviations above the highest key that the whole sample is expected to have.
    (hopeful,) = np.nonzero(keys * n_rows < wanted + 6 * np.sqrt(wanted) + 6)
    return picks.take(hopeful[_lowest(keys[hopeful], wanted)])


def _farthest(picks: Picks) -> Picks:
    return picks.take(_lowest(-picks.distances, FARTHEST))


def _typical(picks: Picks, groups: Groups) -> Picks:
    distances = picks.distances[groups.order]
    starts, sizes = groups.starts, groups.sizes[groups.sizes > 0]
    found = []
    for _ in range(TYPICAL_PER_CLUSTER):
        ties = np.flatnonzero(distances == np.repeat(np.minimum.reduceat(distances, starts), sizes))
        nearest = ties[np.searchsorted(ties, starts)]
        distances[nearest] = np.inf
        found.append(groups.order[nearest])
    return picks.take(np.unique(found))


def _lowest(keys: np.ndarray, count: int) -> np.ndarray:
    """Positions of the lowest keys, in rising position. Ties go to the earlier, whatever the parts."""
    if len(keys) <= count:
        return np.arange(len(keys))
    candidates = np.flatnonzero(keys <= np.partition(keys, count - 1)[count - 1])
    return np.sort(candidates[np.argsort(keys[candidates], kind="stable")[:count]])


def _shown_columns(rows: pa.Table | None) -> pa.Table:
    if rows is None:
        return pa.table({})
    shown = rows.select(
        [i for i, field in enumerate(rows.schema) if _is_readable(field.type)][:SHOWN_COLUMNS]
    )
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
