"""Opening what was saved: an estimator's file, or a result folder."""

from os import PathLike, fspath
from typing import Any

from daskcluster.errors import InputError
from daskcluster.jobs.failures import explained
from daskcluster.storage.model_file import unpacked
from daskcluster.storage.paths import if_present, locate, name_of, storage_errors


def load_model(path: str | PathLike[str]) -> Any:
    """The estimator that `save` wrote, or a result folder's model, whose `predict` takes raw rows."""
    with explained():
        fs, location = locate(path)
        name, info = name_of(fs, location), None
        with storage_errors(name):
            with if_present():
                info = fs.info(location)
            if info is None:
                raise InputError(f"There is no model file or result folder at {name}.")
            # A web server shows a folder as a page.
            is_folder = info["type"] == "directory" or info.get("mimetype") == "text/html"
            # Read whole, so that a connection that breaks is not taken for a damaged file.
            data = b"" if is_folder else fs.cat_file(location)
        if is_folder:
            from daskcluster.jobs.output import Output

            return Output(fspath(path)).model()
    from daskcluster.estimators.saving import restore_estimator

    with unpacked(data, name) as record:
        if "estimator" not in record:
            raise InputError(f"{name} is part of a result; give load_model the folder that holds it.")
        return restore_estimator(record)
