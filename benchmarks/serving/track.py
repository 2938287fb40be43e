"""The standard turn's tool, which both servers load."""

from langgraph.prebuilt import ToolRuntime


def track(order: str, runtime: ToolRuntime) -> str:
    """Say where an order is."""
    runtime.stream_writer({"message": f"Looking up {order}", "done": 1, "total": 2})
    return f"Order {order} has left Hangzhou."
