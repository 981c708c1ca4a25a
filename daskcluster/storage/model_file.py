"""The model file: a NumPy .npz of plain arrays and one JSON header. Reading it never runs code.

What is stored is a record: nested dicts of JSON values and arrays. Each array is an entry named after its
path, such as `centers` or `baseline.ids`, and all the rest is in the entry `json`. A CSR array is a
dict of its parts.
"""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import numpy as np

from daskcluster.errors import InputError
from daskcluster.storage.migrations import model_from_format_1

FORMAT = 2
_MOST_BYTES = 2**33  # unpacked; room for several arrays the size of the largest centers
_CSR_PARTS = ("data", "indices", "indptr")

Record = dict[str, Any]


def pack(record: Record) -> bytes:
    arrays: dict[str, Any] = {}

    def without_arrays(part: Record, prefix: str) -> Record:
        rest = {}
        for name, value in part.items():
            if hasattr(value, "indptr"):
                value = {"shape": [*map(int, value.shape)]} | {
                    part: getattr(value, part) for part in _CSR_PARTS
                }
            if isinstance(value, np.ndarray):
                arrays[prefix + name] = value
            else:
                rest[name] = without_arrays(value, f"{prefix}{name}.") if isinstance(value, dict) else value
        return rest

    header = {"format": "daskcluster-model", "version": FORMAT, "record": without_arrays(record, "")}
    np.savez(file := BytesIO(), json=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return file.getvalue()


@contextmanager
def unpacked(data: bytes, name: str) -> Iterator[Record]:
    """The file's record, in today's format. What goes wrong in using it is put down to a damaged file."""
    try:
        arrays = _read_arrays(data)
        header = json.loads(arrays.pop("json").tobytes())
        if header["version"] > FORMAT:
            raise InputError(
                f"{name} has format {header['version']}, but this daskcluster reads formats up to {FORMAT}; "
                "upgrade daskcluster."
            )
        yield model_from_format_1(header, arrays) if header["version"] == 1 else _joined(header, arrays)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        AttributeError,
        EOFError,
        LookupError,
        MemoryError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f"{name} is not a daskcluster model file, or it is damaged ({error}); restore it or fit again."
        ) from error


def require(sound: object) -> None:
    """For checks of a record: kernels trust shapes and indices, so those from a file must be checked."""
    if not sound:
        raise ValueError("its arrays do not fit together")


def _joined(header: Record, arrays: dict[str, np.ndarray]) -> Record:
    for path, array in arrays.items():
        part, (*parents, name) = header["record"], path.split(".")
        for parent in parents:
            part = part[parent]
        part[name] = array
    return _with_sparse_arrays(header["record"])


def _with_sparse_arrays(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if not isinstance(part.get("indptr"), np.ndarray):
        return {name: _with_sparse_arrays(value) for name, value in part.items()}
    from scipy.sparse import csr_array

    rows = csr_array(tuple(part[name] for name in _CSR_PARTS), tuple(part["shape"]))
    rows.check_format()
    rows.sum_duplicates()
    return rows


def _read_arrays(data: bytes) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(BytesIO(data)) as archive:
        if (size := sum(entry.file_size for entry in archive.infolist())) > _MOST_BYTES:
            raise ValueError(f"it would take {size / 1e9:.1f} GB, above the limit of {_MOST_BYTES / 1e9:.1f}")
        if damaged := archive.testzip():
            raise ValueError(f"the checksum of {damaged} is wrong")
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
            for name in archive.namelist()
        }
