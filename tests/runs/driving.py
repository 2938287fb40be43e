"""Submitting runs to a service in this process, and waiting for them."""

import asyncio
import threading

from tests.helpers import ANA, eventually
from tests.standin import calls, script
from treadle import loops, tool
from treadle.runs.run import RunOptions

HELD_TURN = script(calls(("hold", {})), "finished")


class Gate:
    """A `hold` tool, whose calls wait until the gate is opened."""

    def __init__(self):
        self.entered = 0
        self._is_open = threading.Event()

        @tool
        async def hold() -> str:
            """Wait."""
            self.entered += 1
            while not self._is_open.is_set():
                await asyncio.sleep(0.02)
            return "released"

        self.tool = hold

    def open(self):
        self._is_open.set()


def submit(service, text, *, thread="t", caller=ANA, fields=None, **options):
    values = {"messages": [text], **(fields or {})}
    return loops.call(service.submit(caller, thread, RunOptions(create_thread="kept", **options), input=values))


def current(service, run):
    return loops.call(service.get(run.user_id, run.thread_id, run.id))


def closed(service, run):
    """Wait until no work is left on a run, and return it."""
    eventually(lambda: current(service, run).job_id is None)
    return current(service, run)


def transcript(agent, thread="t"):
    return [message.text for message in agent.thread(thread, user="ana").messages()]
