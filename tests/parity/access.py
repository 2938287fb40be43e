"""The `Auth` of the project that both servers serve. It is the one that LangGraph's documentation recommends."""

from langgraph_sdk import Auth

USERS = {"ana": ["write"], "bo": ["write"], "guest": []}

auth = Auth()


@auth.authenticate
async def identify(authorization: str | None):
    name = (authorization or "").removeprefix("Bearer ")
    if name not in USERS:
        raise Auth.exceptions.HTTPException(status_code=401, detail="Who are you?")
    return {"identity": name, "permissions": USERS[name], "team": f"{name}'s team"}


@auth.on.threads
async def own_threads(ctx, value):
    if ctx.action not in ("read", "search") and "write" not in ctx.permissions:
        raise Auth.exceptions.HTTPException(status_code=403, detail="Guests only read.")
    owner = {"owner": ctx.user.identity}
    if ctx.action in ("create", "create_run"):
        value.setdefault("metadata", {}).update(owner)
    return owner


@auth.on.store
async def members_only(ctx, value):
    return "write" in ctx.permissions
