"""Checkpoints as rows, in the format of LangGraph's PostgreSQL saver, which can read and write the same tables.

The one exception is a hosted graph's large values and long strings, which `NewRows.pack` moves to `checkpoint_values`.

The stock saver takes several statements and a thread for each operation, and cannot check a lease as it commits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_serializable_checkpoint_metadata,
    writes_sort_key,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from psycopg.rows import DictRow
from psycopg.types.json import Jsonb

from treadle import private
from treadle.store import checkpoint_values
from treadle.store.checkpoint_values import TYPE_PREFIX, Packer, Place, Row, Value

Statement = tuple[str, list[Any]]

_LONGEST_INLINE = 1000
_PAGE_OF_WRITES = 100

# Each column is one array, since a statement takes at most 65,535 parameters and a task may make any number of Sends.
_INSERT_CHECKPOINTS = """
INSERT INTO checkpoints (thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata)
SELECT * FROM unnest(%b::text[], %b::text[], %b::text[], %b::text[], %b::jsonb[], %b::jsonb[])
ON CONFLICT (thread_id, checkpoint_ns, checkpoint_id)
DO UPDATE SET checkpoint = excluded.checkpoint, metadata = excluded.metadata
"""
_INSERT_BLOBS = """
INSERT INTO checkpoint_blobs (thread_id, checkpoint_ns, channel, version, type, blob)
SELECT * FROM unnest(%b::text[], %b::text[], %b::text[], %b::text[], %b::text[], %b::bytea[])
ON CONFLICT DO NOTHING
"""
_WRITES = """
INSERT INTO checkpoint_writes (thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob)
SELECT * FROM unnest(
    %b::text[], %b::text[], %b::text[], %b::text[], %b::text[], %b::int[], %b::text[], %b::text[], %b::bytea[]
)
ON CONFLICT (thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
"""
_INSERT_WRITES = _WRITES + "DO NOTHING"
_REPLACE_WRITES = _WRITES + "DO UPDATE SET channel = excluded.channel, type = excluded.type, blob = excluded.blob"

_COLUMNS = "c.thread_id, c.checkpoint_ns, c.checkpoint_id, parent_checkpoint_id, checkpoint, metadata, b.*, w.*"
# The graph's own checkpoints are asked for apart from its subgraphs', since the index gives their newest at once.
_NEWEST_ID = """greatest(
    (SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = c.thread_id AND checkpoint_ns = ''),
    (SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = c.thread_id AND checkpoint_ns > '')
) AS newest_id"""
_BLOBS_AND_WRITES = """
LATERAL (
    SELECT array_agg(channel) AS blob_channels, array_agg(type) AS blob_types, array_agg(blob) AS blobs
    FROM jsonb_each_text(c.checkpoint->'channel_versions') AS used JOIN checkpoint_blobs
        ON (thread_id, checkpoint_ns, channel, version) = (c.thread_id, c.checkpoint_ns, used.key, used.value)
    WHERE type <> 'empty'
) AS b, LATERAL (
    SELECT array_agg(task_path) AS task_paths, array_agg(task_id) AS task_ids, array_agg(idx) AS indexes,
        array_agg(channel) AS write_channels, array_agg(type) AS write_types, array_agg(blob) AS writes
    FROM checkpoint_writes
    WHERE (thread_id, checkpoint_ns, checkpoint_id) = (c.thread_id, c.checkpoint_ns, c.checkpoint_id)
) AS w
"""


@dataclass
class NewRows:
    """Rows that commit together."""

    checkpoints: list[Row] = field(default_factory=list)
    blobs: list[Row] = field(default_factory=list)
    writes: list[Row] = field(default_factory=list)
    """The first that a task stores are kept."""
    replacing_writes: list[Row] = field(default_factory=list)
    """A task's error, interrupts or answers, of which the latest are kept."""
    values: list[Row] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.checkpoints or self.blobs or self.writes or self.replacing_writes)

    def extend(self, later: "NewRows") -> None:
        """Add rows that came after these."""
        self.checkpoints += later.checkpoints
        self.blobs += later.blobs
        self.writes += later.writes
        self.replacing_writes += later.replacing_writes
        self.values += later.values

    def pack(self, packer: Packer) -> dict[Place, Value]:
        """Replace each large blob or write with the id of a value. Return the values of the blobs."""
        self._move_strings_to_blobs()
        packed = {}
        for position, (thread_id, namespace, channel, version, kind, data) in enumerate(self.blobs):
            value = packer.pack((namespace, channel), data, self.values, is_write=False)
            if value:
                self.blobs[position] = (thread_id, namespace, channel, version, TYPE_PREFIX + kind, value.id)
                packed[namespace, channel] = value
        for writes in (self.writes, self.replacing_writes):
            for position, (thread_id, namespace, *task, channel, kind, data) in enumerate(writes):
                value = packer.pack((namespace, channel), data, self.values, is_write=True)
                if value:
                    writes[position] = (thread_id, namespace, *task, channel, TYPE_PREFIX + kind, value.id)
        return packed

    def _move_strings_to_blobs(self) -> None:
        """Take out of each checkpoint the strings that are too long to repeat, or that `jsonb` cannot hold.

        A string gets its row even if its version is not new, since the checkpoint before may have held it inline.
        """
        for thread_id, namespace, _, _, body, _ in self.checkpoints:
            inline = body.obj["channel_values"]
            versions = body.obj["channel_versions"]
            for channel, value in list(inline.items()):
                if isinstance(value, str) and channel in versions and (len(value) > _LONGEST_INLINE or "\0" in value):
                    blob = JsonPlusSerializer().dumps_typed(inline.pop(channel))
                    self.blobs.append((thread_id, namespace, channel, str(versions[channel]), *blob))

    def fenced_insert(self, lease_token: int) -> Statement:
        """Return one statement that stores the rows, and commits only while that lease holds its thread."""
        inserts, params = self._inserts()
        return f"WITH {inserts} SELECT hold_lease(%s)", [*params, lease_token]

    def insert(self) -> Statement:
        """Return one statement that stores the rows, for a transaction that has locked their thread."""
        inserts, params = self._inserts()
        return f"WITH {inserts} SELECT", params

    def _inserts(self) -> Statement:
        # A statement cannot change one row twice.
        checkpoints = {row[:3]: row for row in self.checkpoints}
        replacing = {_key_of_write(row): row for row in self.replacing_writes}
        tables = {
            _INSERT_CHECKPOINTS: list(checkpoints.values()),
            _INSERT_BLOBS: self.blobs,
            _INSERT_WRITES: [row for row in self.writes if _key_of_write(row) not in replacing],
            _REPLACE_WRITES: list(replacing.values()),
            checkpoint_values.INSERT: self.values,
        }
        inserts = []
        params: list[Any] = []
        for insert, rows in tables.items():
            if rows:
                inserts.append(insert)
                params += [list(column) for column in zip(*rows, strict=True)]
        return ", ".join(f"insert_{number} AS ({insert})" for number, insert in enumerate(inserts)), params


