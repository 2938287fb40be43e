"""One run, from start to end: take the thread, prepare the input, run the graph, give the thread back."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import END
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from treadle.errors import NotFoundError
from treadle.events import Event
from treadle.graph import admission, answers, private, repair
from treadle.graph.build import Graph
from treadle.graph.calls import approvals
from treadle.graph.chunks import Chunks
from treadle.graph.repair import latest_of
from treadle.graph.run import Run, current_run
from treadle.settings import Limits
from treadle.state.context import Context
from treadle.state.turn import Usage
from treadle.store import threads
from treadle.store.database import Database
from treadle.store.items import UserStore
from treadle.store.leases import Leases
from treadle.store.saver import Saver
from treadle.tools.toolbox import Toolbox


@dataclass(frozen=True)
class Request:
    """A run that has passed admission."""

    input: dict[str, Any] | Command[Any] | None
    config: RunnableConfig
    context: Context
    tool_loop: asyncio.AbstractEventLoop
    options: dict[str, Any] = field(default_factory=dict)
    """The other arguments of LangGraph's `astream`."""
    listener: Callable[[Event], None] | None = None
    may_begin: bool = True
    """Whether a message begins its thread, if there is none."""
    revise: Callable[[Run, Graph, Any, RunnableConfig], Awaitable[tuple[Any, RunnableConfig]]] | None = None
    """A last word on the input and the config, once the thread is held."""


class Runner:
    def __init__(self, database: Database, toolbox: Toolbox, limits: Limits) -> None:
        self.database = database
        self.toolbox = toolbox
        self.limits = limits
        self.saver = Saver(database)
        self._leases = Leases(database, limits)
        self._running: set[asyncio.Task[Usage]] = set()

    async def run(self, graph: Graph, request: Request, emit: Callable[[Any], None]) -> Usage:
        """Run on the main loop, and pass each stream chunk to `emit`."""
        task = asyncio.create_task(self._run(graph, request, emit))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return await task

    async def update(self, graph: Graph, config: RunnableConfig, supersteps: Any) -> RunnableConfig:
        """The operator's `update_state`. It waits its turn like a run."""
        async with (
            self._leases.hold(config["configurable"]["thread_id"], None, title="", begin=True) as lease,
            self.saver.under(lease) as saver,
        ):
            return await self._stock(graph, saver).abulk_update_state(config, supersteps)

    @contextlib.asynccontextmanager
    async def holding(
        self, graph: Graph, thread_id: str, context: Context, *, title: str = "", begin: bool = False
    ) -> AsyncIterator[tuple[Run, Graph]]:
        """Hold a user's thread, with the graph as plain LangGraph that may write to it. Main loop only."""
        async with (
            self._leases.hold(thread_id, context.user_id, title=title, begin=begin) as lease,
            self.saver.under(lease) as saver,
        ):
            yield Run(self.database, self.toolbox, self.limits, context, lease), self._stock(graph, saver, context)

    async def close(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self.database.close()

    def _stock(self, graph: Graph, saver: Saver, context: Context | None = None) -> Graph:
        """The graph as plain LangGraph, on this run's saver and this user's store."""
        stock: Graph = object.__new__(CompiledStateGraph)
        vars(stock).update(vars(graph), config=None)  # admission has merged that into the run's
        stock.checkpointer = saver
        stock.store = UserStore(self.database, context.user_id, context.permissions) if context else None
        return stock

    async def _run(self, graph: Graph, request: Request, emit: Callable[[Any], None]) -> Usage:
        var_child_runnable_config.set(None)  # admission has merged it in already
        given, context = request.input, request.context
        thread_id = request.config["configurable"]["thread_id"]
        if isinstance(given, Command) and given.resume is not None and not answers.names_its_calls(given.resume):
            await threads.get(self.database, thread_id, context.user_id)
            snapshot = await self._stock(graph, self.saver).aget_state({"configurable": {"thread_id": thread_id}})
            given = replace(given, resume=answers.bind(given.resume, snapshot))

        chunks = Chunks(request.options, graph.stream_mode, thread_id, emit)
        title = admission.title(given) if isinstance(given, dict) else ""
        begin = isinstance(given, dict) and request.may_begin
        async with self.holding(graph, thread_id, context, title=title, begin=begin) as (run, stock):
            run.tool_loop, run.listener = request.tool_loop, request.listener
            current_run.set(run)
            config = request.config
            if request.revise:
                given, config = await request.revise(run, stock, given, config)
            await _play(run, stock, *await _prepare(run, stock, given, config), chunks)
        # Only now, when the pause is stored and the thread is free, may a listener act on it.
        for pause in run.pauses:
            chunks.add_custom(approvals.announcement(pause))
        return run.usage


async def _play(run: Run, graph: Graph, given: Any, config: RunnableConfig, chunks: Chunks) -> None:
    # Anything less than "sync" can repeat an effect, or lose the turn, after a crash.
    options: Any = chunks.options | {"context": run.context, "durability": "sync"}
    run.lease.status = "idle"
    try:
        stream: Any = graph.astream(given, config, **options)
        async with contextlib.aclosing(stream):
            async for chunk in stream:
                if chunks.is_pause(chunk):  # its reader may answer at once, so it must be stored first
                    await asyncio.sleep(0)
                    await run.lease.settled()
                chunks.pass_on(chunk)
    except Exception:
        run.lease.status = "error"
        if run.after_failure:
            await graph.aupdate_state(latest_of(config), run.after_failure, as_node="tools")
        raise
    finally:
        run.lease.spent = run.usage


async def _prepare(run: Run, graph: Graph, given: Any, config: RunnableConfig) -> tuple[Any, RunnableConfig]:
    saved, config = await starting_point(graph, config)
    run.lease.checkpoint_id = saved.checkpoint["id"] if saved else None
    unfinished = saved if saved and private.is_unfinished(saved, graph.trigger_to_nodes) else None

    if isinstance(given, dict):
        if unfinished:
            config = await repair.close(run, graph, config, unfinished)
        elif "checkpoint_id" not in config["configurable"]:
            cast(Saver, graph.checkpointer).expect(saved)
        if given.get(admission.BROUGHT_IDS):
            given = given | {"messages": await repair.with_free_ids(graph, config, given["messages"], new_turn=True)}
        given = {key: value for key, value in given.items() if key != admission.BROUGHT_IDS}
        return given, private.as_new_turn(config)

    if saved is None:
        raise NotFoundError(f"Thread {run.lease.thread_id!r} has no turn to go on with.")
    if given and given.goto:
        if unfinished:
            await graph.aupdate_state(await repair.close(run, graph, config, unfinished), None, as_node=END)
        return None, latest_of(config)
    snapshot = await graph.aget_state(config)
    run.asked = approvals.asked(snapshot)
    if given and given.resume is not None:
        given = replace(given, resume=answers.accept(given.resume, snapshot, run.toolbox, run.context, graph.store))
        run.decisions = {key: answer["decisions"][0] for key, answer in given.resume.items() if key in run.asked}
    return given, config


async def starting_point(graph: Graph, config: RunnableConfig) -> tuple[CheckpointTuple | None, RunnableConfig]:
    saver: Any = graph.checkpointer
    latest = await saver.aget_tuple(latest_of(config))
    named = config["configurable"].get("checkpoint_id")
    if not named or (latest and latest.checkpoint["id"] == named):
        return latest, latest_of(config)  # naming it would make LangGraph store every message again
    if saved := await saver.aget_tuple(config):
        return saved, config
    # LangGraph would begin from nothing, and the thread's history would be out of reach.
    raise NotFoundError(f"The thread has no checkpoint {named!r}.")
