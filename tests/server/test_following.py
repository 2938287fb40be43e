"""`threads.join_stream`, a thread's branches, and searching threads by their words."""

import random
import time
from contextlib import closing

import jwt
import psycopg
import pytest
from langgraph_sdk.errors import NotFoundError, UnprocessableEntityError

from tests.server.conftest import SECRET
from tests.server.harness import texts, until_held, user
from tests.standin import calls, script
from treadle import Agent
from treadle.store import word_match


def until(stream, is_last):
    events = []
    for event in stream:
        if event.event:
            events.append(event)
            if is_last(event):
                return events
    raise AssertionError(f"the stream ended first: {events}")


def is_done(event):
    return event.event == "metadata" and event.data.get("status") == "run_done"


def is_state(event):
    return event.event == "state_update"


def test_a_stream_has_the_open_run_and_later_ones_and_goes_on_from_any_event(client, thread, gate):
    client.runs.wait(thread, "agent", input=user(script("before")))
    held = user(script(calls(("hold", {"until": str(gate)})), "first"))
    first = client.runs.create(thread, "agent", input=held, stream_mode=["custom", "updates"])["run_id"]
    with closing(client.threads.join_stream(thread)) as stream:
        events = until_held(stream)
        gate.touch()
        events += until(stream, is_done)
        second = client.runs.create(thread, "agent", input=user(script({"status": 402})))["run_id"]
        events += until(stream, is_done)

    events = [event for event in events if event.event]
    marks = [(event.data["run_id"], event.data.get("status")) for event in events if event.event == "metadata"]
    assert marks == [(first, None), (first, "run_done"), (second, None), (second, "run_done")]
    assert (events[-2].event, events[-2].data["error"]) == ("error", "ModelBalanceError")
    for position in range(len(events) - 2):
        with closing(client.threads.join_stream(thread, last_event_id=events[position].id)) as again:
            assert until(again, lambda event: event == events[-1]) == events[position + 1 :]
    with closing(client.threads.join_stream(thread, last_event_id="-", stream_mode="lifecycle")) as stream:
        assert [event.event for event in until(stream, lambda event: event == events[-1])] == ["metadata"] * 6


def test_a_state_follows_an_update_and_a_turn_of_the_library(shared, client, thread):
    with closing(client.threads.join_stream(thread, stream_mode="state_update")) as stream:
        assert until(stream, is_state)[-1].data["checkpoint_id"] is None
        client.threads.update_state(thread, {"count": 7})
        assert until(stream, is_state)[-1].data["values"]["count"] == 7
        with Agent(database=shared.database) as agent:
            agent.thread(thread, user=client.user).call("calculate", {"expression": "6 * 7"})
        until(stream, lambda event: "42" in texts(event.data["values"]))


def test_a_stream_ends_with_its_thread_and_never_shows_the_next_owners(client, connect, thread):
    other = connect()
    with pytest.raises(NotFoundError):
        next(other.threads.join_stream(thread))
    with pytest.raises(UnprocessableEntityError, match="run_modes, lifecycle, state_update"):
        next(client.threads.join_stream(thread, stream_mode="values"))
    with pytest.raises(UnprocessableEntityError, match="last-event-id"):
        next(client.threads.join_stream(thread, last_event_id="9" * 30 + "-1"))

    stream = client.threads.join_stream(thread, stream_mode=["run_modes", "state_update"])
    until(stream, is_state)
    client.threads.delete(thread)
    other.runs.wait(thread, "agent", input=user("secret"), if_not_exists="create")

    assert [(event.event, event.data["error"]) for event in stream if event.event] == [("error", "ThreadNotFoundError")]


def test_a_stream_sends_nothing_once_its_key_is_revoked(shared, client, thread):
    stream = client.threads.join_stream(thread, stream_mode=["run_modes", "state_update"])
    until(stream, is_state)
    with psycopg.connect(shared.database) as connection:
        connection.execute("UPDATE treadle.api_keys SET revoked_at = now() WHERE user_id = %s", [client.user])
    token = jwt.encode({"sub": client.user, "exp": time.time() + 600}, SECRET)
    shared.client(shared.process, token).runs.wait(thread, "agent", input=user("secret"))

    assert [(event.event, event.data["error"]) for event in stream if event.event] == [("error", "AccessEndedError")]


def test_branches_keep_their_order_when_an_earlier_one_goes_on(client, thread):
    def say(word, checkpoint_id=None):
        client.runs.wait(thread, "agent", input=user(script("ok"), id=word), checkpoint_id=checkpoint_id)
        return client.threads.get_state(thread)["checkpoint_id"]

    def said_on(tip):
        return client.raw.get(f"/threads/{thread}/state/{tip}?select=message_ids").json()["message_ids"][::2]

    start = say("one")
    older = say("two")
    say("deux", start)
    say("three", older)

    tips = client.raw.get(f"/threads/{thread}/branches").json()
    assert [said_on(tip) for tip in tips] == [["one", "two", "three"], ["one", "deux"]]


def test_search_finds_chinese_words_wide_letters_and_words_past_the_title(client, connect):
    def found(words, **more):
        body = {"title": words, "select": ["thread_id"]} | more
        return {each["thread_id"].partition(" ")[0] for each in client.raw.post("/threads/search", json=body).json()}

    said = {"weather": "北京明天的天气", "wide": "ＡＢＣ (1+1)", "long": "word " * 30 + "teapot"}
    for name, text in said.items():
        client.runs.wait(f"{name} {client.user}", "agent", input=user(text), if_not_exists="create")
    other = connect()
    other.runs.wait(other.threads.create()["thread_id"], "agent", input=user(said["long"]))

    assert [found(words) for words in ("北京天气", "上海天气", "abc", "(1+1", "teapot")] == [
        {"weather"},
        set(),
        {"wide"},
        {"wide"},
        set(),
    ]
    assert found("TEAPOT done", in_messages=True) == {"long"}


def test_postgresql_and_python_agree_on_what_matches(sql):
    dice = random.Random(1)
    for _ in range(300):
        text, query = (
            "".join(dice.choices("北京天气aＡb \\.(*[^$-#&~é", k=length)) for length in (12, dice.randint(1, 4))
        )
        patterns = word_match.patterns_of(query)
        [row] = sql("SELECT normalize(%s, NFKC) ~* ALL(%s::text[]) AS matches", text, patterns)

        assert row["matches"] == word_match.matches(patterns, text), (text, query)
        assert word_match.matches(patterns, text + query)


def test_a_replay_does_not_repeat_the_state_for_each_old_run(client, thread):
    for _ in range(3):
        last = client.runs.create(thread, "agent", input=user("Hello"))["run_id"]
    client.runs.join(thread, last)

    with closing(
        client.threads.join_stream(thread, last_event_id="-", stream_mode=["lifecycle", "state_update"])
    ) as stream:
        events = until(stream, lambda event: is_done(event) and event.data["run_id"] == last) + until(stream, is_state)

    assert [event.event for event in events] == ["state_update", *["metadata"] * 6, "state_update"]
