"""The agent that the browser tests chat with. Its effects go to `effects.log`, as the server tests' do."""

import time
from pathlib import Path
from typing import Any, Literal

from fastapi import FastAPI
from langchain.agents.middleware import before_agent
from langchain_core.tools import ToolException
from langgraph.types import interrupt
from pydantic import BaseModel

from tests.server.served import email, note, refund, track
from treadle import Agent, Context, Later, ToolRuntime, tool
from treadle.server import create_app
from treadle.tools import calculate, set_reminder
from treadle.tools.knowledge import search_knowledge


class Address(BaseModel):
    city: str
    floor: int | None = None


@tool
def pack(until: str, runtime: ToolRuntime, message: str = "Packing") -> str:
    """Report progress, and wait until a file exists."""
    runtime.stream_writer({"message": message, "done": 3, "total": 4})
    while not Path(until).exists():
        time.sleep(0.02)
    return "packed"


@tool(approval=True, effect=True, preview=lambda args, _: f"Send {args['to']} a parcel.")
def ship(to: str, order: int, speed: Literal["slow", "fast"] = "slow") -> str:
    """Send a parcel."""
    note(f"ship {to} {order} {speed}")
    return "shipped"


@tool(effect=True)
def charge() -> str:
    """Lose the connection to the bank."""
    raise ConnectionError


@tool(response_format="content_and_artifact")
def show(text: str, artifact: Any = None, fails: bool = False) -> tuple[str, Any]:
    """Give back what it is given. <img src=x onerror="pwned()">"""
    if fails:
        raise ToolException(text)
    return text, artifact


@tool
def book(guests: int, address: Address, dishes: list[str], outside: bool = False, price: float | None = None) -> str:
    """Book a table."""
    return f"{guests} in {address.city}, floor {address.floor}: {'+'.join(dishes)}, {outside}, {price}"


class Wrapping(BaseModel):
    paper: str = "plain"


@tool
def deliver(wrapping: Wrapping, note: str | None, extras: list[str], stops: list[Address]) -> str:
    """Deliver a gift."""
    return f"{wrapping.paper}, {note}, {extras}, {[(stop.city, stop.floor) for stop in stops]}"


@tool
def ask(question: str) -> str:
    """Ask the user."""
    return f"They said {interrupt(question)}"


@tool
def confirm() -> str:
    """Ask the user twice."""
    return f"{interrupt('Keep it?')} {interrupt('Delete the rest?')}"


def quote(args, _):
    if args["cups"] > 9:
        raise ToolException("Only 9 cups are in stock.")
    while Path("quote.wait").exists():
        Path("quote.waiting").touch()
        time.sleep(0.02)
    price = Path("price.txt")
    each = int(price.read_text()) if price.exists() else 5
    return f"Pay {args['cups'] * each} for {args['size']} cups."


@tool(approval=True, effect=True, preview=quote)
def buy(cups: int, size: str = "small") -> str:
    """Buy cups."""
    note(f"buy {cups} {size}")
    return "bought"


@tool(approval=True, effect=True)
def wire(until: str, runtime: ToolRuntime) -> str:
    """Send money, and wait until a file exists."""
    note("wire")
    runtime.stream_writer("Wiring")
    while not Path(until).exists():
        time.sleep(0.02)
    return "wired"


@tool(approval=True, effect=True)
def post(body: str, until: str, cc: list[str] = ["boss"], footer: str = "Regards") -> str:  # noqa: B006
    """Post a letter, and wait until a file exists."""
    note(f"post {body!r} {cc} {footer!r}")
    while not Path(until).exists():
        time.sleep(0.02)
    return "posted"


@tool
def stamp() -> str:
    """Invoke a tool that exists only while this one runs."""

    @tool(approval=True)
    def press(copies: int) -> str:
        """Press the stamp."""
        note(f"press {copies}")
        return "pressed"

    return press.invoke({"copies": 1})


@tool(
    approver="credits:approve",
    effect=True,
    preview=lambda args, _: f"Give you {args['amount']}.",
    response_format="content_and_artifact",
)
def credit(amount: int) -> tuple[str, Any]:
    """Credit the account."""
    note(f"credit {amount}")
    return f"credited {amount}", [{"voucher": f"V-{amount}"}]


@tool
def compensate() -> str:
    """Invoke a tool that needs a review, and use its value."""
    return f"Sorry, {credit.invoke({'amount': 5})}"


def release(effect):
    if effect.args["room"] == "suite":
        raise ToolException("A suite is not refundable.")
    return "Released."


@tool(effect=True, undo=release)
def reserve(room: str, seconds: float = 600) -> Later:
    """Ask the hotel for a room."""
    return Later("<b>The hotel</b> has been asked.\n\nIt answers soon.", seconds)


@tool(background=True)
def report(until: str, runtime: ToolRuntime) -> str:
    """Report progress in the background, and wait until a file exists."""
    runtime.stream_writer({"message": "Adding up", "done": 3, "total": 4})
    while not Path(until).exists():
        time.sleep(0.02)
    return "The report"


@before_agent
def buy_first(state, runtime):
    """Invoke a tool outside any call of the model's."""
    if state["messages"][-1].text.startswith("Buy first"):
        buy.invoke({"cups": 1})


clerk = Agent([refund, buy, pack, wire, reserve]).as_tool("clerk", "Hand a task to the clerk.")
with_approval = [refund, ship, buy, wire, post, stamp, clerk, credit, compensate]
later = [reserve, report, set_reminder]
agent = Agent(
    [
        track,
        email,
        pack,
        charge,
        show,
        book,
        deliver,
        ask,
        confirm,
        calculate,
        search_knowledge,
        *with_approval,
        *later,
    ],
    middleware=[buy_first],
)


def mounted() -> FastAPI:
    """An application that has the chat under a prefix, behind its own authentication."""

    def authenticate(request):
        return Context(request.headers["x-staff"], permissions={"tools:call"})

    app = FastAPI()
    app.mount("/help/chat", create_app(agent, auth=authenticate))
    return app
