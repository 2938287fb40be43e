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
        ("Kyoto", "flight", "booked"),
        ("Kyoto", "hotel", "booked"),
        ("Kyoto", "payment", "paid"),
        ("Oslo", "flight", "cancelled"),
        ("Oslo", "hotel", "cancelled"),
        ("Oslo", "payment", "declined"),
        ("Venice", "flight", "cancelled"),
        ("Reykjavik", "flight", "booked"),
        ("Lisbon", "hotel", "cancelled"),
        ("Lisbon", "flight", "booked"),
    ]
    desk = loops.call(audit.search(agent.host.database, needs_person=True))
    assert [(entry.tool, entry.args) for entry in desk] == [("undo:book_flight", {"city": "Reykjavik"})]

    # The webhook needs its signature, and an event that comes again changes nothing.
    [paid] = [order for order in provider.orders.values() if order.status == "paid"]

    def send(secret, **changes):
        body = json.dumps({"reference": paid.reference, "paid": True, "text": str(paid)} | changes).encode()
        headers = {"Signature": hmac.new(secret.encode(), body, "sha256").hexdigest()} if secret else {}
        return httpx2.post(provider.webhook_url, content=body, headers=headers, trust_env=False).status_code

    secret = provider.secret
    assert [send(None), send("a guess"), send(secret), send(secret, paid=False)] == [401, 401, 204, 409]
