"""What the terminal shows: progress on stderr while a job runs, and its result on stdout."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click
from rich.console import Console

from daskcluster.cli.tables import cluster_table, column_tables
from daskcluster.drift.records import relabelling
from daskcluster.redaction import redact
from daskcluster.wording import counted, printable

if TYPE_CHECKING:
    from daskcluster.jobs.status import Status
    from daskcluster.pipeline.records import Summary


class _Handler(logging.Handler):
    def __init__(self, show: Callable[[logging.LogRecord, str], None]) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record, printable(redact(record.getMessage())))


@contextmanager
def progress() -> Iterator[None]:
    """Show the job's log: as one changing line on a terminal, and as plain lines elsewhere."""
    log = logging.getLogger("daskcluster")
    with ExitStack() as stack:
        handler = _Handler(stack.enter_context(_spinner()) if sys.stderr.isatty() else _log_line)
        stack.callback(log.setLevel, log.level)
        stack.callback(log.removeHandler, handler)
        log.setLevel(logging.DEBUG)
        log.addHandler(handler)
        yield


def _log_line(record: logging.LogRecord, message: str) -> None:
    if record.levelno >= logging.INFO:
        click.echo(f"{logging.Formatter().formatTime(record, '%Y-%m-%d %H:%M:%S')} {message}", err=True)


@contextmanager
def _spinner() -> Iterator[Callable[[logging.LogRecord, str], None]]:
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=_console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting")

        def show(record: logging.LogRecord, message: str) -> None:
            if record.levelno >= logging.WARNING or hasattr(record, "notice"):
                bar.console.print(message, soft_wrap=True)
            else:
                bar.update(task, description=message)

        yield show


def show_result(summary: "Summary", output: str) -> None:
    console = _console()

    def say(line: str, style: str | None = None) -> None:
        console.print(printable(line), style=style, soft_wrap=True)

    for sentence in summary["preparation"]:
        say(sentence)
    for table in (cluster_table(summary), *column_tables(summary)):
        console.print(table)
    for note in summary["notes"]:
        say(note, "yellow")
    if drift := summary.get("drift"):
        say(drift["verdict"], "bold red" if drift["detected"] else None)
        for sentence in relabelling(drift):
            say(sentence)
    written = ", ".join(sorted({name.split("/")[0] for name in summary["files"]}))
    rows, clusters = counted(summary["rows"], "row"), counted(summary["n_clusters"], "cluster")
    say(f"{rows} in {clusters}. In {redact(output)}: {written}")


def show_clusters(summary: "Summary") -> None:
    _console().print(cluster_table(summary))


def show_status(status: "Status", as_json: bool) -> None:
    if as_json:
        fields = {"state": status.state, "message": status.message, "exit_code": status.exit_code}
        click.echo(json.dumps(fields | status.details))
    else:
        running = " (for {seconds} s, on {host})".format(**status.details) if "host" in status.details else ""
        click.echo(f"{status.state}: {printable(status.message)}{printable(running)}")


def _console(stderr: bool = False) -> Console:
    # Column names are the user's text, not rich's markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
