"""The OS account that the server runs under."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from treadle.errors import DatabaseError


@dataclass(frozen=True)
class Account:
    uid: int
    gid: int
    launcher: tuple[str, ...] = ()
    """Goes in front of a command to run it under this account."""

    def take(self, folder: Path) -> None:
        """Make a folder this account's alone, as PostgreSQL demands. A copied one often is not."""
        folder.chmod(0o700)
        if folder.stat().st_uid != self.uid:
            # The folder itself goes last, so that an interrupted pass is repeated.
            for path in (*folder.rglob("*"), folder):
                os.chown(path, self.uid, self.gid, follow_symlinks=False)


def server_account() -> Account:
    """The caller's own account, or `nobody` for root, as whom PostgreSQL refuses to run.

    Root's folders are closed to `nobody`, and must stay so. The server alone gets through, by keeping
    one capability that other processes of that account lack.
    """
    if os.geteuid() != 0:
        return Account(os.geteuid(), os.getegid())

    import pwd  # Not on Windows, where this module must still import.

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
    return Account(nobody.pw_uid, nobody.pw_gid, launcher)


def caller_name() -> str:
    """The caller's account, by the name that the server's peer authentication will see."""
    import pwd

    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise DatabaseError(
            f"PostgreSQL needs a named account, and user id {os.geteuid()} has none. "
            "Add it to /etc/passwd, or set TREADLE_DATABASE_URL."
        ) from None
