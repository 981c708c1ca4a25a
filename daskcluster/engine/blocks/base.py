"""What every kind of block can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np
from dask.sizeof import sizeof

from daskcluster.engine.geometry import Geometry
from daskcluster.engine.ranges import equal_ranges
from daskcluster.engine.shared import built_once
from daskcluster.kernels.draws import uniforms
from daskcluster.kernels.macqueen import Stream
from daskcluster.kernels.panel import Panel, as_panel
from daskcluster.kernels.sieve import Sieve
from daskcluster.kernels.sparse import Postings
from daskcluster.kernels.sparse_moves import ScaledStream
from daskcluster.kernels.sums import Sums
from daskcluster.kernels.transport import Costs

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CACHE_BYTES_PER_ROW = 8
MOST_ROWS = 2**18  # a task's temporary arrays are as long as its block

Selection = np.ndarray | slice
ALL = slice(None)
Running = Stream | ScaledStream  # MacQueen's stream, as dense or as sparse rows leave it


@dataclass(frozen=True, eq=False)
class CenterIndex:
    """Centers to search more than once. A center's price is added to the squared distances to it."""

    centers: np.ndarray
    prices: np.ndarray | None = None

    def __reduce__(self) -> tuple[object, ...]:
        """Without the prepared forms, which suit one kind of processor alone."""
        return type(self), (self.centers, self.prices)

    @built_once
    def panel(self) -> Panel:
        return as_panel(self._dense(), self.prices)

    @built_once
    def sieve(self) -> Sieve:
        """In bytes. It knows no prices."""
        return Sieve.of(self._dense(), in_bytes=True)

    def _dense(self) -> np.ndarray:
        return self.centers if isinstance(self.centers, np.ndarray) else self.centers.toarray()

    @built_once
    def compressed(self) -> "csr_array":
        from daskcluster.engine.blocks.sparse import compressed

        return compressed(self.centers)

    @built_once
    def postings(self) -> Postings:
        from daskcluster.engine.blocks.sparse import postings_of

        return postings_of(self.compressed)


class Assignment(Protocol):
    """A block's rows at their nearest centers, kept up to date from one round of Lloyd to the next."""

    labels: np.ndarray

    def follow(self, index: CenterIndex) -> None:
        """Give each row its nearest center."""

    def sums(self, anchors: np.ndarray, keep: bool) -> Sums:
        """`Block.sums` for the labels. With `keep`, it may hold on to them, to speed up the next."""


class Transfers(Protocol):
    """A block's rows in clusters between which Hartigan's rule moves them."""

    labels: np.ndarray

    @property
    def means(self) -> np.ndarray: ...

    def sweep(self) -> int:
        """Give every row a turn. Returns 0 if none could gain."""

    def renew(self, sums: Sums, anchors: np.ndarray) -> bool:
        """Replace the running means, which gather rounding, by exact ones. Returns whether that mattered."""


