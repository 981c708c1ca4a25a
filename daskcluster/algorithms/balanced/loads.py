"""What the bounds count: rows, or their weights. The transport solver needs whole numbers of either."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from daskcluster.algorithms.balanced.settings import BalancedSettings
from daskcluster.engine.blocks import Block
from daskcluster.engine.gather import Picked, pick
from daskcluster.engine.rows import Rows
from daskcluster.errors import InputError

_TOTAL_BITS = 50  # all loads together stay below 2^53, so their sums are exact in float64
_HEAVY = 8  # times the mean weight; such rows are sampled apart from the others


@dataclass(frozen=True)
class RowLoads:
    """Every row has a load of 1."""

    least: float  # of a cluster, where the whole has `total`
    most: float
    total: float

    def of(self, block: Block) -> np.ndarray:
        return np.ones(len(block), np.int64)

    def classes(self, loads: np.ndarray) -> tuple[np.ndarray | int, int]:
        """A class for each row, within which loads are alike, and the number of classes."""
        return 0, 1

    def bounds(self, total: int, k: int) -> tuple[int, int]:
        """The least and the most load of a cluster, for rows that have `total`: all, or a sample."""
        return int(self.least) * total // int(self.total), -(-int(self.most) * total // int(self.total))


@dataclass(frozen=True)
class WeightLoads(RowLoads):
    """A row's load is its weight, in small units."""

    unit: float
    cap: float  # a row that fills a cluster by itself counts for no more than that
    mean: float

    @classmethod
    def suited_to(cls, rows: Rows, settings: BalancedSettings) -> Self:
        survey, k = rows.survey, settings.n_clusters
        if survey.n_weighted < k:
            raise InputError(
                f"Only {survey.n_weighted:,} rows weigh more than 0, too few for {k:,} clusters."
            )
        least, most = settings.weight_bounds(survey.weight)
        total, cap = survey.weight, float(survey.largest[-1])
        if cap > most:
            heaviest = rows.map_reduce(_pick_heaviest, k).block.row_weights
            if least == most:  # the other clusters share out what these rows leave
                shares = (total - (np.cumsum(heaviest) - heaviest)) / np.arange(k, 0, -1)
                least = most = max(float(shares.min()), float(heaviest[-1]))
            total, cap = max(total - float(np.maximum(heaviest - most, 0).sum()), most), most
        unit = 2.0 ** (math.frexp(total)[1] - _TOTAL_BITS)
        return cls(least, most, total, unit, cap, total / survey.n_weighted)

    def of(self, block: Block) -> np.ndarray:
        return np.maximum(np.rint(np.minimum(block.row_weights, self.cap) / self.unit), 1).astype(np.int64)

    def classes(self, loads: np.ndarray) -> tuple[np.ndarray | int, int]:
        return loads > _HEAVY * self.mean / self.unit, 2

    def bounds(self, total: int, k: int) -> tuple[int, int]:
        least, most = (math.ceil(bound / self.total * total) for bound in (self.least, self.most))
        return min(least, total // k), max(most, -(-total // k))


def loads_for(rows: Rows, settings: BalancedSettings) -> RowLoads:
    if settings.balance == "weight":
        return WeightLoads.suited_to(rows, settings)
    return RowLoads(*settings.bounds(rows.n_rows), rows.n_rows)


def _pick_heaviest(block: Block, count: int) -> Picked:
    return pick(block, -block.row_weights, count)


def whole_rows(shares: dict[int, dict[int, int]]) -> dict[int, int]:
    """One cluster for each row, given its load in each. No cluster's load changes by as much as one row's.

    Rows and the clusters that they share form a forest. From its roots down, each cluster takes or passes on
    the rows below it, whichever leaves it nearer its load (as in Shmoys and Tardos's rounding, 1993).
    """
    members: dict[int, set[int]] = defaultdict(set)
    for row, parts in shares.items():
        _add_without_cycles(row, parts, shares, members)
    labels: dict[int, int] = {}
    surplus: dict[int, int] = defaultdict(int)
    for root in sorted(members):
        queue = [root]
        for cluster in queue:
            for row in sorted(members[cluster] - labels.keys()):
                parts, load = shares[row], sum(shares[row].values())
                others = sorted(parts.keys() - {cluster})
                takes = not others or 2 * (surplus[cluster] - parts[cluster]) + load <= 0
                labels[row] = cluster if takes else max(others, key=parts.__getitem__)
                for each, part in parts.items():
                    surplus[each] += load * (each == labels[row]) - part
                queue += others
    return labels


def _add_without_cycles(
    row: int, parts: dict[int, int], shares: dict[int, dict[int, int]], members: dict[int, set[int]]
) -> None:
    """Link a row to its clusters. Load is shifted around any cycle that this closes, until it breaks."""
    for cluster in sorted(parts):
        if path := _path(row, cluster, shares, members):
            # Each row of the cycle moves load from the cluster before it to the one after.
            steps = [(row, cluster, path[0][1]), *path[1:]]
            shift = min(shares[each][source] for each, source, _ in steps)
            for each, source, target in steps:
                shares[each][target] += shift
                shares[each][source] -= shift
                if not shares[each][source]:
                    del shares[each][source]
                    members[source].discard(each)
        if cluster in parts:
            members[cluster].add(row)


def _path(
    row: int, goal: int, shares: dict[int, dict[int, int]], members: dict[int, set[int]]
) -> list[tuple[int, int, int]]:
    """The way through the forest from a row to a cluster, as steps of (row, from cluster, to cluster)."""
    ways = [[(row, start, start)] for start in shares[row] if row in members[start]]
    for way in ways:
        last_row, _, cluster = way[-1]
        if cluster == goal:
            return way
        for other in members[cluster] - {last_row}:
            ways += [[*way, (other, cluster, onward)] for onward in shares[other] if onward != cluster]
    return []
