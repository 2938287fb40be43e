"""The agent that the servers run: a tool for each kind of effect, two that invoke an effect, and one for the store.

Apart from the tools that a habit adds, it uses only names that every release of Treadle has, so that the servers can
run from any checkout.
"""

import json
import os
import pkgutil
from dataclasses import make_dataclass
from typing import Any
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import ToolException

from benchmarks.fault_run.effects import deliver, enter_booking, outer_runtime
from benchmarks.fault_run.guards import GUARDS
from benchmarks.fault_run.releases import APPROVAL_ABOVE, Release, amount_argument
from treadle import Agent, Context, ToolRuntime, idempotency_key, tool

RELEASE = Release(*os.environ["FAULT_RUN_RELEASE"].split())

# No one asks for this amount, so a call that falls back on it is counted.
_DEFAULT_CHARGE = 77


def is_large(args: dict, _: Context) -> bool:
    return args.get(amount_argument(args), _DEFAULT_CHARGE) > APPROVAL_ABOVE


@tool(RELEASE.send_tool, effect=True, approval=is_large)
async def send(ticket: str, amount: int, runtime: ToolRuntime) -> str:
    """Send money, through a service that cannot tell a repeat."""
    return await deliver(runtime, ticket, amount)


async def _charge_amount(ticket: str, runtime: ToolRuntime, amount: int = _DEFAULT_CHARGE) -> str:
    """Charge a card, through a service that takes an idempotency key."""
    return await deliver(runtime, ticket, amount, idempotency_key(runtime))


async def _charge_total(ticket: str, runtime: ToolRuntime, total: int = _DEFAULT_CHARGE) -> str:
    """Charge a card, through a service that takes an idempotency key."""
    return await deliver(runtime, ticket, total, idempotency_key(runtime))


CHARGES = {"amount": _charge_amount, "total": _charge_total}
charge = tool("charge", effect=True, idempotent=True, approval=is_large)(CHARGES[RELEASE.charge_argument])


@tool(effect="transaction", approval=is_large)
async def book(ticket: str, amount: int, runtime: ToolRuntime) -> str:
    """Enter an amount in the books."""
    return await enter_booking(runtime, ticket, amount)


@tool(effect=True, approval=is_large)
async def wire(ticket: str, amount: int) -> str:
    """Wire money. Only other tools and the sub-agent call this."""
    return await deliver(outer_runtime.get(), ticket, amount)


@tool
async def forward(ticket: str, amount: int, runtime: ToolRuntime) -> str:
    """Wire money, by invoking that tool."""
    outer_runtime.set(runtime)
    return await wire.ainvoke({"ticket": ticket, "amount": amount})


class Clerk(BaseChatModel):
    """The sub-agent's model. It calls `wire` with the arguments in its request, and then stops."""

    @property
    def _llm_type(self) -> str:
        return "clerk"

    def bind_tools(self, *_: Any, **__: Any) -> "Clerk":
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        reply = AIMessage("Finished.")
        if messages[-1].type == "human":
            call = {"name": "wire", "args": json.loads(messages[-1].text), "id": uuid4().hex}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


sub_agent = create_agent(Clerk(), [wire])


@tool
async def delegate(ticket: str, amount: int, runtime: ToolRuntime) -> str:
    """Wire money, by asking a stock sub-agent to."""
    outer_runtime.set(runtime)
    state = await sub_agent.ainvoke({"messages": [("user", json.dumps({"ticket": ticket, "amount": amount}))]})
    result = state["messages"][-2]
    if result.status == "error":
        raise ToolException(result.text)
    return result.text


@tool
async def note(ticket: str, runtime: ToolRuntime) -> list[str]:
    """Keep a note, and list some of those kept."""
    runtime.stream_writer(f"Noting {ticket}")
    await runtime.store.aput(("notes",), ticket, {"ticket": ticket})
    return [item.key for item in await runtime.store.asearch(("notes",), limit=3)]


@before_model(name=RELEASE.middleware)
async def greet(state: Any, runtime: Any) -> None:
    """Do nothing, in a node of the graph whose name a deploy changes."""


for guard in os.environ["FAULT_RUN_WITHOUT"].split():
    GUARDS[guard]()

habits_tools = [each for name in os.environ["FAULT_RUN_TOOLS"].split() for each in pkgutil.resolve_name(name)]

agent = Agent(
    [send, charge, book, forward, delegate, note, *habits_tools],
    context_schema=make_dataclass("ShopContext", [(RELEASE.context_field, str, "north")], bases=(Context,)),
    middleware=[greet],
)
