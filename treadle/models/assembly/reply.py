"""Assembling one reply. Any field may be missing, repeated or cumulative, and only positive evidence finishes it."""

import re
from collections.abc import Iterator
from typing import Any

from treadle.errors import InvalidInputError
from treadle.models import replies
from treadle.models.assembly.calls import CallAssembler, StreamedCall
from treadle.models.assembly.documents import Document, DocumentDecoder
from treadle.models.assembly.text import MarkupFilter, TextField, ThinkingSplitter
from treadle.models.failures import StreamError

PROVIDER_STATE = "provider_state"
"""The key of what a provider wants back with its reply, in a delta and in a message's `additional_kwargs`."""

_FINISHED = {"stop", "tool_calls", "function_call", "tool_use", "end_turn", "stop_sequence", "eos", "eos_token"}
_NO_REASON = {"", "null", "none"}
_ENVELOPE = ("model", "system_fingerprint", "service_tier")
_SURROGATE = re.compile("[\ud800-\udfff]")
_REPLACEMENT = "\ufffd"
_MAX_TOKENS = 10**9


class ReplyReader:
    """Reads a response's bytes, and gives chunks in OpenAI's format that have nothing odd left in them.

    Text is given as it arrives. Calls are given whole, with the last chunk, so that no part of a stream holds one.
    """

    def __init__(self, *, requires_finish_reason: bool = True) -> None:
        self._requires_finish_reason = requires_finish_reason
        self._decoder = DocumentDecoder()
        self._content = TextField()
        self._reasoning = TextField()
        self._thinking = ThinkingSplitter()
        self._markup = MarkupFilter()
        self._calls = CallAssembler()
        self._new_content = ""
        self._new_reasoning = ""
        self._finish_reason = ""
        self._finished_apart = False
        self._came_whole = False  # It is one JSON document, and not a stream.
        self._usage: dict[str, Any] | None = None
        self._envelope: dict[str, str] = {}
        self._provider_state: dict[str, Any] = {}
        self.document_count = 0
        """How many documents have arrived. A keep-alive is not one."""

    @property
    def saw_end_marker(self) -> bool:
        return self._decoder.saw_end_marker

    def feed(self, data: bytes) -> None:
        """Read more of the response. This raises StreamError if it holds an error, or is broken."""
        for document in self._decoder.feed(data):
            self._add_document(document)

    def take_chunk(self) -> Document | None:
        """Return all of the text that has arrived since the last chunk, or None if there is none."""
        delta = self._take_text(is_last=False)
        if not delta:
            return None
        return {"choices": [{"delta": delta}]}

    def take_last_chunk(self) -> Document:
        """Return the rest of the text, with the calls, the usage and the finish reason, if the reply has one."""
        for document in self._decoder.close():
            self._add_document(document)
        self._new_content += self._content.close()
        self._new_reasoning += self._reasoning.close()
        delta = self._take_text(is_last=True)

        if self._came_whole or (self.saw_end_marker and not self._requires_finish_reason):
            self._finish_reason = self._finish_reason or "stop"
        calls = self._calls.without_repeats()
        if calls:
            delta["tool_calls"] = [self._finish_call(index, call) for index, call in enumerate(calls)]
        if any(call.extra_content for call in calls):
            self._provider_state["calls"] = [call.extra_content for call in calls]
        if self._provider_state:
            delta[PROVIDER_STATE] = self._provider_state
        choice = {"delta": delta, "finish_reason": self._finish_reason or None}
        return {**self._envelope, "choices": [choice], "usage": self._usage}

    def describe_ending(self) -> dict[str, Any]:
        """Return what `replies` needs to know of the ending, for the message's `response_metadata`."""
        ending: dict[str, Any] = {}
        if self._finish_reason and self._finish_reason not in _FINISHED:
            ending[replies.UNFINISHED] = True
        if self._markup.found_markup:
            ending[replies.LEAKED_MARKUP] = True
        return ending

    def withheld_arguments(self) -> str:
        """Return the arguments of the calls that no chunk has had, since they are unfinished or must not run."""
        return "".join(call.arguments() for call in self._calls.without_repeats() if not call.is_passed_on)

    def _add_document(self, document: Document) -> None:
        self.document_count += 1
        _raise_if_error(document)
        self._add_usage(document.get("usage"))
        for key in _ENVELOPE:
            if document.get(key) and isinstance(document[key], str):
                self._envelope[key] = document[key]
        for choice in _objects(document.get("choices")):
            _raise_if_error(choice)
            self._add_usage(choice.get("usage"))
            self._add_choice(choice)
            self._came_whole = self.document_count == 1 and "message" in choice and not self._decoder.has_events

    def _add_choice(self, choice: dict[str, Any]) -> None:
        reason = str(choice.get("finish_reason") or "").strip().lower()
        if reason in _NO_REASON:
            reason = ""

        has_grown = False
        delta = choice.get("delta")
        if isinstance(delta, dict):
            has_grown = self._add_delta(delta, is_last=bool(reason))
        message = choice.get("message")
        if isinstance(message, dict) and not has_grown:
            self._add_whole_message(message)

        # A bad ending stands whatever follows it. A good one holds only for what came before it.
        if self._finish_reason and self._finish_reason not in _FINISHED:
            return
        if reason:
            self._finish_reason = reason
            self._finished_apart = not has_grown
        elif has_grown:
            self._finish_reason = ""

    def _add_delta(self, delta: dict[str, Any], *, is_last: bool) -> bool:
        """Add a delta, and return whether it had any text or calls."""
        content, reasoning = self._read_text(delta)
        self._new_content += self._content.add(content, is_last=is_last)
        self._new_reasoning += self._reasoning.add(reasoning, is_last=is_last)
        entries = _objects(delta.get("tool_calls"))
        for entry in entries:
            self._calls.add(entry)
        self._keep_provider_state(delta)
        return bool(content or reasoning or entries)

    def _add_whole_message(self, message: dict[str, Any]) -> None:
        """Add a reply that was not streamed, or one that is sent again at the end of its stream."""
        content, reasoning = self._read_text(message)
        self._new_content += self._content.add_whole(content)
        self._new_reasoning += self._reasoning.add_whole(reasoning)
        entries = _objects(message.get("tool_calls"))
        if entries:
            self._calls = CallAssembler()
        for index, entry in enumerate(entries):
            self._calls.add(entry | {"index": index})
        if _objects(message.get("reasoning_details")):
            self._provider_state.pop("reasoning_details", None)
        self._keep_provider_state(message)

    def _read_text(self, delta: dict[str, Any]) -> tuple[str, str]:
        """Return the content and the reasoning of a delta."""
        content = delta.get("content") or delta.get("refusal")
        reasoning = _join_text(delta.get("reasoning_content"))
        if reasoning:
            self._provider_state["wants_reasoning"] = True
        else:
            reasoning = _join_text(delta.get("reasoning"))
        if isinstance(content, list):
            reasoning += "".join(_join_text(part.get("thinking")) for part in _objects(content))
        return _join_text(content), reasoning

    def _keep_provider_state(self, delta: dict[str, Any]) -> None:
        if delta.get("extra_content"):
            self._provider_state["extra_content"] = delta["extra_content"]
        for detail in _objects(delta.get("reasoning_details")):
            _add_reasoning_detail(self._provider_state.setdefault("reasoning_details", []), detail)

    def _add_usage(self, usage: Any) -> None:
        """Keep the last figure of each count, since many servers send the running total with every piece."""
        if not isinstance(usage, dict):
            return
        counts = _valid_counts(usage)
        for key in ("prompt_tokens_details", "completion_tokens_details"):
            if isinstance(usage.get(key), dict):
                counts[key] = _valid_counts(usage[key])
        if "total_tokens" in counts and "prompt_tokens" in counts:
            # Some servers count the reasoning in the total alone.
            output_tokens = counts["total_tokens"] - counts["prompt_tokens"]
            counts["completion_tokens"] = max(counts.get("completion_tokens", 0), output_tokens)
        if counts.get("prompt_tokens") or counts.get("completion_tokens"):
            self._usage = (self._usage or {}) | counts
            self._usage.pop("total_tokens", None)  # LangChain adds it up from the newest parts.

    def _take_text(self, *, is_last: bool) -> dict[str, Any]:
        content, self._new_content = _split_off_half_character(self._new_content, is_last)
        reasoning, self._new_reasoning = _split_off_half_character(self._new_reasoning, is_last)
        thinking, answer = self._thinking.split(content, is_last=is_last)
        answer = self._markup.filter(answer, is_last=is_last)
        delta = {}
        if reasoning or thinking:
            delta["reasoning_content"] = reasoning + thinking
        if answer:
            delta["content"] = answer
        return delta

    def _finish_call(self, index: int, call: StreamedCall) -> dict[str, Any]:
        """Return a call for the last chunk. One that must not run has the reason in place of its arguments.

        LangChain completes partial JSON, so no other form of a cut-off call would reach `invalid_tool_calls`.
        """
        sent = call.arguments()
        arguments = _join_surrogates(sent)
        has_half_character = arguments.count(_REPLACEMENT) > sent.count(_REPLACEMENT)
        if has_half_character or (self._decoder.saw_bad_bytes and _REPLACEMENT in sent):
            arguments = replies.DAMAGED
        # A call with no arguments yet looks whole, so it needs more than a finish reason that came along with it.
        has_ended = self.saw_end_marker or self._came_whole or self._finished_apart or call.is_complete()
        if self._finish_reason not in _FINISHED or not has_ended:
            arguments = replies.CUT_OFF
        try:
            replies.parse_arguments(arguments)
        except InvalidInputError as error:
            arguments = str(error)
        else:
            call.is_passed_on = True
        function = {"name": call.name, "arguments": arguments.strip() or "{}"}
        return {"index": index, "id": call.id or replies.new_call_id(), "function": function}


