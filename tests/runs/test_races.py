"""Orders of events that a pause or an outage brings about now and then, here brought about on purpose."""

import asyncio

import pytest
from fastapi import Request
from langchain_core.messages import HumanMessage

from tests.standin import calls, script
from treadle import Context, loops, tool
from treadle.errors import LeaseLostError
from treadle.runs import intake, recovery
from treadle.runs.attempt import Attempt
from treadle.runs.frames import frame
from treadle.runs.journal import Reader, Writer
from treadle.runs.records import Order
from treadle.runs.service import Service
from treadle.runs.worker import Worker
from treadle.server import submitting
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
    service = Service(agent.graph, ServiceSettings(drain_seconds=0.1))
    yield service
    loops.call(service.stop())


async def accept(service, text):
    order = Order({"messages": [HumanMessage(text)]}, {"configurable": {"thread_id": "t"}}, {"user_id": "ana"})
    submission = intake.Submission("t", "ana", order, ["values"], begin="kept")
    return await intake.accept(service.database, service.queue, submission, most_open=10)


def said(agent):
    return [message.text for message in agent.thread("t", user="ana").messages()]


def test_a_worker_that_was_paused_before_it_took_the_thread_does_not_play_the_run_again(agent, service, monkeypatch):
    make, ended = Attempt.make, asyncio.Event()

    async def paused_at_first(attempt, hand_over):
        if (record := attempt.record).attempts > 1:
            return await make(attempt, hand_over)
        attempt.stop = lambda: None  # its watch was paused too
        await recovery.hand_over(service.database, service.queue, record.id, record.job_id, crashed=True)
        await service.ended(record)
        try:
            return await make(attempt, hand_over)
        finally:
            ended.set()

    async def scenario():
        await accept(service, "Hi")
        await service.start(loops.tool_loop())
        await ended.wait()

    monkeypatch.setattr(Attempt, "make", paused_at_first)
    loops.call(scenario())

    assert said(agent) == ["Hi", "done"]


def test_a_reader_hears_nothing_from_a_replaced_attempt_in_the_same_process(service):
    async def scenario():
        record, journal = await accept(service, "Hi"), service.journal
        await journal.follow(reader := Reader(service.database, record, after=0))
        replaced, current = Writer(record.id, record.job_id - 1, 0), Writer(record.id, record.job_id, 0)
        journal.add(replaced, frame("custom", "stale"))
        journal.add(current, frame("custom", "true"))
        writing = asyncio.create_task(journal.keep_writing())
        await current.flushed.wait()
        writing.cancel()
        return await reader.read()

    assert loops.call(scenario()) == [(1, frame("custom", "true"))]


def test_a_cancelled_run_keeps_its_place_when_winding_it_up_fails(agent, service, monkeypatch):
    wind_up = Attempt._wind_up

    async def failing_at_first(attempt, record):
        if record.attempts == 1:
            raise LeaseLostError("lost")
        return await wind_up(attempt, record)

    async def scenario():
        first, second = await accept(service, "First"), await accept(service, "Second")
        await intake.cancel(service.database, "ana", "interrupt", ids=[first.id])
        await service.start(loops.tool_loop())
        await service.ended(second)

    monkeypatch.setattr(Attempt, "_wind_up", failing_at_first)
    loops.call(scenario())

    assert said(agent) == ["First", "Second", "done"]


def test_a_watch_that_waited_out_an_outage_gives_the_workers_time_to_beat(service, monkeypatch):
    unheld, looks, swept = Worker._unheld, [], []

    async def caught_in_an_outage(worker):
        looks.append(worker)
        if len(looks) == 6:
            await asyncio.sleep(2)
            swept.clear()
        return await unheld(worker)

    async def sweep(*_):
        swept.append(len(looks))
        return 0

    async def scenario():
        await service.start(loops.tool_loop())
        while len(looks) < 7:
            await asyncio.sleep(0.05)

    monkeypatch.setattr(Worker, "_unheld", caught_in_an_outage)
    monkeypatch.setattr(recovery, "sweep", sweep)
    loops.call(scenario())

    assert 6 not in swept


def test_a_retried_answer_gets_its_run_though_that_spent_the_answer_meanwhile(agent, service, monkeypatch):
    agent.thread("t", user="ana").run(script(calls(("refund", {}))))
    body = submitting.NewRun(command={"resume": {"decisions": [{"type": "approve"}]}})
    order, originals = submitting._order, []

    async def submit():
        request = Request({"type": "http"}, lambda: asyncio.sleep(0, {"type": "http.request", "body": b"{}"}))
        return await submitting.submit(request, service, Context("ana"), "t", body, "key")

    async def overtaken(*arguments):
        monkeypatch.setattr(submitting, "_order", order)
        originals.append(await submit())
        await service.ended(originals[0])
        return await order(*arguments)

    monkeypatch.setattr(submitting, "_order", overtaken)
    loops.call(service.start(loops.tool_loop()))

    assert loops.call(submit()).id == originals[0].id
