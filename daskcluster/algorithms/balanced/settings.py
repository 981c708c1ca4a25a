"""What a balanced fit can be asked for."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, cast

from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.settings import IterativeSettings
from daskcluster.errors import InputError
from daskcluster.options.declaration import choice, option
from daskcluster.options.parsers import Parser, amount, whole
from daskcluster.wording import mention

MOST_BALANCED_CLUSTERS = 4096
FEWEST_GATHERED = 256  # rows per cluster; with fewer, a pass corrects the sizes too little
_SUM_ROUNDING = 1e-11


Balance = Literal["rows", "weight"]


def _size(least: int) -> Parser:
    """A whole number of rows, or any sum of weights."""

    def parse(value: object) -> float:
        with suppress(ValueError):
            if 0 < (size := amount(value)) < math.inf and not size.is_integer():
                return size
            return cast(int, whole(least)(f"{size:.0f}"))
        raise ValueError(f"a number, {'above 0' if least else '0 or more'}")

    return parse


@dataclass(frozen=True)
class BalancedSettings(IterativeSettings):
    LABELS_BY_POSITION = True

    size_min: float | None = option(None, _size(0), "N", "Balanced: a cluster's fewest rows, or least sum.")
    size_max: float | None = option(None, _size(1), "N", "Balanced: a cluster's most rows, or largest sum.")
    balance: Balance = choice("rows", Balance)  # what the bounds count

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
        return (fits or self.balance == "weight") and super().allows(n_clusters, n_rows)

    def as_kmeans(self) -> KMeansSettings:
        return KMeansSettings.among(vars(self))

    def bounds(self, n_rows: int) -> tuple[int, int]:
        """The fewest and the most rows in a cluster."""
        k = self.n_clusters
        for name, size in ("size_min", self.size_min), ("size_max", self.size_max):
            if size and size % 1:
                raise InputError(f"{mention(name)} is {size}, but it must be a whole number of rows.")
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

    def weight_bounds(self, total: float) -> tuple[float, float]:
        """The least and the largest sum of weights in a cluster."""
        k, even = self.n_clusters, total / self.n_clusters
        if self.size_min is None and self.size_max is None:
            return even, even
        least, most = self.size_min or 0, min(self.size_max or total, total)
        if least > even * (1 + _SUM_ROUNDING) or most < even * (1 - _SUM_ROUNDING):
            name, size, side = ("size_min", least, "less") if least > even else ("size_max", most, "more")
            raise InputError(
                f"{mention(name)} is {size:,.12g}, but {k:,} clusters share a sum of {total:,.12g}; set it "
                f"to {even:,.12g} or {side}, or ask for another number of clusters."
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
