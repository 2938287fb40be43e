"""Comparing a call's arguments with recorded ones, as the tool's schema reads both."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from treadle.calls import arguments as validating
from treadle.calls import values
from treadle.calls.arguments import Arguments

_ABSENT: Any = object()


@dataclass(frozen=True)
class Change:
    """One argument that differs. A nested one has a name such as `address.city`, and a missing one is None."""

    argument: str
    recorded: Any
    now: Any


@dataclass(frozen=True)
class CallArguments:
    """The arguments of a call that the agent has made."""

    given: dict[str, Any]
    validated: Arguments | None = None
    """None if a middleware asked about the call, and it never reached its tool."""

    @property
    def shown(self) -> dict[str, Any]:
        if self.validated:
            return self.validated.shown
        return dict(values.show(self.given))

    def changes_from(self, recorded: dict[str, Any], ignored: Collection[str] = ()) -> list[Change]:
        """Return how these differ from recorded arguments, once the defaults of both are filled in."""
        for name in ignored:
            # A case may leave out an argument that it ignores, although the schema needs it.
            recorded = _with_value_of(self.given, recorded, name.split("."))
        before = self._validate(recorded)
        if before is None or self.validated is None:
            changes = list(_compare(recorded, values.show(self.given)))
        else:
            changes = _compare_validated(before, self.validated)
        return [change for change in changes if not any(_is_within(change.argument, name) for name in ignored)]

    def include(self, wanted: dict[str, Any]) -> bool:
        """Whether these have at least the wanted arguments, which may be a part of a nested one."""
        # A schema may drop a misspelt name, and the rest would then fit any call.
        has_names = _has_names(_overlaid(self.shown, self.given), wanted)
        return has_names and not self.changes_from(_overlaid(self.given, wanted))

    def knows(self, name: str) -> bool:
        """Whether the tool could take an argument of this name."""
        if self.validated is None or name in self.given or name in self.shown:
            return True
        schema = self.validated.signature.args_schema
        return name in schema.get("properties", [name]) or bool(schema.get("additionalProperties"))

    def _validate(self, recorded: dict[str, Any]) -> Arguments | None:
        if self.validated is None:
            return None
        signature = self.validated.signature
        # A person writes the order 1042 without quotes, although the tool takes text.
        for spelling in (recorded, _numbers_as_text(recorded)):
            try:
                return validating.validate(signature, signature.without_injected(spelling), self.validated.injected)
            except Exception:
                continue  # A validator may raise anything at arguments that were recorded for an older schema.
        return None


def _compare_validated(before: Arguments, now: Arguments) -> list[Change]:
    """Leave out the defaults that differ at every call, and the values that differ only in spelling, as 5 and 5.00."""
    names = now.signature.public_names
    earlier = before.parsed.named
    equal = {names.get(name, name) for name, value in now.parsed.named.items() if earlier.get(name, _ABSENT) == value}
    changes = _compare(before.steady(with_secrets=True), now.steady(with_secrets=True))
    return [
        # These are read from `shown`, in which a secret is masked.
        Change(name, _look_up(before.shown, name), _look_up(now.shown, name))
        for name in (change.argument for change in changes)
        if not any(_is_within(name, whole) for whole in equal)
    ]


def _compare(recorded: dict[str, Any], now: dict[str, Any], prefix: str = "") -> Iterator[Change]:
    for name in recorded | now:
        before, after = recorded.get(name, _ABSENT), now.get(name, _ABSENT)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _compare(before, after, f"{prefix}{name}.")
        elif not _is_same(before, after):
            yield Change(f"{prefix}{name}", recorded.get(name), now.get(name))


def _is_same(recorded: Any, now: Any) -> bool:
    if isinstance(recorded, list) and isinstance(now, list):
        return len(recorded) == len(now) and all(map(_is_same, recorded, now))
    if isinstance(recorded, dict) and isinstance(now, dict):
        return not any(_compare(recorded, now))
    if isinstance(now, str):
        return bool(_numbers_as_text(recorded) == now)
    if isinstance(recorded, str) and type(now) in (int, float):
        try:
            return Decimal(recorded) == Decimal(str(now))
        except InvalidOperation:
            return False
    return bool(recorded == now) and isinstance(recorded, bool) == isinstance(now, bool)


def _numbers_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _numbers_as_text(part) for name, part in value.items()}
    if isinstance(value, list):
        return [_numbers_as_text(part) for part in value]
    if type(value) in (int, float):
        return json.dumps(value)
    return value


def _with_value_of(given: Any, recorded: Any, path: list[str]) -> Any:
    """Return the recorded arguments, with what was given in place of what they have at this path."""
    name, *rest = path
    if not (isinstance(given, dict) and isinstance(recorded, dict) and name in given):
        return recorded
    if rest:
        return recorded | {name: _with_value_of(given[name], recorded.get(name, {}), rest)}
    return recorded | {name: given[name]}


def _overlaid(given: Any, wanted: Any) -> Any:
    if isinstance(given, dict) and isinstance(wanted, dict):
        return given | {name: _overlaid(given.get(name), part) for name, part in wanted.items()}
    return wanted


def _has_names(args: Any, wanted: Any) -> bool:
    if not isinstance(wanted, dict):
        return True
    return isinstance(args, dict) and all(name in args and _has_names(args[name], wanted[name]) for name in wanted)


def _look_up(args: dict[str, Any], name: str) -> Any:
    for key, value in args.items():
        if name == key or (_is_within(name, key) and not isinstance(value, dict)):
            return value
        if _is_within(name, key):
            return _look_up(value, name[len(key) + 1 :])
    return None


def _is_within(name: str, whole: str) -> bool:
    return name == whole or name.startswith(f"{whole}.")