def _key_of_write(row: Row) -> Row:
    thread_id, namespace, checkpoint_id, task_id, _, index, *_ = row
    return thread_id, namespace, checkpoint_id, task_id, index


def address(thread_id: str, checkpoint_ns: str, checkpoint_id: str) -> RunnableConfig:
    """Return the config that names a checkpoint."""
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": checkpoint_ns, "checkpoint_id": checkpoint_id}}


def dump_checkpoint(
    serde: SerializerProtocol,
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    new_versions: ChannelVersions,
) -> NewRows:
    """Return a checkpoint's rows. A scalar is kept in its JSON, and any other value in a blob for each version."""
    parent = config["configurable"]
    graph = (str(parent["thread_id"]), parent["checkpoint_ns"])
    inline: dict[str, Any] = {}
    blobs: list[Row] = []
    for channel, value in checkpoint["channel_values"].items():
        if value is None or isinstance(value, str | int | float):
            inline[channel] = value
            continue
        if private.is_delta_snapshot(value):
            inline[channel] = True  # A reader of the channel's history stops here.
        if channel in new_versions:
            blobs.append((*graph, channel, str(new_versions[channel]), *serde.dumps_typed(value)))
    body = Jsonb({**checkpoint, "channel_values": inline})
    stored_metadata = Jsonb(get_serializable_checkpoint_metadata(config, metadata))
    return NewRows([(*graph, checkpoint["id"], parent.get("checkpoint_id"), body, stored_metadata)], blobs)


