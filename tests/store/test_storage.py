"""The database: migrations, restarts, bad addresses and growth."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg
import pytest

from tests.helpers import ANA, eventually, said
from tests.processes import Forked, run
from tests.standin import calls, script
from treadle import Agent, tool
from treadle.errors import ConfigurationError, DatabaseError
from treadle.store import migrate
from treadle.store.local import LocalPostgres
from treadle.testing import ScriptedModel


@pytest.mark.unmigrated
def test_processes_that_start_together_on_an_empty_database_all_start(database, sql):
    program = "import sys, treadle; a = treadle.Agent(); print(flush=True); input(); a.thread(user='u').call('x')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [Forked([sys.executable, "-c", program], **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda process: process.communicate("\n"), processes))

    assert [process.returncode for process in processes] == [0, 0, 0]
    assert len(sql("SELECT * FROM treadle.threads")) == 3


@pytest.mark.unmigrated
def test_an_applications_database_can_host_it(make_agent, sql):
    for table in ("store", "checkpoints", "threads", "migrations"):
        sql(f"CREATE TABLE {table} AS SELECT 'theirs' AS owner")

    make_agent().thread(user="ana").call("set_preference", {"key": "a", "value": "b"})

    assert len(sql("SELECT FROM pg_tables WHERE schemaname = 'public'")) == 4
    assert sql("SELECT * FROM store UNION SELECT * FROM checkpoints") == [{"owner": "theirs"}]


@pytest.mark.unmigrated
def test_a_role_that_owns_only_the_schema_is_enough(database, sql):
    role = "app_" + urlsplit(database).path[-12:]
    sql(f"CREATE ROLE {role}")
    with Agent(database=f"{database}&options=-c%20role%3D{role}") as agent:
        with pytest.raises(DatabaseError, match="CREATE SCHEMA treadle AUTHORIZATION"):
            agent.threads("ana")
        sql(f"CREATE SCHEMA treadle AUTHORIZATION {role}")
        assert agent.thread(user="ana").call("calculate", {"expression": "1"}).text == "1"


def test_a_migration_gives_way_to_a_long_reader_and_outlives_a_deadlock(make_agent, database, sql, monkeypatch):
    sql("CREATE SEQUENCE public.tries")
    script = """
        LOCK threads; LOCK ledger;
        DO $$ BEGIN IF nextval('public.tries') = 1 THEN RAISE deadlock_detected; END IF; END $$
    """
    scripts = migrate.read_scripts() | {"9999_next": script}
    monkeypatch.setattr(migrate, "read_scripts", lambda: scripts)
    monkeypatch.setattr(migrate, "_TABLE_WAIT_SECONDS", 0.05)
    agent = make_agent()

    with ThreadPoolExecutor(1) as pool, psycopg.connect(database) as backup:
        backup.execute("SELECT FROM treadle.ledger")
        starting = pool.submit(agent.threads, "ana")
        eventually(lambda: sql("SELECT FROM pg_locks WHERE relation = 'treadle.ledger'::regclass AND NOT granted"))
        sql("SET lock_timeout = '20s'; UPDATE treadle.threads SET lease_until = now()")

    assert (starting.result(), agent.host.database.migrated) == ([], ["9999_next"])


@pytest.mark.unmigrated
def test_a_database_from_a_newer_release_is_refused(make_agent, sql):
    make_agent().threads("ana")
    sql("INSERT INTO treadle.migrations VALUES ('9999_future')")

    with pytest.raises(DatabaseError, match="Upgrade Treadle"):
        make_agent().threads("ana")


@pytest.mark.parametrize(
    ("url", "error"),
    [
        ("postgresql://app:hunter2@/db?host=/no/such/folder", DatabaseError),
        ("postgresql+asyncpg://app:hunter2@/db?host=/no/such/folder", DatabaseError),
        ("mysql://app:hunter2@localhost/db", ConfigurationError),
        ("postgresql://app:a@hunter2@localhost/db", ConfigurationError),
        ("postgresql://app:hunter2/x@localhost/db", ConfigurationError),
        ("postgresql://app:12/hunter2@localhost/db", ConfigurationError),
        ("postgresql://app:%hunter2@localhost/db", ConfigurationError),
    ],
)
def test_a_bad_address_names_the_setting_and_not_the_password(url, error):
    with pytest.raises(error, match="TREADLE_DATABASE_URL") as raised:
        Agent(database=url).threads("ana")

    assert "hunter2" not in str(raised.value)


def test_a_turn_rides_out_a_restart_of_postgresql(standin, with_data, tmp_path):
    server, runs = with_data(LocalPostgres(tmp_path / "other")), []

    @tool(effect=True)
    def restart() -> str:
        """Restart the database."""
        runs.append(server.stop())
        threading.Timer(1, server.start).start()
        return "restarted"

    try:
        with Agent([restart], database=server.start()) as agent:
            thread = agent.thread(user="ana")
            turn = thread.run(script(calls(("restart", {}))))
            assert [message.text for message in thread.messages()][2:] == ["restarted", "done"]
    finally:
        server.stop()
    assert (runs, turn.text) == ([True], "done")


def test_the_private_server_starts_on_first_use_and_again_if_it_stops(tmp_path):
    server = LocalPostgres(tmp_path / "home")
    try:
        with Agent() as agent:
            agent.thread(user="ana").call("set_preference", {"key": "city", "value": "杭州"})
            assert server.stop()
            assert agent.thread(user="ana").call("get_preference", {"key": "city"}).text == "杭州"
    finally:
        server.stop()


def test_storage_grows_in_line_with_a_threads_length(make_agent, sql):
    graph = make_agent(model=ScriptedModel(["答" * 300] * 120)).graph
    config = {"configurable": {"thread_id": "t"}}
    stored = """SELECT (SELECT sum(length(blob)) FROM treadle.checkpoint_blobs)
        + (SELECT sum(length(blob)) FROM treadle.checkpoint_writes) AS bytes"""
    sizes = []
    for _ in range(2):
        for _ in range(60):
            graph.invoke(said("问" * 100), config, context=ANA)
            config = graph.get_state(config | {"configurable": {"thread_id": "t"}}).config  # as clients do
        sizes.append(sql(stored)[0]["bytes"])

    assert sizes[1] / sizes[0] < 2.05


FORKING = """
import os, treadle
agent = treadle.Agent()
agent.thread(user="parent").run("Hi")
child = os.fork()
texts = {agent.thread(user=f"user-{child}").run("Hi").text for _ in range(10)}
if child:
    print(texts, os.waitpid(child, 0)[1])
else:
    os._exit(texts != {"done"})
"""


def test_an_agent_works_on_both_sides_of_a_fork(database, standin):
    assert run([sys.executable, "-c", FORKING], text=True).stdout == "{'done'} 0\n"
