"""Who moved from which cluster to which: two results' labels, joined on a key.

Rows are dealt into buckets by their key, and each bucket is joined by a task of its own.
"""

import operator
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import dask
import pyarrow as pa
from dask.delayed import Delayed

from daskcluster.drift.records import Move
from daskcluster.engine.scheduling import compute
from daskcluster.pipeline.labelling import Labelled
from daskcluster.tables.labels.labelling import NO_CLUSTER, Labeller, Place, label_part, places
from daskcluster.tables.passes.chunks import Reading
from daskcluster.tables.passes.dataset import needed_schema
from daskcluster.tables.sources.table import Part, Table
from daskcluster.tables.tasks import over_parts

if TYPE_CHECKING:
    import polars as pl  # slow to import, so only the tasks do

_BUCKET_ROWS = 2**22

# Per part, a task that gives a list of buckets, each with the columns `key` and `cluster`.
Buckets = Sequence[Delayed]


def bucket_count(n_rows: int) -> int:
    return n_rows // _BUCKET_ROWS + 1


def stored_labels(labels: Table, key: str, cluster: str, count: int) -> Buckets:
    """From the labels' file of a result."""
    calls = [(part, partial(_deal_stored, count)) for part in labels.parts]
    return over_parts("keys", calls, labels.select([key, cluster]))


def computed_labels(labelled: Labelled, key: str, count: int) -> Buckets:
    """From a table and its model."""
    data = labelled.data
    schema = data.table.select(list(dict.fromkeys([key, *needed_schema(data.table, data.features).names])))
    calls = [(part, partial(_deal_computed, count, place)) for part, place in places(data)]
    return over_parts("keys", calls, schema, data.reading, labelled.label)


def count_moves(before: Buckets, now: Buckets, count: int) -> tuple[list[Move], int]:
    """The rows for each pair of clusters, and those left out because their key is missing or repeated."""
    pick = dask.delayed(operator.getitem)
    joins = [
        dask.delayed(_join)(*([pick(part, bucket) for part in side] for side in (before, now)))
        for bucket in range(count)
    ]
    results = compute(*joins)
    pairs: Counter[tuple[int | None, int | None]] = sum((found for found, _ in results), Counter())
    order = sorted(pairs, key=lambda pair: [(id is None, id) for id in pair])
    moves: list[Move] = [{"from": old, "to": new, "rows": pairs[old, new]} for old, new in order]
    return moves, sum(left_out for _, left_out in results)


def _deal_stored(count: int, part: Part, schema: pa.Schema) -> "list[pl.DataFrame]":
    return _deal([pa.table(batch.rows.columns, ["key", "cluster"]) for batch in part.read(schema)], count)


def _deal_computed(
    count: int, place: Place, part: Part, schema: pa.Schema, reading: Reading, label: Labeller
) -> "list[pl.DataFrame]":
    batches = label_part(part, place, schema, reading, label)
    columns = ([batch.rows.column(0), batch.per_row(batch.labels, NO_CLUSTER)] for batch in batches)
    return _deal([pa.table(pair, ["key", "cluster"]) for pair in columns], count)


def _deal(tables: list[pa.Table], count: int) -> "list[pl.DataFrame]":
    import polars as pl

    # As text, so that the keys of a CSV match those of a typed table, where gaps make integers floats.
    key = pl.col("key").cast(pl.String).str.replace(r"^(-?\d+)\.0$", "$1")
    cluster = pl.col("cluster").cast(pl.Int64).fill_null(NO_CLUSTER)
    nothing = pl.DataFrame(schema={"key": pl.String, "cluster": pl.Int64})
    rows = pl.concat([nothing, *(pl.DataFrame(table).select(key, cluster) for table in tables)])
    buckets = rows.with_columns(bucket=pl.col("key").hash() % count).partition_by(
        "bucket", as_dict=True, include_key=False
    )
    return [buckets.get((bucket,), nothing) for bucket in range(count)]


def _join(
    before: "list[pl.DataFrame]", now: "list[pl.DataFrame]"
) -> tuple[Counter[tuple[int | None, int | None]], int]:
    import polars as pl

    old, new = pl.concat(before), pl.concat(now)
    repeated = pl.concat([side.filter(pl.col("key").is_duplicated()) for side in (old, new)])
    clear_old, clear_new = (side.drop_nulls("key").join(repeated, "key", "anti") for side in (old, new))
    counts = clear_old.join(clear_new, "key", "full").group_by("cluster", "cluster_right").len()
    return Counter({(a, b): rows for a, b, rows in counts.iter_rows()}), len(new) - len(clear_new)
