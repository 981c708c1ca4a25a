"""Files to rows, columns to features, and labelled rows back to files.

table = open_table(["customers.csv"])
data = choose_features(table)
write_labels(data, label, "segments")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from daskcluster.tables.choice import choose_features
    from daskcluster.tables.dataset import Dataset, apply_features
    from daskcluster.tables.features import FeatureRows, Features
    from daskcluster.tables.labels import LabelledRows, Written, write_labels
    from daskcluster.tables.options import FeatureOptions, LabelOptions, ReadOptions
    from daskcluster.tables.table import Table, open_table

__all__ = [
    "Dataset",
    "FeatureOptions",
    "FeatureRows",
    "Features",
    "LabelOptions",
    "LabelledRows",
    "ReadOptions",
    "Table",
    "Written",
    "apply_features",
    "choose_features",
    "open_table",
    "write_labels",
]

# Names load on first use, lightest module first, so that `--help` does not pay for Arrow and Dask.
_MODULES = ("options", "table", "features", "dataset", "choice", "labels")


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in _MODULES:
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
