"""K-means whose clusters' sizes obey bounds (Bradley, Bennett and Demiriz, "Constrained K-Means", 2000).

It is Lloyd's algorithm with a price on each cluster. Restarts race on a sample, the winner goes on over all
rows, and then the centers stand still while the prices settle the last rows.
"""

from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from daskcluster.algorithms.balanced_settings import BalancedSettings
from daskcluster.algorithms.coreset import assign
from daskcluster.algorithms.model import Fit, Step
from daskcluster.algorithms.monitor import SILENT, Monitor
from daskcluster.algorithms.prices import Correction, Pricing, correct, count_at_prices
from daskcluster.algorithms.run import Rounds, Run
from daskcluster.algorithms.seeding import plus_plus, seed_centers
from daskcluster.algorithms.settings import Deadline, require_room
from daskcluster.algorithms.summary import coreset
from daskcluster.algorithms.tally import centers_of, error_at, in_metric
from daskcluster.engine.block import Block
from daskcluster.engine.gather import Picked, pick
from daskcluster.engine.rows import Rows
from daskcluster.engine.threads import in_parallel
from daskcluster.kernels.draws import uniforms

# Rows per cluster: in the sample, in a border from all rows, and in a border that only has to lead on.
_SAMPLE, _BORDER, _ROUGH_BORDER = 2048, 2048, 128
_FIRST_HEAT = 96  # rows per cluster on which all restarts run
_RESTART_WORK = 2**30  # multiplications per round in the first heat, for all automatic restarts together
_MOST_RESTARTS = 16
_ROUGH_TOLERANCE, _TOLERANCE = 1e-3, 1e-4
_FEW_EXCEPTIONS = 1e-4  # of the rows
_PATIENCE = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class BalancedFit(Fit):
    pricing: Pricing

    def predict(self, values: np.ndarray, start: int) -> np.ndarray:
        labels, _ = self.pricing.label(Block.of(values, None, self.model.metric == "cosine", start))
        assert self.exceptions is not None
        positions, others = self.exceptions
        here = (positions >= start) & (positions < start + len(values))
        labels[positions[here] - start] = others[here]
        return labels


class _Problem(NamedTuple):
    """Rows, the bounds on their clusters' sizes, and how many of them a pass may gather."""

    rows: Rows
    bounds: tuple[int, int]
    border_size: int

    def on(self, sample: Block, border_size: int) -> "_Problem":
        (least, most), n = self.bounds, self.rows.n_rows
        bounds = least * len(sample) // n, -(-most * len(sample) // n)
        return _Problem(Rows.of(sample), bounds, border_size)

    def step(self, pricing: Pricing, seed: int, alone: bool = False) -> Correction:
        sums, border = self.rows.map_reduce(count_at_prices, pricing, self.rows.grid, self.border_size, seed)
        return correct(pricing, sums, border, self.bounds, self.rows.grid, alone)


def fit_balanced(rows: Rows, settings: BalancedSettings, monitor: Monitor = SILENT) -> BalancedFit:
    k = settings.n_clusters
    require_room(k, rows.n_rows, rows.n_features)
    most_gathered = settings.most_gathered(rows.n_rows, rows.n_features)
    problem = _Problem(rows, settings.bounds(rows.n_rows), min(most_gathered, max(_BORDER * k, 2**14)))
    run = Run(replace(settings.as_kmeans(), sample_size=most_gathered), monitor, Deadline(settings.max_time))
    if (state := monitor.load("start")) is None:
        monitor.save("start", state := _as_state(_race(problem, run)))
    pricing, rounds = _iterate(problem, _as_pricing(state), run, settings.as_kmeans().tolerance(_TOLERANCE))
    pricing, last = _settle(problem, pricing, run)
    steps = [*rounds.steps, Step("final", last.sums.error)]
    history = [Step(step.stage, in_metric(rows, float(step.error))) for step in steps]
    return BalancedFit(
        pricing.model(rows.metric),
        history[-1].error,
        last.sums.sizes,
        last.sums.weights,
        len(rounds.errors),
        rounds.converged,
        history,
        exceptions=(last.positions, last.labels),
        pricing=pricing,
    )


def _iterate(problem: _Problem, pricing: Pricing, run: Run, tol: float) -> tuple[Pricing, Rounds]:
    """Lloyd's rounds. The sizes need not be exact yet, as each round corrects the last one's too."""
    rounds = Rounds(run, "balanced", tol, True, **_as_state(pricing))
    while rounds.go_on:
        pricing = _as_pricing(rounds.state)
        step = problem.step(pricing, run.seed("border"))
        centers = centers_of(step.sums, pricing.centers, problem.rows.cosine)
        error = max(error_at(centers, step.sums, pricing.centers), 0)
        settled = np.array_equal(centers, pricing.centers)
        rounds.record(error, settled, **_as_state(Pricing(centers, step.prices, pricing.scale)))
    return _as_pricing(rounds.state), rounds


