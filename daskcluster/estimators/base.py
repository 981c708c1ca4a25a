"""What the estimators share: taking input, keeping a fit, predicting and saving."""

import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy, deepcopy
from dataclasses import fields, replace
from functools import cached_property, partial
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias, TypeVar, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_random_state, validate_data

from daskcluster.algorithms.kmeans.tally import inertia_of
from daskcluster.algorithms.methods import METHODS
from daskcluster.algorithms.model import Fit, Model
from daskcluster.algorithms.monitor import Monitor
from daskcluster.algorithms.nearest_centers import nearest_centers
from daskcluster.algorithms.settings import Settings
from daskcluster.engine import Metric
from daskcluster.engine.inputs.arrow import from_arrow, is_arrow
from daskcluster.engine.inputs.checksums import Checksums
from daskcluster.engine.inputs.lazy import Data, Dims, Names, is_lazy, is_xarray
from daskcluster.engine.inputs.masks import skipping_masked
from daskcluster.engine.inputs.matrix import as_matrix, column_names, unmasked
from daskcluster.engine.inputs.order import require_fixed_order
from daskcluster.engine.inputs.source import Source, as_source
from daskcluster.engine.inputs.sparse import is_sparse
from daskcluster.engine.inputs.used_columns import UsedColumns
from daskcluster.engine.rows import Rows, open_rows
from daskcluster.errors import InputError
from daskcluster.estimators.cubes import as_cube, feature_positions, samples_of, unmasked_rows
from daskcluster.estimators.labelling import (
    FittedRows,
    Prepared,
    RowFunction,
    map_rows,
    require_width,
    split_columns,
)
from daskcluster.estimators.narrowing import (
    columns_to_fit,
    continued,
    dense_centers,
    on_narrowed,
    with_dense_init,
)
from daskcluster.estimators.progress import showing_progress
from daskcluster.storage.folder import write_file
from daskcluster.storage.model_file import pack

if TYPE_CHECKING:
    from scipy.sparse import csr_array

RandomState: TypeAlias = int | np.random.RandomState | np.random.Generator | None
S = TypeVar("S", bound=Settings)


