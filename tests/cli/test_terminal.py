"""What only a real terminal shows."""

import json
import re

import pexpect

from tests.standin import calls, script

CHAT = ("chat", "shop.py:agent", "--permission", "refunds", "--thread", "t")
READY = "\x1b[?2004h"  # a prompt turns bracketed paste on


def enter(child, line):
    child.expect_exact(READY)
    child.send(line + "\r")


def ended(child):
    child.expect(pexpect.EOF)
    child.close()
    assert "Traceback" not in child.logfile_read.getvalue()
    return child.exitstatus


def scrollback(written, height=24):
    """The lines that a terminal would hold. Its cursor cannot go back up past the top of the screen."""
    rows, at = [""], 0
    for piece in re.findall(r"\x1b\[[\d;?]*[a-zA-Z]|\n|[^\x1b\r\n]+", written):
        if piece == "\n":
            at += 1
            rows += [""] * (at == len(rows))
        elif piece == "\x1b[1A":
            at = max(at - 1, len(rows) - height, 0)
        elif piece == "\x1b[2K":
            rows[at] = ""
        elif not piece.startswith("\x1b"):
            rows[at] += piece
    return rows


def test_ctrl_c_stops_the_turn_and_keeps_the_chat(terminal, shop):
    child = terminal(*CHAT)
    enter(child, script({"say": "x" * 200, "chunks": 200, "pace": 0.5}))
    child.expect("thinking")
    child.sendintr()
    child.expect("Stopped")
    enter(child, "/tool ship")
    child.expect("━.*1/2.*Packing")
    child.sendintr()
    child.expect(r"\? ship \(outcome unknown\)")
    enter(child, "/tool calculate expression=111*3")
    child.expect("333")
    child.expect_exact(READY)
    child.sendeof()
    assert ended(child) == 0


def test_calls_are_approved_edited_and_rejected_in_place(terminal, shop, standin, treadle):
    three = script(calls(*(("refund", {"order": order}) for order in "abc")), "Settled")
    treadle("ask", three, "--agent", *CHAT[1:])
    child = terminal(*CHAT)
    child.expect('"order": "a"')
    child.expect_exact(READY)
    child.sendintr()
    child.expect("Left waiting")
    enter(child, "/retry")
    child.expect("Approval needed")
    enter(child, "maybe")
    enter(child, "y")
    for edit, said in (
        ("{", "not valid JSON"),
        ('{"amount": "x"}', "refused"),
        ('{"order": "B", "amount": 2}', "With your changes"),
    ):
        enter(child, "e")
        enter(child, "\x15" + edit)  # Ctrl-U clears the arguments that are offered
        child.expect(said)
    enter(child, "y")
    child.expect("edited")
    enter(child, "n")
    enter(child, "太贵")
    child.expect("Settled")
    enter(child, "/exit")
    assert ended(child) == 0
    assert shop() == ["a 1", "B 2"]
    assert "太贵" in standin.sent[-1]["content"]


def test_a_long_answer_appears_once_and_a_typed_ahead_yes_approves_nothing(terminal, shop):
    words = [f"w{number:03}" for number in range(200)]
    answer = "\n\n".join(words[:40]) + "\n\n```\n" + "\n".join(words[40:120]) + "\n```\n- " + "\n- ".join(words[120:])
    child = terminal(*CHAT)
    step = calls(("refund", {"order": "42"}), say=answer, chunks=150, pace=0.01)
    enter(child, script(step) + "\ry")
    child.expect("Approve\\?")
    child.sendeof()
    assert ended(child) == 0
    turn = child.logfile_read.getvalue().partition("\x1b[?2004l")[2]  # after the prompt, which shows the script
    assert re.findall(r"w\d{3}", "\n".join(scrollback(turn))) == words
    assert shop() == []


def test_deleting_asks_first(terminal, treadle, shop):
    treadle("ask", "hi", "--thread", "t")
    for command in (("threads", "delete", "t"), ("users", "erase", "ana")):
        child = terminal(*command)
        child.expect(r"\[y/N\]")
        child.sendline("")
        assert ended(child) == 1
    assert len(json.loads(treadle("threads", "--json").out)) == 1


def test_ctrl_c_ends_the_tour_quietly_and_leaves_nothing(terminal, treadle, database):
    child = terminal("demo")
    child.expect("Checking invoices")
    child.sendintr()
    assert ended(child) == 130
    assert json.loads(treadle("users", "--json").out) == []
