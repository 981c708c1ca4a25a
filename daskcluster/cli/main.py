"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import gc
import io
import os
import signal
import sys
import traceback
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn, get_args

import click

from daskcluster import __version__
from daskcluster.cli.options import Command, settings
from daskcluster.errors import DaskClusterError
from daskcluster.jobs.job import OPTIONS, PREDICTING
from daskcluster.pipeline.recipe import cluster_names
from daskcluster.redaction import redact
from daskcluster.sql.dialects import Dialect
from daskcluster.wording import printable

if TYPE_CHECKING:
    from daskcluster.jobs.job import Job


class Interrupted(BaseException):
    """A signal asks the process to end. Not a KeyboardInterrupt, which click would take for its own."""


class _Commands(click.Group):
    command_class = Command

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except DaskClusterError as error:
            from_file = context.invoked_subcommand in ("run", "submit")
            error.spelling = "job file" if from_file else "command line"
            failure = click.ClickException(redact(str(error)))
            failure.exit_code = error.exit_code  # type: ignore[misc]
            raise failure from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="daskcluster")
def commands() -> None:
    """Cluster the rows of your files, on this machine or on a Dask cluster.

    \b
    Examples:
      daskcluster example people.csv
      daskcluster fit people.csv -k 3 -o sizes
      daskcluster predict sizes new-people.csv -o labelled

    Exit codes: 0 done; 2 wrong input or settings; 3 drift; 75 cluster or storage unreachable, worth a retry;
    1 anything else.
    """


@commands.command()
@click.argument("input", nargs=-1, required=True)
@settings(OPTIONS)
def fit(**given: Any) -> None:
    """Cluster files, and write labels, a model and a report.

    INPUT is any number of files, folders, globs or URLs: Parquet, CSV, JSON Lines, Excel, Arrow, SPSS, Stata,
    .npy, .npz or Zarr. It may also be a Delta or Iceberg table, a database with --query, or a cube with
    --dim.

    \b
    Examples:
      daskcluster fit customers.csv -o segments
      daskcluster fit customers.csv -k 5 --exclude signup_year -o segments --overwrite
      daskcluster fit tickets.parquet --text body -k 20 -o topics
      daskcluster fit today.csv --previous segments -o segments-today
      daskcluster fit 's3://shop/events/*.parquet' -k 40 -o s3://shop/kinds --scheduler tcp://dask:8786
    """
    _run(_load(given), None)


@commands.command()
@click.argument("model", metavar="RESULT")
@click.argument("input", nargs=-1, required=True)
@settings(PREDICTING)
def predict(**given: Any) -> None:
    """Label new rows with the model in a RESULT folder, and report drift.

    \b
    Example:
      daskcluster predict segments new-customers.csv -o labelled
    """
    _run(_load(given), None)


@commands.command()
@click.argument("result")
@click.argument("names", metavar="ID=NAME...", nargs=-1, required=True)
def name(result: str, names: tuple[str, ...]) -> None:
    """Name the clusters of a finished RESULT, with no refit. ID= removes a name.

    \b
    Example:
      daskcluster name segments 0=Champions "1=At risk"
    """
    from daskcluster.cli import display
    from daskcluster.jobs.naming import name_clusters

    try:
        given = dict(cluster_names(names))
    except ValueError as expected:
        raise click.BadParameter(f"give {expected}.") from None
    display.show_clusters(name_clusters(result, given))


@commands.command()
@click.argument("result")
@click.option("--table", required=True, metavar="NAME", help="The table or view whose rows to label.")
@click.option("--dialect", required=True, type=click.Choice(get_args(Dialect), case_sensitive=False))
def sql(result: str, table: str, dialect: Dialect) -> None:
    """Print the model of a RESULT as one SELECT, which adds cluster and distance to a table's rows.

    \b
    Example:
      daskcluster sql segments --table customers --dialect postgres
    """
    from daskcluster.jobs.failures import explained
    from daskcluster.jobs.output import Output

    with explained():
        query = Output(result).model().to_sql(table, dialect)
    # Names in the query must stay exact in a file or a pipe, but must not steer a terminal.
    shown = "\n".join(map(printable, query.split("\n"))) if sys.stdout.isatty() else query
    click.echo(shown.encode())


_job_file = click.argument("job_file", metavar="JOB.yaml")
_date = click.option("--date", metavar="YYYY-MM-DD", help="What {date} stands for. Default: today.")