class Clusterer(ClusterMixin, BaseEstimator, ABC):
    """A subclass declares its parameters, `metric` and `progress` among them, and names its method."""

    _TAKES_SPARSE: ClassVar[bool] = False
    _FIT: ClassVar[type[Fit]] = Fit

    metric: Metric
    progress: bool
    random_state: RandomState
    _fit: Fit
    _columns: list[str] | None
    _dims: Dims = None  # that held the features, if the fit was of a cube
    _used: UsedColumns | None = None  # if set, `_fit` is of rows narrowed to these

    @property
    @abstractmethod
    def _method_name(self) -> str:
        """The estimator's row in the table of methods."""

    def fit(self, X: Data, y: None = None, sample_weight: Data = None, *, dim: Dims = None) -> Self:
        """Cluster the rows of X, on the active Dask scheduler. `y` is ignored.

        For an xarray cube, `dim` names the dimensions that hold the features.
        """
        settings = self._settings()
        given = self._prepare(X, sample_weight, dim, fitting=True)
        if settings.LABELS_BY_POSITION:
            require_fixed_order(given.X, "labels_")  # now, rather than after the fit
        with (
            self._fitting(given, settings) as (rows, fitted, settings),
            showing_progress(self.progress) as monitor,
        ):
            self._keep(self._fit_rows(rows, settings, monitor), fitted(), rows)
        return self

    def predict(self, X: Data, *, dim: Dims = None) -> Data:
        """Each row's cluster: NumPy for input in memory, lazy for a Dask collection, a map for a cube."""
        return self._map(self._fitted().model.predict, X, "cluster", dim)

    def nearest(self, X: Data, n: int = 1, *, dim: Dims = None) -> tuple[Data, Data]:
        """The distances to each row's `n` nearest centers, and their labels: rows x n, nearest first."""
        model = self._fitted().model
        if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= n <= model.n_clusters:
            raise InputError(f"n is {n!r}; give a whole number from 1 to {model.n_clusters:,}, the clusters.")
        plain = model if type(model) is Model else Model(model.centers, model.metric)
        both = self._map(partial(nearest_centers, plain, int(n)), X, range(2 * n), dim, "rank")
        return split_columns(both)

    def score(self, X: Data, y: None = None, sample_weight: Data = None, *, dim: Dims = None) -> float:
        """Minus the inertia of X, with the labels that `predict` gives it."""
        model = self._fitted().model
        with self._rows(X, sample_weight, dim) as rows:
            return -inertia_of(rows, model)

    def centers_like(self, X: Data, *, dim: Dims = None) -> Data:
        """`cluster_centers_` over the feature dimensions of a cube, with NaN for features left out."""
        centers, cube = self.cluster_centers_, as_cube(X, dim, self._dims)
        if cube is None:
            raise InputError("centers_like needs an xarray cube, and dim if the model was not fitted on one.")
        require_width(len(positions := feature_positions(cube, self._columns)), self.n_features_in_)
        values = np.full((len(centers), len(cube.names)), np.nan)
        values[:, positions] = centers
        return cube.as_features(values, "cluster")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model, but not `labels_`, to a file or an fsspec URL that `load_model` opens."""
        fit, parameters = self._fitted(), {}
        for name, value in self.get_params().items():
            if is_sparse(value):
                parameters[name] = as_matrix(value, np.float64)
            elif _is_array(value):
                parameters[name] = np.asarray(_as_table(value), np.float64)
            elif not isinstance(value, np.random.RandomState | np.random.Generator):
                parameters[name] = value.item() if isinstance(value, np.generic) else value
        ours = (kind for kind in type(self).__mro__ if kind.__module__.startswith("daskcluster."))
        record = {
            "estimator": next(ours).__name__,  # a user's subclass cannot be found again
            "parameters": parameters,
            "columns": self._columns,
            "dims": self._dims,
            "used_columns": self._used
            and {"numbers": self._used.numbers, "n_features": self._used.n_features},
            "named": hasattr(self, "feature_names_in_"),
            **fit.model.to_record(),
            "fit": fit.to_record(),
        }
        write_file(path, pack(record))

    def __getstate__(self) -> dict[str, object]:
        """What a pickle holds: no Dask collection, whose graph can hold the rows, or fail to pickle."""
        state = {name: value for name, value in super().__getstate__().items() if name != "_wide_centers"}
        parameters = {name: np.asarray(value) for name, value in self.get_params().items() if is_lazy(value)}
        return {name: value for name, value in state.items() if not is_lazy(value)} | parameters

    def __copy__(self) -> Self:
        """Unlike a pickle, a copy keeps lazy labels."""
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        other = memo[id(self)] = copy(self)
        other.__dict__.update(
            {name: deepcopy(value, memo) for name, value in vars(self).items() if not is_lazy(value)}
        )
        return other

    @property
    def cluster_centers_(self) -> np.ndarray:
        centers = (self._fitted().model.centers if self._used is None else self._wide_centers).view()
        centers.flags.writeable = False  # `predict` would not follow an edit
        return centers

    @property
    def sparse_centers_(self) -> "csr_array":
        """The centers as a CSR array, which for hashed rows is far smaller than `cluster_centers_`."""
        from scipy.sparse import csr_array

        centers = self._fitted().model.centers
        return self._used.widen(centers) if self._used else csr_array(centers)

    @cached_property
    def _wide_centers(self) -> np.ndarray:
        assert self._used
        return dense_centers(self._fitted().model.centers, self._used)

    def _adopt(self, fit: Fit) -> None:
        """Set the attributes that do not need the rows, after a fit or on loading one."""
        self._fit = fit
        self.__dict__.pop("_wide_centers", None)
        self.n_features_in_ = self._used.n_features if self._used else fit.model.centers.shape[1]
        self.inertia_ = fit.inertia
        self.cluster_sizes_ = fit.sizes
        self.cluster_weights_ = fit.weights
        self.n_iter_ = fit.n_iter
        self.converged_ = bool(fit.converged)

    @property
    def history_(self) -> pd.DataFrame:
        return pd.DataFrame(self._fitted().history, columns=["stage", "inertia"]).rename_axis("step")

    def _fit_rows(self, rows: Rows, settings: Settings, monitor: Monitor) -> Fit:
        return METHODS[self._method_name].fit(rows, settings, monitor)

    def _keep(self, fit: Fit, fitted: FittedRows, rows: Rows) -> None:
        self._adopt(fit)
        self.labels_ = fitted.arrange(self._label_fitted(fitted, rows))
        self._warn()

    def _warn(self) -> None:
        for note in self._fit.notes:
            warnings.warn(note, ConvergenceWarning, stacklevel=4)

    def _label_fitted(self, fitted: FittedRows, rows: Rows) -> Data:
        return fitted.labels(self._fit)

    def _fitted(self) -> Fit:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self._fit

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._TAKES_SPARSE
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def _settings(self) -> Settings:
        """The method's settings, filled with the parameters of the same names, and so checked."""
        kind = METHODS[self._method_name].settings
        given = {field.name: vars(self)[field.name] for field in fields(kind) if field.name in vars(self)}
        if _is_array(given.get("init")) and not is_sparse(given["init"]):
            given["init"] = np.asarray(unmasked(_as_table(given["init"])))
        settings = kind(seed=self._seed(), **given)
        settings.require_metric(self.metric)
        return settings

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return cast(int, Settings.declared()["seed"].read("random_state", self.random_state))
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31))

    def _map(
        self, function: RowFunction, X: Data, names: Names, dim: Dims = None, axis: str = "cluster"
    ) -> Data:
        """`function` of each row, in the form of X. In a map, several values lie along `axis`."""
        if self._used:
            function = partial(on_narrowed, self._used, function)
        if (cube := as_cube(X, dim, self._dims)) is None:
            return map_rows(function, self._checked(X), self.n_features_in_, names)
        require_width((samples := samples_of(cube, self._columns)).shape[1], self.n_features_in_)
        results = map_rows(partial(skipping_masked, function), samples, self.n_features_in_, names)
        return cube.as_map(results, names) if isinstance(names, str) else cube.as_map(results, axis)

    def _prepare(self, X: Data, sample_weight: Data, dim: Dims, fitting: bool = False) -> Prepared:
        if (cube := as_cube(X, dim, None if fitting else self._dims)) is None:
            return Prepared(self._checked(X, fitting), sample_weight)
        given, names = unmasked_rows(cube, sample_weight, None if fitting else self._columns, fitting)
        if fitting:
            self._checked(given.X, fitting)
            self._match_columns(list(names or ()), fitting)
            self._dims = list(cube.dims)
        return given

    def _rows(self, X: Data, sample_weight: Data, dim: Dims = None) -> Rows:
        source = self._source(self._prepare(X, sample_weight, dim))
        return self._open(self._used.narrow_source(source) if self._used else source)

    def _source(self, given: Prepared) -> Source:
        source = as_source(given.X, given.weights)
        if self.__sklearn_is_fitted__():
            require_width(source.n_features, self.n_features_in_)
        return source

    def _open(self, source: Source) -> Rows:
        return open_rows(source, self._fit.model.metric if self.__sklearn_is_fitted__() else self.metric)

    @contextmanager
    def _fitting(
        self, given: Prepared, settings: S, label_later: bool = False
    ) -> Iterator[tuple[Rows, Callable[[], FittedRows], S]]:
        """The rows to fit; a function that gives what labelling them takes, once they are fitted; and the
        settings for these rows. An earlier fit, which only a stream has, is moved to their columns.
        """
        X, source = given.X, self._source(given)
        source = replace(source, lengths=(lengths := source.chunk_lengths()))
        if not self.__sklearn_is_fitted__():
            self._used = columns_to_fit(source, settings)
            settings = with_dense_init(settings, source.n_features, self._used)
        elif self._used:
            self._fit, self._used = continued(self._fit, self._used, source, settings.n_clusters)
        if self._used:
            X, source = self._used.narrow_input(X, source)
        with self._open(source) as rows:
            checksums = Checksums.request(rows, lengths) if is_lazy(given.X) or label_later else lambda: None
            yield rows, lambda: FittedRows(X, checksums(), given.arrange), settings

    def _checked(self, X: Data, fitting: bool = False) -> Data:
        """X as a NumPy, pandas or Dask object, once its columns are recorded or found to match."""
        labels = X.indexes.get(X.dims[1]) if is_xarray(X) else None
        X = _as_table(X)
        if is_sparse(X) and not self._TAKES_SPARSE:
            raise InputError(
                f"{type(self).__name__} does not support sparse input; use KMeans, or dense rows."
            )
        is_table = is_lazy(X) or is_sparse(X) or isinstance(X, pd.DataFrame | pd.Series)
        if not (is_table or _is_plain_matrix(X)):
            X = check_array(unmasked(X), dtype="numeric", ensure_all_finite=False, ensure_min_samples=0)
        if fitting:
            for name in [
                name for name in vars(self) if re.fullmatch("_fit|_dims|_used|_wide_centers|[a-z].*_", name)
            ]:
                delattr(self, name)
        elif isinstance(X, np.ndarray) and X.shape[1] == self.n_features_in_ and self._columns is None:
            return X  # scikit-learn's check would take longer than labelling a row
        if (labels := X.columns if column_names(X) is not None else labels) is not None:
            self._match_columns(list(labels), fitting)
            validate_data(self, pd.DataFrame(columns=labels), reset=fitting, skip_check_array=True)
        elif fitting:
            self._columns = None
        elif X.ndim == 2:
            validate_data(self, np.empty((0, X.shape[1])), reset=False, skip_check_array=True)
        return X

    def _match_columns(self, columns: list[object], fitting: bool) -> None:
        """scikit-learn compares names only if they are text; numbered columns can be out of order too."""
        names = [str(column) for column in columns]
        if fitting:
            self._columns = names
            if (seeded := column_names(_as_table(getattr(self, "init", None)))) not in (None, names):
                raise InputError(f"init has the columns {seeded}, but X has {names}.")
        elif self._columns not in (None, names) and not hasattr(self, "feature_names_in_"):
            raise InputError(f"X has the columns {names}, but the model was fitted on {self._columns}.")


def _as_table(X: Data) -> Data:
    """What an Arrow, Polars or xarray object holds. Anything else is returned as it is."""
    if isinstance(X, np.ndarray):
        return X
    if is_xarray(X):
        return X.data
    return from_arrow(X) if is_arrow(X) else X


def _is_array(parameter: object) -> bool:
    return hasattr(parameter, "__len__") and not isinstance(parameter, str)


def _is_plain_matrix(X: object) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf" and X.shape[1] > 0
