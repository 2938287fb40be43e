"""`treadle threads import`, from tables that LangGraph's own saver and Store have written."""

import json
import operator
from datetime import timedelta
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.store.postgres import PostgresStore
from langgraph.types import Command, Send, interrupt

from tests.helpers import ANA, config, said
from tests.store.graphs import chain, stored_bytes
from tests.store.test_large_values import Inner, State, noise, outline, reply
from treadle import Agent, Context
from treadle.errors import ThreadNotFoundError
from treadle.store.importing import thread_copy

BY_KEY = ["--graph", "shop", "--user-key", "user_id"]


def confirm(state):
    if state["messages"][-2].text == "Pay":
        return {"text": interrupt("Sure?")}
    return {}


def note(state):
    return {"text": state.get("text", "") + noise(len(state["messages"])), "deltas": [len(state["messages"])]}


def shop_graph(checkpointer=None):
    return chain(State, note, chain(Inner, reply, confirm), checkpointer=checkpointer)


@pytest.fixture
def saver(database):
    """The source is the schema `public` of Treadle's own database, as it is for a team that stays where it was."""
    with PostgresSaver.from_conn_string(database) as saver:
        saver.setup()
        yield saver


@pytest.fixture
def old(saver):
    return shop_graph(saver)


@pytest.fixture
def old_store(database):
    with PostgresStore.from_conn_string(database) as store:
        store.setup()
        yield store


@pytest.fixture
def agent(database):
    with Agent.from_graph(shop_graph(), name="shop", shared_namespaces=["docs"]) as agent:
        yield agent


@pytest.fixture
def imported(treadle, database):
    """Run the command, and return each name's result, or the reason for its skip."""

    def run(*options):
        lines = treadle("threads", "import", database, "--json", *options).out.splitlines()
        return {each["name"]: each["reason"] or each["result"] for each in map(json.loads, lines)}

    return run


def talk(graph, thread_id="t", text="Hello", **metadata):
    graph.invoke(said(text), config(thread_id, **metadata))


def history(graph, thread_id="t"):
    return [(each.config, each.parent_config, outline(each)) for each in graph.get_state_history(config(thread_id))]


def test_a_thread_comes_with_its_history_and_its_pause_and_goes_on_for_its_user_alone(old, agent, imported, sql):
    name = "订单 #42"
    for text in ["Where is my order?", *["More"] * 6]:
        talk(old, name, text, user_id="ana")
    old.invoke(said("A branch"), list(old.get_state_history(config(name)))[4].config)
    talk(old, name, "Pay")

    assert imported(*BY_KEY) == {name: "copied"}

    assert history(agent.graph, name) == history(old, name)
    [ours], [theirs] = (graph.get_state(config(name), subgraphs=True).tasks for graph in (agent.graph, old))
    assert outline(ours.state) == outline(theirs.state)
    assert sql("SELECT user_id, title, status FROM treadle.threads") == [
        {"user_id": "ana", "title": "Where is my order?", "status": "interrupted"}
    ]
    assert stored_bytes(sql, name) < sql("SELECT sum(length(blob)) AS size FROM checkpoint_blobs")[0]["size"] / 2
    with pytest.raises(ThreadNotFoundError):
        agent.graph.invoke(Command(resume="no"), config(name), context=Context("bob"))
    assert agent.graph.invoke(Command(resume="yes"), config(name), context=ANA) == old.invoke(
        Command(resume="yes"), config(name)
    )
    assert len(agent.graph.invoke(said("Thanks"), config(name), context=ANA)["messages"]) == 18


def test_a_second_import_brings_what_is_new_and_undoes_nothing(old, agent, imported):
    for name in ("same", "newer", "used", "deleted"):
        talk(old, name, user_id="ana")
    assert set(imported(*BY_KEY).values()) == {"copied"}
    agent.graph.invoke(said("In Treadle"), config("used"), context=ANA)
    agent.thread("deleted", user="ana").delete()
    agent.graph.invoke(said("Mine"), config("bobs"), context=Context("bob"))
    agent.graph.invoke(said("Mine"), config("anas"), context=ANA)
    before = {name: history(agent.graph, name) for name in ("used", "bobs", "anas")}
    for name in ("newer", "used", "deleted", "bobs", "anas", "new"):
        talk(old, name, user_id="ana")

    assert imported(*BY_KEY) == {
        "same": "unchanged",
        "newer": "copied",
        "new": "copied",
        "used": "it has changed, but its copy has been used in Treadle since",
        "deleted": "its copy has been deleted in Treadle",
        "bobs": "its id is that of another user's thread in Treadle",
        "anas": "Treadle already has one that was not copied from it",
    }
    assert history(agent.graph, "newer") == history(old, "newer")
    assert {name: history(agent.graph, name) for name in before} == before
    assert imported(*BY_KEY, "--restore-deleted")["deleted"] == "copied"