@commands.command()
@_job_file
@settings(["overwrite", "fail_on_drift", "scheduler", "workers", "memory_limit", "worker_timeout"])
@_date
def run(job_file: str, date: str | None, **overrides: Any) -> None:
    """Run a job file. Running it again resumes it, or does nothing.

    A job file is YAML. Its keys are `input` and the options of `fit`, with underscores; with a `model` key
    it predicts. Options given here override the file's.

    \b
    Example:
      daskcluster run nightly.yaml --date 2027-01-02
    """
    _run(_load(job_file, overrides), date)


@commands.command()
@_job_file
@settings(["overwrite", "fail_on_drift", "scheduler", "worker_timeout"])
@_date
def submit(job_file: str, date: str | None, **overrides: Any) -> None:
    """Start a job file on a cluster, and return.

    The workers must have this version of daskcluster, and reach the input and output by the same paths.

    \b
    Example:
      daskcluster submit nightly.yaml --scheduler tls://dask:8786
    """
    import shlex

    from daskcluster.cli import display
    from daskcluster.jobs import submit
    from daskcluster.jobs.job_file import DATE, parse_date
    from daskcluster.jobs.run import raise_on_drift

    job, date = _load(job_file, overrides), parse_date(date)
    with display.progress():
        summary = submit.submit(job, date)
    output = shlex.quote(printable(redact(job.output.replace(DATE, date))))
    if summary:
        click.echo(f"{output} already holds this result; nothing to do.")
        raise_on_drift(summary)
    else:
        click.echo(f"Started. Follow it with: daskcluster status {output} --wait")


@commands.command()
@click.argument("out")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--wait", is_flag=True, help="Wait for the job to end, and exit with its exit code.")
def status(out: str, as_json: bool, wait: bool) -> None:
    """Tell whether the job that writes to OUT is running, done, failed, cancelled or dead.

    \b
    Example:
      daskcluster status s3://shop/segments/2027-01-02 --wait
    """
    from daskcluster.cli import display
    from daskcluster.jobs.failures import explained
    from daskcluster.jobs.output import Output
    from daskcluster.jobs.status import read_status, wait_for_end

    with explained(), display.progress():
        found = wait_for_end(Output(out)) if wait else read_status(Output(out))
    display.show_status(found, as_json)
    if wait:
        sys.exit(found.exit_code)


@commands.command()
@click.argument("out")
def cancel(out: str) -> None:
    """Stop the job that writes to OUT. Its checkpoint stays, so running it again resumes it."""
    from daskcluster.cli import display
    from daskcluster.jobs import status
    from daskcluster.jobs.failures import explained
    from daskcluster.jobs.output import Output

    with explained():
        display.show_status(status.cancel(Output(out)), as_json=False)


@commands.command()
@click.argument("file")
@click.option("--rows", type=click.IntRange(3, 10_000_000), default=600, show_default=True, metavar="N")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, metavar="N")
def example(file: str, rows: int, seed: int) -> None:
    """Write a CSV of made-up heights and weights, to cluster into T-shirt sizes."""
    from daskcluster.cli.example import write_example

    write_example(file, rows, seed)
    click.echo(f"Wrote {rows:,} people to {printable(file)}")


def _load(source: str | dict[str, Any], overrides: dict[str, Any] | None = None) -> "Job":
    from daskcluster.jobs.job_file import load_job

    return load_job(source, "job file" if isinstance(source, str) else "command line", overrides)


def _run(job: "Job", date: str | None) -> None:
    from daskcluster.cli import display
    from daskcluster.jobs.job_file import DATE, parse_date

    date = parse_date(date)
    with display.progress():
        from daskcluster.jobs.run import produce, raise_on_drift

        summary = produce(job, date)
    display.show_result(summary, job.output.replace(DATE, date))
    raise_on_drift(summary)


def main() -> NoReturn:
    """The `daskcluster` program: the commands, and what only the owner of the process may do."""

    def interrupt(number: int, _: FrameType | None) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one does not wait for the clean-up
        raise Interrupted(number)

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a column's name must not fail a job that is done
    # Imports make many objects and little garbage, and a small run is mostly imports.
    gc.set_threshold(100_000)
    # Idle OpenBLAS threads spin for a tenth of a second by default, on the cores that our own threads need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    try:
        commands.main(prog_name="daskcluster")
    except Interrupted as interruption:
        click.echo("Stopped. The same command goes on from here.", err=True)
        # An orderly exit would wait for the tasks that are running on threads.
        os._exit(128 + interruption.args[0])
    except Exception:
        sys.exit("\n".join(map(printable, redact(traceback.format_exc()).split("\n"))))
    finally:
        gc.freeze()  # spares the last collection, of everything that was imported
