"""The GaussianMixture estimator."""

import math
import time
import warnings
from collections.abc import Callable
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from daskcluster.algorithms.mixture.bic import criteria
from daskcluster.algorithms.mixture.fit import STAGE, fit_mixture, mean_log_likelihood
from daskcluster.algorithms.mixture.given import Given, read_start
from daskcluster.algorithms.mixture.model import MixtureFit, MixtureModel
from daskcluster.algorithms.mixture.settings import Covariance, MixtureSettings, has_correlations
from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.monitor import Monitor, progress_line
from daskcluster.algorithms.settings import Auto, Seeding, Settings
from daskcluster.engine.inputs.lazy import Data, Dims
from daskcluster.engine.inputs.matrix import column_names
from daskcluster.engine.rows import Rows
from daskcluster.errors import InputError
from daskcluster.estimators.base import Clusterer, RandomState
from daskcluster.options.declaration import Option
from daskcluster.options.parsers import Parser, flag, one_of, whole
from daskcluster.wording import counted

InitParams = Literal["kmeans", "k-means++", "random", "random_from_data"]

_SEEDINGS: dict[InitParams, Seeding] = {
    "kmeans": "auto",
    "k-means++": "k-means++",
    "random": "random-partition",
    "random_from_data": "random",
}


class GaussianMixture(Clusterer):
    """A mixture of Gaussians on NumPy, pandas or Dask data. One seed gives one result for any chunking.

    Parameters
    ----------
    n_components : int
    covariance_type : {"full", "tied", "diag", "spherical"}
    tol : float
        Stop when a round changes the log-likelihood per row by less.
    reg_covar : float or "auto"
        Added to every variance. "auto" is 1e-6, but less for a feature so small that this would blur it.
    max_iter : int
        The most rounds over all rows. With 0, the fit is its start.
    n_init : int
        Restarts of the whole fit; the highest likelihood wins.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}
        "kmeans" is the default fit of `KMeans`, and a search on a sample; the others are seedings alone.
    weights_init, means_init, precisions_init : array, optional
        Parts of the start. With any of them, every round is over all rows.
    warm_start : bool
        Start from the last fit.
    verbose, verbose_interval : int
        Print every so many rounds; from `verbose=2`, with the time.
    max_time, sample_size, progress, random_state
        As for `KMeans`.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, lower_bound_, lower_bounds_, labels_,
    cluster_centers_, cluster_sizes_, cluster_weights_, inertia_, n_iter_, converged_, history_

    Examples
    --------
    >>> model = GaussianMixture(2, random_state=0).fit([[0.0], [1.0], [10.0], [11.0]])
    >>> np.sort(model.means_[:, 0]).round(3)
    array([ 0.5, 10.5])
    """

    _FIT = MixtureFit
    _method_name = "gaussian-mixture"
    metric = "euclidean"
    _earlier: MixtureFit | None = None  # that the running fit goes on from

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: Covariance = "full",
        tol: float = 1e-3,
        reg_covar: float | Auto = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: InitParams = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: RandomState = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        max_time: float | None = None,
        sample_size: int | Auto = "auto",
        progress: bool = False,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.max_time = max_time
        self.sample_size = sample_size
        self.progress = progress

    def fit(self, X: Data, y: None = None, sample_weight: Data = None, *, dim: Dims = None) -> Self:
        """Fit the mixture to the rows of X, on the active Dask scheduler. `y` is ignored."""
        self._earlier = getattr(self, "_fit", None) if _read("warm_start", self.warm_start, flag) else None
        try:
            return super().fit(X, y, sample_weight, dim=dim)
        finally:
            del self._earlier

    def predict_proba(self, X: Data, *, dim: Dims = None) -> Data:
        """The probability of each component for each row; lazy for a Dask collection."""
        model = self._model
        names = [f"probability{j}" for j in range(model.n_clusters)]
        return self._map(model.probabilities, X, names, dim)

    def score_samples(self, X: Data, *, dim: Dims = None) -> Data:
        """The logarithm of the density at each row; lazy for a Dask collection."""
        return self._map(self._model.log_densities, X, "log_density", dim)

    def score(self, X: Data, y: None = None, sample_weight: Data = None, *, dim: Dims = None) -> float:
        """The log-likelihood per row of X."""
        return self._likelihood(X, sample_weight, dim)[0]

    def bic(self, X: Data, sample_weight: Data = None, *, dim: Dims = None) -> float:
        """The Bayesian information criterion on X; lower is better."""
        return criteria(self._model, *self._likelihood(X, sample_weight, dim))["bic"]

    def aic(self, X: Data, sample_weight: Data = None, *, dim: Dims = None) -> float:
        """Akaike's information criterion on X; lower is better."""
        return criteria(self._model, *self._likelihood(X, sample_weight, dim))["aic"]

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Random rows from the mixture, ordered by component, and the component of each."""
        return self._model.draw(_read("n_samples", n_samples, whole(1)), np.random.default_rng(self._seed()))

    @property
    def weights_(self) -> np.ndarray:
        return _read_only(self._model.weights)

    @property
    def means_(self) -> np.ndarray:
        return self.cluster_centers_

    @property
    def covariances_(self) -> np.ndarray:
        return _read_only(self._model.covariances)

    @property
    def precisions_cholesky_(self) -> np.ndarray:
        return _read_only(self._model.factors)

    @property
    def precisions_(self) -> np.ndarray:
        factors = self._model.factors
        return factors @ factors.swapaxes(-1, -2) if has_correlations(self._model.covariance) else factors**2

    @property
    def lower_bounds_(self) -> list[float]:
        """The log-likelihood per row ahead of each round."""
        return [-step.error for step in self._fitted().history if step.stage == STAGE]

    @property
    def lower_bound_(self) -> float:
        return (self.lower_bounds_ or [-math.inf])[-1]

    @property
    def history_(self) -> pd.DataFrame:
        steps = [(step.stage, -step.error) for step in self._fitted().history]
        return pd.DataFrame(steps, columns=["stage", "log_likelihood"]).rename_axis("step")

    @property
    def _model(self) -> MixtureModel:
        return cast(MixtureModel, self._fitted().model)

    def _likelihood(self, X: Data, sample_weight: Data, dim: Dims) -> tuple[float, int]:
        model = self._model
        with self._rows(X, sample_weight, dim) as rows:
            return mean_log_likelihood(rows, model), rows.survey.n_weighted

    def _settings(self) -> MixtureSettings:
        declared, rounds = MixtureSettings.declared(), _read("max_iter", self.max_iter, whole(0))
        _read("verbose", int(self.verbose) if isinstance(self.verbose, bool) else self.verbose, whole(0))
        _read("verbose_interval", self.verbose_interval, whole(1))
        same = ("tol", "reg_covar", "n_init", "max_time", "sample_size")
        return MixtureSettings(
            n_clusters=_read("n_components", self.n_components, declared["n_clusters"].parse),
            covariance=_read("covariance_type", self.covariance_type, declared["covariance"].parse),
            init=_SEEDINGS[_read("init_params", self.init_params, one_of(tuple(_SEEDINGS)))],
            max_iter=max(rounds, 1),
            start_only=not rounds,
            seed=self._seed(),
            **{name: getattr(self, name) for name in same},
        )

    def _fit_rows(self, rows: Rows, settings: Settings, monitor: Monitor) -> Fit:
        assert isinstance(settings, MixtureSettings)
        if settings.n_clusters > rows.n_rows:
            raise InputError(
                f"n_components is {settings.n_clusters} but the input has {counted(rows.n_rows, 'row')} "
                f"(n_samples={rows.n_rows}); ask for {rows.n_rows} or fewer."
            )
        if (named := column_names(self.means_init)) and self._columns not in (None, named):
            raise InputError(f"means_init has the columns {named}, but X has {self._columns}.")
        if self._earlier is None:
            given = read_start(
                self.weights_init, self.means_init, self.precisions_init, settings, rows.n_features
            )
        else:
            given = Given.after(self._earlier, settings, rows.n_features)
        if self.verbose:
            monitor = _Printing(monitor.report, self.verbose_interval, timed=self.verbose > 1)
        return fit_mixture(rows, settings, monitor, given)

    def _warn(self) -> None:
        stopped = ["The fit stopped at max_iter or max_time, before it had converged."]
        for note in [*self._fit.notes, *(stopped if self.n_iter_ and not self.converged_ else ())]:
            warnings.warn(note, ConvergenceWarning, stacklevel=5)


class _Printing(Monitor):
    def __init__(self, pass_on: Callable[..., None], interval: int, timed: bool) -> None:
        self._pass_on, self._interval = pass_on, interval
        self._start = time.monotonic() if timed else None

    def report(self, stage: str, step: int = 0, error: float | None = None) -> None:
        self._pass_on(stage, step, error)
        if step % self._interval == 0:
            elapsed = "" if self._start is None else f" ({time.monotonic() - self._start:.2f} s)"
            print(progress_line(stage, step, error) + elapsed)


def _read(name: str, value: object, parse: Parser) -> Any:
    """A parameter in its canonical form, or an error under its own name."""
    return Option(None, parse, "", "").read(name, value)


def _read_only(array: np.ndarray) -> np.ndarray:
    """`predict` would not follow an edit."""
    return np.broadcast_to(array, array.shape)
