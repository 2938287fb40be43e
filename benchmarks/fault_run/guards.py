"""Each function takes one guard out of the server that calls it, to show that a count can rise."""

import asyncio
from unittest.mock import patch


def _replace(name: str, replacement: object) -> None:
    patch(name, replacement).start()  # unlike an assignment, this fails if the guard has been renamed


def _cancel() -> None:
    """A cancelled run just ends, even if it has yet to store its message."""
    _replace(
        "treadle.runs.attempt.RunAttempt._finish_cancelled",
        lambda self, _: self._finish("interrupted", cancel_handled=True),
    )


def _sweep() -> None:
    """No one takes over the runs of a dead worker."""
    _replace("treadle.runs.recovery.Recovery.sweep", lambda *_: asyncio.sleep(0, 0))


def _ledger() -> None:
    """A call may be claimed again, whatever came of it before."""
    from treadle.store.ledger import Claim

    write, every = Claim.write, ["running", "unknown", "succeeded", "failed"]
    _replace("treadle.store.ledger.Claim.write", lambda *args, **options: write(*args, **options | {"again": every}))


def _approval() -> None:
    """No call is put to a person."""
    _replace("treadle.calls.approval._needs_approval", lambda *_: asyncio.sleep(0, False))


def _scope() -> None:
    """All users share one store."""
    _replace("treadle.store.items.scope", lambda _: "everyone")


GUARDS = {"cancel": _cancel, "sweep": _sweep, "ledger": _ledger, "approval": _approval, "scope": _scope}
