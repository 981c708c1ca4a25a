"""Dividing work evenly."""


def equal_ranges(total: int, count: int) -> list[tuple[int, int]]:
    """`count` consecutive (start, stop) pairs that cover 0 to `total`. Their lengths differ by 1 at most."""
    return [(total * i // count, total * (i + 1) // count) for i in range(count)]
