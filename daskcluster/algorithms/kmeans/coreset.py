"""Samples that favour the rows which matter to the error, such as a dozen far ones among millions.

A row's importance is its share of the weight, plus its share of the error around some rough centers, plus
its share of its own cluster (sensitivity sampling: Bachem, Lucic and Krause, 2018).
"""

from typing import NamedTuple

import numpy as np

from daskcluster.engine.blocks import Block, as_block, stack
from daskcluster.engine.gather import Drawn, draw
from daskcluster.engine.threads import in_parallel, n_threads

# How a row's importance is made up: its share of the weight, of its own cluster, and of the error
_BY_WEIGHT, _BY_CLUSTER, _BY_ERROR = 0.6, 0.1, 0.3
_ERROR_QUANTILE = 0.998  # rows beyond it stay out of the total error, or one huge value would hide the rest
_FAR_SHARE, _ORDINARY_SHARE = 0.25, 0.65  # of a draw: the room for far rows, and the aim for the others
_FAR = 8  # a row is far if its error makes it this many times as important


def assign_on_threads(sample: Block, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Block.assign` on all threads, for a gathered sample."""
    parts = sample.split(max(-(-len(sample) // n_threads()), 2**21 // max(centers.size, 1), 1))
    labels, squares = zip(*in_parallel(lambda part: part.assign(centers), parts), strict=True)
    return np.concatenate(labels), np.concatenate(squares)


class Coreset(NamedTuple):
    """Far rows are drawn apart, so that they cannot crowd out the others however many there are."""

    ordinary: Drawn
    far: Drawn

    @property
    def block(self) -> Block:
        parts = [drawn.block for drawn in self]
        weights = np.concatenate([part.row_weights for part in parts])
        return as_block(stack([part.values for part in parts]), weights, self.far.geometry)


class Importance(NamedTuple):
    """What makes the importance of a row, per unit of its weight. Over all rows it adds up to about 1."""

    per_cluster: np.ndarray
    per_square: float

    @classmethod
    def estimate(cls, sample: Block, labels: np.ndarray, squares: np.ndarray, k: int) -> "Importance":
        weights = sample.row_weights
        cluster_weights = np.maximum(np.bincount(labels, weights, k), weights.min())
        uneven = weights if weights.min() < weights.max() else None  # weights make NumPy sort all rows
        limit = np.quantile(squares, _ERROR_QUANTILE, weights=uneven, method="inverted_cdf")
        error = (weights * squares)[squares < limit].sum()
        return cls(
            _BY_WEIGHT / weights.sum() + _BY_CLUSTER / (k * cluster_weights), _BY_ERROR / max(error, 1e-200)
        )

    def of(self, block: Block, labels: np.ndarray, squares: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.minimum(self.per_cluster[labels] + self.per_square * squares, 1e240) * block.row_weights

    def draw(self, block: Block, labels: np.ndarray, squares: np.ndarray, size: int, seed: int) -> Coreset:
        chances, n_far = size * self.of(block, labels, squares), max(int(_FAR_SHARE * size), 1)
        far = squares > (_FAR / self.per_square * self.per_cluster)[labels]
        return Coreset(
            draw(block, np.where(far, 0, _ORDINARY_SHARE * chances), max(size - n_far, 1), seed),
            draw(block, np.where(far, chances, 0), n_far, seed),
        )


def draw_important(
    block: Block, centers: np.ndarray, importance: Importance, size: int, seed: int
) -> Coreset:
    return importance.draw(block, *block.assign(centers), size, seed)


def spread_out(
    sample: Block, importances: np.ndarray, batch: int, random: np.random.Generator
) -> tuple[Block, np.ndarray]:
    """A random order of the rows in which important ones recur in every batch, and weights to match."""
    wanted = importances * len(sample) / 3
    most = min(3 * len(sample) // batch, 2 * len(sample) // max(int(np.count_nonzero(wanted >= 2)), 1))
    copies = np.clip(wanted, 1, max(most, 1)).astype(np.int64)
    order = random.permutation(np.repeat(np.arange(len(sample)), copies))
    return sample.reweighted(sample.row_weights / copies), order
