import hmac
import json

import httpx2
import pytest

from examples.travel.stage import stage
from examples.travel.story import play
from treadle import loops
from treadle.store import audit


@pytest.fixture
def travel(database):
    with stage(database, delay=0.05, say=print) as started:
        yield started


def test_the_story_leaves_nothing_half_done_but_what_is_on_the_desk(travel):
    agent, provider = travel

    play(agent, delay=0.3)  # It raises unless the agent tells the customer of each outcome.

    assert [(order.city, order.kind, order.status) for order in provider.orders.values()] == [
        ("Kyoto", "flight", "paid"),
        ("Kyoto", "hotel", "paid"),
        ("Kyoto", "payment", "paid"),
        ("Lisbon", "hotel", "held"),
        ("Venice", "flight", "cancelled"),
        ("Oslo", "flight", "cancelled"),
        ("Oslo", "hotel", "cancelled"),
        ("Oslo", "payment", "declined"),
        ("Reykjavik", "flight", "held"),
        ("Lisbon", "flight", "held"),
    ]
    desk = loops.call(audit.search(agent.host.database, needs_person=True))
    assert [(entry.tool, entry.args) for entry in desk] == [("undo:book_flight", {"city": "Reykjavik"})]


def test_the_webhook_needs_its_signature_and_is_harmless_to_repeat(travel):
    agent, provider = travel
    thread = agent.thread(user="ana")
    thread.call("book_trip", {"city": "Kyoto"})
    thread.call("pay", {"city": "Kyoto", "amount": 700, "card": "0000"})
    thread.resume([True])
    flight, hotel, payment = provider.orders

    def send(secret, *, paid):
        body = json.dumps({"key": payment, "paid": paid, "text": "An answer.", "bookings": [flight, hotel]}).encode()
        headers = {"Signature": hmac.new(secret.encode(), body, "sha256").hexdigest()} if secret else {}
        return httpx2.post(provider.webhook_url, content=body, headers=headers, trust_env=False).status_code

    assert ([send(None, paid=True), send("a guess", paid=True)], thread.updates()) == ([401, 401], [])
    assert [send(provider.secret, paid=paid) for paid in (False, False, True)] == [204, 204, 409]
    assert [(update.kind, update.data["name"], update.data["outcome"]) for update in thread.updates()] == [
        ("result", "pay", "failed"),
        ("undo", "book_hotel", "succeeded"),
        ("undo", "book_flight", "succeeded"),
    ]
