"""What a tool asks of its `ToolRuntime`."""

from typing import Any

from langgraph.prebuilt import ToolRuntime

from treadle.errors import DefinitionError
from treadle.store.database import Database

# These are keys in a call's config. The leading underscores keep them out of checkpoints and traces.
KEY = "__treadle_key"
DATABASE = "__treadle_database"
TRANSACTION = "__treadle_transaction"
SCOPE = "__treadle_scope"


def idempotency_key(runtime: ToolRuntime[Any, Any]) -> str:
    """Return a UUID that is the same whenever this call is tried, and differs for every other call."""
    key: str | None = runtime.config.get("configurable", {}).get(KEY)
    if key is None:
        raise DefinitionError("idempotency_key() works only in a tool that a Treadle agent is running.")
    return key


def transaction(runtime: ToolRuntime[Any, Any]) -> Any:
    """Return the psycopg connection whose transaction commits with this call's ledger row.

    A sync tool gets a `Connection`, and an async tool an `AsyncConnection`. Raise to roll back.
    """
    connection = runtime.config.get("configurable", {}).get(TRANSACTION)
    if connection is None:
        raise DefinitionError('transaction() works only in a tool marked @tool(effect="transaction").')
    return connection


def database(runtime: ToolRuntime[Any, Any]) -> Database:
    """Return the agent's pool, for built-in tools that keep tables of their own. It is not confined to the user."""
    found: Database = runtime.config["configurable"][DATABASE]
    return found
