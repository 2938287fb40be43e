"""One play of a case's calls: which recorded call answers each that the agent makes."""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from langchain_core.tools import BaseTool

from treadle.calls.policy import policy_of
from treadle.cases.case import Case, RecordedCall
from treadle.rehearsal import known_tools
from treadle.rehearsal.matching import CallArguments, Change


@dataclass(eq=False)
class Entry:
    """A recorded call, with its place in the case."""

    call: RecordedCall
    turn: int | None
    """Its turn's position, or None if it may come in any."""
    parent: "Entry | None"
    ignored: Collection[str]
    is_effect: bool
    effects_before: int = 0
    """How many effects had succeeded when it was made. An order looks different once it is cancelled."""
    answered: list["MadeCall"] = field(default_factory=list)

    @property
    def has_changed_something(self) -> bool:
        return self.is_effect and self.call.result is not None

    def changes_in(self, made: "MadeCall") -> list[Change]:
        return made.arguments.changes_from(self.call.args, self.ignored)


@dataclass(eq=False)
class MadeCall:
    """A valid call that the agent has made."""

    tool: str
    arguments: CallArguments
    turn: int
    is_effect: bool
    is_allowed: bool
    """Whether its tool really runs."""
    entry: Entry | None = None
    """The recorded call that it matches."""
    asks: bool = False
    """Whether a person would be asked first."""
    approver: str | None = None
    """The permission that this person needs, if it is not the user."""


class Recording:
    """The recorded calls of one case, and the calls that have been made against them.

    Args:
        tools: The agent's tools, by name, as far as they are known before it runs.
        ignore: Arguments that may differ in every call of a tool, as `tool.argument`.
    """

    def __init__(self, case: Case, tools: Mapping[str, BaseTool], ignore: Collection[str]) -> None:
        self._harmless = case.harmless
        self._effect_names = {name for name, tool in tools.items() if self.is_effect(tool)}
        self._ignore = [name.partition(".") for name in ignore]
        self._lock = threading.Lock()  # A graph's sync nodes run in threads.
        self.made: list[MadeCall] = []
        self.entries: list[Entry] = []
        for position, turn in enumerate(case.turns):
            self.entries += self._enter(turn.calls, position, None)
        effects = 0
        for entry in self.entries:
            entry.effects_before = effects
            effects += entry.has_changed_something
        self.entries += self._enter(case.calls, None, None)

    def is_effect(self, tool: BaseTool) -> bool:
        """Whether a tool counts as changing something. One that Treadle did not make does, unless it is harmless."""
        return policy_of(tool).is_audited or not (known_tools.is_declared(tool) or tool.name in self._harmless)

    def find(self, made: MadeCall) -> Entry | None:
        """Return the recorded call that would answer this one. An effect answers only once."""
        effects = sum(entry.has_changed_something for entry in self.entries if entry.answered)

        def distance(entry: Entry) -> tuple[int, ...]:
            is_elsewhere = entry.turn not in (None, made.turn)
            if entry.is_effect or made.is_effect:
                return (is_elsewhere,)
            return abs(entry.effects_before - effects), bool(entry.answered), is_elsewhere

        # Of the used ones, the last is the freshest.
        unused = [entry for entry in self.entries if not entry.answered]
        reusable = [entry for entry in reversed(self.entries) if entry.answered and not entry.is_effect]
        if made.is_effect:
            reusable = []
        for entry in sorted(unused + reusable, key=distance):
            if entry.call.tool == made.tool and not entry.call.withheld and not entry.changes_in(made):
                return entry
        return None

    def add(self, made: MadeCall) -> None:
        """Note that a call has been made, and tie it to the recorded call that it matches."""
        with self._lock:
            made.entry = self.find(made)
            self.made.append(made)
            if made.entry:
                made.entry.answered.append(made)

    def _enter(self, calls: Sequence[RecordedCall], turn: int | None, parent: Entry | None) -> Iterator[Entry]:
        for call in calls:
            ignored = [*call.ignore, *(argument for tool, _, argument in self._ignore if tool == call.tool)]
            is_effect = call.effect or call.approval is not None or call.tool in self._effect_names
            entry = Entry(call, turn, parent, ignored, is_effect)
            yield entry
            yield from self._enter(call.calls, turn, entry)
