"""python -m benchmarks.fault_run --seed 1"""

import argparse
import asyncio
import signal
import sys
import tempfile
from pathlib import Path

import uvloop

from benchmarks.fault_run.counts import Report
from benchmarks.fault_run.faults import FAULTS
from benchmarks.fault_run.guards import GUARDS
from benchmarks.fault_run.plan import DESK_HABITS, HABITS, LATER_HABITS, UPGRADE_FAULTS, UPGRADE_HABITS, Plan
from benchmarks.fault_run.postgres import can_mount
from benchmarks.fault_run.run import play

EXAMPLES = 10


def main() -> int:
    options = vars(_build_parser().parse_args())
    keep = options.pop("keep")
    plan = _build_plan(options)
    with tempfile.TemporaryDirectory() as scratch:
        report = uvloop.run(_play_until_terminated(plan, keep or Path(scratch)))

    for name, count in sorted(report.tally.items()):
        print(f"{count:6}  {name}")
    print()
    for name, cases in report.broken.items():
        print(f"{len(cases):6}  {name}")
        for case in cases[:EXAMPLES]:
            print(f"          {case}")
    return int(any(report.broken.values()))


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Count the promises that break under faults. Exits 1 if any does.")
    add = parser.add_argument
    add("--seed", type=int, default=Plan.seed)
    add("--turns", type=int, default=Plan.turns, help="at least this many messages")
    add("--minutes", type=float, default=Plan.minutes, help="end the faults after this long, even with fewer turns")
    add("--users", type=int, default=Plan.users)
    add("--faults", nargs="+", choices=FAULTS, help="only these faults")
    add("--habits", nargs="*", choices=HABITS, help="only these habits of the users and the model")
    add("--spacing", type=int, default=Plan.spacing, help="turns between two faults, unless they come together")
    add(
        "--errands",
        type=float,
        default=Plan.errands,
        help="the share of users' acts that need a second person, or outlast their turn",
    )
    add("--patience", type=float, default=Plan.patience, help="seconds until a run counts as stuck")
    add("--ready-seconds", type=float, default=Plan.ready_seconds, help="how long a ready server may finish no turn")
    add("--reply-seconds", type=float, default=Plan.reply_seconds, help="the receiver's longest delay")
    add("--without", nargs="+", default=(), choices=GUARDS, help="take these guards out of the servers")
    add("--source", type=Path, default=Plan.source, help="the checkout that the servers run")
    add("--upgrade-from", type=Path, help="an older checkout, which one of the two servers runs")
    add("--keep", type=Path, help="a new folder, in which to leave the logs, the records and the database")
    return parser


def _build_plan(options: dict) -> Plan:
    defaults = {"faults": list(FAULTS), "habits": HABITS}
    if options["upgrade_from"]:
        defaults = {"faults": UPGRADE_FAULTS, "habits": UPGRADE_HABITS}
    for name, default in defaults.items():
        if options[name] is None:
            options[name] = default
    for checkout in (options["source"], options["upgrade_from"]):
        if checkout and not (checkout / "treadle").is_dir():
            sys.exit(f"{checkout} is not a checkout of Treadle.")
        if checkout and not (checkout / "treadle/graph/plain").is_dir():  # That release serves no graph but its own.
            options["habits"] = [habit for habit in options["habits"] if habit != "own-graph"]
        if checkout and not (checkout / "treadle/deferred").is_dir():  # That release has no second person.
            options["habits"] = [habit for habit in options["habits"] if habit not in DESK_HABITS]
        if checkout and not (checkout / "treadle/store/timers.py").exists():  # Nothing outlasts a turn there.
            options["habits"] = [habit for habit in options["habits"] if habit not in LATER_HABITS]
    if "full-disk" in options["faults"] and not can_mount():
        sys.exit("A full disk needs the right to mount a tmpfs. Run as root, or name the other faults with --faults.")
    return Plan(**options)


async def _play_until_terminated(plan: Plan, folder: Path) -> Report:
    """Make SIGTERM cancel the run, as Ctrl-C does, so that it leaves no process and no mount behind."""
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    return await play(plan, folder)


sys.exit(main())
