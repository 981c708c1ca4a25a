"""Leaving out a cube's masked samples, which hold NaN, and giving results back their places."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import dask
import numpy as np

from daskcluster.engine.inputs.checksums import changed_input
from daskcluster.engine.inputs.lazy import Data, is_lazy
from daskcluster.engine.scheduling import compute
from daskcluster.errors import InputError

NO_LABEL = -1


class Mask(NamedTuple):
    features: np.ndarray  # whether each has a value in any sample
    lengths: tuple[int, ...]  # per chunk, the rows that have all of those


def find_mask(samples: Data) -> Mask:
    """It takes one pass."""
    if is_lazy(samples):
        parts = compute(*map(dask.delayed(_fullest_rows), samples.to_delayed().ravel()))
    else:
        parts = (_fullest_rows(samples),)
    features = np.logical_or.reduce([seen for seen, _ in parts])
    return Mask(features, tuple(n_rows if np.array_equal(seen, features) else 0 for seen, n_rows in parts))


def _fullest_rows(values: np.ndarray) -> tuple[np.ndarray, int]:
    """The features that have a value here, and how many rows have all of them."""
    missing = np.isnan(values)
    seen = ~missing.all(axis=0)
    return seen, len(values) - int(
        np.count_nonzero((missing if seen.all() else missing[:, seen]).any(axis=1))
    )


def complete_rows(values: Data, samples: Data, lengths: tuple[int, ...]) -> Data:
    """Those rows of `values` in which `samples` has no NaN. Both are chunked alike."""
    if sum(lengths) == samples.shape[0]:
        return values
    if not is_lazy(samples):
        return _complete(values, samples, lengths[0])
    return _per_chunk(_complete, values, samples, lengths, lengths)


def in_place(labels: Data, samples: Data, lengths: tuple[int, ...]) -> Data:
    """The labels of `complete_rows`, with NO_LABEL for each row between them."""
    if sum(lengths) == samples.shape[0]:
        return labels
    if not is_lazy(samples):
        return _in_place(labels, samples, lengths[0])
    return _per_chunk(_in_place, labels, samples, lengths, samples.chunks[0])


def skipping_masked(
    function: Callable[[np.ndarray, int, Sequence[str] | None], np.ndarray],
    values: np.ndarray,
    start: int,
    names: Sequence[str] | None,
) -> np.ndarray:
    """`function` of the rows without NaN. The others get NO_LABEL, NaN or False, as its type allows."""
    kept = ~np.isnan(values).any(axis=1)
    try:
        return _spread(function(_compress(values, kept), start, names), kept)
    except InputError:  # again, so that the message counts the masked rows too
        return function(np.where(kept[:, None], values, 0), start, names)


def _per_chunk(
    function: Callable[..., np.ndarray],
    values: Data,
    samples: Data,
    lengths: Sequence[int],
    rows: Sequence[int],
) -> Data:
    import dask.array as da

    axes = "ij"[: values.ndim]
    return da.blockwise(
        partial(_with_length, function),
        axes,
        *(values, axes),
        *(samples, "ij"),
        *(da.from_array(np.array(lengths), 1), "i"),
        concatenate=False,
        align_arrays=False,
        adjust_chunks={"i": tuple(rows)},
        meta=values._meta,
    )


def _with_length(
    function: Callable[..., np.ndarray], values: np.ndarray, samples: Data, length: np.ndarray
) -> np.ndarray:
    # Where the result has no columns, Dask gives the samples' one chunk of columns in a list.
    return function(values, samples[0] if isinstance(samples, list) else samples, int(length[0]))


def _kept(samples: np.ndarray, length: int) -> np.ndarray:
    kept = ~np.isnan(samples).any(axis=1)
    if np.count_nonzero(kept) != length:
        raise changed_input()
    return kept


def _complete(values: np.ndarray, samples: np.ndarray, length: int) -> np.ndarray:
    return _compress(values, _kept(samples, length))


def _in_place(labels: np.ndarray, samples: np.ndarray, length: int) -> np.ndarray:
    return _spread(labels, _kept(samples, length))


def _compress(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    if kept.all():
        return values
    # Along the direction in which the values lie in memory.
    return values.T.compress(kept, axis=-1).T if values.flags.f_contiguous else values.compress(kept, axis=0)


def _spread(results: np.ndarray, kept: np.ndarray) -> np.ndarray:
    filler = {"i": NO_LABEL, "f": np.nan, "b": False}[results.dtype.kind]
    spread = np.full((len(kept), *results.shape[1:]), filler, results.dtype)
    spread[kept] = results
    return spread
