"""Schemas as other languages write them."""

import pytest
from jsonschema import SchemaError
from pydantic import ValidationError

from treadle.calls import json_schema

LETTERS = r"^\p{L}+$"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"properties": {"a": {"pattern": LETTERS}}}, {"a": "张é"}, {"a": "1"}),
        ({"properties": {"a": {"pattern": r"^(?<year>\d{4})\p{Script=Han}$"}}}, {"a": "2026年"}, {"a": "2026y"}),
        ({"properties": {"a": {"format": "regex"}}}, {"a": LETTERS}, {"a": "("}),
        ({"propertyNames": {"pattern": LETTERS}}, {"名": 1}, {"1": 1}),
        ({"patternProperties": {LETTERS: {"type": "integer"}}}, {"名": 1, "1": ""}, {"名": ""}),
        ({"patternProperties": {LETTERS: {}}, "additionalProperties": False}, {"名": 1}, {"1": 1}),
        ({"patternProperties": {LETTERS: {}}, "unevaluatedProperties": False}, {"名": 1}, {"1": 1}),
        (
            {"$schema": DRAFT_7, "properties": {"a": {"pattern": LETTERS}, "child": {"$ref": "#"}}},
            {"child": {"a": "名"}},
            {"child": {"a": "1"}},
        ),
    ],
)
def test_a_javascript_pattern_is_checked_wherever_it_stands(schema, good, bad):
    assert json_schema.without_invalid_rules(schema) == (schema, [])
    assert json_schema.validate(schema, good) == good
    assert json_schema.unnamed_arguments(schema, good) == []
    with pytest.raises(ValidationError):
        json_schema.validate(schema, bad)


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ({"type": "string", "pattern": "("}, {"type": "string"}),
        ({"type": "string", "required": True}, {"type": "string"}),
        ({"minimum": 0, "exclusiveMinimum": True, "type": "int"}, {"minimum": 0}),
        ({"type": "array", "items": [{"type": "string"}]}, {"type": "array"}),
        ({"anyOf": [{"pattern": "("}, {"type": "null"}]}, {"anyOf": [{}, {"type": "null"}]}),
        ("string", {}),
    ],
)
def test_only_what_is_invalid_is_left_out(rule, kept):
    schema = {"properties": {"a": rule}, "required": ["a"]}

    valid, dropped = json_schema.without_invalid_rules(schema)

    assert valid == {"properties": {"a": kept}, "required": ["a"]}
    assert dropped and all(path.startswith("$.properties.a") for path in dropped)
    with pytest.raises(SchemaError):
        json_schema.check_schema(schema)
