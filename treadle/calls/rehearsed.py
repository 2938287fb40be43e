"""Whether a call is part of a rehearsal, in which a recording answers in its tool's place."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from langchain_core.tools import BaseTool

from treadle.calls.arguments import Arguments
from treadle.calls.call import ClearedCall, GuardedCall
from treadle.calls.refusals import CallRefusedError
from treadle.host.execution import Execution
from treadle.store import quarantine
from treadle.store.database import Database


class StandIn(Protocol):
    """What answers for every tool while one case is played."""

    offered: dict[str, BaseTool]
    """The tools that the model has been offered, including those that a middleware has brought in."""

    def offer(self, tools: Sequence[Any]) -> list[Any]:
        """Note the tools of a request to the model, and return those that it may be offered."""

    async def answer(
        self, call: GuardedCall, arguments: Arguments, run: Callable[[ClearedCall], Awaitable[Any]]
    ) -> Any:
        """Return a valid call's recorded result. Only an allowed tool's call is passed to `run`."""


# Each play has a database of its own, which an execution cannot lose as it can a context variable.
_stand_ins: WeakKeyDictionary[Database, StandIn] = WeakKeyDictionary()


def install(database: Database, stand_in: StandIn) -> None:
    """Have this stand-in answer every call that is made on this throwaway database."""
    _stand_ins[database] = stand_in


def is_rehearsed(execution: Execution | None) -> bool:
    """Whether the process is rehearsing, or this execution is left over from a rehearsal."""
    return quarantine.is_on() or (execution is not None and execution.database in _stand_ins)


def find_stand_in(execution: Execution) -> StandIn | None:
    """Return what answers for the tools, or None outside a rehearsal. In doubt, refuse the call."""
    stand_in = _stand_ins.get(execution.database)
    if stand_in is None and quarantine.is_on():
        raise CallRefusedError("Not run: this process is rehearsing, and the call is not in a throwaway database.")
    if stand_in is not None and not quarantine.is_on():
        raise CallRefusedError("Not run: the rehearsal has ended.")
    return stand_in
