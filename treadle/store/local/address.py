"""The address of the private server, which is a Unix socket in its private folder."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlencode

from treadle.errors import DatabaseError

SUPERUSER = "treadle"
PORT = 5432
"""This is only part of the socket's name. No TCP port is opened."""
SOCKET = f".s.PGSQL.{PORT}"

_LONGEST_SOCKET_PATH = 103  # This is the limit on macOS. Linux allows 107.

# libpq takes whatever a URL leaves out from the environment, where it is meant for another server.
# Each is overridden only when set, since an older psql refuses a parameter that it does not know.
_OVERRIDES = {
    "PGHOSTADDR": ("hostaddr", ""),
    "PGSERVICE": ("hostaddr", ""),
    "PGOPTIONS": ("options", ""),
    "PGCLIENTENCODING": ("client_encoding", "UTF8"),
    "PGCHANNELBINDING": ("channel_binding", "disable"),
    "PGGSSENCMODE": ("gssencmode", "disable"),
    "PGREQUIREAUTH": ("require_auth", ""),
    "PGREQUIREPEER": ("requirepeer", ""),
    "PGTARGETSESSIONATTRS": ("target_session_attrs", "any"),
}


class SocketAddress:
    """Where clients find the socket: in its folder, or through a short link if libpq cannot use the folder's path."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._link = None
        if not _suits_libpq(folder):
            digest = hashlib.sha256(bytes(folder)).hexdigest()[:16]
            # TMPDIR is not used, since it may be just as long, and differs between processes.
            self._link = Path("/tmp", f"treadle-{os.geteuid()}-{digest}")

    @property
    def url(self) -> str:
        """The URL for a client in this process's environment."""
        parameters = {"host": str(self._link or self._folder), "port": str(PORT)}
        for variable, (parameter, value) in _OVERRIDES.items():
            if variable in os.environ:
                parameters[parameter] = value
        query = urlencode(parameters, safe="/", quote_via=quote)
        return f"postgresql://{SUPERUSER}@/postgres?{query}"

    def create_link(self) -> None:
        """Create the link, if one is needed."""
        if self._link is None:
            return
        with suppress(FileExistsError):
            self._link.symlink_to(self._folder)
        if not self._is_ours(self._link):
            raise DatabaseError(
                f"The private PostgreSQL needs the name {self._link} for its socket, and something else "
                "has it. Remove that, or set TREADLE_HOME to a short path without commas."
            )

    def remove_link(self) -> None:
        """Remove the link, if there is one."""
        if self._link and self._is_ours(self._link):
            self._link.unlink()

    def accepts(self) -> bool:
        """Return whether a server is there, and is neither recovering nor shutting down."""
        from psycopg import pq  # It is slow to import, and creating a LocalPostgres should be cheap.

        if self._link and not self._is_ours(self._link):
            return False
        answer = pq.PGconn.ping(f"{self.url}&connect_timeout=5".encode())
        if answer == pq.Ping.NO_ATTEMPT:
            names = ", ".join(sorted(name for name in os.environ if name.startswith("PG")))
            raise DatabaseError(f"PostgreSQL's client refuses one of these variables: {names}. Unset it.")
        return answer == pq.Ping.OK

    def _is_ours(self, link: Path) -> bool:
        return link.is_symlink() and link.lstat().st_uid == os.geteuid() and link.readlink() == self._folder


def _suits_libpq(folder: Path) -> bool:
    if len(bytes(folder / SOCKET)) > _LONGEST_SOCKET_PATH:
        return False
    # A comma separates hosts, and has no escape. A name that is not UTF-8 is not printable.
    name = str(folder)
    return "," not in name and name.isprintable()
