"""Walking validated arguments, which may hold models, dataclasses and containers at any depth."""

import copy
import dataclasses
import json
from collections.abc import Iterator
from typing import Any

import pydantic
from pydantic import BaseModel, RootModel, TypeAdapter, v1

from treadle.state.values import to_json

_MAX_DEPTH = 32
_SECRETS = (pydantic.SecretStr, pydantic.SecretBytes, pydantic.Secret, v1.SecretStr, v1.SecretBytes)


@dataclasses.dataclass(frozen=True)
class _Part:
    """One field of a model or a dataclass, or one item of a container."""

    key: Any
    """What it is read and set by."""
    name: Any
    """What a caller and a person know it by."""
    value: Any
    annotation: Any = None


def fields_of(model: object) -> dict[str, Any]:
    """Return the fields of a pydantic model class of either major version. Anything else has none."""
    if isinstance(model, type) and issubclass(model, BaseModel):
        return dict(model.model_fields)
    if isinstance(model, type) and issubclass(model, v1.BaseModel):
        return dict(model.__fields__)
    return {}


def spellings(name: str, field: Any) -> list[str]:
    """Return the names by which a caller may give a field, which are its aliases if it has any."""
    alias = getattr(field, "validation_alias", None) or field.alias
    choices = getattr(alias, "choices", [alias])
    return [choice for choice in choices if isinstance(choice, str)] or [name]


def show(value: Any, *, with_secrets: bool = False, _within: tuple[int, ...] = ()) -> Any:
    """Return a value as JSON, in the shape that its schema takes, and the same in every process.

    A model's own serializer is not used, since it may rename, hide or add fields.
    """
    if id(value) in _within or len(_within) > _MAX_DEPTH:
        return _by_type(value)

    def show_part(part: Any) -> Any:
        return show(part, with_secrets=with_secrets, _within=(*_within, id(value)))

    if isinstance(value, RootModel):
        return show_part(value.root)
    if isinstance(value, _SECRETS) and with_secrets:
        return show_part(value.get_secret_value())
    if isinstance(value, set | frozenset):
        return sorted(map(show_part, value), key=json.dumps)
    if isinstance(value, list | tuple):
        return [show_part(item) for item in value]
    parts = _parts(value)
    if parts is not None:
        return to_json({part.name: show_part(part.value) for part in parts})

    # An iterator, such as a file, must reach the tool unread. An object's default text holds its address.
    kind: Any = type(value)
    has_no_text = kind.__repr__ is object.__repr__ and kind.__str__ is object.__str__
    if isinstance(value, Iterator) or has_no_text:
        return _by_type(value)
    return to_json(value)


def pin(value: Any, shown: Any, annotation: Any = None) -> Any:
    """Return a copy of a value with the parts that differ from `shown` set to that.

    They are not validated as input, since a validator that converts a value would then do so twice.
    """
    if show(value) == shown:
        return value
    if isinstance(value, RootModel):
        shown = {"root": shown}
    parts = _parts(value)
    shown_parts = shown
    if isinstance(shown, list) and isinstance(value, list | tuple):
        shown_parts = to_json(dict(enumerate(shown)))
    if parts is not None and isinstance(shown_parts, dict):
        by_name = {_as_json_key(part.name): part for part in parts}
        if by_name.keys() == shown_parts.keys():
            pinned = {part.key: pin(part.value, shown_parts[name], part.annotation) for name, part in by_name.items()}
            return _with_parts(value, pinned)
    return TypeAdapter(annotation or type(value)).validate_json(json.dumps(shown))


def read_lazy_lists(value: Any, _depth: int = 0) -> Any:
    """Return a value with a list for each `Iterable`. Pydantic validates those only as they are read, and once."""
    if type(value).__name__ == "ValidatorIterator":
        return list(value)
    parts = _parts(value)
    if not parts or _depth > _MAX_DEPTH // 4:
        return value
    read = {part.key: read_lazy_lists(part.value, _depth + 1) for part in parts}
    if all(read[part.key] is part.value for part in parts):
        return value
    return _with_parts(value, read)


def _as_json_key(name: Any) -> str:
    [key] = to_json({name: None})
    return str(key)


def _by_type(value: Any) -> str:
    return f"<{type(value).__name__}>"


def _parts(value: Any) -> list[_Part] | None:
    """Return what a value is made of, or None if it is a single thing."""
    if isinstance(value, dict):
        return [_Part(key, key, item) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [_Part(index, index, item) for index, item in enumerate(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [_Part(field.name, field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    if not isinstance(value, BaseModel | v1.BaseModel):
        return None
    fields = fields_of(type(value))
    parts = []
    for name, item in value:
        if name in fields:
            parts.append(_Part(name, spellings(name, fields[name])[0], item, fields[name].annotation))
        else:
            parts.append(_Part(name, name, item))
    return parts


def _with_parts(value: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(value, dict):
        return parts
    if isinstance(value, list):
        return list(parts.values())
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(parts.values())
    changed = copy.copy(value)
    extras = getattr(changed, "__pydantic_extra__", None) or {}
    for name, item in parts.items():
        if name in extras:
            extras[name] = item
        else:
            object.__setattr__(changed, name, item)  # It may be frozen, or validate what is assigned.
    return changed
