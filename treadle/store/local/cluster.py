"""Creating and starting the private server's data folder with `initdb` and `pg_ctl`, under the right OS account."""

import logging
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from treadle.errors import DatabaseError
from treadle.store.local.address import PORT, SOCKET, SUPERUSER
from treadle.store.local.programs import OLDEST, find_programs, find_programs_with_pgvector

logger = logging.getLogger("treadle.store")

START_SECONDS = 120

# Once the data has run with pgvector it may need it, even for a process that has no embedding model.
_PGVECTOR_MARK = "treadle_uses_pgvector"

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

# Without a UTF-8 character type, lower() and text search handle only ASCII.
_CHARACTER_TYPE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"


@dataclass(frozen=True)
class ServerAccount:
    """The OS account that the server runs under."""

    uid: int
    gid: int
    launcher: tuple[str, ...] = ()
    """The words that go in front of a command, to run it under this account."""

    def take_ownership(self, folder: Path) -> None:
        """Make a folder private to this account, as PostgreSQL demands. A copied folder often is not."""
        folder.chmod(0o700)
        if folder.stat().st_uid != self.uid:
            # The folder itself goes last, so that an interrupted pass is repeated.
            for path in (*folder.rglob("*"), folder):
                os.chown(path, self.uid, self.gid, follow_symlinks=False)


def _server_account() -> ServerAccount:
    """Return the caller's own account, or `nobody` if the caller is root, as whom PostgreSQL refuses to run.

    Root's folders are closed to `nobody`, and must stay so. Only the server can enter them, because it keeps
    one capability that the other processes of that account lack.
    """
    if os.geteuid() != 0:
        return ServerAccount(os.geteuid(), os.getegid())

    import pwd  # Windows has no pwd, and this module must still import there.

    remedy = "run Treadle as an ordinary user, or set TREADLE_DATABASE_URL."
    if sys.platform != "linux":
        raise DatabaseError(f"Root can start the private PostgreSQL on Linux only: {remedy}")
    setpriv = shutil.which("setpriv") or shutil.which("setpriv", path=os.defpath)
    if setpriv is None:
        raise DatabaseError(f"Root needs `setpriv` to start PostgreSQL. Install util-linux, {remedy}")
    try:
        nobody = pwd.getpwnam("nobody")
    except KeyError:
        raise DatabaseError(f"Root runs PostgreSQL as `nobody`. Create that account, {remedy}") from None
    launcher = (
        setpriv,
        f"--reuid={nobody.pw_uid}",
        f"--regid={nobody.pw_gid}",
        "--clear-groups",
        "--no-new-privs",
        # CAP_DAC_READ_SEARCH would be narrower, but Docker withholds it.
        "--inh-caps=-all,+dac_override",
        "--ambient-caps=+dac_override",
        # PostgreSQL checks its own programs with access(2), which otherwise ignores capabilities.
        "--securebits=+no_setuid_fixup",
    )
    return ServerAccount(nobody.pw_uid, nobody.pw_gid, launcher)


def _caller_name() -> str:
    """Return the name of the caller's account, as the server's peer authentication will see it."""
    import pwd

    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise DatabaseError(
            f"PostgreSQL needs a named account, and user id {os.geteuid()} has none. "
            "Add it to /etc/passwd, or set TREADLE_DATABASE_URL."
        ) from None


