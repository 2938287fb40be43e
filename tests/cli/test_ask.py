import json
import re
import stat
import subprocess

import pytest

from tests.standin import calls, script

ASK = ("ask", "--agent", "shop.py:agent", "--permission", "refunds")
REFUND = script(calls(("refund", {"order": "42"})), "Settled")


def test_stdout_has_the_answer_alone(treadle, shop):
    answer = "很长 " * 100 + "**[red]x[/red]** :smile: <b>"
    out, err = treadle(*ASK, script(calls(("count", {}), say="Let me count"), answer))
    assert out == answer + "\n"
    assert "count: Counting 2/3" in err
    assert "✓ count\n  Counted" in err
    assert "chatter from the tool" in err


def test_json_is_the_turn_and_a_dash_reads_stdin(treadle, shop):
    turn = json.loads(treadle("ask", "-", "--json", "--thread", "t", stdin=script("好\x9b\u202e")).out)
    assert (turn["thread_id"], turn["text"], turn["pending"]) == ("t", "好\x9b\u202e", [])


def test_control_sequences_are_shown_and_not_obeyed(treadle, shop):
    nasty = "a\x1b[2Jb\x1b]0;title\x07c\x9b1m\rd\u202e"
    out, err = treadle(*ASK, script(calls(("echo", {"text": nasty})), nasty))
    assert out == "a\\u001b[2Jb\\u001b]0;title\\u0007c\\u009b1md\\u202e\n"
    assert not re.search("[\x1b\x07\x9b\r\u202e]", err)


def test_the_printed_command_answers_a_pending_call(treadle, shop):
    out, err = treadle(*ASK, "--thread", "it's $HOME", "--user", "李 雷", REFUND)
    assert (out, shop()) == ("", [])
    [command] = [line for line in err.splitlines() if "--approve" in line]
    pasted = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (pasted.returncode, pasted.stdout, shop()) == (0, "Settled\n", ["42 1"])


def test_edit_and_reject(treadle, shop, standin):
    both = script(calls(("refund", {"order": "1"}), ("refund", {"order": "2"})), "Settled")
    ask = (*ASK, "--thread", "t")
    first, second = (call["id"] for call in json.loads(treadle(*ask, "--json", both).out)["pending"])
    for bad in ("{", "[]", '{"amount": "many"}'):
        assert "still pending" in treadle(*ask, "--edit", first, "--args", bad, code=1).err
    assert f"--approve {second}" in treadle(*ask, "--edit", first, "--args", '{"order": "9"}').err
    assert treadle(*ask, "--reject", second, "--reason", "太贵").out == "Settled\n"
    assert shop() == ["9 1"]
    assert "太贵" in standin.sent[-1]["content"]
    assert "answered already" in treadle(*ask, "--approve", first, code=1).err


def test_rejecting_a_tools_own_question_gives_it_false(treadle, shop):
    [call] = json.loads(treadle(*ASK, "--thread", "t", "--json", script(calls(("wonder", {})))).out)["pending"]
    assert "Heard False" in treadle(*ASK, "--thread", "t", "--reject", call["id"]).err


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ([], "either a message"),
        (["hi", "--approve", "a", "--thread", "t"], "either a message"),
        (["--approve", "a"], "needs the --thread"),
        (["--thread", "t", "--approve", "a", "--reject", "a"], "each call once"),
        (["--thread", "t", "--edit", "a"], "go together"),
        (["hi", "--reason", "r"], "goes with --reject"),
        (["hi", "--preview"], "goes with --edit"),
        (["--thread", "t", "--edit", "a", "--args", "{}", "--approve", "b", "--preview"], "goes with --edit"),
    ],
)
def test_options_that_contradict_are_refused(treadle, args, said):
    assert said in treadle("ask", *args, code=2).err


def test_a_tools_traceback_goes_to_a_private_log(treadle, shop, tmp_path):
    err = treadle(*ASK, script(calls(("crash", {}), ("wire", {})))).err
    log = tmp_path / "home" / "treadle.log"
    assert "✗ crash (failed)" in err
    assert "? wire (outcome unknown)" in err
    assert str(log) in err
    assert "hunter2" not in err
    assert re.search(r"\(reference (\w+)\)", err)[1] in log.read_text()
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_a_model_failure_is_one_message(treadle, shop):
    out, err = treadle("ask", script({"status": 402}), code=1)
    assert (out, err) == ("", "Error: The model account's balance has run out. Top it up, then try again.\n")


def test_the_caller_comes_from_the_os_unless_named(treadle, shop):
    who = script(calls(("get_current_user", {})))
    assert '"user_id": "ana", "permissions": [], "timezone": "Asia/Shanghai"' in treadle("ask", who).err
    named = treadle("ask", who, "--user", "bo", "--permission", "b", "--permission", "a", "--timezone", "UTC")
    assert '"user_id": "bo", "permissions": ["a", "b"], "timezone": "UTC"' in named.err
    assert "not a time zone" in treadle("ask", who, "--timezone", "Mars", code=1).err


def test_a_turn_in_which_the_model_said_nothing_is_a_failure(treadle, shop):
    printed = treadle("ask", script({"say": ""}), code=1)
    assert (printed.out, printed.err.startswith("Error: The model")) == ("", True)
    assert json.loads(treadle("ask", script({"say": ""}), "--json", code=1).out)["text"].startswith("The model")
