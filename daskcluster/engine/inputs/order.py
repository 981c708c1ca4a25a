"""Whether the rows of an input have a fixed order, as anything that is paired with them by position needs."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from daskcluster.engine.inputs.lazy import Data, is_lazy, is_lazy_frame
from daskcluster.errors import InputError

# The order after these steps depends on which task ends first, or on how Dask partitions each selection.
_SHUFFLE_STEPS = re.compile("Shuffle|P2P|BroadcastJoin")
# The same steps in the graph of an array that was made from a frame, where only the tasks' names remain.
# These are of inner tasks, since a persisted chunk keeps the name of the last task that made it.
_SHUFFLE_TASKS = re.compile(r"zpartd-|(shuffle|hash-join)-transfer|group-\w*shuffle|inter-broadcastjoin")


def is_shuffled(X: Data) -> bool:
    """Whether X is a Dask collection whose rows may come in another order each time that it is computed."""
    if is_lazy_frame(X):
        return any(_SHUFFLE_STEPS.search(type(step).__name__) for step in X.optimize(fuse=False).expr.walk())
    if not is_lazy(X):
        return False
    layers = [layer for layer in X.dask.layers.values() if layer.is_materialized()]
    names = {key[0] if isinstance(key, tuple) else key for layer in layers for key in layer}
    return any(_SHUFFLE_TASKS.match(str(name)) for name in names)


def require_fixed_order(X: Data, purpose: str, name: str = "X") -> None:
    if is_shuffled(X):
        raise InputError(
            f"{name} comes from a shuffle (as by merge, set_index or sort_values), so the order of its rows "
            f"varies, which {purpose} cannot follow. Call persist() on the whole frame first, and take "
            "columns and arrays from the result."
        )


class IndexHash(NamedTuple):
    """Of a pandas index: enough to tell the same labels in another order, chunk by chunk."""

    length: int
    labels: int  # the sum of the labels' hashes
    order: int  # the same, each times its position

    @classmethod
    def of(cls, chunk: Data) -> "IndexHash":
        from pandas.util import hash_pandas_object

        hashes = hash_pandas_object(chunk.index).to_numpy()
        return cls(len(hashes), int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64)))

    @classmethod
    def joined(cls, parts: Iterable["IndexHash"]) -> "IndexHash":
        length = labels = order = 0
        for part in parts:
            order += part.order + length * part.labels
            length, labels = length + part.length, labels + part.labels
        return cls(length, labels % 2**64, order % 2**64)


def require_same_order(rows: IndexHash, weights: IndexHash) -> None:
    """Pairing by position and by index would disagree, and only the caller knows which is meant."""
    if (rows.length, rows.labels) == (weights.length, weights.labels) and rows.order != weights.order:
        raise InputError(
            "sample_weight has the index of X in another order. Give both one order, as by "
            "sample_weight.loc[X.index], or pass sample_weight.values to pair them by position."
        )
