"""Trees from the top down, on weighted points: always the split by 2-means that lowers the error most."""

import heapq
from collections.abc import Iterator

import numpy as np

_POWER_STEPS = 6
_MOST_ROUNDS = 50
_FEW = 6  # up to this many points, every split is tried


def divide(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The splits as merges by rising height, each as a point of either side and the height."""
    waiting: list[tuple[float, int, np.ndarray, np.ndarray]] = []

    def offer(members: np.ndarray) -> None:
        if len(members) > 1:
            gain, side = _bisect(points[members], weights[members])
            heapq.heappush(waiting, (-gain, members[0], members[side], members[~side]))

    offer(np.arange(len(points)))
    splits = np.empty((len(points) - 1, 3))
    for split in splits:
        loss, _, left, right = heapq.heappop(waiting)
        split[:] = left[0], right[0], np.sqrt(2 * abs(loss))
        offer(left)
        offer(right)
    # A part can gain more by its split than the whole did, but no branch may stand above its parent.
    splits[:, 2] = np.minimum.accumulate(splits[:, 2])
    return splits[::-1]


def _bisect(points: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The best split found: by how much it lowers the error, and one side of it as a mask."""
    offsets = points - points[weights.argmax()]
    if not (reach := np.abs(offsets).max()):
        return 0.0, np.arange(len(points)) < len(points) // 2
    offsets /= reach
    offsets -= weights @ offsets / weights.sum()
    if len(points) <= _FEW:
        sides = np.arange(1, 2 ** (len(points) - 1))[:, None] >> np.arange(len(points)) & 1 == 1
    else:
        starts = np.array([_cut_along(axis, offsets, weights) for axis in _axes(offsets, weights)])
        sides = _two_means(starts, offsets, weights)
    (left, right), (to_left, to_right) = _halves(sides, offsets, weights)
    gains = left * right / (left + right) * np.square(to_left - to_right).sum(axis=1)
    return float(gains.max() * reach**2), sides[gains.argmax()]


def _halves(sides: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For several splits at once, the weights and the means of both halves."""
    members = np.array([sides, ~sides]) * weights
    totals = members.sum(axis=2)
    return totals, members @ offsets / totals[..., None]


def _axes(offsets: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
    """Directions across which to cut: to the farthest point, the principal axis, and three between."""
    farthest = offsets[np.square(offsets).sum(axis=1).argmax()]
    yield farthest
    first = _principal(farthest, offsets, weights)
    yield first
    rest = offsets - np.outer(offsets @ first, first)
    if (squares := np.square(rest).sum(axis=1)).max() > 1e-12:
        second = _principal(rest[squares.argmax()], rest, weights)
        yield from (second, first + second, first - second)


def _principal(axis: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    for _ in range(_POWER_STEPS):
        axis = (offsets @ axis * weights) @ offsets
        axis /= np.sqrt(axis @ axis)
    return axis


def _cut_along(axis: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The best split of the points' places along an axis."""
    places = offsets @ axis
    order = np.argsort(places, kind="stable")
    places, weights = places[order], weights[order]
    left, right = np.cumsum(weights)[:-1], np.cumsum(weights[::-1])[-2::-1]
    gains = np.cumsum(places * weights)[:-1] ** 2 / (left * right)
    side = np.zeros(len(order), bool)
    side[order[: np.where(places[1:] > places[:-1], gains, -1).argmax() + 1]] = True
    return side


def _two_means(sides: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Lloyd's rounds from several splits at once."""
    for _ in range(_MOST_ROUNDS):
        _, (left, right) = _halves(sides, offsets, weights)
        moved = (left - right) @ offsets.T > ((left - right) * (left + right)).sum(axis=1, keepdims=True) / 2
        if np.array_equal(moved, sides) or not (moved.any(axis=1) & ~moved.all(axis=1)).all():
            break
        sides = moved
    return sides
