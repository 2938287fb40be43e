"""Budgets, long threads, preferences and the prefix cache."""

import asyncio
import json
import threading

import pytest

from tests.helpers import ANA, config, results, said
from tests.standin import calls, script
from treadle import tool
from treadle.errors import ModelContextError
from treadle.state.messages import origin


@tool
def page(size: int = 1) -> str:
    """Read a page."""
    return "字" * size


def test_the_same_call_for_ever_ends_with_a_plain_message(make_agent, standin):
    thread = make_agent(page).thread(user="ana")

    turn = thread.run(script(*[calls(("page", {}))] * 50))

    assert len(standin.requests) == 20
    assert "limit of 20 model steps" in turn.text
    assert origin(turn.messages[-1]) == "notice"
    assert thread.run("Stop").text == "done"


def test_calls_past_the_budget_do_not_run(make_agent):
    two = calls(("page", {}), ("page", {}))
    thread = make_agent(page, limits={"tool_calls": 3}).thread(user="ana")

    turn = thread.run(script(two, two, "unused"))

    assert sorted(result.status for result in results(turn.messages)) == ["error"] + ["success"] * 3
    assert "limit of 3 tool calls" in turn.text
    assert thread.run(script(two, calls(("page", {})), "just fits")).text == "just fits"


def test_a_tool_has_its_time(make_agent):
    released, cancelled = threading.Event(), threading.Event()

    @tool(timeout=0.1)
    def hang() -> str:
        """Hang."""
        return str(released.wait(60))

    @tool
    async def hang_async() -> str:
        """Hang."""
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    thread = make_agent(hang, hang_async, limits={"tool_seconds": 0.2}).thread(user="ana")
    turn = thread.run(script(calls(("hang", {}), ("hang_async", {}))))
    released.set()

    assert [result.content.split("within ")[1] for result in results(turn.messages)] == ["0.1 s.", "0.2 s."]
    assert cancelled.wait(30)
    assert turn.text == "done"


def test_an_oversized_result_is_shortened_for_the_model_only(make_agent, standin):
    turn = make_agent(page).thread(user="ana").run(script(calls(("page", {"size": 500_000}))))

    assert len(results(turn.messages)[0].content) == 500_000
    assert standin.sent[-1]["content"].endswith("only the first 20,000 of 500,000 characters are shown.]")


def test_daily_tokens_are_counted_for_each_user_across_threads(make_agent, standin):
    agent = make_agent(limits={"daily_tokens": 100})
    agent.thread(user="ana").run("Hi")

    assert "daily limit of 100 tokens" in agent.thread(user="ana").run("Hi").text
    assert "每日 100" in agent.thread(user="ana").run("你好").text
    assert agent.thread(user="ana").call("calculate", {"expression": "1+1"}).text == "2"
    assert agent.thread(user="bob").run("Hi").text == "done"
    assert len(standin.requests) == 2


@pytest.mark.parametrize(("limits", "overflows"), [({"context_tokens": 4000}, 0), ({}, 1)])
def test_a_long_chinese_thread_is_summarised(make_agent, standin, limits, overflows):
    standin.context = 4000
    agent = make_agent(page, limits=limits)
    agent.store("ana").put(("preferences",), "city", {"value": "杭州"})
    messages = [script(calls(("page", {"size": 200})), f"答{n}", text="很长的问题。" * 50) for n in range(20)]

    for number, message in enumerate(messages):
        chunks = agent.graph.stream(said(message), config(), context=ANA, stream_mode="messages")
        assert "".join(chunk.text for chunk, _ in chunks if chunk.type != "tool") == f"答{number}"

    assert len(standin.refusals) == overflows
    assert standin.sent[1]["content"].startswith("[Summary of the conversation so far")
    assert "杭州" in standin.sent[1]["content"]
    assert [m.text for m in agent.thread("t", user="ana").messages() if m.type == "human"] == messages
    summaries = [request for request in standin.requests if "tools" not in request["body"]]
    assert "答0" in summaries[0]["body"]["messages"][0]["content"]
    assert len(summaries) < 20


def test_a_turn_too_big_for_the_model_does_not_block_the_next(make_agent, standin):
    standin.context = 3000
    thread = make_agent(page).thread(user="ana")

    with pytest.raises(ModelContextError):
        thread.run("长" * 20_000)

    assert thread.run("短").text == "done"
    assert thread.run(script(calls(*[("page", {"size": 9000})] * 6), "fits")).text == "fits"


def test_preferences_reach_an_old_thread_without_rewriting_its_prefix(make_agent, standin):
    old, elsewhere = make_agent().thread(user="ana"), make_agent().thread(user="ana")
    elsewhere.call("set_preference", {"key": "city", "value": "杭州"})
    old.run("One")
    first = standin.sent

    elsewhere.call("set_preference", {"key": "City", "value": "北京"})
    old.run("Two")
    second = standin.sent
    elsewhere.call("forget_preference", {"key": "city"})
    old.run("Three")

    assert [(m["role"], '"city": "杭州"' in m["content"]) for m in first[:2]] == [("system", False), ("user", True)]
    assert second[: len(first)] == first
    assert '"city": "北京"' in second[-2]["content"]
    assert standin.sent[-2]["content"] == '[No longer saved: ["city"]]'
    assert [message.type for message in old.messages()] == ["human", "ai"] * 3


def test_the_built_in_tools_of_state_and_user(make_agent, standin):
    agent = make_agent()
    thread = agent.thread("t", user="ana", permissions={"b", "a"}, timezone="Asia/Shanghai")

    thread.call("set_language", {"language": "中文"})
    thread.call("set_preference", {"key": "size", "value": 42})
    thread.run("Hi")

    assert agent.graph.get_state(config()).values["preferred_language"] == "中文"
    assert '"preferred_language": "中文"' in standin.sent[-2]["content"]
    assert thread.call("count_messages").text.startswith("7 messages: 1 from the user")
    assert json.loads(thread.call("get_current_user").text)["permissions"] == ["a", "b"]
    assert "Asia/Shanghai" in thread.call("get_current_time").text
    assert thread.call("get_preference", {"key": "size"}).text == "42"
    assert "No preference" in agent.thread(user="bob").call("get_preference", {"key": "size"}).text


def test_the_prefix_cache_hits_over_twenty_turns(make_agent):
    thread = make_agent().thread(user="ana")
    spent = []
    for number in range(20):
        name, args = ("set_preference", {"key": "n", "value": number}) if number % 4 else ("get_current_time", {})
        spent.append(thread.run(script(calls((name, args)), "好的")).usage)

    assert sum(usage.cached_tokens for usage in spent) / sum(usage.input_tokens for usage in spent) >= 0.9
