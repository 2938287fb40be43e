"""Answering the questions that a middleware, a node or an allowed tool raises with `interrupt()`."""

from collections.abc import Iterator, Sequence
from typing import Any

from treadle.rehearsal.matching import CallArguments
from treadle.rehearsal.recording import MadeCall
from treadle.rehearsal.stand_in import RecordedTools
from treadle.state.turn import Pending

_NO_ANSWER: Any = object()


class Questions:
    """Answers one play's interrupts from its case."""

    def __init__(self, tools: RecordedTools, *, is_plain: bool) -> None:
        self._tools = tools
        self._is_plain = is_plain
        self.without_answer: list[Pending] = []
        """The graph's own questions, of those that were last pending, for which the case has no answer."""

    def answer(self, pending: Sequence[Pending], own_answers: Iterator[Any]) -> dict[str, Any]:
        """Return the answers that the case has, by id."""
        self.without_answer = []
        answers = {}
        for question in pending:
            if question.id in self._tools.unanswered_ids:
                continue
            actions = question.args.get("action_requests")
            if question.name != "interrupt":
                actions = [{"name": question.name, "args": question.args}]
            if actions:
                answer = self._decide_all(actions)
            else:
                answer = next(own_answers, _NO_ANSWER)
                if answer is _NO_ANSWER:
                    self.without_answer.append(question)
            if answer is not _NO_ANSWER:
                answers[question.id] = answer
        return answers

    def _decide_all(self, actions: list[dict[str, Any]]) -> Any:
        decisions = [self._decide(action["name"], action["args"]) for action in actions]
        if None in decisions:
            return _NO_ANSWER
        return {"decisions": decisions}

    def _decide(self, name: str, args: dict[str, Any]) -> dict[str, Any] | None:
        """Decide as LangChain's HumanInTheLoopMiddleware expects. An approved call is matched when it is made."""
        tools = self._tools
        tools.asked_by_graph.add(name)
        is_allowed = name in tools.options.allow
        made = MadeCall(name, CallArguments(args), tools.turn, is_effect=True, is_allowed=is_allowed, asks=True)
        entry = tools.recording.find(made)
        if entry is None:
            # A graph's node may act on an approval by itself, where the agent would only call the tool.
            is_approved = not (self._is_plain or is_allowed)
        else:
            # A thread keeps no decision of a middleware's, but it does keep the error that a rejection gives.
            was_rejected = entry.call.approval is None and entry.call.error is not None
            is_approved = not (entry.call.was_stopped or was_rejected)
        if is_approved:
            return {"type": "approve"}
        tools.recording.add(made)
        if entry and entry.call.approval == "unanswered":
            return None
        return {"type": "reject", "message": (entry and entry.call.error) or "The call was not approved."}
