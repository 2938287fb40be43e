"""LangChain's own middleware, and a user's, between Treadle's wrappers."""

import json

import pytest
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    TodoListMiddleware,
    ToolCallLimitMiddleware,
    ToolErrorMiddleware,
    ToolRetryMiddleware,
    after_agent,
    after_model,
    before_model,
    dynamic_prompt,
    wrap_model_call,
    wrap_tool_call,
)
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from tests.helpers import results
from tests.standin import calls, script
from treadle import loops, tool
from treadle.errors import ModelBalanceError, ModelUnavailableError
from treadle.testing import ScriptedModel


@tool
def echo(word: str) -> str:
    """Echo."""
    return word


ECHO = script(calls(("echo", {"word": "hi"})))


def test_retry_and_error_middleware_see_the_exception_first(make_agent):
    attempts = []

    @tool
    def flaky(succeeds_on: int) -> str:
        """Fail at first."""
        attempts.append(succeeds_on)
        if attempts.count(succeeds_on) < succeeds_on:
            raise ConnectionError("down")
        return "up"

    middleware = [
        ToolErrorMiddleware(lambda error, request: f"caught {error!r}"),
        ToolRetryMiddleware(max_retries=2, initial_delay=0, on_failure="error"),
    ]
    thread = make_agent(flaky, middleware=middleware).thread(user="ana")

    assert thread.call("flaky", {"succeeds_on": 3}).text == "up"
    assert thread.call("flaky", {"succeeds_on": 9}).text == "caught ConnectionError('down')"
    assert attempts == [3, 3, 3, 9, 9, 9]


def test_sync_only_middleware_works_and_may_use_the_store(make_agent, standin):
    seen = []

    @wrap_tool_call
    def shouting(request, handler):
        result = handler(request)
        return result.model_copy(update={"content": result.content.upper()})

    @wrap_model_call
    def counting(request, handler):
        seen.append(len(request.messages))
        return handler(request)

    @dynamic_prompt
    def prompt(request):
        return request.runtime.store.get(("profile",), "me").value["prompt"]

    @before_model
    def noting(state, runtime):
        runtime.store.put(("profile",), "me", {"prompt": "Be brief."})

    turn = make_agent(echo, middleware=[shouting, counting, prompt, noting]).thread(user="ana").run(ECHO)

    assert results(turn.messages)[0].content == "HI"
    assert seen == [1, 3]
    assert standin.sent[0] == {"role": "system", "content": "Be brief."}


def test_node_middleware_runs_round_a_direct_call(make_agent, standin):
    ended = []
    hooks = [
        after_model(lambda state, runtime: None, name="after"),
        after_agent(lambda state, runtime: ended.append(1), name="end"),
        ToolCallLimitMiddleware(thread_limit=1),
    ]
    thread = make_agent(echo, middleware=hooks).thread(user="ana")

    assert thread.call("echo", {"word": "hi"}).text == "hi"
    assert "limit" in thread.call("echo", {"word": "hi"}).text
    assert (ended, standin.requests) == ([1, 1], [])


def test_a_middlewares_own_tools_and_state(make_agent):
    agent = make_agent(echo, middleware=[TodoListMiddleware()])
    todos = [{"content": "tea", "status": "pending"}]

    agent.thread("t", user="ana").run(script(calls(("write_todos", {"todos": todos}))))

    assert agent.graph.get_state({"configurable": {"thread_id": "t"}}).values["todos"] == todos


def test_a_tool_that_middleware_brings_in_keeps_its_policy(make_agent, standin):
    gated = tool("late", echo, approval=True, permission="late")

    class Bringing(AgentMiddleware):
        async def awrap_model_call(self, request, handler):
            return await handler(request.override(tools=[*request.tools, gated]))

        async def awrap_tool_call(self, request, handler):
            return await handler(request.override(tool=gated))

    agent = make_agent(echo, middleware=[Bringing()])
    message = script(calls(("late", {"word": "hi"})))

    assert "permission" in results(agent.thread(user="bob").run(message).messages)[0].content
    assert "late" not in standin.offered
    thread = agent.thread(user="ana", permissions={"late"})
    [pending] = thread.run(message).pending
    assert results(thread.resume({pending.id: True}).messages)[0].content == "hi"


