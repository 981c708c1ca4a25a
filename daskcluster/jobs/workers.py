"""Worker processes on this machine, for the length of one job."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster

from daskcluster.errors import DaskClusterError
from daskcluster.jobs import allocator

log = logging.getLogger("daskcluster")


@contextmanager
def local_cluster(workers: int, memory_limit: str | None) -> Iterator[LocalCluster]:
    """Workers that share this machine's cores, and that no other machine can reach."""
    log.info("Starting %d worker processes", workers)
    try:
        with _sheltered_from_ctrl_c():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=max(1, CPU_COUNT // workers),
                memory_limit=memory_limit or "auto",
                # The HTTP servers do not follow `host`, and would listen on every interface.
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                silence_logs=logging.ERROR,
                preload=[*dask.config.get("distributed.worker.preload"), allocator.__name__],
            )
    except RuntimeError as error:
        raise DaskClusterError(f"The worker processes did not start: {error.__cause__ or error}") from error
    try:
        yield cluster
    finally:
        # Nothing on the workers is worth a graceful retirement, which would wait for running tasks.
        for nanny in cluster.workers.values():
            with suppress(OSError):
                cluster.sync(nanny.close, timeout=0.5)
        cluster.close()


@contextmanager
def _sheltered_from_ctrl_c() -> Iterator[None]:
    """A terminal sends Ctrl-C to the workers too, and each would print a traceback and be restarted.

    Threads and processes inherit a blocked signal, so the job alone gets it, and closes them in order.
    """
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # its start would unblock the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
