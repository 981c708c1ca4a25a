"""MacQueen's algorithm (1967): one pass in row order, in which the centers travel to the data."""

from dataclasses import replace
from functools import partial

import numpy as np

from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import seed_centers
from daskcluster.algorithms.kmeans.tally import as_fit, measure, measure_filled
from daskcluster.algorithms.model import Fit
from daskcluster.engine.block import Block
from daskcluster.engine.rows import Rows
from daskcluster.kernels.macqueen import Stream, absorb, unit_scale


def macqueen(rows: Rows, run: Run) -> Fit:
    stream, finished = _consume(rows, *_start(rows, run), np.inf, run)
    centers, sums = measure_filled(rows, _centers(stream, rows.cosine), run.settings.empty)
    fit = as_fit(rows, centers, sums, [], 1, finished)
    return replace(fit, stream=stream) if np.array_equal(centers, _centers(stream, rows.cosine)) else fit


def continue_stream(rows: Rows, earlier: Fit | None, half_life: float, run: Run) -> Fit:
    """Go on from an earlier fit of any algorithm, or begin. The figures describe these rows alone."""
    if earlier is None:
        stream, start = _start(rows, run)
    else:
        idle = np.zeros(len(earlier.weights), np.int64)
        stream, start = earlier.stream or Stream(earlier.model.centers, earlier.weights, idle), 0
    stream, finished = _consume(rows, stream, start, half_life, run)
    centers = _centers(stream, rows.cosine)
    n_iter = 1 + (earlier.n_iter if earlier else 0)
    return replace(
        as_fit(rows, centers, measure(rows, centers), [], n_iter, finished),
        stream=stream,
        notes=earlier.notes if earlier else (),
    )


def _start(rows: Rows, run: Run) -> tuple[Stream, int]:
    """A new stream and its first row. Seeds weigh nothing, but for the first rows, which are then skipped."""
    k = run.settings.n_clusters
    weights, idle = np.zeros(k), np.zeros(k, np.int64)
    if not (isinstance(run.settings.init, str) and run.settings.init == "first"):
        return Stream(seed_centers(rows, run), weights, idle), 0
    first = rows.first(k)
    found = len(first.positions)
    weights[:found], idle[:found] = first.block.row_weights, first.positions[-1] - first.positions
    seeds = np.resize(first.block.points(slice(None)), (k, rows.n_features))
    return Stream(seeds, weights, idle), int(first.positions[-1]) + 1


def _consume(rows: Rows, stream: Stream, start: int, half_life: float, run: Run) -> tuple[Stream, bool]:
    """The stream after the rows from `start` on, and whether there was time for them all."""
    if (saved := run.monitor.load("macqueen")) is not None:
        stream, start = Stream(*(saved[name] for name in Stream._fields)), int(saved["position"])
    for state, position in rows.stream(_absorb_block, (stream, half_life), start):
        stream = state[0]
        run.monitor.save("macqueen", stream._asdict() | {"position": np.array(position)})
        run.monitor.report("macqueen", position)
        if run.deadline.passed:
            return stream, position == rows.n_rows
    return stream, True


def _absorb_block(block: Block, state: tuple[Stream, float], start: int) -> tuple[Stream, float]:
    stream, half_life = state
    if start > block.starts[0]:
        block = block.part(start - block.starts[0], len(block))
    return absorb(block.data, stream, _centers(stream, block.cosine), half_life), half_life


def _centers(stream: Stream, cosine: bool) -> np.ndarray:
    """The means, scaled by the kernel's own arithmetic, so that the ends of blocks leave no trace."""
    if not cosine:
        return stream.means
    return (
        stream.means * np.array([*map(partial(unit_scale, stream.means), range(len(stream.means)))])[:, None]
    )
