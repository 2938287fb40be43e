"""python -m benchmarks.fault_run --seed 1"""

import argparse
import asyncio
import logging
import sys
import tempfile
from pathlib import Path

from benchmarks.fault_run.guards import GUARDS
from benchmarks.fault_run.run import Plan, play

EXAMPLES = 5


def main() -> int:
    parser = argparse.ArgumentParser(description="Count the promises that break under faults. Exits 1 if any does.")
    parser.add_argument("--seed", type=int, default=Plan.seed)
    parser.add_argument("--turns", type=int, default=Plan.turns, help="at least this many messages")
    parser.add_argument("--users", type=int, default=Plan.users)
    parser.add_argument("--patience", type=float, default=Plan.patience, help="seconds until a run counts as stuck")
    parser.add_argument("--reply-seconds", type=float, default=Plan.reply_seconds, help="the receiver's longest delay")
    parser.add_argument("--without", choices=GUARDS, help="take this guard out of the servers")
    parser.add_argument("--keep", type=Path, help="a new folder, in which to leave the logs and the database")
    options = vars(parser.parse_args())
    keep = options.pop("keep")
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # it remarks on each connection that a fault broke

    with tempfile.TemporaryDirectory() as scratch:
        report = asyncio.run(play(Plan(**options), keep or Path(scratch)))

    for name, count in sorted(report.tally.items()):
        print(f"{count:6}  {name}")
    print()
    for name, cases in report.broken.items():
        print(f"{len(cases):6}  {name}")
        for case in cases[:EXAMPLES]:
            print(f"          {case}")
    return int(any(report.broken.values()))


sys.exit(main())
