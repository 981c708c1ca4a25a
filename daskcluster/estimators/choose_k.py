"""`choose_k`, and what it returns."""

from collections.abc import Iterable
from copy import copy
from typing import TYPE_CHECKING

import pandas as pd

from daskcluster.algorithms.choose_k.sweep import Sweep, checked_ks, sweep
from daskcluster.algorithms.settings import Auto
from daskcluster.engine import Metric
from daskcluster.engine.inputs.lazy import Data, Dims
from daskcluster.estimators.base import RandomState
from daskcluster.estimators.kmeans import KMeans
from daskcluster.estimators.labelling import FittedRows
from daskcluster.estimators.progress import showing_progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TITLES = {
    "inertia": "Inertia: look for the bend",
    "calinski_harabasz": "Calinski-Harabasz: higher is better",
    "davies_bouldin": "Davies-Bouldin: lower is better",
    "silhouette": "Silhouette: higher is better",
}


class ChoiceOfK:
    """The outcome of `choose_k`.

    Attributes
    ----------
    table : DataFrame indexed by k, with the inertia and one column per criterion
    elbow : the k at which the inertia bends most, or None if it has no clear bend
    best_k : the recommended k, or None if the data gives no clear answer
    candidate : `best_k`, or else a k whose clusters are usable and reproducible
    verdict : the same, and its reason, in a sentence
    """

    def __init__(self, found: Sweep, template: KMeans, fitted: FittedRows | None) -> None:
        self._sweep, self._template, self._fitted = found, template, fitted
        self.table = pd.DataFrame(found.table).set_index("k")
        self.elbow, self.best_k, self.candidate = found.elbow, found.best_k, found.candidate
        self.verdict = found.verdict

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds no rows and no graph, so the models that it gives have no `labels_`."""
        return vars(self) | {"_fitted": None}

    def __repr__(self) -> str:
        return f"{self.table}\n{self.verdict}"

    def model(self, k: int | None = None) -> KMeans:
        """The fitted `KMeans` behind one row of the table; by default, that of the candidate."""
        k = self.candidate if k is None else k
        fit, model = self._sweep.fit(k), copy(self._template).set_params(n_clusters=k)
        model._adopt(fit)
        if self._fitted is not None:
            model.labels_ = self._fitted.arrange(self._fitted.labels(fit))
        model._warn()
        return model

    def plot(self) -> "Figure":
        """Draw the curves, with the candidate marked. Returns the Matplotlib figure."""
        try:
            from matplotlib import pyplot, ticker
        except ImportError as error:
            raise ImportError("plot() needs Matplotlib; install it with `pip install matplotlib`.") from error
        figure, panels = pyplot.subplots(2, 2, figsize=(9, 6), sharex=True, layout="constrained")
        for panel, (name, title) in zip(panels.flat, _TITLES.items(), strict=True):
            panel.plot(self.table.index, self.table[name], marker="o", markersize=4)
            panel.axvline(self.candidate, color="tab:orange", linestyle=":")
            panel.set_title(title)
            panel.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        figure.supxlabel("Number of clusters")
        figure.suptitle(
            f"k = {self.best_k}" if self.best_k else f"No clear k; the candidate is {self.candidate}"
        )
        return figure


def choose_k(
    X: Data,
    ks: Iterable[int] = range(2, 13),
    *,
    sample_weight: Data = None,
    dim: Dims = None,
    metric: Metric = "euclidean",
    sample_size: int | Auto = "auto",
    progress: bool = False,
    random_state: RandomState = None,
) -> ChoiceOfK:
    """Fit k-means for each of `ks` in a few shared passes, and recommend one, or say that none is clear.

    X and the other parameters are as for `KMeans`.

    Examples
    --------
    >>> rows = [[group * 100.0 + i] for group in range(3) for i in range(20)]
    >>> choose_k(rows, range(2, 8), random_state=0).best_k
    3
    """
    ks = checked_ks(ks)
    template = KMeans(
        ks[-1], metric=metric, sample_size=sample_size, progress=progress, random_state=random_state
    )
    settings = template._settings()
    given = template._prepare(X, sample_weight, dim, fitting=True)
    if hasattr(given.X, "columns"):  # columns that the caller adds later, such as labels, are no features
        given = given._replace(X=given.X.copy(deep=False))
    with (
        template._fitting(given, settings, label_later=True) as (rows, fitted, _),
        showing_progress(progress) as monitor,
    ):
        found = sweep(rows, ks, settings, monitor)
        return ChoiceOfK(found, template, fitted())
