"""What the terminal shows: progress on stderr while a job runs, and its result on stdout."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click
from rich import box
from rich.console import Console
from rich.table import Table

from daskcluster.redaction import redact
from daskcluster.wording import counted, printable

if TYPE_CHECKING:
    from daskcluster.jobs.status import Status
    from daskcluster.pipeline.records import Summary

SHOWN_CLUSTERS = 20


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
    console.print(_cluster_table(summary))
    for note in summary["notes"]:
        say(note, "yellow")
    if drift := summary.get("drift"):
        say(drift["verdict"], "bold red" if drift["detected"] else None)
    written = ", ".join(sorted({name.split("/")[0] for name in summary["files"]}))
    rows, clusters = counted(summary["rows"], "row"), counted(summary["n_clusters"], "cluster")
    say(f"{rows} in {clusters}. In {redact(output)}: {written}")


def _cluster_table(summary: "Summary") -> Table:
    clusters = summary["clusters"]
    table = Table(box=box.SIMPLE_HEAD)
    for heading in ("cluster", "rows", "share"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("what sets it apart")
    if len(clusters) > SHOWN_CLUSTERS:
        table.caption = f"The largest {SHOWN_CLUSTERS} of {len(clusters):,} clusters"
        clusters = sorted(clusters, key=lambda cluster: -cluster["size"])[:SHOWN_CLUSTERS]
    for each in clusters:
        table.add_row(
            str(each["cluster"]), f"{each['size']:,}", f"{each['share']:.1%}", printable(each["traits"])
        )
    return table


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
