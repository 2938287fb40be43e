"""The agent that the tests serve. Its effects go to `effects.log`, a record outside the database."""

import os
import signal
import time
from pathlib import Path
from typing import Annotated, NotRequired

from langchain.agents.middleware.types import OmitFromInput

from treadle import Agent, AgentState, Context, ToolRuntime, read_attachment, tool
from treadle.tools import calculate, get_current_user


class State(AgentState):
    count: NotRequired[int]
    vip: NotRequired[Annotated[bool, OmitFromInput]]


def note(what):
    with Path("effects.log").open("a") as log:
        log.write(f"{what}\n")


@tool
def track(order: str, runtime: ToolRuntime[Context]) -> str:
    """Say where an order is."""
    runtime.stream_writer({"message": f"Looking up {order}", "done": 1, "total": 2})
    return f"{order} is in Hangzhou"


@tool(effect=True)
def email(to: str) -> str:
    """Send an email."""
    note(f"email {to}")
    return "sent"


@tool(permission="refunds", approval=True, effect=True)
def refund(amount: int) -> str:
    """Refund an amount."""
    note(f"refund {amount}")
    return f"refunded {amount}"


@tool
def hold(until: str, runtime: ToolRuntime) -> str:
    """Wait until a file exists."""
    runtime.stream_writer({"pid": os.getpid()})
    while not Path(until).exists():
        time.sleep(0.02)
    return "released"


@tool
def die() -> str:
    """Kill the worker."""
    note("die")
    signal.raise_signal(signal.SIGKILL)


@tool
def fail() -> str:
    """Raise."""
    raise OSError("postgresql://app:hunter2@db")


@tool
def configured(runtime: ToolRuntime) -> dict:
    """Show the config."""
    return {key: runtime.config["configurable"].get(key) for key in ("user_id", "thread_id", "tone")}


@tool
def weigh(attachment_id: str, runtime: ToolRuntime[Context]) -> str:
    """Count an attachment's bytes."""
    return str(len(read_attachment(runtime, attachment_id)))


def authenticate(request):
    return Context(user) if (user := request.headers.get("x-staff")) else None


def make():
    tools = [track, email, refund, hold, die, fail, configured, weigh, calculate, get_current_user]
    return Agent(tools, state_schema=State)


def __getattr__(name):
    if name != "agent":
        raise AttributeError(name)
    globals()["agent"] = made = make()
    return made
