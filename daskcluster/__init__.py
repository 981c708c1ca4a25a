"""Fast, reproducible clustering on Dask."""

from importlib import import_module
from typing import TYPE_CHECKING

from daskcluster.errors import DriftError as DriftError
from daskcluster.errors import InputError as InputError
from daskcluster.errors import UnreachableError as UnreachableError

__version__ = "0.2.0"

# Names load on first use, so that `--help` and the workers do not pay for scikit-learn's import.
_HOMES = {
    "KMeans": "estimators.kmeans",
    "BalancedKMeans": "estimators.balanced",
    "HierarchicalClustering": "estimators.hierarchy",
    "GaussianMixture": "estimators.mixture",
    "choose_k": "estimators.choose_k",
    "fit_table": "api.fit_table",
    "TableResult": "api.result",
    "load_model": "api.loading",
    "run_job": "jobs.run",
}

if TYPE_CHECKING:
    from daskcluster.api.fit_table import fit_table as fit_table
    from daskcluster.api.loading import load_model as load_model
    from daskcluster.api.result import TableResult as TableResult
    from daskcluster.estimators.balanced import BalancedKMeans as BalancedKMeans
    from daskcluster.estimators.choose_k import choose_k as choose_k
    from daskcluster.estimators.hierarchy import HierarchicalClustering as HierarchicalClustering
    from daskcluster.estimators.kmeans import KMeans as KMeans
    from daskcluster.estimators.mixture import GaussianMixture as GaussianMixture
    from daskcluster.jobs.run import run_job as run_job
else:
    __all__ = [*_HOMES, "InputError", "DriftError", "UnreachableError"]

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
