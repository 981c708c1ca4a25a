"""What the labelling pass adds up: the digest of the features, and the input's own columns by cluster."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from daskcluster.algorithms.model import Model
from daskcluster.errors import InputError
from daskcluster.kernels.draws import uniforms
from daskcluster.pipeline.recipe import Recipe
from daskcluster.pipeline.table_model import TableModel
from daskcluster.pipeline.topics import Documents, TextBeside, find_documents, find_topics
from daskcluster.profiles.columns import CategoryProfile, ColumnProfile, NumberProfile, NumberTotals, Sampled
from daskcluster.profiles.digest import Digest, Picks, make_digest
from daskcluster.profiles.matrices import to_dense
from daskcluster.profiles.space import Space
from daskcluster.profiles.topics import Topics
from daskcluster.tables.arrow import from_numpy, is_text, plain_array, value_type
from daskcluster.tables.cells.parsing import parse
from daskcluster.tables.cells.reading import Numbers, category_key, read_categories, read_numbers
from daskcluster.tables.features.defaults import describable
from daskcluster.tables.features.kinds import is_scalar
from daskcluster.tables.labels.labelling import LabelledRows
from daskcluster.tables.names import match_columns, select_columns
from daskcluster.tables.passes.chunks import Reading, transform
from daskcluster.tables.passes.dataset import Dataset
from daskcluster.wording import free_name, mention

# Quantiles are exact up to this many rows. Above it, each cluster has its share of them, or the fewest.
_SAMPLE_ROWS, _FEWEST_ROWS_PER_CLUSTER = 20_000, 1000
_MOST_SAMPLE_CELLS = 4_000_000
_SAMPLE_SEED = 0
_PROBE_ROWS = 1024  # of a batch, enough to tell that a column holds free text or no numbers
_MOST_DEFAULT_COLUMNS = 50
_MOST_CATEGORIES, _MOST_DEFAULT_CATEGORIES = 500, 50
# Of clusters x columns, or x one column's categories, that are profiled unless the caller names them.
_MOST_PROFILE_CELLS = 2**17


class Described(NamedTuple):
    """The columns to profile without clustering on them."""

    names: Sequence[str]
    most_categories: int
    categorical: Sequence[str]  # those whose numbers are categories
    is_default: bool

    def for_clusters(self, k: int) -> "Described":
        if not self.is_default:
            return self
        room = _MOST_PROFILE_CELLS // k
        return self._replace(names=self.names[:room], most_categories=min(self.most_categories, room))


def described_columns(data: Dataset, recipe: Recipe) -> Described:
    options = recipe.profile
    categorical = select_columns(recipe.features.categorical, data.table.schema.names, mention("categorical"))
    if options.describe is None:
        keys = match_columns([options.key], data.table.schema.names).values() if options.key else ()
        names = [name for name in describable(data.table, data.features) if name not in keys]
        return Described(names[:_MOST_DEFAULT_COLUMNS], _MOST_DEFAULT_CATEGORIES, categorical, True)
    names = select_columns(options.describe, data.table.schema.names, mention("describe"))
    for name in names:
        if not is_scalar(kind := value_type(data.table.schema.field(name).type)):
            raise InputError(
                f"{mention('describe')} takes numbers and categories, but {name!r} holds {kind}."
            )
    return Described(
        [name for name in names if name not in data.features.columns], _MOST_CATEGORIES, categorical, False
    )


def cluster_numbers(all_ids: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The model's number for each published id."""
    numbers = np.zeros(all_ids.max() + 1, np.int32)
    numbers[all_ids] = np.arange(len(all_ids))
    return numbers[ids]


