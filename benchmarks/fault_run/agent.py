"""The agent that the servers run: one tool for each kind of effect, and one that uses the store."""

import asyncio
import json
import os

from benchmarks.fault_run.guards import GUARDS
from benchmarks.fault_run.scripts import APPROVAL_ABOVE
from treadle import Agent, Context, ToolRuntime, idempotency_key, tool, transaction


def is_large(args: dict, _: Context) -> bool:
    return args["amount"] > APPROVAL_ABOVE


async def deliver(user: str, ticket: str, amount: int, key: str | None = None) -> str:
    reader, writer = await asyncio.open_connection("127.0.0.1", int(os.environ["FAULT_RUN_RECEIVER"]))
    try:
        writer.write(json.dumps([key, user, ticket, amount]).encode() + b"\n")
        await reader.readuntil(b"\n")
    finally:
        writer.close()
    return "Done."


@tool(effect=True, approval=is_large)
async def send(ticket: str, amount: int, runtime: ToolRuntime[Context]) -> str:
    """Send money, through a service that cannot tell a repeat."""
    return await deliver(runtime.context.user_id, ticket, amount)


@tool(effect=True, idempotent=True, approval=is_large)
async def charge(ticket: str, amount: int, runtime: ToolRuntime[Context]) -> str:
    """Charge a card, through a service that takes an idempotency key."""
    return await deliver(runtime.context.user_id, ticket, amount, idempotency_key(runtime))


@tool(effect="transaction", approval=is_large)
async def book(ticket: str, amount: int, runtime: ToolRuntime[Context]) -> str:
    """Enter an amount in the books."""
    row = [runtime.context.user_id, ticket, amount]
    await transaction(runtime).execute("INSERT INTO bookings VALUES (%s, %s, %s)", row)
    await asyncio.sleep(0.1)  # so that some faults find the transaction open
    return "Done."


@tool
async def note(ticket: str, runtime: ToolRuntime[Context]) -> list[str]:
    """Keep a note, and list some of those kept."""
    runtime.stream_writer(f"Noting {ticket}")
    await runtime.store.aput(("notes",), ticket, {"ticket": ticket})
    return [item.key for item in await runtime.store.asearch(("notes",), limit=3)]


if guard := os.environ.get("FAULT_RUN_WITHOUT"):
    GUARDS[guard]()

agent = Agent([send, charge, book, note])
