"""What becomes of the keys of `langgraph.json` that Treadle does not honour.

A key that is harmless to ignore is named. Any other stops the command, and so does an unknown key in a section that
guards something, since it may be a misspelt or a newer restriction.
"""

import difflib
import os
from collections.abc import Iterator
from typing import Any

from treadle.cli.project.file import ProjectFile, Section, is_comment
from treadle.errors import ConfigurationError

# These ask for what Treadle does anyway: it has no Studio, and none of these routes. Runs have no webhooks by default.
_ALREADY_SO = {
    "auth.disable_studio_auth",
    "http.disable_mcp",
    "http.disable_a2a",
    "http.disable_ui",
    "http.disable_webhooks",
    "http.disable_event_streaming",
}

_FOR_IMAGES = "Treadle builds no image, and runs in the Python that it is installed in"
_OWN_SWEEPS = "Treadle sweeps at its own pace"
_NO_UI = "Treadle serves no UI components"

_IGNORED = {
    "python_version": _FOR_IMAGES,
    "node_version": _FOR_IMAGES,
    "api_version": _FOR_IMAGES,
    "base_image": _FOR_IMAGES,
    "image_distro": _FOR_IMAGES,
    "pip_config_file": _FOR_IMAGES,
    "pip_installer": _FOR_IMAGES,
    "source": _FOR_IMAGES,
    "dockerfile_lines": _FOR_IMAGES,
    "keep_pkg_tools": _FOR_IMAGES,
    "_INTERNAL_docker_tag": _FOR_IMAGES,
    "ui": _NO_UI,
    "ui_config": _NO_UI,
    "webhooks": "Treadle signs webhooks, adds no headers, and sends them only to TREADLE_WEBHOOK_HOSTS",
    "priority": "Treadle gives runs no priorities",
    "disable_persistence": "Treadle stores every thread",
    "auth.openapi": "Treadle's OpenAPI document describes only its own credentials",
    "auth.cache": "Treadle authenticates every request",
    "auth.allow_langsmith_api_keys": "Treadle takes no LangSmith keys",
    "http.logging_headers.includes": "Treadle logs no headers",
    "store.ttl.sweep_interval_minutes": _OWN_SWEEPS,
    "checkpointer.ttl.sweep_interval_minutes": _OWN_SWEEPS,
    "checkpointer.ttl.sweep_limit": _OWN_SWEEPS,
    "checkpointer.serde.pickle_fallback": "Treadle never pickles",
    "checkpointer.serde.allowed_json_modules": "Treadle builds no class of yours from stored JSON",
}

_UNENCRYPTED = "Treadle would store the data unencrypted. Encrypt the database's disk instead"
_MSGPACK_MODULES = "checkpointer.serde.allowed_msgpack_modules"

_REFUSED = {
    "encryption": _UNENCRYPTED,
    "checkpointer.path": "Treadle would keep the threads in its own database, and not in your checkpointer",
    "checkpointer.backend": "Treadle would keep the threads in its own database, and not in that backend",
    "store.path": "Treadle would keep the items in its own database, and not in your store",
    _MSGPACK_MODULES: "Treadle would not hold stored state to this list",
    "http.configurable_headers.includes": (
        "Treadle puts no headers in a run's config, so a client could set those values itself. "
        "Read the headers in your authenticate handler instead"
    ),
}

_GUARDING_SECTIONS = ["auth", "http", "encryption", "checkpointer", "store", "treadle"]


def check(project: ProjectFile) -> list[str]:
    """Return a sentence for each group of keys that is ignored. Call it once the project's variables are set.

    Raises:
        ConfigurationError: Ignoring some key would weaken security. The message names them all.
    """
    ignored: dict[str, list[str]] = {}
    refusals = []
    for key, value in _other_keys(project.keys):
        if _asks_for_nothing(key, value):
            continue
        refusal = _find_refusal(key)
        if refusal:
            refusals.append(f"{key}: {refusal}.")
        else:
            ignored.setdefault(_IGNORED.get(key, "Treadle does not know it"), []).append(key)
    index = project.keys.store.index
    if index.given_keys() and not index.embed and not os.environ.get("TREADLE_EMBEDDINGS"):
        ignored["It has no embed, and TREADLE_EMBEDDINGS is not set"] = ["store.index"]
    if os.environ.get("LANGGRAPH_AES_KEY"):
        refusals.append(f"LANGGRAPH_AES_KEY: {_UNENCRYPTED}.")
    if os.environ.get("TREADLE_WEBHOOK_HOSTS") and dict(_other_keys(project.keys)).get("http.disable_webhooks"):
        refusals.append("http.disable_webhooks: TREADLE_WEBHOOK_HOSTS is set, so runs could have webhooks.")

    if refusals:
        heading = f"{project.path} asks for what Treadle cannot do, and may not ignore. To go without it, remove it."
        raise ConfigurationError("\n  ".join([heading, *refusals]))
    return [f"{project.path}: ignoring {', '.join(keys)}. {reason}." for reason, keys in ignored.items()]


def _other_keys(section: Section, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted name and the value of each key that the models do not have."""
    for name, value in section:
        if name not in type(section).model_fields:
            if not is_comment(name):
                yield prefix + name, value
        elif isinstance(value, Section):
            yield from _other_keys(value, f"{prefix}{name}.")
        elif name == "graphs":
            for graph, entry in value.items():
                yield from _other_keys(entry, f"graphs.{graph}.")


def _asks_for_nothing(key: str, value: Any) -> bool:
    if key == _MSGPACK_MODULES:
        return value is True  # Here, null and an empty list are the strictest settings.
    if key in _IGNORED or key in _REFUSED:
        return not value
    return key in _ALREADY_SO


def _find_refusal(key: str) -> str | None:
    """Return why a key may not be ignored, or None if it may."""
    if key in _IGNORED:
        return None
    if key in _REFUSED:
        return _REFUSED[key]
    section, _, rest = key.partition(".")
    if rest and section in _GUARDING_SECTIONS:
        return "Treadle does not know this key, and it may be meant to restrict something"
    if key == "cors":
        return "This key belongs under http"
    for meant in _GUARDING_SECTIONS:
        if key.lower().startswith(meant) or difflib.get_close_matches(key.lower(), [meant], cutoff=0.75):
            return f"Treadle does not know this key. It may be meant for {meant}"
    return None
