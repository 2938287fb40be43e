"""`treadle threads case` and `treadle eval`."""

import json
from pathlib import Path

from tests.standin import calls, script

AGENT = '''
from pathlib import Path
from treadle import Agent, tool

@tool(effect=True)
def mail(body: str) -> str:
    """Send an email."""
    with Path("sent.txt").open("a") as sent:
        sent.write("once")
    return "已发送"

agent = Agent([mail])
'''


def test_a_thread_is_saved_and_played_and_the_exit_code_says_how_it_went(treadle, database, standin, server):
    Path("mine.py").write_text(AGENT, "utf-8")
    treadle("ask", script(calls(("mail", {"body": "Hi \x1b[2J\n[red]"}))), "--agent", "mine.py:agent", "--thread", "t")
    treadle("threads", "case", "t", "cases/mail.yaml")
    saved = Path("cases/mail.yaml").read_text("utf-8")
    assert "result: 已发送" in saved
    assert treadle("threads", "case", "t").out == saved
    assert "exists already" in treadle("threads", "case", "t", "cases/mail.yaml", code=1).err
    assert "--user" in treadle("threads", "case", "t", "--user", "bo", code=1).err
    options = ["--agent", "mine.py:agent", "--server", server]

    passed = treadle("eval", "cases", *options, "--json")
    assert (json.loads(passed.out)["outcome"], passed.err) == ("passed", "[1/1] mail: passed\n")

    Path("cases/mail.yaml").write_text(saved.replace('body: "Hi', 'body: "Bye'), "utf-8")
    _, finding, _, summary = treadle("eval", "cases", *options, code=1).out.splitlines()
    assert finding.endswith(r'mail: body was "Bye \u001b[2J\n[red]", is now "Hi \u001b[2J\n[red]"')
    assert summary.startswith("0 passed, 1 regressed; ")
    assert "tokens, cost $0.0" in summary

    Path("down.json").write_text(json.dumps({"turns": [{"user": script({"status": 401})}]}))
    assert "1 could not be played" in treadle("eval", "down.json", *options, code=2).out
    assert "Is it mail?" in treadle("eval", "cases", *options, "--allow", "mial", code=2).err
    assert "cannot be read" in treadle("eval", "nowhere", *options, code=2).err
    assert Path("sent.txt").read_text() == "once"