class Cluster:
    """The server's data folder and its log."""

    def __init__(self, folder: Path, downloads: Path) -> None:
        self._folder = folder
        self._downloads = downloads
        self.data = folder / "data"
        self.log = folder / "server.log"

    def version(self) -> int | None:
        """Return the major version that wrote the data, or None if there is no data."""
        if not self.data.exists() or not any(self.data.iterdir()):
            return None
        try:
            return int((self.data / "PG_VERSION").read_text().partition(".")[0])
        except (FileNotFoundError, ValueError):
            raise DatabaseError(
                f"{self.data} has no readable PG_VERSION, so it was left untouched. "
                "Restore it from a backup, or move it aside to start with an empty database."
            ) from None

    def launch(self, option: str, lock_fd: int, *, with_pgvector: bool = False) -> None:
        """Start a server with an extra command-line option, and create its data first if there is none.

        `lock_fd` is the descriptor of the server lock, which the caller holds. Every process inherits it.
        """
        version = self.version()
        pgvector_programs = self._find_pgvector(version, is_wanted=with_pgvector)
        programs = pgvector_programs or find_programs(self._downloads, version)
        if programs is None:
            raise DatabaseError(self._explain_missing_version(version or 0))
        if self.log.exists():
            self.log.replace(self.log.with_suffix(".old.log"))
        if version is None:
            self._create(programs, lock_fd)
        if pgvector_programs:
            (self.data / _PGVECTOR_MARK).touch()
        self._admit_caller_only()
        _server_account().take_ownership(self.data)
        # The server lock proves that no process is left. PostgreSQL would trust the stale pids in these files.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        (self._folder / f"{SOCKET}.lock").unlink(missing_ok=True)
        arguments = ["start", "--silent", f"--timeout={START_SECONDS}", f"--options={option}"]
        self._run(programs / "pg_ctl", arguments, self.data, lock_fd)

    def _find_pgvector(self, version: int | None, *, is_wanted: bool) -> Path | None:
        """Return programs that have pgvector, if it is wanted or needed. If it is only wanted, they may be lacking."""
        if (self.data / _PGVECTOR_MARK).exists():
            return find_programs_with_pgvector(self._downloads, version)
        if not is_wanted or (version or OLDEST) < OLDEST:
            return None
        try:
            return find_programs_with_pgvector(self._downloads, version)
        except DatabaseError as error:
            logger.warning("%s Until then, search goes by words.", error)
            return None

    def _create(self, programs: Path, lock_fd: int) -> None:
        # The data is built in another folder and renamed, so that a crash leaves nothing that looks complete.
        draft = self._folder / "data.new"
        shutil.rmtree(draft, ignore_errors=True)
        arguments = [f"--username={SUPERUSER}", "--auth=reject", "--encoding=UTF8", "--locale=C"]
        arguments += [f"--lc-ctype={_CHARACTER_TYPE}", "--no-instructions"]
        self._run(programs / "initdb", arguments, draft, lock_fd)
        with (draft / "postgresql.conf").open("a") as settings:
            settings.write(_SETTINGS)
            settings.flush()
            os.fsync(settings.fileno())
        draft.replace(self.data)

    def _admit_caller_only(self) -> None:
        """Let only the caller's account log in, as a second barrier behind the folder's mode.

        The files are written at each start, since the data can pass to another user.
        """
        (self.data / "pg_hba.conf").write_text("local all all peer map=owner\n")
        (self.data / "pg_ident.conf").write_text(f'owner "{_caller_name()}" {SUPERUSER}\n', "utf-8")

    def _run(self, program: Path, arguments: list[str], data: Path, lock_fd: int) -> None:
        # The server sees neither the caller's PG* variables nor its secrets.
        environment = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        # The data's path goes in the environment, since as an argument it would reach a shell unescaped.
        environment |= {"PGDATA": str(data), "LC_ALL": "C", "TZ": "UTC"}
        with self.log.open("ab") as log:
            start = log.tell()
            result = subprocess.run(
                [*_server_account().launcher, program, *arguments],
                cwd=self._folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock_fd],
                start_new_session=True,
            )
        if result.returncode != 0:
            output = self.log.read_bytes()[start:].decode(errors="replace")
            last_lines = output.strip().splitlines()[-8:]
            cause = "\n".join(last_lines) or f"It ended with status {result.returncode}."
            remedy = "Fix that and try again"
            if cause.startswith("setpriv"):
                remedy = "Grant root CAP_SETUID, SETGID, SETPCAP and DAC_OVERRIDE, run as an ordinary user"
            raise DatabaseError(
                f"The private PostgreSQL did not start, as {program.name} failed:\n{cause}\n"
                f"{remedy}, or set TREADLE_DATABASE_URL. The log is {self.log}."
            )

    def _explain_missing_version(self, version: int) -> str:
        if version < OLDEST:
            problem = "is too old"
            remedy = f"upgrade it to {OLDEST} or later with pg_upgrade or pg_dump"
        else:
            problem = "is not installed"
            remedy = f"install PostgreSQL {version} and put its bin folder on PATH"
        return (
            f"The data in {self.data} is from PostgreSQL {version}, which {problem}. It was left untouched. "
            f"To keep it, {remedy}. To start with an empty database, move that folder aside."
        )
