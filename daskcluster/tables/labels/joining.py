"""Files that tasks have written, joined into one without any one task copying them all."""

import shutil
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import IO

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from daskcluster.engine.dealing import even_runs
from daskcluster.engine.scheduling import active_scheduler, compute
from daskcluster.engine.threads import n_threads
from daskcluster.storage.paths import atomic_write, name_of, storage_errors
from daskcluster.tables.tasks import tasks

_BUFFER_BYTES = 2**23
# S3's rules for the parts of an upload. The last may be smaller.
_S3_LEAST_BYTES, _S3_MOST_BYTES, _S3_MOST_PARTS = 5 * 2**20, 5 * 2**30, 10_000


def join_files(fs: AbstractFileSystem, paths: Sequence[str], target: str) -> None:
    """The target appears whole or not at all. One task writes it only if the storage offers no other way."""
    with storage_errors(name_of(fs, target), writing=True):
        sizes = fs.sizes(paths)
        if isinstance(fs, LocalFileSystem):
            _join_in_place(fs, paths, sizes, target)
        elif not ("s3" in fs.protocol and _suit_s3(sizes) and _joined_by_s3(fs, paths, target)):
            compute(*tasks("join", [partial(_write_whole, fs, paths, target)]))


def _joined_by_s3(fs: AbstractFileSystem, paths: Sequence[str], target: str) -> bool:
    try:
        fs.merge(target, list(paths))
    except OSError:  # Some stores with S3's interface cannot copy parts, or only equal ones.
        return False
    return True


def _suit_s3(sizes: Sequence[int]) -> bool:
    return (
        len(sizes) <= _S3_MOST_PARTS and min(sizes[:-1]) >= _S3_LEAST_BYTES and max(sizes) <= _S3_MOST_BYTES
    )


def _join_in_place(fs: LocalFileSystem, paths: Sequence[str], sizes: Sequence[int], target: str) -> None:
    """Each thread copies a run of the files to its place in a draft of the target."""
    client, offsets = active_scheduler()[1], list(accumulate(sizes, initial=0))
    runs = even_runs(sizes, (client and sum(client.nthreads().values())) or n_threads())
    with atomic_write(fs, target) as draft:
        copies = [partial(_write_at, offsets[run.start], paths[run.start : run.stop]) for run in runs]
        compute(*tasks("join", copies, fs, draft.name, target))


def _write_at(offset: int, paths: Sequence[str], fs: LocalFileSystem, draft: str, target: str) -> None:
    with storage_errors(target, writing=True), open(draft, "r+b") as whole:
        whole.seek(offset)
        _copy(fs, paths, whole)


def _write_whole(fs: AbstractFileSystem, paths: Sequence[str], target: str) -> None:
    with atomic_write(fs, target) as whole:
        _copy(fs, paths, whole)


def _copy(fs: AbstractFileSystem, paths: Sequence[str], whole: IO[bytes]) -> None:
    for path in paths:
        with fs.open(path, "rb") as part:
            shutil.copyfileobj(part, whole, _BUFFER_BYTES)
