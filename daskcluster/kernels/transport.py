"""The cheapest way to move rows between clusters until every size is within its bounds.

This is a minimum-cost flow, solved by successive shortest paths (Ahuja, Magnanti and Orlin, "Network Flows",
1993, chapter 9). The graph has one node per cluster, not per row: the edge from a to b is the row of a that
loses least by moving to b. The nodes' potentials are the clusters' prices, so every row always sits in the
cluster that is cheapest for it. One more node, the sink, takes each cluster's quota of rows.

An edge whose row has left is stale. Its loss stays as a lower bound, and its next row is looked for only
when a path would use it, which few edges ever see.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from daskcluster.kernels.columns import as_columns
from daskcluster.kernels.data import Data, read_row, square_to
from daskcluster.kernels.edges import offer, relax
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.simd import COLUMN_BLOCK, squared_distances

_NONE = -1
_SHARE_WORK = 2**22  # rows x clusters that one call opens, so that threads can share many
_CENTERING_STEP = 1 / 3  # with a half, two neighbours would swing their boundary from one row to the other
_PIECE = np.dtype(
    [
        ("row", np.int64),
        ("cluster", np.int64),
        ("mass", np.int64),  # how many rows of the whole data set it stands for
        ("next", np.int64),  # in its cluster's list, by rising margin
        ("cost", np.float64),
        ("margin", np.float64),  # at the first prices, every other cluster costs at least this much more
    ]
)


class Costs(NamedTuple):
    """Row i costs cluster j its squared distance plus `j * tilts[i]`, a tiny tie-breaker for equal rows."""

    data: Data
    centers: np.ndarray
    tilts: np.ndarray
    squares: np.ndarray = np.empty((0, 0))  # rows x centers; if given, `data` and `centers` are not read


class Flow(NamedTuple):
    """The solver's state. Arrays over nodes have the sink after the clusters, and then padding."""

    pieces: np.ndarray  # a row that stands for many can be split among clusters
    heads: np.ndarray  # of the clusters' lists of pieces
    losses: np.ndarray  # nodes x nodes: the least that a move along that edge costs, before prices
    movers: np.ndarray  # the pieces that would make those moves
    first_prices: np.ndarray
    prices: np.ndarray
    excess: np.ndarray  # what a node holds above its quota
    spare: np.ndarray  # 2 x clusters: how far each quota may yet rise, and fall


class _Search(NamedTuple):
    """Working memory for Dijkstra's search, per node."""

    lengths: np.ndarray
    parents: np.ndarray
    closed: np.ndarray  # infinite for a node whose length is final, else 0
    visited: np.ndarray  # those nodes, in order


class _Ruler(NamedTuple):
    """Working memory for one row's squared distances to all centers, padded with infinity."""

    columns: np.ndarray
    point: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, columns: np.ndarray) -> "_Ruler":
        return cls(columns, np.empty(columns.shape[1]), np.full(len(columns) * COLUMN_BLOCK, np.inf))


