"""One fault run: users at work under faults, then a calm in which each of their threads is tried and read."""

import asyncio
import contextlib
import itertools
import json
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from benchmarks.fault_run.client import Client
from benchmarks.fault_run.counts import Report, count
from benchmarks.fault_run.faults import FAULTS, UnheededError
from benchmarks.fault_run.prying import pry
from benchmarks.fault_run.receiver import Receiver
from benchmarks.fault_run.records import Conversation, Records, owners
from benchmarks.fault_run.site import Site
from benchmarks.fault_run.user import User
from tests.standin import StandIn, serving

_THREAD_TURNS = 8


@dataclass(frozen=True)
class Plan:
    seed: int = 1
    turns: int = 2000
    users: int = 50
    patience: float = 120
    reply_seconds: float = 0.8
    without: str | None = None

    def random(self, part: str) -> Random:
        """Each part has its own, so that its choices do not hang on how the others are scheduled."""
        return Random(f"{self.seed} {part}")


async def play(plan: Plan, folder: Path) -> Report:
    records, site, started = Records(), Site(folder.absolute()), time.monotonic()
    async with contextlib.AsyncExitStack() as stack:
        model = stack.enter_context(serving())
        receive = Receiver(records, plan.random("receiver"), plan.reply_seconds).serve
        receiver = await asyncio.start_server(receive, "127.0.0.1", 0)
        stack.callback(receiver.close)
        environment = {
            "DEEPSEEK_API_BASE": model.url,
            "DEEPSEEK_API_KEY": "sk-stand-in",
            "FAULT_RUN_RECEIVER": str(receiver.sockets[0].getsockname()[1]),
            "FAULT_RUN_WITHOUT": plan.without or "",
        }
        await stack.enter_async_context(site.running(environment))
        users = []
        for name in (f"u{number}" for number in range(plan.users)):
            client = Client(name, await site.key(name), site.urls, records, plan.random(f"client {name}"))
            stack.push_async_callback(client.http.aclose)
            users.append(User(name, client, records, plan.random(name)))

        async with asyncio.TaskGroup() as group:
            storm = group.create_task(_storm(plan, site, records, model))
            for user in users:
                group.create_task(_live(plan, user, records, storm))
        _inspect(model, records)
        records.effects += await site.bookings()
    records.tally["seconds"] = round(time.monotonic() - started)
    return count(records)


async def _storm(plan: Plan, site: Site, records: Records, model: StandIn) -> None:
    """One fault after another, until each kind has struck and the users have had their turns."""
    random, tally = plan.random("faults"), records.tally
    deck = itertools.chain.from_iterable(random.sample(list(FAULTS), len(FAULTS)) for _ in itertools.count())
    for struck, name in enumerate(deck):
        # Spaced by turns, so that a slow machine is not buried, and by time, in case the turns have stopped.
        due, latest = tally["turns"] + plan.users * random.uniform(0.3, 1.2), time.monotonic() + 15
        while tally["turns"] < due and time.monotonic() < latest:
            await asyncio.sleep(0.05)
        if struck >= len(FAULTS) and tally["turns"] >= plan.turns:
            return
        if struck >= len(FAULTS) + plan.turns // 5:
            records.surprises.append("the users did not get through their turns")
            return
        try:
            await FAULTS[name](site, random)
        except UnheededError as error:
            records.surprises.append(str(error))
        tally[f"faults: {name}"] += 1
        _inspect(model, records)


async def _live(plan: Plan, user: User, records: Records, storm: asyncio.Task[None]) -> None:
    threads = []
    while not storm.done():
        threads.append(thread := await asyncio.wait_for(user.begin(), max(plan.patience, 120)))
        while len(thread.turns) < _THREAD_TURNS and not (thread.stuck or storm.done()):
            async with _patiently(plan, thread, "a run did not end"):
                await user.act(thread)
                if user.random.random() < 0.1:
                    await pry(user, records)
    for thread in threads:
        if not thread.stuck:
            async with _patiently(plan, thread, "its closing message did not end"):
                await _close(user, thread)


async def _close(user: User, thread: Conversation) -> None:
    """Show that the thread still works, and read what it holds."""
    last, path = await user.say(thread, plain=True), f"/threads/{thread.id}"
    error = await user.client.follow(thread.id, last.run_id)
    state = (await user.client.request("GET", f"{path}/state")).json()
    runs = {run["run_id"]: run for run in (await user.client.request("GET", f"{path}/runs?limit=1000")).json()}
    thread.messages = state["values"].get("messages", [])
    for turn in thread.turns:
        turn.run = runs.get(turn.run_id)
    if error or not thread.messages or thread.messages[-1]["content"] != last.answer:
        thread.stuck = f"its closing message got no answer: {error}"
    elif any(run["status"] in ("pending", "running") for run in runs.values()):
        thread.stuck = "a run is still open"


@contextlib.asynccontextmanager
async def _patiently(plan: Plan, thread: Conversation, complaint: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(plan.patience):
            yield
    except TimeoutError:
        thread.stuck = f"{complaint} within {plan.patience:g} s"


def _inspect(model: StandIn, records: Records) -> None:
    """Look through what the model was sent, and forget it."""
    while model.requests:
        request = model.requests.pop()
        if len(users := owners(json.dumps(request["body"]["messages"]))) > 1:
            records.leaks.append(f"one request to the model held data of {sorted(users)}")
        if request["error"]:
            records.surprises.append(f"the model was sent an invalid request: {request['error']}")
