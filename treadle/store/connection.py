"""One connection to PostgreSQL, and errors about it that never show a password."""

import re
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import DictRow, dict_row

from treadle.errors import ConfigurationError, DatabaseError

Connection = psycopg.AsyncConnection[DictRow]
C = TypeVar("C", bound=Connection)

OPTIONS: dict[str, Any] = {"autocommit": True, "row_factory": dict_row}

# Without these, a server that vanishes from the network hangs its clients for many minutes.
_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
    "fallback_application_name": "treadle",
    "client_encoding": "UTF8",
}


class UnreachableError(DatabaseError):
    """No connection could be made."""


def without_driver(url: str) -> str:
    """Remove the driver from SQLAlchemy's `postgresql+driver://`, which libpq cannot read."""
    return re.sub(r"^(postgres(?:ql)?)\+\w+://", r"\1://", url.strip())


def conninfo(url: str) -> str:
    """Validate `url`, and return it as a connection string with Treadle's defaults."""
    try:
        parts = conninfo_to_dict(without_driver(url))
    except psycopg.Error:
        parts = {}
    # An unescaped @ or / in a password spills it into other parts, which errors would print.
    host_has_at = "@" in str(parts.get("host", ""))[1:]  # A leading @ names an abstract socket.
    dbname_has_at = "@" in str(parts.get("dbname", ""))
    port_has_text = re.search(r"[^\d,]", str(parts.get("port", "")))
    if not parts or host_has_at or dbname_has_at or port_has_text:
        raise ConfigurationError(
            "The database URL is not valid. Write TREADLE_DATABASE_URL as "
            "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode any @ / : % in the password."
        )
    return make_conninfo("", **(_DEFAULTS | parts))


async def use_schema(connection: psycopg.AsyncConnection[Any]) -> None:
    """Set the search path. LangGraph's SQL names no schema, so this keeps its tables apart from the application's."""
    await connection.execute("SET search_path = treadle")


async def connect(info: str, kind: type[C]) -> C:
    """Open a connection outside the pool, with the role's own search path."""
    try:
        return await kind.connect(info, **OPTIONS)
    except psycopg.Error as error:
        cause = str(error).splitlines()[0].removeprefix("connection failed: ")
        raise UnreachableError(
            f"Cannot connect to PostgreSQL: {cause}. Check that it is running, and check TREADLE_DATABASE_URL."
        ) from None
