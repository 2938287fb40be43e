"""The model's replies and failures, and what it is sent."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_deepseek import ChatDeepSeek

from tests.helpers import ANA, config, results, said
from tests.standin import calls, script
from treadle import Agent, errors, tool
from treadle.testing import ScriptedModel, ScriptError, call


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    def pay(amount: float = 0, memo: list | str = "") -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    return pay


def test_a_users_own_deepseek_model_sends_reasoning_back_too(make_agent, standin, pay):
    model = ChatDeepSeek(model="deepseek-flash", default_headers={"connection": "close"})
    thread = make_agent(pay, model=model).thread(user="ana")

    thread.call("pay")
    turn = thread.run(script(calls(("pay", {"amount": 1}))))

    assert [m["reasoning_content"] for m in standin.sent if m["role"] == "assistant"] == ["", "Let me think."]
    assert turn.usage.input_tokens == sum(request["usage"]["prompt_tokens"] for request in standin.requests)
    assert turn.usage.cached_tokens == standin.requests[0]["usage"]["prompt_tokens"]


def test_any_provider_string_works_from_dotenv(database, standin, tmp_path):
    lines = ["TREADLE_MODEL=openai:deepseek-flash", "OPENAI_API_KEY=none", f"OPENAI_BASE_URL={standin.url}"]
    (tmp_path / ".env").write_text("\n".join(lines))

    with Agent() as agent:
        assert agent.thread(user="ana").run(script("hello")).text == "hello"
        assert type(agent.model()).__name__ == "ChatOpenAI"


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        ("mistralai:mistral-small", "langchain-mistralai"),
        ("deepseek:deepseek-chat", "discontinued"),
        ("deepseek-chat", "deepseek-flash"),
        ("nonsense", "provider:model"),
    ],
)
def test_a_model_that_cannot_be_made_names_the_remedy(make_agent, model, remedy):
    with pytest.raises(errors.ConfigurationError, match=remedy):
        make_agent(model=model).thread(user="ana").run("Hi")


def test_with_no_key_tools_still_work(database):
    with Agent() as agent:
        thread = agent.thread(user="ana")
        with pytest.raises(errors.ModelKeyError, match="DEEPSEEK_API_KEY"):
            thread.run("Hi")
        assert thread.call("calculate", {"expression": "0.1 + 0.2"}).text == "0.3"
        assert thread.messages()[0].text == "Hi"


@pytest.mark.parametrize("args", ['{"amount": 12', {"amount": 12}])
@pytest.mark.parametrize(
    "ending",
    [{"finish": "length"}, {"drop": True}, {"finish": "aborted"}, {"finish": "insufficient_system_resource"}],
)
def test_nothing_runs_from_a_reply_that_was_cut_off(make_agent, standin, pay, paid, args, ending):
    cut = calls(("pay", {"amount": 1}), ("pay", args), **ending)

    turn = make_agent(pay).thread(user="ana").run(script(cut, calls(("pay", {"amount": 1200})), "ok"))

    assert (paid, turn.text, standin.refusals) == ([1200], "ok", [])
    assert all("cut off" in result.content for result in results(turn.messages)[:2])


@pytest.mark.parametrize(
    "args",
    [
        '{"amount": 12',
        "twelve",
        "[1]",
        "null",
        '{"amount": NaN}',
        '{"amount": 1e999}',
        '{"amount": 1} x',
        f'{{"amount": {10**30}}}',
        '{"memo": ' + "[" * 40 + "]" * 40 + "}",
    ],
)
def test_unparseable_arguments_get_an_error_and_the_model_tries_again(make_agent, standin, pay, paid, args):
    steps = script(calls(("pay", args), ("pay", {"amount": 1})), calls(("pay", {"amount": 2})), "ok")

    events = list(make_agent(pay).thread(user="ana").stream(steps))

    assert (paid, events[-1].turn.text, standin.refusals) == ([1, 2], "ok", [])
    assert "not a valid JSON object" in next(e for e in events if e.type == "result").message.content


def test_repeated_call_ids_are_told_apart(make_agent, standin, pay, paid):
    def paying(*amounts):
        return {"calls": [{"name": "pay", "args": {"amount": amount}, "id": "call_0"} for amount in amounts]}

    make_agent(tool(pay, effect=True)).thread(user="ana").run(script(paying(1, 2), paying(1)))

    ids = [message["tool_call_id"] for message in standin.sent if message["role"] == "tool"]
    assert (sorted(paid), len(set(ids)), standin.refusals) == ([1, 1, 2], 3, [])


def test_a_repeated_message_id_replaces_no_reply(make_agent):
    model = ScriptedModel([AIMessage("one", id="same"), AIMessage("two", id="same")])
    thread = make_agent(model=model).thread(user="ana")

    thread.run("1")
    thread.run("2")

    assert [message.text for message in thread.messages()] == ["1", "one", "2", "two"]


def test_an_answer_that_hits_the_output_limit_says_so(make_agent):
    events = list(make_agent().thread(user="ana").stream(script({"say": "从前", "finish": "length"}, text="讲故事")))

    assert events[-1].turn.text == "".join(event.text for event in events if event.type == "text")
    assert events[-1].turn.text.startswith("从前\n\n（回复达到模型的输出上限")


@pytest.mark.parametrize(
    ("step", "error", "remedy", "requests"),
    [
        ({"status": 401, "message": "bad key sk-test-secret"}, errors.ModelKeyError, "DEEPSEEK_API_KEY", 1),
        ({"status": 402}, errors.ModelBalanceError, "Top it up", 1),
        ({"status": 422, "message": "no such sk-test-secret"}, errors.ModelError, "no such", 1),
        ({"status": 429}, errors.ModelRateError, "Wait", 3),
        ({"status": 500}, errors.ModelUnavailableError, "HTTP 500", 3),
        ({"say": "half an ans", "drop": True}, errors.ModelUnavailableError, "broke off", 1),
        ({"say": "x", "finish": "content_filter"}, errors.ModelModerationError, "rephrase", 1),
        ({"status": 400, "message": "maximum context length"}, errors.ModelContextError, "shorter", 1),
    ],
)
def test_a_failure_is_typed_and_the_message_stays(make_agent, standin, step, error, remedy, requests):
    thread = make_agent().thread(user="ana")

    with pytest.raises(error, match=remedy) as raised:
        thread.run(script(step))

    assert type(raised.value) is error
    assert "secret" not in str(raised.value)
    assert len(standin.requests) == requests
    assert thread.run("Again").text == "done"
    assert [message.text for message in thread.messages()] == [script(step), "Again", "done"]


def test_keep_alives_do_not_defeat_the_deadline(make_agent):
    with pytest.raises(errors.ModelDeadlineError, match="TREADLE_MODEL_SECONDS"):
        make_agent(limits={"model_seconds": 0.5}).thread("t", user="ana").run(script({"stall": 600}))

    assert make_agent().thread("t", user="ana").run("Again").text == "done"


def test_a_refused_message_does_not_poison_later_turns(make_agent, standin):
    thread = make_agent().thread("t", user="ana")
    thread.run("Harmless")
    for _ in range(2):
        with pytest.raises(errors.ModelModerationError):
            thread.run("FORBIDDEN")

    assert make_agent().thread("t", user="ana").run("Sorry").text == "done"
    assert "Harmless" in json.dumps(standin.sent)
    assert [message.text for message in thread.messages()].count("FORBIDDEN") == 2


def test_a_refused_result_is_withheld_and_its_call_stays(make_agent, standin):
    @tool
    def fetch() -> str:
        """Fetch a page."""
        return "FORBIDDEN"

    thread = make_agent(fetch).thread(user="ana")
    with pytest.raises(errors.ModelModerationError):
        thread.run(script(calls(("fetch", {}))))

    assert thread.run("And now?").text == "done"
    assert [m["role"] for m in standin.sent] == ["system", "user", "assistant", "tool", "user"]
    assert results(thread.messages())[0].content == "FORBIDDEN"


def test_a_refused_preference_does_not_poison_a_thread_for_good(make_agent):
    agent = make_agent()
    agent.thread(user="ana").call("set_preference", {"key": "motto", "value": "FORBIDDEN"})
    thread = agent.thread(user="ana")
    with pytest.raises(errors.ModelModerationError):
        thread.run("Hi")

    assert [thread.run("Hi").text for _ in range(2)] == ["done", "done"]


def test_the_model_is_sent_a_valid_history_whatever_is_stored(make_agent, standin):
    broken = [
        ToolMessage("orphan", tool_call_id="x"),
        AIMessage("", tool_calls=[{"name": "a", "args": {}, "id": "1"}, {"name": "a", "args": {}, "id": "2"}]),
        ("user", "between"),
        ToolMessage("late", tool_call_id="2"),
        ToolMessage("twice", tool_call_id="2"),
        ("user", "Hi"),
    ]

    make_agent().graph.invoke({"messages": broken}, config(), context=ANA)

    assert standin.refusals == []
    assert [m["content"] for m in standin.sent[2:]] == ["This call has no recorded result.", "late", "between", "Hi"]


def test_only_the_agents_own_reply_is_streamed(make_agent):
    @tool
    def consult() -> str:
        """Ask another model."""
        return ScriptedModel(["aside"]).invoke("Well?").text

    agent = make_agent(consult)
    message = script(calls(("consult", {})), "mine")

    chunks = agent.graph.stream(said(message), config(), context=ANA, stream_mode="messages")
    assert "".join(chunk.text for chunk, _ in chunks if chunk.type != "tool") == "mine"
    assert "".join(e.text for e in agent.thread(user="ana").stream(message) if e.type == "text") == "mine"


def test_the_scripted_model_insists_on_its_script(make_agent):
    steps = [call("calculate", expression="15 * 8"), lambda messages: f"It is {messages[-1].text}."]
    with ScriptedModel(steps) as model:
        thread = make_agent(model=model).thread(user="ana")
        assert list(thread.stream("How much?"))[-1].turn.text == "It is 120."

    with pytest.raises(ScriptError, match="no step left"):
        thread.run("More")
    with pytest.raises(ScriptError, match="unused"), ScriptedModel(["never"]):
        pass


def test_a_model_with_fallbacks_is_read_as_strictly(make_agent, standin, pay, paid):
    first, second = (ChatDeepSeek(model="deepseek-flash", default_headers={"connection": "close"}) for _ in range(2))
    thread = make_agent(pay, model=first.with_fallbacks([second])).thread(user="ana")

    thread.run(script(calls(("pay", {"amount": 1}), drop=True), calls(("pay", {"amount": 2}))))

    assert (paid, standin.refusals) == ([2], [])


@pytest.mark.parametrize("block", [{"type": "file", "url": "a.pdf"}, {"type": "image", "base64": "aGk="}])
def test_an_attachment_that_the_model_cannot_take_blocks_no_turn(make_agent, standin, block):
    thread = make_agent().thread(user="ana")

    assert thread.run(HumanMessage([{"type": "text", "text": "See"}, block])).text == "done"
    assert thread.run("Hello").text == "done"
    assert "An attachment that you cannot be shown" in standin.sent[1]["content"]


def test_an_imported_history_with_broken_calls_is_sent_valid(make_agent, standin):
    broken = AIMessage("", invalid_tool_calls=[{"name": "a", "args": "{", "id": "1", "error": None}])

    make_agent().graph.invoke({"messages": [("user", "a"), broken, ("user", "b")]}, config(), context=ANA)

    assert standin.refusals == []
