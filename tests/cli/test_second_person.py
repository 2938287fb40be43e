"""`treadle approvals` and `treadle staff`, and what the customer's chat shows of them."""

import json
import shutil
from pathlib import Path

import pytest

from tests.standin import calls, script

AGENT = ("--agent", "desk.py:agent")
CHAT = ("chat", "desk.py:agent", "--thread", "t")
LEAD = ("approvals", *AGENT, "--user", "lee", "--permission", "lead")
SAM = ("staff", *AGENT, "--user", "sam")
ESCAPE = "\x1b]0;owned\x07"


@pytest.fixture
def effects(shop, tmp_path):
    shutil.copy(Path(__file__).with_name("desk.py"), tmp_path)
    return shop


def waiting(treadle):
    return [request["id"] for request in json.loads(treadle(*LEAD, "--json").out)]


def test_an_approver_lists_approves_edits_and_rejects(treadle, effects):
    made = [("pay", {"amount": amount, "note": ESCAPE}) for amount in (1, 2, 3)]
    asked = treadle("ask", *AGENT, "--thread", "t", script(calls(*made), "They await review."))
    by_amount = {each["args"]["amount"]: each["id"] for each in json.loads(treadle(*LEAD, "list", "--json").out)}
    first, second, third = (by_amount[amount] for amount in (1, 2, 3))

    refused = [
        treadle("approvals", "approve", first, code=1),
        treadle("approvals", *AGENT, "--permission", "lead", "approve", first, code=1),
        treadle("approvals", *AGENT, "--user", "bo", "approve", first, code=1),
        treadle(*LEAD, "approve", first, "--revision", "9", code=1),
        treadle(*LEAD, "edit", second, "--args", '{"amount": 500}', code=1),
    ]
    for printed, cause in zip(refused, ["--agent", "your own", "no request", "changed", "boss"], strict=True):
        assert cause in printed.err
    listed = treadle(*LEAD)
    approved = treadle(*LEAD, "approve", first)
    edited = treadle(*LEAD, "edit", second, "--args", '{"amount": 20}')
    rejected = treadle(*LEAD, "reject", third, "--reason", f"Too much{ESCAPE}")
    chat = treadle(*CHAT)

    assert (effects(), waiting(treadle)) == (["1", "20"], [])
    assert "lee" in treadle(*LEAD, "approve", first, code=1).err
    assert (asked.err.count("Awaits someone else's approval"), "--approve" in asked.err) == (3, False)
    assert ("pay for ana: succeeded" in approved.out, "Pay 20." in edited.err, "rejected" in rejected.out) == (
        True,
    ) * 3
    assert (chat.out.count("Reviewed by lee"), "Paid 20" in chat.out, "Too much" in chat.out) == (3, True, True)
    assert "\x1b" not in "".join(each.out + each.err for each in (asked, listed, approved, edited, rejected, chat))


@pytest.mark.parametrize("line", ["/tool pay amount=5", "/tool pay_within"])
def test_the_chat_offers_no_approval_of_anothers_request_and_can_withdraw_it(treadle, effects, line):
    asked = treadle(*CHAT, "--permission", "lead", stdin=f"{line}\n")
    [request_id] = waiting(treadle)
    withdrawn = treadle(*CHAT, stdin="/withdraw nothing\n/withdraw\n/withdraw\n")

    assert all(f"/withdraw {request_id}" in each.out for each in (asked, withdrawn))
    assert "approve" not in (asked.out + asked.err + withdrawn.out).lower()
    assert ("Withdrew" in withdrawn.out, "no request" in withdrawn.err, "No call awaits" in withdrawn.err) == (
        True,
    ) * 3
    assert (effects(), waiting(treadle)) == ([], [])
    for filters in ([], ["--outcome", "withdrawn"]):
        assert [each["outcome"] for each in json.loads(treadle("audit", "--json", *filters).out)] == ["withdrawn"]


def test_staff_find_read_and_answer_a_thread(treadle, effects):
    treadle("ask", *AGENT, "--thread", "t", script(calls(("transfer", {"reason": f"要找人工{ESCAPE}"})), text=ESCAPE))

    printed = [treadle(*SAM), treadle(*SAM, "search", "ana"), treadle(*SAM, "take", "t")]
    assert "sam holds" in treadle("staff", "take", "t", *AGENT, "--user", "kim", code=1).err
    printed += [treadle(*CHAT, stdin="Anyone?\n"), treadle(*SAM, "reply", "t", "-", stdin=f"我在{ESCAPE}\n")]
    printed += [treadle(*SAM, "read", "t"), treadle(*SAM, "handback", "t"), treadle(*CHAT, stdin="Thanks\n")]
    printed.append(treadle("threads", "show", "t"))

    expected = ["要找人工", "requested", "held by sam", "is kept", "Sent", "Anyone?", "with the agent", "我在", "我在"]
    assert [words for words, each in zip(expected, printed, strict=True) if words not in each.out] == []
    assert printed[-2].out.count("sam (staff):\n  我在") == 1
    assert "\x1b" not in "".join(each.out + each.err for each in printed)
    actions = json.loads(treadle("audit", "--actor", "sam", "--thread", "t", "--json").out)
    assert [each["tool"] for each in actions] == ["staff:handback", "staff:read", "staff:reply", "staff:takeover"]


def test_a_reply_appears_while_the_customer_is_at_the_prompt(treadle, terminal, effects):
    treadle("ask", *AGENT, "--thread", "t", "Hello")
    chat = terminal(*CHAT)
    chat.expect("> ")

    treadle(*SAM, "take", "t")
    treadle(*SAM, "reply", "t", "I am here")

    chat.expect("I am here")
    chat.sendline("Good")
    chat.expect("is kept")
