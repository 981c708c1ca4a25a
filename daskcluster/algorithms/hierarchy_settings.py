"""What a hierarchy can be asked for."""

from dataclasses import dataclass

from daskcluster.algorithms.settings import MOST_MODEL_VALUES, require_amount, require_choice, require_count
from daskcluster.errors import InputError

METHODS = ("agglomerative", "divisive")
LINKAGES = ("ward", "single", "complete", "average")

MOST_LEAVES = 25_000
_MOST_OWN_LEAVES = 5000  # up to this many rows, the exact tree takes under a second or so
_LEAVES, _LEAVES_PER_CLUSTER = 1000, 10


@dataclass(frozen=True)
class HierarchySettings:
    """The parameters of `HierarchicalClustering`, but for the metric, which belongs to the rows."""

    n_clusters: int | None = 2
    method: str = "agglomerative"
    linkage: str = "ward"
    distance_threshold: float | None = None
    summary_size: int | str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        require_level(self.n_clusters, self.distance_threshold)
        require_choice("method", self.method, METHODS)
        require_choice("linkage", self.linkage, LINKAGES)
        require_count("seed", self.seed, least=0)
        if self.method == "divisive" and self.linkage != "ward":
            raise InputError(
                f"linkage is {self.linkage!r}, but the divisive method splits by the error, which is Ward's "
                "rule; set linkage to ward, or use the agglomerative method."
            )
        if self.summary_size != "auto":
            require_count("summary_size", self.summary_size, least=self.fewest_leaves)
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


def require_level(n_clusters: int | None, distance_threshold: float | None) -> None:
    if distance_threshold is not None:
        require_amount("distance_threshold", distance_threshold)
    elif n_clusters is None:
        raise InputError("n_clusters and distance_threshold are both None; give one, to say where to cut.")
    if n_clusters is not None:
        require_count("n_clusters", n_clusters)


def _require_leaves(name: str, size: int, n_features: int = 1) -> None:
    if size > MOST_LEAVES or size * n_features > MOST_MODEL_VALUES:
        raise InputError(
            f"{name} asks for a tree of {size:,} leaves, which would need about "
            f"{8 * size * (size + 12 * n_features) / 1e9:,.1f} GB. The limits are {MOST_LEAVES:,} leaves and "
            f"{MOST_MODEL_VALUES:,} values in them; ask for fewer."
        )
