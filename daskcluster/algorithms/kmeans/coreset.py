"""Samples that miss nothing which matters to the error: not even a dozen far rows among millions.

A row's importance is its share of the weight, plus its share of the error around some rough centers, plus
its share of its own cluster (sensitivity sampling: Bachem, Lucic and Krause, 2018).
"""

from typing import NamedTuple

import numpy as np

from daskcluster.engine.block import Block
from daskcluster.engine.gather import Drawn, draw
from daskcluster.engine.threads import in_parallel, n_threads
from daskcluster.kernels.nearest import distances_to, nearest
from daskcluster.kernels.panel import as_panel

_TRIMMED = 0.998
_FAR = 8  # a row is far if its error makes it this many times as important


def assign(block: Block, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest center, and the squared distance to it."""
    labels = nearest(block.data, as_panel(centers))
    return labels, distances_to(block.data, centers, labels)


def assign_on_threads(sample: Block, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`assign` for a gathered sample; a task has only its own thread."""
    parts = sample.split(max(-(-len(sample) // n_threads()), 2**21 // centers.size, 1))
    labels, squares = zip(*in_parallel(lambda part: assign(part, centers), parts), strict=True)
    return np.concatenate(labels), np.concatenate(squares)


def error_of(block: Block, centers: np.ndarray) -> float:
    return float((assign(block, centers)[1] * block.row_weights).sum())


class Coreset(NamedTuple):
    """Far rows are drawn apart, so that they cannot crowd out the others however many there are."""

    ordinary: Drawn
    far: Drawn

    @property
    def block(self) -> Block:
        parts = [drawn.block for drawn in self]
        weights = np.concatenate([part.row_weights for part in parts])
        return Block.of(np.concatenate([part.values for part in parts]), weights, self.far.cosine)


class Importance(NamedTuple):
    """What makes the importance of a row, per unit of its weight. Over all rows it adds up to about 1."""

    per_cluster: np.ndarray
    per_square: float

    @classmethod
    def estimate(cls, sample: Block, labels: np.ndarray, squares: np.ndarray, k: int) -> "Importance":
        weights = sample.row_weights
        cluster_weights = np.maximum(np.bincount(labels, weights, k), weights.min())
        # The worst rows stay out of the total, lest one huge value hide every lesser outlier.
        limit = np.quantile(squares, _TRIMMED, weights=weights, method="inverted_cdf")
        error = (weights * squares)[squares < limit].sum()
        return cls(0.6 / weights.sum() + 0.1 / (k * cluster_weights), 0.3 / max(error, 1e-200))

    def of(self, block: Block, labels: np.ndarray, squares: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.minimum(self.per_cluster[labels] + self.per_square * squares, 1e240) * block.row_weights

    def draw(self, block: Block, labels: np.ndarray, squares: np.ndarray, size: int, seed: int) -> Coreset:
        chances, n_far = size * self.of(block, labels, squares), max(size // 4, 1)
        far = squares > (_FAR / self.per_square * self.per_cluster)[labels]
        return Coreset(
            draw(block, np.where(far, 0, 0.65 * chances), max(size - n_far, 1), seed),
            draw(block, np.where(far, chances, 0), n_far, seed),
        )


def draw_important(
    block: Block, centers: np.ndarray, importance: Importance, size: int, seed: int
) -> Coreset:
    return importance.draw(block, *assign(block, centers), size, seed)


def spread_out(
    sample: Block, importances: np.ndarray, batch: int, random: np.random.Generator
) -> tuple[Block, np.ndarray]:
    """A random order of the rows in which important ones recur in every batch, and weights to match."""
    wanted = importances * len(sample) / 3
    most = min(3 * len(sample) // batch, 2 * len(sample) // max(int(np.count_nonzero(wanted >= 2)), 1))
    copies = np.clip(wanted, 1, max(most, 1)).astype(np.int64)
    order = random.permutation(np.repeat(np.arange(len(sample)), copies))
    return Block.of(sample.values, sample.row_weights / copies, sample.cosine), order
