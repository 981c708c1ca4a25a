"""What a fit can be asked for, checked before any work starts."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from daskcluster.errors import InputError
from daskcluster.plural import counted

ALGORITHMS = ("auto", "lloyd", "macqueen", "hartigan-wong")
INITS = ("auto", "k-means++", "k-means||", "random", "first", "random-partition")
EMPTY_POLICIES = ("relocate", "drop")

MOST_CLUSTERS = 1_000_000
MOST_MODEL_VALUES = 2**27
HUGE_VALUES = 2**27  # more may not fit in memory, which makes every pass costly
FINE_TOLERANCE, COARSE_TOLERANCE = 1e-4, 1e-3  # for cheap rounds and for costly ones
_SAMPLE_BYTES = 2**26


@dataclass(frozen=True)
class KMeansSettings:
    """The parameters of `KMeans`, but for the metric, which belongs to the rows."""

    n_clusters: int = 8
    algorithm: str = "auto"
    init: Any = "auto"
    n_init: int | str = "auto"
    max_iter: int = 300
    tol: float | str = "auto"
    max_time: float | None = None
    empty: str = "relocate"
    sample_size: int | str = "auto"
    seed: int = 0

    def __post_init__(self) -> None:
        require_count("n_clusters", self.n_clusters)
        require_count("max_iter", self.max_iter)
        require_count("seed", self.seed, least=0)
        require_choice("algorithm", self.algorithm, ALGORITHMS)
        require_choice("empty", self.empty, EMPTY_POLICIES)
        if isinstance(self.init, str) or not hasattr(self.init, "__len__"):
            require_choice("init", self.init, INITS)
        if self.n_init != "auto":
            require_count("n_init", self.n_init)
        if self.sample_size != "auto":
            require_count("sample_size", self.sample_size, least=self.n_clusters)
        if self.tol != "auto":
            require_amount("tol", self.tol)
        if self.max_time is not None:
            require_amount("max_time", self.max_time)

    def most_gathered(self, n_features: int, itemsize: int = 8) -> int:
        if isinstance(self.sample_size, str):
            return max(min(2**20, _SAMPLE_BYTES // (n_features * itemsize)), 32 * self.n_clusters, 2**12)
        return self.sample_size

    def tolerance(self, automatic: float) -> float:
        return automatic if isinstance(self.tol, str) else self.tol


@dataclass(frozen=True)
class Deadline:
    """The moment at which `max_time` runs out."""

    seconds: float | None = None
    start: float = field(default_factory=time.monotonic)

    @property
    def passed(self) -> bool:
        return self.seconds is not None and time.monotonic() - self.start >= self.seconds


def require_room(n_clusters: int, n_rows: int, n_features: int) -> None:
    """Refuse a number of clusters that the data cannot fill, or that is past the limits."""
    if n_clusters > MOST_CLUSTERS or n_clusters * n_features > MOST_MODEL_VALUES:
        raise InputError(
            f"n_clusters is {n_clusters:,}, which with {n_features:,} features would need about "
            f"{n_clusters * (n_features * 100 + 200) / 1e9:,.1f} GB in every task. The limits are "
            f"{MOST_CLUSTERS:,} clusters and {MOST_MODEL_VALUES:,} values in the centers; ask for fewer."
        )
    if n_clusters > n_rows:
        raise InputError(
            f"n_clusters is {n_clusters} but the input has {counted(n_rows, 'row')} (n_samples={n_rows}); "
            f"ask for {n_rows} or fewer."
        )


def require_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; give a whole number, {least} or more.")


def require_amount(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise InputError(f"{name} is {value!r}; give a number, 0 or more.")


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose one of {', '.join(choices)}.")
