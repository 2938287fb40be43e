"""The rules under which a tool may run."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.tools import BaseTool

from treadle.state.context import Context
from treadle.state.effects import Effect

Predicate = Callable[[dict[str, Any], Any], bool | Awaitable[bool]]
Preview = Callable[[dict[str, Any], Any], str | Awaitable[str]]
Approver = Callable[[dict[str, Any], Any], str | Awaitable[str | None] | None]
Aftercall = Callable[[Effect], Any]

_ATTRIBUTE = "_treadle_policy"


@dataclass(frozen=True)
class Policy:
    """Treadle's options of `@tool`, whose docstring explains each."""

    permission: str | None = None
    approval: bool | Predicate = False
    preview: Preview | None = None
    effect: bool | Literal["transaction"] = False
    idempotent: bool = False
    timeout: float | None = None
    approver: str | Approver | None = None
    reconcile: Aftercall | None = None
    grace: float | None = None
    undo: Aftercall | None = None
    undo_on_failure: bool = False
    background: bool = False

    @property
    def is_empty(self) -> bool:
        return self == Policy()

    @property
    def is_audited(self) -> bool:
        """Whether a call may be put to a person, or entered in the ledger."""
        return bool(self.effect or self.approval or self.approver or self.background)

    @property
    def when_to_ask(self) -> bool | Predicate:
        """The rule for asking a person. With an approver and no rule, they are always asked."""
        return self.approval or self.approver is not None

    @property
    def may_repeat(self) -> bool:
        """Whether it is safe to run a call again after it was cut short."""
        return self.idempotent or not self.effect

    def permits(self, context: Context) -> bool:
        return self.permission is None or self.permission in context.permissions

    def find_mistake(self) -> str | None:
        """Return what is wrong with these options, if anything is."""
        if self.permission is not None and not (isinstance(self.permission, str) and self.permission):
            return 'permission= takes one name, such as "refunds"'
        if not isinstance(self.approval, bool) and not _takes_arguments(self.approval, 2):
            return "approval= takes True, or a function of (args, context)"
        is_name = isinstance(self.approver, str) and self.approver
        if self.approver is not None and not (is_name or _takes_arguments(self.approver, 2)):
            return 'approver= takes one permission, such as "refunds:approve", or a function of (args, context)'
        if self.preview is not None and not _takes_arguments(self.preview, 2):
            return "preview= takes a function of (args, context)"
        if self.effect not in (True, False, "transaction"):
            return 'effect= takes True or "transaction"'
        if self.idempotent and self.effect is not True:
            return "idempotent=True describes an effect, and goes with effect=True"
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and self.timeout > 0):
            return "timeout= takes a number of seconds above 0"
        return self._find_mistake_in_aftercare()

    def _find_mistake_in_aftercare(self) -> str | None:
        for name, function in (("reconcile", self.reconcile), ("undo", self.undo)):
            if function is not None and (isinstance(function, BaseTool) or not _takes_arguments(function, 1)):
                return f"{name}= takes a plain function of one treadle.Effect"
            if function is not None and not self.effect:
                return f"{name}= describes an effect, and goes with effect=True"
        if self.grace is not None and not (self.reconcile and isinstance(self.grace, int | float) and self.grace >= 0):
            return "grace= takes a number of seconds, and goes with reconcile="
        if not (isinstance(self.undo_on_failure, bool) and isinstance(self.background, bool)):
            return "undo_on_failure= and background= take True or False"
        if self.undo_on_failure and self.effect == "transaction":
            return 'undo_on_failure=True cannot go with effect="transaction", whose rollback would hide its steps'
        return None


CLEARED = Policy()
"""The policy of a tool's copy for one call, which has passed the guard already."""


def policy_of(tool: object) -> Policy:
    """Return a tool's policy. One that `treadle.tool` did not make has an empty one."""
    return getattr(tool, "__dict__", {}).get(_ATTRIBUTE) or Policy()


def has_policy(tool: object) -> bool:
    """Whether `treadle.tool` made this tool, so that its policy says whether it is an effect."""
    return _ATTRIBUTE in getattr(tool, "__dict__", {})


def set_policy(tool: object, policy: Policy) -> None:
    """Attach a policy. Copies of the tool keep it, and unlike `metadata`, no assignment replaces it by accident."""
    vars(tool)[_ATTRIBUTE] = policy


def _takes_arguments(function: Any, count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return True
