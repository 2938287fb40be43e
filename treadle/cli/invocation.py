"""Who is calling which agent, and the command that would do so again."""

import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from treadle.agent import Agent
from treadle.cli import output
from treadle.cli.answers import is_question
from treadle.cli.escaping import as_json, safe
from treadle.cli.options import timezone_or_default, user_or_default
from treadle.state.turn import Pending
from treadle.thread import Thread


@dataclass(frozen=True)
class Invocation:
    """The options as they were given. A later command repeats them, to reach the same agent as the same caller."""

    agent: str | None
    user: str | None
    permissions: list[str] | None
    timezone: str | None

    def thread(self, agent: Agent, thread_id: str | None) -> Thread:
        user, timezone = user_or_default(self.user), timezone_or_default(self.timezone)
        return agent.thread(thread_id, user=user, permissions=self.permissions, timezone=timezone)

    def command(self, thread_id: str, *more: str) -> str:
        options = [("--thread", thread_id), ("--agent", self.agent), ("--user", self.user)]
        options += [("--permission", name) for name in self.permissions or ()]
        options += [("--timezone", self.timezone)]
        words = [word for name, value in options if value is not None for word in (name, value)]
        return shlex.join([*_program(), "ask", *words, *more])

    def explain(self, thread_id: str, call: Pending) -> None:
        """Say how to answer a call later."""
        until = f" before {output.local_time(call.expires_at)}" if call.expires_at else ""
        output.note(f"{call.name} is waiting. Answer{until} with one of:")
        for answer in (
            ["--approve", call.id],
            ["--reject", call.id, "--reason", ""],
            ["--edit", call.id, "--args", '"your answer"' if is_question(call) else as_json(call.args)],
        ):
            # Not `note`, whose line breaks would be pasted along.
            sys.stderr.write(safe(f"  {self.command(thread_id, *answer)}\n"))


def _program() -> list[str]:
    """`treadle` alone only if the shell would find this very one, which it does not under `make run`."""
    started, on_path = Path(sys.argv[0]), shutil.which("treadle")
    if started.stem != "treadle":
        return [sys.executable, "-m", "treadle"]
    return ["treadle" if on_path and Path(on_path).resolve() == started.resolve() else sys.argv[0]]
