"""What the agent remembers of the caller."""

from treadle.knowledge import memories
from treadle.server.bodies import Body
from treadle.server.dependencies import Caller, Db, new_router
from treadle.server.responses import Json

router = new_router("memories")


class Fact(Body):
    text: str


@router.get("/memories")
async def list_memories(user: Caller, database: Db) -> Json:
    """The newest first."""
    return Json(await memories.of_user(database, user.user_id))


@router.post("/memories")
async def add_memory(body: Fact, user: Caller, database: Db) -> Json:
    """Adding a fact twice keeps one."""
    return Json(await memories.add(database, user.user_id, body.text))


@router.put("/memories/{memory_id}")
async def change_memory(memory_id: str, body: Fact, user: Caller, database: Db) -> Json:
    return Json(await memories.change(database, user.user_id, memory_id, body.text))


@router.delete("/memories/{memory_id}", status_code=204)
async def delete_memory(memory_id: str, user: Caller, database: Db) -> None:
    await memories.remove(database, user.user_id, memory_id)
