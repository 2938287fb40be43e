"""`treadle threads`, `users` and `audit`."""

import json
from typing import get_args

from tests.standin import calls, script
from treadle.cli.commands import audit as command
from treadle.store import audit

ASK = ("ask", "--agent", "shop.py:agent", "--permission", "refunds")


def test_threads(treadle, shop):
    treadle("ask", script(calls(("calculate", {"expression": "6*7"})), "四十二", text="[bold]你好"), "--thread", "t")
    assert treadle("threads").out == treadle("threads", "list").out
    assert "[bold]你好" in treadle("threads").out
    assert treadle("threads", "show", "t").out.endswith("✓ calculate\n  42\nassistant:\n四十二\n")
    assert len(json.loads(treadle("threads", "export", "t").out)["messages"]) == 4
    treadle("threads", "delete", "t")
    assert json.loads(treadle("threads", "--json", "list").out) == []


def test_another_users_thread_is_not_found(treadle, shop):
    treadle("ask", "hi", "--thread", "t")
    for verb in ("show", "export", "delete"):
        assert treadle("threads", verb, "t", "--user", "bo", code=1) == ("", "Error: Thread 't' was not found.\n")
    assert "not found" in treadle("threads", "--user", "bo", "delete", "t", code=1).err
    assert "not blank" in treadle("threads", "delete", "t", "--user", "", code=1).err
    assert "not blank" in treadle("threads", "--user", "", "delete", "t", code=1).err
    assert treadle("threads", "--user", "bo") == ("", "bo has no threads.\n")
    assert "hi" in treadle("threads", "show", "t").out


def test_users(treadle, shop):
    treadle("ask", "mine")
    treadle("ask", "他的", "--user", "李雷")
    assert [line.split()[:2] for line in treadle("users").out.splitlines()[1:]] == [["ana", "1"], ["李雷", "1"]]
    assert "他的" in treadle("users", "export", "李雷").out
    assert "--yes" in treadle("users", "erase", "李雷", stdin="y\n", code=1).err
    treadle("users", "erase", "李雷", "-y")
    assert [user["id"] for user in json.loads(treadle("users", "list", "--json").out)] == ["ana"]
    assert "Nothing is stored" in treadle("users", "export", "李雷", code=1).err


def test_audit_filters_and_settles(treadle, shop):
    treadle(*ASK, "--user", "bo", "--thread", "lost", script(calls(("wire", {}))))
    treadle("chat", *ASK[2:], "--thread", "paid", stdin="/tool refund order=订单42\ny\n")
    paid, lost = treadle("audit").out.splitlines()[1:]
    assert " ".join(paid.split()[3:]) == 'ana paid refund ana succeeded {"order": "订单42", "amount": 1} -'
    key = lost.split()[0]
    for option in (("--user", "bo"), ("--thread", "lost"), ("--outcome", "unknown")):
        assert [entry["key"] for entry in json.loads(treadle("audit", *option, "--json").out)] == [key]
    out, err = treadle("audit", "--limit", "1")
    assert key not in out
    assert "older calls" in err

    assert "is not a key" in treadle("audit", "settle", key[:8], "failed", code=1).err
    treadle("audit", "settle", key, "failed", "--note", "asked the bank")
    assert "(settled by ana) asked the bank" in treadle("audit", "--outcome", "failed").out
    assert "Only an unknown" in treadle("audit", "settle", key, "succeeded", code=1).err


def test_audit_offers_every_outcome():
    assert get_args(command.Outcome) == get_args(audit.AuditOutcome)
