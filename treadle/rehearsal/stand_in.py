"""What answers in place of the tools, and of the people who approve their calls, while one case is played."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from treadle.calls import arguments as validating
from treadle.calls import refusals, review
from treadle.calls.arguments import Arguments
from treadle.calls.call import ClearedCall, GuardedCall
from treadle.calls.previews import PolicyRunner
from treadle.calls.refusals import CallRefusedError
from treadle.cases.case import RecordedCall
from treadle.rehearsal.matching import CallArguments
from treadle.rehearsal.recording import MadeCall, Recording
from treadle.state.messages import new_id

_APPROVER = "recording"


@dataclass(frozen=True)
class Options:
    """What a rehearsal lets run, and what it overlooks."""

    allow: frozenset[str]
    ignore: frozenset[str]
    run_rules: bool


class RecordedTools:
    """The `StandIn` of one play."""

    def __init__(self, recording: Recording, options: Options) -> None:
        self.recording = recording
        self.options = options
        self.turn = 0
        self.offered: dict[str, BaseTool] = {}
        self.withheld: set[str] = set()
        """The tools that the model was not offered, because its provider would run them."""
        self.asked_by_graph: set[str] = set()
        """The tools about which a middleware or a node has asked a person."""
        self.unanswered_ids: set[str] = set()
        """The interrupts of the calls that no one decided."""
        self.call_ids: set[str | None] = set()
        self._by_key: dict[tuple[str, str], MadeCall] = {}

    def offer(self, tools: Sequence[Any]) -> list[Any]:
        kept = []
        for tool in tools:
            if isinstance(tool, BaseTool):
                self.offered[tool.name] = tool
            elif function := _function_in(tool):
                self.offered[function["name"]] = _as_tool(function)
            elif _name_of_providers_tool(tool) not in self.options.allow:
                self.withheld.add(_name_of_providers_tool(tool))
                continue
            kept.append(tool)
        return kept

    async def answer(
        self, call: GuardedCall, arguments: Arguments, run: Callable[[ClearedCall], Awaitable[Any]]
    ) -> Any:
        identity = (call.key, arguments.signature.tool.name)
        made = self._by_key.get(identity)  # After a pause, the code around a call makes it again.
        if made is None:
            made = self._by_key[identity] = self.note(arguments, call.runtime.tool_call_id)
            await self._find_who_is_asked(call, arguments, made)
        recorded = made.entry.call if made.entry else None
        if recorded and made.asks and recorded.approval == "unanswered" and not recorded.has_outcome:
            self.unanswered_ids.add(call.approval_id)
            question = {"action_requests": [{"name": made.tool, "args": arguments.shown}]}
            raise GraphInterrupt((Interrupt(question, id=call.approval_id),))
        if recorded and made.asks:
            call.edited_args = recorded.edited_args
        if not _may_run(made):
            result = recorded_result(made, call.runtime.tool_call_id)
            return call.invoker.from_message(result) if isinstance(result, ToolMessage) else result
        if call.edited_args is not None:
            arguments = validating.validate(arguments.signature, call.edited_args, arguments.injected)
        return await run(ClearedCall(call, arguments, None, _APPROVER if made.asks else None))

    def note(self, arguments: Arguments, call_id: str | None) -> MadeCall:
        """Note a valid call, and match it."""
        name = arguments.signature.tool.name
        is_effect = self.recording.is_effect(arguments.signature.tool)
        compared = CallArguments(arguments.given, arguments)
        made = MadeCall(name, compared, self.turn, is_effect, is_allowed=name in self.options.allow)
        self.call_ids.add(call_id)
        self.recording.add(made)
        return made

    async def _find_who_is_asked(self, call: GuardedCall, arguments: Arguments, made: MadeCall) -> None:
        """Apply the tool's rules. One that is a function could reach the outside, so the recording answers for it."""
        policy = arguments.signature.policy
        recorded = made.entry.call if made.entry else None
        runs_rules = made.is_allowed or self.options.run_rules
        runner = PolicyRunner(call.execution.caller, call.invoker.loop, call.execution.limits.tool_seconds)
        rule = policy.when_to_ask
        if isinstance(rule, bool):
            made.asks = rule
        elif runs_rules:
            made.asks = await _apply(rule, runner, arguments)
        else:
            made.asks = bool(recorded and recorded.approval)
        if callable(policy.approver) and not runs_rules:
            made.approver = recorded.approver if recorded else None
        elif made.asks:
            made.approver = await review.find_approver(runner, arguments)
        made.asks = made.asks or made.tool in self.asked_by_graph or bool(recorded and recorded.warned)


def recorded_result(made: MadeCall, call_id: str | None) -> Any:
    """Return what a call gave when it was recorded: a message if it has an id, or else the value. Or raise."""
    if made.entry is None:
        raise CallRefusedError(f"Not run: no result is available for {made.tool} with these arguments.")
    recorded = made.entry.call
    if recorded.was_stopped and not made.asks:
        raise CallRefusedError(f"Not run: no result is available for {made.tool} without an approval.")
    if made.is_allowed and not recorded.was_stopped:
        raise CallRefusedError(f"Not run: {made.tool} needs approval, and no decision is available.")
    if not recorded.has_outcome:
        raise refusals.not_approved("rejected")
    if call_id is not None:
        return _to_message(recorded, call_id)
    if recorded.error is not None:
        raise ToolException(recorded.error)
    return recorded.result


def _may_run(made: MadeCall) -> bool:
    """Whether a call really runs. An allowed tool still never runs unasked, nor against a recorded decision."""
    recorded = made.entry.call if made.entry else None
    if not made.is_allowed or (recorded and recorded.was_stopped):
        return False
    return not made.asks or bool(recorded and recorded.approval)


def _to_message(recorded: RecordedCall, call_id: str) -> ToolMessage:
    address: dict[str, Any] = {"id": new_id(), "name": recorded.tool, "tool_call_id": call_id}
    if recorded.error is not None:
        return ToolMessage(recorded.error, status="error", **address)
    text = recorded.result
    if not isinstance(text, str):
        text = json.dumps(text, ensure_ascii=False)
    return ToolMessage(text, artifact=recorded.artifact, **address)


async def _apply(rule: Callable[..., Any], runner: PolicyRunner, arguments: Arguments) -> bool:
    try:
        return bool(await runner.run(rule, arguments))
    except Exception:
        return True  # The guard, too, asks a person when a rule fails.


def _function_in(definition: dict[str, Any]) -> dict[str, Any] | None:
    """Return the function that a tool's definition describes, which a middleware would run. Otherwise None."""
    function: dict[str, Any] = definition.get("function", definition)
    if definition.get("type", "function") == "function" and "name" in function:
        return function
    return None


def _as_tool(function: dict[str, Any]) -> BaseTool:
    def never_supplied(**args: Any) -> str:
        raise ToolException(f"No middleware has run {function['name']}.")

    schema = function.get("parameters") or function.get("input_schema") or {"type": "object", "properties": {}}
    description = function.get("description") or function["name"]
    return StructuredTool(name=function["name"], description=description, args_schema=schema, func=never_supplied)


def _name_of_providers_tool(definition: dict[str, Any]) -> str:
    return str(definition.get("name") or definition.get("type") or next(iter(definition), ""))
