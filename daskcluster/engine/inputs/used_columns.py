"""Wide sparse rows, narrowed to the columns that hold anything. Dense centers then cost only those."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import dask
import numpy as np

from daskcluster.engine.inputs.lazy import Data, is_lazy, whole_rows
from daskcluster.engine.inputs.matrix import as_matrix
from daskcluster.engine.inputs.source import Source

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class UsedColumns:
    """Narrowed rows have these columns, and a last one for the length of what a row holds in all others.

    Centers are 0 in the others, so a narrowed row is as far from each center as the whole row.
    """

    numbers: np.ndarray  # rising
    n_features: int

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.numbers, self.n_features)

    @property
    def width(self) -> int:
        return len(self.numbers) + 1

    @cached_property
    def _places(self) -> np.ndarray:
        places = np.full(self.n_features, len(self.numbers), np.int32)
        places[self.numbers] = np.arange(len(self.numbers))
        return places

    def narrow(self, chunk: Data) -> "csr_array":
        from scipy.sparse import csr_array, hstack

        rows = csr_array(as_matrix(chunk))
        places = self._places[rows.indices]
        narrowed = csr_array((rows.data, places, rows.indptr), (rows.shape[0], self.width))
        if not (outside := places == len(self.numbers)).any():
            return narrowed
        owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))[outside]
        with np.errstate(over="ignore"):  # an infinite length is refused later
            squares = np.bincount(owners, np.square(rows.data[outside], dtype=np.float64), rows.shape[0])
            lengths = np.sqrt(squares).astype(rows.dtype)
        return hstack([narrowed[:, :-1], csr_array(lengths[:, None])], format="csr")

    def widen(self, centers: np.ndarray) -> "csr_array":
        """Narrowed centers over all columns."""
        from daskcluster.engine.blocks.sparse import compressed

        rows = compressed(centers)
        return type(rows)(
            (rows.data, self.numbers[rows.indices], rows.indptr), (rows.shape[0], self.n_features), copy=True
        )

    def narrow_input(self, X: Data, source: Source) -> tuple[Data, Source]:
        """X and its Source, both narrowed, and as lazy as they were."""
        narrowed = self.narrow_source(source)
        if not is_lazy(X):
            return narrowed.chunks[0][0], narrowed
        from daskcluster.engine.inputs.annotated import keeping_annotations

        X, meta = whole_rows(X), self.narrow(np.empty((0, self.n_features), source.dtype))
        lazy = X.map_blocks(_narrow_chunk, self._lazy(), chunks=(X.chunks[0], (self.width,)), meta=meta)
        return keeping_annotations(lazy), narrowed

    def narrow_source(self, source: Source) -> Source:
        if is_lazy(source.chunks[0]):
            shared = self._lazy()
            chunks = [dask.delayed(_narrow_chunk)(chunk, shared) for chunk in source.chunks]
        else:
            chunks = [_narrow_chunk(source.chunks[0], self)]
        names = [*self.numbers.tolist(), "outside the fitted ones"]  # for messages
        return replace(source, chunks=chunks, n_features=self.width, names=names, used_columns=None)

    def _lazy(self) -> Data:
        """One copy in the graph, for all tasks."""
        return dask.delayed(self, traverse=False)


def _narrow_chunk(chunk: Data, used: UsedColumns) -> Data:
    return (used.narrow(chunk[0]), chunk[1]) if isinstance(chunk, tuple) else used.narrow(chunk)
