"""A tool's arguments as a person types them: a JSON object, or key=value pairs."""

import json
import re
from typing import Any

from treadle.errors import InvalidInputError

# Not shlex, which would split `expression=15 * 8` and take the quotes out of `items=["a"]`.
_PAIR = re.compile(r"""([\w-]+)=(?:"([^"]*)"|'([^']*)'|(.*?))(?:\s+(?=[\w-]+=)|$)""", re.DOTALL)


def parse(text: str, schemas: dict[str, Any]) -> dict[str, Any]:
    """`schemas` has each parameter's JSON Schema, which tells whether `order=42` is text or a number."""
    if text.startswith("{"):
        try:
            return dict(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise InvalidInputError(f"The arguments are not valid JSON: {error}.") from None
    if text and not _PAIR.match(text):
        raise InvalidInputError('Write the arguments as key=value pairs, or as a JSON object: {"key": "value"}.')
    return {key: _value("".join(forms), schemas.get(key, {})) for key, *forms in _PAIR.findall(text)}


def _value(text: str, schema: dict[str, Any]) -> Any:
    if any(option.get("type") == "string" for option in schema.get("anyOf", [schema])):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
