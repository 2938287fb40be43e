"""Which updates of results and undos a thread is owed, and whether those that it got are true."""

from collections import Counter
from collections.abc import Iterator

from benchmarks.fault_run.later.bookings import is_past_grace, true_outcome
from benchmarks.fault_run.later.rules import ORDERING_TOOLS, TRIP_TOOLS
from benchmarks.fault_run.records import Conversation, Json, Records, results_in

_ENDINGS = ("succeeded", "failed", "cancelled")
_PROMISE = "An update will say how this has ended."


def lost_or_doubled(thread: Conversation, records: Records) -> Iterator[str]:
    """That each update is in the transcript once is checked with those of the other kinds."""
    updates = [update for update in thread.own_updates if update["kind"] in ("result", "undo")]
    yield from _lost(thread, updates, records)
    yield from _doubled(updates, records)
    for update in updates:
        if not _is_true(update, records):
            yield f"the provider contradicts the {update['kind']} update {update['data']}"
    for call, result in results_in(thread, ["reserve_seat", "reserve_room"]):
        orders = [order for order in records.later.orders.values() if order.ticket == call["args"]["ticket"]]
        is_booked = any(order.state == "booked" for order in orders)
        is_settled = result["response_metadata"].get("outcome") != "unknown"
        if is_settled and is_booked != (result["status"] == "success") and not _has_ending(call, updates):
            yield f"the provider contradicts the result of {call['args']['ticket']}: {result['content']!r}"


def _lost(thread: Conversation, updates: list[Json], records: Records) -> Iterator[str]:
    undone_calls = {update["data"]["call_id"] for update in updates if "steps" in update["data"]}
    for call, result in results_in(thread, [*ORDERING_TOOLS, *TRIP_TOOLS]):
        ticket = call["args"]["ticket"]
        if not any(ticket.startswith(f"{turn.ticket}.") for turn in thread.turns):
            continue  # It came with a copy, and its outcome goes to the original.
        outcome = result["response_metadata"].get("outcome")
        is_open = outcome in ("waiting", "background") or (outcome == "unknown" and call["name"] in ORDERING_TOOLS)
        if is_open and not _has_ending(call, updates):
            yield f"{ticket} was {outcome}, and no update gives its result"
        texts = [result["content"], *(update["text"] for update in updates if update["data"]["call_id"] == call["id"])]
        if any(_PROMISE in text for text in texts) and call["id"] not in undone_calls:
            yield f"no update says how the undoing of {ticket} ended"

    undone_keys = {update["data"]["key"] for update in updates if update["kind"] == "undo"}
    for key in records.later.undos_accepted - undone_keys:
        if records.later.audit.get(key, {}).get("thread_id") == thread.id:
            yield f"no update tells of the operator's undo of {records.later.orders[key].ticket}"


def _has_ending(call: Json, updates: list[Json]) -> bool:
    own = [update["data"] for update in updates if update["kind"] == "result"]
    return any(
        (data["call_id"], data["name"]) == (call["id"], call["name"]) and data["outcome"] in _ENDINGS for data in own
    )


def _doubled(updates: list[Json], records: Records) -> Iterator[str]:
    told = Counter((update["kind"], update["data"]["key"], update["data"]["outcome"]) for update in updates)
    for (kind, key, outcome), times in told.items():
        most = 1
        if (kind, outcome) == ("undo", "failed") and key in records.later.orders:
            most = max(1, records.later.orders[key].refusals)  # The operator may try again.
        if times > most:
            yield f"{times} {kind} updates say that {key} is {outcome}"


def _is_true(update: Json, records: Records) -> bool:
    data = update["data"]
    orders = records.later.orders
    if "steps" in data:
        states = {"undone": False, "stands": True}
        steps = [step for step in data["steps"] if step["state"] in states]
        return all(orders[step["key"]].stands == states[step["state"]] for step in steps)
    if data["name"] not in ORDERING_TOOLS or data["outcome"] not in _ENDINGS:
        return True
    if update["kind"] == "undo":
        order = orders[data["key"]]
        return bool(order.cancellations if data["outcome"] == "succeeded" else order.refusals)
    has_succeeded = true_outcome(data["key"], records) == "succeeded"
    return has_succeeded == (data["outcome"] == "succeeded") or is_past_grace(data["key"], records)
