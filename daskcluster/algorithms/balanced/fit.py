"""K-means whose clusters' sizes obey bounds (Bradley, Bennett and Demiriz, "Constrained K-Means", 2000).

It is Lloyd's algorithm with a price on each cluster. Most rounds run on a sample; a few more run over all
rows, and then the centers stand still while the prices settle the last rows.
"""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from daskcluster.algorithms.balanced.loads import loads_for
from daskcluster.algorithms.balanced.prices import Correction, Pricing, Problem
from daskcluster.algorithms.balanced.settings import FEWEST_GATHERED, BalancedSettings
from daskcluster.algorithms.balanced.start import COSTLY_CLUSTERS, best_start
from daskcluster.algorithms.kmeans.run import Rounds, Run
from daskcluster.algorithms.kmeans.tally import in_metric
from daskcluster.algorithms.model import Fit, Step
from daskcluster.algorithms.monitor import SILENT, Monitor
from daskcluster.algorithms.settings import (
    COARSE_TOLERANCE,
    FINE_TOLERANCE,
    HUGE_VALUES,
    Deadline,
    require_room,
)
from daskcluster.engine.blocks import as_block
from daskcluster.engine.rows import Rows

_BORDER = 2048  # rows per cluster that a pass may gather,
_SMALL_BORDER, _LARGE_BORDER = 2**14, 2**18  # and as far as may be, within these totals
_FEW_EXCEPTIONS = 1e-4  # the share of rows that may go against the prices without a second pass
_PATIENCE = 8  # passes that may try better prices


@dataclass(frozen=True, eq=False, kw_only=True)
class BalancedFit(Fit):
    pricing: Pricing

    def predict(self, values: np.ndarray, start: int) -> np.ndarray:
        labels, _ = self.pricing.label(as_block(values, None, self.model.geometry, start))
        return self.with_exceptions(labels, start)


def fit_balanced(rows: Rows, settings: BalancedSettings, monitor: Monitor = SILENT) -> BalancedFit:
    k = settings.n_clusters
    require_room(k, rows.n_rows, rows.n_features)
    # Gathered sparse rows come with their distances to every center.
    most_gathered = settings.most_gathered_of(rows.n_rows, rows.width + k * rows.is_sparse)
    border = max(min(_BORDER * k, _LARGE_BORDER), _SMALL_BORDER, FEWEST_GATHERED * k)
    problem = Problem(rows, loads_for(rows, settings), min(most_gathered, border))
    run = Run(replace(settings.as_kmeans(), sample_size=most_gathered), monitor, Deadline(settings.max_time))
    if (state := monitor.load("start")) is None:
        monitor.save("start", state := _as_state(best_start(problem, run)))
    costly = rows.n_rows * rows.width > HUGE_VALUES or k >= COSTLY_CLUSTERS
    tol = run.settings.tolerance(COARSE_TOLERANCE if costly else FINE_TOLERANCE)
    pricing, rounds = _iterate(problem, _as_pricing(state), run, tol)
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
        [] if last.sums.sizes.all() else ["A cluster is empty, as single rows outweigh its lower bound."],
        exceptions=(last.positions, last.labels),
        pricing=pricing,
    )


def _iterate(problem: Problem, pricing: Pricing, run: Run, tol: float) -> tuple[Pricing, Rounds]:
    """Lloyd's rounds. The sizes need not be exact yet, as each round corrects the last one's too."""
    rounds = Rounds(run, "balanced", tol, True, **_as_state(pricing))
    while rounds.go_on:
        pricing = _as_pricing(rounds.state)
        done = problem.round(pricing, run.seed("border"))
        rounds.record(
            done.error, np.array_equal(done.means, pricing.centers), **_as_state(done.at(done.means))
        )
    return _as_pricing(rounds.state), rounds


def _settle(problem: Problem, pricing: Pricing, run: Run) -> tuple[Pricing, Correction]:
    """Prices for fixed centers, and the few rows that must go against them to meet the bounds exactly."""
    state = run.monitor.load("settling") or {"prices": pricing.prices, "passes": np.array(0)}
    pricing = replace(pricing, prices=state["prices"])
    for passes in count(int(state["passes"])):
        run.monitor.report("settling", passes + 1)
        # Prices stall where float64 cannot tell costs apart. Then any moves will do, from ever more rows.
        overdue = max(passes - _PATIENCE, 0)
        widened = problem._replace(border_size=problem.border_size << overdue // 2)
        step = widened.step(pricing, run.seed("border"), final=True, alone=overdue > 0)
        if step.exact and (passes or len(step.positions) <= _FEW_EXCEPTIONS * problem.rows.n_rows):
            break
        pricing = pricing if overdue else replace(pricing, prices=step.prices)
        run.monitor.save("settling", {"prices": pricing.prices, "passes": np.array(passes + 1)})
    return pricing, step


def _as_state(pricing: Pricing) -> dict[str, np.ndarray]:
    return {"centers": pricing.centers, "prices": pricing.prices, "scale": np.array(pricing.scale)}


def _as_pricing(state: dict[str, np.ndarray]) -> Pricing:
    return Pricing(state["centers"], state["prices"], float(state["scale"]))
