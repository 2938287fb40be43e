"""The travel agent: its tools, and the webhook through which the provider settles a payment."""

import hmac
import os
from typing import Annotated, Any

import httpx2
from fastapi import FastAPI, Header, HTTPException, Request
from langchain_core.tools import ToolException
from pydantic import Field

from treadle import Agent, Context, Effect, Later, ToolRuntime, idempotency_key, tool
from treadle.tools import cancel_reminder, list_reminders, set_reminder

Runtime = ToolRuntime[Context]


def ask(method: str, path: str, customer: Context, **body: Any) -> Any:
    """Send the provider a request. Only its refusal says that nothing happened: any other error leaves that unknown."""
    url = os.environ["TRAVEL_PROVIDER_URL"] + path
    response = httpx2.request(method, url, params={"customer": customer.user_id}, json=body, trust_env=False)
    if response.is_client_error:
        raise ToolException(response.json())
    return response.raise_for_status().json()


# The provider files each order under its call's idempotency key, so that key is enough to find it or cancel it.


def find_order(effect: Effect) -> str:
    return ask("GET", f"/orders/{effect.key}", effect.context)


def cancel_order(effect: Effect) -> str:
    return ask("DELETE", f"/orders/{effect.key}", effect.context)


@tool(effect=True, reconcile=find_order, grace=30, undo=cancel_order)
def book_flight(city: str, runtime: Runtime) -> str:
    """Hold a flight to a city. Nothing is charged yet."""
    return ask("PUT", f"/flights/{idempotency_key(runtime)}", runtime.context, city=city)


@tool(effect=True, reconcile=find_order, grace=30, undo=cancel_order)
def book_hotel(city: str, runtime: Runtime) -> str:
    """Hold a hotel room in a city. Nothing is charged yet."""
    return ask("PUT", f"/hotels/{idempotency_key(runtime)}", runtime.context, city=city)


@tool(undo_on_failure=True)
def book_trip(city: str) -> str:
    """Hold both a flight and a hotel room, or neither."""
    flight = book_flight.invoke({"city": city})
    hotel = book_hotel.invoke({"city": city})
    return f"{flight} {hotel}"


# It has no reconcile=. If no webhook comes, a person settles it at the desk, and decides about the bookings too.
@tool(effect=True, approval=True, undo=cancel_order)
def pay(city: str, amount: int, card: str, runtime: Runtime) -> Later:
    """Pay for all that is held in a city. The card is a saved one, named by its last four digits."""
    ask("PUT", f"/payments/{idempotency_key(runtime)}", runtime.context, city=city, amount=amount, card=card)
    return Later("The bank is checking the payment.", timeout=60)


@tool(background=True)
def plan_days(city: str, days: Annotated[int, Field(ge=1, le=14)], runtime: Runtime) -> str:
    """Plan what to see on each day. This is slow."""
    plan = []
    for day in range(1, days + 1):
        runtime.stream_writer({"message": f"Planning day {day}", "done": day - 1, "total": days})
        plan.append(ask("POST", "/plans", runtime.context, city=city, day=day))
    return " ".join(plan)


@tool
def list_orders(runtime: Runtime) -> str:
    """List the user's bookings and payments."""
    return ask("GET", "/orders", runtime.context)


def build_agent(**options: Any) -> Agent:
    """Return the travel agent. `options` are `Agent`'s."""
    tools = [book_flight, book_hotel, book_trip, pay, plan_days, list_orders]
    return Agent([*tools, set_reminder, list_reminders, cancel_reminder], name="travel", **options)


def build_webhook(agent: Agent, secret: str) -> FastAPI:
    """Return the app that the provider calls when the bank has answered."""
    app = FastAPI()

    @app.post("/provider/payments", status_code=204)
    async def settle_payment(request: Request, signature: Annotated[str, Header()] = "") -> None:
        # `settle` and `undo` check no one, so this signature is all that keeps a customer from marking a trip paid.
        expected = hmac.new(secret.encode(), await request.body(), "sha256").hexdigest()
        if not hmac.compare_digest(signature.encode(), expected.encode()):
            raise HTTPException(401, "The signature is wrong.")

        # The provider sends an event until it is answered. Each step is harmless to repeat, so a crash loses none.
        event = await request.json()
        if event["paid"]:
            await agent.asettle(event["key"], "succeeded", result=event["text"], by="provider")
            return
        await agent.asettle(event["key"], "failed", result=event["text"], by="provider")
        for key in reversed(event["bookings"]):  # `book_trip` succeeded long ago, so nothing else will undo these.
            await agent.aundo(key, by="provider")

    return app
