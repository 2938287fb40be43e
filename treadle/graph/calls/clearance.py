"""Whether a call may run: permitted, valid, and approved. A call that would be refused is never put to a person."""

import asyncio
import inspect
import json
import logging
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AnyMessage, ToolCall, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Interrupt

from treadle import loops
from treadle.calls.signature import Signature
from treadle.graph.calls import results
from treadle.graph.execution import current_chat
from treadle.host import interrupts
from treadle.host.execution import Execution
from treadle.state.messages import current_turn, error_result
from treadle.state.values import clean
from treadle.store import audit
from treadle.store.audit import Entry, Outcome

log = logging.getLogger("treadle.tools")


@dataclass
class Passage:
    """What is known of one call on its way from the gate, through the user's middleware, to the tool."""

    message_id: str | None
    key: str
    cleared: BaseTool | None = None
    approver: str | None = None
    edited: dict[str, Any] | None = None
    effect: Outcome | None = None
    """What is known of the call's effect so far. It overrules what a middleware makes of the call."""


current_passage: ContextVar[Passage] = ContextVar("treadle_passage")


async def clear(run: Execution, request: ToolCallRequest, tool: BaseTool) -> ToolCallRequest | ToolMessage:
    """The request as it may run, or the result that takes its place. Pauses the graph to ask."""
    passage = current_passage.get()
    signature = current_chat.get().toolbox.signature(tool)
    policy = signature.policy
    call = _with_args(request.tool_call, signature.without_injected(request.tool_call["args"]))
    earlier: list[Entry] = []
    if policy.effect or policy.approval:
        scope = {"user_id": run.caller.user_id, "thread_id": run.lease.thread_id, "tool": call["name"]}
        earlier = await audit.search(run.database, **scope)  # type: ignore[arg-type]
    entry = next((e for e in earlier if str(e.key) == passage.key), None)

    permitted = policy.permits(run.caller)
    if entry and (entry.outcome in results.REFUSALS or not permitted):
        return results.recorded(call, await audit.find(run.database, passage.key) or entry).message
    if not permitted:
        return error_result(call, f"Not run: the user does not have the permission to use {call['name']}.")

    if entry:  # cleared before a crash or a cancel; the ledger now says whether it runs again
        passage.approver = entry.approver
        passage.effect = "unknown" if policy.effect and entry.outcome in ("running", "unknown") else None
        passage.edited = entry.args if entry.approver and entry.args != call["args"] else None
    else:
        arguments = signature.parse(call["args"], request.runtime)
        warning = _warning(earlier, call, request.state["messages"]) if policy.effect else ""
        task_id = request.runtime.execution_info.task_id  # type: ignore[union-attr]
        # A call that was asked about stays asked, whatever its predicate would say now.
        question = run.asked.get(interrupts.interrupt_id(task_id))
        checked = signature.without_injected(arguments.named) or call["args"]
        if not question and (warning or await _needs_approval(run, signature, checked)):
            description = f"{await _preview(run, signature, checked)}\n\n{warning}".strip()
            question = interrupts.request(
                task_id,
                call,
                signature.definition.get("function", {}).get("parameters", {}),
                description,
                run.limits.approval_seconds,
            )
        if question and (refusal := await _decide(run, call, question, signature, checked)):
            return refusal
    passage.cleared = tool
    return request.override(tool_call=call if passage.edited is None else _with_args(call, passage.edited))


def _with_args(call: ToolCall, args: dict[str, Any]) -> ToolCall:
    return {**call, "args": args}


async def _consult(run: Execution, function: Callable[..., Any], args: dict[str, Any]) -> Any:
    """Call one of a policy's functions, sync or async, off the main loop."""
    async with asyncio.timeout(run.limits.tool_seconds):
        answer = await asyncio.wrap_future(loops.in_thread(lambda: function(args, run.caller)))
        if inspect.iscoroutine(answer):
            return await asyncio.wrap_future(loops.Job(answer, run.tool_loop).outcome)
        return answer


async def _needs_approval(run: Execution, signature: Signature, args: dict[str, Any]) -> bool:
    rule = signature.policy.approval
    try:
        return rule if isinstance(rule, bool) else bool(await _consult(run, rule, args))
    except Exception:
        log.exception("The approval rule of %s failed, so a person is asked", signature.tool.name)
        return True


async def _preview(run: Execution, signature: Signature, args: dict[str, Any]) -> str:
    if signature.policy.preview:
        return str(clean(await _consult(run, signature.policy.preview, args)))
    return signature.tool.description.strip().split("\n\n")[0]


async def _has_changed(run: Execution, question: Interrupt, signature: Signature, args: dict[str, Any]) -> bool:
    """Whether the call would now do other than what the person was told, as when a price has moved."""
    told = interrupts.pending(question).description
    return bool(signature.policy.preview) and not told.startswith((await _preview(run, signature, args)).strip())


async def _decide(
    run: Execution, call: ToolCall, question: Interrupt, signature: Signature, args: dict[str, Any]
) -> ToolMessage | None:
    # Not `interrupt()`: after a cancel it hands back the stored answer, though a newer one rejects.
    passage = current_passage.get()
    decision = run.decisions.get(question.id)
    outcome: Outcome
    if question.id in run.asked and interrupts.expired(question):
        outcome, reason = "expired", ""
    elif decision is None:
        run.pauses.append(question)
        raise GraphInterrupt((question,))
    elif decision["type"] == "reject":
        outcome, reason = "rejected", decision.get("message") or ""
    elif decision["type"] == "approve" and await _has_changed(run, question, signature, args):
        outcome, reason = "expired", results.CHANGED
    else:
        passage.approver = run.caller.user_id
        if decision["type"] == "edit":
            passage.edited = signature.without_injected(decision["edited_action"]["args"])
        return None
    await run.claim(passage.message_id, call).refuse(run.database, outcome, reason)
    return results.not_run(call, outcome, reason)


def _warning(earlier: list[Entry], call: ToolCall, messages: list[AnyMessage]) -> str:
    """What a person should know before this effect runs under a new key, though it may be a repeat."""
    happened = [e for e in earlier if e.message_id and e.outcome in ("succeeded", "unknown", "running")]
    this_turn = {message.id for message in current_turn(messages)}
    earlier_turns = {message.id for message in messages} - this_turn
    # By what the model was told: a late result may have settled the entry since.
    told = (m.response_metadata for m in current_turn(messages) if isinstance(m, ToolMessage))
    doubted = {about.get("reference") for about in told if about.get("outcome") == "unknown"}
    repeats = []
    for entry in happened:  # newest first
        if entry.message_id in earlier_turns:
            break  # that call was warned of whatever came before it
        left_behind = entry.message_id not in this_turn  # by an edit or a regenerate
        if left_behind or (str(entry.key) in doubted and entry.args == call["args"]):
            repeats.append(entry)
    return "\n".join(
        f"{'Already done' if e.outcome == 'succeeded' else 'Already started, outcome unknown'}: "
        f"{e.tool} {json.dumps(e.args, ensure_ascii=False)}, at {e.started_at:%Y-%m-%d %H:%M %Z}."
        for e in repeats
    )
