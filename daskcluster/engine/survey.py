"""The check of every value, and the ranges that exact sums need. It is part of the first pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from daskcluster.engine.blocks import Block
from daskcluster.engine.geometry import Geometry
from daskcluster.errors import InputError
from daskcluster.kernels.sums import bins_of, make_grid, total_of

# Weighted sums of squares must stay within float64, and clear of its underflow.
LARGEST_VALUE = 1e100
WEIGHT_RANGE = (1e-50, 1e50)
_NEGLIGIBLE = 1e-40
_HEADROOM = 2.0**10


@dataclass(frozen=True)
class Survey:
    """Magnitudes per column, with the weights as a last column."""

    largest: np.ndarray
    smallest: np.ndarray  # above 0
    n_weighted: int  # the rows whose weight is above 0
    weight_bins: np.ndarray  # of all rows, and of those that the cosine metric finds to be zero
    digits: int  # the binary digits of a weighted value
    fault: tuple[int, int, float] | None  # the first value that cannot be clustered: row, column, value

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            np.maximum(self.largest, other.largest),
            np.minimum(self.smallest, other.smallest),
            self.n_weighted + other.n_weighted,
            self.weight_bins + other.weight_bins,
            max(self.digits, other.digits),
            min(filter(None, (self.fault, other.fault)), key=lambda fault: fault[:2], default=None),
        )

    @property
    def weight(self) -> float:
        return total_of(self.weight_bins[0] - self.weight_bins[1])

    @property
    def zero_rows_weight(self) -> float:
        return total_of(self.weight_bins[1])

    def check_values(self, names: Sequence[str] | None = None) -> None:
        if self.fault is None:
            return
        row, column, value = self.fault
        if column == len(self.largest) - 1:
            raise InputError(
                f"sample_weight is {value} in row {row}; weights must be 0 or between "
                f"{WEIGHT_RANGE[0]:g} and {WEIGHT_RANGE[1]:g}."
            )
        name = column if names is None else repr(names[column])
        shown = "NaN" if np.isnan(value) else f"{value:g}".replace("inf", "infinity")
        raise InputError(
            f"Column {name} holds {shown} in row {row} (counting from 0); values must be finite and within "
            f"±{LARGEST_VALUE:g}. Drop or fill such values first."
        )

    def check_fit(self, names: Sequence[str] | None) -> None:
        self.check_values(names)
        if not self.n_weighted:
            raise InputError("Every row has a weight of zero, or under the cosine metric is all zeros.")
        if 0 < self.largest[:-1].max() < 1 / LARGEST_VALUE:
            raise InputError(
                f"Every value is below {1 / LARGEST_VALUE:g}, too small to square; scale them up."
            )

    def widened(self) -> "Survey":
        """A sample's survey, with room for the magnitudes that unweighted rows outside it may have."""
        features = self.largest[:-1]
        largest = np.where(features > 0, features, features.max()) * _HEADROOM
        return replace(
            self, largest=np.append(largest, 1), smallest=np.append(self.smallest[:-1] / _HEADROOM, 1)
        )

    def grid(self, n_rows: int, geometry: Geometry) -> np.ndarray:
        """The grid on which the weighted rows, and the weights, add up exactly."""
        largest, smallest = np.append(self.largest[:-1], 1), np.append(self.smallest[:-1], 1)
        # Probabilities and the like hold values such as 1e-300, which would cost dozens of limbs for nothing.
        smallest = np.maximum(smallest, _NEGLIGIBLE * min(self.largest[:-1].max(), 1))
        if geometry.unit_length:
            largest[:], smallest[:] = 1, 2.0**-4
        return make_grid(largest * self.largest[-1], smallest * self.smallest[-1], self.digits, n_rows)


def survey_block(block: Block) -> Survey:
    largest, smallest = block.magnitudes()
    faults = []
    if largest.max() > LARGEST_VALUE:
        for column in np.flatnonzero(largest > LARGEST_VALUE).tolist():
            row = (np.abs(block.column(column), dtype=np.float64) <= LARGEST_VALUE).argmin()
            faults.append((int(block.positions(row)), int(column), float(block.column(column)[row])))
    weights = np.ones(1) if block.weights is None else block.weights
    valid = (weights == 0) | ((weights >= WEIGHT_RANGE[0]) & (weights <= WEIGHT_RANGE[1]))
    if not valid.all():
        faults.append((int(block.positions(valid.argmin())), len(largest), float(weights[valid.argmin()])))
    zero_rows = block.zero_rows
    if block.weights is None:
        bins = np.multiply.outer([len(block), len(zero_rows)], bins_of(weights))
    else:
        bins = np.array([bins_of(weights), bins_of(weights[zero_rows])])
    return Survey(
        largest=np.append(largest, weights.max()),
        smallest=np.append(smallest, weights.min(where=weights > 0, initial=np.inf)),
        n_weighted=int(np.count_nonzero(block.row_weights)) if block.is_weighted else len(block),
        weight_bins=bins,
        digits=24
        if block.values.dtype != np.float64 and block.weights is None and not block.geometry.unit_length
        else 53,
        fault=min(faults, key=lambda fault: fault[:2], default=None),
    )
