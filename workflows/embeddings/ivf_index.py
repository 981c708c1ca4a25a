"""Train a faiss IVF index on daskcluster's centers, and compare its recall with faiss's own training.

    python ivf_index.py texts.parquet texts.index --lists 4096 --compare

The vectors must fit in memory. An id in the index is a row's number in the file.
"""

import time
from pathlib import Path

import click
import faiss
import numpy as np
import pyarrow.parquet as pq

from daskcluster import KMeans

_NEIGHBOURS, _MOST_QUERIES, _PROBES = 10, 2000, (1, 4, 16, 64)


def index_from_our_centers(X: np.ndarray, n_lists: int, seed: int) -> faiss.IndexIVFFlat:
    centers = KMeans(n_lists, random_state=seed).fit(X).cluster_centers_
    quantizer = faiss.IndexFlatL2(X.shape[1])
    quantizer.add(centers.astype(np.float32))
    return faiss.IndexIVFFlat(quantizer, X.shape[1], len(centers))  # trained, as the quantizer is full


def index_from_faiss(X: np.ndarray, n_lists: int, seed: int) -> faiss.IndexIVFFlat:
    index = faiss.IndexIVFFlat(faiss.IndexFlatL2(X.shape[1]), X.shape[1], n_lists)
    index.cp.seed = seed
    index.train(X)
    return index


def recall(
    index: faiss.IndexIVFFlat, queries: np.ndarray, truth: np.ndarray, n_probes: int
) -> tuple[float, float]:
    """The share of the true neighbours that is found, and the vectors scanned for each query."""
    index.nprobe = n_probes
    faiss.cvar.indexIVF_stats.reset()
    found = index.search(queries, truth.shape[1])[1]
    scanned = faiss.cvar.indexIVF_stats.ndis / len(queries)
    return float((truth[:, :, None] == found[:, None]).any(axis=2).mean()), scanned


def compare_trainings(X: np.ndarray, n_lists: int, seed: int) -> None:
    """Print a table, for queries that neither training has seen."""
    order = np.random.default_rng(seed).permutation(len(X))
    queries, base = np.split(X[order], [min(_MOST_QUERIES, len(X) // 10)])
    truth = faiss.knn(queries, base, _NEIGHBOURS)[1]
    click.echo(f"Recall of {_NEIGHBOURS} neighbours (and vectors scanned), by the number of lists probed")
    click.echo(" | ".join(["training", "seconds", *map(str, _PROBES)]))
    for name, train in [("daskcluster", index_from_our_centers), ("faiss", index_from_faiss)]:
        start = time.perf_counter()
        index = train(base, n_lists, seed)
        seconds = time.perf_counter() - start
        index.add(base)
        cells = ["{:.3f} ({:,.0f})".format(*recall(index, queries, truth, n)) for n in _PROBES]
        click.echo(" | ".join([name, f"{seconds:.1f}", *cells]))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("source", type=click.Path(exists=True, dir_okay=False))
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--column", default="embedding", help="The column of vectors.")
@click.option("--lists", default=4096, help="The number of clusters.")
@click.option("--compare", is_flag=True, help="Also train both ways without some rows, and query with those.")
@click.option("--seed", default=0)
def main(source: str, output: Path, column: str, lists: int, compare: bool, seed: int) -> None:
    if output.exists():
        raise click.UsageError(f"{output} exists already.")
    X = np.stack(pq.read_table(source, columns=[column])[column].to_numpy(), dtype=np.float32)
    index = index_from_our_centers(X, lists, seed)
    index.add(X)
    faiss.write_index(index, str(output))
    if compare:
        compare_trainings(X, lists, seed)


if __name__ == "__main__":
    main()
