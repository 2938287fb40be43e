"""The JavaScript SDK's React hook, against a real process."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.standin import calls, script

JS = Path(__file__).parent / "js"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs Node.js")
def test_use_stream_holds_a_conversation_with_an_approval(client, shared):
    if not (JS / "node_modules" / ".package-lock.json").exists():
        options = ["--silent", "--no-package-lock", "--ignore-scripts", "--no-audit", "--prefer-offline"]
        subprocess.run(["npm", "install", *options], cwd=JS, check=True)
    first = script(calls(("refund", {"amount": 5})), "Refunded.")

    ran = subprocess.run(
        ["node", "conversation.js", shared.process.url, client.key, first, "Thanks"],
        cwd=JS,
        capture_output=True,
        text=True,
    )

    assert ran.returncode == 0, ran.stderr
    shown = json.loads(ran.stdout)
    turn = [first, "", "refunded 5", "Refunded."]
    assert (shown["asked"][0]["args"], shown["custom"][0]["type"]) == ({"amount": 5}, "approval_required")
    assert (shown["approved"], shown["askedAfter"]) == (turn, None)
    assert (shown["regenerated"], shown["edited"]) == ([*turn, "Thanks", "done"], [*turn, "Edited", "done"])
    assert shared.effects() == ["refund 5"]