def cheapest(costs: Costs, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cheapest cluster, and how much more the next one costs."""
    labels, margins = np.empty(len(costs.tilts), np.int32), np.empty(len(costs.tilts))
    _cheapest(costs, _Ruler.of(as_columns(costs.centers)), prices, labels, margins)
    return labels, margins


def transport(
    costs: Costs,
    prices: np.ndarray,
    labels: np.ndarray,
    margins: np.ndarray,
    masses: np.ndarray,
    sizes: np.ndarray,
    bounds: tuple[int, int],
    rows: np.ndarray | None = None,
    leeway: int = 0,
    spread: Callable[[Callable[[slice], None], Sequence[slice]], Iterable[None]] = map,
) -> Flow:
    """Move rows, which come sorted by label and margin, until `sizes` are within `bounds` or no move helps.

    `labels` are the cheapest at `prices`. `sizes` may count more rows than those given; the others stay put.
    `rows` are the places of the given ones in `costs`, if they are not all of those in order.
    A cluster may keep `leeway` above its quota: the last rows need the longest searches.
    `spread` is a `map`, which may use threads.
    """
    n, k, columns = len(labels), len(sizes), as_columns(costs.centers)
    nodes = (k // COLUMN_BLOCK + 1) * COLUMN_BLOCK
    flow = Flow(
        np.empty(2 * n + k, _PIECE),
        heads=np.full(k, _NONE),
        losses=np.full((k + 1, nodes), np.inf),
        movers=np.full((k, nodes), _NONE, np.int32),
        first_prices=prices,
        prices=np.zeros(nodes),
        excess=np.zeros(k + 1, np.int64),
        spare=np.empty((2, k), np.int64),
    )
    search = _Search(np.empty(nodes), np.empty(nodes, np.int32), np.empty(nodes), np.empty(nodes, np.int32))
    rows = np.arange(n) if rows is None else rows

    def open_share(share: slice) -> None:
        given = rows[share], labels[share], margins[share], masses[share]
        _open(costs, flow, _Ruler.of(columns), share.start, *given)

    cuts = [0, *np.searchsorted(labels, labels[_SHARE_WORK // k :: _SHARE_WORK // k]).tolist(), n]
    list(spread(open_share, list(map(slice, cuts, cuts[1:]))))  # whole clusters each
    _set_quotas(flow, sizes, *bounds)
    while (n := _drain(costs, flow, search, _Ruler.of(columns), n, leeway)) + k > len(flow.pieces):
        flow = flow._replace(pieces=np.concatenate([flow.pieces, np.empty(n, _PIECE)]))
    return flow._replace(pieces=flow.pieces[:n])


def centered_prices(costs: Costs, flow: Flow, scale: float, sweeps: int) -> tuple[np.ndarray, np.ndarray]:
    """The solver leaves boundaries touching rows; these prices put them in the gaps between rows.

    Also gives, per cluster, the row that would be the first to leave it and the first to join it, or -1.
    """
    prices, sink = flow.prices.copy(), len(flow.heads)
    firsts = np.full((sink, 2), _NONE)
    _center(costs, flow, scale, sweeps, prices, np.empty((2, sink + 1)), firsts)
    return np.where(flow.spare.all(axis=0), 0, prices[:sink] - prices[sink]), firsts


@helper
def _cost(costs: Costs, i: int, j: int) -> float:
    square = costs.squares[i, j] if costs.squares.size else square_to(costs.data, i, costs.centers, j)
    return square + j * costs.tilts[i]


@helper
def _measure(costs: Costs, ruler: _Ruler, i: int) -> None:
    if costs.squares.size:
        for j in range(costs.squares.shape[1]):
            ruler.squares[j] = costs.squares[i, j]
    else:
        read_row(costs.data, i, ruler.point)
        squared_distances(ruler.point, ruler.columns, ruler.squares)


@kernel
def _cheapest(
    costs: Costs, ruler: _Ruler, prices: np.ndarray, labels: np.ndarray, margins: np.ndarray
) -> None:
    for i in range(labels.size):
        label, best, second = 0, np.inf, np.inf
        _measure(costs, ruler, i)
        for j in range(prices.size):
            cost = ruler.squares[j] + j * costs.tilts[i] + prices[j]
            if cost < best:
                label, best, second = j, cost, best
            elif cost < second:
                second = cost
        labels[i], margins[i] = label, second - best


@kernel
def _open(
    costs: Costs,
    flow: Flow,
    ruler: _Ruler,
    first: int,
    rows: np.ndarray,
    labels: np.ndarray,
    margins: np.ndarray,
    masses: np.ndarray,
) -> None:
    """List the rows of some clusters, as the pieces from `first` on, and find their edges' first movers."""
    for t in range(rows.size - 1, -1, -1):
        _add_piece(costs, flow, ruler, first + t, rows[t], np.int64(labels[t]), masses[t], margins[t])


@kernel
def _set_quotas(flow: Flow, sizes: np.ndarray, least: int, most: int) -> None:
    for a in range(sizes.size):
        flow.prices[a] = price = flow.first_prices[a]
        quota = most if price > 0 else least if price < 0 else min(max(sizes[a], least), most)
        flow.excess[a] = sizes[a] - quota
        flow.excess[sizes.size] -= flow.excess[a]
        flow.spare[0, a], flow.spare[1, a] = most - quota, quota - least
        _update_sink(flow, a)


@helper
def _add_piece(
    costs: Costs, flow: Flow, ruler: _Ruler, p: int, row: int, a: int, mass: int, margin: float
) -> None:
    """Put a piece at the head of a cluster's list, and on each edge where it loses least."""
    piece, squares = flow.pieces[p], ruler.squares
    piece.row, piece.cluster, piece.mass, piece.next = row, a, mass, flow.heads[a]
    piece.cost, piece.margin, flow.heads[a] = _cost(costs, row, a), margin, p
    _measure(costs, ruler, row)
    own, squares[a] = squares[a], np.inf
    offer(squares, own, costs.tilts[row], a, p, flow.losses[a], flow.movers[a])


@helper
def _update_sink(flow: Flow, a: int) -> None:
    sink = flow.heads.size
    flow.losses[a, sink] = 0.0 if flow.spare[0, a] else np.inf
    flow.losses[sink, a] = 0.0 if flow.spare[1, a] else np.inf


@helper
def _renewed(costs: Costs, flow: Flow, a: int, b: int) -> bool:
    """Whether the edge from a to b was stale. Its search ends at the first margin that rules a row out."""
    if max(a, b) == flow.heads.size or flow.movers[a, b] == _NONE or flow.pieces[flow.movers[a, b]].mass:
        return False
    mover, least, p, previous = _NONE, np.inf, flow.heads[a], _NONE
    discount = flow.first_prices[b] - flow.first_prices[a]
    while p != _NONE and flow.pieces[p].margin < least + discount:
        piece = flow.pieces[p]
        if piece.mass:
            loss = _cost(costs, piece.row, b) - piece.cost
            if loss < least:
                mover, least = p, loss
            previous = p
        elif previous == _NONE:
            flow.heads[a] = piece.next
        else:
            flow.pieces[previous].next = piece.next
        p = piece.next
    flow.movers[a, b], flow.losses[a, b] = mover, least
    return True


@kernel
def _drain(costs: Costs, flow: Flow, search: _Search, ruler: _Ruler, n_pieces: int, leeway: int) -> int:
    """Send each excess along shortest paths. Returns the number of pieces, early if they run out of room."""
    sink, parents = flow.heads.size, search.parents
    for source in range(sink + 1):
        while flow.excess[source] > leeway:
            if n_pieces + sink > flow.pieces.size:
                return n_pieces
            target = _shortest_path(costs, flow, search, source)
            if target == _NONE:
                break
            mass, b = min(flow.excess[source], -flow.excess[target]), target
            while b != source:
                while parents[b] != source and _same_row(flow, parents[parents[b]], parents[b], b):
                    parents[b] = parents[parents[b]]
                    _renewed(costs, flow, parents[b], b)
                mass, b = min(mass, _capacity(flow, parents[b], b)), parents[b]
            flow.excess[source] -= mass
            flow.excess[target] += mass
            b = target
            while b != source:  # backwards, so that no move disturbs the edges that are yet to be used
                a = parents[b]
                if a == sink or b == sink:
                    cluster, rise = min(a, b), mass if b == sink else -mass
                    flow.spare[0, cluster] -= rise
                    flow.spare[1, cluster] += rise
                    _update_sink(flow, cluster)
                else:
                    n_pieces = _move(costs, flow, ruler, a, b, mass, n_pieces)
                b = a
    return n_pieces


@helper
def _shortest_path(costs: Costs, flow: Flow, search: _Search, source: int) -> int:
    """Dijkstra's search for the nearest node that is short of rows. Prices rise to make that path free."""
    lengths, parents, prices = search.lengths, search.parents, flow.prices
    for b in range(lengths.size):
        lengths[b], search.closed[b] = np.inf, 0.0
    a, lengths[source], count = source, 0.0, 0
    while flow.excess[a] >= 0:
        search.closed[a], search.visited[count] = np.inf, a
        count += 1
        b = relax(a, lengths[a], flow.losses[a], prices, search)
        while b != _NONE and _renewed(costs, flow, parents[b], b):
            lengths[b] = np.inf
            for c in search.visited[:count]:
                length = lengths[c] + max(flow.losses[c, b] + (prices[b] - prices[c]), 0.0)
                if length < lengths[b]:
                    lengths[b], parents[b] = length, c
            b = relax(a, lengths[a], flow.losses[a], prices, search)
        if b == _NONE:
            return _NONE
        a = b
    for b in search.visited[:count]:
        prices[b] += lengths[a] - lengths[b]
    return a


@helper
def _same_row(flow: Flow, a: int, b: int, c: int) -> bool:
    """Whether one row would go from a to b, and from b to c. It must then go straight, which costs the same.

    Else a sliver of it in b would limit each move, and be replaced by that very move, without end.
    """
    if max(a, b, c) == flow.heads.size:
        return False
    return flow.pieces[flow.movers[a, b]].row == flow.pieces[flow.movers[b, c]].row


@helper
def _capacity(flow: Flow, a: int, b: int) -> int:
    sink = flow.heads.size
    if a == sink:
        return flow.spare[1, b]
    return flow.spare[0, a] if b == sink else flow.pieces[flow.movers[a, b]].mass


@helper
def _move(costs: Costs, flow: Flow, ruler: _Ruler, a: int, b: int, mass: int, n_pieces: int) -> int:
    piece, twin = flow.pieces[flow.movers[a, b]], flow.movers[b, a]
    piece.mass -= mass
    if twin != _NONE and flow.pieces[twin].row == piece.row and flow.pieces[twin].mass:
        flow.pieces[twin].mass += mass
        return n_pieces
    _add_piece(costs, flow, ruler, n_pieces, piece.row, b, mass, -np.inf)
    return n_pieces + 1


@kernel
def _center(
    costs: Costs,
    flow: Flow,
    scale: float,
    sweeps: int,
    prices: np.ndarray,
    room: np.ndarray,
    firsts: np.ndarray,
) -> None:
    """Move each price towards the middle of the range in which no row would change cluster."""
    sink, up, down = flow.heads.size, room[0], room[1]
    for _ in range(sweeps):
        for a in range(sink + 1):
            up[a] = down[a] = np.inf
        for a in range(sink + 1):
            for b in range(sink + 1):
                slack = flow.losses[a, b] + (prices[b] - prices[a])
                if slack < up[a] or slack < down[b]:
                    _renewed(costs, flow, a, b)
                    slack = flow.losses[a, b] + (prices[b] - prices[a])
                    if max(a, b) < sink and slack < up[a]:
                        firsts[a, 0] = flow.pieces[flow.movers[a, b]].row
                    if max(a, b) < sink and slack < down[b]:
                        firsts[b, 1] = flow.pieces[flow.movers[a, b]].row
                    up[a], down[b] = min(up[a], slack), min(down[b], slack)
        for a in range(sink + 1):
            if up[a] + down[a] < np.inf:
                # A price grows by small steps: half the gap to a far cluster would drown all other costs.
                net = prices[a] - prices[sink]
                prices[a] += min(
                    max(_CENTERING_STEP * (up[a] - down[a]), -scale - max(net, 0.0)), scale - min(net, 0.0)
                )
