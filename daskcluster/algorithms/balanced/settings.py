"""What a balanced fit can be asked for."""

from dataclasses import dataclass

from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.settings import IterativeSettings
from daskcluster.errors import InputError
from daskcluster.options.declaration import option
from daskcluster.options.parsers import whole
from daskcluster.wording import mention

MOST_BALANCED_CLUSTERS = 4096
FEWEST_GATHERED = 256  # rows per cluster; with fewer, a pass corrects the sizes too little


@dataclass(frozen=True)
class BalancedSettings(IterativeSettings):
    LABELS_BY_POSITION = True

    size_min: int | None = option(None, whole(0), "N", "Balanced: the fewest rows in a cluster.")
    size_max: int | None = option(None, whole(1), "N", "Balanced: the most rows in a cluster.")

    def __post_init__(self) -> None:
        super().__post_init__()
        k = self.n_clusters
        if k > MOST_BALANCED_CLUSTERS:
            raise InputError(
                f"n_clusters is {k:,}, above the limit of {MOST_BALANCED_CLUSTERS:,} for balanced clusters: "
                f"the moves between them would need {32 * k * k / 1e9:,.1f} GB. Ask for fewer."
            )
        if self.size_max is not None and self.size_max < (self.size_min or 0):
            raise InputError(
                f"{mention('size_max')} is {self.size_max}, but it must be {self.size_min} or more, which is "
                f"{mention('size_min')}."
            )

    def allows(self, n_clusters: int, n_rows: int) -> bool:
        fits = n_clusters * (self.size_min or 1) <= n_rows <= n_clusters * (self.size_max or n_rows)
        return fits and super().allows(n_clusters, n_rows)

    def as_kmeans(self) -> KMeansSettings:
        return KMeansSettings.among(vars(self))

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

    def most_gathered_of(self, n_rows: int, n_features: int) -> int:
        needed = min(FEWEST_GATHERED * self.n_clusters, n_rows)
        allowed = self.most_gathered(n_features)
        if allowed < needed and self.sample_size != "auto":
            raise InputError(
                f"sample_size is {allowed:,}, too few rows to balance {self.n_clusters:,} clusters with; "
                f"set it to {needed:,} or more."
            )
        return max(allowed, needed)
