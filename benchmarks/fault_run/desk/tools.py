"""The tools that need a second person. Release 0.1.0 cannot import this."""

from benchmarks.fault_run.desk.rules import permission_for
from benchmarks.fault_run.effects import deliver, enter_booking, outer_runtime
from treadle import Context, ToolRuntime, arequest_handoff, idempotency_key, tool


def who_decides(args: dict, _: Context) -> str:
    return permission_for(args["amount"])


@tool(effect=True, approver=who_decides)
async def refund(ticket: str, amount: int, runtime: ToolRuntime) -> str:
    """Refund money, through a service that cannot tell a repeat."""
    return await deliver(runtime, ticket, amount)


@tool(effect=True, idempotent=True, approver=who_decides)
async def reimburse(ticket: str, amount: int, runtime: ToolRuntime) -> str:
    """Refund money, through a service that takes an idempotency key."""
    return await deliver(runtime, ticket, amount, idempotency_key(runtime))


@tool(effect="transaction", approver=who_decides)
async def credit(ticket: str, amount: int, runtime: ToolRuntime) -> str:
    """Enter a refund in the books."""
    return await enter_booking(runtime, ticket, amount)


@tool(effect=True, approver=who_decides)
async def pay_out(ticket: str, amount: int) -> str:
    """Pay money out. Only `escalate` calls this."""
    return await deliver(outer_runtime.get(), ticket, amount)


@tool
async def escalate(ticket: str, amount: int, runtime: ToolRuntime) -> str:
    """Pay money out, by invoking that tool. This needs its value, so the turn pauses for the review."""
    outer_runtime.set(runtime)
    return await pay_out.ainvoke({"ticket": ticket, "amount": amount})


@tool
async def call_staff(ticket: str, runtime: ToolRuntime) -> str:
    """Ask for a member of staff."""
    await arequest_handoff(runtime, ticket)
    return "Staff have been asked."


TOOLS = [refund, reimburse, credit, escalate, call_staff]
