"""Which chunks go into which task, and on which worker. This decides the speed, and never the result."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

# The scheduler spends about 1 ms on a task, one task at a time, and a thread about 4 ms on reading 1 MiB.
# With this much in a task for each thread of the cluster, the scheduler is busy for a quarter of a pass.
TASK_BYTES_PER_THREAD = 2**20

Threads = Mapping[str, int]  # by worker


class Share(NamedTuple):
    """The chunks of one task."""

    worker: str
    chunks: list[int]


def even_runs(sizes: Sequence[int] | np.ndarray, count: int) -> list[range]:
    """The items in at most `count` consecutive runs, of about equal size."""
    ends = np.cumsum(np.bincount(_takers(np.asarray(sizes), np.ones(count)))).tolist()
    return [range(start, stop) for start, stop in zip([0, *ends], ends, strict=False) if stop > start]


def task_count(total: float, threads: int, task_size: float) -> int:
    """Equally many tasks for each thread, of about `task_size`."""
    return threads * max(1, round(total / (threads * task_size)))


def deal(
    lengths: np.ndarray, threads: Threads, task_rows: int, homes: Mapping[int, str], even: bool = False
) -> list[Share]:
    """The chunks that have rows, in tasks of about `task_rows`, equally many for each of a worker's threads.

    A chunk that a worker holds stays in that home; with `even`, only as far as that worker's fair share goes.
    The others go in order to the workers that have less than their share.
    """
    room = {worker: lengths.sum() * count / sum(threads.values()) for worker, count in threads.items()}
    held: dict[str, list[int]] = defaultdict(list)
    homeless = []
    for chunk in np.flatnonzero(lengths).tolist():
        home = homes.get(chunk, "")
        if chunk in homes and home in room and not (even and 2 * room[home] < lengths[chunk]):
            held[home].append(chunk)
            room[home] -= lengths[chunk]
        else:
            homeless.append(chunk)
    if homeless:
        workers, takers = list(room), _takers(lengths[homeless], np.maximum(list(room.values()), 0))
        for chunk, taker in zip(homeless, takers.tolist(), strict=True):
            held[workers[taker]].append(chunk)
    shares = []
    for worker, chunks in held.items():
        chunks.sort()
        runs = even_runs(lengths[chunks], task_count(lengths[chunks].sum(), threads[worker], task_rows))
        shares += [Share(worker, chunks[run.start : run.stop]) for run in runs]
    return sorted(shares, key=lambda share: share.chunks)


def _takers(sizes: np.ndarray, room: np.ndarray) -> np.ndarray:
    """For items in order, which of the takers gets each, so that they fill in proportion to their `room`."""
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return np.searchsorted(np.cumsum(room)[:-1] / room.sum(), middles, side="right")
