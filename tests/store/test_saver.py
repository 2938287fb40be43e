"""Treadle's saver stores and reads what LangGraph's own PostgreSQL saver does."""

import random

import psycopg
import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import WRITES_IDX_MAP, empty_checkpoint
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from psycopg.rows import dict_row

from tests.helpers import ANA
from treadle import loops
from treadle.errors import LeaseLostError

VALUES = [None, True, 7, 1.5, "", '杭州 "{a,b}" \\', b"", b"\x00\xff", [], {"a": [1]}, AIMessage("好", id="1")]
CHANNELS = ["a", "订单", "NULL", "{x, y}"]
TABLES = ["checkpoints", "checkpoint_blobs", "checkpoint_writes"]


@pytest.fixture
def stock(database):
    options = {"autocommit": True, "row_factory": dict_row, "options": "-c search_path=treadle"}
    with psycopg.connect(database, **options) as connection:
        yield PostgresSaver(connection)


@pytest.fixture
def agent(make_agent):
    return make_agent()


def at(thread_id, checkpoint_ns="", checkpoint_id=None):
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": checkpoint_ns, "checkpoint_id": checkpoint_id}}


def holding(agent, work):
    async def held():
        async with agent.host.hold(agent.hosted, "ours", ANA, create=True) as execution:
            await work(execution.saver)

    loops.call(held())


@pytest.mark.parametrize("seed", range(3))
def test_the_same_steps_leave_the_same_rows_which_read_the_same(agent, stock, sql, seed):
    dice = random.Random(seed)

    async def take_steps(saver):
        parents = {"": None, "sub:1": None}
        for step in range(15):
            graph = dice.choice(list(parents))
            values = {name: dice.choice([*VALUES, _DeltaSnapshot([step])]) for name in dice.sample(CHANNELS, 3)}
            versions = dict.fromkeys(values, f"{step:08}.x")
            checkpoint = empty_checkpoint() | {"v": 4, "channel_values": values, "channel_versions": versions}
            stored = (checkpoint, {"step": step, "odd": step % 2}, dict(list(versions.items())[:2]))
            stock.put(at("theirs", graph, parents[graph]), *stored)
            returned = await saver.aput(at("ours", graph, parents[graph]), *stored)
            assert returned == at("ours", graph, checkpoint["id"])
            parents[graph] = checkpoint["id"]

            for _ in range(dice.randrange(5)):
                channels = dice.choice([CHANNELS, list(WRITES_IDX_MAP), [*CHANNELS, *WRITES_IDX_MAP]])
                writes = [(dice.choice(channels), dice.choice(VALUES)) for _ in range(dice.choice([0, 1, 3, 12]))]
                task = dice.choice([("1", "~__pregel_pull, b"), ("2", "~__pregel_pull, a"), ("3", "~__pregel_push, 0")])
                kept = writes
                if "__error__" in dict(writes):  # Unlike the stock saver, it keeps no output of a task that failed.
                    kept = [write for write in writes if write[0] in ("__error__", "__interrupt__", "__resume__")]
                stock.put_writes(at("theirs", graph, checkpoint["id"]), kept, *task)
                await saver.aput_writes(at("ours", graph, checkpoint["id"]), writes, *task)

    holding(agent, take_steps)

    for table in TABLES:
        query = f"SELECT to_jsonb(t) - 'thread_id' AS row FROM treadle.{table} AS t WHERE thread_id = %s ORDER BY 1"
        assert sql(query, "ours") == sql(query, "theirs") != []
    ours = agent.host.saver
    thread = {"configurable": {"thread_id": "ours"}}
    middle = list(stock.list(thread))[7].config
    for config in (thread, at("ours"), at("ours", "sub:1"), middle, at("nobody's")):
        assert ours.get_tuple(config) == stock.get_tuple(config)
        for options in ({}, {"limit": 2}, {"before": middle}, {"filter": {"odd": 1}, "limit": 3}):
            assert list(ours.list(config, **options)) == list(stock.list(config, **options))


def test_a_task_may_write_more_values_than_a_statement_has_parameters(agent, sql):
    writes = [("__pregel_tasks", number) for number in range(8000)]

    holding(agent, lambda saver: saver.aput_writes(at("ours", "", "1"), writes, "task"))

    assert sql("SELECT count(*) FROM treadle.checkpoint_writes") == [{"count": 8000}]


@pytest.mark.parametrize("channel", [None, "a", "__error__"])
def test_nothing_is_stored_once_the_lease_is_lost(agent, sql, channel):
    async def write_late(saver):
        sql("UPDATE treadle.threads SET lease = NULL")
        if channel:
            await saver.aput_writes(at("ours", "", "1"), [(channel, 1)], "task")
        else:
            await saver.aput(at("ours"), empty_checkpoint() | {"channel_values": {"a": []}}, {}, {"a": "1"})

    with pytest.raises(LeaseLostError):
        holding(agent, write_late)

    assert [sql(f"SELECT FROM treadle.{table}") for table in TABLES] == [[], [], []]
