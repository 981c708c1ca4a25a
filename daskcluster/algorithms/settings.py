"""The settings that methods share, and the limits of any fit."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal, get_args

from daskcluster.errors import InputError
from daskcluster.options.declaration import Options, option
from daskcluster.options.parsers import amount, one_of, or_auto, whole
from daskcluster.wording import counted, mention

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Auto = Literal["auto"]
Seeding = Literal["auto", "k-means++", "k-means||", "random", "first", "random-partition"]

MOST_CLUSTERS = 1_000_000
MOST_MODEL_VALUES = 2**27
HUGE_VALUES = 2**27  # more may not fit in memory, which makes every pass costly
FINE_TOLERANCE, COARSE_TOLERANCE = 1e-4, 1e-3  # for cheap rounds and for costly ones
_SAMPLE_BYTES = 2**26


@dataclass(frozen=True)
class Settings(Options):
    """What every method is given. The metric is not among it, as that belongs to the rows."""

    HEADING = "Parameters of the algorithms"
    # Whether a fitted row's label can depend on its position, so that the rows must keep their order.
    LABELS_BY_POSITION: ClassVar[bool] = False

    n_clusters: int = option(8, whole(1))
    seed: int = option(0, whole(0), "N", "The seed of every random choice.")

    def require_metric(self, metric: str) -> None:
        """Refuse a metric that the method, so set, is not defined for."""

    def allows(self, n_clusters: int, n_rows: int) -> bool:
        """Whether a choice of k may fall on this number of clusters."""
        return n_clusters < n_rows  # with as many clusters as rows, every criterion is perfect or undefined


def _seeding_or_centers(value: object) -> object:
    is_array = hasattr(value, "__len__") and not isinstance(value, str)
    return value if is_array else one_of(get_args(Seeding))(value)


@dataclass(frozen=True)
class IterativeSettings(Settings):
    """Of a method that improves its centers round by round."""

    init: "Seeding | ArrayLike" = option(
        "auto", _seeding_or_centers, "WORD", f"The seeding. [{', '.join(get_args(Seeding))}]"
    )
    n_init: int | Auto = option("auto", or_auto(whole(1)), "N", "Restarts; the lowest error wins.")
    max_iter: int = option(300, whole(1), "N", "The most rounds.")
    tol: float | Auto = option("auto", or_auto(amount), "X", "Stop at a smaller relative gain.")
    max_time: float | None = option(None, amount, "SECONDS", "Stop iterating after this long.")
    sample_size: int | Auto = option(
        "auto", or_auto(whole(1)), "N", "The most rows gathered into one process."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sample_size != "auto" and self.sample_size < self.n_clusters:
            raise InputError(
                f"{mention('sample_size')} is {self.sample_size}, but it must be {self.n_clusters} or more: "
                "one row for each cluster."
            )

    def most_gathered(self, n_features: int, itemsize: int = 8) -> int:
        if self.sample_size == "auto":
            return max(min(2**20, _SAMPLE_BYTES // (n_features * itemsize)), 32 * self.n_clusters, 2**12)
        return self.sample_size

    def tolerance(self, automatic: float) -> float:
        return automatic if self.tol == "auto" else self.tol


@dataclass(frozen=True)
class Deadline:
    """The moment at which `max_time` runs out."""

    seconds: float | None = None
    start: float = field(default_factory=time.monotonic)

    @property
    def passed(self) -> bool:
        return self.seconds is not None and time.monotonic() - self.start >= self.seconds


def require_room(n_clusters: int, n_rows: int, n_features: int, width: str | None = None) -> None:
    """Refuse a number of clusters that the data cannot fill, or that is past the limits.

    `width` is the message's term for the features.
    """
    if n_clusters > MOST_CLUSTERS or n_clusters * n_features > MOST_MODEL_VALUES:
        raise InputError(
            f"{mention('n_clusters')} is {n_clusters:,}, which with {width or f'{n_features:,} features'} "
            "would need about "
            f"{n_clusters * (n_features * 100 + 200) / 1e9:,.1f} GB in every task. The limits are "
            f"{MOST_CLUSTERS:,} clusters and {MOST_MODEL_VALUES:,} values in the centers; ask for fewer."
        )
    if n_clusters > n_rows:
        raise InputError(
            f"{mention('n_clusters')} is {n_clusters} but the input has {counted(n_rows, 'row')} "
            f"(n_samples={n_rows}); ask for {n_rows} or fewer."
        )
