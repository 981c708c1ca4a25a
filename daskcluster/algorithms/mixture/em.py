"""One round of EM: a pass that shares the rows out among the components, and the mixture that follows."""

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.mixture.model import MixtureModel, dense
from daskcluster.algorithms.mixture.settings import Covariance, has_correlations
from daskcluster.algorithms.settings import Deadline
from daskcluster.engine.blocks import Block, CenterIndex
from daskcluster.engine.rows import Rows
from daskcluster.kernels.gaussians import LEAST_BOUND, Frame, Gaussians, Moments, sum_moments
from daskcluster.kernels.sums import bins_of, total_of

LEAST_RIDGE = 1e-9  # of the variance that it is added to, or rounding would undo it

# The sums' bounds (see kernels/gaussians.py). A pass is repeated if one is too low, or so high that it
# costs digits. The next round's are this many times what was needed, or with no round to go by, this
# many standard deviations.
_ROOM, _MOST_ROOM, _DEVIATIONS = 4, 32, 12
# A pass is also repeated around the new means if they have moved so far that a variance would cancel.
_MOST_SQUARED_MOVE, _MOST_PASSES = 2**8, 32
_VANISHING = 10 * np.finfo(float).eps  # of a row's weight: what a component has when it has nothing


class Ridge(NamedTuple):
    """What is added to every variance, so that no covariance is singular."""

    amounts: np.ndarray  # per feature
    least_share: float  # of the variance itself, where that is more


class Components(NamedTuple):
    """Components with a covariance each, and nothing added to it."""

    masses: np.ndarray
    means: np.ndarray
    spreads: np.ndarray  # matrices, or their diagonals

    def as_model(self, covariance: Covariance, ridge: Ridge) -> MixtureModel:
        weights, spreads = self.masses / self.masses.sum(), self.spreads
        if covariance == "tied":
            spreads = (weights[:, None, None] * spreads).sum(axis=0, keepdims=True)
        added = np.maximum(ridge.amounts, ridge.least_share * variances_of(spreads))
        spreads = spreads + (added[:, None] * np.eye(added.shape[1]) if spreads.ndim == 3 else added)
        if covariance in ("tied", "spherical"):
            spreads = spreads[0] if covariance == "tied" else spreads.mean(axis=1)
        return MixtureModel(self.means, covariance=covariance, weights=weights, covariances=spreads)


def variances_of(spreads: np.ndarray) -> np.ndarray:
    return np.diagonal(spreads, axis1=1, axis2=2) if spreads.ndim == 3 else spreads


def outer(vectors: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Each vector times itself, in the form of the spreads `like`."""
    return vectors[:, :, None] * vectors[:, None] if like.ndim == 3 else vectors**2


def per_component(numbers: np.ndarray, like: np.ndarray) -> np.ndarray:
    return numbers.reshape(-1, *[1] * (like.ndim - 1))


class Round(NamedTuple):
    model: MixtureModel
    log_likelihood: float  # per row, of the mixture that the round began with
    bounds: np.ndarray  # for the next round


@dataclass(frozen=True)
class EM:
    rows: Rows
    covariance: Covariance
    ridge: Ridge

    def from_centers(self, centers: np.ndarray) -> Round:
        """The mixture of the rows that are nearest to each center."""
        bounds = np.ones((len(centers), self.rows.n_features + 1))
        return self._round(CenterIndex(centers), centers, bounds)

    def round(self, model: MixtureModel, bounds: np.ndarray | None = None) -> Round:
        bounds = self.likely_bounds(model) if bounds is None else bounds
        return self._round(model.gaussians, model.centers, bounds)

    def settle(self, model: MixtureModel, tol: float, most_rounds: int, deadline: Deadline) -> Round:
        """Rounds until one gains less than `tol`, with no checkpoints: for a sample."""
        last = self.round(model)
        for _ in range(most_rounds - 1):
            before, last = last, self.round(last.model, last.bounds)
            if last.log_likelihood - before.log_likelihood < tol or deadline.passed:
                break
        return last

    def likely_bounds(self, model: MixtureModel) -> np.ndarray:
        gaps = _DEVIATIONS * np.sqrt(variances_of(model.spreads))
        entries = np.column_stack([gaps, np.ones(model.n_clusters)])
        return _power_of_two_above(entries * np.sqrt(self.rows.survey.largest[-1]))

    def _round(self, sharer: Gaussians | CenterIndex, anchors: np.ndarray, bounds: np.ndarray) -> Round:
        survey = self.rows.survey
        vanishing = _VANISHING * survey.smallest[-1]
        for passes in count(1):
            frame = Frame(anchors, bounds, has_correlations(self.covariance))
            moments, bins = self.rows.map_reduce(_sum_block, sharer, frame)
            # No digits are needed far below the ridge, or the weight of a vanished component.
            unit = np.maximum(moments.largest[:, -1:], np.sqrt(vanishing))
            needed = np.maximum(moments.largest, unit * np.sqrt(np.append(self.ridge.amounts, 1)))
            needed = np.maximum(needed, LEAST_BOUND)
            held = ((moments.largest <= bounds) & (bounds <= _MOST_ROOM * needed)).all()
            bounds = _power_of_two_above(_ROOM * needed)
            if not held:
                continue
            masses, gaps, products = moments.totals(frame)
            masses = masses + vanishing
            moves = gaps / masses[:, None]
            spreads = products / per_component(masses, products) - outer(moves, products)
            anchors = anchors + moves
            cancelled = moves**2 > _MOST_SQUARED_MOVE * (variances_of(spreads) + self.ridge.amounts)
            if not cancelled.any() or passes >= _MOST_PASSES:
                break
        model = Components(masses, anchors, spreads).as_model(self.covariance, self.ridge)
        return Round(model, total_of(bins) / survey.weight, bounds)


def likely_gain(old: MixtureModel, new: MixtureModel) -> float:
    """What a round from `old` to `new` gains in log-likelihood per row, at most.

    It gains at least their Kullback-Leibler divergence, component by component, and near an optimum at most
    twice that.
    """
    gaps, d = new.centers - old.centers, new.centers.shape[1]
    second_moments = new.spreads + outer(gaps, new.spreads)
    if has_correlations(new.covariance):
        traces = (second_moments @ old.factors * old.factors).sum(axis=(1, 2))
    else:
        traces = (second_moments / old.spreads).sum(axis=1)
    return float((new.weights * (2 * (new.gaussians.offsets - old.gaussians.offsets) + traces - d)).sum())


def signed_bins(block: Block, terms: np.ndarray) -> np.ndarray:
    """The exact weighted sum of a term of either sign for each row, as an array that adds to others."""
    terms = terms * block.row_weights if block.is_weighted else terms
    return 2 * bins_of(terms[terms > 0]) - bins_of(np.abs(terms))


def _power_of_two_above(numbers: np.ndarray) -> np.ndarray:
    return np.ldexp(1.0, np.frexp(np.maximum(numbers, LEAST_BOUND))[1])


def _sum_block(block: Block, sharer: Gaussians | CenterIndex, frame: Frame) -> tuple[Moments, np.ndarray]:
    shared_by = sharer if isinstance(sharer, Gaussians) else block.nearest(sharer)
    moments, log_densities = sum_moments(dense(block), shared_by, frame)
    return moments, signed_bins(block, log_densities)
