"""What the agent remembers of the caller."""

from treadle.knowledge import memories
from treadle.server.bodies import Body
from treadle.server.dependencies import Backend, Caller, Json, routes

router = routes("memories")


class Fact(Body):
    text: str


@router.get("/memories")
async def list_memories(user: Caller, service: Backend) -> Json:
    """The newest first."""
    return Json(await memories.of_user(service.database, user.user_id))


@router.post("/memories")
async def add_memory(body: Fact, user: Caller, service: Backend) -> Json:
    """Adding a fact twice keeps one."""
    return Json(await memories.add(service.database, user.user_id, body.text))


@router.put("/memories/{memory_id}")
async def change_memory(memory_id: str, body: Fact, user: Caller, service: Backend) -> Json:
    return Json(await memories.change(service.database, user.user_id, memory_id, body.text))


@router.delete("/memories/{memory_id}", status_code=204)
async def delete_memory(memory_id: str, user: Caller, service: Backend) -> None:
    await memories.remove(service.database, user.user_id, memory_id)