def _settle(problem: _Problem, pricing: Pricing, run: Run) -> tuple[Pricing, Correction]:
    """Prices for fixed centers, and the few rows that must go against them to meet the bounds exactly."""
    state = run.monitor.load("settling") or {"prices": pricing.prices, "passes": np.array(0)}
    pricing = replace(pricing, prices=state["prices"])
    for passes in count(int(state["passes"])):
        run.monitor.report("settling", passes + 1)
        # Prices stall where float64 cannot tell costs apart. Then any moves will do, from ever more rows.
        overdue = max(passes - _PATIENCE, 0)
        widened = problem._replace(border_size=problem.border_size << overdue // 2)
        step = widened.step(pricing, run.seed("border"), alone=overdue > 0)
        if step.exact and (passes or len(step.positions) <= _FEW_EXCEPTIONS * problem.rows.n_rows):
            break
        pricing = pricing if overdue else replace(pricing, prices=step.prices)
        run.monitor.save("settling", {"prices": pricing.prices, "passes": np.array(passes + 1)})
    return pricing, step


def _race(problem: _Problem, run: Run) -> Pricing:
    """The best of several starts. Each heat has more rows than the last, and a quarter of its runners."""
    rows, k = problem.rows, run.settings.n_clusters
    run.monitor.report("seeding")
    size = min(run.settings.most_gathered(rows.n_features), max(_SAMPLE * k, 2**15))
    sample = _uniform_sample(rows, size, run.seed("sample"))
    heat = min(max(_FIRST_HEAT * k, 2**11), len(sample))
    runners = [_unpriced(centers, sample.part(0, heat)) for centers in _starts(rows, heat, run)]
    quiet = replace(run, monitor=SILENT)
    while True:
        part = problem.on(sample.part(0, heat), max(_ROUGH_BORDER * k, heat // 8))
        last = heat == len(sample)
        tol = run.settings.tolerance(_TOLERANCE / 10) if last else _ROUGH_TOLERANCE
        results = in_parallel(lambda pricing: _iterate(part, pricing, quiet, tol), runners)  # noqa: B023
        results.sort(key=lambda result: result[1].errors[-1])
        runners = [pricing for pricing, _ in results[: -(-len(results) // 4)]]
        run.monitor.report("sample", heat)
        if last:
            return runners[0]
        heat = len(sample) if 6 * heat > len(sample) else 3 * heat


def _starts(rows: Rows, heat: int, run: Run) -> list[np.ndarray]:
    k, init, n_init = run.settings.n_clusters, run.settings.init, run.settings.n_init
    if not isinstance(init, str) or init == "first":
        return [seed_centers(rows, run)]
    if isinstance(n_init, str):
        n_init = int(np.clip(_RESTART_WORK // (heat * k * (rows.n_features + k)), 1, _MOST_RESTARTS))
        n_init = n_init if init in ("auto", "k-means++") else 1
    runs = [replace(run, monitor=run.monitor.within(f"run{i}"), restart=i) for i in range(n_init)]
    if init not in ("auto", "k-means++"):
        return [seed_centers(rows, each) for each in runs]
    points = coreset(rows, heat, k, run)
    seeds = in_parallel(lambda each: plus_plus(points, k, each.random("seeds")), runs)
    return [np.resize(each, (k, rows.n_features)) for each in seeds]


def _uniform_sample(rows: Rows, size: int, seed: int) -> Block:
    """Shuffled rows, each as likely as any other whatever its weight, since the bounds count rows."""
    picked = rows.map_reduce(_pick_uniform, size, 2 * size / rows.n_rows, seed)
    if len(picked.keys) < min(size, rows.survey.n_weighted):  # most rows have no weight, and are not picked
        picked = rows.map_reduce(_pick_uniform, size, 1, seed)
    return picked.block


def _pick_uniform(block: Block, size: int, below: float, seed: int) -> Picked:
    return pick(block, uniforms(block.positions(), seed), size, below)


def _unpriced(centers: np.ndarray, sample: Block) -> Pricing:
    scale = assign(sample, centers)[1].mean() or centers.var(axis=0).sum() or 1
    return Pricing(centers, np.zeros(len(centers)), float(scale))


def _as_state(pricing: Pricing) -> dict[str, np.ndarray]:
    return {"centers": pricing.centers, "prices": pricing.prices, "scale": np.array(pricing.scale)}


def _as_pricing(state: dict[str, np.ndarray]) -> Pricing:
    return Pricing(state["centers"], state["prices"], float(state["scale"]))
