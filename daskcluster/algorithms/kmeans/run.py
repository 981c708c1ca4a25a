"""One run of one algorithm: its settings, its clock, its randomness and its checkpoints."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from daskcluster.algorithms.kmeans.settings import KMeansSettings
from daskcluster.algorithms.model import Step
from daskcluster.algorithms.monitor import SILENT, Monitor
from daskcluster.algorithms.settings import Deadline


@dataclass(frozen=True)
class Run:
    settings: KMeansSettings
    monitor: Monitor = SILENT
    deadline: Deadline = field(default_factory=Deadline)
    restart: int = 0

    def random(self, purpose: str) -> np.random.Generator:
        """A generator for one purpose alone, so that a resumed fit can skip the others."""
        return np.random.default_rng([self.settings.seed, self.restart, zlib.crc32(purpose.encode())])

    def seed(self, purpose: str) -> int:
        return int(self.random(purpose).integers(2**63))

    def remember(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """What `compute` returns, from a checkpoint if there is one."""
        if (state := self.monitor.load(name)) is None:
            state = {"value": compute()}
            self.monitor.save(name, state)
        return state["value"]


def sample_seed(seed: int) -> int:
    """The seed by which a fit's first run samples its rows, for whoever draws a `Presample`."""
    return Run(KMeansSettings(seed=seed)).seed("sample")


class Rounds:
    """The course of an iteration: where it stands, when it stops, and how it resumes."""

    def __init__(self, run: Run, stage: str, tol: float, resumable: bool = True, **start: np.ndarray) -> None:
        self._run, self._stage, self._tol = run, stage, tol
        self._checkpoints = run.monitor if resumable else SILENT
        self.state = dict(self._checkpoints.load(stage) or start)
        self.errors = list(self.state.pop("errors", ()))
        self.before = np.inf  # the error ahead of the first round, where that is known
        self.converged = bool(self.state.pop("converged", False))

    @property
    def go_on(self) -> bool:
        out_of_time = bool(self.errors) and self._run.deadline.passed
        return not (self.converged or len(self.errors) >= self._run.settings.max_iter or out_of_time)

    @property
    def steps(self) -> list[Step]:
        return [Step(self._stage, error) for error in self.errors]

    def record(self, error: float, settled: bool, **state: np.ndarray) -> None:
        """End a round. It is `settled` if another would change nothing."""
        slow = self._tol > 0 and (self.errors or [self.before])[-1] - error <= self._tol * error
        self.converged, self.state = bool(settled or slow), state
        self.errors.append(error)
        self._checkpoints.save(
            self._stage, state | {"errors": np.array(self.errors), "converged": np.array(self.converged)}
        )
        self._run.monitor.report(self._stage, len(self.errors), error)
