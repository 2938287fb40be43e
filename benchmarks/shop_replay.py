"""Replay τ²-bench's retail training tasks through the example shop, without crashes and with them.

    python -m benchmarks.shop_replay FOLDER

FOLDER holds db.json, tasks-train.json and end-states.jsonl. This measures the tools, and not a model: the calls are
the tasks' reference actions. The data is from τ²-bench, by Sierra Research (sierra-research/tau2-bench, MIT).
"""

import argparse
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from benchmarks.shop_crashes import MOMENTS, REVIEWER, Moment, carry_out
from benchmarks.shop_tasks import Json, Task, end_state, fingerprint_of_others, read_tasks
from examples.shop.account import Account
from examples.shop.database import Database
from examples.shop.imports.retail_json import read_retail, save_retail
from treadle.testing import temporary_database


@contextmanager
def copy_of(template: str, server: str) -> Iterator[str]:
    """Each task starts from the same data. Copying a database is far quicker than importing it again."""
    name = conninfo_to_dict(template)["dbname"]
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}_copy TEMPLATE {name}")
        try:
            yield make_conninfo(template, dbname=f"{name}_copy")
        finally:
            connection.execute(f"DROP DATABASE {name}_copy WITH (FORCE)")


def replay(task: Task, url: str, moments: tuple[Moment, ...], limit: Decimal | None, tally: Counter[str]) -> list[str]:
    """Carry out one task, and return what differs from its reference."""
    with psycopg.connect(url, autocommit=True) as connection:
        account = Account(connection, task.user_id)
        before, others = account.orders(), fingerprint_of_others(connection, task.user_id)
        outcomes = {call.id: carry_out(url, task.user_id, call, moments, limit) for call in task.calls}
        done = [call_id for call_id, outcome in outcomes.items() if outcome.succeeded]
        refused = [call_id for call_id in outcomes if call_id not in done]
        ledger = connection.execute("SELECT thread_id, outcome, approver FROM treadle.audit ORDER BY started_at")
        entries = ledger.fetchall()
        asked = connection.execute("SELECT thread_id FROM treadle.approvals WHERE approver_permission IS NOT NULL")
        reviewed = {thread_id for (thread_id,) in asked}
        found: Json = end_state(account, before) | {
            "refused": refused,
            "ledger": entries,
            "kills": [outcomes[call_id].kills for call_id in done],
            "others": fingerprint_of_others(connection, task.user_id),
        }
    approvers = dict.fromkeys(done, task.user_id) | dict.fromkeys(reviewed, REVIEWER.user_id)
    wanted = task.expected | {
        "ledger": [(call_id, "succeeded", approvers[call_id]) for call_id in done],
        "kills": [len(moments)] * len(done),
        "others": others,
    }
    tally.update(done=len(done), refused=len(refused), kills=sum(outcome.kills for outcome in outcomes.values()))
    tally.update(reviewed=len(reviewed))
    return [f"{key}: expected {wanted[key]}, found {found[key]}" for key in found if found[key] != wanted[key]]


def measure(folder: Path, server: str, limit: Decimal | None) -> bool:
    passes = {"Without crashes": (), "With crashes": MOMENTS}
    if limit is not None:
        passes = {f"With a refund limit of {limit}": ()}
    lines = (folder / "end-states.jsonl").read_text("utf-8").splitlines()
    states = [json.loads(line, parse_float=Decimal) for line in lines if line.strip()]
    tasks = read_tasks(json.loads((folder / "tasks-train.json").read_text("utf-8")), states)
    all_match = bool(tasks)
    with temporary_database(server) as template:
        with Database(lambda: template).writing() as connection:
            save_retail(connection, read_retail(folder / "db.json"))
        for label, moments in passes.items():
            started, tally = time.monotonic(), Counter[str]()
            for task in tasks:
                with copy_of(template, server) as url:
                    differences = replay(task, url, moments, limit, tally)
                tally["matched"] += not differences
                for difference in differences:
                    print(f"Task {task.id}, {difference}", flush=True)
            print(
                f"{label}: {tally['matched']} of {len(tasks)} end states match; {tally['done']} actions approved and "
                f"committed, {tally['refused']} refused, {tally['kills']} kills; {time.monotonic() - started:.0f} s",
                flush=True,
            )
            if limit is not None:
                print(f"The supervisor approved {tally['reviewed']} of those actions.")
            all_match &= tally["matched"] == len(tasks)
    return all_match


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--server", help="a PostgreSQL URL to make databases on; by default, a throwaway server")
    parser.add_argument("--refund-limit", type=Decimal, help="a supervisor approves larger refunds; with no crashes")
    options = parser.parse_args()
    for name in ("db.json", "tasks-train.json", "end-states.jsonl"):
        if not (options.folder / name).is_file():
            parser.error(f"there is no {name} in {options.folder}")
    print("This measures the shop's tools, and not a model. Data: τ²-bench, Sierra Research, MIT.", flush=True)
    with temporary_database(options.server) as server:
        sys.exit(0 if measure(options.folder, server, options.refund_limit) else 1)


if __name__ == "__main__":
    main()
