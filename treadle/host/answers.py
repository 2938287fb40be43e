"""Matching a resume to what is pending. A bad answer is refused here, before the graph could store it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.types import Interrupt

from treadle.errors import InvalidAnswerError, InvalidInputError
from treadle.host import interrupts
from treadle.host.pauses import Pause
from treadle.state.turn import Edit, Reject
from treadle.state.values import check_json, to_json
from treadle.store import approvals

MAX_REASON_CHARS = 10_000

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")
_EXAMPLE = '{"decisions": [{"type": "approve"}]}'


@dataclass(frozen=True)
class Shorthand:
    """Answers as `Thread.resume` takes them: True, False, `Reject` or `Edit`, by id or in order."""

    answers: Mapping[str, Any] | Sequence[Any]


def by_id(resume: Any, pause: Pause) -> dict[str, Any]:
    """Return any form of resume as well-formed answers by interrupt id.

    An answer with no id is tied to what is pending now, so that it can never reach a later call.
    """
    if isinstance(resume, Shorthand):
        answers = _shorthand_by_id(resume.answers, pause)
    elif named_ids(resume):
        answers = _ungroup(resume, pause)
    else:
        answers = _tie_to_pending(resume, pause)
    return {key: _check_form(answer, _get_answerable(key, pause)) for key, answer in answers.items()}


def named_ids(resume: Any) -> list[str]:
    """Return the interrupt ids that a resume names, if it names any."""
    if isinstance(resume, Shorthand):
        resume = resume.answers
    if not isinstance(resume, Mapping):
        return []
    return [key for key in resume if _is_interrupt_id(key)]


def is_bare(resume: Any) -> bool:
    """Whether a resume is one answer, and not a collection of answers by id or in order."""
    return resume != {} and not isinstance(resume, Shorthand) and not named_ids(resume)


def not_pending(key: object, pause: Pause) -> InvalidAnswerError:
    """Return the error for an answer to something that the thread does not wait for."""
    approval = pause.approvals.get(str(key))
    if approval and not approval.is_open:
        return InvalidAnswerError(f"{approval.too_late()} {_describe_pending(pause)}")
    return InvalidAnswerError(f"No call {key!r} is pending; it may be answered already. {_describe_pending(pause)}")


def check_decision(answer: Any, name: str) -> dict[str, Any]:
    """Return True, False, `Reject`, `Edit` or one of LangChain's decisions on a call as a well-formed decision."""
    question = Interrupt({"action_requests": [{"name": name}]})
    if isinstance(answer, Mapping):
        answer = {"decisions": [dict(answer)]}
    [decision] = _check_form(_expand(answer, question), question)["decisions"]
    return dict(decision)


def _is_interrupt_id(key: object) -> bool:
    return isinstance(key, str) and _INTERRUPT_ID.fullmatch(key) is not None


def _get_answerable(key: str, pause: Pause) -> Interrupt:
    if key not in pause.interrupts:
        raise not_pending(key, pause)
    if pause.is_someone_elses(key):
        raise approvals.someone_elses(pause.approvals[key])
    return pause.interrupts[key]


def _tie_to_pending(answer: Any, pause: Pause) -> dict[str, Any]:
    """Tie an answer that has no id to the one pending call, or a list of decisions to each in order."""
    # With none pending, the answer goes to a call that has started, and learns why it is too late.
    waiting = pause.answerable or pause.pending or list(pause.interrupts.values())
    are_approvals = all(interrupts.is_approval(interrupt) for interrupt in waiting)
    decisions = _decisions_in(answer)
    if waiting and are_approvals and decisions is not None and len(decisions) == len(waiting):
        return _one_each(decisions, waiting)
    if len(waiting) != 1:
        raise InvalidAnswerError(
            "An answer with no id needs exactly one pending call, or a list with one decision for each, in order. "
            + _describe_pending(pause)
        )
    return {waiting[0].id: answer}


def _ungroup(resume: dict[str, Any], pause: Pause) -> dict[str, Any]:
    """Split the answer to a reply's approvals as one interrupt into an answer for each."""
    members = [interrupt for interrupt in pause.answerable if interrupts.is_approval(interrupt)]
    answers = dict(resume)
    group_id = interrupts.group_id(members)
    if group_id not in answers:
        return answers
    decisions = _decisions_in(answers.pop(group_id))
    if decisions is None or len(decisions) != len(members):
        raise _wrong_count(len(members))
    return answers | _one_each(decisions, members)


def _decisions_in(answer: Any) -> list[Any] | None:
    if isinstance(answer, dict):
        answer = answer.get("decisions")
    if isinstance(answer, list):
        return answer
    return None


