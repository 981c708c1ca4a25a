"""Where a job's tasks run: on this process's threads, on worker processes that we start, or on a cluster."""

import logging
import os
import sys
import time
from collections.abc import Awaitable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, cast

import dask
import dask.threaded
from dask.base import named_schedulers

from daskcluster import __version__
from daskcluster.engine.scheduling import running_on
from daskcluster.errors import InputError, UnreachableError
from daskcluster.jobs.job import RunOptions
from daskcluster.redaction import redact
from daskcluster.storage.folder import Folder
from daskcluster.wording import mention

if TYPE_CHECKING:
    from distributed import Client, Future

# A scheduler that is silent for this many seconds counts as lost.
ANSWER_TIMEOUT = 30
_CLIENT_LOGS = ("distributed.batched", "distributed.client", "distributed.core", "tornado.application")

log = logging.getLogger("daskcluster")


class Threads:
    """This process's threads, which cannot be lost."""

    def active(self) -> AbstractContextManager[None]:
        return running_on(dask.threaded.get)

    def check(self) -> None:
        pass

    def require_access(self, output: Folder) -> None:
        pass

    def describe(self) -> dict[str, Any]:
        return {"scheduler": "threads"}


class RemoteScheduler:
    """A distributed cluster, found fit for our tasks."""

    def __init__(self, client: "Client", worker_timeout: float) -> None:
        self.client = client
        self.address = client.scheduler.address
        self._worker_timeout = worker_timeout
        self._workers_seen = time.monotonic()
        self._workers = 0
        self._wake_up: Future | None = None

    def wait_for_workers(self) -> None:
        self.check()
        self._require_our_versions()
        if self._workers:
            return
        log.info("Waiting for a worker to join %s", self.address)
        # An adaptive cluster starts a worker only for a task, and keeps one while it holds the result.
        self._wake_up = self.client.submit(int, pure=False)
        while not self._workers:
            time.sleep(0.2)
            self.check()
        self._require_our_versions()

    def close(self) -> None:
        if self._wake_up is not None:
            self._wake_up.release()

    def active(self) -> AbstractContextManager[None]:
        """A context in which the calling thread's Dask work goes to this cluster."""
        return running_on(self.client.get)

    def check(self) -> None:
        """Raise if the scheduler is lost, or has had no workers for too long."""
        threads = None
        if self.client.status == "running":
            with suppress(OSError):
                threads = self.client.nthreads(callback_timeout=ANSWER_TIMEOUT)
        if threads is None:
            raise UnreachableError(
                f"Lost the scheduler at {self.address}. When it is back, run the same command to resume."
            )
        self._workers = len(threads)
        if threads:
            self._workers_seen = time.monotonic()
        elif time.monotonic() - self._workers_seen >= self._worker_timeout:
            raise UnreachableError(
                f"The cluster at {self.address} has had no workers for {self._worker_timeout:g} seconds. "
                f"Start some with `dask worker {self.address}`, or raise {mention('worker_timeout')}."
            )

    def _require_our_versions(self) -> None:
        """Tasks travel by name, so the scheduler and every worker need this very version."""

        # Nested, so that it travels by value to where daskcluster may be missing.
        def installed() -> str | None:
            try:
                import daskcluster
            except ImportError:
                return None
            return getattr(daskcluster, "__version__", None)

        addresses = self._require_our_python()
        scheduler = self.client.run_on_scheduler(installed, callback_timeout=ANSWER_TIMEOUT)
        workers = self.client.run(
            installed, workers=addresses, on_error="ignore", callback_timeout=ANSWER_TIMEOUT
        )
        for where, version in _by_place(scheduler, workers).items():
            if version != __version__:
                has = f"has daskcluster {version}" if version else "does not have daskcluster"
                raise InputError(
                    f"The {where} of the cluster at {self.address} {has}. Install daskcluster "
                    f"{__version__} on the scheduler and on every worker, and restart them."
                )

    def _require_our_python(self) -> list[str]:
        """The addresses of the workers that were asked.

        Another Python's bytecode crashes a process, so this comes first, by a request that carries no code.
        """

        async def ask() -> Any:  # only for the timeout, which `get_versions` lacks
            return await cast(Awaitable[Any], self.client.get_versions())

        versions = self.client.sync(ask, callback_timeout=ANSWER_TIMEOUT)
        ours = _python_of(versions["client"])
        for where, theirs in _by_place(versions["scheduler"], versions["workers"]).items():
            if _python_of(theirs) != ours:
                raise InputError(
                    f"The {where} of the cluster at {self.address} runs Python {_python_of(theirs)}, and "
                    f"this process Python {ours}. Use the same one here, on the scheduler and on the workers."
                )
        return list(versions["workers"])

    def require_access(self, output: Folder) -> None:
        """The workers write the labels, and on a disk of their own would do so without any error."""
        if output.is_local:
            sees = self.client.run(
                os.path.isdir, output.path, on_error="ignore", callback_timeout=ANSWER_TIMEOUT
            )
            if blind := [address for address, found in sees.items() if not found]:
                raise InputError(
                    f"The worker {blind[0]} cannot reach the output, as it has no folder {output}. Write to "
                    "storage that this machine and all workers share, such as an s3:// URL."
                )

    def describe(self) -> dict[str, Any]:
        return {"scheduler": self.address, "workers": self._workers}


