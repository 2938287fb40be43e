"""One fault run: users at work under faults, then a calm in which each of their threads is tried and read."""

import asyncio
import contextlib
import json
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from benchmarks.fault_run.client import Client, connect
from benchmarks.fault_run.counts import Report, count
from benchmarks.fault_run.desk.rules import APPROVE, APPROVE_LARGE, STAFF, SUPERVISORS
from benchmarks.fault_run.desk.supervisors import Supervisors
from benchmarks.fault_run.desk.webhooks import WebhookReceiver
from benchmarks.fault_run.faults import Scene
from benchmarks.fault_run.later.provider import Provider
from benchmarks.fault_run.later.rules import OPERATOR, OUTSIDERS, PROVIDER
from benchmarks.fault_run.later.traveller import Traveller
from benchmarks.fault_run.model import Model
from benchmarks.fault_run.plan import Plan
from benchmarks.fault_run.prying import pry
from benchmarks.fault_run.readiness import ReadinessWatch
from benchmarks.fault_run.receiver import Receiver
from benchmarks.fault_run.records import Conversation, Records
from benchmarks.fault_run.site import Site
from benchmarks.fault_run.storm import Storm
from benchmarks.fault_run.user import User

_THREAD_TURNS = 10


async def play(plan: Plan, folder: Path) -> Report:
    """Carry out a run, with its logs and its database in `folder`."""
    started = time.monotonic()
    records = Records()
    site = Site(plan, folder.absolute())
    async with contextlib.AsyncExitStack() as stack:
        model_port = await _listen(stack, Model(records).serve)
        receiver_port = await _listen(stack, Receiver(records, plan.random("receiver"), plan.reply_seconds).serve)
        provider = Provider(records, plan.random("provider"), plan.reply_seconds)
        environment = {
            "DEEPSEEK_API_BASE": f"http://127.0.0.1:{model_port}/v1",
            "DEEPSEEK_API_KEY": "sk-stand-in",
            "FAULT_RUN_RECEIVER": str(receiver_port),
            "FAULT_RUN_AGENT": _served(plan),
            "FAULT_RUN_WITHOUT": " ".join(plan.without),
            "FAULT_RUN_PROVIDER": str(await _listen(stack, provider.serve)),
            "FAULT_RUN_TOOLS": " ".join(_habits_tools(plan)),
        }
        webhooks = WebhookReceiver(records, plan.random("webhooks"))
        if "webhooks" in plan.habits:
            environment |= await stack.enter_async_context(webhooks.listening())
        await stack.enter_async_context(site.running(environment))
        if plan.upgrade_from:
            await site.servers[0].start(attempts=1)  # The storm starts the other, once this one is at work.
        else:
            await asyncio.gather(*(server.start(attempts=1) for server in site.servers))

        async def sign_in(name: str, permissions: Sequence[str]) -> Client:
            http = await stack.enter_async_context(connect(await site.create_key(name, permissions)))
            return Client(name, http, site.servers, records, plan.random(f"client {name}"))

        staff = [await sign_in(*member) for member in STAFF.items()]
        supervisors = {name: await sign_in(name, permissions) for name, permissions in SUPERVISORS.items()}
        operator = await sign_in(OPERATOR, OUTSIDERS[OPERATOR])
        provider.client = await sign_in(PROVIDER, OUTSIDERS[PROVIDER])
        stack.callback(provider.close)
        users = []
        for number in range(plan.users + 1):
            client = await sign_in(f"u{number}", [APPROVE, APPROVE_LARGE])
            users.append(Traveller(client, records, plan, plan.assistant(number), staff, operator))
        flooder = users.pop()
        prober = await stack.enter_async_context(connect(await site.create_key("prober")))
        watches = [ReadinessWatch(server, prober, records, plan.ready_seconds) for server in site.servers]
        storm = Storm(Scene(plan, site, records, flooder, plan.random("faults")), folder / "faults.log")

        async with asyncio.TaskGroup() as group:
            watching = [group.create_task(watch.watch()) for watch in watches]
            if "review" in plan.habits:
                watching.append(group.create_task(Supervisors(supervisors, records, plan, site).work()))
            storming = group.create_task(storm.run())
            working = [group.create_task(_work(plan, user, records, storming)) for user in users]
            await asyncio.wait([storming])
            webhooks.may_fail = False
            await asyncio.wait(working)
            if plan.has_later_work:
                await _let_work_end(plan, users, provider, site)
            await _close_threads([*users, flooder], at_once=plan.users)
            if "bookings" in plan.habits:
                await asyncio.gather(*(user.read_audit() for user in users))
                records.later.desk = await operator.list_all("/desk/outcomes")
            if "webhooks" in plan.habits:
                await webhooks.wait_for_all(plan.patience / 2)
            for task in watching:
                task.cancel()
        records.effects += await site.bookings()
    records.tally["seconds"] = round(time.monotonic() - started)
    records.tally["seconds of CPU for the users, the model and the relays"] = round(time.process_time())
    _save(records, folder / "records.json")
    return count(records, plan)