def _one_each(decisions: list[Any], waiting: list[Interrupt]) -> dict[str, Any]:
    return {interrupt.id: {"decisions": [each]} for interrupt, each in zip(waiting, decisions, strict=True)}


def _shorthand_by_id(answers: Mapping[str, Any] | Sequence[Any], pause: Pause) -> dict[str, Any]:
    if not isinstance(answers, Mapping):
        waiting = pause.answerable or pause.pending  # An answer to someone else's request learns why it is refused.
        ids = [interrupt.id for interrupt in waiting if not pause.has_expired(interrupt.id)]
        if len(ids) != len(answers):
            raise InvalidAnswerError(
                f"A list needs one answer for each pending call, in order. {_describe_pending(pause)}"
            )
        if len(ids) > 1 and not all(key in pause.approvals for key in ids):
            raise InvalidAnswerError(
                f"A tool's own question is pending too, so answer by id. {_describe_pending(pause)}"
            )
        answers = dict(zip(ids, answers, strict=True))
    return {key: _expand(answer, _get_answerable(key, pause)) for key, answer in answers.items()}


def _expand(answer: Any, interrupt: Interrupt) -> Any:
    """Return one of `Thread.resume`'s answers as the graph takes it."""
    actions = interrupts.actions_of(interrupt)
    if isinstance(answer, Mapping):
        return answer
    if not actions:
        # This is a tool's own question, which would take either object for a true value.
        if isinstance(answer, Edit):
            raise InvalidAnswerError("This is a tool's own question, and has no arguments to edit.")
        if isinstance(answer, Reject):
            return False
        return answer

    if answer is False:
        answer = Reject()
    if answer is True:
        return {"decisions": [{"type": "approve"}] * len(actions)}
    if isinstance(answer, Reject):
        return {"decisions": [{"type": "reject", "message": answer.reason}] * len(actions)}
    if isinstance(answer, Edit):
        edited = {"name": actions[0]["name"], "args": answer.args, "description": answer.description}
        return {"decisions": [{"type": "edit", "edited_action": edited}]}
    raise InvalidAnswerError(f'{answer!r} is not an answer. Use True, False, Reject("why") or Edit({{...}}).')


def _check_form(answer: Any, interrupt: Interrupt) -> Any:
    """Return the answer as plain JSON, if it has one allowed decision for each call that the interrupt lists."""
    actions = interrupts.actions_of(interrupt)
    if not actions:
        return answer
    try:
        check_json(answer)
        answer = to_json(answer)
    except InvalidInputError as error:
        raise InvalidAnswerError(f"The answer was refused, and the call is still pending: {error}.") from None
    decisions = answer.get("decisions") if isinstance(answer, dict) else None
    if not isinstance(decisions, list) or len(decisions) != len(actions):
        raise _wrong_count(len(actions))
    reviews = interrupt.value.get("review_configs", ())
    allowed = {review["action_name"]: review["allowed_decisions"] for review in reviews}
    for action, decision in zip(actions, decisions, strict=True):
        _check_fields(decision, action["name"], allowed.get(action["name"], interrupts.DECISION_TYPES))
    return answer


def _check_fields(decision: Any, name: str, allowed_types: list[str]) -> None:
    if not isinstance(decision, dict) or decision.get("type") not in allowed_types:
        raise InvalidAnswerError(f"A decision on {name} needs a type, one of: {', '.join(allowed_types)}.")
    reason = decision.get("message") or ""
    if not isinstance(reason, str) or len(reason) > MAX_REASON_CHARS:
        raise InvalidAnswerError(f"A reason must be text of at most {MAX_REASON_CHARS:,} characters.")
    if decision["type"] != "edit":
        return
    edited = decision.get("edited_action")
    if not isinstance(edited, dict) or not isinstance(edited.get("args"), dict):
        raise InvalidAnswerError('An edit needs "edited_action": {"name": ..., "args": {...}}.')
    if edited.setdefault("name", name) != name:
        raise InvalidAnswerError(f"An edit may change the arguments of {name}, but not the tool.")


def _wrong_count(expected: int) -> InvalidAnswerError:
    return InvalidAnswerError(f"The answer needs {expected} in its list of decisions, as in {_EXAMPLE}.")


def _describe_pending(pause: Pause) -> str:
    calls = [interrupts.to_pending(interrupt) for interrupt in pause.pending]
    if not calls:
        return "Nothing is pending."
    listed = ", ".join(f"{call.id} ({call.name})" for call in calls)
    return f"Pending: {listed}."