@contextmanager
def connect(job: RunOptions, client: "Client | None" = None) -> Iterator[Threads | RemoteScheduler]:
    """The first of: the given client, the job's workers or scheduler, the current client, Dask's configured
    scheduler, and threads. Whatever this opens, it closes."""
    if client is None and not job.workers and not job.scheduler:
        client = _current_client()
    address = job.scheduler or dask.config.get("scheduler-address", None)
    if client is None and not job.workers and not address:
        yield Threads()
        return
    with ExitStack() as stack:
        if client is None:
            if job.workers:
                from daskcluster.jobs.workers import local_cluster

                address = stack.enter_context(local_cluster(job.workers, job.memory_limit)).scheduler_address
            client = stack.enter_context(open_client(address))
        cluster = RemoteScheduler(client, job.worker_timeout)
        stack.callback(cluster.close)
        cluster.wait_for_workers()
        if client.run_on_scheduler(_has_dashboard, callback_timeout=ANSWER_TIMEOUT):
            log.info("Dashboard: %s", client.dashboard_link, extra={"notice": True})
        yield cluster


@contextmanager
def open_client(address: str, **options: Any) -> Iterator["Client"]:
    """A client of our own, with TLS and timeouts as Dask's configuration has them."""
    import ssl

    from distributed import Client

    log.info("Connecting to %s", redact(address))
    try:
        client = Client(address, set_as_default=False, **options)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = error.__cause__ or error
        # A certificate that is refused or cannot be read is no better at the next try.
        wrong = (ssl.SSLCertVerificationError, FileNotFoundError, PermissionError)
        if isinstance(error, OSError) and not isinstance(cause, wrong):
            raise UnreachableError(
                f"No scheduler answers at {address} ({cause}). Check the address, and for a tls:// cluster "
                "Dask's distributed.comm.tls settings."
            ) from None
        raise InputError(
            f"Cannot connect to the scheduler {address} ({cause}). Give an address such as tcp://host:8786; "
            "tls:// also needs certificates, in Dask's distributed.comm.tls settings."
        ) from None
    with _connection_errors_unlogged(client):
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close(timeout=2)


@contextmanager
def _connection_errors_unlogged(client: "Client") -> Iterator[None]:
    """Dask logs a traceback wherever it meets a broken connection. Our error says it in one line."""

    def is_about_something_else(record: logging.LogRecord) -> bool:
        return client.status == "running" and not (
            record.exc_info and isinstance(record.exc_info[1], OSError)
        )

    with ExitStack() as stack:
        for logger in map(logging.getLogger, _CLIENT_LOGS):
            logger.addFilter(is_about_something_else)
            stack.callback(logger.removeFilter, is_about_something_else)
        yield


def _current_client() -> "Client | None":
    """As in Dask, a local scheduler in its settings overrides a client."""
    if "distributed" in sys.modules and dask.config.get("scheduler", None) not in list(named_schedulers):
        with suppress(ValueError):
            return sys.modules["distributed"].Client.current()
    return None


def _by_place(scheduler: Any, workers: dict[str, Any]) -> dict[str, Any]:
    return {"scheduler": scheduler} | {f"worker {address}": answer for address, answer in workers.items()}


def _python_of(versions: dict[str, Any]) -> str:
    """As in "3.12": bytecode is the same within such a series."""
    return ".".join(versions["host"]["python"].split(".")[:2])


def _has_dashboard(dask_scheduler: Any) -> bool:
    """Every scheduler has a link, but without bokeh there is no page behind it."""
    return bool(dask_scheduler.http_application.applications)
