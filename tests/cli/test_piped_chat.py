import json

import pytest

from tests.standin import calls, script
from treadle.cli.chat.slash import parse_tool_arguments

CHAT = ("chat", "shop.py:agent", "--permission", "refunds", "--thread", "t")
REFUND = script(calls(("refund", {"order": "42"})), "Settled")


def lines(*each):
    return "\n".join(each) + "\n"


def test_with_no_key_it_says_so_and_still_calls_tools(process, database):
    typed = lines(
        "/tool calculate expression=（１２＋3）×7", "hello", "/tool set_preference key=城市 value=杭州", "/prefs"
    )
    out, err = process("chat", stdin=typed.replace("\n", "\r\n").encode("utf-8-sig"))
    assert "  105\n" in out
    assert "城市  杭州\n" in out
    assert err.count("Set DEEPSEEK_API_KEY") == 2
    assert "Traceback" not in err
    assert "\x1b" not in out


def test_a_failed_turn_is_one_message_and_can_be_retried(treadle, shop):
    out, err = treadle(
        *CHAT, stdin=lines(script({"attempts": [{"status": 402}], "say": "At last"}), "/retry", "/retry")
    )
    assert err.count("Error:") == 1
    assert out.count("At last") == 1
    assert "nothing to retry" in out


def test_an_exception_in_middleware_does_not_end_the_chat(treadle, shop, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from langchain.agents.middleware import wrap_model_call\n"
        "from treadle import Agent\n"
        "@wrap_model_call\n"
        "async def broken(request, handler): raise RuntimeError('hunter2')\n"
        "agent = Agent(middleware=[broken])\n"
    )
    out, err = treadle("chat", "mine:agent", stdin=lines("hi", "/tools"))
    assert "failed with RuntimeError" in err
    assert "hunter2" not in err
    assert "calculate(expression, precision)" in out


@pytest.mark.parametrize(
    ("then", "outcome"),
    [(["", "是"], "succeeded"), (["/tools", "Yes."], "succeeded"), (["否"], "rejected"), (["yes, but 43"], "declined")],
)
def test_only_a_clear_answer_answers(treadle, shop, then, outcome):
    treadle(*CHAT, stdin=lines(REFUND, *then))
    assert [entry["outcome"] for entry in json.loads(treadle("audit", "--json").out)] == [outcome]
    assert shop() == (["42 1"] if outcome == "succeeded" else [])


def test_the_end_of_input_leaves_a_call_for_the_next_chat(treadle, shop):
    assert "--approve" in treadle(*CHAT, stdin=lines(REFUND)).err
    assert "Approval needed: refund" in treadle(*CHAT).out
    assert shop() == []
    assert "Settled" in treadle(*CHAT[:-2], stdin=lines("/thread t", "y")).out
    assert shop() == ["42 1"]


def test_an_approval_shows_everything_and_hides_nothing(treadle, shop):
    order = "长" * 900 + "\u202e\u200b\U000e0041"
    out = treadle(*CHAT, stdin=lines(script(calls(("refund", {"order": order}))))).out
    card = out.partition("Approval needed: refund\n")[2]
    assert "Refund an order." in card
    assert "长" * 900 + "\\u202e\\u200b\\udb40\\udc41" in card


def test_threads_can_be_switched_but_not_to_another_users(treadle, shop):
    treadle("ask", "secret", "--thread", "theirs", "--user", "bo")
    typed = lines("first", "/thread theirs", "second", "/new", "/etc/hosts is what?", "/threads", "/quit", "never")
    out, err = treadle(*CHAT, stdin=typed)
    assert err == "Error: Thread 'theirs' was not found.\n"
    assert "secret" not in out
    assert [t["title"] for t in json.loads(treadle("threads", "--json").out)] == ["/etc/hosts is what?", "first"]
    assert "second" in treadle("threads", "show", "t").out
    assert "never" not in treadle("users", "export", "ana").out


def test_mistyped_commands_reach_no_model(treadle, shop, standin):
    out, err = treadle(*CHAT, stdin=lines("/nope", "/tool", "/tool echo {", "/tool echo hi", "/tool nope", "/help"))
    assert err.count("Error:") == 4
    assert "no tool named 'nope'" in out
    assert "/preferences, /prefs" in out
    assert standin.requests == []


def test_the_tour_is_labelled_reads_no_input_and_leaves_nothing(treadle, database, sql):
    out = treadle("chat", stdin=lines("/demo", "/tool calculate expression=6*7")).out
    for shown in ("**120**", "Checking invoices 6/6", "[scripted] You live in **杭州**", "Approval needed", "  42\n"):
        assert shown in out
    assert [user["id"] for user in json.loads(treadle("users", "--json").out)] == ["ana"]
    assert sql("SELECT FROM treadle.store") == sql("SELECT FROM treadle.ledger") == []
    assert len(sql("SELECT DISTINCT thread_id FROM treadle.checkpoints")) == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        ('{"order": 42}', {"order": 42}),
        ("order=42 amount=3", {"order": "42", "amount": 3}),
        ("order=15 * 8 gift=true", {"order": "15 * 8", "gift": True}),
        ("order='a b=c' note=it's", {"order": "a b=c", "note": "it's"}),
        ('items=["a", "b"] order=', {"items": ["a", "b"], "order": ""}),
    ],
)
def test_tool_arguments(text, expected):
    assert parse_tool_arguments(text, {"order": {"anyOf": [{"type": "string"}, {"type": "null"}]}}) == expected
