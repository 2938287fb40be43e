"""A filter on metadata, in the form that an `@auth.on` handler returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from psycopg.types.json import Jsonb

from treadle.state.values import to_json


@dataclass(frozen=True)
class MetadataFilter:
    """Conditions that must all hold. With none, it is false and lets everything through."""

    equals: dict[str, Any] = field(default_factory=dict)
    contains: dict[str, list[Any]] = field(default_factory=dict)
    """The members that the list at each key must have."""

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Read `{key: value}`, `{key: {"$eq": value}}` and `{key: {"$contains": one or a list}}`.

        Any other operator is a ValueError, since leaving it out would let more through.
        """
        equals = {}
        contains = {}
        for key, condition in to_json(dict(given)).items():
            if key.startswith("$"):
                raise ValueError(f"A filter cannot use {key}. Its keys are those of the metadata.")
            if not (isinstance(condition, dict) and any(name.startswith("$") for name in condition)):
                condition = {"$eq": condition}
            for operator, operand in condition.items():
                if operator == "$eq":
                    equals[key] = operand
                elif operator == "$contains" and isinstance(operand, list):
                    contains[key] = operand
                elif operator == "$contains":
                    contains[key] = [operand]
                else:
                    raise ValueError(f"A filter cannot use {operator}. It can use $eq and $contains.")
        return cls(equals, contains)

    def __bool__(self) -> bool:
        return bool(self.equals or self.contains)

    def matches(self, metadata: Mapping[str, Any]) -> bool:
        for key, wanted in self.equals.items():
            if key not in metadata or not _is_same(metadata[key], wanted):
                return False
        for key, members in self.contains.items():
            listed = metadata.get(key)
            if not isinstance(listed, list):
                return False
            if not all(any(_is_same(each, member) for each in listed) for member in members):
                return False
        return True

    def to_sql(self, metadata: str) -> tuple[str, list[Any]]:
        """Return the same test as a condition on that jsonb expression, and its parameters."""
        conditions = ["true"]
        params: list[Any] = []
        for key, wanted in self.equals.items():
            conditions.append(f"({metadata})->%s::text = %s")
            params += [key, Jsonb(wanted)]
        for key, members in self.contains.items():
            conditions.append(
                f"CASE WHEN jsonb_typeof(({metadata})->%s::text) = 'array' THEN NOT EXISTS ("
                f"SELECT jsonb_array_elements(%s) EXCEPT SELECT jsonb_array_elements(({metadata})->%s::text)) END"
            )
            params += [key, Jsonb(members), key]
        return " AND ".join(conditions), params


EVERYTHING = MetadataFilter()


def _is_same(one: Any, other: Any) -> bool:
    """Compare as JSON does, in which true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)
