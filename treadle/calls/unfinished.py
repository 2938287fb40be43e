"""What a caller gets of a call whose result comes later: one that returned `Later`, or runs in the background."""

import inspect
from typing import Any, get_type_hints

from langchain_core.messages import ToolCall, ToolMessage

from treadle.calls import injection
from treadle.calls.call import GuardedCall
from treadle.calls.refusals import CallRefusedError
from treadle.calls.signature import Signature
from treadle.state.effects import Later, Stage
from treadle.state.messages import new_id
from treadle.state.values import clean
from treadle.store import outcomes
from treadle.store.ledger import LedgerEntry

_ADVICE = "Do not call it again, and do not say that it is done. An update will bring its result."


def result(tool_call: ToolCall, key: str, stage: Stage, message: str = "") -> ToolMessage:
    """Return what a model is told meanwhile."""
    outcome = "background"
    text = f"{tool_call['name']} has started in the background. {_ADVICE}"
    if stage == "waiting":
        outcome = "waiting"
        text = f"{message}\n\n{tool_call['name']} has not finished yet. {_ADVICE}"
    metadata = {"outcome": outcome, "reference": key}
    return ToolMessage(
        clean(text), id=new_id(), name=tool_call["name"], tool_call_id=tool_call["id"] or "", response_metadata=metadata
    )


def waiting_result(call: GuardedCall, later: Later) -> Any:
    """Return what the caller of a tool that has returned `Later` gets."""
    return call.invoker.from_message(result(call.tool_call, call.key, "waiting", later.message))


def recorded_result(entry: LedgerEntry, tool_call: ToolCall) -> ToolMessage | None:
    """Return the result of a call that has not finished, or that someone has settled with a result. Otherwise None."""
    if entry.stage:
        return result(tool_call, entry.key, entry.stage, str(entry.value))
    if entry.settled_by is None or entry.value is None:
        return None
    return ToolMessage(
        outcomes.value_as_text(entry.value),
        id=new_id(),
        name=tool_call["name"],
        tool_call_id=tool_call["id"] or "",
        status="success" if entry.outcome == "succeeded" else "error",
    )


def is_unfinished(message: ToolMessage) -> bool:
    return message.response_metadata.get("outcome") in ("waiting", "background")


def check_gives_value(signature: Signature) -> None:
    """Refuse code that wants the value of a tool which is known to give none at once."""
    if signature.policy.background or _is_annotated_later(signature):
        raise CallRefusedError(
            f"Not run: {signature.tool.name} gives its result later, so code cannot invoke it for its value. "
            "Offer it to the model instead."
        )


def no_value(message: ToolMessage) -> CallRefusedError:
    """Return the error for code that wants the value of a call which has started, and will give it only later."""
    return CallRefusedError(
        f"{message.name} has started, but gives its result later, so code cannot invoke it for its value. {_ADVICE}",
        **message.response_metadata,
    )


def _is_annotated_later(signature: Signature) -> bool:
    function = signature.sync or signature.coroutine
    if function is None or not signature.policy.effect:
        return False
    try:
        returns = get_type_hints(inspect.unwrap(function)).get("return")
    except Exception:
        return False  # Its annotations cannot be resolved, so it is found out when it returns.
    return injection.marker(returns, Later) is not None
