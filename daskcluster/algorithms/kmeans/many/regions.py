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

_REGION_VALUES = 2**25  # in the rows of one region; larger regions have fewer borders, and need more memory
_REGION_STEP = 4  # their number is a multiple of this, which two or four threads share evenly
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


class _Found(NamedTuple):
    """Centers, and for each row of a search the one that it ended with."""

    centers: np.ndarray
    labels: np.ndarray
    squares: np.ndarray


def search_regions(rows: Rows, size: int, start: np.ndarray | None, run: Run) -> np.ndarray:
    """Centers for about `size` of the rows, of which this process holds only the positions and labels."""
    k = run.settings.n_clusters
    count = min(_REGION_STEP * -(-size * rows.n_features // (_REGION_STEP * _REGION_VALUES)), k)
    n_rough = min(_ROUGH_PER_REGION * count, k)
    few = gather_coreset(rows, _ROWS_PER_ROUGH * n_rough, n_rough, run)
    rough = _search_alone(few, n_rough, run.seed("rough")).centers
    importance = Importance.estimate(few, *few.assign(rough), n_rough)
    sampling = (
        _Sampling(rough, importance, size, run.seed("regions")) if rows.survey.n_weighted > size else None
    )

    found, errors = _Found(rough if start is None else start, np.zeros(1, np.int32), np.array([np.inf])), []
    if state := run.monitor.load("regions"):
        found, errors = _Found(*(state[name] for name in _Found._fields)), list(state["errors"])
    while _go_on(errors, run):
        run.monitor.report("search", len(errors) + 1)
        random, fresh = run.random(f"round {len(errors)}"), start is None and not errors
        dealt = _deal_all(rows, found, sampling, random)
        regions = _cut(found.centers, count, random)
        found = _search_each(rows, dealt, regions, None if fresh else found.centers, k, random)
        errors.append(np.sum(dealt.weights * found.squares, where=found.squares < np.inf))
        run.monitor.save("regions", found._asdict() | {"errors": np.array(errors)})
    return found.centers


def _go_on(errors: list[float], run: Run) -> bool:
    settled = len(errors) > 1 and errors[-2] <= (1 + _SETTLED) * errors[-1]
    return not errors or not (settled or len(errors) >= _MOST_ROUNDS or run.deadline.passed)


def _deal_all(rows: Rows, found: _Found, sampling: _Sampling | None, random: np.random.Generator) -> _Dealt:
    """One pass. A probe can miss, so a row keeps its last center unless a nearer one is found."""
    lookup = Lookup.of(found.centers, rows.geometry, rows.survey.largest[:-1].max(), random)
    columns = list(
        map(np.concatenate, zip(*rows.map_reduce(_deal, lookup, found.centers, sampling), strict=True))
    )
    order = np.argsort(columns[0], kind="stable")
    dealt = _Dealt(*(column[order] for column in columns))
    labels = np.where(found.squares <= dealt.squares, found.labels, dealt.labels)
    return dealt._replace(labels=labels, squares=np.minimum(found.squares, dealt.squares))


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
) -> _Found:
    """One round: improve each region's centers of `start`, or else share out k new ones."""
    count = regions.max() + 1
    homes = regions.astype(np.min_scalar_type(count))[dealt.labels]  # a short type sorts fastest
    sizes = np.bincount(homes, minlength=count)
    members = np.split(np.argsort(homes, kind="stable"), np.cumsum(sizes)[:-1])
    if start is None:
        quotas = _quotas(np.bincount(homes, dealt.weights * dealt.squares, count), sizes, k)
        regions = np.repeat(np.arange(count), quotas)
    tasks, places, within = [], [], np.empty(len(regions), np.int32)
    # Tasks that run at the same time are then of like size.
    for region in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
        some, weights, own = (
            members[region],
            dealt.weights[members[region]],
            np.flatnonzero(regions == region),
        )
        if len(some) > (most := max(_OVERFULL * len(homes) // count, 2 * len(own))):
            some, weights = _thinned(some, weights, dealt.squares[some], most, random)
        within[own] = np.arange(len(own))
        known = () if start is None else (start[own], within[dealt.labels[some]])
        tasks.append(
            Selected(dealt.positions[some], weights, (len(own), int(random.integers(2**63)), *known))
        )
        places.append((own, some))
    centers = np.empty((len(regions), rows.n_features)) if start is None else start.copy()
    labels, squares = np.zeros(len(homes), np.int32), np.full(len(homes), np.inf)
    for (own, some), found in zip(places, rows.map_selections(_search_alone, tasks), strict=True):
        centers[own], labels[some], squares[some] = found.centers, own[found.labels], found.squares
    return _Found(centers if len(centers) == k else np.resize(centers, (k, rows.n_features)), labels, squares)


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


def _search_alone(
    block: Block, k: int, seed: int, start: np.ndarray | None = None, labels: np.ndarray | None = None
) -> _Found:
    centers, labels = search_many(block, start, Run(KMeansSettings(n_clusters=k, seed=seed)), 1, labels)
    return _Found(centers, labels, block.squares(centers, labels))
