"""How the results of tasks combine."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")


def merge(results: Iterable[T]) -> T:
    """Add results up: tuples field by field, anything else with `+` (so lists join). None absorbs all."""
    return reduce(_add, results)


def merge_in_tree(
    items: Sequence[T], combine: Callable[[list[T]], T], fan_in: int, until: int = 1
) -> list[T]:
    """Combine `fan_in` neighbours at a time, level by level, until at most `until` items are left."""
    while len(items) > until:
        items = [combine(list(items[i : i + fan_in])) for i in range(0, len(items), fan_in)]
    return list(items)


class Subtotal(NamedTuple, Generic[T]):
    """The merged results of the items from `start` to `stop`: one branch of a tree of pairs."""

    start: int
    stop: int
    value: T


def merge_siblings(merge: Callable[[list[T]], T], subtotals: Iterable[Subtotal[T]]) -> list[Subtotal[T]]:
    """Merge consecutive branches as far as they complete larger ones.

    Each branch has 2, 4, 8, ... items and starts at a multiple of that. So the same pairs are merged, and
    rounded, however the items are divided among tasks.
    """
    open_: list[Subtotal[T]] = []
    for right in subtotals:
        while open_ and _are_siblings(open_[-1], right):
            left = open_.pop()
            right = Subtotal(left.start, right.stop, merge([left.value, right.value]))
        open_.append(right)
    return open_


def _are_siblings(left: Subtotal[T], right: Subtotal[T]) -> bool:
    size = left.stop - left.start
    return right.stop - right.start == size and left.start % (2 * size) == 0


def merge_subtotals(merge: Callable[[list[T]], T], subtotals: Iterable[Subtotal[T]]) -> T:
    """The root of the tree, from branches that cover all items."""
    values = [subtotal.value for subtotal in merge_siblings(merge, subtotals)]
    return reduce(lambda right, left: merge([left, right]), reversed(values))


def merge_in_pairs(merge: Callable[[list[T]], T], items: Iterable[T]) -> T:
    return merge_subtotals(merge, (Subtotal(i, i + 1, item) for i, item in enumerate(items)))


def _add(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return None
    if not isinstance(left, tuple):
        return left + right
    fields = (_add(*pair) for pair in zip(left, right, strict=True))
    return getattr(left, "_make", tuple)(fields)
