"""A process that imports Treadle once, and then forks a Python for each request. `tests/processes.py` is its client.

A request arrives on the socket that is this process's standard input. It is a line of JSON with the arguments, the
environment and the working folder, and it carries the new process's three standard streams.
"""

import fcntl
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
import tempfile
import termios
import time
import types

from tests import shortcuts

# What a first turn or a first request would import.
LIBRARIES = [
    "httpcore2",
    "openai.resources.chat.chat",
    "genai_prices.data",
    "procrastinate.worker",
    "treadle.cli.chat.loop",
    "treadle.cli.loading",
    "treadle.cli.serving",
    "treadle.models.deepseek",
    "treadle.server.process",
    "uvicorn.protocols.http.auto",
    "uvicorn.protocols.websockets.auto",
    "uvloop",
]


def preload():
    gc.disable()
    shortcuts.install()  # This comes first, so that importing the routes fills its caches.
    from treadle import Agent, create_app, testing, tools  # noqa: F401

    for name in ["treadle.cli", *LIBRARIES]:
        importlib.import_module(name)
    gc.freeze()  # or each child's collector would touch, and so copy, every page
    gc.enable()


def serve(connection):
    """Answer requests. This returns only in a new process, with its request and its streams."""
    while True:
        received, streams, _, _ = socket.recv_fds(connection, 1, maxfds=3)
        if not received:
            os._exit(0)
        with connection.makefile("rb") as lines:
            request = json.loads(lines.readline())
        pid = fork_orphan()
        if pid == 0:
            return request, streams
        for stream in streams:
            os.close(stream)
        connection.sendall(b"%d\n" % pid)


def fork_orphan():
    """Like `os.fork`, but through a parent that ends at once, so that the client adopts the new process."""
    reading, writing = os.pipe()
    parent = os.fork()
    if parent == 0:
        orphan = os.fork()
        if orphan != 0:
            os.write(writing, b"%d" % orphan)
            os._exit(0)
        os.close(reading)
        os.close(writing)
        return 0
    os.close(writing)
    os.waitpid(parent, 0)
    with os.fdopen(reading) as pipe:
        return int(pipe.read())


def take_streams(streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    if os.isatty(1):
        os.setsid()
        fcntl.ioctl(1, termios.TIOCSCTTY, 0)
    # The old objects remember what kind of file they were opened on. They stay open, as `sys.__stdout__` and so on.
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", encoding="utf-8", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)  # noqa: SIM115


def take_surroundings(request):
    """Take on what Python reads when it starts."""
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    time.tzset()
    tempfile.tempdir = None
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.environ.get("PYTHONUNBUFFERED"):
        sys.stdout.reconfigure(line_buffering=True)
    python_path = [folder for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder]
    sys.path[:1] = [request["cwd"], *python_path]


def run(option, target, *arguments):
    """Do what `python -m MODULE` or `python -c CODE` does."""
    sys.argv = [option, *arguments]
    if option == "-m":
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        sys.modules["__main__"] = program = types.ModuleType("__main__")
        exec(compile(target, "<string>", "exec"), vars(program))


def main():
    preload()
    with socket.socket(fileno=os.dup(0)) as connection:
        request, streams = serve(connection)
    take_streams(streams)
    take_surroundings(request)
    run(*request["arguments"])


if __name__ == "__main__":
    main()
