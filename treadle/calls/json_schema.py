"""Checking arguments against a JSON Schema.

Patterns are read by `regex`, since schemas are written for JavaScript, whose `\\p{L}` and named groups `re` refuses.
"""

import copy
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import regex  # type: ignore[import-untyped]
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, exceptions, validators
from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError
from referencing import Registry
from referencing.jsonschema import DRAFT202012

Schema = dict[str, Any]
Path = tuple[str | int, ...]


def check_schema(schema: Schema) -> None:
    """Raise jsonschema's SchemaError unless this is a valid schema."""
    kind: Any = validators.validator_for(schema, Draft202012Validator)
    kind.check_schema(schema, format_checker=_format_checker(kind))


def without_invalid_rules(schema: Schema) -> tuple[Schema, list[str]]:
    """Return a valid copy of a schema, and the path of each part that had to be left out of it."""
    valid = copy.deepcopy(schema)
    dropped: list[str] = []
    while True:
        try:
            check_schema(valid)
        except SchemaError as error:
            if not error.absolute_path:
                raise
            _drop_rule(valid, list(error.absolute_path))
            dropped.append(error.json_path)
        else:
            return valid, dropped


def _drop_rule(schema: Schema, path: list[str | int]) -> None:
    *parents, last = path
    holder: Any = schema
    for step in parents:
        holder = holder[step]
    if parents[-1:] == ["properties"] and not isinstance(holder[last], dict):
        holder[last] = {}  # The argument is still there, and now takes any value.
    else:
        del holder[last]


def validate(schema: Schema, args: dict[str, Any]) -> dict[str, Any]:
    """Return a valid copy of the arguments, or raise pydantic's error, which `handle_validation_error` expects.

    A null that the schema gives as a default, and yet does not allow, is taken as omitted.
    """
    checked = copy.deepcopy(args)
    validator = _validator(schema)
    # This first pass only removes such nulls, so that no other rule of the second pass sees them.
    list(validator.iter_errors(checked))
    problems = [
        InitErrorDetails(
            type=PydanticCustomError("json_schema", "{why}", {"why": error.message}),
            loc=tuple(error.absolute_path),
            input=error.instance,
        )
        for error in validator.iter_errors(checked)
    ]
    if problems:
        raise ValidationError.from_exception_data("arguments", problems)
    return checked


def with_defaults(schema: Schema, args: dict[str, Any]) -> dict[str, Any]:
    """Return valid arguments with the schema's defaults added, except those that would make them invalid."""
    validator = _validator(schema)
    filled = dict(args)
    for name, rule in schema.get("properties", {}).items():
        if name in filled or not isinstance(rule, dict) or "default" not in rule:
            continue
        candidate = filled | {name: copy.deepcopy(rule["default"])}
        if validator.is_valid(candidate):
            filled = candidate
    return filled


def unnamed_arguments(schema: Schema, args: dict[str, Any]) -> list[tuple[Path, list[str]]]:
    """Return the path of each argument, at any depth, that the schema does not name, with the names that it has.

    An object takes any name if it lists no properties, or if it says explicitly that it takes more.
    """
    return list(_unnamed([schema], args, (), schema))


def is_recursive(schema: Schema) -> bool:
    """Return whether a part of the schema refers to itself, directly or through others."""

    def leads_back(reference: str, followed: frozenset[str]) -> bool:
        if reference in followed:
            return True
        if reference in finite:
            return False
        part = _resolve(schema, reference)
        if any(leads_back(inner, followed | {reference}) for inner in _references(part)):
            return True
        finite.add(reference)
        return False

    finite: set[str] = set()
    return leads_back("#", frozenset())


def with_root_spelt_out(schema: Schema) -> Schema:
    """Return the schema with an object at its top. Pydantic puts only a `$ref` there for a recursive model."""
    if "$ref" not in schema:
        return schema
    rest = {key: value for key, value in schema.items() if key != "$ref"}
    return {**_resolve(schema, schema["$ref"]), **rest}


def _resolve(root: Schema, reference: str) -> Any:
    return Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents


def _references(part: Any) -> Iterator[str]:
    """Yield the references within a part of a schema, leaving out those in definitions."""
    if isinstance(part, list):
        for item in part:
            yield from _references(item)
    elif isinstance(part, dict):
        for key, value in part.items():
            if key == "$ref" and str(value).startswith("#"):
                yield value
            elif key not in ("$defs", "definitions"):
                yield from _references(value)


def _validator(schema: Schema) -> Any:
    kind = validators.validator_for(schema, Draft202012Validator)
    extended = _reading_patterns(_omitting_null_defaults(kind))
    # On a $ref to a schema that names its dialect, jsonschema would go back to its own class.
    schema = {keyword: rule for keyword, rule in schema.items() if keyword != "$schema"}
    # The registry is empty, because a $ref must never make this process fetch an address.
    return extended(schema, registry=Registry(), format_checker=_format_checker(kind))


