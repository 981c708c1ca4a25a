"""The upper level of the search: centers in groups, of which a row probes only the nearest."""

import numpy as np

from daskcluster.engine.blocks import as_block
from daskcluster.kernels.frame import LANES, NONE, Clusters, Frame
from daskcluster.kernels.pages import KEPT, Found, Pages
from daskcluster.kernels.points import FEWEST_BYTES, NOISE, Points
from daskcluster.kernels.probes import Index, price_joining, rank_all, rank_nearby
from daskcluster.kernels.splits import Roster

_GROUP_SIZE = 32  # centers; smaller groups aim better, but take longer to choose among
_MOST_GROUPS = 4  # times the square root of k
_FIRST_ROUNDS = 3
_PROBED_AT_ONCE, _PER_GROUP = 2048, 8  # rows, or this many for each group: enough to share a group's pages
_LEAST_PROBED, _PROBED = 384, 12  # centers in a probe: at least this many, or this times the square root of k
MOST_NOISE = 2e-3  # of the error: what rounding to bytes may add to it
_JUDGED = 64  # centers, by which the noise is judged before there is an error


def probe_budget(k: int) -> int:
    return max(_LEAST_PROBED, int(_PROBED * k**0.5))


def slices_for(n_rows: int, index: Index) -> int:
    """Into how many slices to cut rows that are to be probed."""
    return n_rows // max(_PROBED_AT_ONCE, _PER_GROUP * len(index.first_pages)) + 1


def bytes_suffice(centers: np.ndarray, n_features: int) -> bool:
    """Whether centers in a frame lie far enough apart to be told from each other in bytes."""
    if n_features < FEWEST_BYTES or len(centers) < 2:
        return False
    some = centers[:: len(centers) // _JUDGED + 1].copy()
    others = centers[:: len(centers) // _JUDGED**2 + 1]
    noise = Points.of_floats(some, n_features, True).terms[:, NOISE]
    return bool(np.median(noise) <= MOST_NOISE * np.median(as_block(some).two_nearest(others)[2]))


class Groups:
    """k-means on the centers themselves, which keeps up with them by one round for each `regroup`."""

    def __init__(
        self,
        frame: Frame,
        clusters: Clusters,
        centers: Points,
        row_weight: float,
        random: np.random.Generator,
    ) -> None:
        self._frame, self._clusters, self._row_weight, self._random = frame, clusters, row_weight, random
        k = len(clusters.means)
        count = max(min(k // _GROUP_SIZE, int(_MOST_GROUPS * k**0.5)), 1)
        self._means, self._sizes = frame.new_points(count), np.zeros(count)
        for _ in range(_FIRST_ROUNDS):
            self.regroup(centers)

    def index(self, centers: Points) -> Index:
        """The clusters as they are now, in the groups of the last round."""
        slopes, intercepts = np.empty((2, len(centers.values)))
        price_joining(self._frame, self._clusters, self._row_weight, slopes, intercepts)
        pages = Pages.of(centers, self._ids, slopes, intercepts)
        return Index(self._pages, pages, self._first_pages)

    def regroup(self, centers: Points) -> None:
        from scipy.sparse import csr_array  # not at the top, where every command would pay for it

        means, sizes, count = self._clusters.means, self._sizes, len(self._sizes)
        live, vacant = np.flatnonzero(self._clusters.weights > 0), np.flatnonzero(sizes == 0)
        self._means[vacant], sizes[vacant] = means[self._random.choice(live, len(vacant))], 1
        labels = _rank_groups(centers, live, self._pages_of_groups(centers.in_bytes)).ranked[:, 0]
        places, starts = Roster.of(np.ascontiguousarray(labels), count)
        sizes[:], members, homes = np.diff(starts), live[places], labels[places]
        shares = (1 / sizes[homes]).astype(np.float32)
        self._means[:] = csr_array((shares, members, starts), (count, len(means))) @ means
        self._pages = self._pages_of_groups(centers.in_bytes)
        self._first_pages = np.append(0, np.cumsum(-(-np.diff(starts) // LANES)))
        self._ids = np.full(self._first_pages[-1] * LANES, NONE, np.int32)
        self._ids[np.arange(len(live)) + (self._first_pages * LANES - starts)[homes]] = members

    def _pages_of_groups(self, in_bytes: bool) -> Pages:
        d, sizes = len(self._frame.shift), self._sizes
        points, ids = Points.of_floats(self._means, d, in_bytes), np.flatnonzero(sizes)
        return Pages.of(points, ids, sizes / (sizes + 1), np.zeros(len(sizes)))


def _rank_groups(points: Points, rows: np.ndarray, groups: Pages) -> Found:
    found = Found.room_for(len(rows))
    rank_all(points, rows, np.arange(len(rows)), groups, found)
    return found


def probe(points: Points, rows: np.ndarray, index: Index, budget: int) -> np.ndarray:
    """For each row, the best of about `budget` centers in its nearest groups, the best first."""
    found = _rank_groups(points, rows, index.groups)
    ends, visitors = np.zeros(len(index.first_pages) - 1, np.int64), np.empty(len(rows) * KEPT, np.int64)
    rank_nearby(points, rows, index, budget // LANES, found, ends, visitors)
    return found.ranked
