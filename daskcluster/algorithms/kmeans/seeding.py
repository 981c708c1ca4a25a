"""Where the centers start. Each method returns k centers, some alike if the rows leave no choice."""

import numpy as np

from daskcluster.algorithms.kmeans.coreset import Importance, draw_important
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.tally import centers_of, measure
from daskcluster.engine.blocks import Block, as_block, stack
from daskcluster.engine.gather import Picked, pick
from daskcluster.engine.rows import Rows
from daskcluster.engine.survey import LARGEST_VALUE
from daskcluster.errors import InputError
from daskcluster.kernels.sums import Sums

_PARALLEL_ROUNDS = 3
_CANDIDATES = 8  # for each seed of greedy k-means++
_MOST_GREEDY = 200  # seeds; `quick_seeds` draws more than this in batches


def seed_centers(rows: Rows, run: Run) -> np.ndarray:
    init, k = run.settings.init, run.settings.n_clusters
    if not isinstance(init, str):
        return _given(init, k, rows)
    run.monitor.report("seeding")
    methods = {
        "first": _first,
        "random": _forgy,
        "random-partition": _random_partition,
        "k-means||": _parallel,
    }
    method = methods.get(init, plus_plus_on_sample)
    return run.remember("seeds", lambda: np.resize(method(rows, k, run), (k, rows.n_features)))


def _given(init: object, k: int, rows: Rows) -> np.ndarray:
    centers = np.array(init, dtype=np.float64, order="C")
    if centers.shape != (k, rows.n_features):
        raise InputError(
            f"init has shape {centers.shape}; it must be n_clusters x features, {(k, rows.n_features)}."
        )
    if not (np.abs(centers) <= LARGEST_VALUE).all() or (
        rows.geometry.unit_length and not centers.any(axis=1).all()
    ):
        raise InputError("init holds a center that is not finite, or under the cosine metric is zero.")
    return rows.geometry.centers(centers, centers)


def _first(rows: Rows, k: int, run: Run) -> np.ndarray:
    return rows.first(k).block.points()


def _forgy(rows: Rows, k: int, run: Run) -> np.ndarray:
    """Distinct rows, each as likely as it is heavy."""
    sample = rows.gather(_sample_size(rows, run), run.seed("sample"))
    order = np.argsort(run.random("forgy").exponential(size=len(sample)) / sample.row_weights)
    for end in (2 * k, len(order)):
        firsts = np.sort(sample.distinct(order[:end]))
        if len(firsts) >= k:
            break
    return sample.points(order[firsts[:k]])


def _random_partition(rows: Rows, k: int, run: Run) -> np.ndarray:
    """The means of clusters to which the rows are dealt at random."""
    stand_in = np.resize(rows.first(1).block.points(), (k, rows.n_features))
    sums = rows.map_reduce(_sum_dealt, stand_in, run.seed("partition"), rows.grid)
    return centers_of(sums, stand_in, rows.geometry)


def deal(block: Block, k: int, seed: int) -> np.ndarray:
    """A random cluster for each row."""
    return (block.uniforms(seed) * k).astype(np.int32)


def _sum_dealt(block: Block, anchors: np.ndarray, seed: int, grid: np.ndarray) -> Sums:
    return block.sums(deal(block, len(anchors), seed), anchors, grid)


