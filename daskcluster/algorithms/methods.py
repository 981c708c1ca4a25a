"""The table of methods, which the command line, job files, `fit_table` and the estimators all read.

A new method needs its own folder, a row here, and an estimator.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, get_args

from daskcluster.algorithms.balanced.settings import BalancedSettings
from daskcluster.algorithms.hierarchy.settings import HierarchySettings
from daskcluster.algorithms.kmeans.settings import Algorithm, KMeansSettings
from daskcluster.algorithms.mixture.settings import MixtureSettings
from daskcluster.algorithms.settings import Settings, require_room
from daskcluster.options.declaration import Given, Option

if TYPE_CHECKING:
    from daskcluster.algorithms.choose_k.sweep import Sweep
    from daskcluster.algorithms.model import Fit, Model
    from daskcluster.algorithms.monitor import Monitor
    from daskcluster.engine.inputs.used_columns import UsedColumns
    from daskcluster.engine.rows import Rows
    from daskcluster.storage.model_file import Record


@dataclass(frozen=True)
class Method:
    settings: type[Settings]
    # Named, not imported, so that `--help` loads no kernel.
    fit_function: str
    model_class: str
    fixed: Mapping[str, str] = field(default_factory=dict)  # settings that the method's name stands for
    ignored: tuple[str, ...] = ()  # settings that its class has for a sibling's sake
    sweep_function: str | None = None  # how it chooses k, if k-means is not to choose for it

    @property
    def options(self) -> dict[str, Option]:
        """What a caller can set."""
        declared = self.settings.declared()
        return {name: each for name, each in declared.items() if each.help and name not in self.ignored}

    def configure(self, given: Given, n_clusters: int) -> Settings:
        own = {name: value for name, value in given.items() if name in self.options}
        return self.settings.among({**own, **self.fixed, "n_clusters": n_clusters})

    def fit(self, rows: "Rows", settings: Settings, monitor: "Monitor") -> "Fit":
        return resolve_name(f"daskcluster.algorithms.{self.fit_function}")(rows, settings, monitor)

    def sweep(self, rows: "Rows", ks: Sequence[int], settings: Settings, monitor: "Monitor") -> "Sweep":
        return resolve_name(f"daskcluster.algorithms.{self.sweep_function}")(rows, ks, settings, monitor)

    @property
    def model(self) -> "type[Model]":
        return resolve_name(f"daskcluster.algorithms.{self.model_class}")


_TREE = (HierarchySettings, "hierarchy.fit:fit_hierarchy", "hierarchy.model:TreeModel")

METHODS: dict[str, Method] = {
    **{
        name: Method(
            KMeansSettings,
            "kmeans.fit:fit_kmeans",
            "model:Model",
            {"algorithm": name},
            ("max_iter", "tol") if name == "macqueen" else (),
        )
        for name in get_args(Algorithm)
    },
    "balanced": Method(BalancedSettings, "balanced.fit:fit_balanced", "balanced.model:PricedModel"),
    "agglomerative": Method(*_TREE, {"method": "agglomerative"}),
    "divisive": Method(*_TREE, {"method": "divisive"}, ("linkage",)),
    "gaussian-mixture": Method(
        MixtureSettings,
        "mixture.fit:fit_mixture",
        "mixture.model:MixtureModel",
        sweep_function="mixture.bic:sweep_by_bic",
    ),
}


def model_from_record(record: "Record") -> "Model":
    """The model, for rows with all their columns."""
    model, used = narrowed_model_from_record(record)
    if used is None:
        return model
    require_room(model.n_clusters, model.n_clusters, used.n_features)
    return model.widened(used)


def narrowed_model_from_record(record: "Record") -> "tuple[Model, UsedColumns | None]":
    """The model as it was fitted, and the columns that its rows were narrowed to, if they were."""
    kinds = {method.model.KIND: method.model for method in METHODS.values()}
    model, used = kinds[record["kind"]].from_record(record), record.get("used_columns")
    return model, used and model.restored_columns(used)
