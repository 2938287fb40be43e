"""One user's memories, as a program adds, lists, changes, removes and searches them."""

import builtins

from treadle import loops
from treadle.knowledge import memories
from treadle.knowledge.fusion import Found
from treadle.knowledge.memories import Memory
from treadle.store.database import Database


class Memories:
    """The facts that are kept about one user, across their threads. Get them from `Agent.memories`."""

    def __init__(self, database: Database, user: str) -> None:
        self._database = database
        self._user = user

    def add(self, text: str) -> Memory:
        """Save a fact. Saving the same fact again keeps one copy."""
        return loops.call(self.aadd(text))

    def list(self) -> builtins.list[Memory]:
        """Return all of the user's memories, the newest first."""
        return loops.call(self.alist())

    def change(self, memory_id: str, text: str) -> Memory:
        """Replace a memory's text, or raise NotFoundError."""
        return loops.call(self.achange(memory_id, text))

    def remove(self, memory_id: str) -> None:
        """Delete a memory, or raise NotFoundError."""
        loops.call(self.aremove(memory_id))

    def search(self, query: str, *, limit: int = 5) -> builtins.list[Memory]:
        """Return the memories that match the query, the best first."""
        return loops.call(self.asearch(query, limit=limit))

    def find(self, query: str, *, limit: int = 5) -> Found[Memory]:
        """Search as `search` does, and also say if the search by meaning fell short."""
        return loops.call(self.afind(query, limit=limit))

    async def aadd(self, text: str) -> Memory:
        return await memories.add(self._database, self._user, text)

    async def alist(self) -> builtins.list[Memory]:
        return await memories.of_user(self._database, self._user)

    async def achange(self, memory_id: str, text: str) -> Memory:
        return await memories.change(self._database, self._user, memory_id, text)

    async def aremove(self, memory_id: str) -> None:
        await memories.remove(self._database, self._user, memory_id)

    async def asearch(self, query: str, *, limit: int = 5) -> builtins.list[Memory]:
        return await memories.search(self._database, self._user, query, limit=limit)

    async def afind(self, query: str, *, limit: int = 5) -> Found[Memory]:
        return await memories.find(self._database, self._user, query, limit=limit)
