"""Rating an answer, over HTTP and through the library."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from tests.server import hosted
from tests.server.harness import until_held, user
from tests.standin import calls, script
from treadle import loops
from treadle.errors import InvalidInputError, NotFoundError, ThreadNotFoundError
from treadle.store import ratings, threads


def rate(client, thread, message, score=1, **more):
    return client.raw.post(f"/threads/{thread}/feedback", json={"message_id": message["id"], "score": score, **more})


def scores(client, thread):
    return [(each["score"], each["comment"]) for each in client.raw.get(f"/threads/{thread}/feedback").json()]


def test_only_the_owner_rates_and_only_an_answer_and_twice_is_once(client, connect, thread):
    given = user(script(calls(("track", {"order": "7"})), "In Hangzhou"))
    asked, call, result, answer = client.runs.wait(thread, "agent", input=given)["messages"]

    first = rate(client, thread, answer, -1, comment=" 不对\x00 ").json()
    assert rate(client, thread, answer, -1, comment="不对\x00").json() == first
    assert client.raw.get(f"/threads/{thread}/feedback").json() == [first]
    assert (first["message_id"], first["comment"]) == (answer["id"], "不对\ufffd")

    refused = [rate(client, thread, message) for message in (asked, call, result)]
    refused += [rate(client, thread, answer, score) for score in (0, 2, True, "1", None)]
    refused += [rate(client, thread, answer, comment="x" * 2001), rate(client, thread, answer, user_id="bo")]
    assert {response.status_code for response in refused} == {422}

    other = connect()
    own, copy = other.threads.create()["thread_id"], client.threads.copy(thread)["thread_id"]
    missing = [rate(client, thread, {"id": "none"}), rate(other, thread, answer), rate(other, own, answer)]
    missing += [other.raw.get(f"/threads/{thread}/feedback"), other.raw.delete(f"/threads/{thread}/feedback/x")]
    assert {response.status_code for response in missing} == {404}
    assert (scores(client, thread), scores(client, copy)) == ([(-1, "不对\ufffd")], [])

    rate(client, thread, answer, comment=None)
    rate(client, copy, answer, -1)
    assert (scores(client, thread), scores(client, copy)) == ([(1, "")], [(-1, "")])
    assert [client.raw.delete(f"/threads/{thread}/feedback/{answer['id']}").status_code for _ in "12"] == [204, 204]
    assert scores(client, thread) == []

    client.threads.delete(copy)
    other.threads.create(thread_id=copy)
    assert scores(other, copy) == []


def test_a_busy_thread_is_rated_at_once_and_a_rollback_takes_only_its_own_ratings(client, thread, gate):
    earlier = client.runs.wait(thread, "agent", input=user("Before"))["messages"][-1]
    holding = script(calls(("hold", {"until": str(gate)}), say="One moment"))
    stream = client.runs.stream(thread, "agent", input=user(holding), stream_mode="custom")
    run_id = until_held(stream)[0].data["run_id"]

    rate(client, thread, earlier, comment="Stays")
    rate(client, thread, client.threads.get_state(thread)["values"]["messages"][-1], -1)
    assert scores(client, thread) == [(1, "Stays"), (-1, "")]

    client.runs.cancel(thread, run_id, wait=True, action="rollback")
    assert scores(client, thread) == [(1, "Stays")]


class Dicts(TypedDict):
    messages: Annotated[list, operator.add]


def test_a_graphs_answers_are_rated_on_any_branch_as_its_auth_allows(server):
    def replying(schema, reply):
        return StateGraph(schema).add_node("say", lambda _: {"messages": [reply()]}).add_edge(START, "say").compile()

    graphs = {
        "chat": replying(MessagesState, lambda: AIMessage("Hello")),
        "dicts": replying(Dicts, lambda: {"role": "assistant", "content": "Hello", "id": "a/b"}),
    }
    with hosted.hosting(server, graphs=graphs) as site:
        ana = site.connect()
        thread, of_dicts = (ana.threads.create()["thread_id"] for _ in graphs)
        left_behind = ana.runs.wait(thread, "chat", input=user("Hi"))["messages"][-1]
        before = ana.threads.get_history(thread)[1]["checkpoint"]
        again = ana.runs.wait(thread, "chat", checkpoint=before)["messages"][-1]
        as_dict = ana.runs.wait(of_dicts, "dicts", input=user("Hi"))["messages"][-1]
        rate(ana, thread, left_behind, -1)
        rate(ana, thread, again)
        assert (scores(ana, thread), rate(ana, of_dicts, as_dict).status_code) == ([(-1, ""), (1, "")], 200)

        site.handler = lambda ctx, value: ctx.action == "read"
        refused = [rate(ana, of_dicts, as_dict, -1), ana.raw.delete(f"/threads/{of_dicts}/feedback/a%2Fb")]
        assert ([each.status_code for each in refused], scores(ana, of_dicts)) == ([403, 403], [(1, "")])
        site.handler = lambda ctx, value: ctx.action != "delete"  # Taking a rating back deletes no thread.
        ana.raw.delete(f"/threads/{of_dicts}/feedback/a%2Fb")
        assert site.sql("SELECT agent FROM treadle.ratings") == [{"agent": "chat"}] * 2


def test_the_library_rates_and_a_rating_never_lands_in_a_later_thread_of_the_same_id(make_agent):
    agent = make_agent()
    thread, database = agent.thread("t", user="ana"), agent.host.database
    answer = thread.run("Hi").messages[-1].id

    rating = thread.rate(answer, -1, "Too short")
    assert (thread.ratings(), rating.score, rating.comment) == ([rating], -1, "Too short")
    for arguments in ((answer, True), (answer, 1, None), (answer, 1, "x" * 2001), (None, 1)):
        with pytest.raises(InvalidInputError):
            thread.rate(*arguments)
    with pytest.raises(NotFoundError):
        agent.thread("t", user="bo").unrate(answer)
    thread.unrate(answer)
    assert thread.ratings() == []

    as_it_was_read = loops.call(threads.get(database, "t", "ana"))
    thread.delete()
    thread.run("Anew")
    with pytest.raises(ThreadNotFoundError):
        loops.call(ratings.put(database, as_it_was_read, agent.name, answer, 1, ""))


def test_a_rating_does_not_outlive_an_answer_that_is_rolled_back_as_it_is_stored(make_agent, sql, monkeypatch):
    thread = make_agent().thread("t", user="ana")
    answer = thread.run("Hi").messages[-1].id
    put = ratings.put

    async def put_after_rollback(*arguments):
        sql("DELETE FROM treadle.checkpoints")
        return await put(*arguments)

    monkeypatch.setattr(ratings, "put", put_after_rollback)
    with pytest.raises(NotFoundError, match="no message"):
        thread.rate(answer, -1, "Wrong")
    assert thread.ratings() == []
