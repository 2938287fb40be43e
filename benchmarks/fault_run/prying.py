"""A user who asks for what is another's."""

from benchmarks.fault_run.records import Records, mark
from benchmarks.fault_run.user import User


async def pry(user: User, records: Records) -> None:
    """Ask for a recent thread of another user's, or one of its runs, and then for some listing."""
    theirs = [thread for thread in records.conversations[-100:] if thread.user != user.name and thread.turns]
    if not theirs:
        return
    thread = user.random.choice(theirs)
    path = f"/threads/{thread.id}"
    run = f"{path}/runs/{thread.turns[-1].run_id or thread.turns[0].run_id or '0' * 32}"
    message = {"input": {"messages": [{"role": "user", "content": mark(user.name)}]}, "if_not_exists": "create"}
    method, path, body = user.random.choice(
        [
            ("GET", path, None),
            ("GET", f"{path}/state", None),
            ("GET", f"{path}/history", None),
            ("POST", f"{path}/copy", None),
            ("POST", f"{path}/runs", message),
            ("POST", f"{path}/runs", {"command": {"resume": {"decisions": [{"type": "approve"}]}}}),
            ("DELETE", path, None),
            ("GET", run, None),
            ("GET", f"{run}/stream", None),
            ("GET", f"{run}/join", None),
            ("POST", f"{run}/cancel", None),
        ]
    )
    records.tally["requests: for another's data"] += 1
    status = (await user.client.request(method, path, body)).status
    if status != 404:
        records.leaks.append(f"{user.name} got {status} for {method} {path}, which is {thread.user}'s")

    # These succeed, and the client looks through what they list.
    listings = [("POST", "/threads/search", {"limit": 2}), ("POST", "/store/items/search", {}), ("GET", "/audit")]
    await user.client.request(*user.random.choice(listings))
