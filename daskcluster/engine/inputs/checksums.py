"""Noticing that an input no longer holds the rows that were fitted.

Each run of rows is summed with random factors per column and per position. Unlike a hash, such a sum can be
compared with a tolerance: Dask may add up the mean in `frame - frame.mean()` in another order in each graph.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from daskcluster.engine.blocks import Block
from daskcluster.engine.rows import Rows
from daskcluster.errors import InputError
from daskcluster.kernels.draws import uniforms

# Runs end at every chunk's end, and this often besides, for graphs that cut the rows elsewhere.
_EVEN_RUNS = 1024
_SLAB_VALUES = 2**16  # converted to float64 at a time
# Changes below this share of the rows' spread pass for rounding.
_ROUNDING_FLOAT32, _ROUNDING_FLOAT64 = 1e-3, 1e-7
_SUMMING_ERROR = 1e-12  # as a share of the rows' magnitude


def changed_input() -> InputError:
    return InputError(
        "X no longer holds the rows that were fitted, so labels_ cannot be computed: its source has changed, "
        "or it has a random step. Fit again, after persist() if it varies, or call predict(X) for its "
        "present rows."
    )


@dataclass(frozen=True)
class Checksums:
    bounds: np.ndarray  # run i holds the rows from bounds[i] up to bounds[i + 1]
    sums: np.ndarray

    @classmethod
    def request(cls, rows: Rows, chunk_lengths: Sequence[int]) -> Callable[[], "Checksums"]:
        """Have the first pass over `rows` take the checksums. Call the result once it is done."""
        even = np.arange(_EVEN_RUNS + 1) * rows.n_rows // _EVEN_RUNS
        bounds = np.union1d(even, np.cumsum(chunk_lengths))
        sums = rows.with_first_pass(_sum_block, bounds)
        return lambda: cls(bounds, sums())

    def verify(self, values: np.ndarray, start: int) -> None:
        """Compare the runs that lie wholly within these rows, the first of which is at `start`."""
        stop = start + values.shape[0]
        if stop > self.bounds[-1]:
            raise changed_input()
        whole = (self.bounds[:-1] >= start) & (self.bounds[1:] <= stop)
        if not whole.any():
            return
        projected = _project(values)
        sums = _sum_runs(projected, np.arange(start, stop), self.bounds)
        rounding = _ROUNDING_FLOAT32 if values.dtype.itemsize < 8 else _ROUNDING_FLOAT64
        per_row = rounding * projected.std() + _SUMMING_ERROR * np.abs(projected).max()
        if not (np.abs(sums - self.sums) <= per_row * np.sqrt(np.diff(self.bounds)))[whole].all():
            raise changed_input()


def _sum_block(block: Block, bounds: np.ndarray) -> np.ndarray:
    return _sum_runs(_project(block.values), block.positions(), bounds)


def _project(values: np.ndarray) -> np.ndarray:
    n_rows, n_features = values.shape
    factors, step = 1 + uniforms(np.arange(n_features), 1), _SLAB_VALUES * n_rows // max(values.size, 1) + 1
    return np.concatenate([values[first : first + step] @ factors for first in range(0, n_rows, step)])


def _sum_runs(projected: np.ndarray, positions: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """`positions` rise."""
    firsts, sums = np.searchsorted(positions, bounds), np.zeros(len(bounds) - 1)
    present = np.diff(firsts) > 0
    factors = uniforms(positions, 0) - 0.5
    factors += np.copysign(0.5, factors)  # never near 0, which would hide a row
    sums[present] = np.add.reduceat(projected * factors, firsts[:-1][present])
    return sums
