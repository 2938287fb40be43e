"""Which `@auth.on` handler each route goes through. `authorize` runs before every route that needs credentials.

A route under one thread is checked here, with no help from the route. Any other must be listed below. One that is not
is closed while there are handlers, so forgetting a route never opens it.
"""

import contextlib
from typing import Any
from uuid import UUID

from fastapi import Request

from treadle.errors import PermissionDeniedError
from treadle.server.authorizer import Action
from treadle.server.dependencies import Caller, get_authorizer
from treadle.state.values import clean

_THREAD = "/threads/{thread_id}"

_ATTACHMENTS = ("/attachments", "/attachments/{attachment_id}", "/attachments/{attachment_id}/scaled")
UNGUARDED = (
    "/me",
    "/usage",
    "/usage/budgets",
    "/session",
    "/documents",
    "/memories",
    "/memories/{memory_id}",
    *_ATTACHMENTS,
)
"""These touch no thread, run, assistant or Store item."""

BY_PERMISSION = (
    "/approvals",
    "/approvals/{approval_id}",
    "/approvals/{approval_id}/preview",
    "/desk/webhooks",
    "/desk/webhooks/{delivery_id}/retry",
    "/desk/access",
    "/desk/audit",
    "/desk/audit.csv",
    "/desk/outcomes",
    "/desk/overview",
    "/desk/overview/threads",
    "/effects/{key}/settle",
    "/effects/{key}/undo",
    "/staff/handoffs",
    "/staff/threads",
    "/staff/threads/{thread_id}",
    "/staff/threads/{thread_id}/case",
    "/staff/threads/{thread_id}/timeline",
    "/staff/threads/{thread_id}/takeover",
    "/staff/threads/{thread_id}/replies",
    "/staff/threads/{thread_id}/handback",
)
"""These reach other users' things, and each checks a permission. A global handler gets them as the resource "desk"."""

# These ask by themselves, since the handler must see their body, or they work on many things at once.
_ASK_BY_THEMSELVES = {
    ("POST", "/threads"),
    ("POST", "/threads/search"),
    ("POST", "/threads/count"),
    ("POST", "/threads/prune"),
    ("PATCH", _THREAD),
    ("POST", f"{_THREAD}/runs"),
    ("POST", f"{_THREAD}/runs/stream"),
    ("POST", f"{_THREAD}/runs/wait"),
    ("POST", f"{_THREAD}/calls"),
    ("POST", "/runs"),
    ("POST", "/runs/stream"),
    ("POST", "/runs/wait"),
    ("POST", "/runs/batch"),
    ("POST", "/runs/cancel"),
    ("POST", f"{_THREAD}/runs/crons"),
    ("GET", "/audit"),
    ("GET", "/tools"),
    ("GET", "/unread"),
}
_GROUPS_THAT_ASK = ("/assistants", "/store/", "/runs/crons", "/reminders")

# Under a thread, a GET is a read, a DELETE is a delete, and anything else is an update, except for these.
_ACTIONS: dict[tuple[str, str], Action] = {
    ("POST", f"{_THREAD}/state/checkpoint"): "read",
    ("POST", f"{_THREAD}/history"): "read",
    ("POST", f"{_THREAD}/copy"): "read",
    ("POST", f"{_THREAD}/read"): "read",
    ("POST", f"{_THREAD}/approvals/{{approval_id}}/preview"): "read",
    ("DELETE", f"{_THREAD}/approvals/{{approval_id}}"): "update",
    ("DELETE", f"{_THREAD}/feedback/{{message_id:path}}"): "update",
    ("GET", f"{_THREAD}/runs"): "search",
}
_ACTIONS_BY_METHOD: dict[str, Action] = {"GET": "read", "DELETE": "delete"}
_FALSE_IN_A_QUERY = ("0", "f", "false", "n", "no", "off")


async def authorize(request: Request, _: Caller) -> None:
    """Authenticate the caller, and ask the handlers about the thread in the path."""
    if not request.app.state.handlers:
        return
    path = request.scope["route"].path
    if path in UNGUARDED or (request.method, path) in _ASK_BY_THEMSELVES or path.startswith(_GROUPS_THAT_ASK):
        return
    if path in BY_PERMISSION:
        await _check_desk(request, path)
        return
    if not path.startswith(_THREAD):
        raise RuntimeError(f"{request.method} {path} has no rule that says which @auth.on handler it goes through.")

    action = _ACTIONS.get((request.method, path)) or _ACTIONS_BY_METHOD.get(request.method, "update")
    await _check_thread(request, action)
    if request.query_params.get("cancel_on_disconnect", "false").lower() not in _FALSE_IN_A_QUERY:
        await _check_thread(request, "update")  # Such a reader can cancel the run.


async def _check_desk(request: Request, path: str) -> None:
    """Ask the auth handlers about a route of the desk.

    A filter cannot narrow approvals or the audit, which have no metadata. So a handler that gives one refuses access.
    """
    action = _ACTIONS_BY_METHOD.get(request.method, "update")
    if await get_authorizer(request).ask("desk", action, {"route": path, **clean(request.path_params)}):
        raise PermissionDeniedError(
            "The server's @auth.on handler gave a filter, which the desk cannot apply. "
            "It must return True or False when ctx.resource is 'desk'."
        )


async def _check_thread(request: Request, action: Action) -> None:
    run_id = request.path_params.get("run_id")
    with contextlib.suppress(ValueError):  # The route takes every spelling of a UUID, so the handler gets the one.
        run_id = run_id and UUID(run_id)
    value: dict[str, Any] = {"run_id": run_id}
    if action in ("update", "search"):
        value["metadata"] = {}
    if action == "update" and run_id:
        value["action"] = request.query_params.get("action", "interrupt")
    await get_authorizer(request).check_thread(clean(request.path_params["thread_id"]), action, value)
