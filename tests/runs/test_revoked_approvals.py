"""An approval that outlives its run, and whose key is then revoked."""

import pytest
from langgraph.types import Command

from tests.helpers import ANA
from tests.runs.driving import closed, transcript
from tests.standin import calls, script
from treadle import loops, tool
from treadle.runs.run import RunOptions
from treadle.store import keys

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


@pytest.mark.parametrize(("command", "expected"), [(None, []), (APPROVE, [5])], ids=["goes on", "approves again"])
def test_another_run_does_not_carry_out_what_only_a_revoked_key_approved(make_agent, serve, command, expected):
    paid = []

    @tool(effect=True, approval=True)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    agent = make_agent(pay)
    database = agent.host.database
    agent.thread("t", user="ana").run(script(calls(("pay", {"amount": 5})), "finished"))
    key = loops.call(keys.create(database, ANA))
    key_id = loops.call(keys.identify(database, key)).key_id
    idle = serve(agent, start=False)
    loops.call(idle.submit(ANA, "t", RunOptions(key_id=key_id), command=APPROVE))
    loops.call(idle.cancel("ana", "interrupt"))
    loops.call(keys.revoke(database, key))

    run = loops.call(idle.submit(ANA, "t", RunOptions(), command=command))

    assert closed(serve(agent), run).status == "success"
    assert paid == expected
    assert ("has been revoked" in transcript(agent)[2]) == (not expected)
