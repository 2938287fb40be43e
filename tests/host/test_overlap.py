"""No turn is lost to overlap, and no thread is stuck after a cancel."""

import asyncio
import contextlib
import operator
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from langchain.agents.middleware import wrap_model_call
from langgraph.types import Command

from tests.helpers import ANA, config, eventually, results, said
from tests.standin import calls, script
from treadle import AgentState, ToolRuntime, tool
from treadle.errors import LeaseLostError, ThreadBusyError, ThreadNotFoundError, TreadleError
from treadle.store.saver import Saver


@pytest.fixture
def held(make_agent):
    """An agent whose tool holds thread "t" until the test ends or sets `release`."""
    started, release = threading.Event(), threading.Event()

    @tool
    def hold() -> str:
        """Hold on."""
        started.set()
        return str(release.wait(60))

    agent = make_agent(hold, limits={"lease_seconds": 1})
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(agent.thread("t", user="ana").run, script(calls(("hold", {}))))
        assert started.wait(30)
        yield agent, running, release
        release.set()


def test_twenty_overlapping_turns_are_all_kept(make_agent):
    agents = [make_agent(), make_agent()]

    def turn(number):
        return agents[number % 2].graph.invoke(said(script(f"answer {number}")), config(), context=ANA)

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(turn, range(20)))

    texts = [message.text for message in agents[0].thread("t", user="ana").messages()]
    assert sorted(texts[1::2]) == sorted(f"answer {number}" for number in range(20))
    assert texts[::2] == [script(answer) for answer in texts[1::2]]


async def test_turns_from_one_process_keep_their_order(make_agent):
    thread = make_agent().thread(user="ana")

    await asyncio.gather(*(thread.arun(str(number)) for number in range(8)))

    assert [message.text for message in await thread.amessages()][::2] == list("01234567")


def test_a_live_holder_keeps_its_thread_and_others_wait_up_to_a_deadline(make_agent, held):
    agent, running, release = held

    with pytest.raises(ThreadNotFoundError):
        agent.thread("t", user="bob").run("Hi")
    with pytest.raises(ThreadBusyError, match="not accepted"):
        make_agent(limits={"wait_seconds": 2.5}).thread("t", user="ana").run("Impatient")
    release.set()

    assert running.result().text == "done"
    assert len(agent.thread("t", user="ana").messages()) == 4


def test_deleting_a_thread_stops_its_run(held, sql):
    agent, running, _ = held

    agent.thread("t", user="ana").delete()

    assert isinstance(running.exception(30), LeaseLostError)
    assert sql("SELECT FROM treadle.checkpoints UNION ALL SELECT FROM treadle.checkpoint_writes") == []


def test_closing_an_agent_cancels_its_runs_and_frees_their_threads(held, sql):
    agent, running, _ = held

    agent.close()

    assert isinstance(running.exception(30), TreadleError)
    assert sql("SELECT lease FROM treadle.threads") == [{"lease": None}]


async def test_two_hundred_turns_are_in_flight_on_a_pool_of_ten(make_agent, sql):
    waiting, everyone = [], asyncio.Event()
    connections = "SELECT state FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    seen = []

    @wrap_model_call
    async def gather(request, handler):
        waiting.append(request)
        if len(waiting) == 200:
            seen.extend(sql(connections))
            everyone.set()
        await everyone.wait()
        return await handler(request)

    agent = make_agent(middleware=[gather])
    turns = await asyncio.gather(*(agent.thread(user=f"u{number}").arun("Hi") for number in range(200)))

    assert {turn.text for turn in turns} == {"done"}
    assert 0 < len(seen) <= 10


def test_an_abandoned_stream_leaves_a_thread_that_works(make_agent, standin):
    @tool
    def quick() -> str:
        """Finish at once."""
        return "finished"

    @tool
    async def slow(runtime: ToolRuntime) -> str:
        """Never finish."""
        await asyncio.sleep(60)

    agent = make_agent(quick, slow)
    thread = agent.thread("t", user="ana")
    stream = thread.stream(script(calls(("slow", {}), ("quick", {}))))
    next(stream)
    eventually(lambda: results(thread.messages()))
    stream.close()

    assert thread.run("Go on").text == "done"
    assert [m["content"] for m in standin.sent if m["role"] == "tool"] == [
        "The turn was interrupted before this call returned a result.",
        "finished",
    ]


def test_a_stream_that_is_left_open_does_not_hold_its_thread(make_agent):
    thread = make_agent().thread(user="ana")
    with contextlib.closing(thread.stream("One")) as stream:
        next(stream)
        thread.run("Two")

    assert [message.text for message in thread.messages()] == ["One", "done", "Two", "done"]


async def test_a_cancel_at_any_moment_leaves_a_whole_history(make_agent, standin):
    done = []

    @tool(effect=True)
    async def pay(number: int) -> str:
        """Pay."""
        done.append(number)
        return f"paid {number}"

    thread, moments = make_agent(pay).thread(user="ana"), random.Random(7)
    await thread.arun("Warm up")
    for number in range(60):
        running = asyncio.create_task(thread.arun(script(calls(("pay", {"number": number})), text=f"#{number}#")))
        await asyncio.sleep(moments.uniform(0, 0.1))
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running

    assert (await thread.arun("Last")).text == "done"
    messages = await thread.amessages()
    asked = {call["id"]: call["args"]["number"] for m in messages if m.type == "ai" for call in m.tool_calls}
    told = {asked[result.tool_call_id]: result.content for result in results(messages)}
    assert len(results(messages)) == len(asked)
    assert len(done) == len(set(done))
    assert all(told[number].startswith(("paid", "Outcome unknown")) for number in done)
    assert standin.refusals == []


def test_a_message_that_was_stored_but_not_yet_applied_is_kept(make_agent, monkeypatch):
    thread = make_agent().thread(user="ana")
    thread.run("One")

    async def fail(*_):
        raise OSError("lost")

    with monkeypatch.context() as patched, pytest.raises(OSError, match="lost"):
        patched.setattr(Saver, "aput_writes", fail)
        thread.run("Two")
    thread.run("Three")

    assert [message.text for message in thread.messages()] == ["One", "done", "Two", "Three", "done"]


def test_a_value_that_a_reducer_refuses_does_not_break_the_thread(make_agent):
    class State(AgentState):
        cart: Annotated[list, operator.add]

    @tool
    def spoil() -> Command:
        """Write the wrong type."""
        return Command(update={"cart": 3})

    agent = make_agent(spoil, state_schema=State)
    thread = agent.thread("t", user="ana")

    assert thread.call("spoil").messages[-1].status == "error"
    with pytest.raises(TypeError):
        agent.graph.invoke(said("Bad") | {"cart": 3}, config(), context=ANA)
    assert thread.run("Good").text == "done"
    assert [message.text for message in thread.messages()][-3:] == ["Bad", "Good", "done"]
