"""MacQueen's algorithm (1967): one pass in row order, in which the centers travel to the data."""

from dataclasses import replace

import numpy as np

from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import plus_plus_on_sample, seed_centers
from daskcluster.algorithms.kmeans.tally import as_fit, measure, measure_filled, too_few_rows
from daskcluster.algorithms.model import Fit
from daskcluster.engine.blocks import Block, CenterIndex
from daskcluster.engine.blocks.base import Running
from daskcluster.engine.rows import Rows
from daskcluster.errors import InputError
from daskcluster.kernels.macqueen import Stream
from daskcluster.kernels.sparse_moves import ScaledStream
from daskcluster.kernels.sums import Sums, bins_of
from daskcluster.wording import mention

_SEEDING_ROWS, _SEEDING_ROWS_PER_CENTER = 2**13, 32


def macqueen(rows: Rows, run: Run) -> Fit:
    stream, finished = _consume(rows, *_start(rows, run), np.inf, run)
    centers, sums = measure_filled(rows, _centers(stream, rows), run.settings.empty)
    fit = as_fit(rows, centers, sums, [], 1, finished)
    return replace(fit, stream=stream) if np.array_equal(centers, _centers(stream, rows)) else fit


def continue_stream(
    rows: Rows, earlier: Fit | None, half_life: float, run: Run, labelled: bool
) -> tuple[Fit, np.ndarray | None]:
    """Go on from an earlier fit of any algorithm, or begin. The figures describe these rows alone.

    If `labelled`, the rows' labels may come too, where measuring them gives those for free.
    """
    if run.settings.outliers:
        raise InputError(
            f"A stream cannot know its farthest rows; use fit, or set {mention('outliers')} to 0."
        )
    if earlier is None:
        stream, start = _start(rows, run)
    else:
        idle = np.zeros(len(earlier.weights), np.int64)
        stream, start = earlier.stream or Stream(earlier.model.centers, earlier.weights, idle), 0
        stream = _replenished(rows, stream, half_life, run)
    stream, finished = _consume(rows, stream, start, half_life, run)
    if earlier is None:
        stream = _replenished(rows, stream, half_life, run)
    centers = _centers(stream, rows)
    n_iter = 1 + (earlier.n_iter if earlier else 0)
    survey = rows.survey
    unweighted = survey.n_weighted == rows.n_rows and survey.largest[-1] == survey.smallest[-1] == 1
    quick = labelled and unweighted and not rows.is_sparse
    sums, labels = _count_and_label(rows, centers) if quick else (measure(rows, centers), None)
    fit, k = as_fit(rows, centers, sums, [], n_iter, finished), run.settings.n_clusters
    short = len(centers) < k and run.settings.empty == "relocate"
    return replace(fit, stream=stream, notes=[too_few_rows(len(centers), k)] if short else ()), labels


def _count_and_label(rows: Rows, centers: np.ndarray) -> tuple[Sums, np.ndarray]:
    """For unweighted rows, the labels and `measure` without the sums of features, in one pass."""
    bins, parts = rows.map_reduce(_label_block, CenterIndex(centers))
    labels = np.empty(rows.n_rows, np.int32)
    for positions, part in parts:
        labels[positions] = part
    sizes = np.bincount(labels, minlength=len(centers))
    return Sums(sizes, sizes.astype(np.float64).reshape(-1, 1, 1), bins), labels


def _label_block(block: Block, index: CenterIndex) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    labels = block.nearest(index)
    return bins_of(block.squares(index.centers, labels)), [(block.positions(), labels)]


def _replenished(rows: Rows, stream: Stream, half_life: float, run: Run) -> Stream:
    """The stream with equal centers merged, and with new seeds from these rows for any that it lacks."""
    stream, k = _merged(rows, stream, half_life), run.settings.n_clusters
    if (found := len(stream.means)) == k or run.settings.empty == "drop":
        return stream
    new = plus_plus_on_sample(rows, k, run, _centers(stream, rows))[found:]
    weights, idle = (np.pad(each, (0, len(new))) for each in (stream.weights, stream.idle))
    return _merged(rows, Stream(np.concatenate([stream.means, new]), weights, idle), half_life)


def _merged(rows: Rows, stream: Stream, half_life: float) -> Stream:
    firsts = rows.geometry.first_equal(_centers(stream, rows))
    if (kept := firsts == np.arange(len(firsts))).all():
        return stream
    weights = np.bincount(firsts, stream.weights * 0.5 ** (stream.idle / half_life), len(firsts))
    return Stream(stream.means[kept], weights[kept], np.zeros_like(stream.idle[kept]))


def _start(rows: Rows, run: Run) -> tuple[Stream, int]:
    """A new stream and its first row. Seeds weigh nothing, unless they are the first rows themselves."""
    k = run.settings.n_clusters
    weights, idle = np.zeros(k), np.zeros(k, np.int64)
    init = run.settings.init if isinstance(run.settings.init, str) else "given"
    if init == "auto" and not rows.is_sparse:  # the stream soon forgets seeds, so a small sample will do
        size = min(run.settings.most_gathered(rows.width), max(_SEEDING_ROWS, _SEEDING_ROWS_PER_CENTER * k))
        run = replace(run, settings=replace(run.settings, sample_size=size))
    if init != "first":
        return Stream(seed_centers(rows, run), weights, idle), 0
    first = rows.first(k)
    found = len(first.positions)
    weights[:found], idle[:found] = first.block.row_weights, first.positions[-1] - first.positions
    seeds = np.resize(first.block.points(), (k, rows.n_features))
    return Stream(seeds, weights, idle), int(first.positions[-1]) + 1


def _consume(rows: Rows, stream: Stream, start: int, half_life: float, run: Run) -> tuple[Stream, bool]:
    """The stream after the rows from `start` on, and whether there was time for them all."""
    running: Running = stream
    if (saved := run.monitor.load("macqueen")) is not None:
        kind = ScaledStream if "table" in saved else Stream
        running, start = kind(*(saved[name] for name in kind._fields)), int(saved["position"])
    for state, position in rows.stream(_absorb_block, (running, half_life), start):
        running = state[0]
        run.monitor.save("macqueen", running._asdict() | {"position": np.array(position)})
        run.monitor.report("macqueen", position)
        if run.deadline.passed:
            return running.plain(), position == rows.n_rows
    return running.plain(), True


def _absorb_block(block: Block, state: tuple[Running, float], start: int) -> tuple[Running, float]:
    stream, half_life = state
    if start > block.starts[0]:
        block = block.part(start - block.starts[0], len(block))
    return block.absorb(stream, half_life), half_life


def _centers(stream: Stream, rows: Rows) -> np.ndarray:
    return stream.centers(rows.geometry.unit_length)
