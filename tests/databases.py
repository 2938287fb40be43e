"""The tests' own PostgreSQL, and databases on it that are copied from a migrated one."""

import contextlib
from urllib.parse import urlsplit
from uuid import uuid4

import psycopg

from treadle import Agent
from treadle.testing import ScriptedModel, temporary_database

_TEMPLATE = "migrated"


def _address(server, name):
    parts = urlsplit(server)
    return f"{parts.scheme}://{parts.netloc}/{name}?{parts.query}"


@contextlib.contextmanager
def server_with_template():
    """The URL of a private server. It never waits for the disk, so a test that kills PostgreSQL starts its own."""
    with temporary_database() as server:
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET fsync = off")
            connection.execute("ALTER SYSTEM SET full_page_writes = off")
            connection.execute("SELECT pg_reload_conf()")
            connection.execute(f"CREATE DATABASE {_TEMPLATE} ENCODING 'UTF8' TEMPLATE template0")
        with Agent([], model=ScriptedModel(), database=_address(server, _TEMPLATE)) as agent:
            agent.threads("anyone")  # migrates
        yield server


@contextlib.contextmanager
def migrated_database(server):
    """The URL of a database that has Treadle's tables and no data. It is gone afterwards."""
    name = f"treadle_test_{uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {_TEMPLATE}")
    try:
        yield _address(server, name)
    finally:
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