@dataclass(frozen=True, eq=False)
class _Tally:
    """One column that is not clustered. Only the whole of it tells whether it holds numbers or categories."""

    numbers: int
    words: int
    totals: NumberTotals
    sampled: np.ndarray
    categories: dict[str, np.ndarray] | None  # each spelling's weight per cluster; None if they are too many

    def merge(self, later: "_Tally", most_categories: int) -> "_Tally":
        categories = None
        if self.categories is not None and later.categories is not None:
            categories = self.categories | {
                spelling: self.categories.get(spelling, 0) + weights
                for spelling, weights in later.categories.items()
            }
        return _Tally(
            self.numbers + later.numbers,
            self.words + later.words,
            NumberTotals(*np.add(self.totals, later.totals)),
            np.concatenate([self.sampled, later.sampled]),
            categories if len(categories or ()) <= most_categories else None,
        )


class Totals(NamedTuple):
    digest: Digest
    sample: Sampled  # of the features that have quantiles, in the input's units
    tallies: dict[str, _Tally]
    relabelled: float  # rows to which the previous model gives another id; NaN if it cannot label them
    documents: Picks | None  # a sample of those beside an embedding


class Description(NamedTuple):
    digest: Digest
    profiles: list[ColumnProfile]
    topics: Topics | None


