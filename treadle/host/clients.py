"""What a client may do to its own thread. A client is not trusted, so this is less than the application's code may."""

from collections.abc import Sequence
from typing import Any, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, StateSnapshot, StateUpdate

from treadle.host import pauses
from treadle.host.checkpoints import fields_of
from treadle.host.execution import Execution
from treadle.host.update_messages import missing_from
from treadle.state.context import Context
from treadle.state.messages import messages_in
from treadle.store import ledger, reviews, threads, updates
from treadle.store.approvals import Approval
from treadle.store.checkpoints import LAST_UPDATE
from treadle.store.database import Database

Supersteps = Sequence[Sequence[StateUpdate]]
"""Updates of a state. Those of one inner list are applied together, as the results of parallel nodes are."""


class ClientRules(Protocol):
    """The part of an adapter that the run service uses. Each check raises InvalidInputError."""

    def check_input(self, given: Any) -> Any:
        """Return a run's input, in a form that the adapter takes. None goes on with an unfinished turn."""

    def check_command(self, command: Command[Any]) -> Any:
        """Return a run's command, in a form that the adapter takes."""

    def check_stream_modes(self, modes: Sequence[str]) -> None:
        """Refuse a mode that would show the client more than it should see."""

    def check_updates(self, supersteps: Supersteps) -> Supersteps:
        """Return updates of the state that are safe to store."""

    async def apply_updates(
        self, execution: Execution, config: RunnableConfig, supersteps: Supersteps
    ) -> RunnableConfig:
        """Store updates that have been checked, and return the new checkpoint's config."""

    async def copy_state(self, execution: Execution, source: StateSnapshot) -> None:
        """Fill the execution's empty thread from another of the caller's, so that no effect can repeat unasked."""

    async def prune(self, execution: Execution) -> None:
        """Delete all of the thread's checkpoints but the latest."""

    def output(self, values: Any) -> Any:
        """Return the part of a state that is a run's result."""

    async def call_outcomes(self, database: Database, user_id: str, snapshot: StateSnapshot) -> dict[str, Any]:
        """Return what the ledger knows of the calls that have no result in a state, as after a stop, by call id."""


async def inherit_calls(database: Database, caller: Context, source: StateSnapshot, copy_id: str) -> bool:
    """Tell a copy of the original's effects and pending calls, and return whether there are any.

    The copy has new keys, so it must know of them to ask before it repeats one.
    """
    source_id = source.config["configurable"]["thread_id"]
    # A review that ends meanwhile is found in the ledger and among the updates, so those are read after this.
    waiting = await reviews.list_unreported(database, source_id)
    started = await ledger.started_in_thread(database, caller.user_id, source_id)
    inherited = {entry.key: entry.message_id for entry in started}
    # The copy is told that a pending call did not run. If the original runs it, no message of the copy made it.
    pause = await pauses.read(database, source)
    inherited |= {approval.key: "" for approval in pause.approvals.values() if approval.is_open}
    inherited |= {approval.key: "" for approval in waiting}
    await threads.inherit_calls(database, copy_id, inherited)
    await _inherit_updates(database, caller.user_id, source, copy_id, waiting)
    return bool(inherited)


async def _inherit_updates(
    database: Database, user_id: str, source: StateSnapshot, copy_id: str, waiting: list[Approval]
) -> None:
    """Give a copy the updates that have yet to enter the original's state, and one for each review that has none."""
    metadata: Any = source.metadata or {}
    source_id = source.config["configurable"]["thread_id"]
    newer = await updates.of_thread(database, source_id, user_id, after=int(metadata.get(LAST_UPDATE, 0)))
    not_entered = missing_from(messages_in(fields_of(source)), newer)
    await updates.copy(database, not_entered, copy_id, user_id)
    reported = {update.data.get("approval_id") for update in not_entered}
    for approval in waiting:
        if approval.id not in reported:
            await reviews.report_not_copied(database, approval, copy_id)
