"""What the labelling pass adds up: the digest of the features, and the input's own columns by cluster."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.model import Model
from daskcluster.errors import InputError
from daskcluster.kernels.draws import uniforms
from daskcluster.pipeline.other_columns import MOST_CATEGORIES, MOST_PROFILE_CELLS, Described, Tally
from daskcluster.pipeline.table_model import TableModel
from daskcluster.pipeline.topics import Documents, TextBeside, find_documents, find_topics
from daskcluster.profiles.columns import CategoryProfile, ColumnProfile, NumberProfile, Sampled
from daskcluster.profiles.digest import Digest, Picks, make_digest
from daskcluster.profiles.matrices import to_dense
from daskcluster.profiles.space import Space
from daskcluster.profiles.topics import Topics
from daskcluster.tables.arrow import from_numpy
from daskcluster.tables.labels.labelling import LabelledRows
from daskcluster.tables.names import match_columns
from daskcluster.tables.passes.chunks import Reading, transform
from daskcluster.tables.passes.dataset import Dataset
from daskcluster.wording import free_name

# Quantiles are exact up to this many rows. Above it, each cluster has its share of them, or the fewest.
_SAMPLE_ROWS, _FEWEST_ROWS_PER_CLUSTER = 20_000, 1000
_MOST_SAMPLE_CELLS = 4_000_000
_SAMPLE_SEED = 0


def cluster_numbers(all_ids: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The model's number for each published id."""
    numbers = np.zeros(all_ids.max() + 1, np.int32)
    numbers[all_ids] = np.arange(len(all_ids))
    return numbers[ids]


class Totals(NamedTuple):
    digest: Digest
    sample: Sampled  # of the features that have quantiles, in the input's units
    tallies: dict[str, Tally]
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
        stop_words: tuple[str, ...] = (),
    ) -> "Describer":
        """`sizes` need only be roughly in proportion. `previous` labels the rows too, if it can."""
        k, n, shares = len(ids), data.n_fitted, sizes / sizes.sum()
        documents = find_documents(
            data, space, [] if described.is_default else [*described.names], shares * n, stop_words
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
            name: self.described.tally(rows.table, name, labels, weights, sampled, len(self.ids))
            for name in self.described.names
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
        return len(rows.labels) - int((earlier == rows.labels[slice(None) if kept is None else kept]).sum())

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
        return profiles + self.described.profiles(totals.tallies, totals.sample, self.n_rows)

    @property
    def _quantified(self) -> np.ndarray:
        return _quantified(self.space, len(self.ids))

    def _input_values(self, rows: LabelledRows, sampled: np.ndarray) -> np.ndarray:
        if not len(features := self._quantified):
            return np.empty((len(sampled), 0))
        values = self.space.only(features).to_input(to_dense(rows.values[sampled][:, features]))
        for place, name in self.gappy.items():  # a filled gap is no value of a row's
            cells = self.described.numbers(rows.table[name].take(from_numpy(sampled)), name)
            if cells.absent is not None:
                values[cells.absent, place] = np.nan
        return values


def _quantified(space: Space, k: int) -> np.ndarray:
    """The features that get quantiles."""
    (features,) = np.nonzero(space.of_kind("number", "ordinal"))
    return features if k * len(features) <= MOST_PROFILE_CELLS else features[:0]


def _commonest_values(digest: Digest, space: Space) -> tuple[np.ndarray, set[str]]:
    """The features of flags and of each column's commonest categories, and the columns that have others."""
    (features,) = np.nonzero(space.of_kind("flag", "category"))
    room = int(np.clip(MOST_PROFILE_CELLS // len(digest.sizes), 2, MOST_CATEGORIES))
    shares = space.to_input(digest.weight_shares @ digest.means)[features].astype(np.float32)
    seen, chosen = Counter[str](), []
    for feature in features[np.argsort(-shares, kind="stable")].tolist():
        seen[space.columns[feature]] += 1
        if seen[space.columns[feature]] <= room:
            chosen.append(feature)
    return np.sort(np.array(chosen, int)), {column for column in seen if seen[column] > room}