@cache
def _format_checker(kind: Any) -> FormatChecker:
    checker = FormatChecker(formats=())
    checker.checkers.update(kind.FORMAT_CHECKER.checkers)
    checker.checks("regex", raises=regex.error)(_is_pattern)
    return checker


def _is_pattern(value: object) -> bool:
    return not isinstance(value, str) or bool(regex.compile(value))


@cache
def _reading_patterns(kind: Any) -> Any:
    """Return a validator class that reads patterns with `regex`."""
    keywords: dict[str, Any] = {"pattern": _check_pattern, "patternProperties": _check_pattern_properties}
    for keyword in kind.VALIDATORS.keys() & {"additionalProperties", "unevaluatedProperties"}:
        keywords[keyword] = partial(_check_other_properties, kind.VALIDATORS[keyword])
    return validators.extend(kind, keywords)  # type: ignore[no-untyped-call]


def _check_pattern(validator: Any, pattern: str, instance: Any, schema: Schema) -> Iterator[Any]:
    if isinstance(instance, str) and not regex.search(pattern, instance):
        yield exceptions.ValidationError(f"{instance!r} does not match {pattern!r}")


def _check_pattern_properties(validator: Any, rules: Schema, instance: Any, schema: Schema) -> Iterator[Any]:
    if not isinstance(instance, dict):
        return
    for pattern, rule in rules.items():
        for name in filter(partial(regex.search, pattern), instance):
            yield from validator.descend(instance[name], rule, path=name, schema_path=pattern)


def _check_other_properties(check: Any, validator: Any, rule: Any, instance: Any, schema: Schema) -> Any:
    """Run jsonschema's own check, but give it the names that match a pattern in place of the patterns."""
    if isinstance(instance, dict) and "patternProperties" in schema:
        schema = dict(schema)
        patterns = schema.pop("patternProperties")
        matching = {name: True for name in instance if any(regex.search(pattern, name) for pattern in patterns)}
        schema["properties"] = matching | schema.get("properties", {})
    return check(validator, rule, instance, schema)


@cache
def _omitting_null_defaults(kind: Any) -> Any:
    """Return a validator class that removes, from what it checks, each null that only spells out a default."""
    check_properties = kind.VALIDATORS["properties"]

    def properties(validator: Any, rules: Schema, instance: Any, schema: Schema) -> Any:
        if isinstance(instance, dict):
            for name in [name for name, value in instance.items() if value is None]:
                rule = rules.get(name)
                defaults_to_null = isinstance(rule, dict) and rule.get("default", ...) is None
                if defaults_to_null and list(validator.descend(None, rule)):
                    del instance[name]
        return check_properties(validator, rules, instance, schema)

    return validators.extend(kind, {"properties": properties})  # type: ignore[no-untyped-call]


def _unnamed(schemas: list[Any], value: Any, path: Path, root: Schema) -> Iterator[tuple[Path, list[str]]]:
    alternatives = [each for schema in schemas for each in _alternatives(schema, root, set())]
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unnamed([_item_schema(each, index) for each in alternatives], item, (*path, index), root)
    if not isinstance(value, dict):
        return
    for name, item in value.items():
        rules = [rule for each in alternatives for rule in _property_schemas(each, name)]
        if rules:
            yield from _unnamed(rules, item, (*path, name), root)
        elif any("properties" in each for each in alternatives):
            names = [known for each in alternatives for known in each.get("properties", ())]
            yield (*path, name), list(dict.fromkeys(names))


def _alternatives(schema: Any, root: Schema, followed: set[str]) -> Iterator[Schema]:
    """Yield a schema, and each one that it refers to or combines."""
    if not isinstance(schema, dict):
        return
    yield schema
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference.startswith("#") and reference not in followed:
        yield from _alternatives(_resolve(root, reference), root, followed | {reference})
    for keyword in ("allOf", "anyOf", "oneOf"):
        for part in schema.get(keyword, ()):
            yield from _alternatives(part, root, followed)
    for part in (schema.get("then"), schema.get("else"), *schema.get("dependentSchemas", {}).values()):
        yield from _alternatives(part, root, followed)


def _item_schema(schema: Schema, index: int) -> Any:
    by_position = schema.get("prefixItems", ())
    if index < len(by_position):
        return by_position[index]
    return schema.get("items")


def _property_schemas(schema: Schema, name: Any) -> list[Any]:
    """Return the rules that a schema has for this name. It has none for a name that it does not take."""
    if name in schema.get("properties", ()):
        return [schema["properties"][name]]
    by_pattern = schema.get("patternProperties", {})
    rules = [rule for pattern, rule in by_pattern.items() if regex.search(pattern, str(name))]
    for keyword in ("additionalProperties", "unevaluatedProperties"):
        if schema.get(keyword, False) is not False:
            rules.append(schema[keyword])
    return rules
