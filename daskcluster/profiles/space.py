"""The link between the scaled features that a model sees and the input's units."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

# A place on the globe is three features. Its depth, which is 0 for a row, only makes the map reversible.
Kind = Literal["number", "flag", "ordinal", "category", "vector", "term", "latitude", "longitude", "depth"]


class Curve(Protocol):
    """A reversible map that is not linear, from some features in the input's units to the values scaled."""

    def encode(self, values: np.ndarray) -> np.ndarray: ...

    def decode(self, values: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Space:
    """Named features, where `input = scaled * scale + offset`, but for the `curves`, which decode that.

    `indicators` names the features that are 1 for one value of a text column and 0 for the others.
    """

    names: tuple[str, ...]
    offset: np.ndarray
    scale: np.ndarray
    metric: str = "euclidean"
    indicators: frozenset[str] = frozenset()
    # Per feature, its column of the input and its kind. By default, each is a column of its own.
    columns: tuple[str, ...] = ()
    kinds: tuple[Kind, ...] = ()
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # an ordinal's words for 1, 2, 3...
    curves: tuple[tuple[slice, Curve], ...] = ()
    sparse: bool = False  # whether the scaled rows are a CSR array

    def __post_init__(self) -> None:
        kinds = tuple("category" if name in self.indicators else "number" for name in self.names)
        object.__setattr__(self, "columns", self.columns or self.names)
        object.__setattr__(self, "kinds", self.kinds or kinds)

    @cached_property
    def linear(self) -> np.ndarray:
        """For each feature, whether `to_input` of a mean is the mean in the input's units."""
        linear = np.ones(len(self.names), bool)
        for features, _ in self.curves:
            linear[features] = False
        return linear

    def to_input(self, scaled: np.ndarray) -> np.ndarray:
        # In halves, here and below, as two finite values may be farther apart than the largest float.
        values = (scaled * (self.scale / 2) + self.offset / 2) * 2
        for features, curve in self.curves:
            values[..., features] = curve.decode(values[..., features])
        return values

    def to_points(self, values: np.ndarray) -> np.ndarray:
        """Turn rows in the input's units into points whose Euclidean distances rank as the metric's do."""
        if self.curves:
            values = np.array(values, np.float64)
        for features, curve in self.curves:
            values[..., features] = curve.encode(values[..., features])
        scaled = (values / 2 - self.offset / 2) / self.scale * 2
        if self.metric != "cosine":
            return scaled
        lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
        return scaled / np.where(lengths > 0, lengths, 1)

    def slopes(self, scaled: np.ndarray) -> np.ndarray:
        """For each feature, the most input units that one scaled unit comes to, at these points."""
        slopes, step = np.array(np.broadcast_to(self.scale, scaled.shape), np.float64), 1e-6
        for features, curve in self.curves:
            here = scaled[..., features] * self.scale[features] + self.offset[features]
            moved = [curve.decode(here + move) for move in np.diag(step * self.scale[features])]
            slopes[..., features] = np.hypot.reduce(np.abs(moved - curve.decode(here)), axis=0) / step
        return slopes

    def adopt(self, values: np.ndarray, other: "Space") -> np.ndarray:
        """Rearrange `other`'s columns, in the input's units, as this space's.

        A category that `other` lacks did not occur there, so it is 0. Any other missing feature takes
        this space's neutral value.
        """
        position = {name: column for column, name in enumerate(other.names)}
        found = np.array([position.get(name, -1) for name in self.names])
        neutral = self.to_input(np.zeros(len(self.names)))
        neutral[[name in self.indicators for name in self.names]] = 0
        return np.where(found >= 0, values[:, found], neutral)
