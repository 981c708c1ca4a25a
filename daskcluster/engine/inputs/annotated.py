"""A Dask array that keeps the `dask.annotate` settings of its input, such as the resources that it needs."""

import dask.array as da
from dask.highlevelgraph import HighLevelGraph


def is_annotated(X: da.Array) -> bool:
    return any(layer.annotations for layer in X.dask.layers.values())


def keeping_annotations(X: da.Array) -> da.Array:
    return _Unfused(X.dask, X.name, X.chunks, meta=X._meta) if is_annotated(X) else X


def _unchanged(graph: HighLevelGraph, _keys: object, **_options: object) -> HighLevelGraph:
    return graph


class _Unfused(da.Array):
    """Dask drops annotations when it fuses an array's tasks."""

    __dask_optimize__ = staticmethod(_unchanged)