def _served(plan: Plan) -> str:
    """Return the argument of `treadle serve`."""
    if "own-graph" in plan.habits:
        return str(Path(__file__).with_name("langgraph.json"))
    return "benchmarks.fault_run.agent:agent"


def _habits_tools(plan: Plan) -> Iterator[str]:
    """Name the lists of tools that not every release can import."""
    if plan.has_desk:
        yield "benchmarks.fault_run.desk.tools:TOOLS"
    if plan.has_later_work:
        yield "benchmarks.fault_run.later.tools:TOOLS"


async def _listen(stack: contextlib.AsyncExitStack, serve: Callable[..., Awaitable[None]]) -> int:
    """Serve on loopback for as long as the stack lasts, and return the port."""
    listener = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=2048)
    stack.callback(listener.close)
    return listener.sockets[0].getsockname()[1]


async def _work(plan: Plan, user: Traveller, records: Records, storming: asyncio.Task[None]) -> None:
    """Keep a user busy in their newest thread until the storm is over, and their first errands are done."""
    while user.first_errands or not storming.done():
        if not user.threads or not _has_room(user.threads[-1]):
            try:
                await asyncio.wait_for(user.begin(), plan.patience)
            except TimeoutError:
                records.surprises.append(f"{user.name} could not create a thread")
                user.first_errands.clear()
                continue
        thread = user.threads[-1]
        async with user.patiently(thread, "a run did not end"):
            await user.act(thread)
            if user.random.random() < 0.1:
                await pry(user, records)
        if thread.stuck:
            user.threads[-1].stuck = thread.stuck  # The run may have been in a copy.


def _has_room(thread: Conversation) -> bool:
    if thread.stuck or thread.is_retired or thread.is_left_to_schedule:
        return False
    return len(thread.inherited) + len(thread.turns) < _THREAD_TURNS


async def _let_work_end(plan: Plan, users: list[Traveller], provider: Provider, site: Site) -> None:
    """Give the bookings and schedules time to end with no one's help, and then delete the crons."""
    deadline = time.monotonic() + plan.patience / 2
    while time.monotonic() < deadline and (provider.pending or await site.has_work_left()):
        await asyncio.sleep(0.5)
    await asyncio.gather(*(user.end_cron() for user in users))


async def _close_threads(users: list[User], *, at_once: int) -> None:
    slots = asyncio.Semaphore(at_once)

    async def close(user: User, thread: Conversation) -> None:
        async with slots, user.patiently(thread, "its closing message did not end"):
            await user.close(thread)

    await asyncio.gather(*(close(user, thread) for user in users for thread in user.threads if not thread.stuck))


def _save(records: Records, path: Path) -> None:
    """Write down the evidence, for looking into a case."""
    evidence = {
        "conversations": [asdict(thread) for thread in records.conversations],
        "questions": {key: asdict(question) for key, question in records.questions.items()},
        "effects": records.effects,
        "desk": asdict(records.desk),
        "later": asdict(records.later),
        "shown_to_model": records.shown_to_model,
    }
    path.write_text(json.dumps(evidence, default=list))
