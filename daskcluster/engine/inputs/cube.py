"""An xarray cube as rows x features, and results per row as maps over the cube's other dimensions.

Rows are in the order of the cube's own elements, whatever its chunks. So a lazy cube is first cut into
strips, each of which holds consecutive rows with all their features.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import product
from typing import TypeAlias

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

from daskcluster.engine.inputs.lazy import Data, Dims, is_lazy
from daskcluster.engine.inputs.matrix import float_type, not_numbers
from daskcluster.engine.ranges import equal_ranges
from daskcluster.engine.scheduling import compute
from daskcluster.errors import InputError
from daskcluster.wording import free_name, listing

Chunks: TypeAlias = tuple[tuple[int, ...], ...]

_STRIP_BYTES = 2**25
_PACKING = {"_FillValue", "missing_value", "scale_factor", "add_offset"}  # attributes of undecoded values
_VALUES = "values"  # a DataArray's name while it is handled as a Dataset


class Cube:
    """`dim` names the dimensions that hold the features. A Dataset's variables are features too."""

    def __init__(self, X: xr.DataArray | xr.Dataset, dim: Dims) -> None:
        self.dims = (dim,) if isinstance(dim, str) else tuple(dim or ())
        self._is_array = isinstance(X, xr.DataArray)
        if len(set(self.dims) & set(X.dims)) < len(self.dims) or (dim is None and self._is_array):
            raise InputError(
                f"dim is {dim!r}; name the dimensions that hold the features, among "
                f"{listing(list(map(str, X.dims)))}."
            )
        self._variables = _variables(X)
        widest = max(self._variables.values(), key=lambda each: len(set(each.dims) - set(self.dims)))
        self._sizes = {name: size for name, size in widest.sizes.items() if name not in self.dims}
        if not (self._sizes and all(self._sizes.values())):
            raise InputError(f"X has no samples: its sizes are {dict(X.sizes)}, and dim is {dim!r}.")
        self._coords = (
            xr.Dataset(coords=X.coords).drop_dims(set(X.dims) - set(self._sizes), errors="ignore").coords
        )
        self._grid_mapping = widest.attrs.get("grid_mapping", widest.encoding.get("grid_mapping"))
        self.names = [name for variable in self._variables for name in self._feature_names(variable)]
        self._strips = self._cut(widest) if any(is_lazy(each) for each in self._variables.values()) else None
        self.samples = self._stack({f"Variable {name!r}": each for name, each in self._variables.items()})

    def weights(self, weights: Data) -> Data:
        """One weight per row of `samples`. A DataArray is matched by dimension names and coordinates."""
        if not isinstance(weights, xr.DataArray):
            if np.ndim(weights) and np.shape(weights) != tuple(self._sizes.values()):
                raise InputError(
                    f"sample_weight has shape {np.shape(weights)}, but the samples have the sizes "
                    f"{self._sizes}; give a DataArray over some of these."
                )
            weights = xr.DataArray(weights, dims=list(self._sizes)[: np.ndim(weights)])
        if over_features := [name for name in weights.dims if name in self.dims]:
            raise InputError(
                f"sample_weight varies along {over_features[0]!r}, which holds features. To weight those, "
                "multiply X by the square root of the weights."
            )
        shared = {name: index for name, index in self._coords.indexes.items() if name in weights.indexes}
        weights = weights.reindex({name: shared[name] for name in shared if name in weights.dims})
        return self._stack({"sample_weight": weights.astype(np.float64)})[:, 0]

    def as_map(self, values: Data, name: str) -> xr.DataArray:
        """One value per row of `samples`, or several along a last dimension `name`."""
        extra = values.shape[1:]
        if self._strips is None:
            data = values.reshape(*self._sizes.values(), *extra)
        else:
            shape = [each[0] if len(set(each)) == 1 else -1 for each in self._strips]  # one can vary
            chunks = (*self._strips, *values.chunks[1:])
            data = _regroup(partial(_reshape, (*shape, *extra)), [values], chunks, values.dtype)
        last = [free_name(name, list(map(str, [*self._sizes, *self._coords])))] * len(extra)
        result = xr.DataArray(data, self._coords, [*self._sizes, *last]).rename(None if extra else name)
        if self._grid_mapping:
            result.encoding["grid_mapping"] = self._grid_mapping
        return result

    def as_features(self, values: np.ndarray, name: str) -> xr.DataArray | xr.Dataset:
        """Rows of features in the shape that these have in the cube, along a first dimension `name`."""
        parts, name = {}, free_name(name, self.dims)
        for variable, array in self._variables.items():
            own = self._feature_dims(array)
            shape = [array.sizes[each] for each in own]
            part, values = np.hsplit(values, [math.prod(shape)])
            coords = {key: coord for key, coord in array.coords.items() if set(coord.dims) <= set(own)}
            parts[variable] = xr.DataArray(part.reshape(len(part), *shape), coords, [name, *own])
        return parts[_VALUES] if self._is_array else xr.Dataset(parts)

    def _feature_dims(self, array: xr.DataArray) -> list[str]:
        return [name for name in self.dims if name in array.dims]

    def _feature_names(self, variable: Hashable) -> list[str]:
        """Such as `red`, or `height lat=50.0 lon=-10.0`. Where there are no coordinates, positions count."""
        array, parts = self._variables[variable], [] if self._is_array else [[str(variable)]]
        for name in (own := self._feature_dims(array)):
            size, prefix = array.sizes[name], "" if self._is_array and len(own) == 1 else f"{name}="
            labelled = name in array.indexes and array.indexes[name].is_unique
            labels = array.indexes[name] if labelled else [f"{i + 1}/{size}" for i in range(size)]
            parts.append([f"{prefix}{label}" for label in labels])
        return [" ".join(words) or _VALUES for words in product(*parts)]

    def _cut(self, array: xr.DataArray) -> Chunks:
        """Strips: single steps of the first dimensions, ranges of the next, and the others whole."""
        sizes = list(self._sizes.values())
        dtype = float_type(*(each.dtype for each in self._variables.values()))
        most_rows = max(_STRIP_BYTES // (max(len(self.names), 1) * dtype.itemsize), 1)
        axis = next(i for i in range(len(sizes)) if math.prod(sizes[i + 1 :]) <= most_rows)
        step = most_rows // math.prod(sizes[axis + 1 :])
        chunks = array.chunksizes.get(list(self._sizes)[axis], [sizes[axis]])
        cuts = [
            stop - start for each in chunks if each for start, stop in equal_ranges(each, -(-each // step))
        ]
        return (
            *((1,) * size for size in sizes[:axis]),
            tuple(cuts),
            *((size,) for size in sizes[axis + 1 :]),
        )

    def _stack(self, arrays: dict[str, xr.DataArray]) -> Data:
        parts = [self._broadcast(title, array) for title, array in arrays.items()]
        join = partial(_join, n_dims=len(self._sizes))
        if self._strips is None:
            return join(*parts)
        rows = tuple(math.prod(shape) for shape in product(*self._strips))
        width = sum(math.prod(part.shape[len(self._sizes) :]) for part in parts)
        return _regroup(join, parts, (rows, (width,)), float_type(*(part.dtype for part in parts)))

    def _broadcast(self, title: str, array: xr.DataArray) -> Data:
        """The array's values over all the sample dimensions, followed by its own feature dimensions."""
        own = self._feature_dims(array)
        if any(self._sizes.get(name) != size for name, size in array.sizes.items() if name not in own):
            raise InputError(
                f"{title} has the sizes {dict(array.sizes)}, which do not fit the samples' {self._sizes}. "
                "Leave it out, or name its other dimensions in dim."
            )
        shape = (*self._sizes.values(), *(array.sizes[name] for name in own))
        variable, dims = array.variable, [*self._sizes, *own]
        if self._strips is None:
            data = variable.set_dims(dims).data  # a missing dimension gets length 1
            return np.broadcast_to(compute(data)[0] if is_lazy(data) else data, shape)
        chunks = (*self._strips, *((array.sizes[name],) for name in own))
        # Cut before transposing: chunks are joined faster in the layout that they have.
        cut = da.asarray(variable.data).rechunk(
            tuple(chunks[dims.index(name)] for name in variable.dims), method="tasks"
        )
        return da.broadcast_to(variable.copy(deep=False, data=cut).set_dims(dims).data, shape, chunks)


def _variables(X: xr.DataArray | xr.Dataset) -> dict[Hashable, xr.DataArray]:
    """With fill values as NaN. A variable without dimensions, such as a map projection, is no feature."""
    dataset = X.to_dataset(name=_VALUES) if isinstance(X, xr.DataArray) else X
    if any(_PACKING & set(each.attrs) for each in dataset.data_vars.values()):
        dataset = xr.decode_cf(dataset, decode_times=False, decode_timedelta=False, decode_coords=False)
    variables = {name: each for name, each in dataset.data_vars.items() if each.ndim}
    for name, each in variables.items():
        if each.dtype.kind not in "biuf":
            raise not_numbers(name, each.dtype)
    if not variables:
        raise InputError("X has no variable with a dimension.")
    return variables


def _join(*parts: np.ndarray, n_dims: int) -> np.ndarray:
    """Arrays whose first `n_dims` dimensions are the samples, as one matrix."""
    n_rows, dtype = math.prod(parts[0].shape[:n_dims]), float_type(*(part.dtype for part in parts))
    tables = [part.reshape(n_rows, -1) for part in parts]
    if len(tables) == 1:
        return tables[0].astype(dtype, copy=False)
    return np.concatenate([table.T for table in tables], dtype=dtype).T


def _reshape(shape: tuple[int, ...], values: np.ndarray) -> np.ndarray:
    return values.reshape(shape)


def _regroup(
    function: Callable[..., np.ndarray], arrays: Sequence[da.Array], chunks: Chunks, dtype: np.dtype
) -> da.Array:
    """An array whose i-th chunk is `function` of each array's i-th chunk, counted in C order."""
    name = f"cube-{tokenize(function, *arrays, chunks)}"
    places = zip(np.ndindex(*map(len, chunks)), *(np.ndindex(each.numblocks) for each in arrays), strict=True)
    tasks = {
        (name, *place): Task(
            (name, *place),
            function,
            *(TaskRef((each.name, *at)) for each, at in zip(arrays, sources, strict=True)),
        )
        for place, *sources in places
    }
    graph = HighLevelGraph.from_collections(name, tasks, arrays)  # type: ignore[arg-type]
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))
