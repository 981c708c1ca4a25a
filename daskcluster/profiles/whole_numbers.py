"""Medians and ranges of whole numbers, as the terminal and the report both write them."""

from daskcluster.wording import number


def whole_or_half(value: float) -> str:
    """With a decimal only where the value lies midway between two whole numbers."""
    return number(value, 1 if value % 1 else 10)
