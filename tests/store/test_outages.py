"""Frozen connections, lost answers, a greedy user and a bad batch of events, on one `Database`."""

import asyncio
import time
from uuid import uuid4

import pytest

from tests.helpers import ANA, eventually
from tests.standin import calls, script
from treadle import Limits, ToolRuntime, loops, tool, transaction
from treadle.errors import DatabaseError, ThreadBusyError
from treadle.runs import event_log, notifications
from treadle.runs.event_log import EventLog, EventWriter
from treadle.runs.metrics import Metrics
from treadle.settings import Settings
from treadle.state.operations import Operation
from treadle.state.turn import Usage
from treadle.store import keys, outage, sessions, threads, usage, watchdog
from treadle.store.database import Database
from treadle.store.leases import Leases
from treadle.store.shares import current_user

INSERT_RUN = """
INSERT INTO treadle.runs (id, thread_id, user_id, job_id, strategy, modes, metadata, fingerprint, updated_at)
VALUES (%s, 't', 'ana', %s, 'enqueue', '{}', '{}', '', now() - interval '90 seconds')
"""


def test_work_that_is_slow_but_going_on_is_not_cut_short(impatient, proxied):
    loops.call(proxied.fetch("SELECT pg_sleep(1)", outage_timeout=0))


def test_a_migration_outlives_a_moment_in_which_the_server_cannot_be_asked(impatient, proxy, sql, monkeypatch):
    monkeypatch.setattr(watchdog, "_INQUIRY_SECONDS", 0.5)
    opening = Database(Settings(), proxy.url)
    sql("BEGIN; LOCK treadle.migrations")
    first_use = loops.Job(opening.fetch("SELECT"))
    eventually(lambda: sql("SELECT FROM pg_locks WHERE NOT granted AND relation = 'treadle.migrations'::regclass"))

    for _ in range(2):  # The second inquiry shows that the first did not end the migration.
        proxy.freeze_at = b"pg_stat_activity"
        eventually(lambda: proxy.freeze_at is None or first_use.outcome.done())
    sql("COMMIT")

    first_use.outcome.result(30)
    loops.call(opening.close())


def test_an_answer_that_arrives_in_bursts_is_not_cut_short(proxy, proxied, monkeypatch):
    monkeypatch.setattr(watchdog, "_SILENCE_SECONDS", 1)
    monkeypatch.setattr(watchdog, "_IN_FLIGHT_SECONDS", 0.01)
    proxy.pause_in_large_answers = 0.4

    [row] = loops.call(proxied.fetch("SELECT repeat('x', 250000) AS text", outage_timeout=0))

    assert len(row["text"]) == 250_000


def test_a_statement_that_a_proxy_holds_back_is_retried_and_never_runs_late(impatient, proxy, proxied, sql):
    sql("CREATE TABLE public.notes (text text)")
    proxy.freeze_at = b"INSERT INTO public.notes"

    loops.call(proxied.fetch("INSERT INTO public.notes VALUES ('once')"))
    proxy.released.set()
    loops.call(proxied.fetch("SELECT pg_sleep(0.2)"))

    assert sql("TABLE notes") == [{"text": "once"}]
    assert not proxied.in_outage
    assert 0 < proxied.outage_ended_at < time.monotonic()


@pytest.mark.parametrize("statement", [b"BEGIN; SELECT", b"COMMIT"])
def test_a_transactional_tool_outlives_a_frozen_connection(impatient, proxy, make_agent, sql, statement):
    @tool(effect="transaction")
    def pay(runtime: ToolRuntime) -> str:
        """Pay."""
        connection = transaction(runtime)
        connection.execute("INSERT INTO payments VALUES (1)")
        return "paid"

    sql("CREATE TABLE payments (amount integer)")
    agent = make_agent(pay, database=proxy.url)
    proxy.freeze_at = statement

    agent.thread("t", user="ana").run(script(calls(("pay", {})), "done"))
    proxy.released.set()

    [row] = sql("SELECT outcome, (SELECT count(*) FROM payments) FROM treadle.audit")
    assert proxy.freeze_at is None
    assert tuple(row.values()) == (("failed", 0) if statement == b"COMMIT" else ("succeeded", 1))


def test_a_transaction_does_not_begin_while_the_disk_is_full(proxied, monkeypatch):
    monkeypatch.setattr(outage, "_REFUSAL_SECONDS", 0.3)
    with pytest.raises(DatabaseError, match="disk is full"):
        loops.call(proxied.fetch("DO $$ BEGIN RAISE disk_full; END $$", outage_timeout=0))

    connection = loops.call(proxied.begin())
    loops.call(connection.close())

    assert not proxied.in_outage


def test_the_listener_replaces_a_frozen_connection(impatient, proxy, proxied, sql, monkeypatch):
    monkeypatch.setattr(notifications, "_PING_SECONDS", 0.1)
    heard = []
    listening = loops.Job(notifications.listen(proxied, {"news": heard.append}))
    eventually(lambda: sql("NOTIFY news, 'before'") or heard)

    proxy.thaw()  # This leaves every open connection frozen.

    eventually(lambda: sql("NOTIFY news, 'after'") or "after" in heard)
    listening.cancel()


