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


def _second_person() -> None:
    """Anyone may decide any request, their own too."""
    from treadle.store import reviews

    _replace("treadle.deferred.deciding.find_for_approver", lambda *args: reviews.find(*args[:3]))


def _first_decision() -> None:
    """A request can be decided again, even once it has been rejected, withdrawn or has expired."""
    _replace("treadle.store.reviews.check_pending", lambda *_: None)


def _delivery() -> None:
    """No update is put in its thread's graph ahead of a turn."""
    _replace("treadle.host.delivery.enter", lambda hosted, execution, config: asyncio.sleep(0, config))


def _reply_id() -> None:
    """A reply of staff's is stored as often as it is sent."""
    from treadle.staff.member import Staff

    reply = Staff.areply
    _replace("treadle.staff.member.Staff.areply", lambda *args, reply_id: reply(*args))


def _follow_up() -> None:
    """The agent takes no turn of its own for an update."""
    _replace("treadle.host.delivery.is_reply_owed", lambda _: asyncio.sleep(0, False))


def _one_follow_up() -> None:
    """No one notes that an update has had its reply."""
    _replace("treadle.store.updates.claim_replies", lambda *_, **__: asyncio.sleep(0))


def _hold() -> None:
    """A message in a held thread goes to the model, and a turn in progress goes on."""
    _replace("treadle.host.held.keeps", lambda *_: asyncio.sleep(0, False))
    _replace("treadle.graph.model_step._check_staff", lambda *_: asyncio.sleep(0))


def _webhook_retry() -> None:
    """A webhook is sent only once."""
    _replace("treadle.runs.webhooks.sender.RETRY_SECONDS", ())


def _reconcile() -> None:
    """No provider is asked about an unknown outcome."""
    _replace("treadle.calls.aftercare.Aftercare.reconcile", lambda *_: asyncio.sleep(0, False))


def _grace() -> None:
    """A provider that has no sign of a call is believed at once."""
    _replace("treadle.calls.aftercare.Aftercare.grace_seconds", lambda *_: 0)


def _saga() -> None:
    """No worker goes on with the undoing that a turn has left."""
    _replace("treadle.deferred.effects.EffectWork._finish_saga", lambda *_: asyncio.sleep(0))


def _one_undo() -> None:
    """A call is undone as often as that is asked for."""
    from treadle.store import schedules, undos

    async def request(database, key, by, agents):
        record = await undos.outcomes.find(database, key)
        work = ("undo", key, record.user_id, record.origin.agent, {"by": by})
        await database.run(lambda connection: schedules.add_for_user(connection, *work))

    _replace("treadle.store.undos.request", request)
    _replace("treadle.store.undos._CLAIM", f"{undos._CLAIM} OR true")


def _result_update() -> None:
    """No thread is told of a later result, or of an operator's undo."""
    _replace("treadle.store.outcomes.add_update", lambda *_, **__: asyncio.sleep(0))


def _firing() -> None:
    """A schedule that is due is dropped."""
    from treadle.store import schedules

    _replace("treadle.runs.firing.Firing.take", lambda _, on, due: schedules.finish(on, due.kind, due.subject))


def _one_firing() -> None:
    """A cron that has fired stays due."""
    from treadle.store import schedules, timers

    move_on = timers.move_on

    async def stay(connection, timer, now):
        if timer.kind == "cron":
            await schedules.postpone(connection, timer.kind, timer.id, 5)
        else:
            await move_on(connection, timer, now)

    _replace("treadle.store.timers.move_on", stay)


GUARDS = {
    "cancel": _cancel,
    "sweep": _sweep,
    "ledger": _ledger,
    "approval": _approval,
    "scope": _scope,
    "second-person": _second_person,
    "first-decision": _first_decision,
    "delivery": _delivery,
    "reply-id": _reply_id,
    "follow-up": _follow_up,
    "one-follow-up": _one_follow_up,
    "hold": _hold,
    "webhook-retry": _webhook_retry,
    "reconcile": _reconcile,
    "grace": _grace,
    "saga": _saga,
    "one-undo": _one_undo,
    "result-update": _result_update,
    "firing": _firing,
    "one-firing": _one_firing,
}
