"""Reading one agent's threads for staff. Nothing here checks a permission, or writes to the audit."""

import logging
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AnyMessage
from langgraph.types import StateSnapshot

from treadle.cases.case import Case
from treadle.cases.transcribing import Transcriber
from treadle.errors import ConflictError, ThreadNotFoundError, TreadleError
from treadle.host import interrupts, pauses
from treadle.host.adapter import HostedGraph
from treadle.host.host import Host
from treadle.staff import transcript
from treadle.staff.private_tools import PrivateTools
from treadle.state.context import Context
from treadle.state.messages import messages_in
from treadle.state.ratings import Rating
from treadle.state.reviews import ApprovalRequest
from treadle.state.turn import Pending
from treadle.state.values import to_json
from treadle.store import handoffs, ratings, reviews, updates
from treadle.store.handoffs import Handoff
from treadle.store.staff_search import ThreadSummary

log = logging.getLogger("treadle.staff")


@dataclass(frozen=True)
class Conversation:
    """A customer's thread, as staff read it."""

    thread_id: str
    user_id: str
    agent: str
    title: str
    handoff: Handoff
    messages: list[AnyMessage]
    """The transcript, less what is withheld from staff. It ends with the updates that the model has yet to see."""
    pending: list[Pending]
    """The calls that wait for the customer, or for an approver."""
    ratings: list[Rating] = field(default_factory=list)
    """The customer's ratings of the answers among `messages`."""

    def to_dict(self) -> dict[str, Any]:
        """Return the conversation as plain JSON data."""
        return {name: to_json(value) for name, value in vars(self).items()}


@dataclass(frozen=True)
class AgentThreads:
    """One agent's threads, of every user. Use it on the main loop."""

    host: Host
    hosted: HostedGraph
    private_tools: PrivateTools

    async def read(self, thread: ThreadSummary) -> Conversation:
        """Return a thread's transcript, its pending calls and its handoff."""
        snapshot = await self._read_state(thread)
        messages = await self._transcript(thread, snapshot)
        # A comment on another branch's answer could tell of that branch, which staff do not see.
        shown_ids = {message.id for message in messages}
        rated = await ratings.of_thread(self.host.database, thread.thread_id, thread.user_id)
        return Conversation(
            thread.thread_id,
            thread.user_id,
            self.hosted.name,
            thread.title,
            await handoffs.get(self.host.database, thread.thread_id, thread.user_id),
            messages,
            [transcript.pending_for_staff(each, self.private_tools) for each in await self._pending(thread, snapshot)],
            [rating for rating in rated if rating.message_id in shown_ids],
        )

    async def read_case(self, thread: ThreadSummary) -> Case:
        """Return a thread as a case. Its words and results all come from the transcript that staff see."""
        messages = await self._transcript(thread, await self._read_state(thread))
        transcriber = Transcriber(
            self.host.database,
            thread.user_id,
            thread.thread_id,
            self.hosted.is_plain,
            self.private_tools,
            has_nested_calls=False,
        )
        return Case(user_id=thread.user_id, turns=await transcriber.read_turns(messages))

    async def read_words(self, thread: ThreadSummary) -> list[str]:
        """Return what has been said in a thread, or nothing if it has been deleted or cannot be read."""
        try:
            return transcript.words_in(await self._transcript(thread, await self._read_state(thread)))
        except (ThreadNotFoundError, ConflictError):
            return []

    async def _read_state(self, thread: ThreadSummary) -> StateSnapshot:
        config: Any = {"configurable": {"thread_id": thread.thread_id}}
        try:
            snapshot = await self.host.find_state(self.hosted, Context(thread.user_id), config)
        except TreadleError:
            raise
        except Exception as error:
            # The error's own words may quote the state, so only the log gets them.
            log.exception("The state of thread %r cannot be read", thread.thread_id)
            raise ConflictError(
                f"The state of thread {thread.thread_id!r} cannot be read ({type(error).__name__}). The log says why."
            ) from error
        if snapshot is None:
            raise ThreadNotFoundError(thread.thread_id)
        return snapshot

    async def _transcript(self, thread: ThreadSummary, snapshot: StateSnapshot) -> list[AnyMessage]:
        stored = await updates.of_thread(self.host.database, thread.thread_id, thread.user_id)
        messages = messages_in(snapshot.values)
        return transcript.for_staff(messages, stored, self.private_tools, is_plain=self.hosted.is_plain)

    async def _pending(self, thread: ThreadSummary, snapshot: StateSnapshot) -> list[Pending]:
        """Return the thread's calls that wait for a decision.

        A graph's own interrupts are left out, since their values may hold any part of its state.
        """
        database = self.host.database
        pause = await pauses.read(database, snapshot)
        own = [each for each in pause.pending if interrupts.is_own_approval(each) and not pause.has_expired(each.id)]
        requests = await reviews.of_thread(database, [self.hosted.name], thread.thread_id, thread.user_id)
        return [*map(interrupts.to_pending, own), *(_to_pending(each) for each in requests if each.status == "pending")]


def _to_pending(request: ApprovalRequest) -> Pending:
    return Pending(
        request.id,
        request.name,
        request.args,
        request.description,
        request.call_id,
        request.expires_at,
        request.approver,
    )
