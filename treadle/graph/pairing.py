"""Pairing each of a model's calls with one result, since providers refuse any other history."""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from treadle.models import replies
from treadle.state.messages import error_result


def pair_calls_with_results(messages: Sequence[AnyMessage]) -> Iterator[AnyMessage]:
    """Yield the messages as a provider accepts them: each call has a unique id, and its one result follows directly."""
    used_ids: set[str] = set()
    for position, message in enumerate(messages):
        if isinstance(message, ToolMessage):
            continue  # A result is yielded together with its call, or not at all.
        if not isinstance(message, AIMessage):
            yield message
            continue
        reply = _drop_unparsed_calls(message)
        if reply.tool_calls:
            results = _results_after(messages, position)
            yield from _pair_reply(reply, results, position, used_ids)
        else:
            yield reply


def _drop_unparsed_calls(reply: AIMessage) -> AIMessage:
    """Drop the invalid and raw calls of an imported history. A client would send them, and they have no results."""
    if not reply.invalid_tool_calls and "tool_calls" not in reply.additional_kwargs:
        return reply
    return reply.model_copy(update={"invalid_tool_calls": [], "additional_kwargs": replies.kwargs_without_calls(reply)})


def _results_after(messages: Sequence[AnyMessage], position: int) -> dict[str | None, ToolMessage]:
    """Return the first result for each call id, among the messages between this reply and the next."""
    results: dict[str | None, ToolMessage] = {}
    for index in range(position + 1, len(messages)):
        message = messages[index]
        if isinstance(message, AIMessage):
            break
        if isinstance(message, ToolMessage):
            results.setdefault(message.tool_call_id, message)
    return results


def _pair_reply(
    reply: AIMessage, results: dict[str | None, ToolMessage], position: int, used_ids: set[str]
) -> list[AnyMessage]:
    """Return a reply followed by one result for each of its calls, and add the calls' ids to `used_ids`."""
    calls: list[Any] = []
    ordered_results = []
    for number, call in enumerate(reply.tool_calls):
        result = results.get(call["id"]) or error_result(call, "This call has no recorded result.")
        call_id = call["id"]
        if not call_id or call_id in used_ids:
            call_id = f"call_{position}_{number}"
        if call_id != call["id"]:
            result = result.model_copy(update={"tool_call_id": call_id})
        used_ids.add(call_id)
        calls.append({**call, "id": call_id})
        ordered_results.append(result)
    if calls != reply.tool_calls:
        reply = reply.model_copy(update={"tool_calls": calls})
    return [reply, *ordered_results]
