"""How a client reaches the server: a Unix socket in its private folder."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlencode

from treadle.errors import DatabaseError

SUPERUSER = "treadle"
PORT = 5432
"""Only part of the socket's name: no TCP port is opened."""
SOCKET = f".s.PGSQL.{PORT}"

_LONGEST_SOCKET_PATH = 103  # macOS; Linux allows 107.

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


class Address:
    """The socket's folder, or a short link to it where libpq cannot use its path."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._link = None
        if not _suits_libpq(folder):
            digest = hashlib.sha256(bytes(folder)).hexdigest()[:16]
            # Not TMPDIR, which may be just as long, and differs between processes.
            self._link = Path("/tmp", f"treadle-{os.geteuid()}-{digest}")

    @property
    def url(self) -> str:
        parameters = {"host": str(self._link or self._folder), "port": str(PORT)}
        parameters.update(override for name, override in _OVERRIDES.items() if name in os.environ)
        return f"postgresql://{SUPERUSER}@/postgres?{urlencode(parameters, safe='/', quote_via=quote)}"

    def publish(self) -> None:
        """Make the link, if one is needed."""
        if self._link is None:
            return
        with suppress(FileExistsError):
            self._link.symlink_to(self._folder)
        if not self._is_ours(self._link):
            raise DatabaseError(
                f"The private PostgreSQL needs the name {self._link} for its socket, and something else "
                "has it. Remove that, or set TREADLE_HOME to a short path without commas."
            )

    def withdraw(self) -> None:
        if self._link and self._is_ours(self._link):
            self._link.unlink()

    def accepts(self) -> bool:
        """Whether a server is there, and is neither recovering nor shutting down."""
        from psycopg import pq  # Slow to import, and a constructor should be cheap.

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
    # A comma separates hosts, and has no escape. A name that is not UTF-8 is not printable.
    name = str(folder)
    return len(bytes(folder / SOCKET)) <= _LONGEST_SOCKET_PATH and "," not in name and name.isprintable()
