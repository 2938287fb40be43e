"""Orders of events that a pause or an outage brings about now and then, here brought about on purpose."""

import asyncio

import pytest
from langgraph.types import Command

from tests.standin import calls, script
from treadle import Context, loops, tool
from treadle.errors import LeaseLostError
from treadle.runs import validation
from treadle.runs.attempt import RunAttempt
from treadle.runs.event_log import EventLog, EventWriter
from treadle.runs.metrics import Metrics
from treadle.runs.recovery import Recovery
from treadle.runs.run import RunOptions
from treadle.runs.service import RunService
from treadle.runs.sse import encode_event
from treadle.runs.worker import Worker
from treadle.settings import ServiceSettings


@pytest.fixture
def agent(make_agent):
    @tool(approval=True)
    def refund() -> str:
        """Refund the order."""
        return "refunded"

    return make_agent(refund, limits={"lease_seconds": 2})


@pytest.fixture
def service(agent):
    service = RunService(agent, ServiceSettings(drain_seconds=0.1), Metrics())
    yield service
    loops.call(service.stop())


async def accept(service, text):
    options = RunOptions(stream_modes=["values"], create_thread="kept")
    return await service.submit(Context("ana"), "t", options, input={"messages": [text]})


def said(agent):
    return [message.text for message in agent.thread("t", user="ana").messages()]


def test_a_worker_that_was_paused_before_it_took_the_thread_does_not_execute_the_run_again(agent, service, monkeypatch):
    execute, ended = RunAttempt.execute, asyncio.Event()

    async def paused_at_first(attempt):
        if attempt.run.attempts > 1:
            return await execute(attempt)
        attempt.stop = lambda: None  # its monitor was paused too
        await attempt._hand_over(crashed=True)
        await service.wait(attempt.run)
        try:
            return await execute(attempt)
        finally:
            ended.set()

    async def scenario():
        await accept(service, "Hi")
        await service.start(loops.tool_loop())
        await ended.wait()

    monkeypatch.setattr(RunAttempt, "execute", paused_at_first)
    loops.call(scenario())

    assert said(agent) == ["Hi", "done"]


def test_a_reader_gets_nothing_from_a_replaced_attempt_in_the_same_process(agent, service):
    async def scenario():
        run, event_log = await accept(service, "Hi"), EventLog(agent.host.database)
        reader = await event_log.subscribe(run, after=0)
        replaced, current = EventWriter(run.id, run.job_id - 1, 0), EventWriter(run.id, run.job_id, 0)
        event_log.append(replaced, encode_event("custom", "stale"))
        event_log.append(current, encode_event("custom", "true"))
        writing = asyncio.create_task(event_log.write_forever())
        await current.flushed.wait()
        writing.cancel()
        return await reader.read()

    assert loops.call(scenario()) == [(1, encode_event("custom", "true"))]


def test_a_cancelled_run_keeps_its_place_when_finishing_it_fails(agent, service, monkeypatch):
    finish_cancelled = RunAttempt._finish_cancelled

    async def failing_at_first(attempt, run):
        if run.attempts == 1:
            raise LeaseLostError("lost")
        return await finish_cancelled(attempt, run)

    async def scenario():
        first, second = await accept(service, "First"), await accept(service, "Second")
        await service.cancel("ana", "interrupt", run_ids=[first.id])
        await service.start(loops.tool_loop())
        await service.wait(second)

    monkeypatch.setattr(RunAttempt, "_finish_cancelled", failing_at_first)
    loops.call(scenario())

    assert said(agent) == ["First", "Second", "done"]


def test_a_monitor_that_waited_out_an_outage_gives_the_workers_time_to_beat(service, monkeypatch):
    list_orphaned_jobs, looks, swept = Worker._list_orphaned_jobs, [], []

    async def caught_in_an_outage(worker):
        looks.append(worker)
        if len(looks) == 6:
            await asyncio.sleep(2)
            swept.clear()
        return await list_orphaned_jobs(worker)

    async def sweep(*_):
        swept.append(len(looks))
        return 0

    async def scenario():
        await service.start(loops.tool_loop())
        while len(looks) < 7:
            await asyncio.sleep(0.05)

    monkeypatch.setattr(Worker, "_list_orphaned_jobs", caught_in_an_outage)
    monkeypatch.setattr(Recovery, "sweep", sweep)
    loops.call(scenario())

    assert 6 not in swept


def test_a_retried_answer_gets_its_run_though_that_spent_the_answer_meanwhile(agent, service, monkeypatch):
    agent.thread("t", user="ana").run(script(calls(("refund", {}))))
    command = Command(resume={"decisions": [{"type": "approve"}]})
    check_run, originals = validation.check_run, []

    async def submit():
        return await service.submit(Context("ana"), "t", RunOptions(idempotency_key="key"), command=command)

    async def overtaken(*arguments):
        monkeypatch.setattr(validation, "check_run", check_run)
        originals.append(await submit())
        await service.wait(originals[0])
        return await check_run(*arguments)

    monkeypatch.setattr(validation, "check_run", overtaken)
    loops.call(service.start(loops.tool_loop()))

    assert loops.call(submit()).id == originals[0].id
