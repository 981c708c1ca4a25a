"""The BalancedKMeans estimator."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from daskcluster.algorithms.balanced.model import PricedModel
from daskcluster.algorithms.balanced.settings import Balance
from daskcluster.algorithms.settings import Auto, Seeding
from daskcluster.engine import Metric
from daskcluster.estimators.base import Clusterer, RandomState


class BalancedKMeans(Clusterer):
    """K-means whose clusters' sizes obey bounds, exactly and on data of any size.

    `labels_` meets the bounds. `predict` labels each row on its own, by its squared distances plus
    `cluster_prices_`, so it can differ from `labels_` for a row on a boundary.

    Parameters
    ----------
    n_clusters : int
    size_min, size_max : number, optional
        The least and the largest size of a cluster. With neither, sizes differ by one row at most.
    balance : {"rows", "weight"}
        What a size is: a number of rows, whatever their weights, or a sum of `sample_weight`. A bound on
        sums is met to within one row's weight.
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

    _method_name = "balanced"

    _TAKES_SPARSE = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        size_min: float | None = None,
        size_max: float | None = None,
        balance: Balance = "rows",
        init: Seeding | ArrayLike = "auto",
        n_init: int | Auto = "auto",
        max_iter: int = 300,
        tol: float | Auto = "auto",
        max_time: float | None = None,
        metric: Metric = "euclidean",
        sample_size: int | Auto = "auto",
        progress: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.size_min = size_min
        self.size_max = size_max
        self.balance = balance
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
