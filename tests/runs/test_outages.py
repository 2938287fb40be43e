"""A worker while the database refuses its writes."""

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tests.helpers import eventually
from tests.runs.driving import HELD_TURN, Gate, closed, submit, transcript
from treadle import loops
from treadle.runs import queue

LEASE = {"lease_seconds": 1}


def failing(service):
    return loops.call(service.health.failing_parts())


def set_read_only(server, database, value):
    name = conninfo_to_dict(database)["dbname"]
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f'ALTER DATABASE "{name}" SET default_transaction_read_only = {value}')
        connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s AND application_name <> 'test'",
            [name],
        )


def test_workers_come_through_a_read_only_spell_and_count_no_crash(make_agent, serve, server, database, sql):
    sql("SET application_name = 'test'")
    gate = Gate()
    agents = [make_agent(gate.tool, limits=LEASE) for _ in range(2)]
    services = [serve(agent) for agent in agents]
    run = submit(services[0], HELD_TURN)
    eventually(lambda: gate.entered)

    set_read_only(server, database, "on")
    eventually(lambda: all("heartbeat" in failing(service) for service in services))
    set_read_only(server, database, "off")
    eventually(lambda: not any(failing(service) for service in services))
    eventually(lambda: all(service._worker.heartbeat.may_judge_others() for service in services))
    gate.open()

    assert closed(services[0], run).status == "success"
    assert transcript(agents[0]) == [HELD_TURN, "", "released", "finished"]
    assert sql("SELECT crashes FROM treadle.runs") == [{"crashes": 0}]


def test_a_worker_whose_statements_are_refused_says_so_and_recovers(make_agent, serve, sql, monkeypatch):
    monkeypatch.setattr(queue, "_STUCK_SECONDS", 1.5)
    service = serve(make_agent(limits=LEASE))
    closed(service, submit(service, "Hi"))

    sql("ALTER TABLE treadle.procrastinate_workers RENAME TO away")
    sql("ALTER TABLE treadle.procrastinate_jobs RENAME TO gone")
    eventually(lambda: {"heartbeat", "worker"} <= failing(service).keys())
    sql("DELETE FROM treadle.away")
    sql("ALTER TABLE treadle.away RENAME TO procrastinate_workers")
    sql("ALTER TABLE treadle.gone RENAME TO procrastinate_jobs")

    eventually(lambda: not failing(service))
    assert closed(service, submit(service, "Again")).status == "success"
