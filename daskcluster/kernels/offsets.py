"""The sums that describe labelled rows: of their offsets from their centers, and of the squares of those."""

import numpy as np

from daskcluster.kernels.jit import kernel


@kernel
def add_offsets(
    values: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    centers: np.ndarray,
    slots: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add each row to row `slots[label]` of `sums` and of `squares`."""
    for i in range(len(labels)):
        label, weight = labels[i], weights[i]
        row, center, total, square = values[i], centers[label], sums[slots[label]], squares[slots[label]]
        for j in range(len(row)):
            offset = row[j] - center[j]
            total[j] += weight * offset
            square[j] += weight * offset * offset
