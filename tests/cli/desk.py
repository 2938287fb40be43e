"""An agent whose refunds a second person approves, and which can ask for staff."""

from pathlib import Path

from langchain_core.tools import ToolException

from treadle import Agent, Later, ToolRuntime, request_handoff, tool


def who_decides(args, _):
    return "boss" if args["amount"] > 100 else "lead"


@tool(effect=True, approver=who_decides, preview=lambda args, _: f"Pay {args['amount']}. {args['note']}")
def pay(amount: int, note: str = "") -> str:
    """Pay an amount."""
    with Path("effects.txt").open("a") as effects:
        effects.write(f"{amount}\n")
    return f"Paid {amount}"


@tool
def pay_within() -> str:
    """Pay, and use the result."""
    return pay.invoke({"amount": 7}).upper()


@tool
def transfer(reason: str, runtime: ToolRuntime) -> str:
    """Ask for a person."""
    request_handoff(runtime, reason)
    return "Asked."


def release(effect):
    if effect.args["room"] == "suite":
        raise ToolException("A suite is not refundable.")
    return "Released."


@tool(effect=True, undo=release)
def book(room: str) -> Later:
    """Ask the hotel for a room."""
    return Later("The hotel has been asked.")


@tool(background=True)
def report() -> str:
    """Write a long report."""
    return "Written."


agent = Agent([pay, pay_within, transfer, book, report])
