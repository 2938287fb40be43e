"""Opening the configured database for one command, and describing it without its password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, urlencode

from psycopg import AsyncConnection
from psycopg.conninfo import conninfo_to_dict

from treadle import loops
from treadle.cli import logs
from treadle.settings import Settings
from treadle.store.connection import connect, conninfo, without_driver
from treadle.store.database import Database


@contextmanager
def open_database(settings: Settings | None = None) -> Iterator[Database]:
    """Open the database, and close it afterwards.

    Its operations are async, so run them with `loops.call`, as in `loops.call(users.everyone(database))`.
    """
    settings = settings or Settings()
    database = Database(settings)
    with logs.in_file(settings):
        try:
            yield database
        finally:
            loops.call(database.close())


async def server_version(url: str) -> int:
    """Return the server's major version. Unlike `open_database`, this migrates nothing."""
    async with await connect(conninfo(url), AsyncConnection) as connection:
        return connection.info.server_version // 10_000


def public_url(url: str) -> str:
    """Return `url` without its password.

    The URL is rebuilt from the parameters that libpq reads in it, since a password can be written in many ways.
    """
    conninfo(url)  # This refuses a URL whose password has spilled into its other parts.
    parameters = {}
    for name, value in conninfo_to_dict(without_driver(url)).items():
        if not re.search("password|secret|^scram", name):
            parameters[name] = str(value)

    public = "postgresql://"
    if "user" in parameters:
        public += quote(parameters.pop("user"), safe="") + "@"
    # Any other kind of host, such as a socket's folder, stays in the query string together with its port.
    if re.fullmatch(r"[\w.-]+", parameters.get("host", "")):
        public += parameters.pop("host")
        if "port" in parameters:
            public += ":" + parameters.pop("port")
    public += "/" + quote(parameters.pop("dbname", ""), safe="")
    if parameters:
        public += "?" + urlencode(parameters, safe="/", quote_via=quote)
    return public
