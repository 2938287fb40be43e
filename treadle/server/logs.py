"""Logs as JSON lines on stderr."""

import json
import logging
from datetime import UTC, datetime

from treadle.masking import without_secrets
from treadle.runs.worker import current_run
from treadle.tracing import runs as run_spans


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": without_secrets(record.getMessage()),
        }
        run = current_run.get()
        if run:
            line |= {"run_id": str(run.id), "thread_id": run.thread_id, "user_id": run.user_id}
        trace_id = run_spans.current_trace_id()
        if trace_id:
            line["trace_id"] = trace_id
        if record.exc_info:
            line["exception"] = without_secrets(self.formatException(record.exc_info))
        return json.dumps(line | getattr(record, "fields", {}), default=str)


def configure() -> None:
    """Send all of this process's logs and warnings to stderr as JSON."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("treadle").setLevel(logging.INFO)
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # In an outage it warns many times a second.
