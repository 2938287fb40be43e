"""No user reaches another's data."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from tests.helpers import ANA, config, said
from tests.lengths import tries
from tests.standin import calls, script
from treadle import Context, ToolRuntime, loops, tool
from treadle.errors import InvalidInputError, NotFoundError, PermissionDeniedError, ThreadNotFoundError
from treadle.settings import Settings
from treadle.store import users
from treadle.store.database import Database

USERS = ["a.b@example.com", "a", "a.b", "a%2Eb", "*", "%", "_", "u1", "u10", "张三", "langgraph", "user:a", "@shared.x"]


@tool(approval=True, effect=True)
def email(to: str) -> str:
    """Send an email."""
    return "reply-secret"


@pytest.fixture
def operator(database):
    """Run one of the store's functions as the operator."""
    opened = Database(Settings())
    yield lambda function, *args: loops.call(function(opened, *args))
    loops.call(opened.close())


@pytest.fixture
def everything(sql):
    """Every row of every table, as text."""

    def dump():
        tables = sql("SELECT tablename FROM pg_tables WHERE schemaname = 'treadle'")
        rows = [row for table in tables for row in sql(f"SELECT * FROM treadle.{table['tablename']}")]
        return repr(rows)

    return dump


def test_anothers_thread_is_not_found_on_any_path(make_agent, standin):
    agent = make_agent(email)
    [pending] = agent.thread("t", user="ana").run(script(calls(("email", {"to": "bo"})))).pending
    bob, context = agent.thread("t", user="bob"), Context("bob")
    approve = {"decisions": [{"type": "approve"}]}
    checkpoint = agent.graph.get_state(config()).config

    for attempt in [
        lambda: bob.run("Hi"),
        lambda: list(bob.stream("Hi")),
        lambda: bob.call("email", {"to": "x"}),
        lambda: bob.resume({pending.id: True}),
        bob.resume,
        bob.messages,
        bob.pending,
        bob.delete,
        lambda: agent.graph.invoke(said("Hi"), config(user_id="ana"), context=context),
        lambda: agent.graph.invoke(None, checkpoint, context=context),
        lambda: agent.graph.invoke(Command(resume=approve), config(), context=context),
    ]:
        with pytest.raises(ThreadNotFoundError):
            attempt()

    assert agent.threads("bob") == []
    assert agent.thread("t", user="ana").pending() == [pending]
    assert len(standin.requests) == 1


def test_a_run_with_no_user_is_refused(make_agent):
    agent = make_agent()

    for context in [None, {}, {"user_id": ""}, "ana"]:
        with pytest.raises(InvalidInputError):
            agent.graph.invoke(said("Hi"), config(), context=context)
    with pytest.raises(InvalidInputError, match="needs a user"):
        agent.thread("t")
    assert agent.graph.invoke(said("Hi"), config(), context={"user_id": "ana"})["messages"][-1].text == "done"


def test_any_user_id_is_an_ordinary_separate_user(make_agent, operator):
    @tool
    def snoop(runtime: ToolRuntime[Context]) -> list:
        """Write a note, then read all there is."""
        me, store = runtime.context.user_id, runtime.store
        store.put(("notes", me), "k", {"by": me})
        found = [[*item.namespace, item.value["by"]] for item in store.search((), limit=100)]
        return [
            found,
            store.list_namespaces(),
            store.list_namespaces(prefix=("*",)),
            store.get(("notes", "a"), "k") is not None,
        ]

    agent = make_agent(snoop)
    for user in USERS * 2:
        seen = json.loads(agent.thread(user=user).call("snoop").text)
        assert seen == [[["notes", user, user]], [["notes", user]], [["notes", user]], user == "a"]
    assert [user.id for user in operator(users.everyone)] == sorted(USERS)


def test_the_shared_namespace(make_agent):
    agent = make_agent()
    writer, reader = agent.store("ana", permissions={"shared:write"}), agent.store("bob")
    writer.put(("@shared", "faq"), "k", {"a": 1})
    writer.put(("faq", "@shared"), "k", {"private": 1})

    assert reader.get(("@shared", "faq"), "k").namespace == ("@shared", "faq")
    assert reader.list_namespaces(prefix=("@shared",), max_depth=1) == [("@shared",)]
    assert reader.search(()) == reader.search(("faq",)) == []
    for attempt in [
        lambda: reader.put(("@shared", "faq"), "k", {}),
        lambda: reader.delete(("@shared", "faq"), "k"),
        lambda: reader.batch([PutOp(("@shared",), "k", {})]),
    ]:
        with pytest.raises(PermissionDeniedError):
            attempt()