def test_an_original_that_began_again_does_not_replace_its_copy(old, saver, imported):
    talk(old, user_id="ana")
    imported(*BY_KEY)
    saver.delete_thread("t")
    talk(old, user_id="ana")

    assert imported(*BY_KEY) == {"t": "it does not go on from its copy's last checkpoint"}


def test_it_says_what_it_skipped_and_why(old, treadle, database, sql):
    talk(old, "number", user_id=7)
    talk(old, "nobody\x1b[2J")
    talk(old, "two", user_id="ana")
    talk(old, "two", user_id="bob")
    talk(old, "other", user_id="ana", graph_id="billing")
    talk(old, "secret", user_id="ana")
    talk(old, "x" * 400, user_id="ana")
    talk(old, "everyone", user_id="@shared")
    sql("UPDATE checkpoint_blobs SET type = 'msgpack+aes' WHERE thread_id = 'secret'")

    printed = treadle("threads", "import", database, *BY_KEY)

    reasons = ["no user was found", "more than one user_id", "graph_id=billing", "'msgpack+aes'", "id is not valid"]
    assert [reason for reason in [*reasons, "@shared cannot"] if reason not in printed.out] == []
    assert "\x1b" not in printed.out
    assert "Threads: 1 copied, 0 unchanged, 6 skipped." in printed.err
    assert sql("SELECT id, user_id FROM treadle.threads") == [{"id": "number", "user_id": "7"}]


def test_a_function_finds_users_and_a_dry_run_copies_nothing(old, old_store, imported, tmp_path, sql):
    (tmp_path / "mine.py").write_text(
        "def user_of(found):\n"
        "    if found.kind == 'item':\n"
        "        return found.value.get('owner')\n"
        "    return {'ana-1': 'ana', 'guest': None}[found.id]\n"
    )
    for name in ("ana-1", "guest", "odd"):
        talk(old, name, tenant="a")
    talk(old, "elsewhere", tenant="b")
    old_store.put(("notes",), "k", {"owner": "bob"})
    options = ["--graph", "shop", "--where", "tenant=a", "--user-function", "mine.py:user_of", "--user", "visitor"]

    planned = imported(*options, "--dry-run")

    assert [sql(f"SELECT FROM treadle.{table}") for table in ("threads", "store", "imports")] == [[], [], []]
    assert imported(*options) == planned
    assert planned["odd"] == "the function that finds users raised KeyError('odd')"
    assert sql("SELECT user_id FROM treadle.threads ORDER BY id") == [{"user_id": "ana"}, {"user_id": "visitor"}]
    assert sql("SELECT prefix FROM treadle.store") == [{"prefix": "user:bob.notes"}]


@pytest.mark.parametrize("function", ["look_up", "run_look_up"])
def test_a_function_may_await_its_answer_and_give_a_uuid(old, imported, tmp_path, sql, function):
    (tmp_path / "mine.py").write_text(
        "import asyncio, uuid\n"
        "async def look_up(found):\n"
        "    return uuid.UUID(int=0)\n"
        "def run_look_up(found):\n"
        "    return asyncio.run(look_up(found))\n"
    )
    talk(old)

    assert imported("--graph", "shop", "--user-function", f"mine.py:{function}") == {"t": "copied"}
    assert sql("SELECT user_id FROM treadle.threads") == [{"user_id": "00000000-0000-0000-0000-000000000000"}]


def test_a_project_gives_its_graphs_its_time_to_live_and_its_shared_namespaces(
    old, old_store, treadle, database, tmp_path, sql
):
    keys = {"checkpointer": {"ttl": {"default_ttl": 90}}, "treadle": {"shared_namespaces": [["docs"]]}}
    (tmp_path / "langgraph.json").write_text(json.dumps({"graphs": {"shop": "./shop.py:graph"}, **keys}))
    talk(old, "orders/42")
    old_store.put(("docs",), "hours", {"opens": 9})
    command = ["--project", "langgraph.json", "threads", "import", database, "--user", "ana", "--graph"]

    assert "has no graph 'shoq'" in treadle(*command, "shoq", code=1).err
    printed = treadle(*command, "shop")

    assert "90 minutes" in printed.err
    assert "orders/42: no URL can hold this id" in printed.err
    assert sql("SELECT ttl FROM treadle.threads") == [{"ttl": timedelta(minutes=90)}]
    assert sql("SELECT prefix FROM treadle.store") == [{"prefix": "@shared.docs"}]


