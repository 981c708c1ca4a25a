"""The earlier results that a fit follows."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from daskcluster.drift.records import Move
from daskcluster.errors import InputError
from daskcluster.options.declaration import Given
from daskcluster.pipeline import moves
from daskcluster.pipeline.labelling import Labelled
from daskcluster.pipeline.recipe import Recipe
from daskcluster.pipeline.records import Summary
from daskcluster.pipeline.table_model import TableModel
from daskcluster.storage.folder import Folder
from daskcluster.tables.names import find_columns, match_columns
from daskcluster.tables.sources.options import ReadOptions
from daskcluster.tables.sources.table import Table, open_table
from daskcluster.wording import Spelling, mention

# As we write labels.csv.
_OUR_CSV = ReadOptions(separator=",", encoding="utf-8", header_row=1, footer_rows=0)


class Previous(NamedTuple):
    model: TableModel
    summary: Summary
    labels: Folder | Labelled  # the result's folder, or its rows if it is in memory

    @property
    def name(self) -> str:
        return str(self.labels) if isinstance(self.labels, Folder) else "a result in memory"

    def recipe(self, given: Given, spelling: Spelling) -> Recipe:
        return Recipe.following(self.summary["settings"], self.model.model.n_clusters, given, spelling)

    def keyed_labels(self, key: str, n_buckets: int) -> moves.Buckets:
        """Tasks that read each row's key and cluster."""
        if isinstance(self.labels, Labelled):
            table = self.labels.data.table
        else:
            name = self.summary["labels"].get("exact", self.summary["labels"]["file"])
            table = open_table([(self.labels / name).url], _OUR_CSV if name.endswith(".csv") else None)
        if (column := match_columns([key], table.schema.names).get(key)) is None:
            raise InputError(
                f"{mention('key')} is {key!r}, but the labels of {self.name} lack that column. Leave the "
                f"option out this once, and have the column in {mention('keep')}."
            )
        if isinstance(self.labels, Labelled):
            return moves.computed_labels(self.labels, column, n_buckets)
        return moves.stored_labels(table, column, self.summary["labels"]["cluster"], n_buckets)


class KeyJoin(NamedTuple):
    """A previous result's labels, ready to be joined with today's."""

    key: str
    n_buckets: int
    before: moves.Buckets

    @classmethod
    def prepare(cls, table: Table, key: str | None, previous: Previous | None) -> "KeyJoin | None":
        """Refuses a key that either side lacks, before any work. None if there is nothing to join."""
        if key is None:
            return None
        (column,) = find_columns([key], table.schema.names, mention("key"))
        if previous is None:
            return None
        n_buckets = moves.bucket_count(previous.summary["rows"])
        return cls(column, n_buckets, previous.keyed_labels(column, n_buckets))

    def count_moves(self, labelled: Labelled) -> tuple[list[Move], int]:
        now = moves.computed_labels(labelled, self.key, self.n_buckets)
        return moves.count_moves(self.before, now, self.n_buckets)


@dataclass(frozen=True)
class History:
    """What earlier results ask of a fit's clusters and ids."""

    previous: Previous | None = None
    used_ids: Collection[int] = ()  # a new cluster gets an id above these
    relative: TableModel | None = None  # with no previous result: a model whose ids matching clusters take

    @property
    def old_model(self) -> TableModel | None:
        return self.previous.model if self.previous else None

    @property
    def all_used_ids(self) -> set[int]:
        return {*self.used_ids, *([self.previous.summary["highest_id"]] if self.previous else [])}