def _raise_if_error(document: dict[str, Any]) -> None:
    if document.get("error"):
        raise StreamError.from_body(document["error"])
    if document.get("object") == "error":
        raise StreamError.from_body(document)


def _objects(value: Any) -> list[dict[str, Any]]:
    """Return the objects in a field that should be a list of them."""
    if isinstance(value, dict):
        return [value]
    if isinstance(value, list):
        return [item for item in value if isinstance(item, dict)]
    return []


def _join_text(value: Any) -> str:
    """Return the text of a field that is a string, or a list of parts."""
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)  # Some servers leave the quotes off a piece that is all digits.
    return "".join(_text_of_parts(value))


def _text_of_parts(value: Any) -> Iterator[str]:
    for part in _objects(value):
        if isinstance(part.get("text"), str):
            yield part["text"]


def _valid_counts(usage: dict[str, Any]) -> dict[str, Any]:
    return {key: count for key, count in usage.items() if type(count) is int and 0 < count < _MAX_TOKENS}


def _add_reasoning_detail(details: list[dict[str, Any]], detail: dict[str, Any]) -> None:
    """Add a piece of OpenRouter's `reasoning_details`. Text is streamed in pieces, and encrypted data comes whole."""
    if "data" in detail:
        if detail not in details:
            details.append(detail)
        return
    last: dict[str, Any] = {}
    if details:
        last = details[-1]
    if not last or "data" in last or any(last.get(key) != detail.get(key) for key in ("type", "index")):
        details.append(dict(detail))
        return
    for key, value in detail.items():
        if key in ("text", "summary"):
            last[key] = _join_text(last.get(key)) + _join_text(value)
        elif value:
            last[key] = value


def _split_off_half_character(text: str, is_last: bool) -> tuple[str, str]:
    """Divide the text before a closing high surrogate. JSON escapes an emoji as two, and a piece may end between."""
    if not is_last and "\ud800" <= text[-1:] <= "\udbff":
        return _join_surrogates(text[:-1]), text[-1]
    return _join_surrogates(text), ""


def _join_surrogates(text: str) -> str:
    if not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
