"""The context of a run, which says who the caller is."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from zoneinfo import ZoneInfo

from treadle.errors import InvalidInputError
from treadle.state.values import check_id

SHARED = "@shared"


@dataclass
class Context:
    """The caller of a run. The application supplies it; the model can neither see nor change it.

    To give tools more, subclass it with `@dataclass` and pass the class as `context_schema`.
    """

    user_id: str
    _: KW_ONLY
    permissions: Collection[str] = frozenset()
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        check_id("user id", self.user_id)
        if self.user_id == SHARED:
            raise InvalidInputError(f"{SHARED!r} names the shared store, and cannot be a user id.")
        if isinstance(self.permissions, str):
            raise InvalidInputError(f"Permissions are a collection: write {{{self.permissions!r}}}.")
        self.permissions = frozenset(self.permissions)
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, TypeError, OSError):
            raise InvalidInputError(
                f"{self.timezone!r} is not a time zone. Use an IANA name, such as 'Asia/Shanghai'."
            ) from None


def is_caller_schema(schema: object) -> bool:
    """Whether a graph's or a tool's context is `Context`, or a subclass of it."""
    return isinstance(schema, type) and issubclass(schema, Context)
