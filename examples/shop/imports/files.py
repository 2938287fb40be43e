"""Opening a file to import, and saying what is wrong with one."""

from collections.abc import Sequence
from pathlib import Path

_PROBLEMS_SHOWN = 20


class BadFileError(Exception):
    """Each problem names its place, the value and the fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems: Sequence[str] = problems

    def __str__(self) -> str:
        more = len(self.problems) - _PROBLEMS_SHOWN
        return "\n".join([*self.problems[:_PROBLEMS_SHOWN], *([f"There are {more} more."] if more > 0 else [])])


def read_text(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding)
    except (UnicodeError, LookupError) as error:
        raise BadFileError(
            f"The file cannot be read as {encoding}: {error}. Save it as UTF-8, or name its encoding, "
            "as in --encoding gb18030."
        ) from None
