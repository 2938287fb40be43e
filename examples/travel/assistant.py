"""The travel agent: its tools, and the webhook through which the provider settles a payment."""

import hmac
import os
from functools import cache
from typing import Annotated, Any

import httpx2
from fastapi import FastAPI, Header, HTTPException, Request
from langchain_core.tools import ToolException
from pydantic import Field

from treadle import Agent, Context, Effect, Later, ToolRuntime, idempotency_key, tool
from treadle.tools import cancel_reminder, list_reminders, set_reminder

Runtime = ToolRuntime[Context]


@cache
def client() -> httpx2.Client:
    return httpx2.Client(trust_env=False)  # A proxy could not reach a provider on loopback.


def ask(method: str, path: str, customer: Context, **body: Any) -> Any:
    """Send the provider a request. Only its refusal says that nothing happened: any other error leaves that unknown."""
    url = os.environ["TRAVEL_PROVIDER_URL"] + path
    response = client().request(method, url, params={"customer": customer.user_id}, json=body)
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
    """Book only a flight to a city. It is paid for at the airport."""
    return ask("PUT", f"/flights/{idempotency_key(runtime)}", runtime.context, city=city)


@tool(effect=True, reconcile=find_order, grace=30, undo=cancel_order)
def book_hotel(city: str, runtime: Runtime) -> str:
    """Book only a hotel room in a city. It is paid for at the hotel."""
    return ask("PUT", f"/hotels/{idempotency_key(runtime)}", runtime.context, city=city)


@tool(effect=True, reconcile=find_order, grace=30, undo=cancel_order)
def start_payment(city: str, card: str, trip: str, runtime: Runtime) -> str:
    """Ask the bank for a trip's price. The provider's webhook brings the answer, with `trip` as its reference."""
    return ask("PUT", f"/payments/{idempotency_key(runtime)}", runtime.context, city=city, card=card, reference=trip)


def quote_trip(args: dict[str, Any], customer: Context) -> str:
    return f"A flight and a hotel in {args['city']}, for {ask('GET', '/price', customer)} on card {args['card']}."


def find_trip(effect: Effect) -> str | None:
    """Ask for the bank's answer if no webhook has brought it. This gives None while there is none."""
    return ask("GET", f"/answers/{effect.key}", effect.context)


# If a step fails now, or the trip is settled as failed later, the steps are undone, the last first.
@tool(effect=True, approval=True, preview=quote_trip, reconcile=find_trip, grace=30, undo_on_failure=True)
def book_trip(city: str, card: str, runtime: Runtime) -> Later:
    """Book a flight and a hotel, and pay for both. The card is a saved one, named by its last four digits."""
    book_flight.invoke({"city": city})
    book_hotel.invoke({"city": city})
    start_payment.invoke({"city": city, "card": card, "trip": idempotency_key(runtime)})
    return Later("The flight and the hotel are booked, and the bank is checking the payment.", timeout=30)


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
    tools = [book_flight, book_hotel, book_trip, plan_days, list_orders]
    return Agent([*tools, set_reminder, list_reminders, cancel_reminder], name="travel", **options)


def build_webhook(agent: Agent, secret: str) -> FastAPI:
    """Return the app that the provider calls when the bank has answered."""
    app = FastAPI()

    @app.post("/provider/payments", status_code=204)
    async def settle_payment(request: Request, signature: Annotated[str, Header()] = "") -> None:
        # `settle` checks no one, so this signature is all that keeps a customer from marking a trip paid.
        expected = hmac.new(secret.encode(), await request.body(), "sha256").hexdigest()
        if not hmac.compare_digest(signature.encode(), expected.encode()):
            raise HTTPException(401, "The signature is wrong.")

        event = await request.json()  # It may come twice, which is harmless.
        outcome = "succeeded" if event["paid"] else "failed"
        await agent.asettle(event["reference"], outcome, result=event["text"], by="provider")

    return app
