"""Each table is written by the module that owns it, so that one file shows all that can happen to its rows."""

import re
from pathlib import Path

import treadle

SOURCE = Path(treadle.__file__).parent
ANY_TABLE = "{"  # The name is a placeholder of an f-string.

OWNERS = {
    "runs": {"runs/repository.py"},
    "run_events": {"runs/event_log.py"},
    "procrastinate_jobs": {"runs/queue.py"},
    "procrastinate_workers": {"runs/queue.py"},
    "worker_agents": {"runs/queue.py"},
    "threads": {"store/threads.py", "store/leases.py", "store/updates.py", "store/unread.py"},  # Some own columns.
    "thread_updates": {"store/updates.py"},
    "handoffs": {"store/handoffs.py"},
    "ratings": {"store/ratings.py"},
    "staff_actions": {"store/staff_actions.py"},
    "schedules": {"store/schedules.py", "store/timers.py"},
    "checkpoints": {"store/checkpoints.py", "store/checkpoint_rows.py"},
    "checkpoint_blobs": {"store/checkpoints.py", "store/checkpoint_rows.py"},
    "checkpoint_writes": {"store/checkpoints.py", "store/checkpoint_rows.py"},
    "checkpoint_values": {"store/checkpoint_values.py"},
    "store": {"store/items.py"},
    "assistants": {"store/assistants.py"},
    "assistant_versions": {"store/assistants.py"},
    "attachments": {"store/attachments.py"},
    "thread_attachments": {"store/attachments.py"},
    "first_agent": {"store/first_agent.py"},
    "imports": {"store/importing/records.py"},
    "operations": {"store/operations.py"},
    "erasures": {"store/erasures.py"},
    "usage": {"store/usage.py"},
    "model_usage": {"store/usage.py"},
    "api_keys": {"store/keys.py"},
    "sessions": {"store/sessions.py"},
    "treadle_probe": {"store/database.py"},  # A temporary table.
    "migrations": {"store/migrate.py"},
    "sagas": {"store/sagas.py"},
    "ledger": {
        "store/outcomes.py",
        "store/undos.py",
        "store/ledger.py",
        "store/lost_calls.py",
    },  # The second owns one column.
    "webhook_deliveries": {"store/webhooks.py"},
    "webhook_receiver": {"store/webhooks.py"},
    "call_history": {"store/outcomes.py", "store/ledger.py"},
    "approvals": {"store/approvals.py", "store/reviews.py"},
    "nested_calls": {"store/nested_calls.py"},
    "embedding_spaces": {"store/vectors/spaces.py"},
    "embedding_entries": {"store/vectors/entries.py"},
    "memories": {"knowledge/memories.py"},
    "knowledge_documents": {"knowledge/documents.py"},
    "knowledge_segments": {"knowledge/index/segments.py"},
}
EXCEPTIONS = {
    ("store/importing/thread_rows.py", "threads"),  # An imported thread keeps its original's times and status.
    ("runs/repository.py", "run_events"),  # Expired events go in the statement that marks their run.
    ("store/users.py", ANY_TABLE),  # Erasing a user is one transaction.
    ("store/users.py", "procrastinate_jobs"),  # Their waiting jobs go in it too.
    ("knowledge/index/segments.py", "knowledge_documents"),  # Merging segments moves their documents.
}

WRITE = re.compile(r"\b(?:INSERT INTO|DELETE FROM|(?<!DO )(?<!FOR )(?<!KEY )UPDATE)\s+(?:treadle\.)?(\w+|\{)")


def writes():
    return {
        (path.relative_to(SOURCE).as_posix(), table)
        for path in SOURCE.rglob("*.py")
        for table in WRITE.findall(path.read_text())
    }


def test_no_module_writes_to_a_table_that_it_does_not_own():
    trespasses = {(module, table) for module, table in writes() if module not in OWNERS.get(table, ())}

    assert trespasses == EXCEPTIONS


def test_every_owner_is_seen_to_write_to_its_table():
    owned = {(module, table) for table, modules in OWNERS.items() for module in modules}

    assert owned <= writes()
