"""What sets each cluster apart from the whole, in figures and in words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from daskcluster.engine.inputs.sparse import columns_in_use
from daskcluster.profiles.digest import Digest
from daskcluster.profiles.matrices import Matrix, is_sparse, slabs, to_dense
from daskcluster.profiles.space import Space
from daskcluster.profiles.topics import Topics
from daskcluster.wording import number

NOTABLE = 0.3  # In standard deviations of all rows.
TRAITS_PER_CLUSTER = 3
TERMS_PER_PHRASE = 6


@dataclass(frozen=True)
class Trait:
    word: str
    feature: str
    value: str
    overall: str
    above: bool


@dataclass(frozen=True, eq=False)
class Contrast:
    """The clusters' means beside those of all rows. Of sparse rows, it has only the features in use."""

    space: Space
    scaled: Matrix  # The clusters' means, and next that of all rows, as scaled features.
    middle: np.ndarray
    has_weight: np.ndarray
    per_deviation: np.ndarray  # 1 / each feature's standard deviation, or 0 if it is constant or not told.
    resolutions: np.ndarray  # How much each feature varies within a cluster, or if not at all, overall.
    separation: np.ndarray  # The part of each feature's variance that lies between clusters.
    explained: float  # The same for all scaled features together.
    topics: Topics | None

    @classmethod
    def of(cls, digest: Digest, space: Space, topics: Topics | None = None) -> "Contrast":
        shares, means = digest.weight_shares, digest.means
        within, mean_squares = digest.moments.within, digest.moments.mean_squares
        if is_sparse(means):
            in_use = (mean_squares > 0) | ~space.keeps_zero
            in_use[columns_in_use(means)] = True
            (used,) = np.nonzero(in_use if in_use.any() else np.arange(len(in_use)) == 0)
            space, means, within, mean_squares = (
                space.only(used),
                means[:, used],
                within[used],
                mean_squares[used],
            )
        middle = shares @ means
        between = np.sum([shares[rows] @ np.square(slab - middle) for rows, slab in slabs(means)], axis=0)
        total = between + within
        # A constant feature still shows rounding: of its values, and of their offsets from the centers.
        varies = np.sqrt(total) > 1e-12 * abs(middle) + 1e-5 * np.sqrt(mean_squares)
        divisor = np.where(varies, total, np.inf)
        # A place on the globe is told as a whole, not by its three features.
        told = ~space.of_kind("latitude", "longitude", "depth")
        return cls(
            space,
            means,
            middle,
            digest.weights > 0,
            told / np.sqrt(divisor),
            np.sqrt(np.where(within > 0, within, total) * varies) * space.slopes(middle),
            between / divisor * told,
            float(between[varies].sum() / (total[varies].sum() or 1)),
            topics,
        )

    @cached_property
    def overall(self) -> np.ndarray:
        """In the input's units. A compressed feature's true mean follows its few largest values, so this
        and `means` give its typical value."""
        return self.space.to_input(self.middle)

    def means(self, clusters: np.ndarray, features: np.ndarray) -> np.ndarray:
        return to_dense(self.space.to_input(self.scaled[clusters])[:, features])

    def scores(self, clusters: np.ndarray, features: np.ndarray) -> np.ndarray:
        """How far the means lie from that of all rows, in standard deviations of all rows."""
        offsets = to_dense(self.scaled[clusters][:, features]) - self.middle[features]
        return offsets * self.per_deviation[features] * self.has_weight[clusters, None]

    @cached_property
    def nameable(self) -> np.ndarray:
        """The features that are worth naming one by one: not those for which the topics speak."""
        if self.topics is None:
            return np.arange(len(self.space.names))
        is_embedding = not self.space.of_kind("term", "vector").any()  # in separate columns
        return np.flatnonzero(~self.space.of_kind("term", "number" if is_embedding else "vector"))

    @cached_property
    def _strongest(self) -> list[list[tuple[int, float, float]]]:
        """Per cluster, its notable features with their scores and means."""
        features, found = self.nameable, list[list[tuple[int, float, float]]]()
        space = self.space.only(features)
        means = self.scaled if space is self.space else self.scaled[:, features]
        for rows, slab in slabs(means):
            scores = (
                (slab - self.middle[features]) * self.per_deviation[features] * self.has_weight[rows, None]
            )
            # In float32, as later digits depend on where the parts were cut.
            sizes, each = abs(scores).astype(np.float32), np.arange(len(slab))[:, None]
            best = np.empty((len(slab), min(TRAITS_PER_CLUSTER, len(features))), int)
            for rank in best.T:
                rank[:] = sizes.argmax(axis=1)
                sizes[each[:, 0], rank] = -1
            values = space.to_input(slab)[each, best]
            for own in zip(
                features[best].tolist(), scores[each, best].tolist(), values.tolist(), strict=True
            ):
                found.append([trait for trait in zip(*own, strict=True) if abs(trait[1]) >= NOTABLE])
        return found

    def traits(self, cluster: int) -> list[Trait]:
        return self._place(cluster) + [
            Trait(
                self._word(feature, score, mean),
                self.space.names[feature],
                self.text(mean, feature),
                self.text(self.overall[feature], feature),
                score > 0,
            )
            for feature, score, mean in self._strongest[cluster]
        ]

    @property
    def plain(self) -> str:
        """The words for a cluster of which nothing stands out."""
        return "no telling terms" if self.topics else "close to the average"

    def phrase(self, cluster: int) -> str:
        """Such as "high height, low waist", or "wine, grape, red". Empty if nothing stands out."""
        terms = self.topics.terms[cluster][:TERMS_PER_PHRASE] if self.topics else []
        traits = [f"{self._word(*trait)} {self.space.names[trait[0]]}" for trait in self._strongest[cluster]]
        return ", ".join([*terms, *(f"{each.word} {each.feature}" for each in self._place(cluster)), *traits])

    def text(self, value: float, feature: int) -> str:
        """A feature's value, with the digits that its variation makes worth reading."""
        if self.space.kinds[feature] in ("category", "flag"):
            return f"{abs(value):.0%}"
        return number(value, self.resolutions.item(feature))

    @cached_property
    def _places(self) -> np.ndarray | None:
        """Each cluster's latitude and longitude, if those are features."""
        (features,) = np.nonzero(self.space.of_kind("latitude", "longitude"))
        return self.means(np.arange(len(self.has_weight)), features[:2]) if len(features) else None

    def _place(self, cluster: int) -> list[Trait]:
        if self._places is None:
            return []
        north, east = self._places[cluster]
        place = f"{abs(north):.2f}°{'N' if north >= 0 else 'S'} {abs(east):.2f}°{'E' if east >= 0 else 'W'}"
        return [Trait("around", place, "", "", False)]

    def _word(self, feature: int, score: float, mean: float) -> str:
        if self.space.kinds[feature] in ("category", "flag"):
            if score > 0:
                return "mostly" if mean > 0.5 else "more often"
            return "rarely" if mean < 0.1 else "less often"
        degree = "very " if abs(score) >= 1.5 else "" if abs(score) >= 0.6 else "slightly "
        return degree + ("high" if score > 0 else "low")


def describe(contrast: Contrast, sizes: np.ndarray) -> list[str]:
    """One phrase for each of the model's clusters."""
    return [
        contrast.phrase(cluster) or (contrast.plain if size else "no rows")
        for cluster, size in enumerate(sizes)
    ]
