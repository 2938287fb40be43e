"""The tests' own PostgreSQL, and databases on it that are copied from a migrated one."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import psycopg

from treadle import Agent
from treadle.settings import Settings
from treadle.store.local import LocalPostgres
from treadle.testing import ScriptedModel

_TEMPLATE = "migrated"
_MEMORY = "/dev/shm"
_MEMORY_NEEDED = 4 * 2**30  # There is a server for each worker, and a container may have only 64 MB.

_owners = {}
"""The connection that creates and drops the databases of each server, by the server's URL."""


def _address(server, name):
    parts = urlsplit(server)
    return f"{parts.scheme}://{parts.netloc}/{name}?{parts.query}"


def _fastest_folder():
    """A folder in memory if there is a roomy one, or else None for the usual temporary one."""
    if os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free > _MEMORY_NEEDED:
        return _MEMORY
    return None


@contextlib.contextmanager
def _private_server(options):
    with tempfile.TemporaryDirectory(prefix="treadle-", dir=_fastest_folder()) as home:
        postgres = LocalPostgres(Path(home), **{"programs": Settings().home / "programs"} | options)
        try:
            yield postgres.start()
        finally:
            postgres.stop()


@contextlib.contextmanager
def server_with_template(**options):
    """The URL of a private server. It never waits for the disk, so a test that kills PostgreSQL starts its own."""
    with _private_server(options) as server:
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET fsync = off")
            connection.execute("ALTER SYSTEM SET full_page_writes = off")
            connection.execute("SELECT pg_reload_conf()")
            connection.execute(f"CREATE DATABASE {_TEMPLATE} ENCODING 'UTF8' TEMPLATE template0")
        with Agent([], model=ScriptedModel(), database=_address(server, _TEMPLATE)) as agent:
            agent.threads("anyone")  # migrates
        _pack_catalogs(_address(server, _TEMPLATE))
        with psycopg.connect(server, autocommit=True) as _owners[server]:
            yield server


def _pack_catalogs(database):
    """Leave less to copy, and less for each connection to read. Treadle's own tables stay as new ones are."""
    with psycopg.connect(database, autocommit=True) as connection:
        connection.execute("DELETE FROM pg_description")  # These are the comments on PostgreSQL's own functions.
        catalogs = connection.execute(
            "SELECT string_agg(oid::regclass::text, ', ') FROM pg_class WHERE relkind = 'r' AND NOT relisshared"
            " AND relnamespace IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)"
        ).fetchone()[0]
        connection.execute(f"VACUUM FULL {catalogs}")
    psycopg.connect(database).close()  # The first connection writes a cache of the catalogs, which is copied too.


@contextlib.contextmanager
def migrated_database(server):
    """The URL of a database that has Treadle's tables and no data. It is gone afterwards."""
    name = f"treadle_test_{uuid4().hex}"
    _owners[server].execute(f"CREATE DATABASE {name} TEMPLATE {_TEMPLATE} STRATEGY FILE_COPY")
    try:
        yield _address(server, name)
    finally:
        _owners[server].execute(f"DROP DATABASE {name} WITH (FORCE)")
