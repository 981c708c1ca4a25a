"""How the results of tasks combine."""

from collections.abc import Iterable
from functools import reduce
from typing import Any


def merge(results: Iterable[Any]) -> Any:
    """Add results up: tuples field by field, anything else with `+` (so lists join). None absorbs all."""
    return reduce(_add, results)


def _add(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return None
    if not isinstance(left, tuple):
        return left + right
    fields = (_add(*pair) for pair in zip(left, right, strict=True))
    return getattr(left, "_make", tuple)(fields)
