"""The rows of a query. Each kind of database has a module whose `run` streams them."""

import os
import re
from typing import TYPE_CHECKING

from daskcluster.errors import InputError
from daskcluster.redaction import redact
from daskcluster.tables.sources.databases.query import Query
from daskcluster.wording import mention

if TYPE_CHECKING:
    from daskcluster.tables.sources.source import Request

# As SQLAlchemy spells them, whose choice of a driver, as in postgresql+psycopg, makes no difference here.
_URL = re.compile(r"(postgres|sqlite|duckdb)(?:ql)?(?:\+\w+)?://(.*)", re.DOTALL)
_SUFFIXES = (".db", ".ddb", ".duckdb", ".sqlite", ".sqlite3")


def recognize(request: "Request") -> Query | None:
    sql = request.options.query
    found = [_database_at(url) for url in request.inputs if sql or "://" in url or url.endswith(_SUFFIXES)]
    if not any(found) and not sql:
        return None
    if len(request.inputs) != 1 or not found[0]:
        raise InputError(
            f"{mention('query')} and a database go together, as the only input: postgresql://USER@HOST/NAME, "
            "sqlite:///FILE or duckdb:///FILE."
        )
    name = redact(request.inputs[0])
    if not sql:
        raise InputError(
            f"{name} is a database. Say which rows, as in {mention('query', 'SELECT * FROM t')}."
        )
    request.options.check("database", name)
    return Query(*found[0], sql, name)


def _database_at(url: str) -> tuple[str, str] | None:
    """The kind of database, and what its module calls the address."""
    if match := _URL.fullmatch(url):
        kind, address = match.groups()
        return kind, address if kind == "postgres" else os.path.expanduser(address.removeprefix("/"))
    try:
        with open(url, "rb") as file:
            start = file.read(16)
    except OSError:
        return None
    kind = "sqlite" if start == b"SQLite format 3\0" else "duckdb" if start[8:12] == b"DUCK" else None
    return (kind, url) if kind else None
