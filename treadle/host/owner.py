"""A thread's owner, as they are stored with work that is done for them later."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import UTC, datetime
from typing import Any, Self

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from pydantic import BaseModel

from treadle.host.execution import Invocation

log = logging.getLogger("treadle.graph")

_PREFIXES_OF_ONE_RUN = ("__", "checkpoint", "langgraph_")


@dataclass(frozen=True)
class StoredOwner:
    """Who asked, with their credential and settings. A value that cannot be stored, such as a client, is left out."""

    caller: dict[str, Any]
    """The fields of their `Context`."""
    vouched_at: datetime
    """When their credentials were last seen."""
    key_id: str | None = None
    assistant_id: str | None = None
    auth_user: dict[str, Any] | None = field(default=None, repr=False)
    context: dict[str, Any] | None = field(default=None, repr=False)
    """The graph's own context."""
    configurable: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, invocation: Invocation) -> Self:
        configurable = {
            key: value
            for key, value in invocation.config["configurable"].items()
            if key not in ("thread_id", "run_id") and not key.startswith(_PREFIXES_OF_ONE_RUN)
        }
        context = None
        if invocation.context is not None:
            context = _storable_fields(invocation.context)
        return cls(
            caller=_storable_fields(invocation.caller),
            vouched_at=invocation.vouched_at or datetime.now(UTC),
            key_id=invocation.key_id,
            assistant_id=invocation.assistant_id,
            auth_user=invocation.auth_user,
            context=context,
            configurable=_storable_fields(configurable),
        )

    def dumps(self) -> bytes:
        _, data = JsonPlusSerializer().dumps_typed(vars(self))
        return data

    @classmethod
    def loads(cls, data: bytes) -> Self:
        return cls(**JsonPlusSerializer().loads_typed(("msgpack", data)))


def _storable_fields(value: Any) -> dict[str, Any]:
    named: dict[str, Any] = {}
    if is_dataclass(value):
        named = {each.name: getattr(value, each.name) for each in fields(value) if each.init}
    elif isinstance(value, BaseModel | Mapping):
        named = dict(value)
    return {name: each for name, each in named.items() if _is_storable(name, each)}


def _is_storable(name: str, value: Any) -> bool:
    try:
        JsonPlusSerializer().dumps_typed(value)
    except Exception:
        log.warning("%r cannot be stored, so the work that is done for this user later will lack it", name)
        return False
    return True
