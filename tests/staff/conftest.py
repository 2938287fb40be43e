import pytest

from tests.standin import calls, script
from treadle import Context, ToolRuntime, request_handoff, tool

ASK_FOR_STAFF = script(calls(("transfer", {"reason": "要找人工"})), "Someone will come.", text="Help")


def member(name):
    return Context(name, permissions={"threads:staff"})


@tool
def transfer(reason: str, runtime: ToolRuntime[Context]) -> str:
    """Ask for a person."""
    request_handoff(runtime, reason)
    return "Asked."


@tool(approval=True, effect=True)
def refund(amount: int) -> str:
    """Refund an amount."""
    return f"refunded {amount}"


@pytest.fixture
def agent(make_agent):
    return make_agent(transfer, refund)


@pytest.fixture
def thread(agent):
    """Ana's thread, which waits for staff."""
    thread = agent.thread("t", user="ana")
    thread.run(ASK_FOR_STAFF)
    return thread


@pytest.fixture
def sam(agent):
    return agent.staff(member("sam"))


@pytest.fixture
def kim(agent):
    return agent.staff(member("kim"))
