"""The search for many centers where the sample is too large for one process.

Centers are dealt into regions of space, rows follow their nearest center, and each region is searched by a
task of its own. Every round cuts the regions differently, which mends the borders of the round before.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.kmeans.coreset import Importance
from daskcluster.algorithms.kmeans.many.lookup import Lookup
from daskcluster.algorithms.kmeans.many.search import search_many
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import gather_coreset
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.engine.blocks import Block
from daskcluster.engine.rows import Rows
from daskcluster.engine.selections import Selected

_REGION_VALUES = 2**26  # in the rows of one region; larger regions have fewer borders, and need more memory
_FEWEST_REGIONS = 4
_MOST_ROUNDS, _SETTLED = 6, 0.005  # a round that gains a smaller share of the error is the last
_OVERFULL = 2  # a region with more than this many times its share of the rows is thinned to that
_ROUGH_PER_REGION, _ROWS_PER_ROUGH = 32, 64  # the centers that outline the first regions, and their sample
_CUT_ROUNDS = 3  # of 2-means, which turn a random cut toward a gap


class _Sampling(NamedTuple):
    """Which rows take part. They are the same in every round."""

    rough: np.ndarray
    importance: Importance
    size: int
    seed: int

    def chances(self, block: Block) -> np.ndarray:
        return np.minimum(self.size * self.importance.of(block, *block.assign(self.rough)), 1)


class _Dealt(NamedTuple):
    """The sampled rows."""

    positions: np.ndarray
    weights: np.ndarray
    labels: np.ndarray
    squares: np.ndarray


def search_regions(rows: Rows, size: int, start: np.ndarray | None, run: Run) -> np.ndarray:
    """Centers for about `size` of the rows, of which this process holds only the positions."""
    k = run.settings.n_clusters
    count = min(max(-(-size * rows.n_features // _REGION_VALUES), _FEWEST_REGIONS), k)
    n_rough = min(_ROUGH_PER_REGION * count, k)
    few = gather_coreset(rows, _ROWS_PER_ROUGH * n_rough, n_rough, run)
    rough = _search_alone(few, n_rough, None, run.seed("rough"))
    importance = Importance.estimate(few, *few.assign(rough), n_rough)
    sampling = (
        None if rows.survey.n_weighted <= size else _Sampling(rough, importance, size, run.seed("regions"))
    )
    first = {
        "centers": rough if start is None else start,
        "round": np.array(0 if start is None else 1),
        "error": np.array(np.inf),
    }
    state = run.monitor.load("regions") or first
    while (number := int(state["round"])) < _MOST_ROUNDS and not (number and run.deadline.passed):
        run.monitor.report("search", number + 1)
        random, centers = run.random(f"round {number}"), state["centers"]
        lookup = Lookup.of(centers, rows.geometry, rows.survey.largest[:-1].max(), random)
        parts = rows.map_reduce(_deal, lookup, centers, sampling)
        dealt = _Dealt(*map(np.concatenate, zip(*parts, strict=True)))
        dealt = _Dealt(*(column[np.argsort(dealt.positions, kind="stable")] for column in dealt))
        error = (dealt.weights * dealt.squares).sum() if number else np.inf
        if number and state["error"] <= (1 + _SETTLED) * error:
            break
        regions = _cut(centers, count, random)
        centers = _search_each(rows, dealt, regions, centers if number else None, k, random)
        run.monitor.save(
            "regions", state := {"centers": centers, "round": np.array(number + 1), "error": np.array(error)}
        )
    return state["centers"]


def _deal(block: Block, lookup: Lookup, centers: np.ndarray, sampling: _Sampling | None) -> list[_Dealt]:
    chances = 1.0 * (block.row_weights > 0) if sampling is None else sampling.chances(block)
    rows = np.flatnonzero(chances if sampling is None else block.uniforms(sampling.seed) < chances)
    labels = np.zeros(len(block), np.int32)
    labels[rows] = lookup.near(block, rows)
    weights, squares = block.row_weights[rows] / chances[rows], block.squares(centers, labels)[rows]
    return [_Dealt(block.positions(rows), weights, labels[rows], squares)]


def _cut(centers: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Each center's region, of `count` that are equally large, by cutting in two again and again."""
    if count == 1:
        return np.zeros(len(centers), np.int64)
    first = len(centers) * (count // 2) // count
    direction = np.subtract(*centers[random.choice(len(centers), 2, replace=False)])
    for _ in range(_CUT_ROUNDS):
        order = np.argsort(np.einsum("ij,j->i", centers, direction), kind="stable")
        low, high = order[:first], order[first:]
        direction = centers[high].mean(axis=0) - centers[low].mean(axis=0)
    regions = np.empty(len(centers), np.int64)
    regions[low] = _cut(centers[low], count // 2, random)
    regions[high] = count // 2 + _cut(centers[high], count - count // 2, random)
    return regions


def _search_each(
    rows: Rows,
    dealt: _Dealt,
    regions: np.ndarray,
    start: np.ndarray | None,
    k: int,
    random: np.random.Generator,
) -> np.ndarray:
    """One round: improve each region's centers of `start`, or else share out k new ones."""
    homes, count = regions[dealt.labels], regions.max() + 1
    sizes = np.bincount(homes, minlength=count)
    members = np.split(np.argsort(homes, kind="stable"), np.cumsum(sizes)[:-1])
    errors = np.bincount(homes, dealt.weights * dealt.squares, count)
    quotas = _quotas(errors, sizes, k) if start is None else np.bincount(regions)
    tasks, active = [], np.flatnonzero(sizes * quotas)
    for region in active:
        some, weights = members[region], dealt.weights[members[region]]
        if len(some) > (most := max(_OVERFULL * len(homes) // count, 2 * quotas[region])):
            some, weights = _thinned(some, weights, dealt.squares[some], most, random)
        own = None if start is None else start[regions == region]
        tasks.append(
            Selected(dealt.positions[some], weights, (int(quotas[region]), own, random.integers(2**63)))
        )
    found = rows.map_selections(_search_alone, tasks)
    if start is None:
        return np.resize(np.concatenate(found), (k, rows.n_features))
    centers = start.copy()
    for region, better in zip(active, found, strict=True):
        centers[regions == region] = better
    return centers


def _quotas(errors: np.ndarray, sizes: np.ndarray, k: int) -> np.ndarray:
    """Centers in proportion to error, by D'Hondt's rule: at least one, and no more than there are rows."""
    seats = np.minimum(sizes, k)
    with np.errstate(over="ignore"):
        ranks = [np.arange(n) / max(error, 1e-300) for n, error in zip(seats, errors, strict=True)]
    winners = np.repeat(np.arange(len(seats)), seats)[np.argsort(np.concatenate(ranks), kind="stable")[:k]]
    return np.bincount(winners, minlength=len(seats))


def _thinned(
    some: np.ndarray, weights: np.ndarray, squares: np.ndarray, most: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `most` rows, drawn half by weight and half by error, and weights that make up for the rest."""
    errors = weights * squares
    chances = np.minimum(most / 2 * (weights / weights.sum() + errors / max(errors.sum(), 1e-300)), 1)
    kept = random.random(len(some)) < chances
    return some[kept], weights[kept] / chances[kept]


def _search_alone(block: Block, k: int, start: np.ndarray | None, seed: int) -> np.ndarray:
    return search_many(block, start, Run(KMeansSettings(n_clusters=k, seed=int(seed))), threads=1)
