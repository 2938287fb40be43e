"""What a cron stores of the run that it makes. Each firing is checked anew, and so gets messages with new ids."""

from typing import Any

from treadle.runs.run import RunOptions, Submission
from treadle.runs.webhooks.targets import Targets
from treadle.state.messages import new_id
from treadle.store.timers import Timer

_KEPT_OPTIONS = (
    "assistant_id",
    "config",
    "metadata",
    "interrupt_before",
    "interrupt_after",
    "context",
    "stream_modes",
    "stream_subgraphs",
    "strategy",
    "create_thread",
    "thread_metadata",
)


def to_template(submission: Submission) -> dict[str, Any]:
    """Return a submission as JSON, without its thread and its credentials."""
    options = submission.options
    return {
        "input": submission.input,
        "options": {name: getattr(options, name) for name in _KEPT_OPTIONS},
        "webhook": options.webhook and options.webhook.url,
    }


def to_submission(cron: Timer, targets: Targets) -> Submission:
    """Return the run of one firing. Raise if its webhook's host is no longer listed."""
    template = cron.data["run"]
    webhook = template["webhook"] and targets.for_run(template["webhook"])
    kept = template["options"] | {"metadata": template["options"]["metadata"] | {"cron_id": cron.id}}
    options = RunOptions(agent=cron.agent, webhook=webhook, **kept)
    return Submission(cron.thread_id or new_id(), options, template["input"])
