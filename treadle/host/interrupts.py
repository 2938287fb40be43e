"""Asking a person about a call, and checking the answer. The formats are those of LangChain's HITL middleware."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from langchain_core.messages import ToolCall
from langgraph.types import Interrupt, StateSnapshot

from treadle.errors import InvalidAnswerError, InvalidInputError
from treadle.state.turn import Edit, Pending, Reject
from treadle.state.values import to_json

MAX_REASON_CHARS = 10_000

_DECISIONS = ["approve", "edit", "reject"]
_FORM = '{"decisions": [{"type": "approve"}]}'


def interrupt_id(task_id: str) -> str:
    """Each call is a task of its own, so an answer can never reach another call."""
    return task_id.replace("-", "")


def request(task_id: str, call: ToolCall, schema: dict[str, Any], description: str, seconds: float) -> Interrupt:
    value = {
        "action_requests": [{"name": call["name"], "args": call["args"], "description": description}],
        "review_configs": [
            {
                "action_name": call["name"],
                "allowed_decisions": _DECISIONS,
                "args_schema": to_json(schema),
            }
        ],
        "call_id": call["id"],
        "expires_at": (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat(),
    }
    return Interrupt(value, id=interrupt_id(task_id))


def asked(snapshot: StateSnapshot) -> dict[str, Interrupt]:
    """The approvals among a state's interrupts. The rest come from a tool's own `interrupt()`, or a middleware."""
    return {i.id: i for task in snapshot.tasks for i in task.interrupts if i.id == interrupt_id(task.id)}


def expired(interrupt: Interrupt) -> bool:
    expires_at = pending(interrupt).expires_at
    return expires_at is not None and expires_at < datetime.now(UTC)


def _actions(interrupt: Interrupt) -> list[dict[str, Any]]:
    return interrupt.value.get("action_requests", []) if isinstance(interrupt.value, dict) else []


def pending(interrupt: Interrupt) -> Pending:
    actions, value = _actions(interrupt), interrupt.value
    if len(actions) != 1:
        return Pending(interrupt.id, "interrupt", value if isinstance(value, dict) else {"value": value})
    expires_at = datetime.fromisoformat(value["expires_at"]) if "expires_at" in value else None
    [action] = actions
    return Pending(
        interrupt.id,
        action["name"],
        action["args"],
        action.get("description", ""),
        value.get("call_id"),
        expires_at,
    )


def announcement(interrupt: Interrupt) -> dict[str, Any]:
    """What the custom stream says of a pause."""
    call = pending(interrupt)
    return {"type": "approval_required", "id": call.id, "name": call.name, "args": call.args}


def spell_out(answer: Any, interrupt: Interrupt) -> Any:
    """An answer given to `Thread.resume`, as the graph takes it."""
    actions = _actions(interrupt)
    if isinstance(answer, Mapping) or not (actions or isinstance(answer, Reject | Edit)):
        return answer
    if not actions:  # a tool's own question, to which either object would be a true value
        if isinstance(answer, Edit):
            raise InvalidAnswerError("This is a tool's own question, and has no arguments to edit.")
        return False
    if answer is True:
        return {"decisions": [{"type": "approve"}] * len(actions)}
    if answer is False or isinstance(answer, Reject):
        return {"decisions": [{"type": "reject", "message": answer.reason if answer else ""}] * len(actions)}
    if isinstance(answer, Edit):
        return {"decisions": [{"type": "edit", "edited_action": {"name": actions[0]["name"], "args": answer.args}}]}
    raise InvalidAnswerError(f'{answer!r} is not an answer. Use True, False, Reject("why") or Edit({{...}}).')


def check(answer: Any, interrupt: Interrupt, check_args: Callable[[str, dict[str, Any]], None]) -> Any:
    """The answer, cleaned. It is checked before the graph sees it, since the graph would store a bad one."""
    try:
        answer = to_json(answer) if _actions(interrupt) else answer
    except InvalidInputError as error:
        raise InvalidAnswerError(str(error)) from None
    if not (actions := _actions(interrupt)):
        return answer
    decisions = answer.get("decisions") if isinstance(answer, dict) else None
    if not isinstance(decisions, list) or len(decisions) != len(actions):
        raise InvalidAnswerError(f"The answer needs {len(actions)} in its list of decisions, as in {_FORM}.")
    allowed = {c["action_name"]: c["allowed_decisions"] for c in interrupt.value.get("review_configs", ())}
    for action, decision in zip(actions, decisions, strict=True):
        name = action["name"]
        kinds = allowed.get(name, _DECISIONS)
        if not isinstance(decision, dict) or decision.get("type") not in kinds:
            raise InvalidAnswerError(f"A decision on {name} needs a type, one of: {', '.join(kinds)}.")
        reason = decision.get("message") or ""
        if not isinstance(reason, str) or len(reason) > MAX_REASON_CHARS:
            raise InvalidAnswerError(f"A reason must be text of at most {MAX_REASON_CHARS:,} characters.")
        if decision["type"] == "edit":
            edited = decision.get("edited_action")
            if not isinstance(edited, dict) or not isinstance(edited.get("args"), dict):
                raise InvalidAnswerError('An edit needs "edited_action": {"name": ..., "args": {...}}.')
            if edited.setdefault("name", name) != name:
                raise InvalidAnswerError(f"An edit may change the arguments of {name}, but not the tool.")
            check_args(name, edited["args"])
    return answer
