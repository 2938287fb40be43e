"""Running several server processes under one parent, for `treadle serve --workers`.

uvicorn's supervisor is not used. It runs its own server, which closes the socket before runs have drained, and its
children outlive a parent that is killed.

Each child has a pipe to the parent. It reports its start through the pipe, and stops when the pipe closes. A signal
could not do the latter: a parent that is killed sends none, and Ctrl-C has already reached every process, so that one
from the parent would be the second, which ends a process at once.
"""

import contextlib
import logging
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait

from treadle.errors import TreadleError

log = logging.getLogger("treadle.server")

_POLL_SECONDS = 0.1
_RETRY_SECONDS = 5.0
_SECONDS_BEFORE_KILL = 1.0


@dataclass(frozen=True)
class Started:
    """A child's report that it is serving."""

    announcement: str


@dataclass(frozen=True)
class Failed:
    """A child's report that it cannot start."""

    reason: str


class Parent:
    """The parent process, as one of its children sees it."""

    def __init__(self, pipe: Connection, *, wants_announcement: bool) -> None:
        self._pipe = pipe
        self.wants_announcement = wants_announcement
        """True for the first child only, which starts before any other."""
        self.has_reported_start = False
        self.stop_requested = threading.Event()
        """Set when the parent says to stop, or has died."""

    def report_started(self, announcement: str) -> None:
        """Say that this child is serving. The first child's announcement is printed once all of them are."""
        self.has_reported_start = True
        self._send(Started(announcement))

    def report_failure(self, error: Exception) -> None:
        """Say why this child cannot start."""
        self._send(Failed(str(error)))

    def _send(self, report: Started | Failed) -> None:
        with contextlib.suppress(OSError):  # The pipe has closed, which `watch` acts on.
            self._pipe.send(report)

    def watch(self, stop_seconds: float) -> None:
        """Wait for the pipe to close, and then see that this process ends."""
        wait([self._pipe])
        self.stop_requested.set()
        if not self.has_reported_start:
            os.kill(os.getpid(), signal.SIGTERM)  # It may be waiting for the database, and has no runs to drain.
        time.sleep(stop_seconds)
        log.error("The process did not stop within %g s, so it ends now.", stop_seconds)
        os._exit(1)


Serve = Callable[[Parent], None]
"""What a child runs. It is pickled, so it must be a module's function, or a `partial` of one."""


