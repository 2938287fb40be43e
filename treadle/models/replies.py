"""Validating a model's reply and preparing it for storage, so that no cut-off or unparseable call can run."""

import json
import re
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage, InvalidToolCall, ToolCall, ToolCallChunk

from treadle.errors import InvalidInputError, ModelUnavailableError
from treadle.models import failures
from treadle.state.messages import cleaned, error_result, new_id
from treadle.state.values import check_json

UNFINISHED = "unfinished"
"""Set in a reply's `response_metadata` if it ended for any reason that is not known to mean a complete reply."""
LEAKED_MARKUP = "leaked_call_markup"
"""Set in a reply's `response_metadata` if its text was cut where the model began to write a call into it."""

# These are searched for, since LangChain joins a reason that arrives twice into one word.
_TOO_LONG = re.compile("length|max_tokens|max_output_tokens|model_context_window_exceeded")
_BROKEN_OFF = re.compile("abort|insufficient_system_resource|error|incomplete|malformed")
_FILTERED = re.compile("content_filter|safety|sensitive|prohibited_content|blocklist")

_NOT_RUN = "Not run: "
CUT_OFF = "Not run: your reply was cut off before it ended. Make the call again, with shorter arguments if you can."
DAMAGED = "Not run: some characters of the arguments were damaged on the way. Make the call again."
_OVER_LIMIT = "Not run: this turn has reached its limit of tool calls."


def _finish_reasons(reply: AIMessage) -> str:
    """Return why the reply ended, from each of the keys that providers use for it."""
    keys = ("finish_reason", "normalized_finish_reason", "stop_reason", "done_reason", "status")
    return " ".join(str(reply.response_metadata.get(key)).lower() for key in keys)


def hit_output_limit(reply: AIMessage) -> bool:
    """Return whether the reply stopped at the model's output limit."""
    return bool(_TOO_LONG.search(_finish_reasons(reply)))


def broke_off(reply: AIMessage) -> bool:
    """Return whether a reply with no calls ended early for the server's own reasons, so that a retry may succeed."""
    if reply.tool_calls or reply.invalid_tool_calls or hit_output_limit(reply):
        return False
    return bool(reply.response_metadata.get(UNFINISHED)) and not _FILTERED.search(_finish_reasons(reply))


def why_not_run(call: InvalidToolCall) -> str:
    """Return what the model is told of an invalid call."""
    try:
        parse_arguments(call["args"])
    except InvalidInputError as error:
        return str(error)
    return CUT_OFF


def is_useless(reply: AIMessage) -> bool:
    """Return whether a complete reply has no call and no answer. Asking again usually gives one."""
    if reply.tool_calls or reply.invalid_tool_calls or hit_output_limit(reply):
        return False
    if reply.response_metadata.get(LEAKED_MARKUP):
        return True
    if isinstance(reply.content, str):
        return not reply.content.strip() and "audio" not in reply.additional_kwargs
    return not reply.text.strip() and all(block["type"] in ("text", "reasoning") for block in reply.content_blocks)


def kwargs_without_calls(reply: AIMessage) -> dict[str, Any]:
    """Return a reply's `additional_kwargs` less the provider's raw calls, which a client would send back."""
    return {key: value for key, value in reply.additional_kwargs.items() if key != "tool_calls"}


def new_call_id() -> str:
    return f"call_{uuid4().hex[:24]}"


def validate_reply(reply: AIMessage, streamed: list[ToolCallChunk]) -> AIMessage:
    """Return the reply with only complete calls in `tool_calls`, and the rest in `invalid_tool_calls`.

    `streamed` has the calls' arguments as they were really sent. They are parsed again here, because LangChain
    completes partial JSON, and so reads `{"amount": 12` as a call to pay 12.
    """
    reasons = _finish_reasons(reply)
    if _FILTERED.search(reasons):
        raise failures.moderation_error()
    calls: list[Any] = streamed or [*reply.tool_calls, *reply.invalid_tool_calls]
    was_cut_off = hit_output_limit(reply) or _BROKEN_OFF.search(reasons) or reply.response_metadata.get(UNFINISHED)
    if was_cut_off and not calls and not hit_output_limit(reply):
        reason = str(reply.response_metadata.get("finish_reason") or "missing")[:100]
        raise ModelUnavailableError(
            f"The model's reply broke off before it ended (finish_reason: {reason}). Try again."
        )

    valid = []
    invalid = []
    for call in calls:
        if was_cut_off:
            invalid.append(_invalid_call(call, CUT_OFF))
            continue
        try:
            args = parse_arguments(call["args"])
        except InvalidInputError as error:
            invalid.append(_invalid_call(call, str(error)))
        else:
            valid.append(ToolCall(name=call["name"] or "", args=args, id=call["id"], type="tool_call"))
    return reply.model_copy(update={"tool_calls": valid, "invalid_tool_calls": invalid})


def _invalid_call(call: Any, error: str) -> InvalidToolCall:
    name = call["name"] or ""
    return InvalidToolCall(name=name, args=str(call["args"]), id=call["id"], error=error, type="invalid_tool_call")


def parse_arguments(given: Any) -> dict[str, Any]:
    """Return a call's arguments, or raise InvalidInputError with what the model is to be told."""
    if isinstance(given, str) and given.startswith(_NOT_RUN):
        raise InvalidInputError(given[:500])  # Treadle's client has put the reason in their place.
    try:
        args = given
        if not isinstance(given, dict):
            text = (given or "").strip()
            args = json.loads(text or "{}", strict=False)
        if not isinstance(args, dict):
            raise ValueError("they are not an object")
        check_json(args)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(
            f"Not run: the arguments are not a valid JSON object ({error}). Make the call again."
        ) from None
    return args


def prepare_for_storage(reply: AIMessage, taken_ids: set[str | None], calls_left: int) -> list[AnyMessage]:
    """Return the reply as it is stored, followed by an error result for each call that must not run.

    They are written in one step, so no crash can leave such a call waiting to be run.

    Args:
        taken_ids: The ids of the thread's messages.
        calls_left: How many more tool calls this turn may make.
    """
    calls: list[ToolCall] = []
    refusals: list[AnyMessage] = []
    for valid in reply.tool_calls:
        call = _build_call(valid["name"], valid["args"], valid["id"], earlier=calls)
        calls.append(call)
        if len(calls) > calls_left:
            refusals.append(cleaned(error_result(call, _OVER_LIMIT)))
    for invalid in reply.invalid_tool_calls:
        call = _build_call(invalid["name"], {}, invalid["id"], earlier=calls)
        calls.append(call)
        refusals.append(cleaned(error_result(call, invalid["error"] or CUT_OFF)))

    message_id = reply.id
    if message_id in taken_ids:
        message_id = new_id()  # A repeated id would replace an earlier reply.
    update = {
        "id": message_id,
        "tool_calls": calls,
        "invalid_tool_calls": [],
        "additional_kwargs": kwargs_without_calls(reply),
    }
    return [cleaned(reply.model_copy(update=update)), *refusals]


def _build_call(name: str | None, args: dict[str, Any], call_id: str | None, *, earlier: list[ToolCall]) -> ToolCall:
    """Build a call that has a name, and an id that is printable and differs from those of the earlier calls."""
    if not call_id or not call_id.isprintable() or any(call["id"] == call_id for call in earlier):
        call_id = new_call_id()
    return ToolCall(name=name or "unnamed", args=args, id=call_id, type="tool_call")
