"""The stream modes `tasks`, `checkpoints` and `debug`, as a client may see them.

LangGraph's chunks hold a run's whole config, which has what the server knows of the caller, and its exceptions.
"""

from typing import Any

from langchain_core.runnables import RunnableConfig

MODES = ("tasks", "checkpoints", "debug")

_ADDRESS_KEYS = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")


def address_of(config: RunnableConfig) -> dict[str, Any]:
    """Return the part of a config that says which checkpoint it points at."""
    configurable = {"checkpoint_ns": ""} | config["configurable"]
    return {key: configurable[key] for key in _ADDRESS_KEYS if key in configurable}


def exception_name(error: BaseException | str | None) -> str | None:
    """Return only the name of a task's exception, since its text may hold a secret. A stored one is its `repr`."""
    if not error:
        return None
    if isinstance(error, str):
        return error.partition("(")[0]
    return type(error).__name__


def for_client(mode: str, data: dict[str, Any]) -> dict[str, Any]:
    """Return a chunk of one of these modes as the Agent Server shapes it."""
    if mode == "tasks":
        return _task(data)
    if mode == "checkpoints":
        return _checkpoint(data)
    if data["type"] != "checkpoint":
        return data | {"payload": _task(data["payload"])}

    payload = _checkpoint(data["payload"])
    payload["checkpoint"] = address_of(payload["config"])
    payload["parent_checkpoint"] = payload["parent_config"] and address_of(payload["parent_config"])
    for task in payload["tasks"]:
        if task.get("state"):
            task["checkpoint"] = address_of(task.pop("state"))
    return data | {"payload": payload}


def _task(task: dict[str, Any]) -> dict[str, Any]:
    shown = dict(task)
    if task.get("error"):
        shown["error"] = {"error": exception_name(task["error"]), "message": "The task failed."}
    if task.get("state"):
        shown["state"] = {"configurable": address_of(task["state"])}
    return shown


def _checkpoint(data: dict[str, Any]) -> dict[str, Any]:
    shown = data | {"tasks": [_task(task) for task in data["tasks"]]}
    for key in ("config", "parent_config"):
        if data[key]:
            shown[key] = {"configurable": address_of(data[key])}
    return shown
