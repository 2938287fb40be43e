"""The receiver of the operator's webhooks, and the events that it should get. No fault of the servers' touches it."""

import asyncio
import base64
import contextlib
import hmac
import json
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from random import Random

from aiohttp import web

from benchmarks.fault_run.desk.records import Event
from benchmarks.fault_run.later.rules import ORDERING_TOOLS, TRIP_TOOLS
from benchmarks.fault_run.records import Conversation, Records

_SUBJECTS = {
    "approval.requested": "id",
    "approval.decided": "id",
    "handoff.requested": "reason",
    "outcome.unknown": "key",
    "run.failed": "run_id",
    "undo.failed": "key",
}
_RECONCILED = [*ORDERING_TOOLS, *TRIP_TOOLS]
_FAILURE_CHANCE = 0.2
_USUAL_TOLERANCE_SECONDS = 300


class WebhookReceiver:
    """It fails some first attempts. A second failure would put the next attempt off for half a minute."""

    def __init__(self, records: Records, random: Random) -> None:
        self.may_fail = True
        self._records = records
        self._random = random
        self._key = secrets.token_bytes(32)
        self._attempted: set[str] = set()

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[dict[str, str]]:
        """Serve on loopback, and give the settings that make a server send its events here."""
        runner = web.ServerRunner(web.Server(self._receive), shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield {
                "TREADLE_WEBHOOK_URL": f"http://127.0.0.1:{runner.addresses[0][1]}/events",
                "TREADLE_WEBHOOK_SECRET": "whsec_" + base64.b64encode(self._key).decode(),
            }
        finally:
            await runner.cleanup()

    async def wait_for_all(self, seconds: float) -> None:
        """Wait for the events that are still to be sent again."""
        deadline = time.monotonic() + seconds
        while any(never_arrived(self._records)) and time.monotonic() < deadline:
            await asyncio.sleep(0.2)

    async def _receive(self, request: web.BaseRequest) -> web.Response:
        try:
            body = await request.read()
        except ConnectionError:
            return web.Response(status=400)  # Its sender was killed.
        message_id = request.headers["webhook-id"]
        if not self._is_signed(request, body):
            self._records.surprises.append(f"webhook {message_id} has a wrong signature")
            return web.Response(status=401)
        if abs(int(request.headers["webhook-timestamp"]) - time.time()) > _USUAL_TOLERANCE_SECONDS:
            self._records.tally["webhooks: signed by a clock that is over 5 minutes off"] += 1

        failure = None
        if self.may_fail and message_id not in self._attempted and self._random.random() < _FAILURE_CHANCE:
            failure = self._random.choice(["answers 500", "answers 429", "hangs up"])
        self._attempted.add(message_id)
        if failure is None:
            self._accept(message_id, json.loads(body))
            return web.Response(status=204)
        self._records.tally[f"faults: webhook receiver {failure}"] += 1
        if failure == "hangs up" and request.transport:
            request.transport.abort()
        return web.Response(status=429 if failure == "answers 429" else 500)

    def _is_signed(self, request: web.BaseRequest, body: bytes) -> bool:
        """Check the signature by hand, since a library also refuses the time of a server whose clock is skewed."""
        signed = f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(hmac.digest(self._key, signed, "sha256")).decode()
        return f"v1,{signature}" in request.headers["webhook-signature"].split()

    def _accept(self, message_id: str, payload: dict) -> None:
        events = self._records.desk.events
        kind = payload["type"]
        if message_id in events:
            self._records.tally["webhooks: sent again under the same id"] += 1
        else:
            self._records.tally[f"webhooks: {kind}"] += 1
        events[message_id] = Event(kind, payload["data"][_SUBJECTS[kind]])


def never_arrived(records: Records) -> Iterator[str]:
    arrived = set(records.desk.events.values())
    for event in dict.fromkeys(_expected(records)):
        if event not in arrived:
            yield f"{event.type} for {event.subject}"


def surprises(records: Records) -> Iterator[str]:
    """Yield each event that came under two ids, so that a receiver could not tell it for a repeat."""
    causes: Counter[Event] = Counter()
    for thread in records.conversations:  # A request for staff is made again if its hold runs out unanswered.
        causes.update(event for event in _expected_of_thread(thread) if event.type == "handoff.requested")
    for entry in records.later.audit.values():  # An undo that is tried again can fail again.
        if entry["undo"]:
            causes[Event("undo.failed", entry["undo"]["key"])] = records.later.orders[entry["key"]].refusals
    for event, times in Counter(records.desk.events.values()).items():
        if times > max(1, causes[event]):
            yield f"the webhook {event.type} for {event.subject} came under {times} ids"


def _expected(records: Records) -> Iterator[Event]:
    """Yield an event for each cause that a user or a supervisor was shown."""
    for request_id, review in records.desk.reviews.items():
        yield Event("approval.requested", request_id)
        if review.accepted or review.shown["status"] != "pending":
            yield Event("approval.decided", request_id)
    for entry in records.later.desk:
        yield Event("undo.failed" if entry["outcome"] == "failed" else "outcome.unknown", entry["key"])
    for thread in records.conversations:
        yield from _expected_of_thread(thread)


def _expected_of_thread(thread: Conversation) -> Iterator[Event]:
    for run in thread.runs:
        if run["status"] == "error":
            yield Event("run.failed", run["run_id"])
    for update in thread.own_updates:
        data = update["data"]
        if data.get("event") == "requested":
            yield Event("handoff.requested", data["reason"])
        elif data.get("outcome") == "unknown" and update["kind"] == "approval":
            yield Event("outcome.unknown", data["key"])
    for message in thread.messages:
        metadata = message.get("response_metadata", {})
        if metadata.get("outcome") == "unknown" and "reference" in metadata and message["name"] not in _RECONCILED:
            yield Event("outcome.unknown", metadata["reference"])
