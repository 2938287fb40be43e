"""Names that a model and LangChain accept, for whatever a server calls its tools and their arguments."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

_MAX_CHARS = 64
# LangChain passes arguments as keywords, beside these of its own.
_RESERVED = ("self", "config", "runtime", "run_manager", "callbacks")


def tool_names(tools: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """A name for each (server, tool).

    One that had to change ends in a digest, not a count: were it to depend on the order of a listing,
    a call that waits for approval through a restart could wake as another tool's.
    """
    plain = {pair: "__".join(pair) for pair in tools}
    uses = Counter(plain.values())
    names = {}
    for pair, name in plain.items():
        legal = re.sub(r"[^a-zA-Z0-9_-]+", "_", name)
        if legal != name or len(name) > _MAX_CHARS or uses[name] > 1:
            digest = hashlib.sha256("\0".join(pair).encode()).hexdigest()[:8]
            legal = f"{legal[: _MAX_CHARS - len(digest) - 1].rstrip('_')}_{digest}"
        names[pair] = legal
    return names


def rename_arguments(schema: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The schema with `config` as `config_`, and the server's own name for each argument so renamed."""
    properties = schema.get("properties") or {}
    offered = {}
    for name in properties.keys() & _RESERVED:
        offered[name] = f"{name}_"
        while offered[name] in properties:
            offered[name] += "_"
    renamed = schema | {"properties": {offered.get(name, name): each for name, each in properties.items()}}
    if "required" in schema:
        renamed["required"] = [offered.get(name, name) for name in schema["required"]]
    return renamed, {new: old for old, new in offered.items()}
