"""Previews of edits, nested approvals, and the history that they leave."""

import json
from uuid import uuid4

import pytest

from tests.cli.test_terminal import CHAT, ended, enter
from tests.standin import calls, script

ASK = ("ask", "--agent", *CHAT[1:])
BUY = script(calls(("buy", {"cups": 1})), "Settled")
CLEAR = "\x15"  # Ctrl-U clears the arguments that are offered


def through_clerk(*steps):
    return script(calls(("clerk", {"request": script(*steps, "Handled")})), "Settled")


def pause(treadle, message):
    """Send a message, and return the ids of the calls that then wait."""
    return [call["id"] for call in json.loads(treadle(*ASK, "--json", message).out)["pending"]]


def edit(child, args):
    enter(child, "e")
    enter(child, CLEAR + args)


def test_the_chat_previews_an_edit_before_it_asks(terminal, treadle, shop, tmp_path):
    pause(treadle, BUY)
    child = terminal(*CHAT)
    edit(child, '{"cups": 10}')
    child.expect(r"(?s)still pending.*Only 9.*Approval needed.*Pay 5 for")
    enter(child, "e")
    enter(child, '\x7f\x7f\x7f"2"}\ry')  # The refused text is offered again, and a typed-ahead yes does not count.
    child.expect(r'(?s)With your changes: buy.*Pay 10 for small cups.*"cups": 2,.*"size": "small"')
    edit(child, '{"cups": 3}')
    child.expect("Pay 15 for")
    enter(child, "n")
    child.expect(r"(?s)edit is dropped.*Approval needed.*Pay 5 for")

    edit(child, '{"cups": 4}')
    child.expect("Pay 20 for")
    (tmp_path / "price.txt").write_text("6")
    enter(child, "y")
    child.expect(r"(?s)changed.*previewed.*Approval needed")
    assert shop() == []
    enter(child, "e")
    enter(child, "")
    child.expect("Pay 24 for")
    enter(child, "y")
    child.expect("Settled")
    assert shop() == ["4 small cups"]


def test_ask_shows_an_edit_and_a_script_is_not_asked(treadle, shop):
    [call] = pause(treadle, BUY)
    editing = (*ASK, "--edit", call, "--args")
    out, err = treadle(*editing, '{"cups": "2"}', "--preview")
    assert (out, "Pay 10 for small cups." in err) == ("", True)
    previewed = json.loads(treadle(*editing, '{"cups": "2"}', "--preview", "--json").out)
    assert previewed["args"] == {"cups": 2, "size": "small"}
    assert "Only 9" in treadle(*editing, '{"cups": 10}', "--preview", code=1).err
    assert "Only 9" in treadle(*editing, '{"cups": 10}', code=1).err
    assert shop() == []

    out, err = treadle(*editing, '{"cups": 3}')
    assert err.index("Pay 15 for") < err.index("→ buy")
    assert (out, shop()) == ("Settled\n", ["3 small cups"])


def test_ask_confirms_an_edit_on_a_terminal(terminal, treadle, shop):
    [call] = pause(treadle, BUY)
    for answer, status, effects in (("", 1, []), ("y", 0, ["2 small cups"])):
        child = terminal(*ASK, "--edit", call, "--args", '{"cups": 2}')
        child.expect(r"(?s)Pay 10 for.*\[y/N\]")
        child.sendline(answer)
        assert (ended(child), shop()) == (status, effects)


def test_an_edit_that_has_no_preview_says_so_and_is_checked_when_sent(treadle, process, shop):
    [call] = pause(treadle, script(calls(("stamp", {})), "Settled"))
    editing = (*ASK, "--edit", call, "--args")
    assert "cannot preview" in process(*editing, '{"copies": 2}', "--preview", code=1)[1]
    _, err = process(*editing, '{"copies": "x"}', code=1)
    assert "still pending" in err
    assert "(stopped)" not in err
    out, err = process(*editing, '{"copies": 2}')
    assert "cannot preview" in err
    assert '"copies": 2' in err
    assert (out, shop()) == ("Settled\n", ["2 stamps"])


