"""The model file: a NumPy .npz of plain arrays and one JSON header. Reading it never runs code."""

import json
import zipfile
from io import BytesIO
from typing import IO, Any

import numpy as np

from daskcluster.algorithms.model import Model, Tree
from daskcluster.algorithms.settings import MOST_MODEL_VALUES
from daskcluster.engine import METRICS
from daskcluster.engine.survey import LARGEST_VALUE
from daskcluster.errors import InputError

FORMAT_VERSION = 1
_MOST_BYTES = 4 * 8 * MOST_MODEL_VALUES

Arrays = dict[str, np.ndarray]


def write_model(file: IO[bytes], model: Model, header: dict[str, Any], arrays: Arrays | None = None) -> None:
    """Write a model, with a header and arrays that are the caller's own."""
    text = json.dumps(
        {"format": "daskcluster-model", "version": FORMAT_VERSION, "metric": model.metric, "header": header}
    )
    entries: dict[str, Any] = {"json": np.frombuffer(text.encode(), np.uint8), "centers": model.centers}
    if model.prices is not None:
        entries["prices"] = model.prices
    if model.tree is not None:
        entries |= {f"tree.{name}": array for name, array in model.tree._asdict().items()}
    entries |= {f"extra.{name}": array for name, array in (arrays or {}).items()}
    np.savez(file, **entries)


def read_model(file: IO[bytes]) -> tuple[Model, dict[str, Any], Arrays]:
    try:
        entries = _read_entries(file)
        about = json.loads(entries["json"].tobytes())
        if about["version"] > FORMAT_VERSION:
            raise InputError(
                f"The model file has format {about['version']}, but this daskcluster reads formats up to "
                f"{FORMAT_VERSION}; upgrade daskcluster."
            )
        tree = (
            Tree(*(entries[f"tree.{name}"] for name in Tree._fields)) if "tree.centers" in entries else None
        )
        model = Model(entries["centers"], about["metric"], entries.get("prices"), tree)
        _check(model)
        extra = {name.removeprefix("extra."): entries[name] for name in entries if name.startswith("extra.")}
        return model, about["header"], extra
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        EOFError,
        LookupError,
        MemoryError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f"This is not a daskcluster model file, or it is damaged ({error}); restore it or fit again."
        ) from error


def _read_entries(file: IO[bytes]) -> Arrays:
    if not zipfile.is_zipfile(file):
        raise ValueError("it is no complete zip archive")
    file.seek(0)
    with zipfile.ZipFile(BytesIO(file.read())) as archive:
        if (size := sum(entry.file_size for entry in archive.infolist())) > _MOST_BYTES:
            raise ValueError(f"it would take {size / 1e9:.1f} GB, above the limit of {_MOST_BYTES / 1e9:.1f}")
        if damaged := archive.testzip():
            raise ValueError(f"the checksum of {damaged} is wrong")
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
            for name in archive.namelist()
        }


def _check(model: Model) -> None:
    """Kernels trust shapes and indices, so a file's must be checked."""
    k, d = model.centers.shape
    sound = model.metric in METRICS and k > 0 and d > 0 and np.abs(model.centers).max() <= LARGEST_VALUE
    if model.prices is not None:
        sound = (
            sound and model.tree is None and model.prices.shape == (k,) and np.isfinite(model.prices).all()
        )
    if (tree := model.tree) is not None:
        sound = sound and tree.centers.shape == (len(tree.clusters), d) and np.isfinite(tree.centers).all()
        sound = sound and tree.clusters.min() >= 0 and tree.clusters.max() < k
    if not sound:
        raise ValueError("its arrays do not fit together")
