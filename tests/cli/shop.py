"""The agent that the tests name as AGENT. Its effects are lines in a file, outside the database."""

import time
from pathlib import Path

from langgraph.types import interrupt

from treadle import Agent, Context, ToolRuntime, tool
from treadle.tools import builtin_tools


def record(line):
    with Path("effects.txt").open("a", encoding="utf-8") as effects:
        effects.write(line + "\n")


@tool(approval=True, effect=True, permission="refunds")
def refund(order: str, amount: int = 1) -> str:
    """Refund an order."""
    record(f"{order} {amount}")
    return f"Refunded {amount} on {order}"


@tool(effect=True)
def wire() -> str:
    """Send money, and lose the reply."""
    raise ConnectionError("password hunter2")


@tool(effect=True)
def ship(runtime: ToolRuntime[Context]) -> str:
    """Get halfway, and hang."""
    runtime.stream_writer({"message": "Packing", "done": 1, "total": 2})
    time.sleep(600)
    return "Shipped"


@tool
def count(runtime: ToolRuntime[Context]) -> str:
    """Report progress, and print."""
    print("chatter from the tool")
    runtime.stream_writer({"message": "Counting", "done": 2, "total": 3})
    return "Counted"


@tool
def echo(text: str) -> str:
    """Say it back."""
    return text


@tool
def crash() -> str:
    """Raise."""
    raise RuntimeError("password hunter2")


@tool
def wonder() -> str:
    """Ask a question of its own."""
    return f"Heard {interrupt('Go on?')!r}"


agent = Agent([*builtin_tools(), refund, wire, ship, count, echo, crash, wonder])
