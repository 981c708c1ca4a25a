"""An estimator's side of xarray cubes: matching their features to a model's, and maps of the results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from daskcluster.engine.inputs.lazy import Data, Dims, is_xarray
from daskcluster.engine.inputs.masks import complete_rows, find_mask, in_place
from daskcluster.errors import InputError
from daskcluster.estimators.labelling import Prepared
from daskcluster.wording import listing

if TYPE_CHECKING:
    from daskcluster.engine.inputs.cube import Cube


def as_cube(X: Data, dim: Dims, fitted_dims: Dims) -> "Cube | None":
    """None for any other input. Without `dim`, a 2-D DataArray is rows x features, as an array is."""
    if not is_xarray(X):
        if dim is not None:
            raise InputError(f"dim is {dim!r}, but X is a {type(X).__name__}; dim is for xarray input.")
        return None
    dim = fitted_dims if dim is None else dim
    if dim is None and getattr(type(X), "ndim", None) and X.ndim == 2:
        return None
    from daskcluster.engine.inputs.cube import Cube  # xarray is optional

    return Cube(X, dim)


def feature_positions(cube: "Cube", names: Sequence[str] | None) -> np.ndarray:
    """Where a model's features are among the cube's. A model without names takes them all, in order."""
    if names is None:
        return np.arange(len(cube.names))
    positions = {name: position for position, name in enumerate(cube.names)}
    if missing := [name for name in names if name not in positions]:
        raise InputError(
            f"X lacks the features {listing(missing, 4)} that the model was fitted on; it has "
            f"{listing(cube.names, 4)}."
        )
    return np.array([positions[name] for name in names])


def samples_of(cube: "Cube", names: Sequence[str] | None) -> Data:
    """The cube's samples, masked ones too, with a model's features."""
    if names is None or list(names) == cube.names:
        return cube.samples
    select = partial(np.take, indices=feature_positions(cube, names), axis=1)
    if isinstance(cube.samples, np.ndarray):
        return select(cube.samples)
    return cube.samples.map_blocks(
        select, chunks=(cube.samples.chunks[0], (len(names),)), meta=cube.samples._meta
    )


def unmasked_rows(
    cube: "Cube", sample_weight: Data, names: Sequence[str] | None, fitting: bool
) -> tuple[Prepared, Sequence[str] | None]:
    """The samples without NaN, and their features. A new fit leaves out features that are always NaN."""
    weights = None if sample_weight is None else cube.weights(sample_weight)
    features, lengths = find_mask(samples_of(cube, names))
    if fitting:
        if not (features.any() and any(lengths)):
            raise InputError("Every sample of X has a NaN. Fill some, or drop the features that have most.")
        names = [name for name, seen in zip(cube.names, features, strict=True) if seen]
    elif not features.all():
        lengths = (0,) * len(lengths)
    samples = samples_of(cube, names)
    rows, weights = (
        None if each is None else complete_rows(each, samples, lengths) for each in (samples, weights)
    )
    return Prepared(rows, weights, _LabelMap(cube, samples, lengths)), names


@dataclass(frozen=True)
class _LabelMap:
    cube: "Cube"
    samples: Data
    lengths: tuple[int, ...]

    def __call__(self, labels: Data) -> Data:
        return self.cube.as_map(in_place(labels, self.samples, self.lengths), "cluster")
