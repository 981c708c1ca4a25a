"""The link between the scaled features that a model sees and the input's units."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Space:
    """Named features, where `input = scaled * scale + offset`.

    `indicators` names the features that are 1 for one value of a text column and 0 for the others.
    """

    names: tuple[str, ...]
    offset: np.ndarray
    scale: np.ndarray
    metric: str = "euclidean"
    indicators: frozenset[str] = frozenset()

    def to_input(self, scaled: np.ndarray) -> np.ndarray:
        # In halves, here and below, as two finite values may be farther apart than the largest float.
        return (scaled * (self.scale / 2) + self.offset / 2) * 2

    def to_points(self, values: np.ndarray) -> np.ndarray:
        """Turn rows in the input's units into points whose Euclidean distances rank as the metric's do."""
        scaled = (values / 2 - self.offset / 2) / self.scale * 2
        if self.metric != "cosine":
            return scaled
        lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
        return scaled / np.where(lengths > 0, lengths, 1)

    def adopt(self, values: np.ndarray, other: "Space") -> np.ndarray:
        """Rearrange `other`'s columns, in the input's units, as this space's.

        A category that `other` lacks did not occur there, so it is 0. Any other missing feature takes
        this space's neutral value.
        """
        position = {name: column for column, name in enumerate(other.names)}
        found = np.array([position.get(name, -1) for name in self.names])
        neutral = np.where([name in self.indicators for name in self.names], 0.0, self.offset)
        return np.where(found >= 0, values[:, found], neutral)
