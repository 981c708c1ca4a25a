"""How a running fit talks to whoever started it."""

import numpy as np

State = dict[str, np.ndarray]


class Monitor:
    """Receives a fit's progress and keeps its checkpoints. This base class ignores both."""

    def report(self, stage: str, step: int = 0, error: float | None = None) -> None:
        """Called between passes over the data. Raising here stops the fit."""

    def save(self, name: str, state: State) -> None:
        """Offer the latest state of one part of the fit; it replaces the earlier one of that name.

        Called every round, so writing is best put off. Any set of the states on offer at one moment
        resumes the fit, to the result of an unbroken run.
        """

    def load(self, name: str) -> State | None:
        """The state last saved under `name` by a fit of the same data and settings, if any."""
        return None

    def within(self, scope: str) -> "Monitor":
        """A monitor for one part of a fit, such as a restart, whose checkpoints keep apart."""
        return _Scoped(self, scope)


class _Scoped(Monitor):
    def __init__(self, parent: Monitor, scope: str) -> None:
        self._parent = parent
        self._scope = scope

    def report(self, stage: str, step: int = 0, error: float | None = None) -> None:
        self._parent.report(stage, step, error)

    def save(self, name: str, state: State) -> None:
        self._parent.save(f"{self._scope}.{name}", state)

    def load(self, name: str) -> State | None:
        return self._parent.load(f"{self._scope}.{name}")


SILENT = Monitor()


def progress_line(stage: str, step: int, error: float | None) -> str:
    """What `Monitor.report` is told, in words."""
    return stage + (f", step {step}" if step else "") + ("" if error is None else f", error {error:.6g}")