def test_creating_a_thread_and_signing_in_survive_a_lost_answer(proxy, proxied):
    proxy.lose_answer_to = b"INSERT INTO threads"
    assert loops.call(threads.create(proxied, "t", "ana", {}, None, agent="agent")).id == "t"
    assert proxy.lose_answer_to is None
    assert loops.call(threads.create(proxied, "t", "ana", {}, None, agent="agent")) is None

    link = loops.call(sessions.create_link(proxied, ANA))
    proxy.lose_answer_to = b"UPDATE sessions"
    session = loops.call(sessions.open_with_link(proxied, link))
    assert loops.call(sessions.identify(proxied, session.token)).caller.user_id == "ana"
    assert loops.call(sessions.open_with_link(proxied, link)) is None

    key = loops.call(keys.create(proxied, ANA))
    proxy.lose_answer_to = b"INSERT INTO sessions"
    assert loops.call(sessions.open_with_key(proxied, key)).user_id == "ana"


def test_usage_is_added_once_after_a_lost_answer(proxy, proxied, sql):
    async def spend():
        async with Leases(proxied, Limits()).hold("t", "ana", agent="agent", title="", begin=True) as lease:
            lease.operations.append(Operation("agent", run_id=str(uuid4())))
            lease.operations.append(Operation("model", usage=Usage(input_tokens=7)))
            proxy.lose_answer_to = b"INSERT INTO usage"
        return await usage.today(proxied, "ana")

    assert loops.call(spend()).tokens == 7
    assert sql("SELECT input_tokens, requests FROM treadle.model_usage") == [{"input_tokens": 7, "requests": 1}]
    assert sql("SELECT kind FROM treadle.operations ORDER BY number") == [{"kind": "agent"}, {"kind": "model"}]
    assert proxy.lose_answer_to is None


def test_a_lease_that_expired_in_an_outage_is_left_to_its_holder(proxy, proxied, sql):
    limits = Limits(lease_seconds=600, wait_seconds=0.3)
    holder = Leases(proxied, limits)

    async def hold():
        async with holder.hold("t", "ana", agent="agent", title="", begin=True) as lease:
            sql("UPDATE treadle.threads SET lease_until = now() - interval '1 minute'")
            proxy.lose_answer_to = b"SELECT 'lost'"
            await proxied.fetch("SELECT 'lost'")
            with pytest.raises(ThreadBusyError):
                async with Leases(proxied, limits).hold("t", "ana", agent="agent", title="", begin=False):
                    pass
            await holder._renew()
            await proxied.fetch("SELECT hold_lease(%s)", [lease.token])

    loops.call(hold())
    assert sql("SELECT lease FROM treadle.threads") == [{"lease": None}]


def test_one_user_gets_neither_the_whole_pool_nor_every_transaction_slot(proxied, sql):
    async def fetch_as(user, query):
        current_user.set(user)
        return await proxied.fetch(query)

    async def hold_slot(user, seconds):
        async with proxied.transaction_slot(user):
            await asyncio.sleep(seconds)

    sql("SELECT pg_advisory_lock(1)")
    waiting = [loops.Job(fetch_as("ana", "SELECT pg_advisory_xact_lock(1)")) for _ in range(8)]
    holding = [loops.Job(hold_slot("ana", 600)) for _ in range(8)]
    eventually(lambda: len(sql("SELECT FROM pg_locks WHERE NOT granted AND objid = 1")) == 3)

    loops.Job(fetch_as("bo", "SELECT")).outcome.result(30)
    loops.Job(hold_slot("bo", 0)).outcome.result(30)

    sql("SELECT pg_advisory_unlock(1)")
    for job in waiting:
        job.outcome.result(30)
    for job in holding:
        job.cancel()


@pytest.mark.parametrize("is_mended", [True, False])
def test_a_bad_batch_of_events_holds_up_no_other_run(proxied, sql, monkeypatch, is_mended):
    monkeypatch.setattr(event_log, "_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(event_log, "_MAX_FAILURES", 10**6 if is_mended else 3)
    sql("INSERT INTO treadle.threads (id, user_id) VALUES ('t', 'ana')")
    good, refused, unreadable = writers = [EventWriter(uuid4(), job_id, 0) for job_id in range(3)]
    for writer in writers:
        sql(INSERT_RUN, writer.run_id, writer.job_id)
    sql(f"ALTER TABLE treadle.run_events ADD CONSTRAINT bad CHECK (run_id <> '{refused.run_id}')")

    async def write():
        log = EventLog(proxied)
        writing = asyncio.create_task(log.write_forever())
        log.append(good, b"event")
        log.append(refused, b"event")
        if not is_mended:
            log.append(unreadable, None)
        await log.flush(good)
        if is_mended:
            sql("ALTER TABLE treadle.run_events DROP CONSTRAINT bad")
        await log.flush(refused)
        await log.flush(unreadable)
        writing.cancel()

    loops.Job(write()).outcome.result(30)

    stored = {row["run_id"] for row in sql("SELECT run_id FROM treadle.run_events")}
    assert stored == ({good.run_id, refused.run_id} if is_mended else {good.run_id})


def test_metrics_show_the_queue_unknown_outcomes_and_an_outage(proxied, make_agent, sql):
    @tool(effect=True)
    def send() -> str:
        """Send."""
        raise OSError

    make_agent(send).thread("t", user="ana").run(script(calls(("send", {})), "done"))
    sql(INSERT_RUN, uuid4(), 1)
    metrics = Metrics()
    value = metrics.registry.get_sample_value

    eventually(lambda: loops.call(metrics.refresh(proxied)) or value("treadle_unknown_outcomes") == 1)
    assert value("treadle_oldest_queued_run_seconds") >= 90
    assert value("treadle_database_outage") == 0

    with pytest.raises(DatabaseError, match="disk is full"):
        loops.call(proxied.fetch("DO $$ BEGIN RAISE disk_full; END $$", outage_timeout=0))
    loops.call(metrics.refresh(proxied))
    assert value("treadle_database_outage") == 1