def test_copies_get_the_metadata_that_an_auth_filters_by_also_in_a_later_import(old, imported, sql):
    talk(old, "early", user_id="ana")
    imported(*BY_KEY)
    talk(old, "late", user_id="bob")

    assert imported(*BY_KEY, "--metadata", "owner={user}") == {"early": "unchanged", "late": "copied"}

    rows = sql("SELECT metadata FROM treadle.threads ORDER BY id")
    assert [row["metadata"] for row in rows] == [{"owner": "ana"}, {"owner": "bob"}]
    talk(old, "early", user_id="ana")
    assert imported(*BY_KEY)["early"] == "copied"


def test_items_keep_their_namespaces_and_are_their_users_own(old_store, agent, imported):
    for number in range(120):
        old_store.put(("memories", "ana"), str(number), {"n": number})
    old_store.put(("memories", "bob", "100%"), "tea", {"likes": "茶"}, ttl=60)
    old_store.put(("docs", "faq"), "returns", {"days": 7})
    old_store.put(("settings",), "theme", {})
    options = ["--user-namespace", "memories.{user}", "--shared", "docs"]

    assert imported(*options)["settings/theme"] == "no user was found for it"

    anas, bobs = (agent.host.store(Context(user)) for user in ("ana", "bob"))
    assert len(anas.search(("memories",), limit=200)) == 120
    [ours], [theirs] = (store.search(("memories", "bob")) for store in (bobs, old_store))
    assert ours.dict() == theirs.dict()
    assert anas.get(("docs", "faq"), "returns").value == bobs.get(("docs", "faq"), "returns").value == {"days": 7}

    anas.put(("memories", "ana"), "1", {"n": "Treadle's"})
    anas.delete(("memories", "ana"), "2")
    for key in "123":
        old_store.put(("memories", "ana"), key, {"n": "later"})
    imported(*options)
    found = [anas.get(("memories", "ana"), key) for key in "1234"]
    assert [item and item.value["n"] for item in found] == ["Treadle's", None, "later", 4]


def test_it_does_not_bring_back_an_erased_user(old, old_store, imported, treadle, sql):
    talk(old, user_id="ana")
    old_store.put(("ana",), "k", {})
    options = [*BY_KEY, "--user-namespace", "{user}"]
    imported(*options)
    treadle("users", "erase", "ana", "--yes")

    assert set(imported(*options).values()) == {"its copy has been deleted in Treadle"}
    assert sql("SELECT FROM treadle.threads") == sql("SELECT FROM treadle.store") == []


def test_a_copy_that_is_stopped_halfway_leaves_the_earlier_one(old, agent, imported, treadle, database, monkeypatch):
    talk(old, user_id="ana")
    imported(*BY_KEY)
    before = history(agent.graph)
    talk(old)

    async def try_to_write(source, target, thread):
        await replace(source, target, thread)
        await source._fetch("DELETE FROM checkpoints")

    replace = thread_copy._replace
    with monkeypatch.context() as patched:
        patched.setattr(thread_copy, "_replace", try_to_write)
        assert "read-only transaction" in treadle("threads", "import", database, *BY_KEY, code=1).err

    assert history(agent.graph) == before
    assert imported(*BY_KEY) == {"t": "copied"}


class Numbers(TypedDict):
    numbers: Annotated[list[int], operator.add]


def test_an_early_releases_tables_in_another_schema_keep_their_pending_sends(saver, imported, sql):
    builder = StateGraph(Numbers).add_node("double", lambda number: {"numbers": [2 * number]})
    builder.add_conditional_edges(START, lambda state: [Send("double", number) for number in state["numbers"]])
    builder.compile(saver).invoke({"numbers": [1, 2]}, config(), interrupt_before="*")
    sql("""UPDATE checkpoints SET checkpoint = checkpoint #- '{channel_versions,__pregel_tasks}' || '{"v": 3}'""")
    sql("DELETE FROM checkpoint_blobs WHERE channel = '__pregel_tasks'")
    sql("ALTER TABLE checkpoint_writes DROP task_path")
    sql('ALTER SCHEMA public RENAME TO "Old app"')

    assert imported("--graph", "agent", "--user", "ana", "--schema", "Old app") == {"t": "copied"}

    with Agent.from_graph(builder) as agent:
        assert agent.graph.invoke(None, config(), context=ANA) == {"numbers": [1, 2, 2, 4]}


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (["--graph", "shop"], "--user-key"),
        (["--user-key", "user_id"], "--graph"),
        (["--graph", "a/b", "--user", "ana"], "cannot name a graph"),
        (["--user-namespace", "memories"], "{user}"),
        ([*BY_KEY, "--where", "tenant"], "KEY=VALUE"),
        (BY_KEY, "--schema"),
        ([*BY_KEY, "--schema", "treadle"], "Treadle's own"),
    ],
)
def test_a_mistake_names_its_remedy(treadle, database, options, remedy):
    assert remedy in treadle("threads", "import", database, *options, code=1).err
