"""The options of one fault run."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from random import Random

from benchmarks.fault_run.server import ROOT

DESK_HABITS = ["review", "staff", "webhooks"]
LATER_HABITS = ["bookings", "schedules"]
HABITS = ["nested", "revise", "copy", "change-answer", "insist", "misname", "own-graph", *DESK_HABITS, *LATER_HABITS]
"""What users and the model do beyond messages, cancels and answers. docs/fault-run.md describes each."""

# An upgrade leaves out what release 0.1.0 gets wrong by itself.
UPGRADE_FAULTS = ["kill", "stop", "pause", "restart", "crash", "drop"]
UPGRADE_HABITS = ["revise"]


@dataclass(frozen=True, kw_only=True)
class Plan:
    faults: Collection[str]
    habits: Collection[str]
    seed: int = 1
    turns: int = 2000
    minutes: float = math.inf
    users: int = 50
    spacing: int = 150
    errands: float = 0.25
    patience: float = 180
    ready_seconds: float = 20
    reply_seconds: float = 0.8
    without: Collection[str] = ()
    source: Path = ROOT
    upgrade_from: Path | None = None

    @property
    def run_slots(self) -> int:
        """Each server's concurrency: enough for all the users, and few enough for a flood to be cheap."""
        return self.users + 14

    @property
    def has_desk(self) -> bool:
        """Whether there are supervisors or staff."""
        return "review" in self.habits or "staff" in self.habits

    @property
    def has_later_work(self) -> bool:
        """Whether there are bookings or schedules."""
        return any(habit in self.habits for habit in LATER_HABITS)

    def assistant(self, user_number: int) -> str | None:
        """Return the graph that a user talks to. None stands for Treadle's own agent."""
        if "own-graph" in self.habits and user_number % 3 == 1:
            return "by-hand"
        return None

    def random(self, part: str) -> Random:
        """Return a part's own generator, so that its choices do not depend on how the others are scheduled."""
        return Random(f"{self.seed} {part}")
