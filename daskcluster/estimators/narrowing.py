"""When an estimator fits on the columns in use, and how its fit, its `init` and new rows follow."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import TypeVar

import numpy as np

from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.settings import IterativeSettings, Settings, require_room
from daskcluster.engine.blocks import as_block
from daskcluster.engine.inputs.lazy import Data, is_lazy
from daskcluster.engine.inputs.matrix import as_matrix
from daskcluster.engine.inputs.source import Source
from daskcluster.engine.inputs.sparse import columns_in_use, is_sparse
from daskcluster.engine.inputs.used_columns import UsedColumns
from daskcluster.engine.rows import MOST_FEATURES
from daskcluster.engine.survey import LARGEST_VALUE, survey_block
from daskcluster.errors import InputError
from daskcluster.estimators.labelling import RowFunction

# Up to here rows keep all their columns, and so round exactly as their dense form does.
_CHEAP_CENTER_VALUES = 2**24
_MOST_DENSE_VALUES = 2**30  # of `cluster_centers_`

S = TypeVar("S", bound=Settings)


def columns_to_fit(source: Source, settings: Settings) -> UsedColumns | None:
    """Those that the rows or `init` use, or None for all."""
    k, d = settings.n_clusters or 1, source.n_features
    if (
        source.n_stored is None
        or not any(source.chunk_lengths())
        or (d <= MOST_FEATURES and k * d <= _CHEAP_CENTER_VALUES)
    ):
        return None
    init = _given_centers(settings, d)
    return _union(source, k, *([] if init is None else [columns_in_use(init)]))


def continued(fit: Fit, used: UsedColumns, source: Source, k: int) -> tuple[Fit, UsedColumns | None]:
    """A stream's fit, with room for the columns that more rows bring. Dense rows bring them all."""
    more = None if source.n_stored is None else _union(source, k, used.numbers)
    require_room(k, k, more.width if more else used.n_features)
    if more and more.width == used.width:
        return fit, used

    def moved(centers: np.ndarray) -> np.ndarray:
        return (more.narrow(used.widen(centers)) if more else used.widen(centers)).toarray()

    stream = fit.stream and fit.stream._replace(means=moved(fit.stream.means))
    return replace(fit, model=replace(fit.model, centers=moved(fit.model.centers)), stream=stream), more


def with_dense_init(settings: S, n_features: int, used: UsedColumns | None) -> S:
    """The settings, with given centers as the fit takes them."""
    if not (used or is_sparse(getattr(settings, "init", None))):
        return settings
    if (init := _given_centers(settings, n_features)) is None:
        return settings
    assert isinstance(settings, IterativeSettings)
    require_room(settings.n_clusters, settings.n_clusters, used.width if used else n_features)
    return replace(settings, init=(used.narrow(init) if used else init).toarray())


def on_narrowed(
    used: UsedColumns, function: RowFunction, values: np.ndarray, start: int, names: Sequence[str] | None
) -> np.ndarray:
    narrowed = used.narrow(values)
    if not np.abs(narrowed.data).max(initial=0).item() <= LARGEST_VALUE:  # to name the caller's own column
        survey_block(as_block(values, start=start)).check_values(names)
    return function(narrowed, start, None)


def dense_centers(centers: np.ndarray, used: UsedColumns) -> np.ndarray:
    if (size := len(centers) * used.n_features) > _MOST_DENSE_VALUES:
        raise InputError(f"cluster_centers_ would take {size * 8 / 1e9:,.0f} GB; use sparse_centers_.")
    return used.widen(centers).toarray()


def _union(source: Source, k: int, *others: np.ndarray) -> UsedColumns:
    own = source.used_columns if is_lazy(source.chunks[0]) else columns_in_use(source.chunks[0][0])
    assert own is not None
    used = UsedColumns(reduce(np.union1d, others, own), source.n_features)
    require_room(k, k, used.width, f"{len(used.numbers):,} columns in use")
    return used


def _given_centers(settings: Settings, n_features: int) -> Data:
    if not isinstance(settings, IterativeSettings) or isinstance(settings.init, str):
        return None
    if (shape := np.shape(settings.init)) != (wanted := (settings.n_clusters, n_features)):
        raise InputError(f"init has shape {shape}; it must be n_clusters x features, {wanted}.")
    return as_matrix(settings.init, np.float64)
