"""What may be kept of a model's reply. Nothing that is cut off or unparseable is left to run."""

import json
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage, InvalidToolCall, ToolCall, ToolCallChunk

from treadle.errors import InvalidInputError, ModelUnavailableError
from treadle.models import failures
from treadle.state.messages import cleaned, error_result, new_id
from treadle.state.values import check_json

_TOO_LONG = {"length", "max_tokens", "max_output_tokens", "model_context_window_exceeded"}
_BROKEN_OFF = {"aborted", "insufficient_system_resource", "error", "incomplete", "dropped"}
_FILTERED = {"content_filter", "safety"}

_CUT_OFF = "Not run: your reply was cut off before it ended. Make the call again, with shorter arguments if you can."


def _endings(reply: AIMessage) -> set[str]:
    keys = ("finish_reason", "normalized_finish_reason", "stop_reason", "done_reason", "status")
    return {str(reply.response_metadata.get(key)).lower() for key in keys}


def ran_out(reply: AIMessage) -> bool:
    """Whether the reply stopped at the model's output limit."""
    return bool(_endings(reply) & _TOO_LONG)


def strictly(reply: AIMessage, streamed: list[ToolCallChunk]) -> AIMessage:
    """The reply, with only whole calls in `tool_calls`.

    LangChain completes partial JSON, and so reads `{"amount": 12` as a call to pay 12.
    """
    endings = _endings(reply)
    if endings & _FILTERED:
        raise failures.moderation()
    calls: list[Any] = streamed or [*reply.tool_calls, *reply.invalid_tool_calls]
    if endings & _BROKEN_OFF and not calls:
        raise ModelUnavailableError("The model's reply broke off before it ended. Try again.")

    whole, broken = [], []
    for call in calls:
        name, given = call["name"] or "", call["args"]
        try:
            if endings & (_TOO_LONG | _BROKEN_OFF):
                raise InvalidInputError(_CUT_OFF)
            whole.append(ToolCall(name=name, args=_parse(given), id=call["id"], type="tool_call"))
        except InvalidInputError as error:
            broken.append(
                InvalidToolCall(name=name, args=str(given), id=call["id"], error=str(error), type="invalid_tool_call")
            )
    return reply.model_copy(update={"tool_calls": whole, "invalid_tool_calls": broken})


def _parse(given: Any) -> dict[str, Any]:
    try:
        args = given if isinstance(given, dict) else json.loads((given or "").strip() or "{}", strict=False)
        if not isinstance(args, dict):
            raise ValueError("they are not an object")
        check_json(args)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(
            f"Not run: the arguments are not a valid JSON object ({error}). Make the call again."
        ) from None
    return args


def settled(reply: AIMessage, taken_ids: set[str | None], calls_left: int) -> list[AnyMessage]:
    """The reply as it is stored, followed by a result for each call that must not run.

    They are written in one step, so no crash can leave such a call waiting to be run.
    """
    over = "Not run: this turn has reached its limit of tool calls."
    judged: list[tuple[Any, str | None]] = [
        *((call, None if number < calls_left else over) for number, call in enumerate(reply.tool_calls)),
        *(({**call, "args": {}}, call["error"] or _CUT_OFF) for call in reply.invalid_tool_calls),
    ]
    calls: list[ToolCall] = []
    refusals: list[AnyMessage] = []
    for given, refusal in judged:
        call_id = given["id"]
        if not call_id or not call_id.isprintable() or any(call_id == call["id"] for call in calls):
            call_id = f"call_{uuid4().hex[:24]}"
        calls.append(ToolCall(name=given["name"] or "unnamed", args=given["args"], id=call_id, type="tool_call"))
        if refusal:
            refusals.append(cleaned(error_result(calls[-1], refusal)))
    update = {
        "id": new_id() if reply.id in taken_ids else reply.id,  # a repeated id would replace an earlier reply
        "tool_calls": calls,
        "invalid_tool_calls": [],
        "additional_kwargs": {k: v for k, v in reply.additional_kwargs.items() if k != "tool_calls"},
    }
    return [cleaned(reply.model_copy(update=update)), *refusals]
