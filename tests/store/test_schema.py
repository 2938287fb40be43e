"""A database has the same tables, however it came to be and whichever versions of the libraries are installed."""

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.store.postgres import PostgresStore
from psycopg.rows import dict_row

from tests.store.formats.record import read_dump
from treadle import Agent
from treadle.testing import temporary_database

CATALOGUE = """
SELECT concat_ws(' ', table_name, rank() OVER (PARTITION BY table_name ORDER BY ordinal_position), column_name,
    udt_name, is_nullable, column_default)
FROM information_schema.columns WHERE table_schema = 'treadle'
UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'treadle'
UNION ALL SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 'treadle'::regnamespace
UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'treadle'::regnamespace
UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
UNION ALL SELECT concat(enumtypid::regtype, enumsortorder, enumlabel) FROM pg_enum
UNION ALL SELECT 'saver ' || v FROM treadle.checkpoint_migrations
UNION ALL SELECT 'store ' || v FROM treadle.store_migrations
UNION ALL SELECT name FROM treadle.migrations
"""


def catalogue(url):
    with psycopg.connect(url) as connection:
        return {line for [line] in connection.execute(CATALOGUE)}


def from_the_release(connection):
    connection.execute(read_dump("1"))


def set_up_by_the_library(connection):
    connection.execute("CREATE SCHEMA treadle; SET search_path = treadle")
    PostgresSaver(connection).setup()
    PostgresStore(connection).setup()


def stopped_while_the_library_set_it_up(connection):
    connection.execute("CREATE SCHEMA treadle; SET search_path = treadle")
    saver = PostgresSaver(connection)
    saver.MIGRATIONS = saver.MIGRATIONS[:7]
    saver.setup()


@pytest.mark.parametrize("begin", [from_the_release, set_up_by_the_library, stopped_while_the_library_set_it_up])
def test_an_upgraded_database_is_the_same_as_a_fresh_one(server, database, begin):
    with temporary_database(server) as older:
        with psycopg.connect(older, autocommit=True, row_factory=dict_row) as connection:
            begin(connection)
        with Agent(database=older) as agent:
            agent.threads("ana")

        assert catalogue(older) == catalogue(database)


def test_a_function_that_steers_the_planner_turns_off_the_jit_compiler(sql):
    """The cost of a plan that it has ruled out would set off the compiler at every call."""
    steering = sql(
        "SELECT proname, 'jit=off' = ANY(proconfig) AS is_off FROM pg_proc"
        " WHERE pronamespace = 'treadle'::regnamespace AND proconfig::text LIKE %s",
        "%enable\\_%",
    )

    assert steering
    assert [function["proname"] for function in steering if not function["is_off"]] == []
