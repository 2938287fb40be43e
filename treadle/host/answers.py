"""Matching a resume to what is pending. A bad one is refused here, before the graph could store it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langgraph.store.base import BaseStore
from langgraph.types import StateSnapshot

from treadle.errors import InvalidAnswerError
from treadle.host import interrupts
from treadle.host.adapter import GraphAdapter
from treadle.state.context import Context

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")


@dataclass(frozen=True)
class Shorthand:
    """Answers by id, in the words of `Thread.resume`."""

    answers: Mapping[str, Any]


def names_its_calls(resume: Any) -> bool:
    if isinstance(resume, Shorthand):
        return True
    return isinstance(resume, dict) and any(isinstance(k, str) and _INTERRUPT_ID.fullmatch(k) for k in resume)


def bind(resume: Any, snapshot: StateSnapshot) -> dict[str, Any]:
    """Tie a bare answer to the one call that is pending now, so that it can never reach a later one."""
    if len(snapshot.interrupts) != 1:
        raise InvalidAnswerError(f"An answer with no id needs exactly one pending call. {_listing(snapshot)}")
    return {snapshot.interrupts[0].id: resume}


def accept(
    resume: Any, snapshot: StateSnapshot, adapter: GraphAdapter, caller: Context, store: BaseStore
) -> dict[str, Any]:
    """The answers by interrupt id, every one valid."""

    def check_args(name: str, args: dict[str, Any]) -> None:
        adapter.check_edit(name, args, snapshot, caller, store)

    waiting = {interrupt.id: interrupt for interrupt in snapshot.interrupts}
    accepted = {}
    for key, answer in (resume.answers if isinstance(resume, Shorthand) else resume).items():
        if key not in waiting:
            raise InvalidAnswerError(f"No call {key!r} is pending; it may be answered already. {_listing(snapshot)}")
        if isinstance(resume, Shorthand):
            answer = interrupts.spell_out(answer, waiting[key])
        accepted[key] = interrupts.check(answer, waiting[key], check_args)
    return accepted


def _listing(snapshot: StateSnapshot) -> str:
    calls = ", ".join(f"{call.id} ({call.name})" for call in map(interrupts.pending, snapshot.interrupts))
    return f"Pending: {calls}." if calls else "Nothing is pending."
