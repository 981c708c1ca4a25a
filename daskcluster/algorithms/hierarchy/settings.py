"""What a hierarchy can be asked for."""

from dataclasses import dataclass
from typing import Literal

from daskcluster.algorithms.settings import MOST_MODEL_VALUES, Auto, Settings
from daskcluster.errors import InputError
from daskcluster.options.declaration import choice, option
from daskcluster.options.parsers import amount, or_auto, whole
from daskcluster.wording import mention

Direction = Literal["agglomerative", "divisive"]
Linkage = Literal["ward", "single", "complete", "average"]

MOST_LEAVES = 25_000
_MOST_OWN_LEAVES = 5000  # up to this many rows, the exact tree takes under a second or so
_LEAVES, _LEAVES_PER_CLUSTER = 1000, 10


@dataclass(frozen=True)
class HierarchySettings(Settings):
    n_clusters: int | None = option(2, whole(1))  # type: ignore[assignment]
    method: Direction = choice("agglomerative", Direction)
    linkage: Linkage = choice("ward", Linkage, "Agglomerative: the distance between clusters.")
    distance_threshold: float | None = option(None, amount, "X", "Trees: cut at this height, not at K.")
    summary_size: int | Auto = option("auto", or_auto(whole(1)), "N", "Trees: the number of leaves.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_clusters is None and self.distance_threshold is None:
            raise InputError(
                "n_clusters and distance_threshold are both None; give one, to say where to cut."
            )
        if self.method == "divisive" and self.linkage != "ward":
            raise InputError(
                f"linkage is {self.linkage!r}, but the divisive method splits by the error, which is Ward's "
                "rule; set linkage to ward, or use the agglomerative method."
            )
        if self.summary_size != "auto" and self.summary_size < self.fewest_leaves:
            raise InputError(
                f"{mention('summary_size')} is {self.summary_size}, but it must be {self.fewest_leaves} or "
                "more: one leaf for each cluster."
            )
        _require_leaves("n_clusters", self.fewest_leaves)

    @property
    def fewest_leaves(self) -> int:
        return self.n_clusters if self.distance_threshold is None and self.n_clusters else 1

    def n_leaves(self, n_rows: int, n_features: int) -> int:
        """The size of the summary."""
        if not isinstance(self.summary_size, str):
            size = min(self.summary_size, n_rows)
            _require_leaves("summary_size", size, n_features)
            return size
        room = min(MOST_LEAVES, MOST_MODEL_VALUES // n_features)
        size = min(max(_LEAVES, _LEAVES_PER_CLUSTER * self.fewest_leaves), room)
        return n_rows if n_rows <= max(size, min(_MOST_OWN_LEAVES, room)) else size

    def require_metric(self, metric: str) -> None:
        if metric == "cosine" and (self.method, self.linkage) == ("agglomerative", "ward"):
            raise InputError(
                "metric is 'cosine', but Ward's linkage is defined for Euclidean distances; set linkage to "
                "average, complete or single."
            )


def _require_leaves(name: str, size: int, n_features: int = 1) -> None:
    if size > MOST_LEAVES or size * n_features > MOST_MODEL_VALUES:
        raise InputError(
            f"{mention(name)} asks for a tree of {size:,} leaves, which would need about "
            f"{8 * size * (size + 12 * n_features) / 1e9:,.1f} GB. The limits are {MOST_LEAVES:,} leaves and "
            f"{MOST_MODEL_VALUES:,} values in them; ask for fewer."
        )