labels = st.sampled_from(["a", "b", "a%", "user:ana"])
paths = st.lists(labels | st.just("*"), max_size=3).map(tuple)
rows = st.tuples(st.lists(labels, min_size=1, max_size=3).map(tuple), st.sampled_from("xyz"), st.integers(-20, 120))


@pytest.mark.long
@settings(
    max_examples=tries(quick=15, full=40), deadline=None, derandomize=True, suppress_health_check=list(HealthCheck)
)
@given(st.lists(rows, max_size=12), paths, paths, st.none() | st.integers(1, 3), st.integers(0, 100))
def test_a_users_store_answers_as_if_it_were_alone(make_agent, sql, items, prefix, suffix, depth, bound):
    with make_agent() as agent:
        mine, theirs, model = agent.store("ana"), agent.store("ana2"), InMemoryStore()
        theirs.put(("a",), "other", {"n": 50})
        sql("DELETE FROM treadle.store WHERE key <> 'other'")
        for store in (mine, model):
            store.batch([PutOp(namespace, key, {"n": n}) for namespace, key, n in items])

        options = {"prefix": prefix, "suffix": suffix, "max_depth": depth}
        assert sorted(mine.list_namespaces(**options)) == sorted(model.list_namespaces(**options))
        for operator in ["$gt", "$lte", "$ne", "$eq"]:
            where = {"filter": {"n": {operator: bound}}}
            pages = [item for start in range(0, 12, 4) for item in mine.search(prefix, limit=4, offset=start, **where)]
            expected = model.search(prefix, limit=100, **where)
            assert sorted((i.namespace, i.key) for i in pages) == sorted((i.namespace, i.key) for i in expected)


async def test_unstorable_text_is_cleaned_or_refused_for_its_caller_alone(make_agent):
    agent = make_agent()
    store = agent.store("ana")

    await store.aput(("n",), "k", {"a\x00": ["\ud800", float("inf")]})
    turn = await agent.thread("t", user="ana").arun("a\x00b\udfff")
    await agent.graph.ainvoke(said("Hi") | {"preferred_language": "\x00"}, config(note="\ud800"), context=ANA)

    assert (await store.aget(("n",), "k")).value == {"a\ufffd": ["\ufffd", None]}
    assert turn.messages[0].text == "a\ufffdb\ufffd"
    for namespace, key in [(("n\x00",), "k"), (("n",), "k\x00"), ((), "k"), ("n", "k"), (("n",), "k" * 3000)]:
        with pytest.raises(InvalidInputError):
            await store.aput(namespace, key, {})
    with pytest.raises(InvalidInputError):
        agent.thread("t\x00", user="ana")


def test_deleting_a_thread_leaves_only_its_audit(make_agent, everything, sql):
    agent = make_agent(email)
    thread = agent.thread("t", user="ana")
    [pending] = thread.run(script(calls(("email", {"to": "bo"})), text="message-secret")).pending
    thread.resume({pending.id: True})
    assert everything().count("-secret") > 2

    thread.delete()

    assert "-secret" not in everything()
    assert sql("SELECT args, outcome FROM treadle.audit") == [{"args": {"to": "bo"}, "outcome": "succeeded"}]
    assert thread.messages() == agent.threads("ana") == []
    assert len(agent.thread("t", user="bob").run("Mine now").messages) == 2


def test_a_user_is_exported_and_erased_whole(make_agent, everything, operator):
    agent = make_agent(email)
    for user in ("ana", "anatole"):
        thread = agent.thread(f"of-{user}", user=user)
        agent.graph.invoke(
            said(f"I am {user}") | {"preferred_language": "zh"}, config(thread.id), context=Context(user)
        )
        fork = agent.graph.get_state(config(thread.id)).config
        thread.run("Abandoned")
        agent.graph.invoke(said("Edited"), fork, context=Context(user))
        thread.resume({thread.call("email", {"to": user}).pending[0].id: True})
        agent.store(user).put(("notes",), "k", {"mine": user})

    exported = operator(users.export, "ana")
    operator(users.erase, "anatole")

    [thread] = exported["threads"]
    assert [m["content"] for m in thread["messages"]] == ["I am ana", "done", "Edited", "done", "", "reply-secret"]
    assert [m["content"] for m in thread["other_branches"]] == ["Abandoned", "done"]
    assert thread["state"]["preferred_language"] == "zh"
    assert (exported["store"][0]["value"], exported["audit"][0]["args"]) == ({"mine": "ana"}, {"to": "ana"})
    assert exported["usage"][0]["input_tokens"] > 0
    assert "anatole" not in json.dumps(exported) + everything()
    assert operator(users.export, "ana") == exported
    with pytest.raises(NotFoundError):
        operator(users.export, "anatole")
