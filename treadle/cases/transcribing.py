"""Making a case of a thread's transcript, and of what the audit knows of its calls."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolCall, ToolMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from treadle.calls import refusals
from treadle.cases.case import MAX_TURNS, Decision, RecordedCall, RecordedTurn, RecordedUpdate
from treadle.errors import ConflictError
from treadle.graph.validation import as_list
from treadle.host.execution import call_key
from treadle.state.messages import messages_in, origin
from treadle.state.turn import Turn, Usage
from treadle.state.values import to_json
from treadle.store import approvals, audit, ledger, nested_calls, outcomes
from treadle.store.approvals import Approval
from treadle.store.database import Database
from treadle.store.ledger import LedgerEntry
from treadle.store.nested_calls import NestedCall
from treadle.store.saver import Saver

_NO_RESULT = "The thread has no result for this call."


@dataclass
class Transcriber:
    """Reads one thread's turns. Its messages have the shape that `staff.transcript.for_staff` gives them."""

    database: Database
    user_id: str
    thread_id: str
    is_plain: bool
    private_tools: Container[object]
    """The names of the tools whose calls are withheld."""
    has_nested_calls: bool
    """Whether the calls within a call are read too. Their results are in no transcript."""
    _unread: dict[str, tuple[str | None, str]] = field(default_factory=dict)
    """In a plain graph, the call id and the tool of each audited call that no turn has yet, by its key."""

    async def read_turns(self, messages: Sequence[AnyMessage]) -> list[RecordedTurn]:
        """Return the turns up to the point at which staff took the thread over."""
        if self.is_plain:
            await self._list_audited_calls()
        turns = []
        for first, *rest in _split(messages):
            beginning = _beginning(first, has_reply=bool(rest))
            if origin(first) == "call":
                rest = [first, *rest]
            calls = await self._read_calls(rest)
            answer = Turn(self.thread_id, rest, [], Usage()).text
            if beginning:
                turns.append(RecordedTurn(**beginning, calls=calls, answer=answer))
        if not 1 <= len(turns) <= MAX_TURNS:
            raise ConflictError(
                f"A case has from 1 to {MAX_TURNS} turns, and thread {self.thread_id!r} has {len(turns)} "
                "that a user's message begins and the agent handled."
            )
        return turns

    async def read_other_effects(self) -> list[RecordedCall]:
        """Return a plain graph's effects that are in none of the turns which were read, such as a node's own."""
        calls = [await self._read_effect(key) for key in list(self._unread)]
        return [call for call in calls if call]

    async def _list_audited_calls(self) -> None:
        for entry in await audit.search(
            self.database, user_id=self.user_id, thread_id=self.thread_id, only_calls=True, oldest_first=True
        ):
            key = str(entry.key)
            approval = await approvals.of_call(self.database, key)
            record = await outcomes.find(self.database, key)
            if approval:
                self._unread[key] = (approval.call_id, entry.tool)
            elif record and record.undo_of is None:
                self._unread[key] = (record.origin.call_id, entry.tool)

    async def _read_effect(self, key: str) -> RecordedCall | None:
        """Return a nested call, if the ledger has it."""
        self._unread.pop(key, None)
        entry = await ledger.find(self.database, key)
        if entry is None:
            return None
        if entry.has_lost_args:
            raise _arguments_are_gone(entry.tool)
        approval = await approvals.of_call(self.database, key)
        args = approval.args if approval else entry.args
        return RecordedCall(tool=entry.tool, args=args, effect=True, **_decision(approval), **_stored_outcome(entry))

    async def _read_nested(self, made: Sequence[NestedCall]) -> list[RecordedCall]:
        """Return the calls within a call. The ledger has the effects, and a sub-agent's own steps have the rest."""
        calls = []
        for each in made:
            call = await self._read_effect(each.key)
            if call is None and each.is_checkpointed:
                call = await self._read_from_subgraph(each)
            if call:
                calls.append(call)
        return calls

    async def _read_from_subgraph(self, made: NestedCall) -> RecordedCall | None:
        """Return a sub-agent's call. Its task wrote the result, and an earlier step wrote the model's reply."""
        saver = Saver(self.database)
        place = made.place
        address = {"checkpoint_ns": place.checkpoint_ns, "checkpoint_id": place.checkpoint_id}
        step = await saver.aget_tuple({"configurable": {"thread_id": self.thread_id, **address}})
        results = [each for each in _written(step, place.task_id) if isinstance(each, ToolMessage)]
        while step and step.parent_config and results:
            step = await saver.aget_tuple(step.parent_config)
            for reply in _written(step):
                for call in getattr(reply, "tool_calls", ()):
                    result = _find_result(call, results)
                    if result and call["name"] == made.tool:
                        return RecordedCall(tool=made.tool, args=to_json(call["args"]), **_outcome(result, None))
        return None

    async def _read_calls(self, messages: Sequence[AnyMessage]) -> list[RecordedCall]:
        calls = []
        for position, reply in enumerate(messages):
            if isinstance(reply, AIMessage):
                for call in reply.tool_calls:
                    calls.append(await self._read_call(reply, call, _find_result(call, messages[position:])))
        return calls

    async def _read_call(self, reply: AIMessage, call: ToolCall, result: ToolMessage | None) -> RecordedCall:
        name = call["name"]
        if name in self.private_tools or (result and result.response_metadata.get("withheld")):
            return RecordedCall(tool=name, withheld=True)
        key = call_key(self.user_id, self.thread_id, reply.id, call["id"])
        # In a plain graph, a node makes the model's call as a nested one, with a key of its own.
        key = next((own for own, made in self._unread.items() if made == (call["id"], name)), key)
        self._unread.pop(key, None)
        approval = await approvals.of_call(self.database, key)
        fields = _decision(approval) | _outcome(result, approval)
        is_effect = approval is not None or await ledger.find(self.database, key) is not None
        if self.has_nested_calls:
            within = await nested_calls.within(self.database, self.thread_id, key)
            fields["calls"] = await self._read_nested([each for each in within if each.tool != name])
        return RecordedCall(tool=name, args=to_json(call["args"]), effect=is_effect, **fields)


