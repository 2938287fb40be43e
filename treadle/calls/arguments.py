"""A call's validated arguments: what a person is shown, what the audit keeps, and what the tool gets."""

import contextlib
import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from langchain_core.tools import ToolException
from pydantic import PydanticUserError

from treadle.calls import values
from treadle.calls.signature import InvalidArgumentsError, ParsedArguments, Signature
from treadle.state.removed import REMOVED_ARGS

_DIFFERENT: Any = object()
"""What `_common` gives for two values that differ."""


class ArgumentsChangedError(ToolException):
    """The tool's schema no longer reads the arguments as it did when they were shown."""


@dataclass(frozen=True)
class Arguments:
    """Arguments that have passed a tool's schema."""

    signature: Signature
    given: dict[str, Any]
    """As the caller gave them."""
    injected: dict[str, Any]
    parsed: ParsedArguments

    @property
    def values(self) -> dict[str, Any]:
        """As the tool's `approval` and `preview` functions get them."""
        return self.parsed.named or dict(self.given)

    @cached_property
    def shown(self) -> dict[str, Any]:
        """As JSON, under the names that a caller uses, with the defaults filled in."""
        return self._as_json(with_secrets=False)

    def steady(self, *, with_secrets: bool = False) -> dict[str, Any]:
        """Return `shown`, less the defaults that can differ from call to call, such as a new id or today's date."""
        parsed_again = replace(self, parsed=self.signature.parse(self.given, self.injected))
        steady: dict[str, Any] = _common(self._as_json(with_secrets), parsed_again._as_json(with_secrets))
        for name, field in self.signature.model_fields.items():
            shown_name = self.signature.public_names[name]
            was_given = name in self.given or shown_name in self.given
            if field.default_factory and not was_given and steady.get(shown_name):
                del steady[shown_name]
        return steady

    def repeats(self, earlier: dict[str, Any]) -> bool:
        """Whether these are the arguments of an earlier call in the ledger. Any may be, once those are gone."""
        if earlier == REMOVED_ARGS:
            return True
        steady = self.steady()
        if _common(steady, earlier) == steady:
            return True
        # Their JSON may differ where their values do not, as with the decimals 5 and 5.00.
        try:
            earlier_values = self.signature.parse(earlier, self.injected).named
        except InvalidArgumentsError:
            return False
        names = self.signature.public_names
        compared = [name for name in self.parsed.named if names.get(name, name) in steady]
        return bool(compared) and all(earlier_values.get(name) == self.parsed.named[name] for name in compared)

    def _as_json(self, with_secrets: bool) -> dict[str, Any]:
        named = self.given
        if not self.parsed.positional:
            names = self.signature.public_names
            named = {names.get(name, name): value for name, value in self.parsed.named.items()}
        return dict(values.show(named, with_secrets=with_secrets))


def validate(signature: Signature, given: dict[str, Any], injected: dict[str, Any]) -> Arguments:
    """Return checked arguments, or raise InvalidArgumentsError."""
    arguments = Arguments(signature, given, injected, signature.parse(given, injected))
    if signature.policy.is_audited:
        # The schema would drop an unknown name, and a default would run in its place.
        signature.refuse_unnamed(given)
    return arguments


def restore(arguments: Arguments, shown: dict[str, Any]) -> Arguments:
    """Return the arguments exactly as they were once shown, or raise ArgumentsChangedError.

    A default may have come out differently since, from a `default_factory` or after a deploy.
    """
    if arguments.shown == shown:
        return arguments
    signature = arguments.signature
    named = {}
    try:
        for name, value in arguments.parsed.named.items():
            annotation = getattr(signature.model_fields.get(name), "annotation", None)
            named[name] = values.pin(value, shown[signature.public_names.get(name, name)], annotation)
        restored = replace(arguments, parsed=replace(arguments.parsed, named=named))
        if restored.shown == shown:
            return restored
    except (KeyError, ValueError, PydanticUserError):
        pass
    raise _changed(signature)


def check_reading(arguments: Arguments, shown: dict[str, Any]) -> None:
    """Raise ArgumentsChangedError if the schema has changed what the caller's own values mean since they were shown.

    Restoring them would get round a validator that a deploy has added, such as one that converts a unit.
    """
    given = values.show(arguments.given)

    def read(args: dict[str, Any]) -> Any:
        parsed = arguments.signature.parse(args, arguments.injected)
        return _within(replace(arguments, parsed=parsed).shown, given)

    before = _within(shown, given)
    now = _within(arguments.shown, given)
    if now == before or now != read(arguments.given):
        return  # It is the same, or is never the same twice.
    with contextlib.suppress(InvalidArgumentsError):
        if read(shown) == before:
            return  # A word such as "tomorrow" has moved on, but the date that was shown still means the same.
    raise _changed(arguments.signature)


def digest(value: Any) -> str:
    """Return a digest of a value, secrets included, that ignores the order of keys."""
    text = json.dumps(values.show(value, with_secrets=True), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _changed(signature: Signature) -> ArgumentsChangedError:
    return ArgumentsChangedError(f"Not run: {signature.tool.name} no longer takes the same arguments.")


def _within(shown: Any, given: Any) -> Any:
    """Return the parts of `shown` that came from `given`, and so not from a default."""
    if isinstance(shown, dict) and isinstance(given, dict):
        return {key: _within(value, given[key]) for key, value in shown.items() if key in given}
    if isinstance(shown, list) and isinstance(given, list) and len(shown) == len(given):
        return [_within(one, other) for one, other in zip(shown, given, strict=True)]
    return shown


def _common(first: Any, second: Any) -> Any:
    """Return the parts of `first` that `second` has too."""
    if isinstance(first, dict) and isinstance(second, dict):
        parts = {key: _common(value, second[key]) for key, value in first.items() if key in second}
        return {key: part for key, part in parts.items() if part is not _DIFFERENT}
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        items = [_common(one, other) for one, other in zip(first, second, strict=True)]
        return [item for item in items if item is not _DIFFERENT]
    if first == second:
        return first
    return _DIFFERENT
