"""Starting `langgraph dev`, from the environment that `make test-parity` sets up."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time

import httpx

from tests.parity import access, graphs

_OFFLINE = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_ENABLED": "false",
}
# The settings above are its makers' word. This holds whatever a later version does.
_LOOPBACK_ONLY = """
import sys

def refuse_other_hosts(event, arguments):
    host = None
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    if host not in (None, "127.0.0.1", b"127.0.0.1", "localhost", "::1"):
        raise OSError(f"The test allows only loopback, and not {host!r}.")

sys.addaudithook(refuse_other_hosts)
"""


def write_project(folder):
    """Write the `langgraph.json` that names every graph, and return its path."""
    path = folder / "langgraph.json"
    named = {name: f"{graphs.__file__}:{name}" for name in graphs.NAMES}
    path.write_text(json.dumps({"dependencies": ["."], "graphs": named, "auth": {"path": f"{access.__file__}:auth"}}))
    return path


@contextlib.contextmanager
def serving(program, folder):
    """Serve the graphs on loopback, with none of the developer's keys, and yield the URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    write_project(folder)
    (folder / "sitecustomize.py").write_text(_LOOPBACK_ONLY)
    command = [program, "dev", "--host", "127.0.0.1", "--port", str(port), "--no-browser", "--no-reload"]
    command += ["--allow-blocking", "--n-jobs-per-worker", "10"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": str(folder), **_OFFLINE}
    log = folder / "server.log"
    with log.open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen(command, cwd=folder, env=environment, start_new_session=True, **streams)
    try:
        while not _is_up(url):
            assert process.poll() is None, log.read_text()
            time.sleep(0.2)
        yield url
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_up(url):
    try:
        return httpx.get(f"{url}/ok", trust_env=False).is_success
    except httpx.TransportError:
        return False
