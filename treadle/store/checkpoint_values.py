"""The `checkpoint_values` table, which keeps each large value of a hosted graph as its difference from an earlier one.

A list that grows would otherwise be stored whole at every step. A value never changes, and is based only on values of
its own thread. It is stored whole again when its chain of differences has become much longer than itself.
"""

import secrets
import zlib
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

from treadle.store import differences
from treadle.store.connection import Connection

TYPE_PREFIX = "value:"
"""It begins the type of a blob or a write that holds a value's id. The rest is the serialiser's own type."""

_SMALLEST_BYTES = 1000
_BASES_BYTES = 64_000_000
_MOST_BASES = 256
_BASES_TRIED = 4
_LONGEST_CHAIN = 4
"""The most that reading a value may cost, as a multiple of its size."""
_COST_OF_ROW = 100
_DICTIONARY_BYTES = 4096

INSERT = """
INSERT INTO checkpoint_values (thread_id, id, base_id, data)
SELECT * FROM unnest(%b::text[], %b::bytea[], %b::bytea[], %b::bytea[])
ON CONFLICT DO NOTHING
"""
# Each step looks up one row. As a join, it might be planned to read all of the thread's.
_SELECT_CHAINS = """
WITH RECURSIVE chain AS (
    SELECT id, base_id FROM checkpoint_values WHERE thread_id = %(thread)s AND id = ANY(%(wanted)b)
    UNION
    SELECT base.* FROM chain, LATERAL (
        SELECT id, base_id FROM checkpoint_values WHERE thread_id = %(thread)s AND id = chain.base_id OFFSET 0
    ) AS base
    WHERE chain.base_id <> ALL(%(known)b)
)
SELECT id, base_id, (SELECT data FROM checkpoint_values WHERE thread_id = %(thread)s AND id = chain.id) FROM chain
"""
_SELECT_BASES = "SELECT id, base_id FROM checkpoint_values WHERE thread_id = %(thread)s"
_SELECT_USED = f"""
SELECT blob FROM checkpoint_blobs WHERE thread_id = %(thread)s AND type ^@ '{TYPE_PREFIX}'
UNION
SELECT blob FROM checkpoint_writes WHERE thread_id = %(thread)s AND type ^@ '{TYPE_PREFIX}'
"""

Row = tuple[Any, ...]
Place = tuple[str, str]
"""A graph's namespace, and one of its channels."""


class MissingValueError(Exception):
    """A value was deleted after the row that names it was read."""


@dataclass(frozen=True)
class Value:
    """A serialised value that has a row."""

    id: bytes
    data: bytes
    cost: int
    """About how many bytes must be read to rebuild it."""


def size_of(value: Value) -> int:
    return len(value.data)


def is_lasting(place: Place) -> bool:
    """Whether a channel outlives a single call of a subgraph."""
    namespace, _ = place
    return ":" not in namespace


