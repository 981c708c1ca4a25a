"""PostgreSQL, through ADBC, which turns its binary COPY into Arrow as it arrives."""

import os
import re
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.compute as pc

from daskcluster.errors import DaskClusterError, InputError, UnreachableError
from daskcluster.redaction import redact
from daskcluster.storage.paths import optional_library
from daskcluster.tables.sources.databases.spool import Stream, unread_type

_CONNECT_SECONDS = 30
_MOST_DECIMAL_DIGITS = 38
# Up to the last "@", as passwords are pasted unescaped; but host:5432/name?user=me@work has no password.
_PASSWORD = re.compile(r"^([^:/?]*:)(?!\d+/[^@]*\?[^@]*=)(.*)(?=@)", re.DOTALL)
_PASSWORD_PARAMETER = re.compile(r"([?&](?:ssl)?password=)([^&]*)")
# The SQLSTATEs, and for a connection that was not made the words, of failures that may pass.
_PASSING_STATES = ("08", "40", "53", "57P")
_PASSING = re.compile(
    r"refused|timeout expired|timed out|could not translate|unreachable|No route|No such file"
    r"|starting up|shutting down|too many|server closed|terminating connection|was lost|no connection"
)


def run(address: str, sql: str, name: str) -> Stream:
    dbapi = optional_library("adbc_driver_postgresql.dbapi", "postgres", name)
    try:
        with dbapi.connect(_uri(address)) as connection, connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION READ ONLY")
            # The driver puts the query in parentheses, of which a closing comment would hide the second.
            cursor.execute(sql.rstrip("; \t\r\n") + "\n")
            for batch in cursor.fetch_record_batch():
                yield pa.table(list(map(_column, batch.schema, batch.columns)), batch.schema.names)
    except DaskClusterError:
        raise
    except (dbapi.Error, OSError, pa.ArrowException) as error:
        message = redact(" ".join(str(error).split()))
        state = getattr(error, "sqlstate", None)
        passing = state.startswith(_PASSING_STATES) if state else _PASSING.search(message)
        raise (UnreachableError if passing else InputError)(f"Cannot query {name}: {message}") from None


def _uri(address: str) -> str:
    """With its password escaped: libpq would take pieces of it for a host or a name, and quote them."""
    for password in (_PASSWORD, _PASSWORD_PARAMETER):
        address = password.sub(lambda match: match[1] + quote(unquote(match[2]), safe=""), address)
    if "connect_timeout=" not in address and "PGCONNECT_TIMEOUT" not in os.environ:
        address += f"{'&' if '?' in address else '?'}connect_timeout={_CONNECT_SECONDS}"
    return f"postgresql://{address}"


def _column(field: pa.Field, values: pa.Array) -> pa.Array:
    """The driver leaves exact numbers as text, and types that Arrow lacks as PostgreSQL's own bytes."""
    kind = (field.metadata or {}).get(b"POSTGRESQL:type", b"").decode()
    if pa.types.is_list(field.type):
        items = _column(field.type.value_field.with_name(field.name), values.values)
        items = items.cast(pa.float64()) if pa.types.is_decimal(items.type) else items
        return pa.ListArray.from_arrays(values.offsets, items, mask=values.is_null())
    if kind == "numeric":
        return _exact(values.storage)
    # Money comes as a count of its smallest unit, whose size depends on the server's locale.
    if kind == "money" or isinstance(field.type, pa.OpaqueType):
        raise unread_type(field.name, kind)
    if kind == "uuid":
        return pa.array([cell and str(cell) for cell in values.to_pylist()], pa.string())
    return values.storage if isinstance(values, pa.ExtensionArray) else values


def _exact(text: pa.Array) -> pa.Array:
    """As decimals wide enough for every digit, if Arrow has such."""
    digits = pc.extract_regex(text, r"^-?(?P<whole>\d+)\.?(?P<fraction>\d*)$")
    whole, scale = (pc.max(pc.utf8_length(part)).as_py() or 0 for part in digits.flatten())
    if digits.null_count > text.null_count or whole + scale > _MOST_DECIMAL_DIGITS:
        return text.cast(pa.float64())  # with NaN or infinity among them
    return text.cast(pa.decimal128(max(1, whole + scale), scale))
