"""Real Python processes that start at once, because they are forked from one that has imported Treadle already.

Importing LangChain takes seconds, and the tests start about a hundred processes. A forked one is still the test's own
child: it can be signalled and waited for like any other. A test about a cold start, or about anything that is read at
import, should use `subprocess` instead. Only Linux lets a process adopt another, so elsewhere these start cold.
"""

import atexit
import contextlib
import ctypes
import functools
import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

CAN_FORK = sys.platform == "linux"

_ROOT = Path(__file__).parents[1]
_PR_SET_CHILD_SUBREAPER = 36
_READ_AT_START = ("PYTHON", "PATH", "LD_", "LC_")
_one_at_a_time = threading.Lock()


@functools.cache
def _fork_server():
    """A connection to this process's fork server, which ends when the connection does."""
    ours, theirs = socket.socketpair()
    # It outlives the test that happens to start it, so it takes none of that test's settings.
    names = [name for name in os.environ if name in ("LANG", "VERSIONS_UNDER_TEST") or name.startswith(_READ_AT_START)]
    environment = {name: os.environ[name] for name in names}
    with theirs:
        command = [sys.executable, "-m", "tests.fork_server"]
        server = subprocess.Popen(command, stdin=theirs, env=environment, cwd=_ROOT)
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


@contextlib.contextmanager
def _adopting_orphans():
    """Only for a moment, or this process would adopt each PostgreSQL that a test starts, too."""
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    if prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "This process cannot adopt others")
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def fork(command, streams, env=None, cwd=None):
    """Start `python -m ...` or `python -c ...` on three file descriptors, and return its process id."""
    python, *arguments = map(str, command)
    assert python == sys.executable and arguments[0] in ("-m", "-c"), f"{command} cannot be forked"
    environment = os.environ if env is None else env
    request = {"arguments": arguments, "env": dict(environment), "cwd": str(Path(cwd or ".").absolute())}
    with _one_at_a_time:
        connection = _fork_server()
        with _adopting_orphans(), connection.makefile("rb") as replies:
            socket.send_fds(connection, [b"."], streams)
            connection.sendall(json.dumps(request).encode() + b"\n")
            reply = replies.readline()
    assert reply, "the fork server has ended"
    return int(reply)


class Forked(subprocess.Popen):
    """`subprocess.Popen` for `[sys.executable, "-m" or "-c", ...]`, with pipes, files, `env` and `cwd`."""

    if CAN_FORK:

        def _execute_child(self, command, _executable, _before, _close, _pass, cwd, env, _info, _flags, _shell, *rest):
            pipes = rest[:6]
            stdin, _, _, stdout, _, stderr = pipes
            streams = [own if given == -1 else given for own, given in enumerate([stdin, stdout, stderr])]
            self.pid = fork(command, streams, env, cwd)
            self._child_created = True
            self._close_pipe_fds(*pipes)


def run(command, input=None, timeout=None, **options):
    """`subprocess.run` with `capture_output=True`, in a forked process."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with Forked(command, **pipes, **options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        finally:
            process.kill()
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)
