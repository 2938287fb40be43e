"""The tools whose work outlasts a turn, sync and async. Release 0.1.0 cannot import this."""

import asyncio
import json
import os
import socket

from langchain_core.tools import ToolException

from benchmarks.fault_run.later.rules import GRACE_SECONDS, TRIP_PARTS, WAIT_SECONDS, part_ticket
from treadle import Effect, Later, ToolRuntime, idempotency_key, tool
from treadle.tools import set_reminder


def _call_provider(*request: str) -> str:
    with socket.create_connection(("127.0.0.1", int(os.environ["FAULT_RUN_PROVIDER"]))) as connection:
        connection.sendall(json.dumps(request).encode() + b"\n")
        with connection.makefile("rb") as replies:
            return _read_reply(replies.readline())


async def _acall_provider(*request: str) -> str:
    reader, writer = await asyncio.open_connection("127.0.0.1", int(os.environ["FAULT_RUN_PROVIDER"]))
    try:
        writer.write(json.dumps(request).encode() + b"\n")
        return _read_reply(await reader.readline())
    finally:
        writer.close()


def _read_reply(line: bytes) -> str:
    reply = line.decode().strip()
    if not reply:
        raise ConnectionError("The provider hung up.")
    if reply in ("absent", "declined", "refused"):
        raise ToolException(f"The provider says: {reply}")
    return reply


def _order(runtime: ToolRuntime, ticket: str) -> tuple[str, str, str]:
    return idempotency_key(runtime), runtime.context.user_id, ticket


def _subject(effect: Effect) -> tuple[str, str, str]:
    return effect.key, effect.context.user_id, effect.args["ticket"]


def find(effect: Effect) -> str | None:
    state = _call_provider("find", *_subject(effect))
    return None if state == "pending" else state


async def afind(effect: Effect) -> str | None:
    state = await _acall_provider("find", *_subject(effect))
    return None if state == "pending" else state


def cancel(effect: Effect) -> str:
    return _call_provider("cancel", *_subject(effect))


async def acancel(effect: Effect) -> str:
    return await _acall_provider("cancel", *_subject(effect))


@tool(effect=True, reconcile=afind, grace=GRACE_SECONDS, undo=acancel)
async def reserve_seat(ticket: str, runtime: ToolRuntime) -> str:
    """Reserve a seat."""
    return await _acall_provider("book", *_order(runtime, ticket))


@tool(effect=True, reconcile=find, grace=GRACE_SECONDS, undo=cancel)
def reserve_room(ticket: str, runtime: ToolRuntime) -> str:
    """Reserve a room. This is sync, so a cancel cannot stop it."""
    return _call_provider("book", *_order(runtime, ticket))


@tool(effect=True, reconcile=afind, grace=GRACE_SECONDS, undo=acancel)
async def pay_deposit(ticket: str, runtime: ToolRuntime) -> Later:
    """Pay a deposit, which the provider confirms by webhook."""
    await _acall_provider("begin", *_order(runtime, ticket))
    return Later("Waiting for the provider.", timeout=WAIT_SECONDS)


@tool(effect=True, background=True, reconcile=afind, grace=GRACE_SECONDS, undo=acancel)
async def issue_voucher(ticket: str, runtime: ToolRuntime) -> str:
    """Issue a voucher, in the background."""
    runtime.stream_writer({"message": f"Issuing {ticket}"})
    return await _acall_provider("book", *_order(runtime, ticket))


async def _book_parts(ticket: str) -> str:
    """Book a seat, a room and a seat back, or none of them."""
    for step, part in zip([reserve_seat, reserve_room, reserve_seat], TRIP_PARTS, strict=True):
        await step.ainvoke({"ticket": part_ticket(ticket, part)})
    return "booked"


book_trip = tool("book_trip", undo_on_failure=True)(_book_parts)
book_tour = tool("book_tour", undo_on_failure=True, background=True)(_book_parts)

TOOLS = [reserve_seat, reserve_room, pay_deposit, issue_voucher, book_trip, book_tour, set_reminder]
