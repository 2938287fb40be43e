"""What a rehearsal has found, as data and as text."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import reduce
from operator import add
from typing import Any, Literal

from treadle.errors import RehearsalError
from treadle.rehearsal.matching import Change
from treadle.state.money import Cost
from treadle.state.turn import Usage
from treadle.state.values import to_json

Outcome = Literal["passed", "regressed", "error"]
Kind = Literal["added", "dropped", "changed", "unrecorded", "unmet", "stopped", "note"]

_ANSWER_CHARS = 300


@dataclass(frozen=True)
class Finding:
    """One difference from a case. Every kind but a note is a regression."""

    kind: Kind
    text: str
    tool: str | None = None
    turn: int | None = None
    """The number of the turn, from 1."""
    args: dict[str, Any] | None = None
    changes: Sequence[Change] = ()
    answer: str | None = None
    """The agent's answer, if the finding is about that."""

    @property
    def is_regression(self) -> bool:
        return self.kind != "note"

    def __str__(self) -> str:
        if self.turn is None:
            return f"{self.kind:<10}  {self.text}"
        return f"{self.kind:<10}  turn {self.turn}: {self.text}"


@dataclass(frozen=True)
class Play:
    """One time that a case was played."""

    findings: list[Finding]
    error: str | None
    """Why it could not be played to its end. It then has no findings."""
    calls: list[dict[str, Any]]
    """The `turn`, `tool` and `args` of each valid call that the agent made."""
    answers: list[str]
    """One for each turn."""
    usage: Usage
    cost: Cost

    @property
    def outcome(self) -> Outcome:
        if self.error is not None:
            return "error"
        if any(finding.is_regression for finding in self.findings):
            return "regressed"
        return "passed"

    def to_dict(self) -> dict[str, Any]:
        findings = [to_json(asdict(finding)) for finding in self.findings]
        details = {"error": self.error, "findings": findings, "calls": self.calls, "answers": self.answers}
        return {"outcome": self.outcome, **details, **_spending_as_dict([self])}


@dataclass(frozen=True)
class CaseResult:
    """All the plays of one case."""

    name: str
    plays: list[Play]

    @property
    def outcome(self) -> Outcome:
        return _worst(play.outcome for play in self.plays)

    @property
    def passes(self) -> int:
        return sum(play.outcome == "passed" for play in self.plays)

    @property
    def heading(self) -> str:
        """Its outcome, name, steadiness, tokens and cost."""
        facts = _describe_spending(self.plays)
        if len(self.plays) > 1:
            facts = f"{self.passes} of {len(self.plays)} plays passed, {facts}"
        return f"{self.outcome:<10}  {self.name}  ({facts})"

    def details(self) -> list[str]:
        """Return a line for each finding and error. With several plays, it says in how many that came up."""
        findings = [finding for play in self.plays for finding in play.findings]
        findings.sort(key=lambda finding: not finding.is_regression)
        counts = Counter(f"{'error':<10}  {play.error}" for play in self.plays if play.error is not None)
        counts.update(map(str, findings))
        lines = list(counts)
        if len(self.plays) > 1:
            lines = [f"{line}  ({count} of {len(self.plays)})" for line, count in counts.items()]
        for answer in dict.fromkeys(finding.answer for finding in findings if finding.answer is not None):
            lines.append(f"{'answer':<10}  {json.dumps(answer[:_ANSWER_CHARS], ensure_ascii=False)}")
        return lines

    def to_dict(self) -> dict[str, Any]:
        summary = {"name": self.name, "outcome": self.outcome, "passes": self.passes, **_spending_as_dict(self.plays)}
        return summary | {"plays": [play.to_dict() for play in self.plays]}


@dataclass(frozen=True)
class Report:
    """The results of a rehearsal, in the order of its cases. `str` gives them as text."""

    cases: list[CaseResult]
    errors: list[str] = field(default_factory=list)
    """What went wrong outside any one case."""

    @property
    def outcome(self) -> Outcome:
        """A regression stands even if other plays could not be finished."""
        outcomes = [case.outcome for case in self.cases]
        if self.errors:
            outcomes.append("error")
        return _worst(outcomes)

    @property
    def summary(self) -> str:
        counts = Counter(case.outcome for case in self.cases)
        parts = [f"{counts['passed']} passed", f"{counts['regressed']} regressed"]
        if counts["error"]:
            parts.append(f"{counts['error']} could not be played")
        return f"{', '.join(parts)}; {_describe_spending(self._plays)}"

    def assert_passed(self) -> None:
        """Raise AssertionError if a case has regressed, or else RehearsalError if one could not be played."""
        __tracebackhide__ = True  # pytest then points at the test.
        if self.outcome == "regressed":
            raise AssertionError(f"The agent no longer does what its cases say.\n{self}")
        if self.outcome == "error":
            raise RehearsalError(f"The rehearsal could not be finished.\n{self}")

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain JSON data."""
        cases = [case.to_dict() for case in self.cases]
        return {"outcome": self.outcome, **_spending_as_dict(self._plays), "errors": self.errors, "cases": cases}

    def __bool__(self) -> bool:
        """`assert rehearse(...)` must not pass by accident."""
        return self.outcome == "passed"

    def __str__(self) -> str:
        lines = []
        for case in self.cases:
            lines += [case.heading, *(f"  {line}" for line in case.details())]
        return "\n".join([*lines, *self.errors, self.summary])

    @property
    def _plays(self) -> list[Play]:
        return [play for case in self.cases for play in case.plays]


def _worst(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=["passed", "error", "regressed"].index)


def _spending(plays: Sequence[Play]) -> tuple[Usage, Cost]:
    return sum((play.usage for play in plays), Usage()), reduce(add, (play.cost for play in plays))


def _spending_as_dict(plays: Sequence[Play]) -> dict[str, Any]:
    usage, cost = _spending(plays)
    return {"usage": asdict(usage), "cost": cost.to_dict()}


def _describe_spending(plays: Sequence[Play]) -> str:
    usage, cost = _spending(plays)
    return f"{usage.total_tokens:,} tokens, cost {cost}"
