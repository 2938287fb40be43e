"""The tools that the caller may use, and calling one without the model."""

import json
from typing import Any, Literal

from fastapi import Request

from treadle.calls.signature import Signature
from treadle.errors import InvalidInputError, NotFoundError, PermissionDeniedError
from treadle.server import views
from treadle.server.bodies import Body, Id
from treadle.server.dependencies import Backend, Caller, Json, ThreadId, routes
from treadle.server.following import address
from treadle.server.submitting import ContextBody, IdempotencyKey, Mode, NewRun, submit
from treadle.state.messages import direct_call
from treadle.state.values import check_json

router = routes("tools")

DIRECT_CALLS = "tools:call"


class NewCall(Body):
    name: Id
    args: dict[str, Any] = {}
    context: ContextBody = ContextBody()
    stream_mode: list[Mode] = ["values"]
    if_not_exists: Literal["create", "reject"] = "reject"


def _described(signature: Signature) -> dict[str, Any]:
    approval = signature.policy.approval
    return {
        "name": signature.tool.name,
        "description": signature.tool.description,
        "parameters": signature.definition.get("function", {}).get("parameters", {}),
        "approval": "sometimes" if callable(approval) else "always" if approval else "never",
        "effect": bool(signature.policy.effect),
    }


@router.get("/tools")
async def list_tools(request: Request, user: Caller) -> Json:
    """Each with the JSON Schema that the model is offered."""
    toolbox = request.app.state.agent.toolbox
    return Json([_described(toolbox.signature(tool)) for tool in toolbox.permitted(user)])


@router.post("/threads/{thread_id}/calls")
async def call_tool(
    request: Request,
    thread_id: ThreadId,
    body: NewCall,
    user: Caller,
    service: Backend,
    idempotency_key: IdempotencyKey = None,
) -> Json:
    """Accept a run that calls one tool, with the same checks and approvals as the model's. Needs `tools:call`."""
    if DIRECT_CALLS not in user.permissions:
        raise PermissionDeniedError(f"Calling a tool directly needs the permission {DIRECT_CALLS}.")
    signature = request.app.state.agent.toolbox.get(body.name)
    if signature is None or not signature.policy.permits(user):
        raise NotFoundError(f"You have no tool named {body.name!r}. GET /tools lists yours.")
    try:
        check_json(json.loads(await request.body()).get("args"))  # as sent: cleaning has changed any such number
    except InvalidInputError as error:
        raise InvalidInputError(f"The call was refused: {error}.") from None

    options = NewRun.model_validate(body.model_dump(exclude={"name", "args"}))
    given = {"messages": [direct_call(body.name, body.args)]}
    run = await submit(request, service, user, thread_id, options, idempotency_key, given=given)
    return Json(views.run(run), headers={"Content-Location": address(run), "Location": f"{address(run)}/stream"})
