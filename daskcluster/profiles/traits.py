"""What sets each cluster apart from the whole, in figures and in words."""

from dataclasses import dataclass

import numpy as np

from daskcluster.profiles.digest import Digest
from daskcluster.profiles.space import Space
from daskcluster.wording import number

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
        # A place on the globe is told as a whole, not by its three features.
        told = ~np.isin(space.kinds, ("latitude", "longitude", "depth"))
        # A compressed feature's true mean follows its few largest values, so this is its typical value.
        in_units = space.to_input(np.vstack([means, overall]))
        return cls(
            space,
            in_units[:-1],
            in_units[-1],
            np.sqrt(np.where(within > 0, within, total) * varies) * space.slopes(overall),
            offsets / np.sqrt(divisor) * (digest.weights > 0)[:, None] * told,
            between / divisor * told,
            float(between[varies].sum() / (total[varies].sum() or 1)),
        )

    def traits(self, cluster: int) -> list[Trait]:
        scores = self.scores[cluster]
        strongest = np.argsort(-abs(scores), kind="stable")[:TRAITS_PER_CLUSTER]
        return self._place(cluster) + [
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
        if self.space.kinds[feature] in ("category", "flag"):
            return f"{abs(value):.0%}"
        return number(value, self.resolutions[feature])

    def _place(self, cluster: int) -> list[Trait]:
        kinds = self.space.kinds
        if "latitude" not in kinds:
            return []
        north, east = (self.means[cluster, kinds.index(kind)] for kind in ("latitude", "longitude"))
        place = f"{abs(north):.2f}°{'N' if north >= 0 else 'S'} {abs(east):.2f}°{'E' if east >= 0 else 'W'}"
        return [Trait("around", place, "", "", False)]

    def _word(self, cluster: int, feature: int) -> str:
        score, mean = self.scores[cluster, feature], self.means[cluster, feature]
        if self.space.kinds[feature] in ("category", "flag"):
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
