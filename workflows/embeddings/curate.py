"""Remove near-duplicates within clusters (SemDeDup, Abbas et al., 2023), then sample evenly across them.

    python curate.py texts.parquet curated.parquet --clusters 4096 --similarity 0.95 --size 100000

The embeddings must fit in memory. The other columns are copied through in batches.
"""

from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskcluster import KMeans

_COMPARED_AT_ONCE = 1024  # rows, so that a large cluster needs no square matrix


def members_of(labels: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    """Each cluster's rows, by rising key."""
    return np.split(np.lexsort((keys, labels)), np.cumsum(np.bincount(labels))[:-1])


def duplicates(X: np.ndarray, labels: np.ndarray, centers: np.ndarray, similarity: float) -> np.ndarray:
    """Which rows have a cosine above `similarity` with one in their cluster farther from its center."""
    found = np.zeros(len(X), bool)
    for rows in filter(len, members_of(labels, np.arange(len(X)))):
        units = X[rows].astype(np.float32)
        units /= np.maximum(np.linalg.norm(units, axis=1, keepdims=True), 1e-30)
        order = np.argsort(units @ centers[labels[rows[0]]], kind="stable")
        rows, units = rows[order], units[order]
        for start in range(0, len(rows), _COMPARED_AT_ONCE):
            stop = start + _COMPARED_AT_ONCE
            close = units[start:stop] @ units[:stop].T > similarity
            found[rows[start:stop]] = np.tril(close, start - 1).any(axis=1)
    return found


def even_sample(labels: np.ndarray, size: int, seed: int) -> np.ndarray:
    """`size` rows: equally many from each cluster, give or take one, and all of any that has fewer."""
    keys, turns = np.random.default_rng(seed).random(len(labels)), np.empty(len(labels), np.int64)
    for rows in members_of(labels, keys):
        turns[rows] = np.arange(len(rows))
    return np.lexsort((keys, turns))[:size]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--column", default="embedding", help="The column of vectors.")
@click.option("--clusters", default=4096, help="More are faster to compare within, but part more pairs.")
@click.option("--similarity", default=0.95, type=click.FloatRange(0, 1, max_open=True), help="Of duplicates.")
@click.option("--size", type=click.IntRange(1), help="The rows to keep. By default, all but the duplicates.")
@click.option("--seed", default=0)
def main(
    source: Path, output: Path, column: str, clusters: int, similarity: float, size: int | None, seed: int
) -> None:
    if output.exists():
        raise click.UsageError(f"{output} exists already.")
    file = pq.ParquetFile(source)
    X = np.stack(pq.read_table(source, columns=[column])[column].to_numpy())
    model = KMeans(clusters, metric="cosine", random_state=seed).fit(X)
    distinct = np.flatnonzero(~duplicates(X, model.labels_, model.cluster_centers_, similarity))
    kept = np.zeros(len(X), bool)
    kept[distinct[even_sample(model.labels_[distinct], size or len(X), seed)]] = True

    with pq.ParquetWriter(output, file.schema_arrow.append(pa.field("cluster", pa.int32()))) as writer:
        start = 0
        for batch in file.iter_batches():
            rows = slice(start, start := start + len(batch))
            writer.write(batch.append_column("cluster", pa.array(model.labels_[rows])).filter(kept[rows]))
    click.echo(f"{len(X):,} rows, {len(X) - len(distinct):,} near-duplicates, {kept.sum():,} kept.")


if __name__ == "__main__":
    main()
