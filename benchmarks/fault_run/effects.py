"""How the servers' tools take effect: at the receiver, or in the table of bookings."""

import asyncio
import json
import os
from contextvars import ContextVar

from treadle import ToolRuntime, transaction

outer_runtime: ContextVar[ToolRuntime] = ContextVar("outer_runtime")
"""The runtime of the model's call, for an effect that is invoked within it."""


async def deliver(runtime: ToolRuntime, ticket: str, amount: int, key: str | None = None) -> str:
    """Send an effect to the receiver, and wait for its reply."""
    effect = [key, runtime.context.user_id, ticket, amount, runtime.tool_call_id]
    reader, writer = await asyncio.open_connection("127.0.0.1", int(os.environ["FAULT_RUN_RECEIVER"]))
    try:
        writer.write(json.dumps(effect).encode() + b"\n")
        await reader.readuntil(b"\n")
    finally:
        writer.close()
    return "Done."


async def enter_booking(runtime: ToolRuntime, ticket: str, amount: int) -> str:
    """Add a row in the call's own transaction."""
    row = [runtime.context.user_id, ticket, amount, runtime.tool_call_id]
    await transaction(runtime).execute("INSERT INTO public.bookings VALUES (%s, %s, %s, %s)", row)
    await asyncio.sleep(0.1)  # Some faults should find the transaction open.
    return "Done."
