"""Threads, states and runs, in the shapes that LangGraph's clients read."""

from collections.abc import Collection
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import PregelTask, StateSnapshot

from treadle.runs import debug_events
from treadle.runs.run import Run
from treadle.store.approvals import Approval
from treadle.store.threads import ThreadDetails


def select_fields(view: dict[str, Any], select: Collection[str] | None) -> dict[str, Any]:
    """Keep only the selected fields of a view, or all of them if none is selected."""
    if not select:
        return view
    return {key: value for key, value in view.items() if key in select}


def ttl_view(thread: ThreadDetails) -> dict[str, Any] | None:
    for strategy, idle in (("delete", thread.ttl), ("keep_latest", thread.prune_after)):
        if idle is not None:
            minutes = idle.total_seconds() / 60
            return {"strategy": strategy, "ttl_minutes": minutes, "expires_at": thread.updated_at + idle}
    return None


def thread_view(thread: ThreadDetails, snapshot: StateSnapshot | None = None) -> dict[str, Any]:
    """Describe a thread. Without a snapshot, its values and interrupts are empty."""
    view = {
        "thread_id": thread.id,
        "created_at": thread.created_at,
        "updated_at": thread.updated_at,
        "metadata": thread.shown_metadata,
        "status": thread.status,
        "title": thread.title,
        "values": {},
        "interrupts": {},
    }
    if snapshot is not None:
        view["values"] = snapshot.values
        view["interrupts"] = {task.id: task.interrupts for task in snapshot.tasks if task.interrupts}
    return view


def checkpoint_view(config: RunnableConfig | None) -> dict[str, Any] | None:
    if config is None:
        return None
    return {"checkpoint_id": None} | debug_events.address_of(config)


def state_view(snapshot: StateSnapshot) -> dict[str, Any]:
    return {
        "values": snapshot.values,
        "next": snapshot.next,
        "tasks": [_task_view(task) for task in snapshot.tasks],
        "interrupts": snapshot.interrupts,
        "metadata": snapshot.metadata or {},
        "created_at": snapshot.created_at,
        "checkpoint": checkpoint_view(snapshot.config),
        "parent_checkpoint": checkpoint_view(snapshot.parent_config),
        "checkpoint_id": _checkpoint_id(snapshot.config),
        "parent_checkpoint_id": _checkpoint_id(snapshot.parent_config),
    }


def approval_view(approval: Approval) -> dict[str, Any]:
    """Describe how an approval stands."""
    return {
        "call_id": approval.call_id,
        "tool": approval.tool,
        "status": approval.shown_status,
        "args": approval.final_args,
        "edited": approval.edit is not None,
        "decided_by": approval.decided_by,
    }


def run_view(run: Run) -> dict[str, Any]:
    view: dict[str, Any] = {
        "run_id": run.id,
        "thread_id": run.thread_id,
        "assistant_id": run.assistant_id or run.agent,
        "created_at": run.created_at,
        "updated_at": run.updated_at,
        "status": run.status,
        "metadata": run.metadata,
        "multitask_strategy": run.strategy,
        "kwargs": {"stream_mode": run.modes},
        "error": run.error,
    }
    if run.status == "pending" and run.job_id is None:
        view["is_delayed"] = True
    return view


def _task_view(task: PregelTask) -> dict[str, Any]:
    """Describe a task. One that is a subgraph has that graph's state, or else says where to read it."""
    state = None
    checkpoint = None
    if isinstance(task.state, StateSnapshot):
        state = state_view(task.state)
    elif task.state:
        checkpoint = debug_events.address_of(task.state)
    return {
        "id": task.id,
        "name": task.name,
        "path": task.path,
        "error": debug_events.exception_name(task.error),
        "interrupts": task.interrupts,
        "checkpoint": checkpoint,
        "state": state,
        "result": task.result,
    }


def _checkpoint_id(config: RunnableConfig | None) -> Any:
    if config is None:
        return None
    return config["configurable"].get("checkpoint_id")
