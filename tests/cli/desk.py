"""An agent whose refunds a second person approves, and which can ask for staff."""

from pathlib import Path

from treadle import Agent, ToolRuntime, request_handoff, tool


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


agent = Agent([pay, pay_within, transfer])
