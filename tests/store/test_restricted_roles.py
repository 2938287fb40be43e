"""A database that is well, but restricts Treadle's role. None of these restrictions may look like an outage."""

import getpass

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from tests.helpers import eventually
from treadle import loops
from treadle.settings import Settings
from treadle.store import leases
from treadle.store.database import Database
from treadle.store.local import LocalPostgres
from treadle.testing import temporary_database

LOGIN = "app_login"
GROUP = "app_group"
SLOW = "SELECT pg_sleep(1)"


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    """A server of this file's own, on which the account that runs the tests may sign in as LOGIN."""
    postgres = LocalPostgres(tmp_path_factory.mktemp("roles"))
    url = postgres.start()
    with (postgres.status().data / "pg_ident.conf").open("a") as identities:
        identities.write(f'owner "{getpass.getuser()}" {LOGIN}\n')
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SELECT pg_reload_conf()")
        connection.execute(f"CREATE ROLE {GROUP}")
    yield url
    postgres.stop()


@pytest.fixture
def database(own_server):
    """The URL of a database on that server, with Treadle's tables."""
    with temporary_database(own_server) as url:
        migrating = Database(Settings(), url)
        loops.call(migrating.fetch("SELECT"))
        loops.call(migrating.close())
        yield url


@pytest.fixture
def restricted(proxy, sql):
    """A `Database`, not open yet, that signs in as a role whose group may use Treadle's tables."""
    sql(f"DROP ROLE IF EXISTS {LOGIN}; CREATE ROLE {LOGIN} LOGIN IN ROLE {GROUP}")
    sql(f"GRANT USAGE ON SCHEMA treadle TO {GROUP}; GRANT ALL ON ALL TABLES IN SCHEMA treadle TO {GROUP}")
    opened = Database(Settings(pool_size=1), make_conninfo(proxy.url, user=LOGIN))
    yield opened
    proxy.released.set()
    loops.call(opened.close())


def test_slow_work_goes_on_when_the_session_acts_as_its_group(impatient, restricted, sql):
    sql(f"ALTER ROLE {LOGIN} SET role = {GROUP}")

    loops.call(restricted.fetch(SLOW, outage_timeout=0))


def test_a_held_back_statement_never_runs_late_when_the_session_acts_as_its_group(impatient, proxy, restricted, sql):
    sql(f"ALTER ROLE {LOGIN} SET role = {GROUP}")
    sql(f"CREATE TABLE public.notes (text text); GRANT ALL ON public.notes TO {GROUP}")
    proxy.freeze_at = b"INSERT INTO public.notes"

    loops.call(restricted.fetch("INSERT INTO public.notes VALUES ('once')"))
    proxy.released.set()
    loops.call(restricted.fetch("SELECT pg_sleep(0.2)"))

    assert sql("TABLE notes") == [{"text": "once"}]


def test_slow_work_goes_on_when_the_role_may_not_see_sessions(impatient, restricted, sql):
    sql("REVOKE SELECT ON pg_stat_activity FROM PUBLIC")

    loops.call(restricted.fetch(SLOW, outage_timeout=0))


def test_slow_work_goes_on_when_there_is_no_connection_to_spare(impatient, restricted, sql):
    loops.call(restricted.fetch("SELECT"))
    sql(f"ALTER ROLE {LOGIN} CONNECTION LIMIT 1")

    loops.call(restricted.fetch(SLOW, outage_timeout=0))


def test_a_role_that_may_only_read_the_migrations_is_ready_and_begins_transactions(restricted, sql):
    sql(f"REVOKE INSERT, UPDATE, DELETE ON treadle.migrations FROM {GROUP}")

    connection = loops.call(restricted.begin())
    loops.call(connection.close())

    assert loops.call(restricted.check()) is None


def test_a_database_that_forbids_new_tables_is_ready(restricted, sql):
    sql("CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'No DDL today'; END $$")
    sql("CREATE EVENT TRIGGER no_tables ON ddl_command_start WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION refuse()")
    loops.call(restricted.fetch("SELECT"))

    reason = loops.call(restricted.check())

    sql("DROP FUNCTION refuse CASCADE")
    assert reason is None


def test_a_takeover_ends_a_stalled_transaction_when_the_session_acts_as_its_group(restricted, sql):
    sql(f"ALTER ROLE {LOGIN} SET role = {GROUP}")
    stalled = loops.call(restricted.begin())
    loops.call(stalled.execute("SELECT pg_advisory_xact_lock_shared(7)"))

    try:
        loops.call(leases.terminate_transactions(restricted, [7]))
        eventually(lambda: not sql("SELECT FROM pg_locks WHERE locktype = 'advisory' AND classid = 0 AND objid = 7"))
    finally:
        loops.call(stalled.close())
