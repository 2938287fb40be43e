"""Restarting the server when its code is edited, for `treadle serve --reload`.

This process keeps the listening socket, so a request that arrives between two servers waits for the next one. Sessions
are in the database, which outlives them both, so the browser stays signed in.
"""

import ast
import signal
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import watchfiles

from treadle.cli import output
from treadle.cli.project import file
from treadle.cli.supervisor import Child, Failed, Serve, Started, describe_end
from treadle.errors import ConfigurationError
from treadle.masking import without_secrets

_POLL_MILLISECONDS = 100


@dataclass
class Sources:
    """What is watched: the Python files under `folders`, and `files`. Data that the agent writes restarts nothing."""

    folders: set[Path] = field(default_factory=set)
    files: set[Path] = field(default_factory=set)

    @classmethod
    def find(cls, agent: str | None, auth: str | None) -> Self:
        """Return the sources of the command's AGENT and --auth."""
        sources = cls(files={Path(".env").resolve()})
        for reference in filter(None, [agent, auth]):
            named = file.split_reference(reference)
            if named:
                sources._add_project(named[0])
            else:
                sources._add_source(reference.rpartition(":")[0])
        return sources

    def _add_project(self, path: Path) -> None:
        if not path.is_file():
            raise ConfigurationError(f"There is no file {path}.")
        self.files.add(path.resolve())
        self.folders.add(path.absolute().parent.resolve())
        with suppress(ConfigurationError):  # The server reports it, and starts once it is fixed.
            project = file.read(path)
            self.folders.update(project.local_dependencies())
            if isinstance(project.keys.env, str):
                self.files.add(project.resolve(project.keys.env))

    def _add_source(self, source: str) -> None:
        folder = Path.cwd()
        if source.endswith(".py"):
            path = Path(source).expanduser().resolve()
            if not path.is_file():
                raise ConfigurationError(f"There is no file {source}.")
            if not path.is_relative_to(folder):
                folder = path.parent
        self.folders.add(folder)

    def roots(self) -> list[Path]:
        """Return the folders to watch. A file is watched through its folder, since an editor may replace it."""
        folders = self.folders | {path.parent for path in self.files if path.parent.is_dir()}
        return [folder for folder in folders if folders.isdisjoint(folder.parents)]

    def includes(self, _change: watchfiles.Change, changed: str) -> bool:
        """Return whether a change to this file calls for a restart."""
        path = Path(changed)
        if path in self.files:
            return True
        if path.suffix != ".py":
            return False
        for folder in self.folders:
            if path.is_relative_to(folder) and not any(map(_is_foreign, path.relative_to(folder).parts)):
                return True
        return False


def _is_foreign(name: str) -> bool:
    """Return whether a file or a folder is hidden, as an editor's are, or holds installed packages."""
    return name.startswith(".") or name in ("site-packages", "node_modules")


def _find_syntax_error(path: Path) -> str | None:
    if path.suffix != ".py":
        return None
    try:
        ast.parse(path.read_bytes(), path)
    except SyntaxError as error:
        return f"{path}, line {error.lineno}: SyntaxError: {error.msg}"
    except (OSError, ValueError, RecursionError):
        return None  # It has been removed, or the server will say what is wrong with it.
    return None


class Reloader:
    """Runs `serve` in a process, which it replaces after each edit. One that fails is replaced at the next edit."""

    def __init__(self, serve: Serve, sources: Sources, stop_seconds: float) -> None:
        self._serve = serve
        self._sources = sources
        self._stop_seconds = stop_seconds
        self._child: Child | None = None
        self._has_announced = False
        self._signals = 0

    def run(self) -> None:
        """Serve until SIGTERM or Ctrl-C, and wait for the server to drain. A second signal kills it."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._count_signal)
        edits = watchfiles.watch(
            *self._sources.roots(),
            watch_filter=self._sources.includes,
            rust_timeout=_POLL_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        with closing(edits):
            next(edits)  # Begin to watch, so that an edit during the first start is seen.
            self._start_child()
            try:
                for changes in edits:
                    if self._signals:
                        break
                    if changes:
                        self._restart(sorted({Path(path) for _, path in changes}))
                    self._look_after_child()
            finally:
                self._stop_child()

    def _count_signal(self, *_: object) -> None:
        self._signals += 1

    def _restart(self, changed: list[Path]) -> None:
        for path in changed:
            mistake = _find_syntax_error(path)
            if mistake and self._child:
                output.print_note(f"Error: {mistake}", "red")
                output.print_note("The server keeps its earlier code until the next edit.", "dim")
                return
        output.print_note(f"{', '.join(path.name for path in changed)} changed, so the server restarts.", "dim")
        self._stop_child()
        if not self._signals:
            self._start_child()

    def _start_child(self) -> None:
        self._child = Child(self._serve, self._stop_seconds, is_first=not self._has_announced)

    def _look_after_child(self) -> None:
        """Say that the server has started, or why it has ended."""
        child = self._child
        if child is None:
            return
        status = child.process.exitcode  # This is read first, so that a report sent just before the end is seen.
        had_reported = child.report is not None
        child.read_report()
        if isinstance(child.report, Failed):
            self._give_up(child.report.reason)
        elif status is not None and not self._signals:
            self._give_up(f"The server {describe_end(status)}.")
        elif isinstance(child.report, Started) and not had_reported:
            output.write(child.report.announcement or "Reloaded")
            self._has_announced = True

    def _give_up(self, reason: str) -> None:
        output.print_note(f"Error: {without_secrets(reason)}", "red")
        output.print_note("The server starts again at the next edit.", "dim")
        self._stop_child()

    def _stop_child(self) -> None:
        if self._child is None:
            return
        self._child.pipe.close()
        # A child ends itself when its time is up, but cannot while a thread keeps the interpreter's lock.
        deadline = time.monotonic() + self._stop_seconds + 1
        while self._child.process.is_alive():
            time.sleep(0.02)
            if self._signals > 1 or time.monotonic() > deadline:
                self._child.process.kill()
        self._child = None
