"""Embedding what waits for its vectors from the terminal, with a progress bar."""

import math
import sys
import time

from treadle import loops
from treadle.cli import output
from treadle.errors import EmbeddingError
from treadle.store.database import Database
from treadle.store.vectors import entries, filling, spaces
from treadle.store.vectors.embedder import RefusedTextError
from treadle.store.vectors.entries import Scope
from treadle.store.vectors.indexes import Index
from treadle.store.vectors.spaces import Space

_REFRESH_SECONDS = 0.5
_MOST_FAILURES = 5
_RETRY_SECONDS = 2.0


def embed_waiting(database: Database, index: Index, scope: Scope) -> int:
    """Embed all of the scope that waits, beside any workers, and return how many passages that was."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    space = loops.call(spaces.ensure(database, index))
    loops.call(entries.make_due(database, space.id, scope))
    backlog = loops.call(entries.backlog(database, space.id, scope))
    total = backlog.waiting
    if total == 0:
        return 0
    columns = (TextColumn("Embedding"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=output.console(sys.stderr)) as progress:
        bar = progress.add_task("", total=total)
        left_at_last_retry = math.inf
        while backlog.waiting:
            is_more_due = _work_briefly(database, index, space, scope)
            backlog = loops.call(entries.backlog(database, space.id, scope))
            progress.update(bar, completed=max(total - backlog.waiting, 0))
            if is_more_due or not backlog.waiting:
                continue
            if backlog.waiting > backlog.failing:  # A worker has the rest.
                time.sleep(_REFRESH_SECONDS)
            elif backlog.waiting >= left_at_last_retry:
                count = output.format_count(backlog.waiting, "text")
                raise RefusedTextError(f"{count} failed, such as one of {backlog.owner!r}. {backlog.error}")
            else:  # Texts that were refused together are tried one by one.
                loops.call(entries.make_due(database, space.id, scope))
                left_at_last_retry = backlog.waiting
    return total


def _work_briefly(database: Database, index: Index, space: Space, scope: Scope) -> bool:
    """Embed until the bar is due to move, and return whether there is more. A rate limit is waited out."""
    deadline = time.monotonic() + _REFRESH_SECONDS
    failures = 0
    while True:
        try:
            is_more_due = loops.call(filling.step(database, index, space, scope))
        except EmbeddingError:
            failures += 1
            if failures == _MOST_FAILURES:
                raise
            time.sleep(_RETRY_SECONDS * 2 ** (failures - 1))
            loops.call(entries.make_due(database, space.id, scope))
            continue
        if not is_more_due or time.monotonic() > deadline:
            return is_more_due