@dataclass
class Block(ABC):
    """Runs of consecutive rows, and where in the whole data set each run starts.

    Operations see the rows as the geometry has them, and `squares` always means squared Euclidean distances.
    Centers are dense, but a sparse block also takes sparse ones.

    `cache` may hold anything that speeds up the next task and changes no result. It lives and dies with
    the block, so it needs no clean-up. Tasks `pop` an entry while they work on it, as one may run twice.
    """

    values: np.ndarray
    weights: np.ndarray | None
    geometry: Geometry
    starts: np.ndarray
    lengths: np.ndarray
    cache: dict[object, Assignment] = field(init=False, default_factory=dict)

    def __len__(self) -> int:
        return int(self.values.shape[0])

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.values, self.weights, self.geometry, self.starts, self.lengths)

    @property
    def n_features(self) -> int:
        return self.values.shape[1]

    @property
    def n_stored(self) -> int | None:
        """The non-zeros of sparse rows."""
        return None

    @property
    def width(self) -> int:
        return row_width(len(self), self.n_features, self.n_stored)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    @property
    def zero_rows(self) -> np.ndarray:
        """The rows that the cosine metric cannot scale. They weigh nothing."""
        return np.flatnonzero(self.factors == 0)

    @cached_property
    def is_weighted(self) -> bool:
        return self.weights is not None or not self.factors.all()

    @cached_property
    def row_weights(self) -> np.ndarray:
        """What each row counts for in a fit."""
        weights = np.broadcast_to(1.0, len(self)) if self.weights is None else self.weights
        return weights if self.factors.all() else weights * (self.factors != 0)

    def positions(self, rows: np.ndarray | np.intp | None = None) -> np.ndarray:
        """Where the given rows of this block, or all of them, stand in the whole data set."""
        rows = np.arange(len(self)) if rows is None else rows
        if len(self.starts) == 1:
            return rows + self.starts[0]
        ends = np.cumsum(self.lengths)
        return rows + (self.starts - (ends - self.lengths))[np.searchsorted(ends, rows, side="right")]

    def uniforms(self, seed: int) -> np.ndarray:
        """A random number in [0, 1) for each row, which depends on the seed and its position alone."""
        return uniforms(self.positions(), seed)

    def reweighted(self, weights: np.ndarray | None) -> Self:
        return replace(self, weights=weights)

    def part(self, start: int, stop: int) -> Self:
        """Some consecutive rows of a block of one run."""
        values, weights = self.values[start:stop], None if self.weights is None else self.weights[start:stop]
        return type(self)(values, weights, self.geometry, self.starts[:1] + start, np.array(values.shape[:1]))

    def split(self, most_rows: int) -> list[Self]:
        """Equal parts of at most `most_rows` rows, or this block itself if it has several runs."""
        count = -(-len(self) // most_rows)
        if count <= 1 or len(self.starts) > 1:
            return [self]
        return [self.part(*each) for each in equal_ranges(len(self), count)]

    def assign(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest center, and the squared distance to it."""
        labels = self.nearest(centers)
        return labels, self.squares(centers, labels)

    def error(self, centers: np.ndarray) -> float:
        """The weighted sum of squared distances to the nearest centers."""
        return float((self.assign(centers)[1] * self.row_weights).sum())

    def distances(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """From each row to the center of its label, in the metric."""
        distances = self.geometry.distances(self.squares(centers, labels))
        distances[self.zero_rows] = 1
        return distances

    def all_distances(self, centers: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """From each row to every center, in the metric."""
        out = np.empty((len(self), centers.shape[0])) if out is None else out
        self._euclidean_distances(centers, out)
        self.geometry.convert(out)
        out[self.zero_rows] = 1
        return out

    def nearest(self, centers: np.ndarray | CenterIndex) -> np.ndarray:
        """Each row's nearest center. Ties go to the lowest index; a row that is not finite gets -1."""
        return self._nearest(centers if isinstance(centers, CenterIndex) else CenterIndex(centers))

    # What each kind of block implements

    @property
    @abstractmethod
    def factors(self) -> np.ndarray:
        """What scales each row to unit length (0 for a zero row); empty if the geometry scales nothing."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> np.ndarray:
        """A copy of the `values` of some rows."""

    @abstractmethod
    def scaled(self, rows: Selection = ALL) -> np.ndarray:
        """Some rows in float64, scaled by the geometry, and sparse if the block is."""

    @abstractmethod
    def points(self, rows: Selection = ALL) -> np.ndarray:
        """`scaled`, but dense: for the few rows that become a model's centers."""

    @abstractmethod
    def distinct(self, rows: np.ndarray) -> np.ndarray:
        """The places in `rows` of those that equal no earlier one, in an order of the block's choosing."""

    @abstractmethod
    def column(self, number: int) -> np.ndarray: ...

    @abstractmethod
    def magnitudes(self) -> tuple[np.ndarray, np.ndarray]:
        """Per column, the largest absolute value (infinite if any is not finite) and the smallest above 0."""

    @abstractmethod
    def _nearest(self, index: CenterIndex) -> np.ndarray: ...

    @abstractmethod
    def _euclidean_distances(self, centers: np.ndarray, out: np.ndarray) -> None: ...

    @abstractmethod
    def two_nearest(
        self, centers: np.ndarray, prices: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`assign`, and an estimate of the squared distance plus price (above the lowest) of the second."""

    @abstractmethod
    def squares(self, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The squared distance from each row to the center of its label."""

    @abstractmethod
    def sums(self, labels: np.ndarray, anchors: np.ndarray, grid: np.ndarray) -> Sums:
        """The exact sums of each cluster's rows, and of their squared distances to its anchor."""

    @abstractmethod
    def best_seed(self, rows: np.ndarray, squares: np.ndarray) -> tuple[int, np.ndarray]:
        """Which of up to 8 rows, as a further center, lowers `squares` most; and the lowered squares."""

    @abstractmethod
    def assignment(self, n_clusters: int, grid: np.ndarray) -> Assignment: ...

    @abstractmethod
    def transfers(self, labels: np.ndarray, sums: Sums, anchors: np.ndarray) -> Transfers:
        """`sums` are those of the whole clusters, which may hold more rows than this block's."""

    @abstractmethod
    def absorb(self, stream: Running, half_life: float) -> Running:
        """MacQueen's stream after these rows."""

    @abstractmethod
    def costs(self, centers: np.ndarray, tilts: np.ndarray) -> Costs:
        """What each row costs each cluster, for the transport solver."""


def row_width(n_rows: int, n_features: int, n_stored: int | None) -> int:
    """How many values a row costs as much as, in memory and in time. A sparse value has an index too."""
    return n_features if n_stored is None else 2 * n_stored // max(n_rows, 1) + 1


@sizeof.register(Block)
def _block_bytes(block: Block) -> int:
    per_row = CACHE_BYTES_PER_ROW + 8 * block.geometry.unit_length + 8 * (block.weights is not None)
    return block.nbytes + len(block) * per_row
