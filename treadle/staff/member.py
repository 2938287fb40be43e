"""One member of staff, and all that they can do. The library, the routes and the terminal all come through here."""

import asyncio
from collections.abc import Sequence
from typing import Any
from uuid import UUID, uuid4, uuid5

from treadle import loops
from treadle.cases.writing import to_yaml
from treadle.errors import ConflictError, InvalidInputError, PermissionDeniedError, ThreadNotFoundError
from treadle.staff.reading import AgentThreads, Conversation
from treadle.state.context import Context
from treadle.state.updates import ThreadUpdate
from treadle.state.values import check_id, clean
from treadle.store import handoffs, staff_actions, staff_search, updates, word_match
from treadle.store.handoffs import Handoff
from treadle.store.staff_actions import Action, StaffAction
from treadle.store.staff_search import ThreadSummary

STAFF = "threads:staff"

REPLY_CHARS = 10_000
QUERY_CHARS = 200
PAGE_ROWS = 1000
RECENT_THREADS_READ = 200

_CASE_NOTE = "# Saved by staff, without the customer's permissions, time zone, preferences and private calls.\n"


class Staff:
    """All users' threads, as a holder of `threads:staff` has them. Get one from `Agent.staff`.

    Each method has an async twin with an `a` in front. Each reading and action is entered in the audit.
    """

    def __init__(self, agents: Sequence[AgentThreads], context: Context) -> None:
        if not isinstance(context, Context):
            raise InvalidInputError(f'Name the member of staff, as in Context("sam", permissions={{"{STAFF}"}}).')
        if STAFF not in context.permissions:
            raise PermissionDeniedError(f"Reading or answering other users' threads needs the permission {STAFF!r}.")
        self.context = context
        self._member = context.user_id
        self._agents = {agent.hosted.name: agent for agent in agents}
        self._names = list(self._agents)
        self._database = agents[0].host.database

    def __repr__(self) -> str:
        return f"Staff({self._member!r})"

    def queue(self, *, limit: int = 100, offset: int = 0) -> list[Handoff]:
        """Return the threads that wait for staff or are held, the oldest request first."""
        return loops.call(self.aqueue(limit=limit, offset=offset))

    def search(
        self, words: str = "", *, user: str | None = None, limit: int = 100, offset: int = 0
    ) -> list[ThreadSummary]:
        """Return the threads that have all of these words, the most recently used first.

        It looks in every thread's title, user and id, and in what was said in the 200 most recently used.
        """
        return loops.call(self.asearch(words, user=user, limit=limit, offset=offset))

    def read(self, thread_id: str) -> Conversation:
        """Return a thread's transcript, its pending calls and its handoff."""
        return loops.call(self.aread(thread_id))

    def case(self, thread_id: str) -> str:
        """Return the YAML of a case for `treadle eval`, which has only what `read` and the audit show of a thread."""
        return loops.call(self.acase(thread_id))

    def take_over(self, thread_id: str, *, force: bool = False) -> Handoff:
        """Hold a thread, which silences the model. Without `force`, one that a colleague holds raises ConflictError."""
        return loops.call(self.atake_over(thread_id, force=force))

    def reply(self, thread_id: str, text: str, *, reply_id: UUID | str | None = None) -> ThreadUpdate:
        """Write to the customer of a thread that you hold. A reply is stored once for each `reply_id`."""
        return loops.call(self.areply(thread_id, text, reply_id=reply_id))

    def hand_back(self, thread_id: str) -> Handoff:
        """Give a thread back to the agent, or dismiss a request that no one has taken."""
        return loops.call(self.ahand_back(thread_id))

    async def aqueue(self, *, limit: int = 100, offset: int = 0) -> list[Handoff]:
        _check_page(limit, offset)
        await staff_actions.record_reading(self._database, StaffAction(self._member, "queue", self._member))
        return await handoffs.list_open(self._database, self._names, limit, offset)

    async def asearch(
        self, words: str = "", *, user: str | None = None, limit: int = 100, offset: int = 0
    ) -> list[ThreadSummary]:
        _check_page(limit, offset)
        if not isinstance(words, str) or len(words) > QUERY_CHARS:
            raise InvalidInputError(f"A search is a string of up to {QUERY_CHARS} characters.")
        if user is not None:
            check_id("user id", user)
        patterns = word_match.patterns_of(clean(words))
        said_in = await loops.acall(self._find_by_words(patterns, user))
        found = await staff_search.search(
            self._database, self._names, user_id=user, patterns=patterns, or_ids=said_in, limit=limit, offset=offset
        )
        # A customer reads their own entries, so they get only a search that found something of theirs alone.
        whose = self._member
        if user is not None and found:
            whose = user
        details = {name: value for name, value in {"q": words, "user_id": user}.items() if value}
        reading = StaffAction(self._member, "search", whose, details=details)
        if not await staff_actions.record_reading(self._database, reading):
            return []
        return found

    async def aread(self, thread_id: str) -> Conversation:
        thread = await self._find(thread_id)
        conversation = await loops.acall(self._agent_of(thread).read(thread))
        if not await staff_actions.record_reading(self._database, self._action("read", thread)):
            raise ThreadNotFoundError(thread_id)
        return conversation

    async def acase(self, thread_id: str) -> str:
        thread = await self._find(thread_id)
        case = await loops.acall(self._agent_of(thread).read_case(thread))
        if not await staff_actions.record_reading(self._database, self._action("case", thread)):
            raise ThreadNotFoundError(thread_id)
        return _CASE_NOTE + await asyncio.to_thread(to_yaml, case)

    async def atake_over(self, thread_id: str, *, force: bool = False) -> Handoff:
        thread = await self._find_to_act_on(thread_id)
        agent = self._agent_of(thread)
        if not agent.hosted.takes_messages:
            raise ConflictError(f"The graph {agent.hosted.name!r} has no messages, so there is nothing to take over.")
        details = {"force": True} if force else {}
        action = self._action("takeover", thread, details=details)
        return await handoffs.take_over(self._database, action, agent.host.limits.hold_seconds, force=force)

    async def areply(self, thread_id: str, text: str, *, reply_id: UUID | str | None = None) -> ThreadUpdate:
        _check_reply(text)
        thread = await self._find_to_act_on(thread_id)
        action = self._action("reply", thread, id=self._update_id(thread, reply_id))
        await handoffs.reply(self._database, action, text, self._agent_of(thread).host.limits.hold_seconds)
        stored = await updates.of_thread(self._database, thread_id, thread.user_id)
        update = next((each for each in stored if each.id == action.id), None)
        if update is None:
            raise ThreadNotFoundError(thread_id)
        if update.text != clean(text):
            raise ConflictError("A reply with this id has been sent already, with other words. Give this one a new id.")
        return update

    async def ahand_back(self, thread_id: str) -> Handoff:
        thread = await self._find_to_act_on(thread_id)
        return await handoffs.hand_back(self._database, self._action("handback", thread))

    async def _find(self, thread_id: str) -> ThreadSummary:
        return await staff_search.get(self._database, self._names, check_id("thread id", thread_id))

    async def _find_to_act_on(self, thread_id: str) -> ThreadSummary:
        thread = await self._find(thread_id)
        if thread.user_id == self._member:
            raise PermissionDeniedError("You cannot act as staff in your own thread. Ask a colleague.")
        return thread

    async def _find_by_words(self, patterns: list[str], user: str | None) -> list[str]:
        """Return the ids of the recently used threads that match. No index has their messages, so each is read."""
        if not patterns:
            return []
        found = []
        for thread in await staff_search.search(self._database, self._names, user_id=user, limit=RECENT_THREADS_READ):
            said = await self._agent_of(thread).read_words(thread)
            text = "\n".join([thread.title, thread.user_id, thread.thread_id, *said])
            if await asyncio.to_thread(word_match.matches, patterns, text):
                found.append(thread.thread_id)
        return found

    def _agent_of(self, thread: ThreadSummary) -> AgentThreads:
        return self._agents[thread.agent or self._names[0]]

    def _action(self, action: Action, thread: ThreadSummary, **more: Any) -> StaffAction:
        return StaffAction(self._member, action, thread.user_id, thread.thread_id, **more)

    def _update_id(self, thread: ThreadSummary, reply_id: UUID | str | None) -> str:
        """Derive the id of a reply's update from the id that its sender gave.

        All updates share one space of ids, so a caller must not be able to choose one, and block another's.
        """
        try:
            given = UUID(str(reply_id or uuid4()))
        except ValueError:
            raise InvalidInputError("The id of a reply must be a UUID.") from None
        return str(uuid5(given, f"{self._member}\0{thread.thread_id}\0{thread.created_at.timestamp()}"))


def _check_page(limit: int, offset: int) -> None:
    if not (isinstance(limit, int) and isinstance(offset, int) and 1 <= limit <= PAGE_ROWS and 0 <= offset <= 10**9):
        raise InvalidInputError(f"limit is a number from 1 to {PAGE_ROWS:,}, and offset is one from 0.")


def _check_reply(text: object) -> None:
    if not (isinstance(text, str) and text.strip()):
        raise InvalidInputError("A reply is text, and cannot be empty.")
    if len(text) > REPLY_CHARS:
        raise InvalidInputError(f"A reply may have {REPLY_CHARS:,} characters; this one has {len(text):,}.")
