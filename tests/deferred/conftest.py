"""A till whose refunds above 100 need a supervisor, and above 1,000 a manager."""

from types import SimpleNamespace
from uuid import uuid4

import pytest
from langchain_core.tools import ToolException

from tests.helpers import eventually
from tests.runs.conftest import serve  # noqa: F401
from treadle import Context, ToolRuntime, loops, tool
from treadle.store import updates

SAM = Context("sam", permissions={"refunds:approve"})
MIA = Context("mia", permissions={"refunds:approve", "refunds:large"})


def who_approves(args, context):
    if args["amount"] > 1000:
        return "refunds:large"
    if args["amount"] > 100:
        return "refunds:approve"
    return None


@pytest.fixture
def till():
    till = SimpleNamespace(paid=[], fee=0)

    def preview(args, context):
        if args["amount"] < 0:
            raise ToolException("That is no amount.")
        return f"Refund {args['amount']} to {context.user_id}, less {till.fee}."

    preview.__qualname__ += uuid4().hex  # Otherwise, an earlier test's tool could be taken for this one.

    @tool(effect=True, preview=preview, approver=who_approves)
    def refund(amount: int, runtime: ToolRuntime[Context]) -> str:
        """Refund an amount."""
        runtime.stream_writer("refunding")
        till.paid.append((runtime.context.user_id, amount))
        if amount == 777:
            raise ConnectionError
        return f"Refunded {amount}."

    till.refund = refund
    return till


@pytest.fixture
def rest(sql):
    """Wait until no run is open, and nothing is due."""
    busy = """
        SELECT 1 FROM treadle.runs WHERE job_id IS NOT NULL
        UNION SELECT 1 FROM treadle.schedules WHERE due_at < now() + '5 s'
    """
    return lambda: eventually(lambda: not sql(busy))


def approve(agent):
    """Approve the oldest request, through the library."""
    return agent.decide(agent.approvals(context=SAM)[0].id, True, context=SAM)


def tell(agent):
    """Add a reply of staff to Ana's thread."""
    update = updates.NewUpdate("t", "ana", "staff", "I am here.", author="sam")
    loops.call(agent.host.database.run(lambda connection: updates.add(connection, update)))


def kinds(messages):
    """Return each message's type, or its kind if it is an update."""
    return [message.response_metadata.get("update", {}).get("kind", message.type) for message in messages]


def outcomes(thread):
    return [update.data["outcome"] for update in thread.updates() if update.kind == "approval"]
