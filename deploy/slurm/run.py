"""Run a daskcluster job on workers that SLURM starts: python run.py JOB.yaml --workers 4

This process holds the scheduler, so start it on a node that the compute nodes can reach, with sbatch
if you like. The size of a worker and its queue come from Dask's configuration; see jobqueue.yaml.
"""

import sys
from contextlib import suppress

import click
from dask_jobqueue import SLURMCluster

from daskcluster import run_job
from daskcluster.errors import DaskClusterError

# Dask's status pages have no login, and would listen on every interface.
STATUS_PAGES = "127.0.0.1:0"


@click.command(help=__doc__)
@click.argument("job", type=click.Path(exists=True, dir_okay=False))
@click.option("--date", help="The value of {date} in the job file.")
@click.option("--workers", type=click.IntRange(min=1), default=4, show_default=True, help="SLURM jobs.")
def main(job: str, date: str | None, workers: int) -> None:
    with (
        SLURMCluster(
            processes=1,  # the kernels release the GIL, so threads use all of a job's cores
            security=True,  # mutual TLS with a throwaway key: other people's jobs share the network
            scheduler_options={"dashboard_address": STATUS_PAGES},
            worker_extra_args=["--dashboard-address", STATUS_PAGES],
        ) as cluster,
        cluster.get_client() as client,
    ):
        # Unlike scale(), this replaces a worker that reaches its time limit or is preempted.
        cluster.adapt(minimum=workers, maximum=workers)
        click.echo("Waiting for SLURM to start a worker.", err=True)
        client.wait_for_workers(1)
        # A fit divides its rows among the workers that it finds, but a full queue must not hold it up.
        with suppress(TimeoutError):
            client.wait_for_workers(workers, timeout=120)
        try:
            summary = run_job(job, date=date, client=client)
        except DaskClusterError as error:
            click.echo(error, err=True)
            sys.exit(error.exit_code)
    click.echo(f"Labelled {summary['rows']:,} rows.")


if __name__ == "__main__":
    main()
