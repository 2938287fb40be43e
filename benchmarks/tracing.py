"""What tracing costs a turn in processor time.

    python -m benchmarks.tracing [--turns 100] [--rounds 3]

It starts a PostgreSQL, the scripted model and an OTLP receiver. Each measurement is a process of its own, which runs
turns through the library. Only that process's time is counted, with its sending of spans.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from uuid import uuid4

from tests.standin import calls, script, serving
from tests.tracing.receiver import receiving
from treadle import Agent
from treadle.testing import temporary_database
from treadle.tools import calculate
from treadle.tracing import provider

MESSAGE = script(calls(("calculate", {"expression": "15 * 8"})), "It is 120. " * 40)
WARMING_TURNS = 10


def measure(turns: int) -> float:
    """Return this process's milliseconds of processor time for one turn."""
    with Agent([calculate]) as agent:

        def take_turns(count: int) -> None:
            for _ in range(count):
                agent.thread(str(uuid4()), user="ana").run(MESSAGE)
            provider.flush()

        take_turns(WARMING_TURNS)
        began = time.process_time()
        take_turns(turns)
        return (time.process_time() - began) * 1000 / turns


def compare(turns: int, rounds: int) -> None:
    with temporary_database() as database, serving() as model, receiving() as receiver:
        common = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
        common |= {"TREADLE_DATABASE_URL": database, "DEEPSEEK_API_BASE": model.url, "DEEPSEEK_API_KEY": "sk-none"}
        traced = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}
        modes = {
            "off": {"OTEL_TRACES_EXPORTER": "none"},
            "on": traced,
            "with content": traced | {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"},
        }
        results: dict[str, list[float]] = {mode: [] for mode in modes}
        for _ in range(rounds):  # The modes take turns, since the machine's speed drifts.
            for mode, variables in modes.items():
                command = [sys.executable, "-m", "benchmarks.tracing", "--measure", "--turns", str(turns)]
                results[mode].append(float(subprocess.check_output(command, env=common | variables)))
        for mode, times in results.items():
            print(f"{mode:14}{statistics.median(times):6.1f} ms a turn ({min(times):.1f} to {max(times):.1f})")
        print(f"The receiver got {len(receiver.spans):,} spans.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(measure(options.turns))
    else:
        compare(options.turns, options.rounds)


if __name__ == "__main__":
    main()
