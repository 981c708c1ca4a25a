"""How the results of tasks combine."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, TypeVar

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


def _add(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return None
    if not isinstance(left, tuple):
        return left + right
    fields = (_add(*pair) for pair in zip(left, right, strict=True))
    return getattr(left, "_make", tuple)(fields)
