"""What a paused thread waits for: the interrupts in its checkpoint, and the stored approval behind each."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime

from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt, PregelTask, StateSnapshot

from treadle.host import interrupts
from treadle.host.checkpoints import at_latest
from treadle.host.execution import call_key
from treadle.state.messages import last_reply
from treadle.store import approvals
from treadle.store.approvals import Approval, Question
from treadle.store.database import Database
from treadle.store.saver import Saver

_REPEAT_WARNING = re.compile(r"(^|\n\n)Already (done|started, outcome unknown): ")


@dataclass(frozen=True)
class Pause:
    """A thread's interrupts and their approvals, each by id.

    A checkpoint keeps an interrupt until its task ends, so only the approvals say which are still to be answered.
    """

    interrupts: Mapping[str, Interrupt]
    approvals: Mapping[str, Approval]

    @property
    def pending(self) -> list[Interrupt]:
        """The interrupts that can be answered, in order. Those that have expired are among them."""
        closed = {approval.id for approval in self.approvals.values() if not approval.is_open}
        return [interrupt for interrupt in self.interrupts.values() if interrupt.id not in closed]

    @property
    def answerable(self) -> list[Interrupt]:
        """Those of the pending interrupts that are the owner's to answer."""
        return [interrupt for interrupt in self.pending if not self.is_someone_elses(interrupt.id)]

    def is_someone_elses(self, interrupt_id: str) -> bool:
        approval = self.approvals.get(interrupt_id)
        return approval is not None and approval.approver_permission is not None

    def is_undecided(self, interrupt_id: str) -> bool:
        """Whether no answer of the owner's is on record, although it is theirs to give."""
        approval = self.approvals.get(interrupt_id)
        return approval is None or (approval.status == "pending" and approval.approver_permission is None)

    def has_expired(self, interrupt_id: str) -> bool:
        approval = self.approvals.get(interrupt_id)
        return approval is not None and approval.has_expired


async def read(
    database: Database, snapshot: StateSnapshot, owner: str | None = None, also_ids: Collection[str] = ()
) -> Pause:
    """Return what a state waits for.

    Args:
        owner: The thread's owner. Given that, the questions of release 0.1.0 are stored as approvals.
        also_ids: Approvals to read although the state may not wait for them, to say why an answer is too late.
    """
    waiting = {interrupt.id: interrupt for interrupt in snapshot.interrupts}
    ids = {interrupt.id for interrupt in waiting.values() if interrupts.is_approval(interrupt)}
    wanted = ids | (set(also_ids) - waiting.keys())
    if not wanted:
        return Pause(waiting, {})

    thread_id = snapshot.config["configurable"]["thread_id"]
    stored = await approvals.find(database, thread_id, ids=wanted)
    if owner and not ids <= {approval.id for approval in stored}:
        await _adopt(database, snapshot, owner)
        stored = await approvals.find(database, thread_id, ids=wanted)

    paused_tasks = {approval.task_key for approval in stored if approval.id in ids}
    for approval in stored:
        # A task may pause again before it reaches a call that was answered. That answer can still be changed.
        if approval.task_key in paused_tasks and approval.is_nested and approval.is_open:
            waiting.setdefault(approval.id, interrupts.from_approval(approval))
    return Pause(waiting, {approval.id: approval for approval in stored if owner in (None, approval.user_id)})


async def without_started(database: Database, snapshot: StateSnapshot) -> StateSnapshot:
    """Return a state less the approvals of calls that have started, though the run stopped before their tasks ended."""
    if not any(task.interrupts and task.result is None for task in snapshot.tasks):
        return snapshot
    pause = await read(database, snapshot)
    started = {approval.id for approval in pause.approvals.values() if approval.has_started}

    def filtered(task: PregelTask) -> PregelTask:
        if task.result is not None:
            return task  # This is history, in which a finished task shows what it had asked.
        return task._replace(interrupts=tuple(each for each in task.interrupts if each.id not in started))

    tasks = tuple(filtered(task) for task in snapshot.tasks)
    return snapshot._replace(tasks=tasks, interrupts=tuple(each for task in tasks for each in task.interrupts))


async def approval_ids(saver: Saver, config: RunnableConfig) -> set[str]:
    """Return the ids of the approvals that the latest checkpoint asks for. A config that branches gets none."""
    saved = await saver.aget_tuple(at_latest(config))
    if saved is None or config["configurable"].get("checkpoint_id") not in (None, saved.checkpoint["id"]):
        return set()
    ids = set()
    for _, channel, value in saved.pending_writes or ():
        if channel == "__interrupt__":
            ids |= {interrupt.id for interrupt in value if interrupts.is_approval(interrupt)}
    return ids


async def _adopt(database: Database, snapshot: StateSnapshot, owner: str) -> None:
    """Store the questions of release 0.1.0, which kept them only as interrupts of the chat agent's calls."""
    thread_id = snapshot.config["configurable"]["thread_id"]
    for position, task in enumerate(snapshot.tasks):
        for interrupt in task.interrupts:
            if interrupt.id != interrupts.id_of_task(task.id):
                continue
            reply, _ = last_reply(snapshot.values["messages"])
            value = interrupt.value
            [action] = value["action_requests"]
            key = call_key(owner, thread_id, reply.id if reply else None, value["call_id"])
            question = Question(
                id=interrupt.id,
                key=key,
                user_id=owner,
                thread_id=thread_id,
                task_key=key,
                call_id=value["call_id"],
                position=position,
                tool=action["name"],
                tool_reference=None,
                given=action["args"],
                args=action["args"],
                args_schema=value["review_configs"][0]["args_schema"],
                preview=_REPEAT_WARNING.split(action["description"])[0].strip(),
                description=action["description"],
                validated=False,
            )
            await approvals.adopt(database, question, datetime.fromisoformat(value["expires_at"]))
