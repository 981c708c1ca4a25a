"""A query as an input. It runs once, in this process, and every pass reads the copy of its rows."""

import logging
import os
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from daskcluster.errors import InputError
from daskcluster.storage.folder import Folder

if TYPE_CHECKING:
    from daskcluster.tables.sources.databases.spool import Spool
    from daskcluster.tables.sources.formats import Opened

log = logging.getLogger("daskcluster")


@dataclass
class Query:
    kind: str
    address: str = field(repr=False)  # may hold a password
    sql: str = field(repr=False)
    name: str
    untyped: bool = False
    # A folder that workers on other machines reach too, and that its owner clears afterwards.
    shared: Folder | None = None

    @property
    def names(self) -> list[str]:
        return [self.name]

    def fingerprint(self) -> str:
        """Of the rows in any order, since without ORDER BY a database may choose another each time."""
        return self._spool.hashes.in_any_order

    @property
    def order(self) -> str:
        """Differs between two orders of the same rows, of which one's fit cannot go on with the other."""
        return self._spool.hashes.in_order

    def require_unchanged(self) -> None:
        """One statement sees one state of the database."""

    def open(self) -> "Opened":
        from daskcluster.engine.scheduling import active_scheduler

        spool, (_, client) = self._spool, active_scheduler()
        if client and self.shared:
            return spool.copied_to(self.shared)
        sees = client.run(os.path.isdir, spool.folder.path, on_error="ignore") if client else {}
        if blind := [address for address, found in sees.items() if not found]:
            raise InputError(
                f"The worker {blind[0]} cannot reach the query's rows, which are kept in {spool.folder}. Use "
                "run_job or the command, which pass them on through the output folder, or set TMPDIR to a "
                "folder that the workers share."
            )
        return spool.opened(spool.folder)

    def close(self) -> None:
        """Remove the copy now, and not only once nothing refers to it."""
        if "_spool" in vars(self):
            self._spool.remove()

    @cached_property
    def _spool(self) -> "Spool":
        from daskcluster.tables.sources.databases.spool import Spool

        log.info("Querying %s", self.name)
        return Spool(
            self.name, import_module(f"{__package__}.{self.kind}").run(self.address, self.sql, self.name)
        )
