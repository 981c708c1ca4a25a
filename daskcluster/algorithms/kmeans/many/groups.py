"""The upper level of the search: centers in groups, of which a row probes only the nearest."""

import math

import numpy as np

from daskcluster.engine.blocks import Block
from daskcluster.engine.blocks.dense import DenseBlock
from daskcluster.kernels.frame import LANES, NONE, Clusters, Frame, aligned
from daskcluster.kernels.probes import (
    KEPT,
    Found,
    Index,
    Pages,
    fill_pages,
    rank_all,
    rank_nearby,
    read_points,
)
from daskcluster.kernels.splits import Roster

_GROUP_SIZE = 32  # centers; smaller groups aim better, but take longer to choose among
_MOST_GROUPS = 4  # times the square root of k
_FIRST_ROUNDS = 3
_PROBED_AT_ONCE, _PER_GROUP = 2048, 8  # rows, or this many for each group: enough to share a group's pages
_LEAST_PROBED, _PROBED = 512, 12  # centers in a probe: at least this many, or this times the square root of k
_FRAME_BITS = 40  # the largest value is scaled to 2^40: squares fit float32, with most room for small ones


def probe_budget(k: int) -> int:
    return max(_LEAST_PROBED, int(_PROBED * k**0.5))


def slices_for(n_rows: int, index: Index) -> int:
    """Into how many slices to cut rows that are to be probed."""
    return n_rows // max(_PROBED_AT_ONCE, _PER_GROUP * len(index.first_pages)) + 1


def frame_for(block: Block, centers: np.ndarray, largest: float) -> Frame:
    """A frame around the middle of `centers`, for them and for rows of values up to `largest`."""
    assert isinstance(block, DenseBlock)
    on_sphere = block.geometry.unit_length
    largest = 1.0 if on_sphere else max(largest, centers.max(), -centers.min())
    scale = 2.0 ** min(_FRAME_BITS - math.frexp(largest)[1], 500)
    middle = np.median(centers[:: len(centers) // 64 + 1], axis=0)
    return Frame(block.data, middle, scale, scale**-2 if on_sphere else 0.0)


class Groups:
    """k-means on the centers themselves, which keeps up with them by one round for each new index."""

    def __init__(
        self, frame: Frame, clusters: Clusters, row_weight: float, random: np.random.Generator
    ) -> None:
        self._frame, self._clusters, self._row_weight, self._random = frame, clusters, row_weight, random
        k = len(clusters.means)
        self._count = max(min(k // _GROUP_SIZE, int(_MOST_GROUPS * k**0.5)), 1)
        self._groups = Clusters(frame.new_points(self._count), np.zeros(self._count), np.zeros(self._count))
        for _ in range(_FIRST_ROUNDS):
            self._regroup()

    def index(self) -> Index:
        """The clusters as they are now."""
        roster = self._regroup()
        sizes = np.diff(roster.starts)
        first_pages = np.append(0, np.cumsum(-(-sizes // LANES)))
        ids = np.full(first_pages[-1] * LANES, NONE, np.int32)
        places = np.arange(roster.starts[0], roster.starts[-1])
        ids[places + np.repeat(first_pages[:-1] * LANES - roster.starts[:-1], sizes)] = roster.rows[places]
        centers = _pages(self._frame, self._clusters, self._row_weight, ids)
        return Index(self._pages_of_groups(), centers, first_pages)

    def _pages_of_groups(self) -> Pages:
        ids = np.append(np.arange(self._count), np.full(-self._count % LANES, NONE)).astype(np.int32)
        return _pages(self._frame._replace(curvature=0.0), self._groups, 1.0, ids)

    def _regroup(self) -> Roster:
        centers, (means, sizes, _) = self._clusters.means, self._groups
        live, vacant = np.flatnonzero(self._clusters.weights > 0), np.flatnonzero(sizes == 0)
        means[vacant], sizes[vacant] = centers[self._random.choice(live, len(vacant))], 1
        found, labels = Found.room_for(len(centers)), np.full(len(centers), NONE, np.int32)
        rank_all(centers, live, self._pages_of_groups(), found)
        labels[live] = found.ranked[live, 0]
        sizes[:] = np.bincount(labels[live], minlength=self._count)
        from scipy.sparse import csr_array  # not at the top, where every command would pay for it

        shares = (1 / sizes[labels[live]]).astype(np.float32)
        means[:] = csr_array((shares, (labels[live], live)), (self._count, len(centers))) @ centers
        return Roster.of(labels, self._count)


def _pages(frame: Frame, clusters: Clusters, row_weight: float, ids: np.ndarray) -> Pages:
    ids = ids.reshape(-1, LANES)
    pages = Pages(aligned(len(ids), len(frame.shift), LANES), ids, aligned(*ids.shape), aligned(*ids.shape))
    fill_pages(frame, clusters, row_weight, pages)
    return pages


def probe(frame: Frame, index: Index, rows: np.ndarray, budget: int) -> np.ndarray:
    """For each row, the best of about `budget` centers in its nearest groups, the best first."""
    points, found = frame.new_points(len(rows)), Found.room_for(len(rows))
    read_points(frame, rows, points)
    rank_all(points, np.arange(len(rows)), index.groups, found)
    ends, visitors = np.zeros(len(index.first_pages) - 1, np.int64), np.empty(len(rows) * KEPT, np.int64)
    rank_nearby(points, index, budget // LANES, found, ends, visitors)
    return found.ranked