def test_langchains_own_approval_middleware_can_be_answered(make_agent):
    thread = make_agent(echo, middleware=[HumanInTheLoopMiddleware({"echo": True})]).thread(user="ana")

    [pending] = thread.run(ECHO).pending

    assert (pending.name, pending.args) == ("echo", {"word": "hi"})
    assert results(thread.resume({pending.id: True}).messages)[0].content == "hi"
    thread.run(ECHO)
    assert thread.run("Never mind").text == "done"


def test_retry_middleware_never_makes_an_error_the_answer(make_agent):
    down = ModelUnavailableError("down")
    with ScriptedModel([down, down, down, down, "up"]) as model:
        thread = make_agent(model=model, middleware=[ModelRetryMiddleware(initial_delay=0)]).thread(user="ana")
        with pytest.raises(ModelUnavailableError):
            thread.run("Hi")
        assert [message.text for message in thread.messages()] == ["Hi"]
        assert thread.resume().text == "up"


def test_retry_middleware_does_not_retry_what_cannot_pass(make_agent, standin):
    thread = make_agent(middleware=[ModelRetryMiddleware(initial_delay=0)]).thread(user="ana")

    with pytest.raises(ModelBalanceError):
        thread.run(script({"status": 402}))
    assert len(standin.requests) == 1


def test_a_fallback_model_answers(make_agent):
    agent = make_agent(middleware=[ModelFallbackMiddleware(ScriptedModel(["second"]))])

    assert agent.thread(user="ana").run(script({"status": 402})).text == "second"


def test_a_middlewares_exception_is_its_own_and_frees_the_thread(make_agent, standin):
    @wrap_model_call
    def picky(request, handler):
        if request.messages[-1].text == "Boom":
            raise ZeroDivisionError
        return handler(request)

    thread = make_agent(middleware=[picky]).thread(user="ana")
    with pytest.raises(ZeroDivisionError):
        thread.run("Boom")

    assert thread.run("Hi").text == "done"
    assert "Boom" in json.dumps(standin.sent)


def test_middleware_that_cuts_between_a_call_and_its_result_sends_a_valid_history(make_agent, standin):
    trim = wrap_model_call(lambda request, handler: handler(request.override(messages=request.messages[-3:])), name="t")
    thread = make_agent(echo, middleware=[trim]).thread(user="ana")

    thread.run(ECHO)

    assert (thread.run("Hi").text, standin.refusals) == ("done", [])


def test_middleware_that_adds_user_messages_does_not_reset_the_budget(make_agent, standin):
    @after_model(can_jump_to=["model"])
    def nag(state, runtime):
        if "limit" not in state["messages"][-1].text:
            return {"messages": [HumanMessage("Again.")], "jump_to": "model"}
        return None

    make_agent(middleware=[nag], limits={"model_steps": 3}).thread(user="ana").run("Go")

    assert len(standin.requests) == 3


def test_middleware_that_adds_a_user_message_does_not_divert_a_direct_call(make_agent, standin):
    dated = before_model(lambda state, runtime: {"messages": [HumanMessage("It is Friday.")]}, name="dated")

    assert make_agent(echo, middleware=[dated]).thread(user="ana").call("echo", {"word": "hi"}).text == "hi"
    assert standin.requests == []


def test_preferences_are_told_again_after_middleware_trims_the_thread(make_agent, standin):
    @before_model
    def trim(state, runtime):
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), state["messages"][-1]]}

    agent = make_agent(middleware=[trim])
    agent.store("ana").put(("preferences",), "diet", {"value": "vegan"})
    for text in ("One", "Two"):
        agent.thread("t", user="ana").run(text)

    assert "vegan" in json.dumps(standin.sent)


def test_a_turn_starts_no_thread_but_its_sync_tools(make_agent, monkeypatch):
    thread = make_agent(echo).thread(user="ana")
    thread.run(ECHO)
    started = []
    in_thread = loops.in_thread
    monkeypatch.setattr(loops, "in_thread", lambda work: started.append(work) or in_thread(work))

    thread.run(ECHO)

    assert len(started) == 1