def _split(messages: Sequence[AnyMessage]) -> list[list[AnyMessage]]:
    """Return the messages in groups, each of which begins with a user's message, a direct call or an update."""
    groups: list[list[AnyMessage]] = []
    for message in messages:
        update = message.response_metadata.get("update", {})
        if update.get("kind") == "staff" or update.get("data", {}).get("event") == "taken":
            break
        if update.get("kind") == "handoff":
            continue
        if isinstance(message, HumanMessage) or origin(message) in ("call", "update"):
            groups.append([])
        if groups:
            groups[-1].append(message)
    return groups


def _beginning(message: AnyMessage, *, has_reply: bool) -> dict[str, Any]:
    """Return the fields that say what began a turn."""
    if origin(message) == "call":
        return {"direct": True}
    if origin(message) != "update":
        return {"user": str(message.text) or "[Empty message]"}
    update = message.response_metadata["update"]
    data = update["data"]
    recorded = RecordedUpdate(
        kind=update["kind"],
        text=update["text"],
        tool=data.get("name"),
        args=data.get("args") or {},
        outcome=data.get("outcome") or "succeeded",
        author=update.get("author"),
        edited=bool(data.get("edited")),
        reply=has_reply,
    )
    return {"update": recorded}


def _find_result(call: ToolCall, later: Sequence[AnyMessage]) -> ToolMessage | None:
    return next((each for each in later if isinstance(each, ToolMessage) and each.tool_call_id == call["id"]), None)


def _decision(approval: Approval | None) -> dict[str, Any]:
    """Return the fields that say who was asked."""
    if approval is None:
        return {}
    decision: Decision = "unanswered"
    edited_args = None
    if approval.status == "rejected":
        decision = "rejected"
    elif approval.status == "approved" and approval.edit:
        if approval.has_lost_args:
            raise _arguments_are_gone(approval.tool)
        decision, edited_args = "edited", approval.final_args
    elif approval.status in ("approved", "lapsed"):
        decision = "approved"
    return {
        "approval": decision,
        "approver": approval.approver_permission,
        "warned": bool(approval.warning),
        "edited_args": edited_args,
    }


def _arguments_are_gone(tool: str) -> ConflictError:
    return ConflictError(
        f"The thread cannot be saved as a case: the arguments with which {tool} ran were removed "
        "when their retention period ended. Save a newer thread."
    )


def _outcome(result: ToolMessage | None, approval: Approval | None) -> dict[str, Any]:
    """Return the fields that say what a call gave. One whose turn ended at its question has none."""
    if approval and approval.status in ("pending", "declined") and not approval.is_deferred:
        return {}
    if result is None:
        return {"error": _NO_RESULT}
    if result.status == "error":
        return {"error": str(result.text)}
    return {"result": str(result.text)}


def _stored_outcome(entry: LedgerEntry) -> dict[str, Any]:
    """Return the fields that say what a nested call gave. The ledger has it in the form that its caller wanted."""
    if entry.result is None and entry.outcome == "succeeded":
        return {"result": entry.value or refusals.result_lost(entry.tool)}
    if entry.result is None:
        return {"error": str(refusals.from_ledger(entry))}
    stored = JsonPlusSerializer().loads_typed(("msgpack", entry.result))
    if isinstance(stored, list):
        return _outcome(stored[0], None)  # The agent's ToolNode keeps a message and its updates.
    if "error" in stored:
        return {"error": stored["error"]}
    if isinstance(stored["returned"], ToolMessage):
        return _outcome(stored["returned"], None)
    if stored["returned"] is None:
        return {"result": ""}
    return {"result": to_json(stored["returned"])}


def _written(step: CheckpointTuple | None, task_id: str | None = None) -> list[AnyMessage]:
    """Return the messages that a step has written, or that one of its tasks has."""
    messages = []
    for writer, channel, value in (step and step.pending_writes) or ():
        if channel == "messages" and task_id in (None, writer):
            messages += messages_in({"messages": as_list(value)})
    return messages
