"""A stock graph's storage grows in line with its thread, and reads back as LangGraph's own saver would have it."""

import json
import operator
import random
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.func import entrypoint
from langgraph.graph import MessagesState, add_messages
from langgraph.types import Command, interrupt

from tests.helpers import ANA, config, said
from tests.store.graphs import TABLES, chain, prune, stored_bytes
from treadle import loops
from treadle.errors import ConflictError, DatabaseError
from treadle.store import checkpoints, differences, threads, users
from treadle.store.database import Database
from treadle.testing import ScriptedModel, call


def noise(seed, size=1500):
    """Text that does not compress to much less than half."""
    return random.Random(seed).randbytes(size // 2).hex()


def joined(items, additions):
    return [*items, *(item for addition in additions for item in addition)]


class State(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    items: Annotated[list, operator.add]
    notes: Annotated[dict, operator.or_]
    deltas: Annotated[list, DeltaChannel(joined, snapshot_frequency=5)]
    text: str
    seed: int


def change(state):
    """Do something to the state that depends on it alone."""
    dice = random.Random(f"{state['seed']} {len(state['messages'])}")
    new = noise(dice.random(), dice.choice([10, 700, 3000]))
    victim = dice.choice(state["messages"] or [AIMessage("", id="none")])
    kind = dice.randrange(9)
    if kind == 0 and state["messages"]:
        return {"messages": [RemoveMessage(victim.id)]}
    if kind == 1:
        return {"messages": [AIMessage(new, id=victim.id)]}
    if kind == 2:
        victim.content += new[:5]
        return {"messages": [victim]}
    if kind == 3:
        return {"notes": {dice.choice("abcd"): new}, "deltas": [new]}
    if kind == 4:
        return {"text": state.get("text", "")[dice.choice([0, 0, 50, 10**6]) :] + new}
    if kind == 5:
        return {"items": [new], "deltas": [new]}
    return {"messages": [AIMessage(new, id=new[:10])]}


def ask(state):
    if state["seed"] % 4 == 0:
        return {"text": state.get("text", "") + interrupt(noise(state["seed"]))}
    return {}


class Inner(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    text: str
    seed: int


def changing(checkpointer=None):
    return chain(State, change, chain(Inner, change, ask), change, checkpointer=checkpointer)


def outline(snapshot):
    """What does not depend on ids and clocks."""
    tasks = [(each.name, each.result, [pause.value for pause in each.interrupts]) for each in snapshot.tasks]
    return snapshot.values, snapshot.next, tasks, snapshot.metadata["step"], snapshot.metadata["source"]


@pytest.mark.parametrize("seed", range(2))
def test_state_and_history_equal_the_stock_savers(hosting, stock_saver, sql, seed):
    dice = random.Random(seed)
    stock = changing(stock_saver)
    agents = [hosting(changing()) for _ in range(2)]

    for turn in range(16):
        message = HumanMessage(noise(dice.random()), id=str(turn))
        steps_back = dice.randrange(8)
        kind = dice.choices(["talk", "branch", "replay", "update"], [5, 2 * bool(turn), bool(turn), 2 * bool(turn)])[0]
        given = {"messages": [message], "seed": dice.randrange(1000)}
        answers = dice.random() < 0.7
        for graph, options in [(stock, {"durability": "sync"}), (dice.choice(agents).graph, {"context": ANA})]:
            at = config()
            if kind != "talk":
                history = graph.get_state_history(config(), limit=steps_back + 1)
                at = [each.config for each in history if "seed" in each.values or each.metadata["step"] > 0][-1]
            if kind == "update":
                graph.update_state(at, {"messages": [message.model_copy()], "items": [message.text]}, as_node="n2")
            elif kind == "replay":
                graph.invoke(None, at, **options)
            else:
                graph.invoke(given | {"messages": [message.model_copy()]}, at, **options)
            if answers and graph.get_state(config()).interrupts:
                graph.invoke(Command(resume=message.text), config(), **options)
        assert outline(dice.choice(agents).graph.get_state(config())) == outline(stock.get_state(config()))

    expected = [outline(each) for each in stock.get_state_history(config())]
    assert [outline(each) for each in hosting(changing()).graph.get_state_history(config())] == expected
    assert sql("SELECT FROM treadle.checkpoint_values WHERE base_id IS NOT NULL")

    prune(agents[0])
    assert len(list(agents[1].graph.get_state_history(config()))) == 1
    assert outline(hosting(changing()).graph.get_state(config())) == outline(stock.get_state(config()))


@pytest.mark.parametrize("seed", range(3))
def test_a_difference_gives_the_same_bytes_whatever_changed(seed):
    dice = random.Random(seed)
    for _ in range(300):
        alphabet = dice.choice([b"a", b"ab", bytes(range(256))])
        base = bytes(dice.choices(alphabet, k=dice.choice([0, 1, 100, 1500])))
        new = bytearray(base)
        for _ in range(dice.randrange(5)):
            start, moved = (dice.randint(0, len(new)) for _ in range(2))
            new[start : start + dice.randrange(200)] = dice.choice([b"", dice.randbytes(30), new[moved : moved + 300]])
        rebuilt = bytearray(base)
        differences.apply(rebuilt, differences.between(base, bytes(new)))
        assert rebuilt == new


def reply(state):
    return {"messages": [AIMessage(noise(len(state["messages"]), 4000))]}


def look() -> str:
    """Look."""
    return "seen"


def stock_agent():
    return create_agent(ScriptedModel(step for n in range(15) for step in (call("look"), noise(n, 4000))), [look])


GROWING = {
    "messages": lambda: chain(MessagesState, reply),
    "list": lambda: chain(State, lambda state: {"items": [noise(len(state["items"]), 4000)]}),
    "dict": lambda: chain(State, lambda state: {"notes": {str(len(state["notes"])): noise(len(state["notes"]), 4000)}}),
    "string": lambda: chain(State, lambda state: {"text": state.get("text", "") + noise(len(state["messages"]), 4000)}),
    "subgraph": lambda: chain(MessagesState, chain(MessagesState, reply)),
    "create_agent": stock_agent,
    "entrypoint": lambda: entrypoint()(lambda _, previous=None: [*(previous or []), noise(len(previous or []), 4000)]),
}


@pytest.mark.parametrize("shape", GROWING)
def test_late_turns_store_no_more_than_early_ones(hosting, sql, shape):
    graph = GROWING[shape]()
    agents = [hosting(graph) for _ in range(2)]
    sizes = []
    for turn in range(15):
        agents[turn % 2].graph.invoke(said("Go on."), config(), context=ANA)
        if turn % 5 == 4:
            sizes.append(stored_bytes(sql))

    assert 5 * 2000 < sizes[2] - sizes[1] < 1.15 * (sizes[1] - sizes[0])


def test_a_string_that_json_cannot_hold_is_stored(hosting):
    graph = hosting(chain(State, lambda state: {"text": "a\0b"}, lambda state: {"seed": 1})).graph
    graph.invoke(said("Hi"), config(), context=ANA)

    assert graph.get_state(config()).values["text"] == "a\0b"


@pytest.fixture
def talked(hosting):
    agent = hosting(chain(MessagesState, reply))
    for _ in range(3):
        agent.graph.invoke(said("Go on."), config(), context=ANA)
    return agent


def test_a_rollback_leaves_only_the_rows_from_before_its_run(talked, sql):
    before = (talked.graph.get_state(config()).values, stored_bytes(sql))
    run_id = uuid4()
    talked.graph.invoke(said("Never mind."), config() | {"metadata": {"run_id": str(run_id)}}, context=ANA)

    async def roll_back_and_go_on():
        async with talked.host.hold(talked.hosted, "t", ANA) as execution:
            await execution.graph.aget_state(config())
            await checkpoints.delete_of_run(execution.database, execution.lease, run_id)
            assert ((await execution.graph.aget_state(config())).values, stored_bytes(sql)) == before
            await execution.graph.ainvoke(said("Never mind."), config())

    loops.call(roll_back_and_go_on())

    assert [len(each.values["messages"]) for each in talked.graph.get_state_history(config(), limit=3)] == [8, 7, 6]


def test_a_copy_outlives_its_original(talked, hosting):
    values = talked.graph.get_state(config()).values

    async def copy():
        async with talked.host.hold(talked.hosted, "copy", ANA, create=True) as execution:
            await checkpoints.copy_thread(execution.database, execution.lease, "t", "ana")

    loops.call(copy())
    talked.thread("t", user="ana").delete()

    assert hosting(chain(MessagesState, reply)).graph.get_state(config("copy")).values == values


@pytest.mark.parametrize("how", ["deleted", "expired", "erased", "deleted by release 0.1.0"])
def test_no_value_outlives_its_thread(talked, sql, how):
    assert sql("SELECT FROM treadle.checkpoint_values")
    if how == "deleted":
        talked.thread("t", user="ana").delete()
    elif how == "expired":
        sql("UPDATE treadle.threads SET updated_at = now() - interval '2 days'")
        loops.call(threads.delete_expired(talked.host.database, 1, agent="agent"))
    elif how == "erased":
        loops.call(users.erase(talked.host.database, "ana"))
    else:
        for table in ("checkpoints", "checkpoint_blobs", "checkpoint_writes", "threads"):
            sql(f"DELETE FROM treadle.{table}")

    assert [sql(f"SELECT FROM treadle.{table}") for table in TABLES] == [[], [], [], []]


def test_an_export_holds_the_state_of_any_graph(hosting):
    def work(state):
        return reply(state) | {"text": noise("text"), "deltas": [noise("delta")]}

    lasting = chain(State, lambda state: {"notes": {"a": noise("inner")}}, checkpointer=True)
    agent = hosting(chain(State, work, lambda state: lasting.invoke({}) and None))
    first = agent.graph.invoke(said("First"), config(), context=ANA)["messages"][1]
    agent.graph.update_state(config(), {"messages": [RemoveMessage(first.id)]}, as_node="n1")
    hosting(entrypoint()(lambda _: noise("result")), name="flow").graph.invoke({"a": 1}, config("f"), context=ANA)

    flow, thread = loops.call(users.export(agent.host.database, "ana"))["threads"]

    assert [message["content"] for message in thread["messages"]] == ["First"]
    assert [message["content"] for message in thread["other_branches"]] == [first.text]
    assert thread["state"]["text"] == noise("text")
    assert noise("delta") in json.dumps(thread["state"]["deltas"])
    assert [state["notes"] for state in thread["subgraphs"].values()] == [{"a": noise("inner")}]
    assert flow["state"] == {"__previous__": noise("result")}


def test_a_write_that_a_failed_commit_held_goes_with_the_next(hosting, sql, monkeypatch):
    agent = hosting(chain(State, change))
    fetch = Database.fetch

    async def fail_once(*_):
        monkeypatch.setattr(Database, "fetch", fetch)
        raise DatabaseError("An outage.")

    async def write():
        async with agent.host.hold(agent.hosted, "t", ANA, create=True) as execution:
            at = config(checkpoint_ns="", checkpoint_id="1")
            monkeypatch.setattr(Database, "fetch", fail_once)
            with pytest.raises(DatabaseError):
                await execution.saver.aput_writes(at, [("deltas", [1])], "first")
            await execution.saver.aput_writes(at, [("deltas", [2])], "second")

    loops.call(write())

    assert len(sql("SELECT FROM treadle.checkpoint_writes")) == 2


class Items(TypedDict):
    items: Annotated[list, operator.add]


class DeltaItems(TypedDict):
    items: Annotated[list, DeltaChannel(joined)]


@pytest.mark.parametrize(("remembered", "steps_kept"), [(Items, 1), (DeltaItems, 6)])
def test_pruning_keeps_a_paused_subgraph_and_one_that_remembers(hosting, sql, remembered, steps_kept):
    ran = []
    lasting = chain(remembered, lambda state: {"items": [noise(len(state["items"]))]}, checkpointer=True)
    asking = chain(Inner, lambda state: ran.append(1), lambda state: {"text": interrupt("Which?")})
    agent = hosting(chain(State, lambda state: {"seed": len(lasting.invoke({})["items"])}, asking))
    for given in (said("One"), Command(resume="a"), said("Two")):
        agent.graph.invoke(given, config(), context=ANA)

    prune(agent)

    counts = sql("SELECT count(*) FROM treadle.checkpoints GROUP BY checkpoint_ns ORDER BY checkpoint_ns")
    assert [row["count"] for row in counts] == [1, steps_kept, 3]
    assert agent.graph.invoke(Command(resume="b"), config(), context=ANA)["text"] == "b"
    assert len(ran) == 2
    assert agent.graph.invoke(said("Three"), config(), context=ANA)["seed"] == 3


def test_pruning_refuses_to_lose_a_channel_that_the_graph_cannot_rebuild(hosting, sql):
    hosting(chain(State, lambda state: {"deltas": [1]})).graph.invoke(said("Hi"), config(), context=ANA)
    before = stored_bytes(sql)

    with pytest.raises(ConflictError, match="'deltas'"):
        prune(hosting(chain(MessagesState, reply)))
    assert stored_bytes(sql) == before
