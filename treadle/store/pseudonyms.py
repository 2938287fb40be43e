"""The `pseudonym_key` table, and the names by which a model's provider tells users apart without knowing them."""

import hmac

from treadle.errors import DatabaseError
from treadle.store.database import Database


class Pseudonyms:
    """Gives each user one name on every process. The key is the database's, since the provider knows its API key."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._key: bytes | None = None

    async def of(self, user_id: str) -> str:
        """Return the user's pseudonym, as 32 hexadecimal digits."""
        if self._key is None:
            rows = await self._database.fetch("SELECT key FROM pseudonym_key")
            if not rows:
                raise DatabaseError("The table treadle.pseudonym_key is empty. Restore its row from a backup.")
            self._key = bytes(rows[0]["key"])
        return hmac.digest(self._key, user_id.encode(), "sha256")[:16].hex()
