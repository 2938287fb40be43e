"""Two users of one server's graphs, of whom one tries to get what is the other's."""

import json
import operator
from typing import Annotated, Any, TypedDict

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.graph import START, StateGraph
from langgraph.types import CachePolicy, Send
from langgraph_sdk.errors import ConflictError, PermissionDeniedError, UnprocessableEntityError

from tests.server import hosted
from treadle import loops
from treadle.store import users

MODES = ["values", "updates", "messages", "custom", "tasks", "checkpoints", "debug", "events", "tools"]
locked_out = set()


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    seen: Any


def look(state, config, runtime):
    given = config["configurable"]
    ids = [given["user_id"], given["langgraph_auth_user_id"], given["langgraph_auth_user"].identity]
    org = [given.get("org"), (runtime.context or {}).get("org")]
    return {"seen": {"ids": ids, "thread": given["thread_id"], "org": org}}


def graph_of(node, **options):
    return StateGraph(State).add_node("node", node, **options).add_edge(START, "node")


def personal(config):
    """Its routers and its config hold a secret of the user whom it is made for."""
    user = config["configurable"]["langgraph_auth_user"]
    assert user.identity not in locked_out
    secret = f"{user['token']} of {user.identity}"
    builder = StateGraph(State).add_node("plan", lambda _: {}).add_node("work", lambda key: {"log": [key]})
    for source in (START, "plan"):
        builder.add_conditional_edges(source, lambda _: [Send("work", secret)])
    return builder.compile().with_config(metadata={"key": secret})


@pytest.fixture(scope="module")
def shared_site(server):
    cached = graph_of(look, cache_policy=CachePolicy()).compile(cache=InMemoryCache())
    graphs = {
        "look": graph_of(graph_of(look).compile()),
        "personal": personal,
        "cached": graph_of(cached),
        "hidden": graph_of(lambda state, graph=cached: graph.invoke(state)),
    }
    with hosted.hosting(server, graphs=graphs) as served:
        yield served


@pytest.fixture
def site(shared_site):
    shared_site.handler = None
    return shared_site


@pytest.fixture
def ana(site):
    return site.connect()


@pytest.fixture
def bo(site):
    return site.connect()


def test_no_setting_of_a_run_or_an_assistant_names_another_user_or_thread(ana, bo):
    hers, his = (user.threads.create()["thread_id"] for user in (ana, bo))
    forged = dict.fromkeys(["user_id", "langgraph_auth_user", "langgraph_auth_user_id"], ana.user) | {"thread_id": hers}
    settings = {"config": {"configurable": forged, "metadata": forged}, "context": forged, "metadata": forged}
    assistant = bo.assistants.create("look", **settings)["assistant_id"]

    for assistant_id, options in (("look", settings), (assistant, {})):
        seen = bo.runs.wait(his, assistant_id, input={}, **options)["seen"]
        assert (seen["ids"], seen["thread"]) == ([bo.user] * 3, his)


def test_the_fields_of_a_user_are_in_no_stream_history_or_export(site, ana):
    thread = ana.threads.create()["thread_id"]
    events = list(ana.runs.stream(thread, "look", input={}, stream_mode=MODES, stream_subgraphs=True))
    exported = loops.call(users.export(site.app.state.database, ana.user))

    assert events[-1].event == "end"
    assert "a-secret-token" not in json.dumps(
        [events, ana.threads.get_history(thread), ana.runs.list(thread), exported]
    )


@pytest.mark.parametrize("graph", ["cached", "hidden"])
def test_a_subgraphs_cache_gives_no_user_anothers_result(ana, bo, graph):
    for user in (ana, bo):
        assert user.runs.wait(None, graph, input={"log": ["same"]})["seen"]["ids"] == [user.user] * 3


def test_a_subgraphs_cache_still_serves_its_own_user(ana):
    first, second = (ana.runs.wait(None, "cached", input={"log": ["same"]}) for _ in range(2))

    assert first["seen"]["thread"] == second["seen"]["thread"]


def test_an_update_is_routed_by_the_users_own_graph(ana, bo):
    thread = bo.threads.create(graph_id="personal")["thread_id"]
    ana.runs.wait(None, "personal", input={"log": []})
    bo.threads.update_state(thread, {"log": []}, as_node="plan")

    assert bo.runs.wait(thread, "personal")["log"] == [f"a-secret-token of {bo.user}"]


def test_when_the_factory_fails_anothers_graph_keeps_the_input_and_leaves_nothing_of_theirs(ana, bo):
    thread = bo.threads.create(graph_id="personal")["thread_id"]
    ana.runs.wait(None, "personal", input={"log": []})
    locked_out.add(bo.user)
    with pytest.raises(ConflictError, match="the factory personal failed"):
        bo.threads.update_state(thread, {"log": []}, as_node="plan")
    assert "__error__" in bo.runs.wait(thread, "personal", input={"log": ["first"]}, raise_error=False)
    history = bo.threads.get_history(thread)
    locked_out.clear()

    assert ana.user not in str(history)
    log = bo.runs.wait(thread, "personal", input={"log": ["second"]})["log"]
    assert log == ["first", "second", f"a-secret-token of {bo.user}"]


@pytest.mark.parametrize("place", ["configurable", "context"])
def test_what_a_handler_sets_in_one_place_cannot_be_undone_in_the_other(site, bo, place):
    def set_org(ctx, value):
        if ctx.action == "create_run":
            {**value["kwargs"], **value["kwargs"]["config"]}[place]["org"] = "his"

    def run(configurable, context):
        body = {"assistant_id": "look", "input": {}, "config": {"configurable": configurable}, "context": context}
        return bo.http.post("/runs/wait", json=body)["seen"]["org"]

    site.handler = set_org
    hers = {"org": "hers"}

    assert run(hers, {}) == run({}, hers) == run(hers, hers) == ["his", "his"]
    with pytest.raises(UnprocessableEntityError, match="different values of 'org'"):
        run(**{"configurable": hers, "context": hers, place: {"org": "his"}})


def test_a_handler_can_refuse_a_graph_whichever_assistant_names_it(site, bo):
    assistant = bo.assistants.create("look")["assistant_id"]
    site.handler = lambda ctx, value: (
        ctx.action != "create_run" or value["kwargs"]["config"]["configurable"]["graph_id"] != "look"
    )

    with pytest.raises(PermissionDeniedError):
        bo.runs.create(None, assistant, input={}, config={"configurable": {"graph_id": "cached"}})
