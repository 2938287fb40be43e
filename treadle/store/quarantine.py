"""While a rehearsal lasts, the whole process may use only its throwaway databases.

That does not rest on a context variable, since a thread that has lost its context must be stopped too.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from weakref import WeakSet

from treadle.errors import DatabaseError

_rehearsals: set[object] = set()
_throwaways: WeakSet[object] = WeakSet()
_is_confined = ContextVar("treadle_is_confined", default=False)


@contextlib.contextmanager
def imposed() -> Iterator[None]:
    """Hold the quarantine for one rehearsal. Several may overlap."""
    rehearsal = object()
    _rehearsals.add(rehearsal)
    try:
        yield
    finally:
        _rehearsals.discard(rehearsal)


def confine_task() -> None:
    """Keep this task in quarantine for good, with all that it starts. A tool's thread may outlive its rehearsal."""
    _is_confined.set(True)


def is_on() -> bool:
    return bool(_rehearsals)


def exempt(database: object) -> None:
    """Mark a `Database` as a throwaway one."""
    _throwaways.add(database)


def check(database: object) -> None:
    """Raise if this `Database` may not be used now."""
    if database in _throwaways:
        return
    if _rehearsals:
        raise DatabaseError("An agent's own database cannot be used while this process runs a rehearsal.")
    if _is_confined.get():
        raise DatabaseError("An agent's own database cannot be used by code that is left over from a rehearsal.")