def test_nested_approvals_are_answered_by_ask_a_pipe_and_the_chat(terminal, treadle, process, shop):
    pending = pause(treadle, through_clerk(calls(*(("buy", {"cups": cups}) for cups in (1, 2, 3, 4)))))
    assert len(pending) == 4
    _, err = process(*ASK, "--edit", pending[0], "--args", '{"cups": 9}')
    assert "Pay 45 for" in err
    assert err.count("Approval needed: buy") == 3

    out, _ = process(*CHAT, stdin=b"n\ny\n")
    assert out.count("Approval needed: buy") == 3
    assert len(shop()) == 2

    child = terminal(*CHAT)
    child.expect("Approval needed: buy")
    edit(child, '{"cups": 8}')
    child.expect("Pay 40 for")
    enter(child, "y")
    child.expect("Settled")
    assert shop()[::2] == ["9 small cups", "8 small cups"]
    entries = json.loads(treadle("audit", "--json").out)
    assert sorted(entry["outcome"] for entry in entries) == ["rejected", "succeeded", "succeeded", "succeeded"]
    assert entries[0]["parent_key"] in treadle("audit", "show", entries[0]["key"]).out


@pytest.mark.parametrize(
    ("steps", "progress", "report"),
    [
        ([calls(("ship", {}))], "Packing", r"(?s)\? clerk \(outcome unknown\).*Started within it: ship"),
        (
            [calls(("buy", {"cups": 1})), calls(("linger", {}))],
            "Lingering",
            r"(?s)! clerk \(stopped after taking effect\).*Done within it: buy",
        ),
        ([calls(("linger", {}))], "Lingering", r"– clerk \(stopped\)"),
    ],
)
def test_a_sub_agent_that_is_cut_off_reports_its_effects(terminal, shop, steps, progress, report):
    child = terminal(*CHAT)
    enter(child, through_clerk(*steps))
    if len(steps) > 1:
        child.expect("Approval needed")
        enter(child, "y")
    child.expect(progress)
    child.sendintr()
    child.expect(report)


def test_a_lapsed_approval_is_shown_as_one(treadle, shop, tmp_path):
    [call] = pause(treadle, BUY)
    (tmp_path / "price.txt").write_text("6")
    assert "– buy (approval lapsed)" in treadle(*ASK, "--approve", call).err
    assert treadle("audit").out.splitlines()[1].split()[5:8] == ["buy", "ana", "lapsed"]
    assert shop() == []


def test_the_audit_shows_who_decided_and_a_calls_history(treadle, shop):
    [call] = pause(treadle, script(calls(("buy", {"cups": 1, "size": "[red]大\x1b[2J"}))))
    treadle(*ASK, "--reject", call, "--reason", "太贵\x1b[2J\nforged line")
    [row] = treadle("audit").out.splitlines()[1:]
    assert row.split()[5:8] == ["buy", "ana", "rejected"]

    key = row.split()[0]
    out = treadle("audit", "show", key).out
    assert "DECIDED BY  ana" in out
    asked, rejected = out.splitlines()[-2:]
    assert asked.split()[2:4] == ["asked", "-"]
    assert asked.endswith("Pay 5 for [red]大\\u001b[2J cups.")
    assert rejected.split()[2:] == ["rejected", "ana", "-", "太贵\\u001b[2J", "forged", "line"]
    assert "\x1b" not in out
    for command in (("show", key, "--json"), ("--json", "show", key)):
        assert [each["event"] for each in json.loads(treadle("audit", *command).out)["history"]] == [
            "asked",
            "rejected",
        ]
    assert "is not a key" in treadle("audit", "show", key[:8], code=1).err
    assert "has no call" in treadle("audit", "show", str(uuid4()), code=1).err