def dump_writes(
    serde: SerializerProtocol, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str
) -> NewRows:
    """Return the rows of what one task has written."""
    step = config["configurable"]
    task = (str(step["thread_id"]), step["checkpoint_ns"], step["checkpoint_id"], task_id, task_path)
    rows = [
        (*task, WRITES_IDX_MAP.get(channel, position), channel, *serde.dumps_typed(value))
        for position, (channel, value) in enumerate(writes)
    ]
    if any(channel not in WRITES_IDX_MAP for channel, _ in writes):
        return NewRows(writes=rows)
    return NewRows(replacing_writes=rows)


def select(
    config: RunnableConfig | None,
    *,
    filter: dict[str, Any] | None = None,
    before: RunnableConfig | None = None,
    limit: int | None = None,
    with_newest_id: bool = False,
) -> Statement:
    """Return the query for the checkpoints that match, newest first. Its rows need the binary format.

    `with_newest_id` adds the column `newest_id`, which is the largest id in all the graphs of the thread.
    """
    conditions: dict[str, Any] = {}
    if config:
        wanted = config["configurable"]
        conditions["c.thread_id = %s"] = str(wanted["thread_id"])
        if wanted.get("checkpoint_ns") is not None:
            conditions["c.checkpoint_ns = %s"] = wanted["checkpoint_ns"]
        if wanted.get("checkpoint_id"):
            conditions["c.checkpoint_id = %s"] = wanted["checkpoint_id"]
    if filter:
        conditions["metadata @> %s"] = Jsonb(filter)
    if before is not None:
        conditions["c.checkpoint_id < %s"] = before["configurable"].get("checkpoint_id")

    columns = _COLUMNS
    if with_newest_id:
        columns += f", {_NEWEST_ID}"
    where = " AND ".join(conditions) or "true"
    matching = f"SELECT * FROM checkpoints AS c WHERE {where} ORDER BY checkpoint_id DESC"
    if limit is not None:
        matching += f" LIMIT {int(limit)}"  # As a parameter, it would have the server plan each query anew.
    query = f"SELECT {columns} FROM ({matching}) AS c, {_BLOBS_AND_WRITES} ORDER BY c.checkpoint_id DESC"
    return query, list(conditions.values())


def select_writes(thread_id: str, channel: str, after: Row) -> Statement:
    """Return the query for a page of the graph's own writes to a channel, after a checkpoint id, task id and index."""
    query = f"""
    SELECT checkpoint_id, task_id, idx, type, blob FROM checkpoint_writes
    WHERE thread_id = %s AND checkpoint_ns = '' AND channel = %s AND (checkpoint_id, task_id, idx) > (%s, %s, %s)
    ORDER BY checkpoint_id, task_id, idx LIMIT {_PAGE_OF_WRITES}
    """
    return query, [thread_id, channel, *after]


def load(serde: SerializerProtocol, row: DictRow) -> CheckpointTuple:
    """Return the checkpoint in a row of `select`."""
    checkpoint = row["checkpoint"]
    values = checkpoint.setdefault("channel_values", {})
    for channel, kind, blob in zip_arrays(row, "blob_channels", "blob_types", "blobs"):
        values[channel] = serde.loads_typed((kind, blob))

    stored = zip_arrays(row, "task_paths", "task_ids", "indexes", "write_channels", "write_types", "writes")
    stored.sort(key=lambda write: writes_sort_key(*write[:3]))
    writes = [(task_id, channel, serde.loads_typed((kind, blob))) for _, task_id, _, channel, kind, blob in stored]

    graph = (row["thread_id"], row["checkpoint_ns"])
    parent = None
    if row["parent_checkpoint_id"]:
        parent = address(*graph, row["parent_checkpoint_id"])
    return CheckpointTuple(address(*graph, row["checkpoint_id"]), checkpoint, row["metadata"], parent, writes)


def zip_arrays(row: DictRow, *columns: str) -> list[Row]:
    """Return the rows that a query has aggregated into one array for each column."""
    return list(zip(*(row[column] or () for column in columns), strict=True))
