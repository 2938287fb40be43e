"""While a rehearsal lasts, the whole process may use only its throwaway databases.

This is no context variable, since a thread that has lost its context must be stopped too.
"""

import contextlib
from collections.abc import Iterator
from weakref import WeakSet

from treadle.errors import DatabaseError

_rehearsals: set[object] = set()
_throwaways: WeakSet[object] = WeakSet()


@contextlib.contextmanager
def imposed() -> Iterator[None]:
    """Hold the quarantine for one rehearsal. Several may overlap."""
    rehearsal = object()
    _rehearsals.add(rehearsal)
    try:
        yield
    finally:
        _rehearsals.discard(rehearsal)


def is_on() -> bool:
    return bool(_rehearsals)


def exempt(database: object) -> None:
    """Mark a `Database` as a throwaway one."""
    _throwaways.add(database)


def check(database: object) -> None:
    """Raise if this `Database` may not be used now."""
    if _rehearsals and database not in _throwaways:
        raise DatabaseError("An agent's own database cannot be used while this process runs a rehearsal.")
