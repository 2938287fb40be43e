"""The model: the tests' stand-in, which here also follows a deploy's names, repeats failed calls and sees updates."""

import asyncio
import json
import re
import time

from benchmarks.fault_run.records import Json, Records, owners
from benchmarks.fault_run.releases import NAMES, Release, amount_argument
from benchmarks.fault_run.scripts import answer_to
from tests.standin import StandIn, current_step, refusal, script

_SETTLED = ("Done.", "succeeded", "rejected")
_UPDATE_LABEL = "[Update, not the user's words."
_TICKET = re.compile(r"~u\d+~[\w.]+")
_OUTCOME = re.compile(r"Outcome: (\w+)")

FOLLOW_UP = "There is news."
"""What the model says to updates. If the turn before them has no answer yet, that follows."""


def outcome_key(ticket: str, outcome: str) -> str:
    return f"{ticket} {outcome}"


def later_key(kind: str, text: str, outcome: str) -> str:
    """Return the same for the update of a result or an undo, by the first ticket in its text."""
    return outcome_key(" ".join([kind, *_TICKET.findall(text)[:1]]), outcome)


class Model(StandIn):
    """It inspects each request as it comes, and keeps none."""

    def __init__(self, records: Records) -> None:
        super().__init__(keep=0)
        self._records = records

    def usage(self, body: Json, answer: Json) -> Json:
        return {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}

    async def complete(self, raw: bytes, writer: asyncio.StreamWriter) -> None:
        body = json.loads(raw)
        users = owners(raw.decode())
        if len(users) > 1:
            self._records.leaks.append(f"one request to the model held data of {sorted(users)}")
        error = refusal(body)
        if error:
            self._records.surprises.append(f"the model was sent an invalid request: {error}")

        self._note_shown(body["messages"])
        step = self._choose_step(body["messages"])
        if "calls" in step:
            release = _release_of(body["tools"])
            step["calls"] = [_rename(call, release) for call in step["calls"]]
        body["messages"] = [{"role": "user", "content": script(step)}]
        try:
            await super().complete(json.dumps(body).encode(), writer)
        except RuntimeError as failure:  # This is what uvloop raises for a write to a closed connection.
            raise ConnectionError from failure

    def _note_shown(self, messages: list[Json]) -> None:
        for message in messages:
            key = _key_of(message)
            if key:
                self._records.shown_to_model.setdefault(key, time.monotonic())

    def _choose_step(self, messages: list[Json]) -> Json:
        """Reply to the updates that the request ends with, or else go on with the user's script."""
        conversation = [message for message in messages if not _is_update(message)]
        has_request = any(message["role"] == "user" for message in conversation)
        if not has_request or conversation[-1]["role"] == "assistant":
            return {"say": FOLLOW_UP, "chunks": 2}
        if _is_update(messages[-1]):
            request = next(message for message in reversed(conversation) if message["role"] == "user")
            return {"say": f"{FOLLOW_UP} {answer_to(request['content'].split()[0])}", "chunks": 2}
        return self._play_script(conversation)

    def _play_script(self, messages: list[Json]) -> Json:
        """Return the script's next step. After a step marked `insist`, first repeat its failed calls, once."""
        start = max(index for index, message in enumerate(messages) if message["role"] == "user")
        request, *rest = messages[start:]
        replies = [message for message in rest if message["role"] == "assistant"]
        first_step, _ = current_step([request])
        if not (replies and first_step.get("insist")):
            return current_step(messages)[0]

        if len(replies) == 1:
            results = {message["tool_call_id"]: message["content"] for message in rest if message["role"] == "tool"}
            failed = []
            for scripted, made in zip(first_step["calls"], replies[0].get("tool_calls", []), strict=False):
                if not any(word in results.get(made["id"], "") for word in _SETTLED):
                    failed.append(scripted)
            if failed:
                self._records.tally["faults: model repeats a failed call"] += 1
                return {"calls": failed}
        return current_step([request, replies[0]])[0]


def _is_update(message: Json) -> bool:
    return message["role"] == "user" and message["content"].startswith(_UPDATE_LABEL)


def _key_of(message: Json) -> str | None:
    """Return the name under which the counts look for this message, if they do."""
    if message["role"] == "tool" and message["content"] == "Done.":
        return message["tool_call_id"]
    if _is_update(message) and "the earlier call" in message["content"].partition("\n")[0]:
        kind = "undo" if "undoing the earlier call" in message["content"] else "result"
        return later_key(kind, message["content"], _OUTCOME.search(message["content"])[1])
    ticket = message["role"] == "user" and _TICKET.search(message["content"])
    if not ticket:
        return None
    outcome = _OUTCOME.search(message["content"])
    if outcome:
        return outcome_key(ticket[0], outcome[1])
    return ticket[0]


def _release_of(tools: list[Json]) -> Release:
    """Return the release that offers these tools, as far as they show it."""
    arguments = {tool["function"]["name"]: tool["function"]["parameters"]["properties"] for tool in tools}
    [send_tool] = arguments.keys() & NAMES["send_tool"]
    return Release(send_tool, amount_argument(arguments["charge"]))


def _rename(call: Json, release: Release) -> Json:
    """Return a scripted call under the names that the model is offered."""
    if call["name"] == "send":
        return call | {"name": release.send_tool}
    if call["name"] == "charge" and isinstance(call["args"], dict) and "amount" in call["args"]:
        args = dict(call["args"])
        args[release.charge_argument] = args.pop("amount")
        return call | {"args": args}
    return call
