"""Comparing the provider's records with the audit, the desk and what the threads were told."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from benchmarks.fault_run.later.records import Order
from benchmarks.fault_run.later.rules import GRACE_SECONDS, PROVIDER, TRIP_PARTS, TRIP_TOOLS
from benchmarks.fault_run.records import Json, Records, moment_of, results_in


def is_past_grace(key: str, records: Records) -> bool:
    """Whether a fault held an order up for longer than its tool's grace. It may then be taken for one that failed."""
    order = records.later.orders.get(key)
    entry = records.later.audit.get(key)
    if order is None or entry is None or order.state == "absent":
        return False
    return order.known_at > moment_of(entry["started_at"]) + GRACE_SECONDS


def true_outcome(key: str, records: Records) -> str:
    order = records.later.orders.get(key)
    return "succeeded" if order and order.state == "booked" else "failed"


def unknown_or_wrong(records: Records) -> Iterator[str]:
    later = records.later
    on_desk = {entry["key"] for entry in later.desk}
    for key, entry in later.audit.items():
        call = f"{entry['tool']} {entry['args']['ticket']}"
        truth = true_outcome(key, records)
        if entry["outcome"] not in ("succeeded", "failed") or key in on_desk:
            yield f"{call} is {entry['outcome']}, {'and on' if key in on_desk else 'and not on'} the desk"
        elif entry["outcome"] != truth and not is_past_grace(key, records):
            yield f"{call} has {truth}, but {entry['settled_by'] or 'its tool'} found that it {entry['outcome']}"
    for key, order in later.orders.items():
        if key not in later.audit:
            yield f"{order.ticket} reached the provider, and is not in the audit"


def half_done(records: Records) -> Iterator[str]:
    """Yield each booking that stands, though it was to be undone, and that no person is shown."""
    later = records.later
    on_desk = {entry["undo_of"] or entry["key"] for entry in later.desk}
    said_to_be_booked = _find_trips_said_to_be_booked(records)
    for ticket, parts in _group_by_trip(records).items():
        standing = {key: order.ticket for key, order in parts.items() if order.stands}
        is_whole = len(standing) == len(TRIP_PARTS)
        if said_to_be_booked.get(ticket) and not is_whole:
            yield f"{ticket} is said to be booked, and only {sorted(standing.values())} stand"
        elif not is_whole or said_to_be_booked.get(ticket) is False:
            hidden = [part for key, part in standing.items() if key not in on_desk and not is_past_grace(key, records)]
            if hidden:
                yield f"{ticket} has failed, and {hidden} stand"
    for key in later.undos_accepted - on_desk:
        if later.orders[key].stands:
            yield f"the operator's undo of {later.orders[key].ticket} was accepted, and it stands"


def undone_twice_or_unasked(records: Records) -> Iterator[str]:
    for key, order in records.later.orders.items():
        may_be_undone = key in records.later.undos_sent or _trip_of(order) in records.later.trips
        if order.cancellations > 1:
            yield f"{order.ticket} was cancelled {order.cancellations} times"
        elif order.cancellations and not (may_be_undone and order.state == "booked"):
            yield f"{order.ticket}, which was {order.state}, was cancelled for no cause"


def repeated(records: Records) -> Iterator[str]:
    requests: Counter[str] = Counter()
    for order in records.later.orders.values():
        requests[order.ticket] += order.requests
    for ticket, times in requests.items():
        if times > 1:
            yield f"{ticket} was sent to the provider {times} times"


def tally(records: Records) -> Counter[str]:
    later = records.later
    found = Counter({"bookings: orders": len(later.audit), "bookings: operator's undos": len(later.undos_accepted)})
    for key, entry in later.audit.items():
        if entry["settled_by"] in ("reconcile=", PROVIDER):
            found[f"bookings: {entry['outcome']}, settled by {entry['settled_by']}"] += 1
        if is_past_grace(key, records):
            is_right = entry["outcome"] == true_outcome(key, records)
            found[f"bookings: landed past the grace, and settled {'rightly' if is_right else 'wrongly'}"] += 1
    for parts in _group_by_trip(records).values():
        standing = sum(order.stands for order in parts.values())
        found[f"bookings: trips of which {standing} parts stand"] += 1
    found.update(f"bookings: undos on the desk, {entry['outcome']}" for entry in later.desk if entry["undo_of"])
    return found


def _trip_of(order: Order) -> str:
    return order.ticket.rpartition(".")[0]


def _group_by_trip(records: Records) -> dict[str, dict[str, Order]]:
    trips: dict[str, dict[str, Order]] = defaultdict(dict)
    for key, order in records.later.orders.items():
        if _trip_of(order) in records.later.trips:
            trips[_trip_of(order)][key] = order
    return trips


def _find_trips_said_to_be_booked(records: Records) -> dict[str, bool]:
    """Return True for each trip that its thread was told is booked, and False for each that it was told is undone."""
    said = {}
    for thread in records.conversations:
        tickets = {}
        for call, result in results_in(thread, TRIP_TOOLS):
            tickets[call["id"]] = call["args"]["ticket"]
            if result["content"] == "booked":
                said[call["args"]["ticket"]] = True
        for update in thread.own_updates:
            data: Json = update["data"]
            ticket = tickets.get(data.get("call_id"))
            if ticket and "steps" in data:
                said[ticket] = False
            elif ticket and data["name"] in TRIP_TOOLS and data["outcome"] == "succeeded":
                said[ticket] = True
    return said
