"""A second person's decision on a request for review, and its withdrawal by the requester."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from langgraph.prebuilt import ToolRuntime

from treadle.calls import direct, edits, review
from treadle.calls.previews import PolicyRunner
from treadle.calls.refusals import CallRefusedError
from treadle.calls.signature import Signature
from treadle.deferred import owners
from treadle.errors import ConflictError, InvalidAnswerError, NotFoundError, PermissionDeniedError
from treadle.host import answers, decisions
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import Graph, as_node_input, read_state
from treadle.host.execution import Invocation
from treadle.host.factory import Access
from treadle.host.host import Host
from treadle.state.context import Context
from treadle.state.reviews import ApprovalRequest
from treadle.state.turn import Edit
from treadle.state.values import clean
from treadle.store import reviews, schedules
from treadle.store.approvals import Approval, EditedArguments
from treadle.store.database import Database
from treadle.store.reviews import Review


async def find_for_approver(database: Database, agents: list[str], request_id: object, approver: Context) -> Review:
    """Return a request that this person may decide. Any other is not found, unless it is their own."""
    found = await reviews.find(database, agents, str(clean(request_id)))
    if found and found.approval.user_id == approver.user_id:
        raise PermissionDeniedError("You cannot decide your own request. Someone else must, or you can withdraw it.")
    if found is None or found.approval.approver_permission not in approver.permissions:
        raise NotFoundError(f"There is no request {str(request_id)[:100]!r} that you may decide.")
    return found


async def withdraw(
    database: Database, agents: list[str], thread_id: str, user_id: str, request_id: object
) -> ApprovalRequest:
    """Withdraw a request of the user's thread, unless its call has started."""
    found = await reviews.find(database, agents, str(clean(request_id)))
    if found is None or (found.approval.thread_id, found.approval.user_id) != (thread_id, user_id):
        raise NotFoundError(f"The thread has no request {str(request_id)[:100]!r}.")
    return replace(found, approval=await reviews.withdraw(database, found.approval)).to_request()


@dataclass(frozen=True)
class Decider:
    """One approver, at one request that `find_for_approver` gave them. Use it on the main loop."""

    host: Host
    hosted: HostedGraph
    review: Review
    approver: Context
    tool_loop: asyncio.AbstractEventLoop

    async def decide(self, answer: Any, *, revision: int | None = None, key_id: str | None = None) -> ApprovalRequest:
        """Record True, False, `Reject`, `Edit` or one of LangChain's decisions. Only the first decision counts."""
        approval = self.review.approval
        reviews.check_pending(approval, revision)
        given = answers.check_decision(answer, approval.tool)
        decision = decisions.to_decision(approval.id, {"decisions": [given]}, self.approver.user_id)
        permission = str(approval.approver_permission)
        if decision.edit:
            edit, permission = await owners.apart_from_caller(self._check_edit(decision.edit.sent))
            decisions.check_unchanged(edit, _seen_preview(approval, given["edited_action"].get("description")))
            decision = replace(decision, edit=edit)
        decided = await reviews.decide(self.host.database, approval, decision, permission=permission, api_key_id=key_id)
        return replace(self.review, approval=decided).to_request()

    async def preview(self, args: Mapping[str, Any]) -> ApprovalRequest:
        """Return the request as it would be with these arguments. Nothing is decided, and nothing runs."""
        approval = self.review.approval
        reviews.check_pending(approval, None)
        given = answers.check_decision(Edit(args), approval.tool)
        edit, permission = await owners.apart_from_caller(self._check_edit(given["edited_action"]["args"]))
        edited = replace(approval, edit=edit, approver_permission=permission)
        return replace(self.review, approval=edited).to_request()

    async def _check_edit(self, sent: dict[str, Any]) -> tuple[EditedArguments, str]:
        """Check an edit as the requester, whose call it is. Return it with the permission that it needs."""
        approval = self.review.approval
        requester = await self._find_requester()
        caller = requester.caller
        config = self.hosted.adapter.build_config(requester.config, caller, requester.assistant_id, requester.auth_user)
        async with self.host.open_graph(self.hosted, caller, Access("threads.read", config)) as graph:
            signature = self._find_signature(graph)
            snapshot, _ = await read_state(graph, config, graph.aget_state)
            context = direct.context_for(signature, caller, None)
            state = as_node_input(graph, snapshot.values)
            runtime = ToolRuntime(state, context, config, lambda _: None, "edit", graph.store)
            injected = signature.injected_values(runtime, {})
            runner = PolicyRunner(caller, self.tool_loop, self.host.limits.tool_seconds)
            shown = _as_shown(approval)
            edit = await edits.check(shown, sent, signature, injected, runner)
            _, arguments = edits.validate(shown, sent, signature, injected)
            try:
                needed = await review.find_approver(runner, arguments)
            except CallRefusedError as refusal:
                raise decisions.edit_refused(refusal) from None
        if needed is not None and needed not in self.approver.permissions:
            raise PermissionDeniedError(
                f"The edit was refused, and the call is still pending. These arguments need the permission {needed}."
            )
        return edit, needed or str(approval.approver_permission)

    async def _find_requester(self) -> Invocation:
        approval = self.review.approval
        schedule = await schedules.find(self.host.database, "review", approval.id)
        if schedule is None:
            raise ConflictError("The request has just ended.")
        config = self.hosted.check_config({"configurable": {"thread_id": approval.thread_id}})
        invocation = Invocation(None, config, Context(approval.user_id), self.tool_loop)
        try:
            return await owners.act_as(self.host, self.hosted, schedule.owner, invocation)
        except owners.RevokedError as error:
            raise decisions.edit_refused(error) from None

    def _find_signature(self, graph: Graph) -> Signature:
        approval = self.review.approval
        if approval.is_nested:
            is_made_per_run = self.hosted.factory is not None
            tool = review.find_tool(graph, approval.tool, approval.tool_reference, is_made_per_run=is_made_per_run)
        else:
            tool = next(iter(review.tools_in(graph, approval.tool)), None)
        if tool is None:
            raise InvalidAnswerError(
                f"{approval.tool} cannot be edited, because this process cannot find the tool to check the edit. "
                "Approve or reject it."
            )
        return Signature(tool)


def _as_shown(approval: Approval) -> Approval:
    """Return the approval with the arguments that its approver saw, which the requester may have edited."""
    if approval.edit is None:
        return approval
    return replace(approval, given=approval.edit.given or {}, args=approval.final_args)


def _seen_preview(approval: Approval, description: Any) -> Any:
    """Return the preview within a description that `Decider.preview` gave, which ends with any warning."""
    if isinstance(description, str) and approval.warning:
        return description.removesuffix(approval.warning).strip()
    return description
