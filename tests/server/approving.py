"""The agent that the tests of approvals serve. Its effects go to `effects.log`, a record outside the database.

Its tools and previews stop at named gates. A test closes one with `closed_gate`, and so chooses when things happen.
"""

import contextlib
import time
from pathlib import Path

from langchain_core.tools import ToolException
from langgraph.runtime import get_runtime

from tests.callers import callers, delegating
from tests.helpers import eventually
from tests.server.served import email, note
from treadle import Agent, tool


@contextlib.contextmanager
def closed_gate(site, name):
    """Close a gate for a while. Yield a function that waits until the server has reached it."""
    closed = site.folder / f"{name}.closed"
    reached = site.folder / f"{name}.reached"
    reached.unlink(missing_ok=True)
    closed.touch()
    try:
        yield lambda: eventually(reached.exists)
    finally:
        closed.unlink()


def pass_gate(name):
    while Path(f"{name}.closed").exists():
        Path(f"{name}.reached").touch()
        time.sleep(0.01)


def preview(args, context):
    if args["amount"] > 100:
        raise ToolException("The limit is 100.")
    pass_gate(f"preview-{args['amount']}")
    return f"Pay {args['amount']} to {' and '.join(args['to'])}"


def paying(name, **policy):
    def pay(amount: int, to: list[str] = ["bo"]) -> str:  # noqa: B006
        """Pay an amount."""
        note(f"pay {amount} {' '.join(to)}")
        pass_gate(f"pay-{amount}")
        return f"paid {amount}"

    return tool(name, pay, approval=True, preview=preview, **policy)


@tool
def wait() -> str:
    """Wait at a gate."""
    pass_gate("wait")
    return "waited"


@tool
def hear_drain() -> str:
    """Wait until the worker asks its runs to stop between two steps."""
    control = get_runtime().control
    note("listening")
    eventually(lambda: control.drain_requested)
    note("draining")
    return "heard"


def make():
    tools = [
        paying("pay", effect=True),
        paying("pay_idempotent", effect=True, idempotent=True),
        paying("pay_unmarked"),
        email,
        wait,
        hear_drain,
    ]
    effect = delegating("effect_with_subgraph", tools, effect=True)
    return Agent([*tools, *callers(Agent(tools), tools), effect])


def __getattr__(name):
    if name != "agent":
        raise AttributeError(name)
    globals()["agent"] = made = make()
    return made