@dataclass(frozen=True, eq=False)
class Describer:
    """Travels to the workers, where it adds up batches of labelled rows."""

    model: Model
    space: Space
    ids: np.ndarray
    n_rows: int
    chances: np.ndarray  # per cluster, that a row is sampled
    gappy: dict[int, str]  # the columns with missing values, by their place among the features with quantiles
    described: Described
    reading: Reading
    previous: TableModel | None
    stretch: np.ndarray | None  # to the previous result's scaling
    documents: Documents

    @classmethod
    def of(
        cls,
        data: Dataset,
        model: Model,
        space: Space,
        ids: np.ndarray,
        sizes: np.ndarray,
        described: Described,
        previous: TableModel | None = None,
    ) -> "Describer":
        """`sizes` need only be roughly in proportion. `previous` labels the rows too, if it can."""
        k, n, shares = len(ids), data.n_fitted, sizes / sizes.sum()
        documents = find_documents(
            data, space, [] if described.is_default else [*described.names], shares * n
        )
        described, quantified = described.for_clusters(k), _quantified(space, k)
        width = len(described.names) + len(quantified)
        wanted = n if n <= _SAMPLE_ROWS else max(_SAMPLE_ROWS / k, _FEWEST_ROWS_PER_CLUSTER)
        chances = np.minimum(wanted / np.maximum(shares * n, 1), 1)
        chances *= min(_MOST_SAMPLE_CELLS / max(width * n * (chances @ shares), 1), 1)
        found = dict(zip(data.features.columns, data.features.find(data.table.schema.names)[0], strict=True))
        gappy = {
            place: found[space.columns[feature]]
            for place, feature in enumerate(quantified)
            if space.kinds[feature] == "number" and data.missing.get(space.columns[feature])
        }
        stretch = previous.baseline.stretch(space) if previous else None
        if previous and len(match_columns(previous.features.columns, data.table.schema.names)) < len(
            previous.features.columns
        ):
            previous = None
        return cls(
            model, space, ids, n, chances, gappy, described, data.reading, previous, stretch, documents
        )

    def __call__(self, rows: LabelledRows) -> Totals:
        labels = cluster_numbers(self.ids, rows.labels)
        outliers = None if self.model.cutoff is None else self.model.is_outlier(rows.distances)
        digest = make_digest(
            rows.values,
            labels,
            rows.distances,
            rows.numbers,
            centers=self.model.centers,
            metric=self.model.metric,
            weights=rows.weights,
            rows=rows.table,
            space=self.space,
            outliers=outliers,
            n_rows=self.n_rows,
            stretch=self.stretch,
            documents=self.documents.columns if self.documents else (),
        ).around(np.empty((0, 0)))
        weights = np.ones(len(labels)) if rows.weights is None else rows.weights
        weights = weights if outliers is None else weights * ~outliers
        is_needed = self.described.names or len(self._quantified)
        drawn = uniforms(rows.numbers, _SAMPLE_SEED) < self.chances[labels] if is_needed else []
        (sampled,) = np.nonzero(drawn)
        sample = Sampled(
            self._input_values(rows, sampled),
            labels[sampled],
            weights[sampled] / self.chances[labels[sampled]],
        )
        tallies = {
            name: self._tally(rows.table, name, labels, weights, sampled) for name in self.described.names
        }
        beside = (
            self.documents.sample(rows, labels, weights) if isinstance(self.documents, TextBeside) else None
        )
        return Totals(digest, sample, tallies, self._relabelled(rows), beside)

    def _relabelled(self, rows: LabelledRows) -> float:
        if self.previous is None:
            return 0
        try:
            values, _, kept = transform(rows.table, self.previous.features, self.reading.notations)
        except InputError:  # such as a gap, where the previous model allowed none
            return np.nan
        earlier = (
            self.previous.baseline.ids[self.previous.model.predict(values)]
            if values.shape[0]
            else np.empty(0)
        )
        return len(rows.labels) - _count(earlier == rows.labels[slice(None) if kept is None else kept])

    def _numbers(self, column: pa.ChunkedArray, name: str) -> Numbers:
        cells, markers = plain_array(column), self.reading.features.na_values.of(name)
        if is_text(cells.type):
            notation = self.reading.notations.get(name, ".")
            cells = parse(cells, "text" if notation == "vector" else notation, markers).column
        return read_numbers(cells, markers)

    def merge(self, parts: list[Totals]) -> Totals:
        digests, samples, tallies, relabelled, documents = zip(*parts, strict=True)
        merged = {
            name: reduce(
                lambda a, b: a.merge(b, self.described.most_categories), (each[name] for each in tallies)
            )
            for name in self.described.names
        }
        sample = Sampled(*map(np.concatenate, zip(*samples, strict=True)))
        beside = documents[0] and reduce(Picks.__add__, documents)
        return Totals(reduce(Digest.merge, digests), sample, merged, sum(relabelled), beside)

    def finish(self, totals: Totals) -> Description:
        digest = totals.digest.around(self.model.centers)
        profiles = self._profiles(totals, digest)
        profiled = [profile.name for profile in profiles]
        return Description(
            digest, profiles, find_topics(self.documents, totals.documents, digest, self.space, profiled)
        )

    def _profiles(self, totals: Totals, digest: Digest) -> list[ColumnProfile]:
        """The clustered columns in their order, and then the others."""
        space, numbers = self.space, self._quantified
        profiles: list[ColumnProfile] = [
            NumberProfile.of(
                name, True, means, totals.sample._replace(values=values), space.levels.get(name, ())
            )
            for name, means, values in zip(
                space.only(numbers).names,
                digest.input_means(space, numbers).T,
                totals.sample.values.T,
                strict=True,
            )
        ]
        features, rare = _commonest_values(digest, space)
        categories: dict[str, dict[str, np.ndarray]] = {}
        for feature, shares in zip(features, digest.input_means(space, features)[:-1].T, strict=True):
            own, value = categories.setdefault(space.columns[feature], {}), space.value_of(feature)
            own[value] = np.clip(shares, 0, 1) * digest.weights
            if space.kinds[feature] == "flag":
                own["no" if value == "yes" else f"not {value}"] = digest.weights - own[value]
        for column in rare:
            rest = np.maximum(digest.weights - sum(categories[column].values()), 0)
            categories[column][free_name("any other", categories[column])] = rest
        profiles += [CategoryProfile.of(column, True, weights) for column, weights in categories.items()]
        others = (self._profile(name, tally, totals.sample) for name, tally in totals.tallies.items())
        return profiles + sorted(filter(None, others), key=_reading_order)

    @property
    def _quantified(self) -> np.ndarray:
        return _quantified(self.space, len(self.ids))

    def _input_values(self, rows: LabelledRows, sampled: np.ndarray) -> np.ndarray:
        if not len(features := self._quantified):
            return np.empty((len(sampled), 0))
        values = self.space.only(features).to_input(to_dense(rows.values[sampled][:, features]))
        for place, name in self.gappy.items():  # a filled gap is no value of a row's
            cells = self._numbers(rows.table[name].take(from_numpy(sampled)), name)
            if cells.absent is not None:
                values[cells.absent, place] = np.nan
        return values

    def _tally(
        self, rows: pa.Table, name: str, labels: np.ndarray, weights: np.ndarray, sampled: np.ndarray
    ) -> _Tally:
        column, k, markers = rows[name], len(self.ids), self.reading.features.na_values.of(name)
        probe, categories = column.slice(0, _PROBE_ROWS), None
        is_category = name in self.described.categorical or pa.types.is_boolean(value_type(column.type))
        may_be_words = is_category or is_text(value_type(column.type))
        if may_be_words and len(read_categories(probe, markers)[0]) <= 2 * self.described.most_categories:
            spellings, positions = read_categories(column, markers)
            if len(spellings) <= 2 * self.described.most_categories:
                cells = np.bincount((positions + 1) * k + labels, weights, (len(spellings) + 1) * k)
                categories = dict[str, np.ndarray]()
                for spelling, own in zip(spellings, cells.reshape(-1, k)[1:], strict=True):
                    if own.any():
                        categories[spelling] = categories.get(spelling, 0) + own
        words = self._numbers(probe, name).words
        if is_category or (words is not None and 2 * words.sum() > len(probe)):
            nothing = NumberTotals(np.zeros(k), np.zeros(k))
            return _Tally(0, len(column), nothing, np.full(len(sampled), np.nan), categories)
        numbers = self._numbers(column, name)
        values = (
            numbers.values if numbers.absent is None else np.where(numbers.absent, np.nan, numbers.values)
        )
        n_numbers, n_words = len(values) - _count(numbers.absent), _count(numbers.words)
        totals = NumberTotals.of(values, labels, weights, k)
        return _Tally(n_numbers, n_words, totals, values[sampled].astype(np.float64), categories)

    def _profile(self, name: str, tally: _Tally, sample: Sampled) -> ColumnProfile | None:
        """None for a column that is empty, or holds free text."""
        if tally.numbers > tally.words:
            return NumberProfile.of(name, False, tally.totals.means, sample._replace(values=tally.sampled))
        spellings = tally.categories or {}
        if not spellings or len(spellings) > min(self.described.most_categories, max(self.n_rows // 2, 2)):
            return None
        # Spellings of one category are shown as the commonest of them.
        usage = Counter({spelling: spellings[spelling].sum() for spelling in sorted(spellings)})
        shown: dict[str, str] = {}
        weights: dict[str, np.ndarray] = {}
        for spelling, _ in usage.most_common():
            category = shown.setdefault(category_key(spelling), spelling)
            weights[category] = weights.get(category, 0) + spellings[spelling]
        return CategoryProfile.of(name, False, weights)


def _quantified(space: Space, k: int) -> np.ndarray:
    """The features that get quantiles."""
    (features,) = np.nonzero(space.of_kind("number", "ordinal"))
    return features if k * len(features) <= _MOST_PROFILE_CELLS else features[:0]


def _commonest_values(digest: Digest, space: Space) -> tuple[np.ndarray, set[str]]:
    """The features of flags and of each column's commonest categories, and the columns that have others."""
    (features,) = np.nonzero(space.of_kind("flag", "category"))
    room = int(np.clip(_MOST_PROFILE_CELLS // len(digest.sizes), 2, _MOST_CATEGORIES))
    shares = space.to_input(digest.weight_shares @ digest.means)[features].astype(np.float32)
    seen, chosen = Counter[str](), []
    for feature in features[np.argsort(-shares, kind="stable")].tolist():
        seen[space.columns[feature]] += 1
        if seen[space.columns[feature]] <= room:
            chosen.append(feature)
    return np.sort(np.array(chosen, int)), {column for column in seen if seen[column] > room}


def _reading_order(profile: ColumnProfile) -> tuple[bool, float]:
    """What one figure tells comes first, as outcomes are such; then by how much the clusters differ."""
    return isinstance(profile, CategoryProfile) and len(profile.categories) > 2, -profile.separation


def _count(mask: np.ndarray | None) -> int:
    return 0 if mask is None else int(np.count_nonzero(mask))
