"""The progress bar of `progress=True`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from daskcluster.algorithms.monitor import SILENT, Monitor, progress_line


class _Bar(Monitor):
    def __init__(self, display: Any) -> None:
        self._display = display
        self._task = display.add_task("loading", total=None)

    def report(self, stage: str, step: int = 0, error: float | None = None) -> None:
        self._display.update(self._task, description=progress_line(stage, step, error))

    def finish(self) -> None:
        self._display.update(self._task, total=1, completed=1)


@contextmanager
def showing_progress(wanted: bool) -> Iterator[Monitor]:
    if not wanted:
        yield SILENT
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    with Progress(
        BarColumn(), TimeElapsedColumn(), "{task.description}", console=Console(stderr=True)
    ) as display:
        bar = _Bar(display)
        yield bar
        bar.finish()
