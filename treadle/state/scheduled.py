"""A reminder or a scheduled message, as its user sees it."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Scheduled:
    """A reminder or a message that waits for its time."""

    id: str
    thread_id: str
    text: str
    due_at: datetime
    """It is in the past while the thread is busy, paused or held by staff, or no worker is running."""
    timezone: str
    repeat: str | None
    """A cron expression, if it repeats."""
