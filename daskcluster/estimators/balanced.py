"""The BalancedKMeans estimator."""

from typing import Any, cast

import numpy as np

from daskcluster.algorithms.balanced.fit import fit_balanced
from daskcluster.algorithms.balanced.model import PricedModel
from daskcluster.algorithms.balanced.settings import BalancedSettings
from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.monitor import Monitor
from daskcluster.engine.inputs.source import require_fixed_order
from daskcluster.engine.rows import Rows
from daskcluster.estimators.base import Clusterer
from daskcluster.estimators.labelling import label_by_position


class BalancedKMeans(Clusterer):
    """K-means whose clusters' sizes obey bounds, exactly and on data of any size.

    `labels_` meets the bounds. `predict` labels each row on its own, by its squared distances plus
    `cluster_prices_`, so it can differ from `labels_` for a row on a boundary.

    Parameters
    ----------
    n_clusters : int
    size_min, size_max : int, optional
        The fewest and the most rows in a cluster, whatever their weights. With neither, sizes differ by
        one row at most.
    init, max_iter, tol, max_time, metric, sample_size, progress, random_state
        As for `KMeans`. The bounds hold even if `max_iter` or `max_time` ends the fit.
    n_init : int or "auto"
        Starts that race on a sample; the best goes on over all rows.

    Attributes
    ----------
    cluster_centers_, cluster_prices_, labels_, inertia_, cluster_sizes_, cluster_weights_, n_iter_,
    converged_, history_

    Examples
    --------
    >>> BalancedKMeans(2, random_state=0).fit([[0.0], [1.0], [2.0], [9.0]]).cluster_sizes_
    array([2, 2])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        size_min: int | None = None,
        size_max: int | None = None,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float | str = "auto",
        max_time: float | None = None,
        metric: str = "euclidean",
        sample_size: int | str = "auto",
        progress: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.size_min = size_min
        self.size_max = size_max
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.max_time = max_time
        self.metric = metric
        self.sample_size = sample_size
        self.progress = progress
        self.random_state = random_state

    @property
    def cluster_prices_(self) -> np.ndarray:
        return np.array(cast(PricedModel, self._fitted().model).prices)

    def _settings(self) -> BalancedSettings:
        return self._as_settings(BalancedSettings)

    def _fit_rows(self, rows: Rows, settings: BalancedSettings, monitor: Monitor) -> Fit:
        return fit_balanced(rows, settings, monitor)

    def _checked(self, X: Any, fitting: bool = False) -> Any:
        if fitting:
            require_fixed_order(X, "labels_")  # now, rather than after the fit
        return super()._checked(X, fitting)

    def _label_fitted(self, X: Any, rows: Rows) -> Any:
        return label_by_position(self._fit.predict, X, self.n_features_in_)
