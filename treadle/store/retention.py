"""Removing all that has been kept for long enough, apart from threads, whose expiry depends on their agent."""

from datetime import timedelta

from treadle.settings import ServiceSettings
from treadle.store import attachments, erasures, items, old_calls, operations, outcomes, ratings, sagas, webhooks
from treadle.store.database import Database


async def sweep(database: Database, settings: ServiceSettings) -> None:
    """Apply every retention period once. Any number of processes may do so at the same time."""
    await items.delete_expired(database)
    await attachments.delete_unsent(database)
    await erasures.delete_expired(database)
    await outcomes.forget_old(database, settings.undo_days)
    await sagas.delete_ended(database)
    await webhooks.delete_expired(database)
    await operations.delete_old(database, timedelta(days=settings.operation_days))
    if settings.rating_days:
        await ratings.delete_old(database, timedelta(days=settings.rating_days))
    if settings.attachment_days:
        await attachments.remove_old(database, timedelta(days=settings.attachment_days))
    if settings.audit_argument_days:
        await old_calls.remove_arguments(database, timedelta(days=settings.audit_argument_days))
