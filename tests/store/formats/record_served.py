"""Record what this release's server stores: python -m tests.store.formats.record_served FORMAT

Each thread is named for the state that it is left in. A JSON file beside the dump holds what a client would have
kept: its API key, which opens this dump and nothing else, and the ids of runs and checkpoints.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.server.harness import Site, user
from tests.standin import calls, script, serving
from tests.store.formats.record import APPROVAL_SECONDS, HERE, save_dump
from treadle.testing import temporary_database

AGENT = "tests.store.formats.served:agent"
APPROVE = {"decisions": [{"type": "approve"}]}

QUEUED = script(calls(("email", {"to": "queued"})), "Sent at last.")
PAY = script(calls(("pay", {"amount": 5})), "Paid.")
EMAIL = script(calls(("email", {"to": "bo"})), "Sent.")
WIRE = script(calls(("wire", {"amount": 7})), "I cannot tell.")
PAY_AND_REFUND = script(calls(("pay", {"amount": 3}), ("refund", {"order": "A7"})), "Both answered.")


def play_turns(client):
    """Play the turns that need a worker, and return the last checkpoint of the branch that an edit left behind."""

    def say(thread, text, **options):
        client.runs.wait(thread, "agent", input=user(text), if_not_exists="create", **options)
        return client.threads.get_state(thread)["checkpoint"]

    say("queued-message", "First")
    say("queued-answer", PAY)
    say("unknown-outcome", WIRE)
    say("two-approvals", PAY_AND_REFUND)

    before_the_email = say("branched", "First")
    after_the_email = say("branched", EMAIL)
    say("branched", "Edited", checkpoint=before_the_email)
    return after_the_email


def queue_runs(client):
    """Queue a message and an answer, and return the ids of their runs."""
    headers = {"Idempotency-Key": "queued-once"}
    message = client.runs.create("queued-message", "agent", input=user(QUEUED), headers=headers)
    answer = client.runs.create("queued-answer", "agent", command={"resume": APPROVE})
    return {"message_run": message["run_id"], "answer_run": answer["run_id"]}


def fill(site):
    key = site.key("ana", "refunds")
    working = site.start(agent=AGENT, approval_seconds=APPROVAL_SECONDS)
    old_branch = play_turns(site.client(working, key))
    working.popen.terminate()
    working.popen.wait()

    runs = queue_runs(site.client(site.start("--no-worker", agent=AGENT), key))
    return {"key": key, "old_branch": old_branch, **runs}


if __name__ == "__main__":
    name = f"{sys.argv[1]}-served"
    with temporary_database() as url, serving() as model, tempfile.TemporaryDirectory() as folder:
        with Site(url, model, Path(folder)) as site:
            kept = fill(site)
        save_dump(url, name)
    (HERE / f"{name}.json").write_text(json.dumps(kept, indent=2) + "\n")
