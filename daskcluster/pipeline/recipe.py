"""A run's options: those that the caller gave, those that a previous result passes on, and the defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from daskcluster.algorithms.methods import METHODS, Method
from daskcluster.algorithms.settings import Settings
from daskcluster.engine import Metric
from daskcluster.errors import InputError
from daskcluster.options.declaration import Given, Options, choice, offered, option, read_given
from daskcluster.options.parsers import cluster_count, one_of
from daskcluster.tables.features.options import FeatureOptions
from daskcluster.tables.labels.options import LabelOptions
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.wording import Spelling, mention


@dataclass(frozen=True)
class FitOptions(Options):
    HEADING = "Clustering"

    n_clusters: int | str | None = option(
        None, cluster_count, "K", "A number, a range (2..30) or auto (2..12, default).", short="-k"
    )
    algorithm: str = option("auto", one_of(tuple(METHODS)), "WORD", f"The method. [{', '.join(METHODS)}]")
    metric: Metric = choice("euclidean", Metric, "The distance.")

    @property
    def k_range(self) -> range | None:
        """The values of k to choose from, if a range is given."""
        if not isinstance(self.n_clusters, str):
            return None
        low, high = self.n_clusters.split("..")
        return range(int(low), int(high) + 1)


METHOD_OPTIONS = offered(*(method.settings for method in METHODS.values()))
# What decides the clusters, and what applies to labelling new rows as well.
FITTING = offered(FeatureOptions, FitOptions) | METHOD_OPTIONS
LABELLING = offered(LabelOptions, ReadOptions)


@dataclass(frozen=True)
class Recipe:
    given: Given
    spelling: Spelling = "python"  # of the options that notes mention
    inherited: Given = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Refuse what the method would ignore or cannot do, before any work starts."""
        fit = self.fit
        for name in self.given.keys() & METHOD_OPTIONS.keys() - self.method.options.keys():
            users = [each for each, method in METHODS.items() if name in method.options]
            raise InputError(
                f"{mention(name)} does not apply to the algorithm {fit.algorithm}; remove it, or set "
                f"{mention('algorithm')} to {' or '.join(users)}."
            )
        if fit.n_clusters is not None and "distance_threshold" in self.given:
            raise InputError(
                f"{mention('n_clusters')} and {mention('distance_threshold')} each say where to cut the "
                "tree; give only one."
            )
        if fit.k_range:
            from daskcluster.algorithms.choose_k.sweep import checked_ks

            checked_ks(fit.k_range)
        most = fit.k_range[-1] if fit.k_range else fit.n_clusters
        self.settings(most if isinstance(most, int) else 1).require_metric(fit.metric)
        FeatureOptions.among(self.options)

    @classmethod
    def following(
        cls, earlier: Mapping[str, object], n_clusters: int, given: Given, spelling: Spelling
    ) -> "Recipe":
        """With every feature and method option of an `earlier` result that is not given anew."""
        method = METHODS[str(given.get("algorithm", earlier["algorithm"]))]
        # The choice of columns is passed on as its outcome, by the model.
        superseded = {*given, "n_clusters", "columns", "exclude", *METHOD_OPTIONS.keys() - method.options}
        if "n_clusters" in given:
            superseded.add("distance_threshold")
        if earlier.get("weight_column") in (FeatureOptions.among(given).columns or ()):
            superseded.add("weight_column")
        stored = read_given({name: earlier.get(name) for name in FITTING if name not in superseded}, FITTING)
        inherited = {name: value for name, value in stored.items() if value != FITTING[name].default}
        if not {"n_clusters", "distance_threshold"} & {*given, *inherited}:
            inherited["n_clusters"] = n_clusters
        return cls(given, spelling, inherited)

    @property
    def options(self) -> Given:
        return {**self.inherited, **self.given}

    @property
    def fit(self) -> FitOptions:
        return FitOptions.among(self.options)

    @property
    def method(self) -> Method:
        return METHODS[self.fit.algorithm]

    def settings(self, n_clusters: int) -> Settings:
        return self.method.configure(self.options, n_clusters)

    def in_effect(self) -> dict[str, object]:
        """Every option of a fit that has a value, defaults included."""
        applicable = offered(FeatureOptions, FitOptions) | self.method.options
        defaults = {name: each.default for name, each in applicable.items() if each.default is not None}
        return {**defaults, **self.options}
