"""What counts as an outage of the database, and whether one is going on."""

import logging
import math
import time

import psycopg

log = logging.getLogger("treadle.store")

# Anyone can read these at `/ready`.
NOT_ANSWERING = "PostgreSQL is not answering."
READ_ONLY = "PostgreSQL is read-only."
FULL = "PostgreSQL's disk is full."

_REFUSAL_SECONDS = 2.0


def cause_of(error: psycopg.Error, *, is_broken: bool) -> str | None:
    """Return the kind of outage that an error shows, or None if the fault is the statement's own."""
    if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
        return READ_ONLY
    if isinstance(error, psycopg.errors.DiskFull):
        return FULL
    if is_broken:
        return NOT_ANSWERING
    return None


def is_shown_by(error: psycopg.Error) -> bool:
    """Whether an error shows an outage, by itself, without its connection."""
    # A broken connection gives no code. The class 57P is of a server that ends the session.
    has_ended = error.sqlstate is None or error.sqlstate.startswith("57P")
    return cause_of(error, is_broken=has_ended and isinstance(error, psycopg.OperationalError)) is not None


class Outage:
    """The state of the database, as this process's own work has found it."""

    def __init__(self) -> None:
        self.cause: str | None = None
        """Why the database cannot be used, or None if it can."""
        self.ended_at = -math.inf
        self._refused_at = -math.inf

    def note_failure(self, cause: str, detail: object = "") -> None:
        """Begin an outage, or go on with it. Only the log gets `detail`, which may name the host."""
        if cause != self.cause:
            log.warning("The database is in an outage. %s %s", cause, detail)
        self.cause = cause
        if cause != NOT_ANSWERING:
            self._refused_at = time.monotonic()

    def note_success(self) -> None:
        """End the outage, unless a write was refused just now: a read-only or full database still answers reads."""
        if self.cause and time.monotonic() - self._refused_at > _REFUSAL_SECONDS:
            log.info("The database's outage has ended")
            self.cause = None
            self.ended_at = time.monotonic()
