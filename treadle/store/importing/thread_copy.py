"""Copying one thread, in one transaction. Its values are copied as bytes, so the graph's own classes are not needed."""

import contextlib
from datetime import datetime
from typing import Any
from uuid import UUID

from langchain_core.messages import convert_to_messages
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START
from psycopg.rows import DictRow
from psycopg.types.json import Jsonb

from treadle import private
from treadle.state.messages import title_of
from treadle.state.values import clean
from treadle.store import checkpoints, erasures
from treadle.store.checkpoint_rows import NewRows, zip_arrays
from treadle.store.checkpoint_values import Packer
from treadle.store.connection import Connection
from treadle.store.importing import records, thread_rows
from treadle.store.importing.plan import Plan, SkipError, SourceThread, checked_id
from treadle.store.importing.records import Record
from treadle.store.importing.source import Source
from treadle.store.importing.thread_rows import ThreadRow
from treadle.store.threads import ThreadStatus

_READABLE_TYPES = {"msgpack", "json", "null", "bytes", "bytearray", "empty"}
_STEPS_IN_A_STATEMENT = 16
_SENDS_CHANNEL = "__pregel_tasks"
_MSGPACK_ARRAY = b"\xdd"


async def copy_thread(source: Source, target: Connection, plan: Plan, thread_id: str) -> bool:
    """Copy a thread, or return False if its copy is up to date, or raise SkipError."""
    assert plan.graph
    checked_id("thread id", thread_id)
    async with source.snapshot():
        summary = await source.summary(thread_id, plan.user_key)
        if summary is None:
            raise SkipError("it has no checkpoint of its own graph")
        original = SourceThread(thread_id, summary["metadata"])
        plan.check_is_of_graph(original)
        user_id = await plan.user_of_thread(original, summary["named_users"])
        created_at, updated_at = _times(summary)
        thread = ThreadRow(thread_id, user_id, plan.graph, _status(summary), created_at, updated_at)
        version = records.digest_of(summary["steps_version"], summary["writes_version"])
        record = Record(records.digest_of("thread", user_id, thread_id), version, updated_at)

        async with target.transaction():
            await erasures.check(target, user_id, erasures.work_began.get())
            is_needed = await _needs_copy(source, target, plan, thread, record)
            if plan.metadata and not plan.is_dry_run:
                await thread_rows.add_metadata(target, thread_id, plan.metadata_for(user_id))
            if not is_needed:
                return False
            _check_format(summary["latest"], await source.value_types(thread_id))
            if not plan.is_dry_run:
                await _replace(source, target, thread)
                await records.save(target, record)
    return True


async def _needs_copy(source: Source, target: Connection, plan: Plan, thread: ThreadRow, record: Record) -> bool:
    """Return whether to copy the thread. This creates or locks its row, so its runs wait until the copy is whole."""
    present = await thread_rows.lock(target, thread.id)
    if present is None:
        is_needed = await records.needs_copy(target, plan, record, None)
        if not plan.is_dry_run and not await thread_rows.create(target, thread, plan.thread_ttl):
            raise SkipError(records.EXISTS)
        return is_needed
    if present.user_id != thread.user_id:
        raise SkipError("its id is that of another user's thread in Treadle")
    if present.agent != thread.agent:
        raise SkipError(f"its id is that of a thread of the graph {present.agent!r} in Treadle")
    if not await records.needs_copy(target, plan, record, present.updated_at):
        return False
    if not await source.has_checkpoint(thread.id, await checkpoints.find_latest_id(target, thread.id)):
        raise SkipError("it does not go on from its copy's last checkpoint")
    return True


def _times(summary: DictRow) -> tuple[datetime, datetime]:
    try:
        return datetime.fromisoformat(summary["first_time"]), datetime.fromisoformat(summary["last_time"])
    except (TypeError, ValueError):
        raise SkipError("its checkpoints have no valid time") from None


def _status(summary: DictRow) -> ThreadStatus:
    if "__error__" in summary["pending_channels"]:
        return "error"
    if "__interrupt__" in summary["pending_channels"] or private.has_due_edge(summary["latest"]):
        return "interrupted"
    return "idle"


def _check_format(latest: dict[str, Any], types: set[str]) -> None:
    unreadable = sorted(map(str, types - _READABLE_TYPES))
    if unreadable:
        raise SkipError(f"it has values in the format {unreadable[0]!r}, which Treadle's serialiser cannot read")
    if not all(isinstance(version, str) for version in latest.get("channel_versions", {}).values()):
        raise SkipError("its channels have numbers as versions, as LangGraph.js writes them")


async def _replace(source: Source, target: Connection, thread: ThreadRow) -> None:
    """Replace the locked thread's checkpoints with the original's, a few at a time."""
    await checkpoints.delete_of_threads(target, [thread.id])
    packer = Packer(thread.id)
    batch = NewRows()
    title = None
    async with source.steps(thread.id) as steps:
        async for step in steps:
            rows = _rows_of(thread.id, step)
            if title is None:
                title = _title(rows)
            rows.pack(packer)
            batch.extend(rows)
            if len(batch.checkpoints) == _STEPS_IN_A_STATEMENT:
                await target.execute(*batch.insert())
                batch = NewRows()
    if batch:
        await target.execute(*batch.insert())
    await thread_rows.update(target, thread, title or "")


def _rows_of(thread_id: str, step: DictRow) -> NewRows:
    try:
        UUID(step["checkpoint_id"])
    except ValueError:
        raise SkipError("the id of one of its checkpoints is not a UUID") from None
    graph = (thread_id, step["checkpoint_ns"])
    checkpoint = {"channel_values": {}, "channel_versions": {}} | step["checkpoint"]
    blobs = [(*graph, *blob) for blob in zip_arrays(step, "blob_channels", "versions", "blob_types", "blobs")]
    if step["old_sends"]:
        # The stock saver makes this channel each time that it reads such a checkpoint.
        version = max(checkpoint["channel_versions"].values())
        checkpoint["channel_versions"][_SENDS_CHANNEL] = version
        sends = b"".join([_MSGPACK_ARRAY, len(step["old_sends"]).to_bytes(4), *step["old_sends"]])
        blobs.append((*graph, _SENDS_CHANNEL, str(version), "msgpack", sends))
    writes = zip_arrays(step, "task_ids", "task_paths", "indexes", "write_channels", "write_types", "writes")
    return NewRows(
        [(*graph, step["checkpoint_id"], step["parent_checkpoint_id"], Jsonb(checkpoint), Jsonb(step["metadata"]))],
        blobs,
        [(*graph, step["checkpoint_id"], *write) for write in writes],
    )


def _title(first: NewRows) -> str:
    """Return the beginning of the user's first message, if the first checkpoint has one."""
    # This serialiser builds only LangChain's and Python's own types, so nothing that the source names is imported.
    serde = JsonPlusSerializer(allowed_msgpack_modules=None)
    for _, _, channel, _, kind, data in first.blobs:
        with contextlib.suppress(Exception):  # The graph may have no messages, or others than LangChain's.
            if channel == START:
                messages = serde.loads_typed((kind, data))["messages"]
                if not isinstance(messages, list):
                    messages = [messages]
                return str(clean(title_of(convert_to_messages(messages))))
    return ""
