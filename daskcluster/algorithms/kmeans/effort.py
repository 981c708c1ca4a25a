"""How long the search runs, and in what steps. docs/algorithms.md says how to tune these numbers."""

from typing import NamedTuple

import numpy as np

# A model of one row's cost, in nanoseconds: fixed, per feature, and per center and feature
_ROW_NS, _FEATURE_NS, _DISTANCE_NS = 15, 0.6, 0.025
_CHEAP_ROW_NS = 200  # cheaper rows get twice the visits per center, in batches twice as large
# The rows to visit are the most that any of three rules asks for.
_VISITS_PER_CENTER, _MOST_EPOCHS = 2400, 5  # enough to place each center
_EPOCHS_FEW_CENTERS, _EPOCHS_MANY_CENTERS, _MANY_CENTERS = 2.5, 1.5, 32  # the work of a Lloyd round or two,
_MOST_VISITS_PER_CENTER = 10_000  # up to this
_FREE_NS, _MOST_FREE_EPOCHS = 2e7, 40  # time that nobody would notice
# Batches
_AIMED_STEPS, _BATCH_PER_CENTER = 100, (12, 64)
_SMALLEST_BATCH = 1024  # rows; below this, Python's overhead dominates a step
_SLICE_NS = (4e5, 4e6, 3e7)  # a batch that costs more is cut into 2, 4 or 8 slices
_FEWEST_STEPS, _MOST_STEPS = (10, 40), (20, 300)  # each per center, and in all
_SWAP_EVERY_SHORT, _SWAP_EVERY_LONG, _LONG_SEARCH = 3, 5, 60  # steps
# Forgetting and momentum. The fast pace would magnify the noise of batches with few rows per center.
_FAST_PACE, _SLOW_PACE, _FAST_PACE_ROWS = (0.7, 0.5), (0.5, 0.0), 20
# Several chains run where k is too small for swaps to help, or an epoch is quick. Up to _FEW_ROWS, the
# random swaps of `auto` do better.
_CHAINS, _FEW_CENTERS, _QUICK_EPOCH_NS, _FEW_ROWS = 5, 4, 1e6, 2**12


class Effort(NamedTuple):
    """It follows from the shape of the problem alone, never from the machine."""

    batch: int
    steps: int
    slices: int  # of a batch, for threads
    chains: int  # independent searches, the best of which wins
    swap_every: int  # steps
    forgetting: float  # the share of a running mean that the first steps forget
    momentum: float

    @classmethod
    def suited_to(cls, n_rows: int, n_features: int, k: int) -> "Effort":
        cost = _ROW_NS + _FEATURE_NS * n_features + _DISTANCE_NS * k * (n_features + 4)
        bonus = 2 if cost < _CHEAP_ROW_NS else 1
        restarts_pay = n_rows > _FEW_ROWS and (k <= _FEW_CENTERS or n_rows * cost < _QUICK_EPOCH_NS)
        chains = _CHAINS if restarts_pay else 1
        epochs = _EPOCHS_MANY_CENTERS if k > _MANY_CENTERS else _EPOCHS_FEW_CENTERS
        visits = max(
            min(_VISITS_PER_CENTER * k, _MOST_EPOCHS * n_rows) * bonus,
            min(epochs * n_rows, _MOST_VISITS_PER_CENTER * k),
            min(_FREE_NS / cost / chains, _MOST_FREE_EPOCHS * n_rows),
        )
        per_center = np.clip(visits / (_AIMED_STEPS * k), *_BATCH_PER_CENTER)
        batch = int(max(k * per_center, min(_SMALLEST_BATCH * bonus, n_rows // 2)))
        slices = 2 ** int(np.searchsorted(_SLICE_NS, batch * cost))
        fewest, most = (min(each * k, in_all) for each, in_all in (_FEWEST_STEPS, _MOST_STEPS))
        steps = int(np.clip(visits / batch, fewest, most))
        swap_every = _SWAP_EVERY_LONG if steps > _LONG_SEARCH else _SWAP_EVERY_SHORT
        pace = _FAST_PACE if batch >= _FAST_PACE_ROWS * k else _SLOW_PACE
        return cls(batch, steps, slices, chains, swap_every, *pace)


def round_work(n_rows: int, n_features: int, k: int) -> int:
    """Rows x features x clusters, with the fixed costs of a call and of a row."""
    return (n_rows + 100) * (n_features + 8) * k
