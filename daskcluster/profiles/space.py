"""The link between the scaled features that a model sees and the input's units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Protocol, get_args

import numpy as np

from daskcluster.profiles.matrices import (
    Matrix,
    is_sparse,
    lengths,
    moved_columns,
    scale_columns,
    scale_rows,
    to_dense,
    to_sparse,
)

# A place on the globe is three features. Its depth, which is 0 for a row, only makes the map reversible.
Kind = Literal["number", "flag", "ordinal", "category", "vector", "term", "latitude", "longitude", "depth"]
_KINDS = get_args(Kind)


class Curve(Protocol):
    """A reversible map that is not linear, from some features in the input's units to the values scaled."""

    def encode(self, values: np.ndarray) -> np.ndarray: ...

    def decode(self, values: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Space:
    """Named features, where `input = scaled * scale + offset`, but for the `curves`, which decode that.

    The methods that convert rows keep sparse ones sparse.
    """

    names: tuple[str, ...]
    offset: np.ndarray
    scale: np.ndarray
    metric: str = "euclidean"
    # Per feature, its column of the input and its kind. By default, each is a column of numbers.
    columns: tuple[str, ...] = ()
    kinds: tuple[Kind, ...] = ()
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # an ordinal's words for 1, 2, 3...
    curves: tuple[tuple[slice, Curve], ...] = ()
    sparse: bool = False  # whether the scaled rows are a CSR array

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", self.columns or self.names)
        object.__setattr__(self, "kinds", self.kinds or ("number",) * len(self.names))

    @cached_property
    def _kind_numbers(self) -> np.ndarray:
        return np.fromiter(map(_KINDS.index, self.kinds), np.int8, len(self.kinds))

    def of_kind(self, *kinds: Kind) -> np.ndarray:
        """For each feature, whether it is of one of these kinds."""
        return np.isin(self._kind_numbers, [_KINDS.index(kind) for kind in kinds])

    def value_of(self, feature: int) -> str:
        """The category, flag or term that a feature stands for."""
        name, column = self.names[feature], self.columns[feature]
        return "yes" if name == column and self.kinds[feature] == "flag" else name.removeprefix(f"{column}=")

    def only(self, features: np.ndarray | Sequence[int]) -> "Space":
        """The space of these features, which rise, and have all or none of those of each curve."""
        if len(features) == len(self.names):
            return self
        places = np.asarray(features, np.int64)
        ends = [(np.searchsorted(places, [span.start, span.stop]), curve) for span, curve in self.curves]
        chosen = places.tolist()
        return replace(
            self,
            names=tuple(map(self.names.__getitem__, chosen)),
            offset=self.offset[places],
            scale=self.scale[places],
            columns=tuple(map(self.columns.__getitem__, chosen)),
            kinds=tuple(map(self.kinds.__getitem__, chosen)),
            curves=tuple((slice(start, stop), curve) for (start, stop), curve in ends if stop > start),
        )

    @cached_property
    def linear(self) -> np.ndarray:
        """For each feature, whether `to_input` of a mean is the mean in the input's units."""
        linear = np.ones(len(self.names), bool)
        for features, _ in self.curves:
            linear[features] = False
        return linear

    def to_input(self, scaled: Matrix) -> Matrix:
        if is_sparse(scaled):
            return self._convert_sparse(scaled, self.scale, Space.to_input)
        # In halves, here and below, as two finite values may be farther apart than the largest float.
        values = (scaled * (self.scale / 2) + self.offset / 2) * 2
        for features, curve in self.curves:
            values[..., features] = curve.decode(values[..., features])
        return values

    def to_scaled(self, values: Matrix) -> Matrix:
        if is_sparse(values):
            return self._convert_sparse(values, 1 / self.scale, Space.to_scaled)
        if self.curves:
            values = np.array(values, np.float64)
        for features, curve in self.curves:
            values[..., features] = curve.encode(values[..., features])
        return (values / 2 - self.offset / 2) / self.scale * 2

    def to_points(self, values: Matrix) -> Matrix:
        """Turn rows in the input's units into points whose Euclidean distances rank as the metric's do."""
        scaled = self.to_scaled(values)
        if self.metric != "cosine":
            return scaled
        norms = lengths(scaled)
        return scale_rows(scaled, 1 / np.where(norms > 0, norms, 1))

    @cached_property
    def keeps_zero(self) -> np.ndarray:
        """For each feature, whether its scaling is only a factor. In a sparse space, few are not."""
        return self.linear & (self.offset == 0)

    def _convert_sparse(
        self, rows: Matrix, factors: np.ndarray, convert: Callable[["Space", np.ndarray], np.ndarray]
    ) -> Matrix:
        converted = scale_columns(rows, factors * self.keeps_zero)
        (others,) = np.nonzero(~self.keeps_zero)
        if not len(others):
            return converted
        values = convert(self.only(others), to_dense(rows[:, others]))
        return converted + moved_columns(values, np.arange(len(others)), others, len(self.names))

    def slopes(self, scaled: np.ndarray) -> np.ndarray:
        """For each feature, the most input units that one scaled unit comes to, at these points."""
        slopes, step = np.array(np.broadcast_to(self.scale, scaled.shape), np.float64), 1e-6
        for features, curve in self.curves:
            here = scaled[..., features] * self.scale[features] + self.offset[features]
            moved = [curve.decode(here + move) for move in np.diag(step * self.scale[features])]
            slopes[..., features] = np.hypot.reduce(np.abs(moved - curve.decode(here)), axis=0) / step
        return slopes

    @cached_property
    def optional(self) -> np.ndarray:
        """For each feature, whether it stands for a category or a term, which other rows may lack."""
        return self.of_kind("category", "term")

    def positions_in(self, other: "Space") -> np.ndarray:
        """For each feature, its place among `other`'s, or -1."""
        if self.names == other.names:
            return np.arange(len(self.names))
        position = {name: column for column, name in enumerate(other.names)}
        return np.array([position.get(name, -1) for name in self.names])

    def adopt(self, values: Matrix, other: "Space") -> Matrix:
        """Rearrange `other`'s columns, in the input's units, as this space's, and as sparse or dense as it.

        A category or a term that `other` lacks did not occur there, so it is 0. Any other missing feature
        takes this space's neutral value.
        """
        if self.names == other.names:
            return to_sparse(values) if self.sparse else to_dense(values)
        found = self.positions_in(other)
        neutral = self.to_input(np.zeros(len(self.names))) * ~self.optional * (found < 0)
        if not (self.sparse or is_sparse(values)):
            return np.where(found >= 0, values[:, found], neutral)
        (known,), (filled,) = np.nonzero(found >= 0), np.nonzero(neutral)
        filling = np.tile(neutral[filled], (values.shape[0], 1))
        adopted = moved_columns(values, found[known], known, len(found))
        if len(filled):
            adopted += moved_columns(filling, np.arange(len(filled)), filled, len(found))
        return adopted if self.sparse else adopted.toarray()