def _room_for(value: Value) -> int:
    """Return what a base counts for in its cache. A small one counts for more, which limits their number too."""
    return max(size_of(value), _BASES_BYTES // _MOST_BASES)


class Packer:
    """Turns one thread's large values into rows. Its rows must be stored in the order in which it made them."""

    def __init__(self, thread_id: str) -> None:
        self._thread_id = thread_id
        self._lasting_bases: dict[tuple[Place, bool], Value] = {}
        # Each call of a subgraph has a namespace of its own, and one step may make thousands.
        self._passing_bases: LRUCache[tuple[Place, bool], Value] = LRUCache(_BASES_BYTES, _room_for)
        self._bases = ChainMap(self._lasting_bases, self._passing_bases)

    def add_base(self, place: Place, value: Value, *, is_write: bool = False) -> None:
        """Note a value that is stored in the thread, on which later ones may be based."""
        if is_lasting(place):
            self._lasting_bases[place, is_write] = value
        elif size_of(value) <= _BASES_BYTES:
            self._passing_bases[place, is_write] = value

    def pack(self, place: Place, data: bytes, rows: list[Row], *, is_write: bool) -> Value | None:
        """Return the value for these bytes, and add its row to `rows` if it is new. None means to leave them be."""
        if len(data) < _SMALLEST_BYTES:
            return None
        base, difference = self._closest(place, data, is_write)
        if base is None and is_write:
            return None  # It is probably a step's addition, on which nothing will be based.
        if base and not difference:
            value = base
        else:
            value = self._add_row(data, base, difference, rows)
        self.add_base(place, value, is_write=is_write)
        return value

    def _closest(self, place: Place, data: bytes, is_write: bool) -> tuple[Value | None, bytes]:
        """Return a base and the difference from it, if one saves at least a quarter.

        The place's last value is the likeliest. But a subgraph, a `Send` or a write may hold another channel's list.
        """
        candidates = {value.id: value for value in self._bases.values() if 1 / 4 < size_of(value) / len(data) < 4}
        by_size = sorted(candidates.values(), key=lambda value: abs(size_of(value) - len(data)))[:_BASES_TRIED]
        for value in by_size:
            if value.data == data:
                return value, b""
        previous = self._bases.get((place, is_write))
        if previous and previous.id in candidates:
            by_size = [previous, *(value for value in by_size if value is not previous)]
        for value in by_size:
            difference = differences.between(value.data, data)
            if len(difference) < len(data) * 3 / 4:
                return value, difference
        return None, b""

    def _add_row(self, data: bytes, base: Value | None, difference: bytes, rows: list[Row]) -> Value:
        value_id = secrets.token_bytes(8)
        if base:
            cost = base.cost + _COST_OF_ROW + len(difference)
            if cost <= _LONGEST_CHAIN * len(data):
                rows.append((self._thread_id, value_id, base.id, _compress(difference, base.data)))
                return Value(value_id, data, cost)
        rows.append((self._thread_id, value_id, None, _compress(data)))
        return Value(value_id, data, len(data))


async def read(
    connection: Connection, thread_id: str, ids: Sequence[bytes], known: Iterable[Value] = ()
) -> Mapping[bytes, Value]:
    """Return the values by id. Nothing is read of the past of a known one. It is quickest with the oldest id first."""
    values = {value.id: value for value in known}
    wanted = list(set(ids) - values.keys())
    if not wanted:
        return values
    params = {"thread": thread_id, "wanted": wanted, "known": list(values)}
    cursor = await connection.execute(_SELECT_CHAINS, params, binary=True)
    links = {row["id"]: (row["base_id"], row["data"]) for row in await cursor.fetchall()}
    for value_id in ids:
        if value_id not in values:
            values[value_id] = _rebuild(value_id, links, values)
    return values


def _rebuild(value_id: bytes, links: Mapping[bytes, Row], values: Mapping[bytes, Value]) -> Value:
    """Follow a value's bases back to a whole or a known one, and apply the differences from there."""
    chain = []
    current: bytes | None = value_id
    while current is not None and current not in values:
        if current not in links:
            raise MissingValueError
        current, stored = links[current]
        chain.append(stored)
    if current is None:
        data = bytearray(_decompress(chain.pop()))
        cost = len(data)
    else:
        data = bytearray(values[current].data)
        cost = values[current].cost
    for stored in reversed(chain):
        difference = _decompress(stored, data)
        differences.apply(data, difference)
        cost += _COST_OF_ROW + len(difference)
    return Value(value_id, bytes(data), cost)


async def delete_unused(connection: Connection, thread_id: str) -> None:
    """Delete the values that no blob or write of the thread names, in the caller's transaction.

    A value that was based on one of those is stored whole, so that nothing stays of what was deleted.
    """
    params = {"thread": thread_id}
    rows = await (await connection.execute(_SELECT_BASES, params)).fetchall()
    if not rows:
        return
    used = {row["blob"] for row in await (await connection.execute(_SELECT_USED, params)).fetchall()}
    unused = {row["id"] for row in rows} - used
    for row in rows:
        if row["id"] in used and row["base_id"] in unused:
            values = await read(connection, thread_id, [row["id"]])
            await connection.execute(
                "UPDATE checkpoint_values SET base_id = NULL, data = %b WHERE thread_id = %s AND id = %b",
                [_compress(values[row["id"]].data), thread_id, row["id"]],
            )
    delete = "DELETE FROM checkpoint_values WHERE thread_id = %s AND id = ANY(%b)"
    await connection.execute(delete, [thread_id, list(unused)], prepare=False)


COPY_OF_THREAD = """
INSERT INTO checkpoint_values (thread_id, id, base_id, data)
SELECT %(copy_id)s, id, base_id, data FROM checkpoint_values WHERE thread_id IN (TABLE source)
"""
"""A part of the statement that copies a thread's checkpoints, which must see them and their values at one moment."""


async def delete_of_threads(connection: Connection, thread_ids: list[str]) -> None:
    """Delete all values of the threads, in the caller's transaction."""
    await connection.execute("DELETE FROM checkpoint_values WHERE thread_id = ANY(%s)", [thread_ids])


def _compress(data: bytes, base: bytes = b"") -> bytes:
    """Compress a value, or its difference from a base.

    The end of the base serves as a dictionary, since a list's next item is much like its last ones.
    """
    compressor = zlib.compressobj(3, zdict=base[-_DICTIONARY_BYTES:])
    return compressor.compress(data) + compressor.flush()


def _decompress(stored: bytes, base: bytes | bytearray = b"") -> bytes:
    return zlib.decompressobj(zdict=bytes(base[-_DICTIONARY_BYTES:])).decompress(stored)
