"""The host: it takes a thread's lease, prepares the input, runs the graph, and gives the thread back."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.store.base import BaseStore, TTLConfig
from langgraph.types import Command, StateSnapshot

from treadle.errors import ThreadNotFoundError
from treadle.host import (
    answers,
    binding,
    decisions,
    delivery,
    held,
    interrupts,
    operations,
    pauses,
    preparation,
    running,
)
from treadle.host.adapter import EditEnvironment, HostedGraph
from treadle.host.answers import Shorthand
from treadle.host.checkpoints import (
    Graph,
    at_latest,
    is_dismissal,
    names_checkpoint,
    read_state,
    starting_point,
    without_schemas,
)
from treadle.host.decisions import CheckedAnswers, EditCheck
from treadle.host.execution import Delivery, Execution, Invocation, current_execution
from treadle.host.factory import Access
from treadle.host.stream import OutputStream
from treadle.settings import Limits
from treadle.state.context import Context
from treadle.state.messages import new_id
from treadle.state.operations import Operation
from treadle.state.turn import Edit, Pending
from treadle.store import approvals, checkpoint_ids, erasures, threads
from treadle.store.database import Database
from treadle.store.items import Namespace, UserStore
from treadle.store.leases import Leases
from treadle.store.pseudonyms import Pseudonyms
from treadle.store.saver import Saver
from treadle.store.shared_items import SharingStore

Loop = asyncio.AbstractEventLoop


class Host:
    """Owns the pool, the leases and the saver of one database, and runs graphs on them. Use it on the main loop."""

    def __init__(self, database: Database, limits: Limits, shared_namespaces: Collection[Namespace] = ()) -> None:
        self.database = database
        self.shared_namespaces = shared_namespaces
        self.limits = limits
        self.item_ttl: TTLConfig | None = None
        """The defaults for the time to live of Store items. The service that serves this host sets them."""
        self.saver = Saver(database)
        self._leases = Leases(database, limits)
        self._pseudonyms = Pseudonyms(database)
        self._running: set[asyncio.Task[Execution]] = set()
        self._arrivals: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    def on_database(self, database: Database) -> "Host":
        """Return a host with this one's limits, on that pool."""
        if database is self.database:
            return self
        return Host(database, self.limits, self.shared_namespaces)

    def arrivals(self, thread_id: str, user_id: str) -> asyncio.Lock:
        """Return the lock that keeps a thread's turns in order while they wait for something before `run`."""
        return self._arrivals.setdefault((thread_id, user_id), asyncio.Lock())

    async def run(self, hosted: HostedGraph, invocation: Invocation, emit: Callable[[Any], None]) -> Execution:
        """Run the graph until it ends or pauses, and pass each chunk of its stream to `emit`. Return what ran."""
        task = asyncio.create_task(self._run(hosted, invocation, emit))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return await task

    @contextlib.asynccontextmanager
    async def hold(
        self,
        hosted: HostedGraph,
        thread_id: str,
        caller: Context,
        *,
        title: str = "",
        create: bool = False,
        access: Access | None = None,
        operation: Operation | None = None,
    ) -> AsyncIterator[Execution]:
        """Wait for the caller's thread, and hold its lease. Unless `create`, the thread must exist already.

        Args:
            operation: The one that the caller is about to record. If a factory gives no graph, it has failed.
        """
        if access is None:
            access = Access("threads.update", {"configurable": {"thread_id": thread_id}})
        with erasures.fenced():
            async with (
                self._leases.hold(thread_id, caller.user_id, agent=hosted.name, title=title, begin=create) as lease,
                self.saver.under(lease, stores_differences=hosted.adapter.stores_differences()) as saver,
                contextlib.AsyncExitStack() as stack,
            ):
                try:
                    graph = await stack.enter_async_context(self.open_graph(hosted, caller, access, saver))
                except Exception:
                    if operation:
                        operation.end("failed")
                        lease.operations.append(operation)
                    raise
                is_made_per_run = hosted.factory is not None
                yield Execution(
                    self.database,
                    self.limits,
                    caller,
                    lease,
                    saver,
                    graph,
                    is_made_per_run=is_made_per_run,
                    operation=operation,
                )

    @contextlib.asynccontextmanager
    async def hold_for(
        self, hosted: HostedGraph, invocation: Invocation
    ) -> AsyncIterator[tuple[Execution, RunnableConfig]]:
        """Hold an invocation's thread, in order to run the user's code. Give the config as that code gets it."""
        var_child_runnable_config.set(None)  # Validation has merged the ambient config into the invocation's.
        given = invocation.input
        caller = invocation.caller
        config = _build_config(hosted, invocation)
        title = ""
        if isinstance(given, dict):
            title = hosted.adapter.title(given)
        access = Access("threads.create_run", config, invocation.context)
        if invocation.only_keeps_input:
            access = Access("threads.update", config, kept_fields=list(given) if isinstance(given, dict) else ())

        is_new_input = _can_begin_thread(hosted, given)
        run_id = invocation.run_id or new_id()
        begins_turn = is_new_input or isinstance(given, Delivery)
        operation = Operation("agent", hosted.name, run_id=run_id, begins_turn=begins_turn, given=given)
        async with self.hold(
            hosted,
            invocation.lease_thread_id or invocation.thread_id,
            caller,
            title=title,
            create=invocation.may_create_thread and is_new_input,
            access=access,
            operation=operation,
        ) as execution:
            execution.lease.thread_id = invocation.thread_id  # Its token fences, and this says whose calls it makes.
            execution.agent = hosted.name
            execution.invocation = invocation
            execution.run_id = run_id
            execution.tool_loop = invocation.tool_loop
            execution.listener = invocation.listener
            execution.key_id = invocation.key_id
            execution.pseudonym = await self._pseudonyms.of(caller.user_id)
            await self.database.prices.load()
            token = current_execution.set(execution)
            try:
                with operations.recording(execution, operation):
                    if invocation.only_keeps_input:
                        operation.end("cancelled")  # Its run has ended, and only its message is being kept.
                    yield execution, config
                    if execution.lease.status == "interrupted":
                        operation.end("paused")
            finally:
                current_execution.reset(token)

    @contextlib.asynccontextmanager
    async def open_graph(
        self, hosted: HostedGraph, caller: Context | None, access: Access, saver: Saver | None = None
    ) -> AsyncIterator[Graph]:
        """Give the graph as plain LangGraph, on Treadle's saver and the caller's store. Its factory is called now.

        With no caller, the factory is called for the owner of the thread that the config names.
        """
        saver = saver or self.saver
        if hosted.factory and caller is None:
            owner = await threads.find_owner(self.database, str(access.config["configurable"].get("thread_id")))
            if owner:
                caller = Context(owner)
        if caller is None:
            yield binding.bind(hosted.graph, saver, None, None)
        elif hosted.factory is None:
            yield binding.bind(hosted.graph, saver, caller, self.store(caller))
        else:
            async with binding.make_and_bind(hosted, access, saver, caller, self.store(caller)) as graph:
                yield graph

    async def update_state(self, hosted: HostedGraph, config: RunnableConfig, supersteps: Any) -> RunnableConfig:
        """Apply the operator's `update_state`. It checks no owner, and waits for the thread as a run does."""
        thread_id = config["configurable"]["thread_id"]
        async with (
            self._leases.hold(thread_id, None, agent=hosted.name, title="", begin=True) as lease,
            self.saver.under(lease, stores_differences=hosted.adapter.stores_differences()) as saver,
            self.open_graph(hosted, None, Access("threads.update", config), saver) as graph,
        ):
            before = await pauses.approval_ids(saver, config)
            updated = await without_schemas(graph).abulk_update_state(config, supersteps)
            if before:
                dropped = before - await pauses.approval_ids(saver, at_latest(config))
                await approvals.withdraw(self.database, lease, dropped, "An operator's update_state dropped the call.")
            if names_checkpoint(config):
                await delivery.after_fork(self.database, lease)
            return updated

    async def find_state(self, hosted: HostedGraph, caller: Context, config: RunnableConfig) -> StateSnapshot | None:
        """Return the state of the caller's thread, or None if no one has begun it. Another user's is not found."""
        thread_id = config["configurable"]["thread_id"]
        before = await threads.find(self.database, thread_id, caller.user_id, agent=hosted.name)
        if before is None:
            return None
        async with self.open_graph(hosted, caller, Access("threads.read", config)) as graph:
            if names_checkpoint(config):
                _, config = await starting_point(graph, config)
            if hosted.is_plain:
                snapshot, _ = await read_state(graph, config, graph.aget_state)
            else:
                snapshot = await graph.aget_state(config)
        # The id may have been freed, and taken by another user, in between.
        after = await threads.find(self.database, thread_id, caller.user_id, agent=hosted.name)
        if after is None or after.created_at != before.created_at:
            return None
        return snapshot

    async def check_answers(
        self, hosted: HostedGraph, caller: Context, config: RunnableConfig, resume: Any, tool_loop: Loop
    ) -> CheckedAnswers:
        """Match a resume to what is pending, or raise InvalidAnswerError. No decision is recorded yet."""
        snapshot = await self.find_state(hosted, caller, config)
        if snapshot is None:
            raise ThreadNotFoundError(config["configurable"]["thread_id"])
        pause = await pauses.read(self.database, snapshot, caller.user_id, answers.named_ids(resume))
        is_at_breakpoint = hosted.is_plain and snapshot.next and not snapshot.interrupts
        if is_at_breakpoint and answers.is_bare(resume):
            thread = await threads.get_details(self.database, config["configurable"]["thread_id"], caller.user_id)
            if thread.status == "interrupted":  # A thread that is merely between two steps is busy.
                return CheckedAnswers(resume, [], pause)
        check_edit = self._edit_check(hosted, caller, snapshot, tool_loop)
        return await decisions.check(resume, pause, caller.user_id, check_edit)

    async def preview_edit(
        self, hosted: HostedGraph, caller: Context, thread_id: str, approval_id: str, args: Any, tool_loop: Loop
    ) -> Pending:
        """Return a pending call as it would be with these arguments. Nothing is decided, and nothing runs."""
        config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
        checked = await self.check_answers(hosted, caller, config, Shorthand({approval_id: Edit(args)}), tool_loop)
        return checked.preview(approval_id)

    def store(self, caller: Context) -> BaseStore:
        """Return the Store as a graph sees it when it runs for this caller."""
        store = UserStore(self.database, caller.user_id, caller.permissions)
        if self.shared_namespaces:
            store = SharingStore(self.database, caller, self.shared_namespaces, is_for_graph=True)
        store.ttl_config = self.item_ttl
        return store

    async def close(self) -> None:
        """Cancel the runs in flight, and close the pool."""
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self.database.close()

    async def _run(self, hosted: HostedGraph, invocation: Invocation, emit: Callable[[Any], None]) -> Execution:
        var_child_runnable_config.set(None)  # Validation has merged the ambient config into the invocation's.
        if not (invocation.answers_are_recorded or invocation.only_keeps_input):
            invocation = await self._accept(hosted, invocation)
        given: Any = invocation.input
        stream = OutputStream(hosted, invocation, emit)
        async with self.hold_for(hosted, invocation) as (execution, config):
            if invocation.on_lease:
                given, config = await invocation.on_lease(execution, given, config)
            invocation = replace(invocation, input=given, config=config)
            edit_check = partial(self._edit_check, hosted, execution.caller, tool_loop=execution.tool_loop)
            prepared = await preparation.prepare(hosted, execution, invocation, edit_check)
            if prepared:
                with checkpoint_ids.taken_from(None):  # A tool may update a graph that has a saver of its own.
                    await running.execute(hosted, execution, prepared, stream)
            else:
                # A message was kept for staff, or updates needed no reply.
                assert execution.operation is not None
                execution.operation.begins_turn = False
                stream.add("values", await running.read_values(execution, config))

        # A listener may answer at once, so it is told only when the pause is stored and the thread is free.
        for pause in execution.pauses:
            stream.add("custom", interrupts.announcement(pause))
        if execution.refused_answer:
            raise execution.refused_answer
        return execution

    async def _accept(self, hosted: HostedGraph, invocation: Invocation) -> Invocation:
        """Check the input against the thread, and record its decisions, as the service does when it accepts a run.

        This does not wait for the lease, so a rejection can overtake a run that has yet to start the call.
        """
        given = invocation.input
        caller = invocation.caller
        if not held.is_message(given):
            await self.database.run(lambda connection: held.check_is_free(connection, invocation.thread_id, caller))
        if not (isinstance(given, Command) and given.resume is not None):
            return invocation
        config = _build_config(hosted, invocation)
        checked = await self.check_answers(hosted, caller, config, given.resume, invocation.tool_loop)
        await decisions.record(self.database, caller.user_id, checked.decisions)
        return replace(invocation, input=replace(given, resume=checked.resume))

    def _edit_check(self, hosted: HostedGraph, caller: Context, snapshot: StateSnapshot, tool_loop: Loop) -> EditCheck:
        environment = EditEnvironment(caller, snapshot, self.store(caller), tool_loop)
        return lambda approval, args: hosted.adapter.check_edit(approval, args, environment)


def _build_config(hosted: HostedGraph, invocation: Invocation) -> RunnableConfig:
    return hosted.adapter.build_config(
        invocation.config, invocation.caller, invocation.assistant_id, invocation.auth_user
    )


def _can_begin_thread(hosted: HostedGraph, given: Any) -> bool:
    if isinstance(given, Command):
        return hosted.is_plain and given.resume is None and not is_dismissal(given)
    return isinstance(given, dict)
