"""A run's options: those that the caller gave, those that a previous result passes on, and the defaults."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from daskcluster.algorithms.hierarchy.settings import HierarchySettings
from daskcluster.algorithms.methods import METHODS, Method
from daskcluster.algorithms.mixture.settings import MixtureSettings
from daskcluster.algorithms.settings import Seeding, Settings
from daskcluster.engine import Metric
from daskcluster.errors import InputError
from daskcluster.options import parsers
from daskcluster.options.declaration import Given, Options, choice, offered, option, read_given
from daskcluster.options.parsers import cluster_count, named_values, one_of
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
    balance_by: str | None = option(
        None, parsers.text, "COLUMN", "Balanced: the bounds are on this column's sum."
    )

    @property
    def k_range(self) -> range | None:
        """The values of k to choose from, if a range is given."""
        if not isinstance(self.n_clusters, str):
            return None
        low, high = self.n_clusters.split("..")
        return range(int(low), int(high) + 1)


def cluster_names(value: object) -> tuple[tuple[int, str], ...]:
    """A dict, a list of pairs, or entries of the form ID=NAME."""
    expected = "cluster ids with names, as in 0=Champions,1=Lapsed"
    pairs = named_values(value, expected)
    if not all(id.isdecimal() for id in pairs):
        raise ValueError(expected)
    return tuple(sorted((int(id), "" if name is None else str(name).strip()) for id, name in pairs.items()))


@dataclass(frozen=True)
class ProfileOptions(Options):
    HEADING = "Describing the clusters"

    describe: tuple[str, ...] | None = option(
        None,
        parsers.names,
        "A,B",
        "Columns to profile per cluster. Default: left-out numbers and categories.",
    )
    names: tuple[tuple[int, str], ...] = option((), cluster_names, "0=NAME,...", "Names for cluster ids.")
    key: str | None = option(
        None, parsers.text, "COLUMN", "Identifies a row: count who moved between clusters."
    )


METHOD_OPTIONS = offered(*(method.settings for method in METHODS.values()))
_SEEDING = METHOD_OPTIONS["init"]


def _seeding_or_file(value: object) -> object:
    try:
        return path if (path := parsers.text(value)).lower().endswith(".npy") else _SEEDING.parse(path)
    except ValueError:
        raise ValueError(f"a .npy file of centers, or one of {', '.join(get_args(Seeding))}") from None


def init_file(options: Given) -> str | None:
    """The file of centers to start from, if the options name one."""
    return init if (init := str(options.get("init"))).lower().endswith(".npy") else None


# Where an estimator takes an array of centers, the pipeline takes a file.
METHOD_OPTIONS["init"] = replace(
    _SEEDING, parse=_seeding_or_file, help=f"{_SEEDING.help}, or a FILE.npy of centers."
)
# What decides the clusters, and what applies to labelling new rows as well.
FITTING = offered(FeatureOptions, FitOptions, ProfileOptions) | METHOD_OPTIONS
LABELLING = offered(LabelOptions, ReadOptions)
# A previous result passes these on as their outcome, so that a column excluded since does not come back.
_PASSED_ON_BY_THE_MODEL = (
    "n_clusters",
    "names",
    "columns",
    "include",
    "exclude",
    "categorical",
    "ordinal",
    "coordinates",
    "importance",
)
_NOT_BESIDE_TEXT = ("columns", "include", "categorical", "ordinal", "coordinates", "importance", "scale")


def _metric_of_text(options: Given) -> Metric:
    """Cosine, unless the method is Ward's. Between rows of length 1, Euclidean distances rank alike."""
    is_tree = options.get("algorithm") == "agglomerative"
    return (
        "euclidean" if is_tree and options.get("linkage", HierarchySettings.linkage) == "ward" else "cosine"
    )