def _run_child(serve: Serve, pipe: Connection, is_first: bool, stop_seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C during the start should print no traceback.
    parent = Parent(pipe, wants_announcement=is_first)
    threading.Thread(target=parent.watch, args=[stop_seconds], name="treadle-parent", daemon=True).start()
    try:
        serve(parent)
    except (TreadleError, OSError) as error:
        if parent.has_reported_start:
            raise
        parent.report_failure(error)


class Child:
    """One server process, as the parent sees it."""

    def __init__(self, serve: Serve, stop_seconds: float, *, is_first: bool) -> None:
        # A fresh interpreter, since prometheus_client decides at import whether to share its values.
        context = multiprocessing.get_context("spawn")
        self.pipe, their_pipe = context.Pipe()
        self.process = context.Process(target=_run_child, args=(serve, their_pipe, is_first, stop_seconds))
        with their_pipe:
            self.process.start()
        self.report: Started | Failed | None = None

    def read_report(self) -> None:
        """Take the child's one report, if it has arrived."""
        with contextlib.suppress(EOFError, OSError):  # It has ended without one.
            if self.report is None and self.pipe.poll():
                self.report = self.pipe.recv()


class Supervisor:
    """Keeps `count` processes running `serve`. A process that is told to stop is given `stop_seconds`."""

    def __init__(self, serve: Serve, count: int, stop_seconds: float) -> None:
        self._serve = serve
        self._count = count
        self._stop_seconds = stop_seconds
        self._children: list[Child] = []
        self._signals = 0
        self._has_announced = False
        self._retry_times: list[float] = []

    def run(self, announce: Callable[[str], None]) -> None:
        """Supervise until SIGTERM or Ctrl-C, and wait for every child to drain. A second signal kills them.

        Raises:
            TreadleError: A child could not start, at first or when no other was serving. The others have been stopped.
        """
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._count_signal)
        with tempfile.TemporaryDirectory(prefix="treadle-metrics-") as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
            try:
                self._supervise(announce)
            finally:
                self._stop_children()

    def _count_signal(self, *_: object) -> None:
        self._signals += 1

    def _supervise(self, announce: Callable[[str], None]) -> None:
        # The first starts alone, so that the database is set up once, and a mistake in the agent is met once.
        first = self._start_child(is_first=True)
        self._wait_until(self._have_all_started)
        while len(self._children) < self._count and not self._signals:
            self._start_child()
        self._wait_until(self._have_all_started)
        if isinstance(first.report, Started) and not self._signals:
            self._has_announced = True
            announce(first.report.announcement)
        self._wait_until(lambda: False)

    def _start_child(self, *, is_first: bool = False) -> Child:
        child = Child(self._serve, self._stop_seconds, is_first=is_first)
        self._children.append(child)
        return child

    def _have_all_started(self) -> bool:
        return all(isinstance(child.report, Started) for child in self._children)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        """Look after the children until the condition holds, or a signal has arrived."""
        while not condition() and not self._signals:
            time.sleep(_POLL_SECONDS)
            for child in list(self._children):
                self._look_after(child)
            if self._retry_times and self._retry_times[0] <= time.monotonic() and not self._signals:
                del self._retry_times[0]
                self._start_child()

    def _look_after(self, child: Child) -> None:
        """Replace a child that has ended."""
        status = child.process.exitcode  # This is read first, so that a report sent just before the end is seen.
        child.read_report()
        if self._signals:
            return  # The signal may have reached the child too.
        if isinstance(child.report, Failed):
            self._try_again_later(child, child.report.reason)
        elif status is None:
            return
        elif child.report is None:
            self._try_again_later(child, f"A server process {describe_end(status)} before it had started.")
        else:
            log.error("Server process %s %s. Another is starting.", child.process.pid, describe_end(status))
            self._forget(child)
            self._start_child()

    def _try_again_later(self, child: Child, reason: str) -> None:
        """Deal with a child that could not start. The cause may pass, so it must not end those that are serving."""
        is_serving = any(isinstance(other.report, Started) and other.process.is_alive() for other in self._children)
        if not (self._has_announced and is_serving):
            raise TreadleError(reason)
        log.error("A replacement could not start, and is tried again in %g s: %s", _RETRY_SECONDS, reason)
        child.process.kill()
        child.process.join()
        self._forget(child)
        self._retry_times.append(time.monotonic() + _RETRY_SECONDS)

    def _forget(self, child: Child) -> None:
        """Let go of a child that has ended. Its gauges leave the totals, and its counts stay in them."""
        from prometheus_client import multiprocess

        multiprocess.mark_process_dead(child.process.pid)  # type: ignore[no-untyped-call]
        child.pipe.close()
        self._children.remove(child)

    def _stop_children(self) -> None:
        for child in self._children:
            child.pipe.close()
        # A child ends itself when its time is up, but cannot while a thread keeps the interpreter's lock.
        deadline = time.monotonic() + self._stop_seconds + _SECONDS_BEFORE_KILL
        while self._children:
            time.sleep(_POLL_SECONDS)
            for child in list(self._children):
                if self._signals > 1 or time.monotonic() > deadline:
                    child.process.kill()
                if not child.process.is_alive():
                    self._forget(child)


def describe_end(status: int) -> str:
    """Say how a process ended, given its exit code."""
    if status < 0:
        return f"was ended by signal {-status}"
    return f"exited with status {status}"
