"""The health of one process: its background tasks, and the parts that must work for it to accept and run a turn."""

import asyncio
import contextvars
import inspect
import logging
import math
from collections.abc import Awaitable, Callable

from treadle.runs.metrics import Metrics
from treadle.store.database import default_outage_timeout

log = logging.getLogger("treadle.runs")

BackgroundTask = Callable[[], Awaitable[None]]
Check = Callable[[], str | Awaitable[str | None] | None]
"""Returns why its part is failing, or None if it is well. It may be sync, if it does not block, or async."""

_RESTART_DELAY_SECONDS = 1.0
_STEADY_SECONDS = 1.0
_CHECK_SECONDS = 2.5


class Health:
    """Knows which parts of a process are failing, and why.

    Anyone can read the names and reasons at `/ready`, so they must never hold a host name, a secret or a user's text.
    """

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._reported: dict[str, str] = {}
        self._checks: dict[str, Check] = {}

    def report_failing(self, part: str, reason: str) -> None:
        """Count a part as failing until `report_well`. It may be called from any thread."""
        if part not in self._reported:
            log.warning("The part %r is failing: %s", part, reason)
        self._reported[part] = reason

    def report_well(self, part: str) -> None:
        """Withdraw a part's report of failure, if there is one. It may be called from any thread."""
        if self._reported.pop(part, None) is not None:
            log.info("The part %r is well again", part)

    def add_check(self, part: str, check: Check) -> None:
        """Have `check` asked about a part whenever the failing parts are listed. It replaces the part's last check."""
        self._checks[part] = check

    async def failing_parts(self) -> dict[str, str]:
        """Return the reason for each failing part, by name. A check that raises or is slow counts as failing."""
        checks = dict(self._checks)
        reasons = await asyncio.gather(*(_run_check(part, check) for part, check in checks.items()))
        failing = {part: reason for part, reason in zip(checks, reasons, strict=True) if reason}
        return failing | self._reported

    def supervise(self, name: str, task: BackgroundTask) -> asyncio.Task[None]:
        """Start a background task, and restart it whenever it raises or returns, until the result is cancelled.

        The task, and the runs that it starts, wait out an outage of any length.
        """
        self._metrics.task_restarts.labels(name)  # An alert on an increase needs the zero before it.
        # The context is empty, so that the task inherits nothing from the request that happened to start it.
        return asyncio.create_task(self._keep_running(name, task), name=name, context=contextvars.Context())

    async def _keep_running(self, name: str, task: BackgroundTask) -> None:
        default_outage_timeout.set(math.inf)
        while True:
            # A task that stops again at once stays failing, and does not look well between its restarts.
            steady = asyncio.get_running_loop().call_later(_STEADY_SECONDS, self.report_well, name)
            try:
                error = await _run_until_stopped(task)
            finally:
                steady.cancel()
            cause = "returned"
            if error:
                cause = f"raised {type(error).__name__}"
            log.error("The background task %r %s, and will start again", name, cause, exc_info=error)
            self._reported[name] = f"It {cause}, and is starting again."
            self._metrics.task_restarts.labels(name).inc()
            await asyncio.sleep(_RESTART_DELAY_SECONDS)


async def _run_until_stopped(task: BackgroundTask) -> BaseException | None:
    """Run a task, and return what it raised. Only a cancel of the supervisor itself is passed on."""
    error = None
    try:
        await task()
    except (Exception, asyncio.CancelledError) as raised:
        error = raised
    supervisor = asyncio.current_task()
    if supervisor and supervisor.cancelling():
        raise asyncio.CancelledError
    return error


async def _run_check(part: str, check: Check) -> str | None:
    try:
        async with asyncio.timeout(_CHECK_SECONDS):
            reason = check()
            if inspect.isawaitable(reason):
                return await reason
            return reason
    except TimeoutError:
        return "It is not answering."
    except Exception as error:
        log.warning("The check of %r failed: %s", part, error)
        return f"Its check raised {type(error).__name__}."
