"""Which k the data asks for, if any.

Without groups, the error falls as a power of k: a straight line on logarithmic axes. While there are groups
left to part it falls faster, and after the last it never does so again. That bend is the elbow. A cube or a
long cloud bends the line too, so the elbow is recommended only if rows thin out between its clusters.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

# The slope before an elbow is at least this many times any slope after it.
_LEAST_BEND = 1.3
_CHANCE_ROWS = 6  # with this many rows per cluster, chance alone can double a slope
# Clusters of fewer rows leave few later slopes to compare with, so their bend must be this much sharper.
_TINY_ROWS, _TINY_CHANCE = 4, 5
# Two equal Gaussian groups are this crowded when their centers are three standard deviations apart.
_MOST_CROWDING = 0.65
_CHANCE_GAPS = 2  # standard errors of a cluster's count of rows


class Advice(NamedTuple):
    elbow: int | None
    best_k: int | None
    candidate: int
    verdict: str


def neighbours(ks: Sequence[int], n_rows: int) -> list[int]:
    """Values of k outside the range, without which a bend at its ends, or beyond, would go unseen."""
    beyond = [k for k in (ks[-1] + 1, 3 * ks[-1] // 2 + 1, 2 * ks[-1] + 2) if 2 * k <= n_rows]
    return sorted({max(ks[0] - 1, 1), *beyond} - set(ks))


def advise(
    ks: Sequence[int],
    errors: Mapping[int, float],
    n_rows: int,
    crowding: Callable[[int], float],
    find_candidate: Callable[[], tuple[int, str]],
) -> Advice:
    """`errors` are those of `n_rows` rows, for `ks` and their `neighbours`."""
    slopes = _slopes(errors, n_rows)
    bends = _bends(slopes, n_rows)
    span = f"from {ks[0]} to {ks[-1]}"
    clear = sorted((k for k in bends if bends[k] > _LEAST_BEND), key=lambda k: -bends[k])
    elbow = next((k for k in clear if k in ks), None)
    best = next((k for k in clear if crowding(k) < _most_crowding(k, n_rows)), None)
    if best is not None and best in ks:
        reason = (
            "the error falls steeply up to there and slowly after, and rows thin out between the clusters"
        )
        # The truth may lie in a gap of a stepped range.
        low, high = max(k for k in errors if k < best) + 1, min(k for k in errors if k > best) - 1
        count = best if low == high else f"{low} to {high}"
        more = "" if low == high else f" Of those values only {best} was tried."
        return Advice(elbow, best, best, f"The data has {count} clusters: {reason}.{more}")
    candidate, why = find_candidate()
    fallback = f"The best candidate is {candidate}{why}."
    if best is not None or _steepens_after(ks[-1], slopes, n_rows):
        return Advice(
            elbow,
            None,
            candidate,
            f"No clear k {span}: the range may be too short; try a wider one. {fallback}",
        )
    reason = (
        "the error has no elbow" if elbow is None else f"the clusters at the elbow, {elbow}, run together"
    )
    return Advice(elbow, None, candidate, f"No clear k {span}: {reason}. {fallback}")


def _slopes(errors: Mapping[int, float], n_rows: int) -> dict[int, float]:
    """How steeply the error falls into each k, on logarithmic axes."""
    ks = np.array([k for k in sorted(errors) if 2 * k <= n_rows])
    with np.errstate(divide="ignore", invalid="ignore"):
        # Each center takes up one degree of freedom, which would steepen the curve of a small table.
        variances = np.log([errors[k] / (n_rows - k) for k in ks])
        slopes = np.nan_to_num(-np.diff(variances) / np.diff(np.log(ks)), posinf=1e9)
    return dict(zip(ks[1:].tolist(), slopes.tolist(), strict=True))


def _chance(k: int, n_rows: int) -> float:
    """By what factor chance alone steepens the curve, where clusters have few rows."""
    return (1 + _CHANCE_ROWS * k / n_rows) * (_TINY_CHANCE if n_rows < _TINY_ROWS * k else 1)


def _most_crowding(k: int, n_rows: int) -> float:
    """Less where clusters have few rows, as k-means then finds the gaps that chance leaves."""
    return _MOST_CROWDING / (1 + _CHANCE_GAPS * (k / n_rows) ** 0.5)


def _bends(slopes: Mapping[int, float], n_rows: int) -> dict[int, float]:
    """Per k, its slope over the steepest later one."""
    return {
        k: slopes[k] / _chance(k, n_rows) / max(1e-9, *(slopes[other] for other in slopes if other > k))
        for k in list(slopes)[:-1]
    }


def _steepens_after(last: int, slopes: Mapping[int, float], n_rows: int) -> bool:
    inside = [slopes[k] for k in slopes if k <= last]
    beyond = [slopes[k] / _chance(k, n_rows) for k in slopes if k > last]
    return bool(inside and beyond) and max(beyond) > _LEAST_BEND * max(float(np.median(inside)), 0)
