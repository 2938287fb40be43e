"""One owner's documents, as a program adds, lists, removes and searches them."""

import builtins

from treadle import loops
from treadle.errors import InvalidInputError
from treadle.knowledge import documents
from treadle.knowledge.documents import Document, Found, Hit
from treadle.state.values import clean
from treadle.store.database import Database


class Documents:
    """One user's documents, or those that all users share. Get them from `Agent.documents`."""

    def __init__(self, database: Database, owner: str | None) -> None:
        self._database = database
        self._owner = owner

    def add(self, name: str, content: bytes | str) -> Document:
        """Store a file's bytes, or text, in place of any document of that name. The name's suffix gives its type."""
        return loops.call(self.aadd(name, content))

    def list(self) -> builtins.list[Document]:
        """Return this owner's documents, sorted by name. A user's list leaves out the shared ones."""
        return loops.call(self.alist())

    def remove(self, name: str) -> None:
        """Remove a document of this owner's, or raise NotFoundError."""
        loops.call(self.aremove(name))

    def search(self, query: str, *, limit: int = 5) -> builtins.list[Hit]:
        """Return the passages that match best. A user's search covers the shared documents too."""
        return loops.call(self.asearch(query, limit=limit))

    def find(self, query: str, *, limit: int = 5) -> Found[Hit]:
        """Search as `search` does, and also say if the search by meaning fell short."""
        return loops.call(self.afind(query, limit=limit))

    async def aadd(self, name: str, content: bytes | str) -> Document:
        if isinstance(content, str):
            content = clean(content).encode()
        if not isinstance(content, bytes):
            raise InvalidInputError("A document's content is bytes or text. For a file, pass path.read_bytes().")
        return await documents.add(self._database, _check_name(name), content, owner=self._owner)

    async def alist(self) -> builtins.list[Document]:
        return await documents.of_owner(self._database, self._owner)

    async def aremove(self, name: str) -> None:
        await documents.remove(self._database, _check_name(name), owner=self._owner)

    async def asearch(self, query: str, *, limit: int = 5) -> builtins.list[Hit]:
        return await documents.search(self._database, query, user=self._owner, limit=limit)

    async def afind(self, query: str, *, limit: int = 5) -> Found[Hit]:
        return await documents.find(self._database, query, user=self._owner, limit=limit)


def _check_name(name: object) -> str:
    if not isinstance(name, str):
        raise InvalidInputError("A document's name is text, such as 'returns.md'. For a file, pass path.name.")
    return name
