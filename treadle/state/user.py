"""The caller, in the form in which code that was written for LangGraph's Agent Server expects them."""

from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Self

from treadle.state.context import Context


class AuthUser(Mapping[str, Any]):
    """The SDK's `BaseUser`. Each field is both a key and an attribute."""

    def __init__(self, fields: Mapping[str, Any]) -> None:
        defaults = {"display_name": fields["identity"], "is_authenticated": True, "permissions": []}
        self._fields = defaults | dict(fields)

    @classmethod
    def of(cls, caller: Context, other_fields: Mapping[str, Any] | None = None) -> Self:
        """Describe a caller. No other field can change who they are, or what they may do."""
        return cls({**(other_fields or {}), "identity": caller.user_id, "permissions": sorted(caller.permissions)})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"The user has no field {name!r}.")
        return self._fields[name]

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return f"User({self.identity!r})"  # The other fields may be secrets.


requesting_user: ContextVar[AuthUser | None] = ContextVar("treadle_requesting_user", default=None)
"""Set during an HTTP request, to what `@auth.authenticate` returned."""


def fields_in_request(caller: Context) -> dict[str, Any] | None:
    """Return the caller's fields, if the request that is being served is theirs. Outside a run, nothing stores them."""
    user = requesting_user.get()
    if user is None or user.identity != caller.user_id:
        return None
    return dict(user)
