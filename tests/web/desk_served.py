"""The agent behind the desk's browser tests."""

from fastapi import FastAPI

from tests.server.served import note
from treadle import Agent, Context, ToolRuntime, request_handoff, tool
from treadle.server import create_app


def describe_refund(args, _):
    return f"Refund {args['amount']} on order {args['order']}."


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


def mounted() -> FastAPI:
    """An application that has the desk under a prefix, behind its own authentication."""

    def authenticate(request):
        return Context(request.headers["x-staff"], permissions={"threads:staff"})

    app = FastAPI()
    app.mount("/help", create_app(agent, auth=authenticate))
    return app
