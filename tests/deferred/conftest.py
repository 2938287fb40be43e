"""A till whose refunds above 100 need a supervisor, and above 1,000 a manager."""

from types import SimpleNamespace
from uuid import uuid4

import pytest
from langchain_core.tools import ToolException

from tests.runs.conftest import serve  # noqa: F401
from treadle import Context, ToolRuntime, tool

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


def kinds(messages):
    """Return each message's type, or its kind if it is an update."""
    return [message.response_metadata.get("update", {}).get("kind", message.type) for message in messages]


def outcomes(thread):
    return [update.data["outcome"] for update in thread.updates() if update.kind == "approval"]
