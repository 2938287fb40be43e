"""Debian's PgBouncer, on loopback. Run as a script, this installs it if it is missing."""

import contextlib
import os
import shutil
import socket
import subprocess

from tests import debian


def find():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextlib.contextmanager
def running(proxy, folder, **settings):
    """The URL of a PgBouncer. It goes through `proxy`, since it will not run as root, who may own the socket."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "auth_type": "any"}
    settings |= {"log_connections": 0, "log_disconnections": 0}
    if os.geteuid() == 0:
        settings["user"] = "nobody"
    lines = ["[databases]", f"app = host=127.0.0.1 port={proxy.port} dbname={proxy.dbname} user={proxy.user}"]
    lines += ["[pgbouncer]", *(f"{name} = {value}" for name, value in settings.items())]
    config = folder / "pgbouncer.ini"
    config.write_text("\n".join(lines) + "\n")
    with subprocess.Popen([find(), config], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("process up" in line for line in process.stderr), "PgBouncer did not start"
            yield f"postgresql://{proxy.user}@127.0.0.1:{port}/app"
        finally:
            process.kill()


if __name__ == "__main__":
    debian.install(find, "pgbouncer")
