"""What sets each cluster apart from the whole, in figures and in words."""

import math
from dataclasses import dataclass

import numpy as np

from daskcluster.profiles.digest import Digest
from daskcluster.profiles.space import Space

NOTABLE = 0.3  # In standard deviations of all rows.
TRAITS_PER_CLUSTER = 3
AVERAGE = "close to the average"


@dataclass(frozen=True)
class Trait:
    word: str
    feature: str
    value: str
    overall: str
    above: bool


@dataclass(frozen=True, eq=False)
class Contrast:
    """The clusters' means beside those of all rows."""

    space: Space
    means: np.ndarray  # In the input's units, as are the next two.
    overall: np.ndarray
    resolutions: np.ndarray  # How much each feature varies within a cluster, or if not at all, overall.
    scores: np.ndarray  # In standard deviations of all rows, or 0 for a constant feature.
    separation: np.ndarray  # The part of each feature's variance that lies between clusters.
    explained: float  # The same for all scaled features together.

    @classmethod
    def of(cls, digest: Digest, space: Space) -> "Contrast":
        shares = digest.weights / (digest.weights.sum() or 1)
        means = digest.means
        overall = shares @ means
        offsets = means - overall
        between = shares @ offsets**2
        within = shares @ digest.moments.variances
        total = between + within
        # A constant feature still shows rounding: of its values, and of their offsets from the centers.
        rounding = 1e-12 * abs(overall) + 1e-5 * abs(digest.moments.shifts).max(axis=0)
        varies = np.sqrt(total) > rounding
        divisor = np.where(varies, total, np.inf)
        return cls(
            space,
            space.to_input(means),
            space.to_input(overall),
            np.sqrt(np.where(within > 0, within, total) * varies) * space.scale,
            offsets / np.sqrt(divisor) * (digest.weights > 0)[:, None],
            between / divisor,
            float(between[varies].sum() / (total[varies].sum() or 1)),
        )

    def traits(self, cluster: int) -> list[Trait]:
        scores = self.scores[cluster]
        strongest = np.argsort(-abs(scores), kind="stable")[:TRAITS_PER_CLUSTER]
        return [
            Trait(
                self._word(cluster, feature),
                self.space.names[feature],
                self.text(self.means[cluster, feature], feature),
                self.text(self.overall[feature], feature),
                bool(scores[feature] > 0),
            )
            for feature in strongest
            if abs(scores[feature]) >= NOTABLE
        ]

    def text(self, value: float, feature: int) -> str:
        """A feature's value, with the digits that its variation makes worth reading."""
        if self.space.names[feature] in self.space.indicators:
            return f"{abs(value):.0%}"
        return number(value, self.resolutions[feature])

    def _word(self, cluster: int, feature: int) -> str:
        score, mean = self.scores[cluster, feature], self.means[cluster, feature]
        if self.space.names[feature] in self.space.indicators:
            if score > 0:
                return "mostly" if mean > 0.5 else "more often"
            return "rarely" if mean < 0.1 else "less often"
        degree = "very " if abs(score) >= 1.5 else "" if abs(score) >= 0.6 else "slightly "
        return degree + ("high" if score > 0 else "low")


def describe(digest: Digest, space: Space) -> list[str]:
    """One phrase for each of the model's clusters, such as "high height, low waist"."""
    contrast = Contrast.of(digest, space)
    return [
        ", ".join(f"{trait.word} {trait.feature}" for trait in contrast.traits(cluster))
        or (AVERAGE if digest.sizes[cluster] else "no rows")
        for cluster in range(len(digest.sizes))
    ]


def number(value: float, resolution: float = 0) -> str:
    """Write `value` down to the second digit of `resolution`, or to its own third."""
    last_digit = max(resolution / 10, abs(value) / 1e7) if resolution else abs(value) / 100
    if last_digit < 1e-6 or abs(value) >= 1e10:
        return f"{value:.4g}"
    decimals = max(0, -math.floor(math.log10(last_digit)))
    # A year would look odd with a separator.
    return f"{value:z{',' if abs(value) >= 1e4 else ''}.{decimals}f}"
