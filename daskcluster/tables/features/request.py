"""What the options and a previous result ask for, in terms of one table's columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from daskcluster.errors import InputError
from daskcluster.tables.cells.lookalikes import LOOKALIKES
from daskcluster.tables.cells.reading import category_key
from daskcluster.tables.cells.spelling import MISSING_WORDS
from daskcluster.tables.features.defaults import BOOKKEEPING
from daskcluster.tables.features.encoding import Features
from daskcluster.tables.features.kinds import Category, Coordinates, Feature, Ordinal
from daskcluster.tables.features.markers import Markers
from daskcluster.tables.features.options import FeatureOptions, Missing, Scale
from daskcluster.tables.names import find_columns, match_columns, select_columns
from daskcluster.wording import mention


@dataclass(frozen=True)
class Request:
    named: list[str]  # the columns that must be features
    # Empty if those come on top of the default ones. Else, for each column, why it is out unless named.
    unnamed: dict[str, str]
    left_out: dict[str, str]  # whatever else is said
    weight_column: str | None
    markers: Markers
    missing: Missing
    scale: Scale
    vector_scale: Scale
    importance: dict[str, dict[str, float]]  # for each entry of the option, the factor of its columns
    declared: dict[str, Feature]  # the columns whose kind an option gives, as features yet to be measured
    earlier: dict[str, Feature]  # the previous result's features, by this table's names
    followed: dict[str, Feature]  # the same, unless another scale is asked for

    @classmethod
    def of(
        cls, options: FeatureOptions, names: Sequence[str], previous: Features | None, default_scale: Scale
    ) -> "Request":
        left_out = dict.fromkeys(select_columns(options.exclude, names, mention("exclude")), "excluded")
        if weight_column := _weight_column(options, names):
            left_out[weight_column] = "the weights"
        named, unnamed = [], {}
        if options.columns:
            named = select_columns(options.columns, names, mention("columns"))
            unnamed = dict.fromkeys(names, f"not in {mention('columns')}")
        elif previous:
            named = find_columns(previous.columns, names, "The previous result")
            unnamed = dict.fromkeys(names, "not in the previous result")
            unnamed |= {
                name: why for name, why in previous.left_out.items() if name in unnamed and why in BOOKKEEPING
            }
        named += select_columns(options.include, names, mention("include"))
        declared, groups = _declared(options, names)
        for group in groups:
            # To give a column's kind is to ask for it, unless a choice among such columns has been made.
            named += [] if unnamed and set(group).intersection(named) else group
        named = [name for name in dict.fromkeys(named) if name not in left_out]
        earlier = _earlier(previous, names) if previous else {}
        request = cls(
            named,
            unnamed,
            left_out,
            weight_column,
            Markers.resolve(options.na_values, names),
            options.missing,
            options.scale or ("standard" if previous and previous.scale == "standard" else default_scale),
            options.scale or "none",
            {
                entry: dict.fromkeys(select_columns([entry], names, mention("importance")), factor)
                for entry, factor in options.importance
            },
            {name: declared[name] for name in named if name in declared},
            earlier,
            earlier if previous and options.scale in (None, previous.scale) else {},
        )
        request._require_whole_places()
        return request

    def importance_of(self, feature: Feature) -> float:
        """That of the last entry that covers it. With no entries, the previous result's holds."""
        if not self.importance and feature.column in self.earlier:
            return self.earlier[feature.column].importance
        factors = [
            each[name] for each in self.importance.values() for name in feature.columns if name in each
        ]
        return factors[-1] if factors else 1.0

    def require_importance_among(self, chosen: Sequence[str]) -> None:
        for entry, factors in self.importance.items():
            if not factors.keys() & {*chosen, *self.earlier}:
                raise InputError(
                    f"{mention('importance')} names {entry!r}, which is no feature; "
                    f"add it with {mention('include')}."
                )

    def known(self, name: str) -> Feature | None:
        """The column's kind of feature, if that does not depend on its cells."""
        return self.declared.get(name) or self.earlier.get(name)

    @property
    def coordinates(self) -> Coordinates | None:
        return next((each for each in map(self.known, self.named) if isinstance(each, Coordinates)), None)

    def _require_whole_places(self) -> None:
        places = {each.columns for each in map(self.known, self.named) if isinstance(each, Coordinates)}
        if len(places) > 1:
            raise InputError(
                f"The previous result has other {mention('coordinates')}; "
                f"leave those out with {mention('exclude')}."
            )
        for latitude, longitude in places:
            if latitude not in self.named or longitude not in self.named:
                raise InputError(f"{latitude!r} and {longitude!r} are one place; use both, or neither.")


def _weight_column(options: FeatureOptions, names: Sequence[str]) -> str | None:
    if options.weight_column is None:
        return None
    [name] = find_columns([options.weight_column], names, mention("weight_column"))
    if name in match_columns([*(options.columns or ()), *options.include], names).values():
        raise InputError(f"{name!r} is named as a feature and is the {mention('weight_column')}; choose one.")
    return name


def _earlier(previous: Features, names: Sequence[str]) -> dict[str, Feature]:
    own = match_columns(previous.columns, names)
    present = [each.renamed(own) for each in previous.used if own.keys() >= set(each.columns)]
    return {column: feature for feature in present for column in feature.columns}


def _declared(options: FeatureOptions, names: Sequence[str]) -> tuple[dict[str, Feature], list[list[str]]]:
    """The features whose kind the options give, and the columns of each entry."""
    groups: list[dict[str, Feature]] = []
    for entry in options.categorical:
        groups.append(
            {name: Category(name) for name in select_columns([entry], names, mention("categorical"))}
        )
    for entry, levels in options.ordinal:
        if gaps := [level for level in levels if category_key(level) in MISSING_WORDS - LOOKALIKES]:
            raise InputError(
                f"{mention('ordinal')} has {gaps[0]!r} in the order of {entry!r}, but such cells are missing "
                "values. Take it out of the order, or write another word in those cells."
            )
        found = select_columns([entry], names, mention("ordinal"))
        groups.append({name: Ordinal(name, levels=levels) for name in found})
    if options.coordinates:
        pair = find_columns(options.coordinates, names, mention("coordinates"))
        if len(pair) < 2:
            raise InputError(
                f"{mention('coordinates')} names {pair[0]!r} twice; give latitude and longitude."
            )
        groups.append(dict.fromkeys(pair, Coordinates(pair[0], longitude=pair[1])))
    declared: dict[str, Feature] = {}
    for group in groups:
        for name, feature in group.items():
            if type(declared.get(name, feature)) is not type(feature):
                kinds = ", ".join(map(mention, ("categorical", "ordinal", "coordinates")))
                raise InputError(f"Column {name!r} is in more than one of {kinds}; choose one.")
        declared |= group
    return declared, [list(group) for group in groups]
