"""One call on its way through the guard."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException
from langgraph.prebuilt import ToolRuntime

from treadle import private
from treadle.calls import refusals, registry
from treadle.calls.arguments import Arguments
from treadle.calls.refusals import CallRefusedError
from treadle.calls.scope import CallScope, GraphTask, ModelToolCall
from treadle.calls.signature import Signature
from treadle.host.execution import Execution
from treadle.host.owner import StoredOwner
from treadle.state.effects import Stage
from treadle.store.approvals import Approval, ApprovalStatus
from treadle.store.ledger import Claim, Lasting, Origin, Outcome


class Invoker(Protocol):
    """Whatever made a call: Treadle's own ToolNode, or other code. It knows the form that the result must have."""

    is_direct: bool
    """Whether it is other code, which has called the tool's `run` or `arun`."""
    is_sync: bool
    """Whether a tool that has both functions runs the sync one."""
    loop: asyncio.AbstractEventLoop
    """Where async functions run."""

    def run_in_callers_thread(self, work: Callable[[], Any]) -> Future[Any]:
        """Run a sync tool where its caller's locks and connections are, if the caller has a thread."""

    def describe_unknown(self, name: str) -> str:
        """Return what the caller is told if there is no tool of this name."""

    def invoke(self, tool: BaseTool, args: dict[str, Any], config: RunnableConfig, *, sync: bool) -> Any:
        """Invoke a tool that has passed the guard. Unless `sync`, return a coroutine."""

    def dump(self, returned: Any) -> tuple[bool, bytes | None]:
        """Return whether what a tool returned is a success, and its form in the ledger."""

    def dump_error(self, error: ToolException) -> bytes:
        """Return the ledger's form of a ToolException."""

    def load(self, stored: bytes | None) -> Any:
        """Return a result from the ledger. None stands for a success whose result was not kept."""

    def from_message(self, message: ToolMessage) -> Any:
        """Return a result that Treadle has written in the tool's place."""

    def without_updates(self, returned: Any) -> Any:
        """Return a failed result less its state updates, which are rolled back with the tool's transaction."""


@dataclass
class GuardedCall:
    """A request to run a tool, and what has become of it so far."""

    scope: CallScope
    """Where it was made."""
    invoker: Invoker
    name: str
    signature: Signature | None
    """None if there is no tool of that name."""
    given: dict[str, Any]
    """The arguments, less any that are injected."""
    injected: dict[str, Any]
    """Injected values that a middleware or the invoking code has supplied."""
    runtime: ToolRuntime[Any, Any]
    key: str = ""
    """Its idempotency key. The guard finds that of a nested call."""
    approval_id: str = ""
    """The id under which a person is asked, if the call has no approval yet."""
    warning: str = ""
    """Why a person must be asked, although the key is new."""
    model_tool_call: ModelToolCall | None = None
    """In a plain graph, the model's call that this is, or is within."""

    effect: Outcome | None = None
    """What is known of its effect. This overrules what a middleware or a reducer makes of the result."""
    edited_args: dict[str, Any] | None = None
    decided_by: str | None = None
    """Who approved, edited or rejected it."""
    approval_status: ApprovalStatus | None = None
    """How its approval stands, if it has been put to a person."""
    was_made_before: bool = False
    """Whether this is a nested call that an earlier execution of its parent made too."""
    was_checked: bool = False
    """Whether it has been through the guard already, as when a middleware then replaces its tool."""
    was_asked: bool = False
    """Whether a question about it was withdrawn. It must then be asked again, whatever its rule says now."""
    has_run: bool = False
    """Whether its tool's function has been started in this execution."""
    was_replayed: bool = False
    """Whether the ledger has answered it."""
    decision_has_changed: bool = False
    """Set by `overtaken`. It is a flag, and not only an exception, since a middleware could swallow that."""

    @property
    def task(self) -> GraphTask:
        return self.scope.task

    @property
    def execution(self) -> Execution:
        return self.scope.task.execution

    @property
    def parent_key(self) -> str:
        """The key under which a nested call is stored, by which the result of a model's open call is found."""
        if self.model_tool_call and self.scope.key == self.task.around_key:
            return self.model_tool_call.key
        return self.scope.key

    @property
    def card_id(self) -> str | None:
        """The id of the model's call that this is, or is within."""
        if self.model_tool_call:
            return self.model_tool_call.id
        if self.task.is_plain:
            return self.runtime.tool_call_id  # Any reply is in a subgraph's state.
        return self.task.call_id

    @property
    def tool_call(self) -> ToolCall:
        return ToolCall(name=self.name, args=self.given, id=self.runtime.tool_call_id)

    @property
    def is_background_job(self) -> bool:
        """Whether this is the call that its execution runs in the background."""
        return self.execution.background_key == self.key

    def stored_owner(self) -> StoredOwner:
        """Return the caller, as they are stored for work that follows from this call."""
        assert self.execution.invocation is not None, "a call is made only in a run"
        return StoredOwner.of(self.execution.invocation)

    def tracked(self, *, has_siblings: bool) -> AbstractContextManager[None]:
        """Return a context manager within which the call's scope waits for it, and hears of its pause."""
        return self.scope.calling(self.name, private.task_address(self.runtime.config), has_siblings=has_siblings)

    def report_effect(self) -> None:
        """Tell the enclosing code's scope what became of this call's effect."""
        if self.effect in ("succeeded", "unknown"):
            self.scope.is_in_doubt = True
        if self.effect == "unknown":
            self.task.unknown_keys.add(self.key)

    def unknown_outcome(self) -> CallRefusedError:
        """Return the report that this effect may have happened, with any refusal that cut it short."""
        return refusals.unknown_outcome(self.name, self.key, self.task.refusals)

    def overtaken(self) -> CallRefusedError:
        """Note that a person changed their decision just as it was being acted on, and return the error to raise."""
        self.decision_has_changed = True
        return CallRefusedError("Not run: the decision on this call has changed.")

    def claim(self, args: dict[str, Any], approver: str | None = None, lasting: Lasting | None = None) -> Claim:
        """Return a new attempt's claim on the ledger."""
        execution = self.execution
        message_id = str(self.task.message_id)
        return Claim(
            self.key, execution.caller.user_id, execution.lease, message_id, self.name, args, approver, lasting
        )


@dataclass(frozen=True)
class ClearedCall:
    """A call that may run, unless the ledger has it already."""

    call: GuardedCall
    arguments: Arguments
    approval: Approval | None
    approver: str | None

    def claim(self, stage: Stage | None = None) -> Claim:
        """Return a new attempt's claim, with all that is needed to finish or undo the call after its turn."""
        call = self.call
        signature = self.arguments.signature
        policy = signature.policy
        if call.is_background_job:
            stage = "background"
        origin = Origin(
            agent=call.execution.agent,
            call_id=call.card_id,
            tool_reference=registry.reference(signature.tool),
            is_nested=call.invoker.is_direct or call.key != call.task.key,
            is_effect=bool(policy.effect),
        )
        owner = call.stored_owner()
        if policy.undo:
            owner = replace(owner, auth_user=None)  # Those fields may be secrets, and this is kept for months.
        lasting = Lasting(
            origin,
            owner.dumps(),
            reconciles=policy.reconcile is not None and stage != "queued",
            can_undo=policy.undo is not None,
            saga_keys=call.scope.saga_keys if policy.effect else (),
            stage=stage,
            outlives_lease=stage == "queued" or (stage == "background" and policy.may_repeat),
        )
        return call.claim(self.arguments.shown, self.approver, lasting)
