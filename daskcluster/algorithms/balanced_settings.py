"""What a balanced fit can be asked for."""

from dataclasses import dataclass, fields
from typing import Any

from daskcluster.algorithms.settings import KMeansSettings, require_count
from daskcluster.errors import InputError

MOST_BALANCED_CLUSTERS = 4096
FEWEST_GATHERED = 256  # rows per cluster; with fewer, a pass corrects the sizes too little


@dataclass(frozen=True)
class BalancedSettings:
    """The parameters of `BalancedKMeans`, but for the metric, which belongs to the rows."""

    n_clusters: int = 8
    size_min: int | None = None
    size_max: int | None = None
    init: Any = "auto"
    n_init: int | str = "auto"
    max_iter: int = 300
    tol: float | str = "auto"
    max_time: float | None = None
    sample_size: int | str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        k = self.as_kmeans().n_clusters
        if k > MOST_BALANCED_CLUSTERS:
            raise InputError(
                f"n_clusters is {k:,}, above the limit of {MOST_BALANCED_CLUSTERS:,} for balanced clusters: "
                f"the moves between them would need {32 * k * k / 1e9:,.1f} GB. Ask for fewer."
            )
        if self.size_min is not None:
            require_count("size_min", self.size_min, least=0)
        if self.size_max is not None:
            require_count("size_max", self.size_max, least=max(self.size_min or 1, 1))

    def as_kmeans(self) -> KMeansSettings:
        names = [field.name for field in fields(self) if not field.name.startswith("size_")]
        return KMeansSettings(**{name: getattr(self, name) for name in names})

    def bounds(self, n_rows: int) -> tuple[int, int]:
        """The fewest and the most rows in a cluster."""
        k = self.n_clusters
        low, high = n_rows // k, -(-n_rows // k)
        if self.size_min is None and self.size_max is None:
            return low, high
        least, most = max(int(self.size_min or 1), 1), min(int(self.size_max or n_rows), n_rows)
        if least > low:
            raise InputError(
                f"size_min is {least:,}, so {k:,} clusters need {k * least:,} rows, but the input has "
                f"{n_rows:,}; set size_min to {low:,} or less, or ask for fewer clusters."
            )
        if most < high:
            raise InputError(
                f"size_max is {most:,}, so {k:,} clusters hold {k * most:,} rows, but the input has "
                f"{n_rows:,}; set size_max to {high:,} or more, or ask for more clusters."
            )
        return least, most

    def most_gathered(self, n_rows: int, n_features: int) -> int:
        needed = min(FEWEST_GATHERED * self.n_clusters, n_rows)
        allowed = self.as_kmeans().most_gathered(n_features)
        if allowed < needed and self.sample_size != "auto":
            raise InputError(
                f"sample_size is {allowed:,}, too few rows to balance {self.n_clusters:,} clusters with; "
                f"set it to {needed:,} or more."
            )
        return max(allowed, needed)
