"""The KMeans estimator."""

from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from daskcluster.algorithms.kmeans.macqueen import continue_stream
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.settings import Algorithm, EmptyPolicy, KMeansSettings
from daskcluster.algorithms.kmeans.tally import labels_of
from daskcluster.algorithms.model import Fit, Model
from daskcluster.algorithms.settings import Auto, Seeding, require_room
from daskcluster.engine import Metric
from daskcluster.engine.blocks import as_block
from daskcluster.engine.geometry import GEOMETRIES
from daskcluster.engine.inputs.lazy import Data, Dims, is_lazy, is_lazy_frame
from daskcluster.engine.inputs.matrix import as_matrix
from daskcluster.engine.inputs.source import as_source
from daskcluster.engine.inputs.sparse import is_sparse
from daskcluster.engine.rows import Rows
from daskcluster.engine.survey import LARGEST_VALUE
from daskcluster.errors import InputError
from daskcluster.estimators.base import Clusterer, RandomState
from daskcluster.estimators.labelling import FittedRows
from daskcluster.estimators.narrowing import columns_to_fit
from daskcluster.estimators.progress import showing_progress


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """K-means on data in memory or on Dask. One seed gives one result, however the rows are spread.

    Parameters
    ----------
    n_clusters : int
    algorithm : {"auto", "lloyd", "macqueen", "hartigan-wong"}
        "auto" gives the lowest error in the least time; the others are the textbook methods.
    init : {"auto", "k-means++", "k-means||", "random", "first", "random-partition"} or array
        An array gives the first centers, and the order of the clusters.
    n_init : int or "auto"
        Restarts of the whole fit; the lowest error wins.
    max_iter : int
        The most rounds over all rows.
    tol : float or "auto"
        Stop when a round lowers the error by less than this share of it; 0 runs until no label changes.
    max_time : float, optional
        Seconds after which to stop iterating. The one setting that gives up reproducibility.
    metric : {"euclidean", "cosine"}
    empty : {"relocate", "drop"}
        What becomes of a cluster that loses all its rows.
    outliers : float
        This share of the rows, the farthest, moves no center (trimmed k-means). See `is_outlier`.
    sample_size : int or "auto"
        The most rows ever gathered into one process.
    progress : bool
        Show a progress bar.
    random_state : int or random generator, optional

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, cluster_sizes_, cluster_weights_, n_iter_, converged_, history_
    sparse_centers_ : the centers as a CSR array
    cutoff_ : the distance beyond which a row is an outlier, or None

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0.0], [1.0], [10.0], [11.0]])
    >>> model.inertia_
    1.0
    """

    _TAKES_SPARSE = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        algorithm: Algorithm = "auto",
        init: Seeding | ArrayLike = "auto",
        n_init: int | Auto = "auto",
        max_iter: int = 300,
        tol: float | Auto = "auto",
        max_time: float | None = None,
        metric: Metric = "euclidean",
        empty: EmptyPolicy = "relocate",
        outliers: float = 0.0,
        sample_size: int | Auto = "auto",
        progress: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.algorithm = algorithm
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.max_time = max_time
        self.metric = metric
        self.empty = empty
        self.outliers = outliers
        self.sample_size = sample_size
        self.progress = progress
        self.random_state = random_state

    @classmethod
    def from_centers(cls, centers: Data, metric: Metric = "euclidean") -> Self:
        """A fitted model with these centers, in this order. It has seen no rows, so its sizes are 0."""
        model = cls(metric=metric)
        values = as_matrix(model._checked(centers, fitting=True))
        if is_sparse(values):
            settings = KMeansSettings(max(values.shape[0], 1))
            model._used = used = columns_to_fit(as_source(values), settings)
            values = as_block(used.narrow(values) if used else values).points()
        values = np.array(values, np.float64, order="C")
        model._adopt(_fit_of(values, model.metric))
        return model.set_params(n_clusters=len(values))

    def partial_fit(
        self,
        X: Data,
        y: None = None,
        sample_weight: Data = None,
        *,
        half_life: float | None = None,
        dim: Dims = None,
    ) -> Self:
        """Stream more rows through the centers, by MacQueen's rule, after any fit or none.

        With `half_life`, what a center has seen counts half as much after that many further rows.
        """
        if half_life is not None and not (isinstance(half_life, Real) and half_life > 0):
            raise InputError(f"half_life is {half_life!r}; give a number of rows above 0, or None.")
        settings, earlier = self._settings(), getattr(self, "_fit", None)
        k = settings.n_clusters if earlier is None else earlier.model.n_clusters
        may_have_shrunk = earlier is not None and (earlier.notes or settings.empty == "drop")
        if k > settings.n_clusters or (k < settings.n_clusters and not may_have_shrunk):
            raise InputError(
                f"n_clusters is {settings.n_clusters} but the stream has {k}; call fit to start anew."
            )
        given = self._prepare(X, sample_weight, dim, fitting=earlier is None)
        if earlier is not None and not is_lazy_frame(given.X) and given.X.shape[0] == 0:
            return self
        with (
            self._fitting(given, settings) as (rows, fitted, settings),
            showing_progress(self.progress) as monitor,
        ):
            if earlier is None:
                require_room(settings.n_clusters, rows.n_rows, rows.n_features)
            run, in_memory = Run(settings, monitor), not is_lazy(given.X)
            fit, labels = continue_stream(rows, earlier and self._fit, half_life or np.inf, run, in_memory)
            if labels is None:
                self._keep(fit, fitted(), rows)
            else:
                self._adopt(fit)
                self.labels_ = given.arrange(labels)
                self._warn()
        return self

    def transform(self, X: Data, *, dim: Dims = None) -> Data:
        """The distance from each row to every center."""
        return self._map(self._fitted().model.transform, X, self.get_feature_names_out(), dim)

    def is_outlier(self, X: Data, *, dim: Dims = None) -> Data:
        """Whether each row lies beyond `cutoff_` from its center. Without `outliers`, none does."""
        return self._map(partial(_flag_outliers, self._fitted().model), X, "outlier", dim)

    @property
    def cutoff_(self) -> float | None:
        return self._fitted().model.cutoff

    @property
    def _method_name(self) -> str:
        return KMeansSettings(algorithm=self.algorithm).algorithm

    def _settings(self) -> KMeansSettings:
        return cast(KMeansSettings, super()._settings())

    def _label_fitted(self, fitted: FittedRows, rows: Rows) -> Data:
        return fitted.labels(self._fit) if is_lazy(fitted.X) else labels_of(rows, self._fit.model.centers)

    @property
    def _n_features_out(self) -> int:
        return self._fitted().model.n_clusters

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _fit_of(centers: np.ndarray, metric: str) -> Fit:
    if metric not in GEOMETRIES:
        raise InputError(f"metric is {metric!r}; choose one of {', '.join(GEOMETRIES)}.")
    k, geometry = len(centers), GEOMETRIES[metric]
    if not (centers.size and (np.abs(centers) <= LARGEST_VALUE).all()):
        raise InputError(f"centers must have at least one row, and finite values within ±{LARGEST_VALUE:g}.")
    if geometry.unit_length and not centers.any(axis=1).all():
        raise InputError("centers holds a row of zeros, which has no direction for the cosine metric.")
    require_room(k, k, centers.shape[1])
    return Fit(Model(geometry.centers(centers, centers), metric), 0.0, np.zeros(k, np.int64), np.zeros(k))


def _flag_outliers(model: Model, values: np.ndarray, start: int, names: Sequence[str] | None) -> np.ndarray:
    return model.is_outlier(model.distances(values, model.predict(values, start, names)))
