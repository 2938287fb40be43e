"""The tools that the caller may use, calling one without the model, and previewing an edit of a call."""

from typing import Any, Literal

from fastapi import Request

from treadle.calls.signature import Signature
from treadle.errors import ConflictError, NoPreviewError, NotFoundError, PermissionDeniedError
from treadle.runs.run import DirectCall
from treadle.server.bodies import Body, ContextBody, Id, check_sent_arguments
from treadle.server.dependencies import Caller, OwnAssistants, Runs, ThreadId, new_router
from treadle.server.responses import Json
from treadle.server.routes.runs import IdempotencyKey, accepted_response, submit_run
from treadle.server.run_bodies import ExpectedCheckpoint, NewRun, StreamMode

router = new_router("tools")

DIRECT_CALLS = "tools:call"


class NewCall(Body):
    name: Id
    assistant_id: str | None = None
    args: dict[str, Any] = {}
    context: ContextBody = ContextBody()
    stream_mode: list[StreamMode] = ["values"]
    if_not_exists: Literal["create", "reject"] = "reject"
    expected_checkpoint_id: ExpectedCheckpoint = None


class EditPreview(Body):
    args: dict[str, Any]
    context: ContextBody = ContextBody()


def _when_approval_is_needed(signature: Signature) -> str:
    if callable(signature.policy.when_to_ask):
        return "sometimes"
    if signature.policy.when_to_ask:
        return "always"
    return "never"


def _tool_view(signature: Signature) -> dict[str, Any]:
    return {
        "name": signature.tool.name,
        "description": signature.tool.description,
        "parameters": signature.definition.get("function", {}).get("parameters", {}),
        "approval": _when_approval_is_needed(signature),
        "approver": signature.policy.approver is not None,
        "effect": bool(signature.policy.effect),
    }


@router.get("/tools")
async def list_tools(user: Caller, own: OwnAssistants, assistant_id: str | None = None) -> Json:
    """Each with the JSON Schema that the model is offered. By default, those of the first agent."""
    assistant = await own.for_run(assistant_id, None)
    if own.is_default(assistant.assistant_id):  # Its filter is not applied, just as for a run.
        await own.authorizer.ask("assistants", "read", {"assistant_id": assistant.assistant_id, "metadata": {}})
    agent = own.agents.get(assistant.graph_id)
    toolbox = agent.agent.toolbox
    return Json([_tool_view(toolbox.signature(tool)) for tool in toolbox.permitted(user)])


@router.post("/threads/{thread_id}/approvals/{approval_id}/preview")
async def preview_edit(thread_id: ThreadId, approval_id: Id, body: EditPreview, user: Caller, runs: Runs) -> Json:
    """A pending call as it would be with these arguments. Nothing is decided, and nothing runs."""
    try:
        return Json(await runs.preview_edit(user, thread_id, approval_id, body.args, body.context.timezone))
    except NoPreviewError as error:
        raise ConflictError(str(error)) from None


@router.post("/threads/{thread_id}/calls")
async def call_tool(
    request: Request,
    thread_id: ThreadId,
    body: NewCall,
    user: Caller,
    runs: Runs,
    own: OwnAssistants,
    idempotency_key: IdempotencyKey = None,
) -> Json:
    """Accept a run that calls one tool, with the same checks and approvals as the model's. Needs `tools:call`."""
    if DIRECT_CALLS not in user.permissions:
        raise PermissionDeniedError(f"Calling a tool directly needs the permission {DIRECT_CALLS}.")
    assistant = await own.for_run(body.assistant_id, thread_id)
    agent = own.agents.get(assistant.graph_id)
    signature = agent.agent.toolbox.get(body.name)
    if signature is None or not signature.policy.permits(user):
        raise NotFoundError(f"You have no tool named {body.name!r}. GET /tools lists yours.")
    check_sent_arguments(await request.body())

    new_run = NewRun.model_validate(body.model_dump(exclude={"name", "args"}, exclude_unset=True))
    call = DirectCall(body.name, body.args)
    run = await submit_run(request, runs, user, thread_id, new_run, idempotency_key, direct_call=call)
    return accepted_response(run)
