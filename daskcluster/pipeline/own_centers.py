"""Centers and models that the user brings: a .npy file to start from, or an estimator saved from Python."""

from io import BytesIO

import numpy as np

from daskcluster.algorithms.methods import model_from_record
from daskcluster.algorithms.mixture.model import MixtureModel
from daskcluster.algorithms.model import Model
from daskcluster.errors import InputError
from daskcluster.profiles.space import Space
from daskcluster.redaction import redact
from daskcluster.storage.folder import read_file
from daskcluster.storage.model_file import unpacked
from daskcluster.tables.features.choice import choose_features
from daskcluster.tables.features.options import FeatureOptions
from daskcluster.tables.passes.dataset import Dataset
from daskcluster.tables.sources.table import Table
from daskcluster.wording import counted, listing, mention


def initial_centers(path: str, space: Space) -> np.ndarray:
    """A file's centers, which are in the input's units, as scaled features."""
    content, about = read_file(path), f"{mention('init')} is {redact(path)}"
    try:
        centers = np.lib.format.read_array(BytesIO(content), allow_pickle=False).astype(np.float64)
    except (ValueError, TypeError, EOFError) as error:
        raise InputError(f"{about}, which is no .npy file of numbers ({error}).") from None
    shown = np.array(space.kinds) != "depth"
    if centers.ndim != 2 or centers.shape[1] != shown.sum() or not len(centers):
        raise InputError(
            f"{about}, of shape {centers.shape}. It needs a row per cluster, and a column for each of the "
            f"{counted(int(shown.sum()), 'feature')}: {listing(np.array(space.names)[shown].tolist(), 5)}."
        )
    values = np.zeros((len(centers), len(shown)))
    values[:, shown] = centers
    return space.to_points(values)


def saved_estimator(path: str) -> tuple[Model, list[str] | None]:
    """The model of a file that an estimator's `save` wrote, and the columns that it was fitted on."""
    with unpacked(read_file(path), redact(path)) as record:
        if "estimator" not in record:
            raise InputError(f"{redact(path)} is part of a result; give the folder that holds it.")
        return model_from_record(record), record["columns"]


def numbers_as_given(table: Table, model: Model, columns: list[str] | None) -> Dataset:
    """The table as an estimator takes it: its own columns or one of vectors, unscaled and unfilled."""
    options = FeatureOptions(columns=tuple(columns) if columns else None, scale="none", missing="error")
    data = choose_features(table, options, takes_sparse=not isinstance(model, MixtureModel))
    features, width = data.features, model.centers.shape[1]
    kinds = {feature.kind for feature in features.used}
    if features.n_features != width or not (kinds <= {"number", "flag"} if columns else kinds == {"vector"}):
        needed = (
            f"numbers in {listing(columns)}" if columns else f"one column of vectors of {width:,} numbers"
        )
        raise InputError(
            f"The model needs {needed}, but the input gives {counted(features.n_features, 'feature')} from "
            f"{listing(features.columns)}. A model fitted on a DataFrame finds its columns by name."
        )
    return data
