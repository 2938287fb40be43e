"""Putting a call to a second person: who must decide, and whether the turn can go on meanwhile."""

import logging
from dataclasses import replace
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.pregel import Pregel

from treadle.calls import injection, registry
from treadle.calls.arguments import Arguments
from treadle.calls.call import GuardedCall
from treadle.calls.policy import policy_of
from treadle.calls.previews import PolicyRunner
from treadle.calls.refusals import CallRefusedError
from treadle.calls.signature import Signature
from treadle.host.checkpoints import Graph
from treadle.store import reviews
from treadle.store.approvals import Approval, Question
from treadle.store.ledger import Origin

log = logging.getLogger("treadle.tools")


async def find_approver(runner: PolicyRunner, arguments: Arguments) -> str | None:
    """Return the permission whose holders decide on these arguments, or None if the thread's owner does."""
    rule = arguments.signature.policy.approver
    if not callable(rule):
        return rule
    name = arguments.signature.tool.name
    try:
        permission = await runner.run(rule, arguments)
        if permission is not None and not (isinstance(permission, str) and permission):
            raise TypeError(f"approver= must give a permission or None, and gave {permission!r}.")
    except Exception:
        log.exception("The approver rule of %s failed", name)
        raise CallRefusedError(f"Not run: it could not be determined who must approve {name}.") from None
    return permission


async def ask(call: GuardedCall, arguments: Arguments, question: Question, permission: str) -> Approval:
    """Store a request for review, unless the same call is waiting already."""
    execution = call.execution
    async with execution.asking:
        is_deferred = can_defer(call, arguments.signature)
        await _check_is_new(call, arguments)
        question = replace(question, **_describe_review(call, permission, is_deferred))
        seconds = execution.limits.approval_seconds
        return await reviews.ask(execution.database, execution.lease, question, seconds, call.stored_owner().dumps())


async def refer(call: GuardedCall, arguments: Arguments, approval: Approval, permission: str) -> Approval:
    """Put an approved call to the holders of a permission that its approver was not asked for, as after an edit."""
    execution = call.execution
    referred = replace(approval, description=approval.final_description)
    if approval.edit and approval.edit.preview is not None:
        referred = replace(referred, preview=approval.edit.preview)
    async with execution.asking:
        if approval.approver_permission:
            referred = replace(referred, approver_permission=permission)
        else:
            await _check_is_new(call, arguments)
            referred = replace(referred, **_describe_review(call, permission, can_defer(call, arguments.signature)))
        seconds = execution.limits.approval_seconds
        stored = await reviews.refer(
            execution.database, execution.lease, referred, seconds, call.stored_owner().dumps()
        )
    if stored is None:
        raise call.overtaken()
    return stored


def awaiting(approval: Approval) -> CallRefusedError:
    """Return what a model is told of a call that waits for review, while its turn goes on."""
    text = (
        f"Not run yet: {approval.tool} is awaiting review by someone else. Do not call it again, and do not say that "
        "it is done. Tell the user that the request is waiting. An update will follow when it has been decided."
    )
    if approval.has_started:
        text = f"{approval.tool} has been reviewed and started. Do not call it again. An update gives its outcome."
    return CallRefusedError(text, outcome="pending", approval_id=approval.id)


def find_tool(graph: Graph, name: str, reference: str | None, *, is_made_per_run: bool) -> BaseTool | None:
    """Return a tool outside the code that invoked it: from one of the graph's ToolNodes, or else from the process.

    Any tool of the process may be one that a factory made for another user, so a factory's graph has only its own.
    """
    if reference is None:
        return None
    for tool in tools_in(graph, name):
        if registry.reference(tool) == reference:
            return tool
    if is_made_per_run:
        return None
    return registry.find_only(reference)


def find_called_tool(graph: Graph, name: str, origin: Origin, *, is_made_per_run: bool) -> BaseTool | None:
    """Return the tool of an earlier call. One of the agent's own is known by its name, as it is to its model."""
    if not origin.is_nested:
        own = next(iter(tools_in(graph, name)), None)
        if own:
            return own
    return find_tool(graph, name, origin.tool_reference, is_made_per_run=is_made_per_run)


def tools_in(graph: Graph, name: str) -> list[BaseTool]:
    """Return the tools of this name in the ToolNodes of a graph and its subgraphs."""
    graphs = [graph, *(each for _, each in graph.get_subgraphs(recurse=True) if isinstance(each, Pregel))]
    nodes = [node.bound for each in graphs for node in each.nodes.values()]
    return [node.tools_by_name[name] for node in nodes if isinstance(node, ToolNode) and name in node.tools_by_name]


async def _check_is_new(call: GuardedCall, arguments: Arguments) -> None:
    """Refuse a call that its thread has asked for already, or that is one too many."""
    execution = call.execution
    user_id = execution.caller.user_id
    for waiting in await reviews.list_open(execution.database, execution.thread_id):
        if not waiting.is_deferred or waiting.tool != call.name or waiting.has_expired:
            continue
        if arguments.repeats(waiting.args) or arguments.repeats(waiting.final_args):
            raise awaiting(waiting)
    if await reviews.count_open(execution.database, user_id) >= reviews.MAX_OPEN:
        raise CallRefusedError(
            f"Not run: the user has {reviews.MAX_OPEN} requests awaiting review, which is the limit. "
            "They can withdraw one, or wait for a decision."
        )


def _describe_review(call: GuardedCall, permission: str, is_deferred: bool) -> dict[str, Any]:
    """Return the fields that make a question a review."""
    return {
        "approver_permission": permission,
        "is_deferred": is_deferred,
        "checkpoint_id": call.execution.lease.checkpoint_id,
        "message_id": call.task.message_id,
    }


def can_defer(call: GuardedCall, signature: Signature) -> bool:
    """Whether a model made the call, and so can be told to wait, and the call can be made again without its caller."""
    if call.key == call.task.key:
        return True
    if call.scope.saga_keys:
        return False  # It could run after the call around it has failed, and would not be undone.
    if call.runtime.tool_call_id is None or signature.only_from_caller(call.injected):
        return False
    is_graphs_own = call.model_tool_call is not None and call.model_tool_call.id == call.runtime.tool_call_id
    if not is_graphs_own and any(injection.marker(hint, InjectedState) for hint in signature.hints.values()):
        return False  # It needs a sub-agent's state, which will be gone.
    execution = call.execution
    reference = registry.reference(signature.tool)
    found = find_tool(execution.graph, call.name, reference, is_made_per_run=execution.is_made_per_run)
    return policy_of(found) == signature.policy
