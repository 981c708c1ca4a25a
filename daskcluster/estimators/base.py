"""What the estimators share: taking input, keeping a fit, predicting and saving."""

import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from numbers import Integral
from os import PathLike
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import check_array, check_random_state, validate_data

from daskcluster.algorithms.kmeans.tally import inertia_of
from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.monitor import Monitor
from daskcluster.algorithms.settings import Settings
from daskcluster.engine.inputs.source import as_source, column_names, is_lazy
from daskcluster.engine.rows import Rows, open_rows
from daskcluster.errors import InputError
from daskcluster.estimators.labelling import map_rows, require_width
from daskcluster.estimators.progress import showing_progress
from daskcluster.storage.folder import write_file
from daskcluster.storage.model_file import pack


class Clusterer(ClusterMixin, BaseEstimator, ABC):
    """A subclass declares its parameters, `metric` and `progress` among them, and how to fit rows."""

    _FIT: ClassVar[type[Fit]] = Fit

    metric: str
    progress: bool
    random_state: Any
    _fit: Fit
    _columns: list[str] | None

    @abstractmethod
    def _settings(self) -> Any:
        """The parameters, checked, as the algorithm takes them."""

    @abstractmethod
    def _fit_rows(self, rows: Rows, settings: Any, monitor: Monitor) -> Fit: ...

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, on the active Dask scheduler. `y` is ignored."""
        settings = self._settings()
        X = self._checked(X, fitting=True)
        with self._rows(X, sample_weight) as rows, showing_progress(self.progress) as monitor:
            self._keep(self._fit_rows(rows, settings, monitor), X, rows)
        return self

    def predict(self, X: Any) -> Any:
        """Each row's cluster: NumPy for input in memory, and lazy for a Dask collection."""
        model = self._fitted().model
        return map_rows(model.predict, self._checked(X), self.n_features_in_, "cluster")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X, with the labels that `predict` gives it."""
        model = self._fitted().model
        with self._rows(self._checked(X), sample_weight) as rows:
            return -inertia_of(rows, model)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model, but not `labels_`, to a file or an fsspec URL that `load_model` opens."""
        fit, parameters = self._fitted(), {}
        for name, value in self.get_params().items():
            if np.ndim(value):
                parameters[name] = np.asarray(value, np.float64)
            elif not isinstance(value, np.random.RandomState | np.random.Generator):
                parameters[name] = value.item() if isinstance(value, np.generic) else value
        ours = (kind for kind in type(self).__mro__ if kind.__module__.startswith("daskcluster."))
        record = {
            "estimator": next(ours).__name__,  # a user's subclass cannot be found again
            "parameters": parameters,
            "columns": self._columns,
            "named": hasattr(self, "feature_names_in_"),
            "model": fit.model.to_record(),
            "fit": fit.to_record(),
        }
        write_file(path, pack(record))

    @property
    def cluster_centers_(self) -> np.ndarray:
        centers = self._fitted().model.centers.view()
        centers.flags.writeable = False  # `predict` would not follow an edit
        return centers

    def _adopt(self, fit: Fit) -> None:
        """Set the attributes that do not need the rows, after a fit or on loading one."""
        self._fit = fit
        self.n_features_in_ = fit.model.centers.shape[1]
        self.inertia_ = fit.inertia
        self.cluster_sizes_ = fit.sizes
        self.cluster_weights_ = fit.weights
        self.n_iter_ = fit.n_iter
        self.converged_ = bool(fit.converged)

    @property
    def history_(self) -> pd.DataFrame:
        return pd.DataFrame(self._fitted().history, columns=["stage", "inertia"]).rename_axis("step")

    def _keep(self, fit: Fit, X: Any, rows: Rows) -> None:
        self._adopt(fit)
        self.labels_ = self._label_fitted(X, rows)
        self._warn()

    def _warn(self) -> None:
        for note in self._fit.notes:
            warnings.warn(note, ConvergenceWarning, stacklevel=4)

    def _label_fitted(self, X: Any, rows: Rows) -> Any:
        return map_rows(self._fit.model.predict, X, self.n_features_in_, "cluster")

    def _fitted(self) -> Fit:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self._fit

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def _as_settings(self, kind: Any) -> Any:
        """A settings class, filled with the parameters of the same names."""
        names = [field.name for field in fields(kind) if field.name != "seed"]
        return kind(seed=self._seed(), **{name: getattr(self, name) for name in names})

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return cast(int, Settings.declared()["seed"].read("random_state", self.random_state))
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31))

    @contextmanager
    def _rows(self, X: Any, sample_weight: Any) -> Iterator[Rows]:
        source, fit = as_source(X, sample_weight), getattr(self, "_fit", None)
        if fit is not None:
            require_width(source.n_features, self.n_features_in_)
        with open_rows(source, self.metric if fit is None else fit.model.metric) as rows:
            yield rows

    def _checked(self, X: Any, fitting: bool = False) -> Any:
        """X, unconverted if it is a table already, once its columns are recorded or found to match."""
        if not (is_lazy(X) or isinstance(X, pd.DataFrame | pd.Series) or _is_plain_matrix(X)):
            X = check_array(X, dtype="numeric", ensure_all_finite=False, ensure_min_samples=0)
        if fitting:
            for name in [name for name in vars(self) if name == "_fit" or re.fullmatch("[a-z].*_", name)]:
                delattr(self, name)
        elif isinstance(X, np.ndarray) and X.shape[1] == self.n_features_in_ and self._columns is None:
            return X  # scikit-learn's check would take longer than labelling a row
        if column_names(X) is not None:
            self._match_columns(list(X.columns), fitting)
            validate_data(self, pd.DataFrame(columns=X.columns), reset=fitting, skip_check_array=True)
        elif fitting:
            self._columns = None
        elif X.ndim == 2:
            validate_data(self, np.empty((0, X.shape[1])), reset=False, skip_check_array=True)
        return X

    def _match_columns(self, columns: list[Any], fitting: bool) -> None:
        """scikit-learn compares names only if they are text; numbered columns can be out of order too."""
        names = [str(column) for column in columns]
        if fitting:
            self._columns = names
            if (seeded := column_names(getattr(self, "init", None))) not in (None, names):
                raise InputError(f"init has the columns {seeded}, but X has {names}.")
        elif self._columns not in (None, names) and not hasattr(self, "feature_names_in_"):
            raise InputError(f"X has the columns {names}, but the model was fitted on {self._columns}.")


def _is_plain_matrix(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf" and X.shape[1] > 0
