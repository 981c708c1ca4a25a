"""Opening what was saved: an estimator's file, or a result folder."""

from os import PathLike, fspath
from typing import Any

import fsspec

from daskcluster.algorithms.archive import read_model
from daskcluster.errors import InputError


def load_model(path: str | PathLike[str]) -> Any:
    """The estimator that `save` wrote, or a result folder's model, whose `predict` takes raw rows."""
    filesystem, location = fsspec.url_to_fs(fspath(path))
    if not filesystem.exists(location):
        raise InputError(f"There is no model file or result folder at {location}.")
    if filesystem.isdir(location):
        from daskcluster.jobs.table_model import TableModel

        return TableModel.open(fspath(path))
    with filesystem.open(location, "rb") as file:
        model, header, arrays = read_model(file)
    if "estimator" not in header:
        raise InputError(f"{location} is part of a result; give load_model the folder that holds it.")
    from daskcluster.estimators.storage import restore_estimator

    return restore_estimator(model, header, arrays)
