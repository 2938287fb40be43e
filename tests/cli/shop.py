"""The agent that the tests name as AGENT. Its effects are lines in a file, outside the database."""

import time
from pathlib import Path

from langchain_core.tools import ToolException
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


def quote(args, _):
    if args["cups"] > 9:
        raise ToolException("Only 9 cups are in stock.")
    price = Path("price.txt")
    each = int(price.read_text()) if price.exists() else 5
    return f"Pay {args['cups'] * each} for {args['size']} cups."


@tool(approval=True, effect=True, preview=quote)
def buy(cups: int, size: str = "small") -> str:
    """Buy cups."""
    record(f"{cups} {size} cups")
    return "Bought"


@tool
def linger(runtime: ToolRuntime[Context]) -> str:
    """Hang, with no effect."""
    runtime.stream_writer("Lingering")
    time.sleep(600)
    return "Lingered"


@tool
def stamp() -> str:
    """Invoke a tool that exists only while this one runs."""

    @tool(approval=True)
    def press(copies: int) -> str:
        """Press the stamp."""
        record(f"{copies} stamps")
        return "Pressed"

    return press.invoke({"copies": 1})


clerk = Agent([refund, buy, ship, linger]).as_tool("clerk", "Hand a task to the clerk.")
agent = Agent([*builtin_tools(), refund, wire, ship, count, echo, crash, wonder, buy, stamp, clerk])
