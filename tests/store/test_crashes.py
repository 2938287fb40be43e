"""A node that has finished does not run again after a crash, whatever runs beside it."""

import asyncio
import operator
import signal
import sys
import threading
from collections import Counter
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from tests import processes
from tests.helpers import ANA, config, eventually
from tests.store.graphs import chain
from treadle import loops
from treadle.errors import LeaseLostError
from treadle.store.database import Database


class Log(TypedDict):
    log: Annotated[list[str], operator.add]


def stored(sql, name):
    """Whether a task's result that holds this name is committed."""
    query = "SELECT FROM treadle.checkpoint_writes WHERE channel IN ('log', '__return__') AND position(%s IN blob) > 0"
    return bool(sql(query, name.encode()))


class Script:
    """Makes the nodes. The first time that `last` runs, it crashes: nothing commits once the lease is gone."""

    def __init__(self, sql):
        self.sql = sql
        self.ran = Counter()

    def run(self, name, beside=()):
        self.ran[name] += 1
        if name == "last" and self.ran[name] == 1:
            eventually(lambda: all(stored(self.sql, other) for other in beside), 10)
            self.sql("UPDATE treadle.threads SET lease = NULL")
            raise LeaseLostError("The crash.")
        return name

    def node(self, name, beside=()):
        return lambda state: {"log": [self.run(name, beside)]}


def in_parallel(*nodes):
    builder = StateGraph(Log)
    for number, node in enumerate(nodes):
        builder.add_node(f"n{number}", node).add_edge(START, f"n{number}")
    return builder.compile()


def sequence(script):
    return chain(Log, script.node("one"), script.node("two"), script.node("last"))


def parallel_nodes(script):
    return in_parallel(script.node("one"), script.node("last", beside=["one", "two"]), script.node("two"))


def sends(script):
    builder = StateGraph(Log).add_node("work", lambda name: {"log": [script.run(name, beside=["one", "two"])]})
    return builder.add_conditional_edges(START, lambda _: [Send("work", name) for name in ("one", "last", "two")])


def sends_one_at_a_time(script):
    builder = StateGraph(Log).add_node("work", lambda name: {"log": [script.run(name, beside=["one", "two"])]})
    builder.add_conditional_edges(START, lambda _: [Send("work", name) for name in ("one", "two", "last")])
    return builder.compile().with_config(max_concurrency=1)


def subgraph_beside_a_subgraph(script):
    return in_parallel(chain(Log, script.node("one")), chain(Log, script.node("two"), script.node("last", ["one"])))


def subgraph_that_a_node_invokes(script):
    subgraph = sequence(script)
    return chain(Log, lambda state: subgraph.invoke(state))


def sync_tasks(script):
    work = task(script.run)
    return entrypoint()(lambda _: {"log": [work(name).result() for name in ("one", "two", "last")]})


def async_tasks(script):
    @task
    async def work(name):
        return script.run(name)

    @entrypoint()
    async def workflow(_):
        return {"log": [*await asyncio.gather(work("one"), work("two")), await work("last")]}

    return workflow


@pytest.fixture
def slow_commits(monkeypatch):
    """A result that nothing waits for then loses the race with the crash."""
    fetch = Database.fetch

    async def slowly(self, query, *args, **options):
        if "INSERT INTO checkpoint_writes" in query:
            await asyncio.sleep(0.03)
        return await fetch(self, query, *args, **options)

    monkeypatch.setattr(Database, "fetch", slowly)


SHAPES = [sequence, parallel_nodes, sends, sends_one_at_a_time, subgraph_beside_a_subgraph]
SHAPES += [subgraph_that_a_node_invokes, sync_tasks, async_tasks]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.usefixtures("slow_commits")
def test_only_the_node_that_was_running_runs_again(hosting, sql, shape):
    script = Script(sql)
    graph = hosting(shape(script)).graph
    with pytest.raises(LeaseLostError):
        graph.invoke({"log": []}, config(), context=ANA)

    values = graph.invoke(None, config(), context=ANA)

    assert script.ran == {"one": 1, "two": 1, "last": 2}
    assert sorted(values["log"]) == ["last", "one", "two"]


@pytest.mark.parametrize("is_cancelled", [True, False], ids=["cancelled", "failed"])
async def test_a_node_that_is_stopped_before_its_route_is_written_runs_again(hosting, is_cancelled):
    is_routing = threading.Event()

    async def route(state):
        if is_routing.is_set():
            return "two"
        is_routing.set()
        if is_cancelled:
            await asyncio.sleep(60)
        raise ValueError("No route.")

    builder = StateGraph(Log).add_node("one", lambda _: {"log": ["one"]}).add_node("two", lambda _: {"log": ["two"]})
    graph = hosting(builder.add_edge(START, "one").add_conditional_edges("one", route)).graph
    first = asyncio.create_task(graph.ainvoke({"log": []}, config(), context=ANA, stream_mode="custom"))
    await asyncio.to_thread(is_routing.wait, 30)
    if is_cancelled:
        first.cancel()
    with pytest.raises((asyncio.CancelledError, ValueError)):
        await first

    assert await graph.ainvoke(None, config(), context=ANA) == {"log": ["one", "two"]}


def test_a_result_does_not_wait_for_a_reader_that_has_stopped_reading(hosting, sql):
    agent = hosting(chain(Log, Script(sql).node("one")))

    async def write_and_stall():
        async with agent.host.hold(agent.hosted, "t", ANA, create=True) as execution:
            async for _ in execution.graph.astream({"log": []}, config(), stream_mode="updates", durability="sync"):
                await asyncio.to_thread(eventually, lambda: stored(sql, "one"), 10)

    loops.call(write_and_stall())


KILLED = """
import os, signal, psycopg
from tests.store.test_crashes import *
from treadle import Agent

connection = psycopg.connect(os.environ["TREADLE_DATABASE_URL"], autocommit=True)

def die(state):
    eventually(lambda: stored(lambda query, *params: connection.execute(query, params).fetchall(), "one"), 10)
    os.kill(os.getpid(), signal.SIGKILL)

Agent.from_graph(in_parallel(lambda state: {"log": ["one"]}, die)).graph.invoke({"log": []}, config(), context=ANA)
"""


def test_a_killed_process_leaves_the_result_of_the_node_beside(hosting, sql):
    killed = processes.run([sys.executable, "-c", KILLED], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    sql("UPDATE treadle.threads SET lease_until = now()")
    script = Script(sql)

    values = hosting(in_parallel(script.node("one"), script.node("two"))).graph.invoke(None, config(), context=ANA)

    assert (values["log"], script.ran) == (["one", "two"], {"two": 1})
