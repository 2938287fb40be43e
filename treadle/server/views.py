"""Threads, states and runs, in the shapes that LangGraph's clients read."""

from collections.abc import Collection
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import PregelTask, StateSnapshot

from treadle.errors import NotFoundError
from treadle.graph.compiled import AgentGraph
from treadle.runs.records import Record
from treadle.store.directory import Listing

ASSISTANT = "agent"
ABOUT_THE_AGENT = {"graph_id": ASSISTANT, "assistant_id": ASSISTANT}


def config(thread_id: str, checkpoint_id: str | None = None) -> RunnableConfig:
    at = {"checkpoint_id": checkpoint_id} if checkpoint_id else {}
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": "", **at}}


async def snapshot(graph: AgentGraph, thread_id: str, checkpoint_id: str | None = None) -> StateSnapshot:
    found = await graph.aget_state(config(thread_id, checkpoint_id))
    if checkpoint_id and found.created_at is None:
        raise NotFoundError(f"The thread has no checkpoint {checkpoint_id!r}.")
    return found


def selected(view: dict[str, Any], select: Collection[str] | None) -> dict[str, Any]:
    return {key: value for key, value in view.items() if key in select} if select else view


async def thread(graph: AgentGraph, listing: Listing, *, with_state: bool = True) -> dict[str, Any]:
    view = {
        "thread_id": listing.id,
        "created_at": listing.created_at,
        "updated_at": listing.updated_at,
        "metadata": ABOUT_THE_AGENT | listing.metadata,
        "status": listing.status,
        "title": listing.title,
        "values": {},
        "interrupts": {},
    }
    if with_state:
        now = await snapshot(graph, listing.id)
        view |= {"values": now.values, "interrupts": {t.id: t.interrupts for t in now.tasks if t.interrupts}}
    return view


def checkpoint(given: RunnableConfig | None) -> dict[str, Any] | None:
    if given is None:
        return None
    at = given["configurable"]
    return {"thread_id": at["thread_id"], "checkpoint_ns": "", "checkpoint_id": at.get("checkpoint_id")}


def state(now: StateSnapshot) -> dict[str, Any]:
    at, parent = checkpoint(now.config), checkpoint(now.parent_config)
    return {
        "values": now.values,
        "next": now.next,
        "tasks": [_task(task) for task in now.tasks],
        "interrupts": now.interrupts,
        "metadata": now.metadata or {},
        "created_at": now.created_at,
        "checkpoint": at,
        "parent_checkpoint": parent,
        "checkpoint_id": at and at["checkpoint_id"],
        "parent_checkpoint_id": parent and parent["checkpoint_id"],
    }


def _task(task: PregelTask) -> dict[str, Any]:
    # Only the exception's name: a middleware's text may hold a secret.
    error = (task.error if isinstance(task.error, str) else repr(task.error)).partition("(")[0] if task.error else None
    return {
        "id": task.id,
        "name": task.name,
        "path": task.path,
        "error": error,
        "interrupts": task.interrupts,
        "checkpoint": None,
        "state": None,
        "result": task.result,
    }


def run(record: Record) -> dict[str, Any]:
    return {
        "run_id": record.id,
        "thread_id": record.thread_id,
        "assistant_id": ASSISTANT,
        "created_at": record.created_at,
        "updated_at": record.updated_at,
        "status": record.status,
        "metadata": record.metadata,
        "multitask_strategy": record.strategy,
        "kwargs": {"stream_mode": record.modes},
        "error": record.error,
    }
