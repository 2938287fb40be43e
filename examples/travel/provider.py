"""A pretend provider of flights, hotels and payments, over real HTTP on loopback. It keeps its orders in memory."""

import contextlib
import hmac
import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

import httpx2

PRICE = 700
SIGHTS = ["the old town", "the market", "the hills", "the museum"]

# What goes wrong, and where. Everything else works.
NO_ROOMS = {"Venice", "Reykjavik"}
NO_CANCELLED_FLIGHTS = {"Reykjavik"}
DROPS_HOTEL_REPLY = {"Lisbon"}
DECLINED_CARD = "0002"
CARD_WITHOUT_WEBHOOK = "0000"


class RefusedError(Exception):
    """The provider has done nothing, and says why."""


class DroppedReplyError(Exception):
    """The provider has done the work, and hangs up without a word."""


@dataclass
class Order:
    """A booking, which is booked or cancelled, or a payment, which is pending, paid, declined or refunded."""

    key: str
    customer: str
    kind: str
    city: str
    status: str
    reference: str = ""
    """What the payer calls a payment."""

    def __str__(self) -> str:
        return f"The {self.kind} for {self.city} is {self.status}."


class Provider:
    """Serves at `url` within its `with` block.

    Args:
        webhook_url: Where it sends the outcome of each payment, signed with `secret`.
        delay: The seconds that the bank takes over a payment, and the planner over a day.
        say: Is told what the provider does behind the scenes.
    """

    def __init__(self, webhook_url: str, secret: str, *, delay: float, say: Callable[[str], None]) -> None:
        self.orders: dict[str, Order] = {}
        self.webhook_url = webhook_url
        self.secret = secret
        self._delay = delay
        self._say = say
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: _Handler(self, *args))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, method: str, path: str, customer: str, body: dict[str, Any]) -> str | None:
        """Return the reply to a request."""
        city = body.get("city", "").strip().title()
        if (method, path) == ("POST", "/plans"):
            self._closing.wait(self._delay)
            return f"Day {body['day']} in {city}: {SIGHTS[(body['day'] - 1) % len(SIGHTS)]}."
        with self._lock:
            match method, *path.strip("/").split("/"):
                case "PUT", _, key if key in self.orders:
                    return str(self._find(key, customer))
                case "PUT", "flights", key:
                    return self._book(Order(key, customer, "flight", city, "booked"))
                case "PUT", "hotels", key:
                    return self._book(Order(key, customer, "hotel", city, "booked"))
                case "PUT", "payments", key:
                    payment = Order(key, customer, "payment", city, "pending", body["reference"])
                    return self._charge(payment, body["card"])
                case "GET", "price":
                    return str(PRICE)
                case "GET", "answers", reference:
                    return self._find_answer(reference, customer)
                case "GET", "orders":
                    standing = [each for each in self._orders_of(customer) if each.status != "cancelled"]
                    return "\n".join(map(str, standing)) or "There are no orders."
                case "GET", "orders", key:
                    return str(self._find(key, customer))
                case "DELETE", "orders", key:
                    return self._cancel(self._find(key, customer))
        raise RefusedError("There is no such route.")

    def _orders_of(self, customer: str) -> list[Order]:
        return [order for order in self.orders.values() if order.customer == customer]

    def _find(self, key: str, customer: str) -> Order:
        order = self.orders.get(key)
        if order is None or order.customer != customer:
            raise RefusedError("The provider has no such order.")
        return order

    def _book(self, booking: Order) -> str:
        if booking.kind == "hotel" and booking.city in NO_ROOMS:
            raise RefusedError(f"There are no rooms left in {booking.city}.")
        self.orders[booking.key] = booking
        if booking.kind == "hotel" and booking.city in DROPS_HOTEL_REPLY:
            self._say("books the room, and drops its reply")
            raise DroppedReplyError
        return str(booking)

    def _cancel(self, order: Order) -> str:
        if order.kind == "flight" and order.city in NO_CANCELLED_FLIGHTS:
            raise RefusedError("This airline cancels only by telephone.")
        if order.kind != "payment":
            order.status = "cancelled"
        elif order.status != "declined":
            order.status = "refunded"
        return str(order)

    def _charge(self, payment: Order, card: str) -> str:
        self.orders[payment.key] = payment
        threading.Thread(target=self._ask_bank, args=[payment, card], daemon=True).start()
        return str(payment)

    def _find_answer(self, reference: str, customer: str) -> str | None:
        payment = next((order for order in self._orders_of(customer) if order.reference == reference), None)
        if payment is None:
            raise RefusedError("Nothing has been paid.")
        if payment.status == "pending":
            return None
        if payment.status != "paid":
            raise RefusedError(str(payment))
        return str(payment)

    def _ask_bank(self, payment: Order, card: str) -> None:
        self._closing.wait(self._delay)
        with self._lock:
            if self._closing.is_set() or payment.status != "pending":
                return
            payment.status = "declined" if card == DECLINED_CARD else "paid"
            event = {"reference": payment.reference, "paid": payment.status == "paid", "text": str(payment)}
        if card != CARD_WITHOUT_WEBHOOK:
            self._say(f"sends a signed webhook: {event['text']}")
            self._send_webhook(json.dumps(event).encode())

    def _send_webhook(self, body: bytes) -> None:
        """Send an event until it is answered, at intervals that double, for about a minute."""
        headers = {"Signature": hmac.new(self.secret.encode(), body, "sha256").hexdigest()}
        for attempt in range(6):
            with contextlib.suppress(httpx2.HTTPError):
                httpx2.post(self.webhook_url, content=body, headers=headers, trust_env=False).raise_for_status()
                return
            if self._closing.wait(2**attempt):
                return


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, provider: Provider, *args: Any) -> None:
        self._provider = provider
        super().__init__(*args)

    def _reply(self) -> None:
        url = urlsplit(self.path)
        [customer] = parse_qs(url.query).get("customer", [""])
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            status, text = 200, self._provider.answer(self.command, url.path, customer, body)
        except RefusedError as refusal:
            status, text = 409, str(refusal)
        except DroppedReplyError:
            return
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(text).encode())

    do_GET = do_PUT = do_POST = do_DELETE = _reply

    def log_message(self, format: str, *args: Any) -> None:
        """Keep requests out of the terminal."""
