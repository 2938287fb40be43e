"""A call's validated arguments: what a person is shown, what the audit keeps, and what the tool gets."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.tools import ToolException
from pydantic import RootModel

from treadle.calls.signature import InvalidArgumentsError, ParsedArguments, Signature, fields_of, public_name
from treadle.state.values import to_json

_DIFFERENT: Any = object()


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
        if self.parsed.positional:
            return dict(to_json(self.given))
        names = self.signature.public_names
        return dict(to_json({names.get(name, name): _as_input(value) for name, value in self.parsed.named.items()}))

    @cached_property
    def identity(self) -> dict[str, Any]:
        """`shown`, less the defaults that can differ from call to call, such as a new id or today's date."""
        parsed_again = Arguments(
            self.signature, self.given, self.injected, self.signature.parse(self.given, self.injected)
        )
        steady: dict[str, Any] = _common(self.shown, parsed_again.shown)
        for name, field in self.signature.model_fields.items():
            shown_name = self.signature.public_names[name]
            was_given = name in self.given or shown_name in self.given
            if field.default_factory and not was_given and steady.get(shown_name):
                del steady[shown_name]
        return steady

    @property
    def fingerprint(self) -> str:
        """A digest that is the same for the same call, however its arguments are spelt."""
        return digest(self.identity)

    def repeats(self, earlier: dict[str, Any]) -> bool:
        """Whether these are the arguments of an earlier call, as the ledger has them."""
        if _common(self.identity, earlier) == self.identity:
            return True
        # Their JSON may differ where their values do not, as with the decimals 5 and 5.00.
        try:
            earlier_values = self.signature.parse(earlier, self.injected).named
        except InvalidArgumentsError:
            return False
        names = self.signature.public_names
        compared = [name for name in self.parsed.named if names.get(name, name) in self.identity]
        return bool(compared) and all(earlier_values.get(name) == self.parsed.named[name] for name in compared)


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
    differing = {name: value for name, value in shown.items() if arguments.shown.get(name, _DIFFERENT) != value}
    try:
        restored = validate(arguments.signature, arguments.given | differing, arguments.injected)
        if restored.shown == shown:
            return restored
    except InvalidArgumentsError:
        pass
    raise ArgumentsChangedError(f"Not run: {arguments.signature.tool.name} no longer takes the same arguments.")


def digest(args: dict[str, Any]) -> str:
    """Return a digest of arguments that ignores their order."""
    return hashlib.sha256(json.dumps(to_json(args), sort_keys=True).encode()).hexdigest()


def _as_input(value: Any) -> Any:
    """Return a validated value in the shape that its schema takes, and the same in every process."""
    fields = fields_of(type(value))
    if isinstance(value, RootModel):
        return _as_input(value.root)
    if fields:
        # A model's own serializer may rename, hide or add fields, and so would not show what the tool gets.
        names = {name: public_name(name, field) for name, field in fields.items()}
        return {names.get(name, name): _as_input(item) for name, item in value}
    if isinstance(value, dict):
        return {key: _as_input(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_input(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((to_json(_as_input(item)) for item in value), key=json.dumps)
    return value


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
