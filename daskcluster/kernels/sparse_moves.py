"""Hartigan's and MacQueen's rules for sparse rows, which change a center at the row's columns alone.

Both keep one vector per cluster in a table of columns x clusters, and update its squared norm as it changes.
"""

from typing import NamedTuple

import numpy as np

from daskcluster.kernels.jit import helper, kernel
from daskcluster.kernels.macqueen import Stream
from daskcluster.kernels.simd import prefetch_row
from daskcluster.kernels.sparse import Csr
from daskcluster.kernels.sparse_simd import (
    best_by_angle,
    best_by_distance,
    new_table,
    padded,
    row_times_table,
)

_SMALLEST_SCALE = 1e-30  # below this, a stream's vector is multiplied out
_MOST_PREFETCHED = 256  # clusters; the processor foresees longer rows of the table by itself


def as_table(vectors: np.ndarray) -> np.ndarray:
    """Vectors as the columns of a table, whose rows are `padded`."""
    table = new_table(vectors.shape[1], len(vectors))
    table[:, : len(vectors)] = vectors.T
    return table


class Totals(NamedTuple):
    """The weighted sums of clusters of rows."""

    table: np.ndarray
    norms: np.ndarray
    weights: np.ndarray


@kernel
def enter(rows: Csr, weights: np.ndarray, labels: np.ndarray, totals: Totals) -> None:
    """Add the rows to their clusters, but for those labelled -1."""
    for i in range(labels.size):
        j = labels[i]
        if j >= 0:
            totals.weights[j] += weights[i]
            for p in range(rows.starts[i], rows.starts[i + 1]):
                old, term = totals.table[rows.columns[p], j], weights[i] * rows.values[p]
                totals.table[rows.columns[p], j] += term
                totals.norms[j] += term * (2 * old + term)


@kernel
def hartigan_sweep(
    rows: Csr,
    weights: np.ndarray,
    labels: np.ndarray,
    totals: Totals,
    cosine: bool,
    rounding: float,
    dots: np.ndarray,
    terms: np.ndarray,
) -> float:
    """Move each row to the cluster that gains most by it. Returns the fall in error. `terms` has 2 rows.

    Up to a constant, the error is minus the clusters' worth (see `_gain`). A move must gain more than
    `rounding` times the row's own size. A row labelled -1 has no cluster yet.
    """
    fall, k = 0.0, totals.weights.size
    for j in range(k):
        _set_terms(totals, j, cosine, terms)
    for i in range(labels.size):
        own, weight = int(np.int64(labels[i])), weights[i]
        if weight == 0 or (own >= 0 and totals.weights[own] <= weight * (1 + 1e-9)):
            continue
        norm = _dots(rows, i, totals.table, dots)
        square, twice = weight * weight * norm, 2 * weight
        to_beat = staying = -np.inf
        if own >= 0:
            rise = twice * dots[own] - square
            staying = _gain(totals.norms[own] - rise, totals.weights[own] - weight, rise, weight, cosine)
            to_beat = staying + rounding * weight * norm
        if cosine:
            best = best_by_angle(dots, terms, k, own, weight, square)
        else:
            best = best_by_distance(dots, terms, k, own, weight, square)
        if best < 0:
            continue
        gain = _gain(totals.norms[best], totals.weights[best], twice * dots[best] + square, weight, cosine)
        if gain > to_beat:
            for side in range(1 + (own >= 0)):
                j, signed = (own, -weight) if side else (best, weight)
                _add_row(rows, i, totals.table, j, signed)
                totals.norms[j] += 2 * signed * dots[j] + square
                totals.weights[j] += signed
                _set_terms(totals, j, cosine, terms)
            fall += gain - staying if own >= 0 else 0
            labels[i] = best
    return fall * (2 if cosine else 1)


@helper
def _gain(norm: float, total: float, rise: float, weight: float, cosine: bool) -> float:
    """By how much a row raises a cluster's worth, given the `rise` of its sum's squared norm.

    The worth is that squared norm over the weight, or under cosine the norm itself.
    """
    if cosine:
        return rise / (np.sqrt(max(norm + rise, 1e-300)) + np.sqrt(max(norm, 0.0)))
    return (rise - (weight * norm / total if total > 0 else 0)) / (total + weight)


