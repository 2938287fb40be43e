"""What its owner can do in a thread that staff hold: send messages, which are kept, and start nothing.

Such a message is stored as a thread update. As input, it would decline the calls that are pending.
"""

from typing import Any
from uuid import NAMESPACE_URL, uuid5

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages

from treadle.errors import ConflictError
from treadle.host import update_messages
from treadle.host.checkpoints import fields_of, read_state
from treadle.host.execution import Execution
from treadle.host.owner import StoredOwner
from treadle.state.context import Context
from treadle.state.messages import UPDATE_ID_PREFIX, messages_in, new_id
from treadle.store import handoffs, schedules, updates
from treadle.store.connection import Connection


async def check_is_free(connection: Connection, thread_id: str, caller: Context) -> None:
    """Raise if staff hold the caller's thread."""
    if not await handoffs.is_held(connection, thread_id):
        return
    is_owner = await schedules.lock_thread(connection, thread_id, caller.user_id)
    if is_owner:  # Anyone else must not learn of the hold.
        raise ConflictError("A member of staff holds this thread, so it takes only messages until they hand it back.")


def is_message(graph_input: Any) -> bool:
    """Whether a run's input brings a message of the user's."""
    return any(isinstance(message, HumanMessage) for message in _messages_of(graph_input))


async def keeps(execution: Execution, new_input: dict[str, Any]) -> bool:
    """Keep a message that has to wait. Return whether it is kept, perhaps by an earlier attempt at this run."""
    lease = execution.lease
    must_wait = lease.is_held_by_staff or would_end_pause_unasked(execution)
    if (lease.last_update is None and not must_wait) or not is_message(new_input):
        return False
    if await updates.exists(execution.database, _update_id(execution, 0)):
        return True
    if must_wait:
        await _keep(execution, new_input)
    return must_wait


def would_end_pause_unasked(execution: Execution) -> bool:
    """Whether this is a timer's run, and its thread has paused since the run was queued."""
    is_user_absent = execution.invocation is not None and execution.invocation.vouched_at is not None
    return is_user_absent and execution.lease.found_status == "interrupted"


async def _keep(execution: Execution, new_input: dict[str, Any]) -> None:
    """Store each message of the input as an update. The last one brings the input's other fields."""
    assert execution.invocation is not None
    thread_id = execution.thread_id
    user_id = execution.caller.user_id
    messages = await _with_free_ids(execution, _messages_of(new_input))
    other_fields = [(key, value) for key, value in new_input.items() if key != "messages" and not key.startswith("__")]
    # A timer's run that has ended is owed no reply, and no longer has its user's context to make one with.
    wants_reply = not (execution.invocation.only_keeps_input and execution.invocation.vouched_at)
    owner = StoredOwner.of(execution.invocation).dumps() if wants_reply else None

    async def work(connection: Connection) -> int | None:
        async with connection.transaction():
            await execution.lease.fence(connection)
            for position, message in enumerate(messages):
                writes: update_messages.Writes = [("messages", [message])]
                if message is messages[-1]:
                    writes = [*other_fields, *writes]
                update = updates.NewUpdate(
                    thread_id,
                    user_id,
                    "message",
                    str(message.text),
                    author=user_id,
                    data={"content": message.content},
                    wants_reply=wants_reply,
                    id=_update_id(execution, position),
                    message_id=message.id,
                    writes=update_messages.dump_writes(writes),
                )
                await updates.add(connection, update, owner)
            return await updates.find_last_number(connection, thread_id)

    execution.lease.last_update = await execution.lease.finish(execution.database.run(work))


async def _with_free_ids(execution: Execution, messages: list[BaseMessage]) -> list[BaseMessage]:
    """Return the messages with ids that the thread does not have. An edit would otherwise count as delivered."""
    graph = execution.graph
    snapshot, _ = await read_state(graph, {"configurable": {"thread_id": execution.thread_id}}, graph.aget_state)
    stored = await updates.of_thread(execution.database, execution.thread_id, execution.caller.user_id)
    taken = {message.id for message in messages_in(fields_of(snapshot))} | {update.message_id for update in stored}
    freed = []
    for message in messages:
        if not message.id or message.id in taken or message.id.startswith(UPDATE_ID_PREFIX):
            message = message.model_copy(update={"id": new_id()})
        taken.add(message.id)
        freed.append(message)
    return freed


def _update_id(execution: Execution, position: int) -> str:
    return str(uuid5(NAMESPACE_URL, f"{execution.thread_id} {execution.run_id} {position}"))


def _messages_of(graph_input: Any) -> list[BaseMessage]:
    if not isinstance(graph_input, dict):
        return []
    given = graph_input.get("messages", [])
    try:
        return convert_to_messages(given if isinstance(given, list) else [given])
    except Exception:
        return []  # They are not LangChain's messages.
