"""The cheapest way to move rows between clusters until every size is within its bounds.

This is a minimum-cost flow, solved by successive shortest paths (Ahuja, Magnanti and Orlin, "Network Flows",
1993, chapter 9). The graph has one node per cluster, not per row: the edge from a to b is the row of a that
loses least by moving to b. The nodes' potentials are the clusters' prices, so every row always sits in the
cluster that is cheapest for it. One more node, the sink, takes each cluster's quota of rows.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.columns import as_columns
from daskcluster.kernels.data import Data, read_row, square_to
from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.simd import COLUMN_BLOCK, squared_distances

_NONE = -1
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
    """The solver's state. Arrays over nodes have the sink last."""

    pieces: np.ndarray  # a row that stands for many can be split among clusters
    heads: np.ndarray  # of the clusters' lists of pieces
    losses: np.ndarray  # nodes x nodes: the least that a move along that edge costs, before prices
    movers: np.ndarray  # the pieces that would make those moves
    first_prices: np.ndarray
    prices: np.ndarray
    excess: np.ndarray  # what a node holds above its quota
    spare: np.ndarray  # 2 x clusters: how far each quota may yet rise, and fall


def cheapest(costs: Costs, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cheapest cluster, and how much more the next one costs."""
    labels, margins = np.empty(len(costs.tilts), np.int32), np.empty(len(costs.tilts))
    _cheapest(costs, prices, labels, margins)
    return labels, margins


def transport(
    costs: Costs,
    prices: np.ndarray,
    labels: np.ndarray,
    margins: np.ndarray,
    masses: np.ndarray,
    sizes: np.ndarray,
    bounds: tuple[int, int],
) -> Flow:
    """Move rows, which come sorted by label and margin, until `sizes` are within `bounds` or no move helps.

    `labels` are the cheapest at `prices`. `sizes` may count more rows than those given; the others stay put.
    """
    n, k, (least, most) = len(labels), len(sizes), bounds
    quotas = np.select([prices > 0, prices < 0], [most, least], np.clip(sizes, least, most))
    pieces = np.zeros(2 * n + k, _PIECE)
    given = pieces[:n]
    given["row"], given["cluster"], given["mass"], given["margin"] = np.arange(n), labels, masses, margins
    given["next"] = np.where(np.diff(labels, append=k) == 0, np.arange(1, n + 1), _NONE)
    edges = np.searchsorted(labels, np.arange(k + 1))
    flow = Flow(
        pieces,
        heads=np.where(np.diff(edges) > 0, edges[:-1], _NONE),
        losses=np.full((k + 1, k + 1), np.inf),
        movers=np.full((k, k), _NONE),
        first_prices=prices,
        prices=np.append(prices, 0),
        excess=np.append(sizes - quotas, quotas.sum() - sizes.sum()),
        spare=np.array([most - quotas, quotas - least]),
    )
    search = np.empty(k + 1), np.empty(k + 1, np.int64), np.empty(k + 1)
    columns = as_columns(costs.centers)
    _open(costs, flow, n, columns, np.empty(columns.shape[1]), np.empty(len(columns) * COLUMN_BLOCK))
    while (n := _drain(costs, flow, n, *search)) + k > len(flow.pieces):
        flow = flow._replace(pieces=np.concatenate([flow.pieces, np.zeros(n, _PIECE)]))
    return flow._replace(pieces=flow.pieces[:n])


@helper
def _cost(costs: Costs, i: int, j: int) -> float:
    square = costs.squares[i, j] if costs.squares.size else square_to(costs.data, i, costs.centers, j)
    return square + j * costs.tilts[i]


@kernel
def _cheapest(costs: Costs, prices: np.ndarray, labels: np.ndarray, margins: np.ndarray) -> None:
    for i in range(labels.size):
        label, best, second = 0, np.inf, np.inf
        for j in range(prices.size):
            cost = _cost(costs, i, j) + prices[j]
            if cost < best:
                label, best, second = j, cost, best
            elif cost < second:
                second = cost
        labels[i], margins[i] = label, second - best


@kernel
def _open(
    costs: Costs, flow: Flow, n_pieces: int, columns: np.ndarray, point: np.ndarray, squares: np.ndarray
) -> None:
    """Find every edge's first mover."""
    for p in range(n_pieces):
        a = flow.pieces[p].cluster
        flow.pieces[p].cost = _cost(costs, p, a)
        if costs.squares.size:
            for b in range(flow.heads.size):
                squares[b] = costs.squares[p, b]
        else:
            read_row(costs.data, p, point)
            squared_distances(point, columns, squares)
        own, tilt, losses, movers = squares[a], costs.tilts[p], flow.losses[a], flow.movers[a]
        for b in range(movers.size):
            loss = (squares[b] - own) + (b - a) * tilt
            if loss < losses[b] and b != a:
                movers[b], losses[b] = p, loss
    for a in range(flow.heads.size):
        _update_sink(flow, a)


@helper
def _update_sink(flow: Flow, a: int) -> None:
    sink = flow.heads.size
    flow.losses[a, sink] = 0.0 if flow.spare[0, a] else np.inf
    flow.losses[sink, a] = 0.0 if flow.spare[1, a] else np.inf


@helper
def _find_mover(costs: Costs, flow: Flow, a: int, b: int) -> None:
    """The edge from a to b. The search ends at the first piece whose margin rules it out."""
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


@kernel
def _drain(
    costs: Costs, flow: Flow, n_pieces: int, lengths: np.ndarray, parents: np.ndarray, done: np.ndarray
) -> int:
    """Send each excess along shortest paths. Returns the number of pieces, early if they run out of room."""
    sink = flow.heads.size
    for source in range(sink + 1):
        while flow.excess[source] > 0:
            if n_pieces + sink > flow.pieces.size:
                return n_pieces
            target = _shortest_path(flow, source, lengths, parents, done)
            if target == _NONE:
                break
            mass, b = min(flow.excess[source], -flow.excess[target]), target
            while b != source:
                while parents[b] != source and _same_row(flow, parents[parents[b]], parents[b], b):
                    parents[b] = parents[parents[b]]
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
                    n_pieces = _move(costs, flow, a, b, mass, n_pieces)
                b = a
    return n_pieces


@helper
def _shortest_path(
    flow: Flow, source: int, lengths: np.ndarray, parents: np.ndarray, done: np.ndarray
) -> int:
    """Dijkstra's search for the nearest node that is short of rows. Prices rise to make that path free."""
    for b in range(lengths.size):
        lengths[b], done[b] = np.inf, 0.0
    a, lengths[source] = source, 0.0
    while flow.excess[a] >= 0:
        done[a] = np.inf  # added to a length, it takes the node out of the search
        so_far, price, losses, prices = lengths[a], flow.prices[a], flow.losses[a], flow.prices
        for b in range(lengths.size):  # without branches, so that it vectorizes; no done node can gain
            step = losses[b] + (prices[b] - price)
            length, known = so_far + (step if step > 0 else 0.0), lengths[b]
            parents[b] = a if length < known else parents[b]
            lengths[b] = length if length < known else known
        nearest, least = _NONE, np.inf
        for b in range(lengths.size):
            if lengths[b] + done[b] < least:
                nearest, least = b, lengths[b]
        if nearest == _NONE:
            return _NONE
        a = nearest
    for b in range(lengths.size):
        if done[b]:
            flow.prices[b] += lengths[a] - lengths[b]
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
def _move(costs: Costs, flow: Flow, a: int, b: int, mass: int, n_pieces: int) -> int:
    p, twin = flow.movers[a, b], flow.movers[b, a]
    row = flow.pieces[p].row
    flow.pieces[p].mass -= mass
    if twin != _NONE and flow.pieces[twin].row == row:
        flow.pieces[twin].mass += mass
    else:
        new = flow.pieces[n_pieces]
        new.row, new.cluster, new.mass, new.next = row, b, mass, flow.heads[b]
        new.cost, new.margin = _cost(costs, row, b), -np.inf
        flow.heads[b] = n_pieces
        for c in range(flow.heads.size):
            loss = _cost(costs, row, c) - new.cost
            if c != b and loss < flow.losses[b, c]:
                flow.movers[b, c], flow.losses[b, c] = n_pieces, loss
        n_pieces += 1
    if not flow.pieces[p].mass:
        for c in range(flow.heads.size):
            if flow.movers[a, c] == p:
                _find_mover(costs, flow, a, c)
    return n_pieces