@dataclass(frozen=True)
class Recipe:
    given: Given
    spelling: Spelling = "python"  # of the options that notes mention
    inherited: Given = field(default_factory=dict)
    default_scale: Literal["auto", "standard"] = "auto"

    def __post_init__(self) -> None:
        """Refuse what the method would ignore or cannot do, before any work starts."""
        self._check_text()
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
        if fit.k_range and init_file(self.options):
            raise InputError(
                f"{mention('init')} gives the centers, so {mention('n_clusters')} cannot be a range."
            )
        if fit.k_range:
            from daskcluster.algorithms.choose_k.sweep import checked_ks

            checked_ks(fit.k_range)
        most = fit.k_range[-1] if fit.k_range else fit.n_clusters
        self.settings(most if isinstance(most, int) else 1).require_metric(fit.metric)
        if fit.balance_by and "balance" not in self.method.settings.declared():
            raise InputError(f"{mention('balance_by')} needs {mention('algorithm', 'balanced')}.")
        if fit.balance_by and self.options.get("weight_column", fit.balance_by) != fit.balance_by:
            raise InputError(
                f"{mention('balance_by')} weighs the rows by its column; remove {mention('weight_column')}."
            )

    def _check_text(self) -> None:
        options = FeatureOptions.among(self.options)
        if not options.text:
            return
        for name in _NOT_BESIDE_TEXT:
            if getattr(options, name):
                raise InputError(
                    f"{mention('text')} clusters on words alone, so {mention(name)} does not apply; remove "
                    f"it. {mention('describe')} profiles other columns by cluster."
                )
        if not self.takes_sparse:
            raise InputError(
                f"The algorithm {self.fit.algorithm} cannot take the thousands of sparse features that "
                f"{mention('text')} makes. Choose another {mention('algorithm')}, or cluster embeddings."
            )

    @classmethod
    def following(
        cls, earlier: Mapping[str, object], n_clusters: int, given: Given, spelling: Spelling
    ) -> "Recipe":
        """With every feature and method option of an `earlier` result that is not given anew."""
        method = METHODS[str(given.get("algorithm", earlier["algorithm"]))]
        superseded = {*given, *_PASSED_ON_BY_THE_MODEL, *METHOD_OPTIONS.keys() - method.options}
        if "balance" not in method.settings.declared() or "weight_column" in given:
            superseded.add("balance_by")
        if "balance_by" in given:
            superseded |= {"weight_column", *(() if earlier.get("balance_by") else ("size_min", "size_max"))}
        if init_file(earlier):  # the previous centers take its place
            superseded.add("init")
        if "n_clusters" in given:
            superseded.add("distance_threshold")
        if earlier.get("weight_column") in (FeatureOptions.among(given).columns or ()):
            superseded.add("weight_column")
        if "text" in given:
            superseded.add("scale")
        elif earlier.get("text") and "columns" in given:
            superseded |= {"text", "stop_words", "metric"}
        stored = read_given({name: earlier.get(name) for name in FITTING if name not in superseded}, FITTING)
        inherited = {name: value for name, value in stored.items() if value != FITTING[name].default}
        if "text" in inherited and "metric" in stored and method is METHODS[str(earlier["algorithm"])]:
            inherited["metric"] = stored["metric"]  # even the default, which is not that of text
        if not {"n_clusters", "distance_threshold"} & {*given, *inherited} and not init_file(given):
            inherited["n_clusters"] = n_clusters
        return cls(given, spelling, inherited)

    @property
    def options(self) -> Given:
        options = {**self.inherited, **self.given}
        return {"metric": _metric_of_text(options), **options} if options.get("text") else options

    @property
    def fit(self) -> FitOptions:
        return FitOptions.among(self.options)

    @property
    def features(self) -> FeatureOptions:
        options = FeatureOptions.among(self.options)
        weights, key = self.fit.balance_by or options.weight_column, self.profile.key
        return replace(options, weight_column=weights, exclude=(*options.exclude, *filter(None, [key])))

    @property
    def profile(self) -> ProfileOptions:
        return ProfileOptions.among(self.options)

    @property
    def labels(self) -> LabelOptions:
        """The key is kept, so that the next result can be joined with this one."""
        options, key = LabelOptions.among(self.given), self.profile.key
        return replace(options, keep=(key, *options.keep)) if key and options.keep is not None else options

    @property
    def method(self) -> Method:
        return METHODS[self.fit.algorithm]

    @property
    def takes_sparse(self) -> bool:
        return not issubclass(self.method.settings, MixtureSettings)

    def settings(self, n_clusters: int) -> Settings:
        by_weight = {"balance": "weight"} if self.fit.balance_by else {}
        options = {**self.options, "init": "auto"} if init_file(self.options) else self.options
        return replace(self.method, fixed={**self.method.fixed, **by_weight}).configure(options, n_clusters)

    def in_effect(self) -> dict[str, object]:
        """Every option of a fit that has a value, defaults included."""
        applicable = offered(FeatureOptions, FitOptions) | self.method.options
        defaults = {name: each.default for name, each in applicable.items() if each.default is not None}
        return {**defaults, **self.options}
