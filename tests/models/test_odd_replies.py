"""Streams that real servers are reported to send, through the whole agent."""

import base64
import json

import pytest
from langchain.agents import create_agent
from langchain_deepseek import ChatDeepSeek
from pydantic import BaseModel

from tests.helpers import results
from tests.standin import calls, script
from treadle import chat_model, errors, tool
from treadle.models import replies

DONE = "data: [DONE]\n\n"
MARKUP = '<｜DSML｜tool_calls><｜DSML｜invoke name="pay"></｜DSML｜invoke></｜DSML｜tool_calls>'
IMAGE = {"type": "image", "base64": base64.b64encode(bytes(300_000)).decode(), "mime_type": "image/png"}


def piece(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def call(name=None, arguments="", **fields):
    return piece(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def stream(*events):
    return {"events": [*events, DONE]}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(effect=True)
    def pay(amount: int = 1000) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    return pay


@pytest.fixture(params=["deepseek", "openai"])
def thread(request, make_agent, standin, monkeypatch, pay):
    monkeypatch.setenv("OPENAI_BASE_URL", standin.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    model = chat_model(f"{request.param}:deepseek-flash", extra_body={"thinking": {"type": "disabled"}})
    return make_agent(pay, model=model).thread(user="ana")


CUT_OFF = stream(call("pay", id="1", index=0), piece("length"), piece("length"))


def test_a_finish_reason_that_arrives_twice_runs_no_cut_off_call(thread, paid):
    turn = thread.run(script(CUT_OFF, "ok"))

    assert (paid, results(turn.messages)[0].content) == ([], replies.CUT_OFF)


def test_that_holds_where_langchain_reads_the_reply(make_agent, pay, paid):
    make_agent(pay, model=chat_model(logprobs=True)).thread(user="ana").run(script(CUT_OFF, "ok"))

    assert paid == []


@pytest.mark.parametrize("step", [CUT_OFF, calls(("pay", '{"amount": 12'))])
async def test_that_holds_in_a_stock_agent(standin, pay, paid, step):
    state = await create_agent(chat_model(), [pay]).ainvoke({"messages": [("user", script(step))]})

    assert (paid, len(state["messages"][1].invalid_tool_calls)) == ([], 1)


@pytest.mark.parametrize("useless", [{"say": ""}, {"say": " \n"}, {"say": MARKUP}, {"say": "<think>Hm"}])
def test_a_reply_with_no_answer_is_asked_for_again_and_then_gets_a_notice(make_agent, standin, pay, paid, useless):
    thread = make_agent(pay).thread(user="ana")

    assert thread.run(script({"attempts": [useless], "say": "Here."})).text == "Here."
    events = list(thread.stream(script(useless, text="你好")))

    heard = "".join(event.text for event in events if event.type == "text")
    assert heard.strip() == events[-1].turn.text == "模型连续两次都没有给出可用的回答。再发一条消息即可重试。"
    assert (len(standin.requests), paid) == (4, [])


def test_a_think_block_is_reasoning(thread):
    events = list(thread.stream(script("<think>Hm.</think>\n\nYes.")))

    assert "".join(event.text for event in events if event.type == "reasoning") == "Hm."
    assert "".join(event.text for event in events if event.type == "text") == events[-1].turn.text == "Yes."


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_calls_with_no_index_or_the_same_one_both_run(thread, paid, index):
    first = [call("pay", '{"amou', id="a", **index), call(None, 'nt": 1}', **index)]
    second = [call("pay", '{"amou', id="b", **index), call(None, 'nt": 2}', **index)]

    thread.run(script(stream(*first, *second, piece("tool_calls")), "ok"))

    assert sorted(paid) == [1, 2]


def test_a_running_total_of_usage_counts_once(thread):
    pieces = [piece(content="a ") | {"usage": {"prompt_tokens": 1000, "completion_tokens": n + 1}} for n in range(50)]

    assert thread.run(script(stream(*pieces, piece("stop")))).usage.total_tokens == 1050


def test_usage_that_is_never_reported_is_estimated(thread):
    usage = thread.run(script(stream(piece("stop", content="word " * 300)))).usage

    assert usage.input_tokens > 300 and 300 < usage.output_tokens < 600


def test_what_a_provider_wants_back_goes_to_that_model_alone(make_agent, thread, standin, pay):
    signature = {"google": {"thought_signature": "abc"}}
    details = [{"type": "reasoning.text", "text": text, "index": 0} for text in ("H", "m")]
    thoughts = [piece(reasoning_details=[detail]) for detail in details]
    thread.run(script(stream(*thoughts, call("pay", "{}", extra_content=signature), piece("stop")), "ok"))

    assert standin.sent[2]["tool_calls"][0]["extra_content"] == signature
    assert standin.sent[2]["reasoning_details"] == [{"type": "reasoning.text", "text": "Hm", "index": 0}]

    make_agent(pay, model="deepseek:deepseek-v4-pro").thread(thread.id, user="ana").run("Again")
    assert "extra_content" not in json.dumps(standin.sent[2])


def test_a_compatible_server_that_thinks_gets_its_reasoning_back(make_agent, standin, pay):
    model = chat_model("openai:deepseek-flash", api_key="none", base_url=standin.url)

    assert make_agent(pay, model=model).thread(user="ana").run(script(calls(("pay", {})), "ok")).text == "ok"


def test_an_event_with_no_data_is_skipped(thread):
    assert thread.run(script(stream("data:\n\n", "event: ping\n\n", piece("stop", content="Hi")))).text == "Hi"


@pytest.mark.parametrize(
    ("event", "error", "words"),
    [
        ({"error": {"code": 502, "message": "Bad gateway"}}, errors.ModelUnavailableError, "HTTP 502: Bad gateway"),
        ("event: error\ndata: Overloaded\n\n", errors.ModelUnavailableError, "Overloaded"),
        ({"error": {"code": "429"}}, errors.ModelRateError, "Wait"),
        ({"object": "error", "code": 400, "message": "No such tool"}, errors.ModelError, "No such tool"),
        (piece("recitation"), errors.ModelUnavailableError, "finish_reason: recitation"),
        (piece("content_filter"), errors.ModelModerationError, "rephrase"),
    ],
)
def test_a_failure_in_mid_stream_is_typed(make_agent, event, error, words):
    with pytest.raises(error, match=words) as raised:
        make_agent().thread(user="ana").run(script(stream(piece("stop", content="Half"), event)))

    assert type(raised.value) is error


@pytest.mark.parametrize(("model", "images"), [("deepseek-flash", 1), ("deepseek-v4-pro", 0)])
def test_a_tools_image_is_sent_as_an_image_or_as_a_note(make_agent, standin, model, images):
    @tool
    def photograph() -> list:
        """Take a photo."""
        return [{"type": "text", "text": "The shelf. " * 50}, IMAGE]

    agent = make_agent(photograph, model=model, limits={"result_chars": 200})
    agent.thread(user="ana").run(script(calls(("photograph", {}), ("photograph", {}))))

    first, second = (message["content"] for message in standin.sent if message["role"] == "tool")
    parts = [part for message in standin.sent[5:] for part in message["content"] if part["type"] == "image_url"]
    assert first == second and first.startswith("The shelf.") and len(first) < 400
    assert ("cannot be shown" in first) == (not images)
    assert [part["image_url"]["url"] for part in parts] == [f"data:image/png;base64,{IMAGE['base64']}"] * 2 * images
    assert standin.refusals == []


def test_text_beside_an_image_is_cut_for_storage_too(make_agent):
    @tool
    def photograph() -> list:
        """Take a photo."""
        return [{"type": "text", "text": "a" * 2_500_000}, IMAGE]

    text, image = make_agent(photograph).thread(user="ana").call("photograph").messages[-1].content

    assert (len(text["text"]) < 2_000_100, image) == (True, IMAGE)


class Category(BaseModel):
    name: str
    children: list["Category"] = []


def test_the_model_is_shown_the_shape_of_a_recursive_argument(make_agent, standin):
    @tool
    def count(tree: Category) -> int:
        """Count the children."""
        return len(tree.children)

    tree = {"name": "a", "children": [{"name": "b"}]}
    turn = make_agent(count).thread(user="ana").run(script(calls(("count", {"tree": tree}))))

    shown = standin.offered["count"]["parameters"]
    assert shown["$defs"]["Category"]["properties"]["children"]["items"] == {"$ref": "#/$defs/Category"}
    assert results(turn.messages)[0].content == "1"


def test_a_stopped_reply_counts_towards_the_daily_budget(make_agent, sql):
    thread = make_agent(limits={"daily_tokens": 1000}).thread(user="ana")
    events = thread.stream(script({"say": "word " * 2000, "chunks": 2, "pace": 0.3}))
    next(event for event in events if event.type == "text")
    events.close()

    assert "daily limit" in thread.run("Again").text
    [spent] = sql("SELECT input_tokens, output_tokens FROM treadle.usage")
    assert spent["input_tokens"] > 2000 and 1000 < spent["output_tokens"] < 4000


@pytest.mark.parametrize("ending", [[], [{"error": {"code": 502}}]])
def test_a_call_that_breaks_off_is_counted(make_agent, sql, ending):
    unfinished = {"events": [call("calculate", '{"expression": "' + "1 + " * 3000), *ending]}

    with pytest.raises(errors.ModelError):
        make_agent().thread(user="ana").run(script(unfinished, {"status": 400}))

    [spent] = sql("SELECT output_tokens FROM treadle.usage")
    assert 4000 <= spent["output_tokens"] < 4100


def test_without_finish_reasons_a_call_needs_the_end_marker(make_agent, pay, paid):
    agent = make_agent(pay, model=chat_model(require_finish_signal=False))

    agent.thread(user="ana").run(script({"events": [call("pay", '{"amount": 1}')]}, "ok"))
    agent.thread(user="ana").run(script(stream(call("pay", '{"amount": 2}')), "ok"))

    assert paid == [2]


async def test_an_invalid_call_does_not_block_a_users_own_graph(standin, pay):
    model = chat_model().bind_tools([pay])
    history = [("user", script(CUT_OFF, "ok"))]

    reply = await model.ainvoke([*history, await model.ainvoke(history)])

    assert (reply.text, standin.sent[-1]["content"]) == ("ok", replies.CUT_OFF)


def test_deepseek_knows_each_user_by_a_digest_that_only_this_database_can_make(make_agent, standin, sql):
    @tool
    async def consult() -> str:
        """Ask another model."""
        return (await chat_model().ainvoke("Well?")).text

    def names_sent(user):
        standin.requests.clear()
        make_agent(consult).thread(user=user).run(script(calls(("consult", {}))))
        return {request["body"]["user_id"] for request in standin.requests}

    [ana], [again], [bo] = names_sent("ana"), names_sent("ana"), names_sent("bo")
    sql("UPDATE treadle.pseudonym_key SET key = 'another database'")

    assert ana == again != bo
    assert names_sent("ana") != {ana}


@pytest.mark.parametrize(("setting", "sent"), [("", None), ("false", None), ("true", "high"), ("Low", "low")])
def test_the_safety_check_reaches_any_deepseek_model(make_agent, standin, monkeypatch, setting, sent):
    monkeypatch.setenv("TREADLE_SAFETY_CHECK", setting)

    for model in (None, ChatDeepSeek(model="deepseek-flash", default_headers={"connection": "close"})):
        make_agent(model=model).thread(user="ana").run("Hi")

    assert [request["body"].get("safety_check", {}).get("level") for request in standin.requests] == [sent, sent]
