"""The agent behind the desk's browser tests."""

from pathlib import Path

from tests.server.served import note
from treadle import Agent, ToolRuntime, request_handoff, tool


def describe_refund(args, _):
    fee = Path("fee.txt")
    less = f", less {fee.read_text()}" if fee.exists() else ""
    return f"Refund {args['amount']} on order {args['order']}{less}."


@tool(effect=True, approver="refunds:approve", preview=describe_refund)
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    note(f"refund {order} {amount}")
    return f"refunded {amount}"


@tool(effect=True)
def charge(order: str) -> str:
    """Lose the connection to the bank."""
    raise ConnectionError


@tool
def transfer(reason: str, runtime: ToolRuntime) -> str:
    """Ask for a person."""
    request_handoff(runtime, reason)
    return "A person has been asked for."


agent = Agent([refund, charge, transfer])
