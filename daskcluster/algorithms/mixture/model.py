"""The model of a Gaussian mixture, and the figures of its fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from daskcluster.algorithms.mixture.settings import Covariance, covariance_shape, has_correlations
from daskcluster.algorithms.model import Fit, Model
from daskcluster.engine.blocks import Block
from daskcluster.engine.blocks.dense import DenseBlock
from daskcluster.errors import InputError
from daskcluster.kernels.data import Data
from daskcluster.kernels.gaussians import MOST_SQUARE, Gaussians, Judged, as_gaussians, judge
from daskcluster.storage.model_file import Record, require
from daskcluster.wording import mention


class SingularError(InputError):
    """A covariance has no inverse."""


def dense(block: Block) -> Data:
    """The rows as the mixture's kernels take them."""
    if not isinstance(block, DenseBlock):
        raise InputError("A Gaussian mixture needs dense rows. Reduce sparse ones first, as by TruncatedSVD.")
    return block.data


@dataclass(frozen=True, eq=False, kw_only=True)
class MixtureModel(Model):
    """A row belongs to its most probable component. The centers are the components' means."""

    KIND = "mixture"

    covariance: Covariance
    weights: np.ndarray
    covariances: np.ndarray  # in scikit-learn's shapes

    @property
    def spreads(self) -> np.ndarray:
        """The covariances with one entry for each component: a matrix, or the diagonal of one."""
        k, d = self.centers.shape
        if has_correlations(self.covariance):
            return np.broadcast_to(self.covariances, (k, d, d))
        return np.broadcast_to(self.covariances.reshape(k, -1), (k, d))

    @cached_property
    def factors(self) -> np.ndarray:
        """The Cholesky factors P of the precisions P P', shaped like the covariances."""
        try:
            if has_correlations(self.covariance):
                return np.triu(np.linalg.inv(np.linalg.cholesky(self.covariances).swapaxes(-1, -2)))
            if (self.covariances > 0).all():
                return 1 / np.sqrt(self.covariances)
        except np.linalg.LinAlgError:
            pass
        raise SingularError(
            "A component's covariance is singular: it holds too few distinct rows, or a column is constant "
            f"or follows from others. Set {mention('reg_covar')} to auto or raise it."
        )

    @cached_property
    def gaussians(self) -> Gaussians:
        k, d = self.centers.shape
        if has_correlations(self.covariance):
            return as_gaussians(self.weights, self.centers, self.factors.reshape(-1, d, d))
        return as_gaussians(self.weights, self.centers, np.broadcast_to(self.factors.reshape(k, -1), (k, d)))

    def predict(self, values: np.ndarray, start: int = 0, names: Sequence[str] | None = None) -> np.ndarray:
        return self._judge(values, start, names).labels

    def probabilities(
        self, values: np.ndarray, start: int = 0, names: Sequence[str] | None = None
    ) -> np.ndarray:
        """Of each component, for each row."""
        return self._judge(values, start, names, every_component=True).probabilities

    def log_densities(
        self, values: np.ndarray, start: int = 0, names: Sequence[str] | None = None
    ) -> np.ndarray:
        return self._judge(values, start, names).log_densities

    def extra_columns(self, values: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        """A row's label is always its most probable component, so `labels` need not be read."""
        return {"probability": self._judge(values, 0, None).probabilities[:, 0]}

    def draw(self, n_rows: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Random rows, ordered by component, and the component of each."""
        counts = random.multinomial(n_rows, self.weights / self.weights.sum())
        parts = []
        for count, center, spread in zip(counts, self.centers, self.spreads, strict=True):
            noise = random.standard_normal((count, len(center)))
            parts.append(
                center + (noise @ np.linalg.cholesky(spread).T if spread.ndim == 2 else noise * spread**0.5)
            )
        return np.concatenate(parts), np.repeat(np.arange(self.n_clusters), counts)

    def reordered(self, order: np.ndarray) -> Self:
        covariances = self.covariances if self.covariance == "tied" else self.covariances[order]
        return replace(
            self, centers=self.centers[order], weights=self.weights[order], covariances=covariances
        )

    def to_record(self) -> Record:
        own = {"covariance": self.covariance, "weights": self.weights, "covariances": self.covariances}
        return super().to_record() | own

    @classmethod
    def from_record(cls, record: Record) -> "MixtureModel":
        centers = Model.from_record(record).centers
        covariance, weights, covariances = record["covariance"], record["weights"], record["covariances"]
        require(weights.shape == centers.shape[:1] and (weights >= 0).all())
        require(covariances.shape == covariance_shape(covariance, *centers.shape))
        require(np.isfinite(weights).all() and np.isfinite(covariances).all())
        return cls(centers, covariance=covariance, weights=weights, covariances=covariances)

    def _judge(
        self, values: np.ndarray, start: int, names: Sequence[str] | None, every_component: bool = False
    ) -> Judged:
        judged = judge(dense(self._block(values)), self.gaussians, every_component)
        if judged.log_densities.min(initial=0) < -MOST_SQUARE / 4:
            self._check(values, start, names)
        return judged


@dataclass(frozen=True, eq=False, kw_only=True)
class MixtureFit(Fit):
    """Its history holds minus the log-likelihood per row, ahead of each round and at the end."""

    model: MixtureModel

    @property
    def log_likelihood(self) -> float:
        """Per row."""
        return -self.history[-1].error

    @property
    def loss(self) -> float:
        """The variance of one round Gaussian that is as likely, which compares as an inertia does."""
        return math.exp(-2 * self.log_likelihood / self.model.centers.shape[1] - 1) / (2 * math.pi)

    @classmethod
    def from_record(cls, model: Model, record: Record) -> "MixtureFit":
        require(isinstance(model, MixtureModel))
        return cls(**vars(Fit.from_record(model, record)))
