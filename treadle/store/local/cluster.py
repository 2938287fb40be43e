"""The server's files, and the two programs that act on them: `initdb` and `pg_ctl`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from treadle.errors import DatabaseError
from treadle.store.local.account import caller_name, server_account
from treadle.store.local.address import PORT, SOCKET, SUPERUSER
from treadle.store.local.programs import OLDEST, find_programs

START_SECONDS = 120

_SETTINGS = f"""
# Set by Treadle.
listen_addresses = ''
port = {PORT}
unix_socket_directories = '..'  # Relative to the data, so that no path is too long or needs quoting.
unix_socket_permissions = 0700
dynamic_shared_memory_type = mmap  # In the data folder, out of reach of the account's other processes.
log_checkpoints = off
search_path = public  # By default the role's own name comes first, and that is Treadle's schema.
"""

# Without a UTF-8 character type, lower() and text search know ASCII only.
_CHARACTER_TYPE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"


class Cluster:
    def __init__(self, folder: Path, downloads: Path) -> None:
        self._folder = folder
        self._downloads = downloads
        self.data = folder / "data"
        self.log = folder / "server.log"

    def version(self) -> int | None:
        """The major version that wrote the data, or None if there is no data."""
        if not self.data.exists() or not any(self.data.iterdir()):
            return None
        try:
            return int((self.data / "PG_VERSION").read_text().partition(".")[0])
        except (FileNotFoundError, ValueError):
            raise DatabaseError(
                f"{self.data} has no readable PG_VERSION, so it was left untouched. "
                "Restore it from a backup, or move it aside to start with an empty database."
            ) from None

    def launch(self, option: str, claim: int) -> None:
        """Start a server, creating its data if need be. Every process inherits the descriptor `claim`."""
        version = self.version()
        programs = find_programs(self._downloads, version)
        if programs is None:
            raise DatabaseError(self._other_version(version or 0))
        if self.log.exists():
            self.log.replace(self.log.with_suffix(".old.log"))
        if version is None:
            self._create(programs, claim)
        self._admit_caller_only()
        server_account().take(self.data)
        # The claim proves that no process is left. PostgreSQL would trust the pids in these instead.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        (self._folder / f"{SOCKET}.lock").unlink(missing_ok=True)
        arguments = ["start", "--silent", f"--timeout={START_SECONDS}", f"--options={option}"]
        self._run(programs / "pg_ctl", arguments, self.data, claim)

    def _create(self, programs: Path, claim: int) -> None:
        # Built aside and renamed, so that a crash leaves nothing that passes for data.
        draft = self._folder / "data.new"
        shutil.rmtree(draft, ignore_errors=True)
        arguments = [f"--username={SUPERUSER}", "--auth=reject", "--encoding=UTF8", "--locale=C"]
        arguments += [f"--lc-ctype={_CHARACTER_TYPE}", "--no-instructions"]
        self._run(programs / "initdb", arguments, draft, claim)
        with (draft / "postgresql.conf").open("a") as settings:
            settings.write(_SETTINGS)
            settings.flush()
            os.fsync(settings.fileno())
        draft.replace(self.data)

    def _admit_caller_only(self) -> None:
        """A second barrier behind the folder's mode. Written at each start, as data can change hands."""
        (self.data / "pg_hba.conf").write_text("local all all peer map=owner\n")
        (self.data / "pg_ident.conf").write_text(f'owner "{caller_name()}" {SUPERUSER}\n', "utf-8")

    def _run(self, program: Path, arguments: list[str], data: Path, claim: int) -> None:
        # The server sees neither the caller's PG* variables nor its secrets.
        environment = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        # As an argument, the path would reach a shell unescaped.
        environment |= {"PGDATA": str(data), "LC_ALL": "C", "TZ": "UTC"}
        with self.log.open("ab") as log:
            start = log.tell()
            result = subprocess.run(
                [*server_account().launcher, program, *arguments],
                cwd=self._folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[claim],
                start_new_session=True,
            )
        if result.returncode != 0:
            said = self.log.read_bytes()[start:].decode(errors="replace").strip().splitlines()[-8:]
            cause = "\n".join(said) or f"It ended with status {result.returncode}."
            remedy = "Fix that and try again"
            if cause.startswith("setpriv"):
                remedy = "Grant root CAP_SETUID, SETGID, SETPCAP and DAC_OVERRIDE, run as an ordinary user"
            raise DatabaseError(
                f"The private PostgreSQL did not start, as {program.name} failed:\n{cause}\n"
                f"{remedy}, or set TREADLE_DATABASE_URL. The log is {self.log}."
            )

    def _other_version(self, version: int) -> str:
        problem, remedy = "is not installed", f"install PostgreSQL {version} and put its bin folder on PATH"
        if version < OLDEST:
            problem, remedy = "is too old", f"upgrade it to {OLDEST} or later with pg_upgrade or pg_dump"
        return (
            f"The data in {self.data} is from PostgreSQL {version}, which {problem}. It was left untouched. "
            f"To keep it, {remedy}. To start with an empty database, move that folder aside."
        )
