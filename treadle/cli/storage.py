"""The configured database: opening it for one command, and naming it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, urlencode

from psycopg.conninfo import conninfo_to_dict

from treadle import loops
from treadle.cli import logs
from treadle.settings import Settings
from treadle.store.connection import connect, conninfo, without_driver
from treadle.store.database import Database


@contextmanager
def open_database(settings: Settings | None = None) -> Iterator[Database]:
    """Use it through `loops.call`, as in `loops.call(users.everyone(database))`."""
    settings = settings or Settings()
    database = Database(settings)
    with logs.in_file(settings):
        try:
            yield database
        finally:
            loops.call(database.close())


async def server_version(url: str) -> int:
    """The major version. Unlike `open_database`, this migrates nothing."""
    async with await connect(conninfo(url)) as connection:
        return connection.info.server_version // 10_000


def public_url(url: str) -> str:
    """`url` without its password. It is built again from libpq's reading, since a password has many spellings."""
    conninfo(url)  # refuses a URL whose password has spilled into other parts
    read = conninfo_to_dict(without_driver(url))
    parts = {name: str(value) for name, value in read.items() if not re.search("password|secret|^scram", name)}
    user = quote(parts.pop("user"), safe="") + "@" if "user" in parts else ""
    host = parts.pop("host") if re.fullmatch(r"[\w.-]+", parts.get("host", "")) else ""
    port = ":" + parts.pop("port") if host and "port" in parts else ""
    name = quote(parts.pop("dbname", ""), safe="")
    return f"postgresql://{user}{host}{port}/{name}?{urlencode(parts, safe='/', quote_via=quote)}".rstrip("?")
