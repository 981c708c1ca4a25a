"""K-means for many values of k at once. They are searched on one sample, and share their passes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.choose_k import criteria
from daskcluster.algorithms.choose_k.candidate import find_candidate
from daskcluster.algorithms.choose_k.ladder import climb
from daskcluster.algorithms.choose_k.recommendation import advise, neighbours
from daskcluster.algorithms.kmeans.fit import fit_kmeans
from daskcluster.algorithms.kmeans.run import Run
from daskcluster.algorithms.kmeans.seeding import gather_coreset
from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.kmeans.tally import as_fit, centers_of, farthest, measure_filled, too_few_rows
from daskcluster.algorithms.model import Fit
from daskcluster.algorithms.monitor import SILENT, Monitor
from daskcluster.algorithms.settings import require_room
from daskcluster.algorithms.stability import subset
from daskcluster.engine.blocks import Block, as_block
from daskcluster.engine.inputs.matrix import float_type
from daskcluster.engine.rows import Rows
from daskcluster.errors import InputError
from daskcluster.kernels.sums import Sums, make_grid

MOST_VALUES_OF_K = 1000
LARGEST_K = 5000
_ROWS_PER_CENTER, _FEWEST_ROWS = 256, 2**14


@dataclass(frozen=True)
class Sweep:
    table: dict[str, np.ndarray]  # "k", "inertia", and one column per criterion
    elbow: int | None
    best_k: int | None
    candidate: int
    verdict: str
    fits: dict[int, Fit]

    def fit(self, k: int) -> Fit:
        if k not in self.fits:
            raise InputError(f"k is {k!r}, which was not tried; choose one of {list(self.fits)}.")
        return self.fits[k]


class _Measured(NamedTuple):
    centers: np.ndarray
    sums: Sums
    radii: np.ndarray  # the mean distance of each cluster's rows to its center


def checked_ks(ks: Iterable[int]) -> list[int]:
    """The values of k, each once and rising."""
    given = (
        list(islice(ks, MOST_VALUES_OF_K + 1)) if isinstance(ks, Iterable) and not isinstance(ks, str) else []
    )
    if not 0 < len(given) <= MOST_VALUES_OF_K:
        raise InputError(
            f"The values of k to try are {ks!r}; give 1 to {MOST_VALUES_OF_K:,} whole numbers, "
            "such as range(2, 13), or 2..12 in a job."
        )
    for k in given:
        if isinstance(k, bool) or not isinstance(k, Integral) or int(k) < 1:
            raise InputError(f"A value of k is {k!r}; give a whole number, 1 or more.")
    if max(given) > LARGEST_K:
        raise InputError(
            f"A value of k is {max(given):,}, above the limit of {LARGEST_K:,} for choosing k: comparing its "
            f"clusters would need {32 * int(max(given)) ** 2 / 1e9:,.1f} GB. Fit it with KMeans."
        )
    return sorted({int(k) for k in given})


def sweep(rows: Rows, ks: Iterable[int], settings: KMeansSettings, monitor: Monitor = SILENT) -> Sweep:
    """Fit and judge every k in four passes. Of the settings, `seed`, `sample_size` and `outliers` apply.

    With `outliers`, the figures are those of a sample without its outliers.
    """
    ks = checked_ks(ks)
    require_room(ks[-1], rows.n_rows, rows.n_features)
    run = Run(KMeansSettings(ks[-1], sample_size=settings.sample_size, seed=settings.seed), monitor)
    size = min(run.settings.most_gathered(rows.width), max(_ROWS_PER_CENTER * ks[-1], _FEWEST_ROWS))
    monitor.report("sample")
    sample = gather_coreset(rows, size, ks[-1], run)
    if settings.outliers:
        rows = Rows.of(sample := _without_outliers(sample, replace(run.settings, outliers=settings.outliers)))
    on_sample = climb(sample, sorted([*ks, *neighbours(ks, len(sample))]), run)
    center_sets = [on_sample[k].centers for k in ks]
    if len(sample) < rows.survey.n_weighted:
        monitor.report("sweep", 1)
        joined = run.remember("moved", lambda: np.concatenate(_lloyd_round(rows, center_sets)))
        center_sets = np.split(joined, np.cumsum([len(centers) for centers in center_sets])[:-1])
    monitor.report("sweep", 2)
    measured = _mended(rows, ks, _measure_all(rows, center_sets))
    fits = {
        k: _as_fit(rows, k, each, int(on_sample[k].n_rounds)) for k, each in zip(ks, measured, strict=True)
    }
    table = {
        "k": np.array(ks),
        "inertia": np.array([fit.inertia for fit in fits.values()]),
        "calinski_harabasz": np.array(
            [criteria.calinski_harabasz(each.centers, each.sums, rows.survey.n_weighted) for each in measured]
        ),
        "davies_bouldin": np.array([criteria.davies_bouldin(each.centers, each.radii) for each in measured]),
        "silhouette": criteria.silhouettes(sample, [each.centers for each in measured]),
    }
    errors = {k: float(rung.error) for k, rung in on_sample.items()}
    advice = advise(
        ks,
        errors,
        len(sample),
        lambda k: criteria.crowding(sample, on_sample[k].centers),
        lambda: find_candidate(sample, ks, table["silhouette"], settings.seed),
    )
    return Sweep(table, *advice, fits)


def _without_outliers(sample: Block, settings: KMeansSettings) -> Block:
    """They are judged at the largest k, where no true group is left without a center."""
    model = fit_kmeans(
        Rows.of(sample), replace(settings, n_clusters=min(settings.n_clusters, len(sample)))
    ).model
    return subset(sample, np.flatnonzero(~model.is_outlier(model.assign(sample.values)[1])))


def _lloyd_round(rows: Rows, center_sets: list[np.ndarray]) -> list[np.ndarray]:
    all_sums = rows.map_reduce(_tally_all, center_sets, rows.grid)
    return [
        centers_of(sums, centers, rows.geometry) for sums, centers in zip(all_sums, center_sets, strict=True)
    ]


def _tally_all(block: Block, center_sets: list[np.ndarray], grid: np.ndarray) -> tuple[Sums, ...]:
    return tuple(block.sums(block.nearest(each), each, grid) for each in center_sets)


def _measure_all(rows: Rows, center_sets: list[np.ndarray]) -> list[_Measured]:
    # Distances are summed like a feature, as shares of the longest that there can be.
    longest = 2.0 if rows.geometry.unit_length else 2 * float(np.linalg.norm(rows.survey.largest[:-1])) or 1.0
    heaviest, lightest = rows.survey.largest[-1], rows.survey.smallest[-1]
    grid = make_grid(np.full(2, heaviest), np.array([2.0**-40, 1]) * lightest, 24, rows.n_rows)
    results = rows.map_reduce(_tally_with_radii, center_sets, rows.grid, longest, grid)
    return [
        _Measured(centers, sums, longest * distances.means(np.zeros((len(centers), 1)))[:, 0])
        for centers, (sums, distances) in zip(center_sets, results, strict=True)
    ]


def _tally_with_radii(
    block: Block, center_sets: list[np.ndarray], grid: np.ndarray, longest: float, distance_grid: np.ndarray
) -> tuple[tuple[Sums, Sums], ...]:
    def tally(centers: np.ndarray) -> tuple[Sums, Sums]:
        labels, squares = block.assign(centers)
        # In the rows' own type, for which the kernel is compiled already.
        shares = (np.sqrt(squares) / longest).astype(float_type(block.values.dtype))
        column = as_block(shares[:, None], block.row_weights if block.is_weighted else None)
        return block.sums(labels, centers, grid), column.sums(
            labels, np.zeros((len(centers), 1)), distance_grid
        )

    return tuple(map(tally, center_sets))


def _mended(rows: Rows, ks: list[int], measured: list[_Measured]) -> list[_Measured]:
    """Clusters without rows are filled. A k that lost to a smaller one gets that one's centers and more."""
    for i, (centers, sums, _) in enumerate(measured):
        if i and sums.error > (before := measured[i - 1]).sums.error:
            extra = farthest(rows, before.centers, ks[i] - len(before.centers))
            centers = np.concatenate([before.centers, extra.points()])
        elif sums.weights.all() and (len(centers) == ks[i] or not sums.error):
            continue
        centers, _ = measure_filled(rows, np.resize(centers, (ks[i], rows.n_features)), "relocate")
        (measured[i],) = _measure_all(rows, [centers])
    return measured


def _as_fit(rows: Rows, k: int, measured: _Measured, n_iter: int) -> Fit:
    fit, found = as_fit(rows, measured.centers, measured.sums, [], n_iter, True), len(measured.centers)
    return fit if found == k else replace(fit, notes=[too_few_rows(found, k)])
