"""An estimator's parameters and fit, to and from a model file."""

import posixpath
from io import BytesIO
from os import PathLike
from typing import Any

import numpy as np

import daskcluster
from daskcluster.algorithms.archive import Arrays, write_model
from daskcluster.algorithms.hierarchy import TreeFit
from daskcluster.algorithms.model import Fit, Model, Step, Tree
from daskcluster.algorithms.summary import Summary
from daskcluster.errors import InputError
from daskcluster.kernels.macqueen import Stream
from daskcluster.tables.storage import locate, name_of, storage_errors

ESTIMATORS = ("KMeans", "BalancedKMeans", "HierarchicalClustering")
_SUMMARY_EXTRAS = ("weights", "means", "inertia", "twins")  # the model's tree holds the rest


def save_estimator(estimator: Any, fit: Fit, path: str | PathLike[str]) -> None:
    arrays = {"sizes": fit.sizes, "weights": fit.weights}
    if fit.stream is not None:
        arrays |= {f"stream.{name}": array for name, array in fit.stream._asdict().items()}
    if isinstance(fit, TreeFit):
        arrays |= {f"summary.{name}": getattr(fit.summary, name) for name in _SUMMARY_EXTRAS}
    parameters = {}
    for name, value in estimator.get_params().items():
        if np.ndim(value):
            arrays[f"parameter.{name}"] = np.asarray(value, np.float64)
        elif not isinstance(value, np.random.RandomState | np.random.Generator):
            parameters[name] = value.item() if isinstance(value, np.generic) else value
    header = {
        "estimator": next(cls.__name__ for cls in type(estimator).__mro__ if cls.__name__ in ESTIMATORS),
        "parameters": parameters,
        "columns": estimator._columns,
        "named": hasattr(estimator, "feature_names_in_"),
        "fit": {name: getattr(fit, name) for name in ("inertia", "n_iter", "converged", "history", "notes")},
    }
    write_model(content := BytesIO(), fit.model, header, arrays)
    filesystem, target = locate(path)
    with (
        storage_errors(name_of(filesystem, target)),
        filesystem.transaction,
    ):  # an earlier file survives a failure
        filesystem.makedirs(posixpath.dirname(target), exist_ok=True)
        filesystem.pipe_file(target, content.getvalue())


def restore_estimator(model: Model, header: dict[str, Any], arrays: Arrays) -> Any:
    try:
        if header["estimator"] not in ESTIMATORS:
            raise ValueError(f"unknown estimator {header['estimator']!r}")
        given = {
            name.removeprefix("parameter."): arrays[name] for name in arrays if name.startswith("parameter.")
        }
        estimator = getattr(daskcluster, header["estimator"])(**header["parameters"], **given)
        stream = (
            Stream(*(arrays[f"stream.{name}"] for name in Stream._fields))
            if "stream.means" in arrays
            else None
        )
        per_cluster = [arrays["sizes"], arrays["weights"], *(stream[1:] if stream else ())]
        if any(array.shape != (model.n_clusters,) for array in per_cluster) or (
            stream and stream.means.shape != model.centers.shape
        ):
            raise ValueError("its arrays do not fit together")
        figures = header["fit"] | {"history": [Step(*step) for step in header["fit"]["history"]]}
        figures |= {"sizes": arrays["sizes"], "weights": arrays["weights"], "stream": stream}
        if header["estimator"] == "HierarchicalClustering":
            estimator._adopt(TreeFit(model, summary=_restore_summary(model.tree, arrays), **figures))
        else:
            estimator._adopt(Fit(model, **figures))
        estimator._columns = header["columns"]
        if header["named"]:
            estimator.feature_names_in_ = np.array(header["columns"], dtype=object)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The model file is damaged ({error}); restore it or fit again.") from error
    return estimator


def _restore_summary(tree: Tree | None, arrays: Arrays) -> Summary:
    if tree is None:
        raise ValueError("it holds no tree")
    summary = Summary(tree.centers, tree.sizes, *(arrays[f"summary.{name}"] for name in _SUMMARY_EXTRAS))
    n = len(tree.centers)
    shapes = (summary.sizes, summary.weights, summary.means, summary.inertia, tree.linkage)
    if [array.shape for array in shapes] != [(n,), (n,), tree.centers.shape, (), (n - 1, 4)]:
        raise ValueError("its arrays do not fit together")
    children = tree.linkage[:, :2]
    each_once = np.array_equal(np.sort(children, axis=None), np.arange(2 * n - 2))
    if not each_once or (children.max(axis=1) >= n + np.arange(n - 1)).any():
        raise ValueError("its merges do not form a tree")
    return summary
