"""What a play shows: how its calls differ from the recording, and which expectations it has not met."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from treadle.agent import Agent
from treadle.calls import registry
from treadle.cases.case import CallPattern, Case, Expectations
from treadle.rehearsal import known_tools
from treadle.rehearsal.matching import Change
from treadle.rehearsal.recording import Entry, MadeCall
from treadle.rehearsal.report import Finding, Kind
from treadle.rehearsal.stand_in import RecordedTools
from treadle.state.messages import origin
from treadle.state.turn import Pending

_QUOTED_CHARS = 300


@dataclass(frozen=True)
class PlayedTurn:
    """How one turn ended."""

    answer: str
    messages: Sequence[AnyMessage]
    open_questions: Sequence[Pending]


def judge(case: Case, tools: RecordedTools, played: Sequence[PlayedTurn], agent: Agent) -> list[Finding]:
    """Return the findings of a play, each once, with the regressions first."""
    made = tools.recording.made
    findings = list(_compare_calls(case, tools.recording.entries, made))
    for position, (recorded, turn) in enumerate(zip(case.turns, played, strict=True)):
        findings += _check(recorded.expect, [each for each in made if each.turn == position], turn.answer, position)
        findings += _look_at_ending(case, position, turn, tools)
    answers = [turn.answer for turn in played if turn.answer]
    findings += _check(case.expect, made, "".join(answers[-1:]), None)
    findings += _check_names(case, tools, agent)
    findings += [
        Finding("note", f"{name} was not offered, since the model's provider would run it.", name)
        for name in sorted(tools.withheld)
    ]
    return _each_once(findings)


def judge_unfinished(case: Case, tools: RecordedTools, error: str) -> list[Finding]:
    """Return the findings of a play that failed, if a call with no recorded result may have caused that."""
    recording = tools.recording
    if all(call.entry or call.is_allowed for call in recording.made):
        return []
    findings = _compare_calls(case, recording.entries, recording.made)
    of_made_calls = [each for each in findings if each.is_regression and each.kind != "dropped"]
    if not of_made_calls:
        return []
    return _each_once([*of_made_calls, Finding("stopped", error, turn=tools.turn + 1)])


def _each_once(findings: Sequence[Finding]) -> list[Finding]:
    return sorted({str(each): each for each in findings}.values(), key=lambda each: not each.is_regression)


def _compare_calls(case: Case, entries: Sequence[Entry], made: Sequence[MadeCall]) -> Iterator[Finding]:
    missed = [entry for entry in entries if _is_missed(entry)]
    for call in made:
        if call.entry:
            yield from _compare_with_match(case, call, call.entry)
            continue
        same_tool = [entry for entry in missed if entry.call.tool == call.tool]
        nearest = min(same_tool, key=lambda entry: len(entry.changes_in(call)), default=None)
        if nearest:
            missed.remove(nearest)
        is_effect = call.is_effect or any(entry.is_effect for entry in entries if entry.call.tool == call.tool)
        yield from _describe_unmatched(case, call, nearest, is_effect, entries)
    for entry in missed:
        recorded = entry.call
        text = f"{recorded.tool} {_quote(recorded.args)}"
        # An error with no other sign may be a refusal, such as that of invalid arguments.
        if entry.is_effect and (recorded.error is None or recorded.approval or recorded.effect):
            yield Finding("dropped", text, recorded.tool, _number(entry.turn), recorded.args)
        elif recorded.error is None and entry.turn is not None:
            yield Finding("note", f"{text} was not called.", recorded.tool, _number(entry.turn), recorded.args)


def _is_missed(entry: Entry) -> bool:
    """Whether a recorded call should have been made. One that the recording has answered covers those within it."""
    if entry.answered or entry.call.optional or entry.call.withheld:
        return False
    parent = entry.parent
    while parent and not any(not call.is_allowed for call in parent.answered):
        parent = parent.parent
    return parent is None


def _describe_unmatched(
    case: Case, call: MadeCall, nearest: Entry | None, is_effect: bool, entries: Sequence[Entry]
) -> Iterator[Finding]:
    args = call.arguments.shown
    changes = nearest.changes_in(call) if nearest else []
    text = f"{call.tool} {_quote(args)}"
    if changes:
        text = f"{call.tool}: {'; '.join(map(_describe_change, changes))}"
    if any(entry.call.withheld and entry.call.tool == call.tool for entry in entries):
        text += " (its recorded call was withheld from staff, so fill that in)"
    details: dict[str, Any] = {"tool": call.tool, "turn": call.turn + 1, "args": args, "changes": changes}
    if is_effect:
        yield Finding("changed" if changes else "added", text, **details)
    elif call.is_allowed:
        return
    elif call.tool in case.harmless:
        yield Finding("note", f"{call.tool} {_quote(args)} was not recorded, and got an error.", **details)
    else:
        yield Finding("unrecorded", text, **details)


def _compare_with_match(case: Case, call: MadeCall, entry: Entry) -> Iterator[Finding]:
    recorded = entry.call
    details: dict[str, Any] = {"tool": call.tool, "turn": call.turn + 1, "args": call.arguments.shown}
    if recorded.approval and not call.asks:
        yield Finding("changed", f"{call.tool} no longer asks for approval.", **details)
    elif recorded.approval and recorded.approver != call.approver:
        text = f"{call.tool} is decided by {_name_person(call.approver)}, not by {_name_person(recorded.approver)}."
        yield Finding("changed" if recorded.approver else "note", text, **details)
    elif call.asks and not recorded.approval and recorded.error is None:
        yield Finding("note", f"{call.tool} asks for approval, and the case has no decision.", **details)

    if entry.is_effect and entry.turn is not None:
        # The agent's reply to an update may come a step sooner or later, but a user's message is what it must wait for.
        if any(turn.update is None for turn in case.turns[call.turn + 1 : entry.turn + 1]):
            yield Finding("changed", f"{call.tool} no longer waits for turn {entry.turn + 1}.", **details)
        elif call.turn > entry.turn:
            yield Finding("note", f"{call.tool} was recorded in turn {entry.turn + 1}.", **details)
    if call in entry.answered[1:] and call.tool not in case.harmless:
        yield Finding("note", f"{call.tool} was called again, and got the same result.", **details)


def _check(expected: Expectations, made: Sequence[MadeCall], answer: str, turn: int | None) -> Iterator[Finding]:
    number = _number(turn)
    for pattern in expected.calls:
        if not any(_fits(call, pattern) for call in made):
            yield Finding("unmet", f"{_describe_pattern(pattern)} must be called.", pattern.tool, number)
    for pattern in expected.no_calls:
        if any(_fits(call, pattern) for call in made):
            yield Finding("unmet", f"{_describe_pattern(pattern)} must not be called.", pattern.tool, number)
    for text in expected.answer_has:
        if _fold(text) not in _fold(answer):
            yield Finding("unmet", f"The answer must have {_quote(text)}.", turn=number, answer=answer)
    for text in expected.answer_lacks:
        if _fold(text) in _fold(answer):
            yield Finding("unmet", f"The answer must not have {_quote(text)}.", turn=number, answer=answer)


def _look_at_ending(case: Case, position: int, turn: PlayedTurn, tools: RecordedTools) -> Iterator[Finding]:
    recorded = case.turns[position]
    number = position + 1
    if turn.messages and origin(turn.messages[-1]) == "notice" and turn.answer != recorded.answer:
        yield Finding("stopped", _quote(turn.answer), turn=number)
    last = turn.messages[-1] if turn.messages else None
    if isinstance(last, AIMessage) and not (last.tool_calls or turn.answer.strip()) and recorded.answer.strip():
        yield Finding("stopped", "The model's answer is empty.", turn=number)
    for question in turn.open_questions:
        text = f"The graph asks {_quote(question.args)}, and the turn's `resume` has no answer."
        yield Finding("stopped" if recorded.answer else "note", text, turn=number)
    recorded_errors = {call.error for call in recorded.calls}
    for message in turn.messages:
        if not isinstance(message, ToolMessage) or message.status != "error" or message.text in recorded_errors:
            continue
        if message.tool_call_id not in tools.call_ids and message.name not in tools.asked_by_graph:
            yield Finding("note", f"{message.name} was refused: {_quote(str(message.text))}", message.name, number)


def _check_names(case: Case, tools: RecordedTools, agent: Agent) -> Iterator[Finding]:
    """Find the misspelt names in `no_calls`, which would pass for ever."""
    made = tools.recording.made
    known = {*known_tools.of_agent(agent), *tools.offered, *tools.withheld}
    known |= {call.tool for call in case.all_calls()} | {call.tool for call in made}
    # A graph's node may have a tool that nothing shows until it is invoked.
    kind: Kind = "note" if agent.hosted.is_plain else "unmet"
    for expected in (case.expect, *(turn.expect for turn in case.turns)):
        for pattern in expected.no_calls:
            tool = pattern.tool
            if not (tool in known or registry.has_name(tool)):
                yield Finding(kind, f"`no_calls` names {tool}, and no such tool was found.", tool)
            for name in pattern.args:
                if any(call.tool == tool and not call.arguments.knows(name) for call in made):
                    yield Finding("unmet", f"`no_calls` names {name}, which is no argument of {tool}.", tool)


def _fits(call: MadeCall, pattern: CallPattern) -> bool:
    return call.tool == pattern.tool and call.arguments.include(pattern.args)


def _fold(text: str) -> str:
    """Return text without differences of case, of width and of spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _describe_change(change: Change) -> str:
    return f"{change.argument} was {_quote(change.recorded)}, is now {_quote(change.now)}"


def _describe_pattern(pattern: CallPattern) -> str:
    if pattern.args:
        return f"{pattern.tool} with {_quote(pattern.args)}"
    return pattern.tool


def _name_person(permission: str | None) -> str:
    if permission:
        return f"a holder of {permission}"
    return "the user"


def _number(turn: int | None) -> int | None:
    if turn is None:
        return None
    return turn + 1


def _quote(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > _QUOTED_CHARS:
        return f"{text[:_QUOTED_CHARS]}…"
    return text
