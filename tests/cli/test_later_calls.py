"""What the terminal shows of calls that outlast their turn, and `treadle audit undo`."""

import json
import shutil
from pathlib import Path

from tests.standin import calls, script

AGENT = ("--agent", "desk.py:agent")
CHAT = ("chat", "desk.py:agent", "--thread", "t")


def test_calls_are_listed_cancelled_settled_and_undone(treadle, shop, tmp_path):
    shutil.copy(Path(__file__).with_name("desk.py"), tmp_path)
    made = calls(("book", {"room": "single"}), ("book", {"room": "suite"}), ("report", {}))
    asked = treadle("ask", *AGENT, "--thread", "t", script(made, "Under way."))
    assert "(waits for its result)\n  The hotel has been asked.\n" in asked.err
    assert "Do not call it again" not in asked.err
    assert "No worker is running, so the background call will not start" in asked.err

    chat = treadle(*CHAT, stdin="/cancel\n/cancel\n/cancel nonsense\n")
    assert "… report (waits for a worker)" in chat.out
    assert "– report (cancelled)" in chat.out
    assert "No call runs in the background" in chat.err
    assert "is not a key" in chat.err

    keys = {each["args"].get("room"): each["key"] for each in json.loads(treadle("audit", "--json").out)}
    assert "Settle it first" in treadle("audit", "undo", keys["single"], *AGENT, code=1).err
    for room in ("single", "suite"):
        treadle("audit", "settle", keys[room], "succeeded", "--result", f"A {room}\x1b[2J")
    assert treadle("audit", "undo", keys["single"], *AGENT).out.endswith(": undone.\n")
    assert "undo failed" in treadle("audit", "undo", keys["suite"], *AGENT, code=1).err

    audit = treadle("audit").out
    assert "succeeded, undone" in audit
    assert "succeeded, undo failed" in audit
    chat = treadle(*CHAT, stdin="/calls\n").out
    assert '✓ book {"room": "single"}\n  A single\\u001b[2J' in chat
    assert '↶ book {"room": "single"} (undone)' in chat
    assert '! book {"room": "suite"} (not undone)' in chat
    assert "No call of this thread waits" in chat
