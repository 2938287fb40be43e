"""The bodies of webhooks."""

from datetime import UTC, datetime
from typing import Any

from treadle.errors import ConflictError, NotFoundError
from treadle.runs.agents import ServedAgents
from treadle.runs.sse import encode_json
from treadle.store import keys
from treadle.store.webhooks import Delivery

MAX_BYTES = 4_000_000


def of_event(delivery: Delivery) -> bytes:
    """Return one of the operator's events, in the shape that Standard Webhooks recommends."""
    subject = {"user_id": delivery.user_id, "thread_id": delivery.thread_id, "agent": delivery.agent}
    data = subject | delivery.data | (delivery.words or {})
    return encode_json({"type": delivery.event, "timestamp": delivery.created_at.astimezone(UTC), "data": data})


async def of_run(agents: ServedAgents, delivery: Delivery) -> bytes:
    """Return a run that has ended, with the state that it left, in the shape that LangGraph's documents give."""
    words = delivery.words or {}
    run = {name: value for name, value in delivery.data.items() if name != "key_id"}
    run["thread_id"] = delivery.thread_id
    run["metadata"] = words.get("metadata", {})
    run["values"] = await _read_values(agents, delivery, words.get("checkpoint_id"))
    run["webhook_sent_at"] = datetime.now(UTC)
    body = encode_json(run)
    if len(body) > MAX_BYTES:
        return encode_json(run | {"values": None})
    return body


async def _read_values(agents: ServedAgents, delivery: Delivery, checkpoint_id: str | None) -> Any:
    """Return the state as `runs.wait` would, or None if it is gone, or the run's sender may no longer read it."""
    if checkpoint_id is None:
        return None
    key_id = delivery.data["key_id"]
    if key_id and await keys.is_revoked(agents.database, key_id):
        return None
    states = agents.get(delivery.agent).states
    try:
        snapshot = await states.get_preferring_latest(delivery.thread_id, checkpoint_id)
        await states.check_owner(delivery.user_id, delivery.thread_id, existed_at=delivery.created_at)
    except (NotFoundError, ConflictError):
        return None
    return states.clients.output(snapshot.values)
