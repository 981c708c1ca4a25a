"""A start that the caller gives, in whole or in part."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from daskcluster.algorithms.mixture.model import MixtureFit
from daskcluster.algorithms.mixture.settings import MixtureSettings, covariance_shape, has_correlations
from daskcluster.engine.survey import LARGEST_VALUE
from daskcluster.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_SINGLE_PRECISION = 1e-6


class Given(NamedTuple):
    """In the shapes of a `MixtureModel`."""

    weights: np.ndarray | None = None
    centers: np.ndarray | None = None
    covariances: np.ndarray | None = None
    log_likelihood: float = -math.inf  # per row, ahead of the round that led here

    @classmethod
    def after(cls, fit: MixtureFit, settings: MixtureSettings, n_features: int) -> "Given":
        """Where an earlier fit ended. One with notes may have fewer components than were asked for."""
        model = fit.model
        k = min(model.n_clusters, settings.n_clusters) if fit.notes else settings.n_clusters
        if (model.centers.shape, model.covariance) != ((k, n_features), settings.covariance):
            raise InputError(
                "warm_start needs the components, features and covariance_type of the last fit, which are "
                f"{model.n_clusters}, {model.centers.shape[1]} and {model.covariance}; turn it off."
            )
        before = -fit.history[-2].error if fit.n_iter else -math.inf
        return cls(model.weights, model.centers, model.covariances, before)


def read_start(
    weights: "ArrayLike | None",
    means: "ArrayLike | None",
    precisions: "ArrayLike | None",
    settings: MixtureSettings,
    n_features: int,
) -> Given | None:
    """scikit-learn's three parameters, checked."""
    k, given = settings.n_clusters, Given()
    if weights is not None:
        weights = _array("weights_init", weights, (k,), 1)
        if weights.min() < 0 or abs(weights.sum() - 1) > _SINGLE_PRECISION:
            raise InputError(f"weights_init must be 0 or more and add up to 1; its sum is {weights.sum():g}.")
        given = given._replace(weights=weights)
    if means is not None:
        given = given._replace(centers=_array("means_init", means, (k, n_features), LARGEST_VALUE))
    if precisions is not None:
        shape = covariance_shape(settings.covariance, k, n_features)
        precisions = _array("precisions_init", precisions, shape, LARGEST_VALUE**2)
        given = given._replace(covariances=_inverse(precisions, has_correlations(settings.covariance)))
    return None if weights is None and means is None and precisions is None else given


def _array(name: str, value: "ArrayLike", shape: tuple[int, ...], largest: float) -> np.ndarray:
    array = np.array(value, np.float64, order="C")
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}; it must be {shape}.")
    if not (np.abs(array) <= largest).all():
        raise InputError(f"{name} holds a value that is not finite, or is beyond ±{largest:g}.")
    return array


def _inverse(precisions: np.ndarray, matrices: bool) -> np.ndarray:
    if not matrices and (precisions > 0).all():
        return 1 / precisions
    if matrices and np.allclose(precisions, precisions.swapaxes(-1, -2)):
        try:
            roots = np.linalg.inv(np.linalg.cholesky(precisions).swapaxes(-1, -2))
            return roots @ roots.swapaxes(-1, -2)
        except np.linalg.LinAlgError:
            pass
    raise InputError(
        f"precisions_init must be {'symmetric and positive-definite' if matrices else 'above 0'}."
    )
