"""Written labels, regrouped into one file per cluster: `labels.parquet/cluster=7/part-0.parquet`.

A task for each cluster and part would write a file for each. So each part is first sorted into buckets of
consecutive clusters, in one spool file, and then a task for each bucket gathers its rows from every spool.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from daskcluster.engine.scheduling import compute
from daskcluster.storage.folder import Folder
from daskcluster.storage.paths import atomic_write, storage_errors
from daskcluster.tables.labels.labelling import NO_CLUSTER
from daskcluster.tables.tasks import tasks

# A task holds one bucket of several clusters. A larger cluster is a bucket of its own, and is streamed.
_BUCKET_BYTES = 2**26
_SPOOLS = ".spools"


def partition_by_cluster(folder: Folder, name: str, column: str, sizes: Mapping[int, int]) -> None:
    """Regroup the Parquet file or parts under `name`. `sizes` has the rows of each id, -1 for no label."""
    files, spools = folder.sizes(name), folder / _SPOOLS
    firsts = _bucket_starts(sizes, _BUCKET_BYTES * sum(sizes.values()) // sum(files.values()))
    spools.make()
    sorts = [partial(_sort_part, folder / file, spools / str(number)) for number, file in enumerate(files)]
    compute(*tasks("sort", sorts, column, firsts))
    folder.each(folder.remove, files)
    alone = np.bincount(np.searchsorted(firsts, list(sizes), "right") - 1) == 1
    paths = [spools / str(number) for number in range(len(files))]
    gathers = [partial(_gather, bucket, bool(alone[bucket])) for bucket in range(len(firsts))]
    compute(*tasks("gather", gathers, paths, folder / name, column))
    spools.remove_all()


def _bucket_starts(sizes: Mapping[int, int], most_rows: int) -> np.ndarray:
    """The lowest id of each bucket."""
    firsts, room = [], -1
    for id in sorted(sizes):
        if sizes[id] > room:
            firsts.append(id)
            room = most_rows
        room -= sizes[id]
    return np.array(firsts)


def _by_cluster(rows: pa.Table, column: str) -> tuple[pa.Table, np.ndarray]:
    """The rows by rising id, in their order within a cluster, and those ids."""
    ids = rows[column].fill_null(NO_CLUSTER).to_numpy()
    order = np.argsort(ids, kind="stable")
    return rows.take(order).combine_chunks(), ids[order]


def _sort_part(part: Folder, spool: Folder, column: str, firsts: np.ndarray) -> None:
    with storage_errors(str(part)), part.fs.open(part.path, "rb") as stream:
        rows, ids = _by_cluster(pq.ParquetFile(stream).read(use_threads=False), column)
    ends = [*np.searchsorted(ids, firsts), len(ids)]
    whole = rows.to_batches()[0]
    with atomic_write(spool.fs, spool.path) as file, pa.ipc.new_file(file, rows.schema) as writer:
        for start, stop in pairwise(ends):  # one batch for each bucket, so that its number finds it
            writer.write_batch(whole.slice(start, stop - start))


def _gather(bucket: int, is_one_cluster: bool, spools: Sequence[Folder], target: Folder, column: str) -> None:
    pieces = filter(len, _read_bucket(bucket, spools))
    if is_one_cluster:
        _write_cluster(pieces, target, column)
    elif held := list(pieces):
        rows, ids = _by_cluster(pa.concat_tables(held), column)
        for start, stop in pairwise([*np.unique(ids, return_index=True)[1], len(ids)]):
            _write_cluster(iter([rows.slice(start, stop - start)]), target, column)


def _read_bucket(bucket: int, spools: Sequence[Folder]) -> Iterator[pa.Table]:
    for spool in spools:
        with storage_errors(str(spool)), spool.fs.open(spool.path, "rb") as stream:
            yield pa.table(pa.ipc.open_file(stream).get_batch(bucket))


def _write_cluster(pieces: Iterator[pa.Table], target: Folder, column: str) -> None:
    if (first := next(pieces, None)) is None:
        return
    folder = target / f"{column}={first[column].fill_null(NO_CLUSTER)[0].as_py()}"
    folder.make()
    with (
        atomic_write(folder.fs, folder.locate("part-0.parquet")) as file,
        pq.ParquetWriter(file, first.drop_columns(column).schema) as writer,
    ):
        for rows in chain([first], pieces):
            writer.write_table(rows.drop_columns(column))