@helper
def _set_terms(totals: Totals, j: int, cosine: bool, terms: np.ndarray) -> None:
    norm, weight = max(totals.norms[j], 0.0), totals.weights[j]
    if cosine:
        terms[0, j], terms[1, j] = np.sqrt(norm), norm
    else:
        terms[0, j], terms[1, j] = weight, norm / weight if weight > 0 else 0


@helper
def _dots(rows: Csr, i: int, table: np.ndarray, dots: np.ndarray) -> float:
    """Set the row's dot products with the table's vectors. Returns its squared norm."""
    norm = 0.0
    if dots.size <= _MOST_PREFETCHED and i + 2 < rows.starts.size:
        for p in range(rows.starts[i + 1], rows.starts[i + 2]):
            prefetch_row(table, np.int64(rows.columns[p]))
    for p in range(rows.starts[i], rows.starts[i + 1]):
        norm += np.float64(rows.values[p]) ** 2
    row_times_table(rows, i, table, dots)
    return norm


@helper
def _add_row(rows: Csr, i: int, table: np.ndarray, j: int, factor: float) -> None:
    for p in range(rows.starts[i], rows.starts[i + 1]):
        table[rows.columns[p], j] += factor * rows.values[p]


class ScaledStream(NamedTuple):
    """A `Stream` whose means are the table's vectors times `scales`, so that they shrink at no cost."""

    table: np.ndarray
    scales: np.ndarray
    norms: np.ndarray  # of the vectors
    weights: np.ndarray
    idle: np.ndarray

    @classmethod
    def of(cls, stream: Stream) -> "ScaledStream":
        norms = np.square(stream.means).sum(axis=1)
        return cls(as_table(stream.means), np.ones(len(norms)), norms, *stream[1:])

    def plain(self) -> Stream:
        return Stream(
            np.multiply(self.table.T[: len(self.scales)], self.scales[:, None], order="C"),
            self.weights,
            self.idle,
        )


def absorb(
    rows: Csr, weights: np.ndarray, stream: ScaledStream, half_life: float, cosine: bool
) -> ScaledStream:
    """The stream after these rows."""
    stream = ScaledStream(*(field.copy() for field in stream))
    last = -1 - stream.idle
    _absorb(rows, weights, stream, last, -np.log(2) / half_life, cosine, np.empty(padded(len(last))))
    return stream._replace(idle=len(weights) - 1 - last)


@kernel
def _absorb(
    rows: Csr,
    weights: np.ndarray,
    s: ScaledStream,
    last: np.ndarray,
    fading: float,
    cosine: bool,
    dots: np.ndarray,
) -> None:
    for i in range(weights.size):
        if weights[i] == 0:
            continue
        norm, j, least = _dots(rows, i, s.table, dots), 0, np.inf
        for other in range(last.size):
            scale = s.scales[other]
            if cosine:
                scale = 1 / np.sqrt(s.norms[other]) if s.norms[other] > 0 else 0.0
            score = scale * (scale * s.norms[other] - 2 * dots[other])
            if score < least:
                j, least = other, score
        s.weights[j] = s.weights[j] * np.exp(fading * (i - last[j])) + weights[i]
        last[j], step = i, weights[i] / s.weights[j]
        same = least + norm <= 1e-12 * norm  # equal rows must leave their mean exactly as it is
        for p in range(rows.starts[i], rows.starts[i + 1]):
            same = same and s.table[rows.columns[p], j] * s.scales[j] == rows.values[p]
        if same:
            continue
        scale, dot = s.scales[j] * (1 - step), dots[j]
        if scale < _SMALLEST_SCALE:
            for column in range(rows.width):
                s.table[column, j] *= scale
            s.norms[j], dot, scale = s.norms[j] * scale**2, dot * scale, 1.0
        factor = step / scale
        _add_row(rows, i, s.table, j, factor)
        s.scales[j], s.norms[j] = scale, s.norms[j] + factor * (2 * dot + factor * norm)
