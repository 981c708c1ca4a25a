"""Fast, reproducible clustering on Dask."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `--help` and the workers do not pay for scikit-learn's import.
_HOMES = {
    "KMeans": "estimators.kmeans",
    "BalancedKMeans": "estimators.balanced",
    "HierarchicalClustering": "estimators.hierarchy",
    "choose_k": "estimators.choose_k",
    "load_model": "loading",
    "run_job": "jobs.run",
    "InputError": "errors",
    "DriftError": "errors",
    "UnreachableError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