def plus_plus(
    sample: Block, k: int, random: np.random.Generator, given: np.ndarray | None = None
) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007); fewer than k seeds if there are no more rows.

    Each seed is the best of eight rows, drawn by their weighted squared distance to the seeds so far.
    The `given` centers are the first seeds.
    """
    if given is None:
        return sample.points(_greedy_rows(sample, k, random))
    new = _greedy_rows(sample, k - len(given), random, sample.assign(given)[1])
    return np.concatenate([given, sample.points(new)])


def _greedy_rows(
    sample: Block, count: int, random: np.random.Generator, squares: np.ndarray | None = None
) -> np.ndarray:
    rows: list[int] = []
    while len(rows) < count:
        odds = np.cumsum(sample.row_weights if squares is None else squares * sample.row_weights)
        if not odds[-1] > 0:
            break
        draws = random.random(1 if squares is None else _CANDIDATES) * odds[-1]
        squares = np.full(len(sample), np.inf) if squares is None else squares
        row, squares = sample.best_seed(np.searchsorted(odds, draws, side="right"), squares)
        rows.append(row)
    return np.array(rows, np.int64)


def quick_seeds(sample: Block, k: int, random: np.random.Generator) -> np.ndarray:
    """As `plus_plus`, but many seeds are drawn in growing batches, so that thousands take a moment."""
    return sample.points(seed_rows(sample, k, random))


def seed_rows(sample: Block, k: int, random: np.random.Generator) -> np.ndarray:
    """The rows that `quick_seeds` takes."""
    rows = _greedy_rows(sample, k if k <= _MOST_GREEDY else 1, random)
    squares = sample.assign(sample.scaled(rows))[1] if len(rows) < k else np.zeros(len(sample))
    while len(rows) < k and len(wanted := np.flatnonzero(errors := squares * sample.row_weights)):
        batch = min(len(rows) // 4 + 1, k - len(rows), len(wanted))
        with np.errstate(over="ignore"):
            keys = random.exponential(size=len(wanted)) / errors[wanted]
        drawn = wanted[np.argsort(keys, kind="stable")[:batch]]
        new = drawn[sample.distinct(drawn)]
        rows, squares = np.append(rows, new), np.minimum(squares, sample.assign(sample.scaled(new))[1])
    return rows


def gather_coreset(rows: Rows, size: int, n_rough: int, run: Run) -> Block:
    """All rows if they fit `size`, else a sample that holds even a tiny far group, in two passes."""
    if rows.n_rows <= size:
        return rows.gather(size, run.seed("sample"))
    sample = rows.gather(max(size // 8, n_rough), run.seed("sample"))
    if rows.survey.n_weighted <= size:
        return rows.gather(size, run.seed("sample"))
    rough = sample.scaled(seed_rows(sample, n_rough, run.random("rough seeds")))
    importance = Importance.estimate(sample, *sample.assign(rough), rough.shape[0])
    return rows.map_reduce(draw_important, rough, importance, size, run.seed("coreset")).block or sample


def plus_plus_on_sample(rows: Rows, k: int, run: Run, given: np.ndarray | None = None) -> np.ndarray:
    return plus_plus(gather_coreset(rows, _sample_size(rows, run), k, run), k, run.random("seeds"), given)


def _sample_size(rows: Rows, run: Run) -> int:
    return min(run.settings.most_gathered(rows.width), max(2**15, 32 * run.settings.n_clusters))


def _parallel(rows: Rows, k: int, run: Run) -> np.ndarray:
    """k-means|| (Bahmani et al., 2012): a few passes each add 2k far rows, and k-means++ picks among them."""
    sample = rows.gather(_sample_size(rows, run), run.seed("sample"))
    candidates = sample.scaled(_greedy_rows(sample, 1, run.random("first seed")))
    count = max(min(2 * k, run.settings.most_gathered(rows.width) // _PARALLEL_ROUNDS), 1)
    for number in range(_PARALLEL_ROUNDS):
        run.monitor.report("seeding", number + 1)
        found = rows.map_reduce(_pick_far, candidates, count, run.seed(f"round {number}")).block
        candidates = stack([candidates, found.scaled()])
    return plus_plus(as_block(candidates, measure(rows, candidates).weights), k, run.random("seeds"))


def _pick_far(block: Block, centers: np.ndarray, count: int, seed: int) -> Picked:
    """Draw rows in proportion to their error. Keys of uniform / error do so without knowing the total."""
    with np.errstate(divide="ignore", over="ignore"):
        return pick(block, block.uniforms(seed) / (block.assign(centers)[1] * block.row_weights), count)
