"""Reminders and scheduled messages, with workers in this process."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import TypedDict
from zoneinfo import ZoneInfo

import pytest
from langchain.agents import create_agent
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from starlette.testclient import TestClient

from tests.deferred.conftest import kinds
from tests.helpers import ANA, eventually
from tests.runs.driving import closed, current, submit, transcript
from tests.standin import calls, script
from treadle import Agent, Context, create_app, loops, tool
from treadle.cli.commands.doctor import CHECKS
from treadle.errors import InvalidInputError, LimitError, NotFoundError, ThreadNotFoundError, TreadleError
from treadle.runs.run import RunOptions
from treadle.store import keys, threads, users
from treadle.testing import ScriptedModel
from treadle.testing import call as model_call
from treadle.tools import builtin_tools, cancel_reminder, list_reminders, set_reminder

LI = Context("li", timezone="Asia/Shanghai")
HOUR = timedelta(hours=1)
TOOLS = (set_reminder, list_reminders, cancel_reminder)
PARKED = "SELECT 1 FROM treadle.schedules WHERE due_at = 'infinity' AND kind = %s"
AS_TIMERS_RUN = """
UPDATE treadle.runs SET graph_options = coalesce(graph_options, '{}') || jsonb_build_object('vouched_at', now())
WHERE status = 'pending' RETURNING 1
"""


@tool(approval=True)
def pay() -> str:
    """Pay."""
    return "Paid."


def call(thread, name, **args):
    return thread.call(name, args).messages[-1].text


def told(thread):
    return [update.kind for update in thread.updates()]


def test_a_reminder_is_set_in_the_users_zone_and_fires_once_across_workers(make_agent, serve, make_due, rest):
    agent = make_agent(*TOOLS)
    thread = agent.thread("t", context=LI)
    arguments = {"text": "吃药", "at": "tomorrow 09:00"}
    turn = thread.run(
        script(calls(("set_reminder", arguments), ("set_reminder", arguments)), "好的", text="明天早上九点提醒我")
    )
    [reminder] = thread.scheduled()
    tomorrow = datetime.now(ZoneInfo(LI.timezone)).date() + timedelta(days=1)
    assert reminder.due_at == datetime(tomorrow.year, tomorrow.month, tomorrow.day, 1, tzinfo=UTC)
    assert "No Treadle worker is running" in turn.messages[-2].text

    other = agent.thread("other", user="bo")
    assert call(other, "list_reminders") == "The user has no reminders."
    assert "was not found" in call(other, "cancel_reminder", reminder_id=reminder.id)
    assert "has passed. It is now" in call(thread, "set_reminder", text="x", at=f"{tomorrow.year - 1}-01-01 09:00")
    assert "exactly one" in call(thread, "set_reminder", text="x")
    call(thread, "set_reminder", text="喝水", repeat="0 * * * *")
    assert "吃药" in call(thread, "list_reminders")

    serve(agent)
    serve(make_agent(*TOOLS))
    make_due(ago="3 days")
    rest()
    assert sorted(update.text for update in thread.updates()) == ["吃药", "喝水"]
    assert kinds(thread.messages())[-2:] == ["reminder", "ai"]
    [hourly] = thread.scheduled()
    assert timedelta(0) < hourly.due_at - datetime.now(UTC) <= HOUR
    assert call(thread, "cancel_reminder", reminder_id=hourly.id).startswith("Cancelled")
    assert thread.scheduled() == []


def test_a_call_that_is_tried_again_sets_no_second_reminder(make_agent, serve, make_due, rest):
    agent = make_agent(*TOOLS)
    thread = agent.thread("t", user="ana")
    thread.run(script(calls(("set_reminder", {"text": "Tea", "in_minutes": 5})), "Set."))
    history = agent.graph.get_state_history({"configurable": {"thread_id": "t"}})
    before_call = next(state for state in history if state.next == ("tools",))

    def replay():
        return agent.graph.invoke(None, before_call.config, context=Context("ana"))

    replay()
    assert len(thread.scheduled()) == 1
    serve(agent)
    make_due()
    rest()
    replay()
    assert thread.scheduled() == []
    assert told(thread) == ["reminder"]


def test_timers_wait_for_a_pending_call_and_for_staff_and_do_not_pile_up(make_agent, serve, make_due, rest, sql):
    agent = make_agent(pay, *TOOLS)
    thread = agent.thread("t", user="ana")
    call(thread, "set_reminder", text="Stretch", repeat="0 9 1 1 *")
    thread.schedule("Check my order", at=HOUR)
    [pending] = thread.run(script(calls(("pay", {})), "Done.")).pending
    serve(agent)
    for _ in range(2):
        make_due()
        rest()
    assert told(thread) == ["reminder"]
    sql("UPDATE treadle.thread_updates SET created_at = now() - interval '23 hours' RETURNING 1")
    make_due()
    rest()
    assert told(thread) == ["reminder", "reminder"]
    assert thread.pending() == [pending]
    thread.resume([True])
    rest()
    said = [message.text for message in thread.messages()]
    assert said.index("Paid.") < said.index("Check my order")
    assert said.count("Check my order") == 1

    staff = agent.staff(context=Context("sam", permissions={"threads:staff"}))
    staff.take_over("t")
    thread.schedule("Later", at=timedelta(0))
    eventually(lambda: sql(PARKED, "message"))
    staff.hand_back("t")
    rest()
    assert [message.text for message in thread.messages()][-2] == "Later"


def test_a_timers_run_keeps_its_message_and_a_pause_that_came_first_however_it_ends(make_agent, serve, rest, sql):
    agent = make_agent(pay)
    idle = serve(agent, worker=False)
    by_name = {name: agent.thread(name, user="ana") for name in ("made", "cancelled", "refused", "unpaused")}
    key = loops.call(keys.create(agent.host.database, ANA))
    key_ids = {"refused": loops.call(keys.of_user(agent.host.database, "ana"))[0].id}
    runs = {name: submit(idle, "Check my order", thread=name, key_id=key_ids.get(name)) for name in by_name}
    sql(AS_TIMERS_RUN)
    pending = {name: by_name[name].run(script(calls(("pay", {})), "Done.")).pending for name in list(by_name)[:3]}
    loops.call(idle.cancel("ana", "interrupt", run_ids=[runs["cancelled"].id, runs["unpaused"].id]))
    loops.call(keys.revoke(agent.host.database, key))
    serve(agent)
    rest()
    assert transcript(agent, "unpaused") == ["Check my order"]
    assert len(sql("SELECT 1 FROM treadle.threads WHERE status = 'interrupted'")) == 3
    for name, calls_before in pending.items():
        assert by_name[name].pending() == calls_before
        by_name[name].resume([True])
    rest()
    assert transcript(agent, "made")[-2:] == ["Check my order", "done"]
    for name in pending:
        said = transcript(agent, name)
        assert said.index("Paid.") < said.index("Check my order")


def test_timers_run_as_their_owner_is_now_and_stop_when_access_ends(make_agent, serve, make_due, rest):
    seen = []
    has_access = {"ana": True, "bo": False}

    def refresh(context):
        return Context(context.user_id, permissions={"new"}) if has_access[context.user_id] else None

    @tool(permission="new")
    def look() -> str:
        """Look."""
        seen.append(True)
        return "Seen."

    agent = make_agent(look, *TOOLS, refresh_context=refresh)
    ana, bo = agent.thread("a", user="ana"), agent.thread("b", user="bo")
    for thread in (ana, bo):
        call(thread, "set_reminder", text="Tea", repeat="0 9 1 1 *")
        thread.schedule(script(calls(("look", {})), "Done."), at=timedelta(days=30))
    serve(agent)
    make_due()
    rest()
    assert seen == [True]
    assert (told(ana), told(bo)) == (["reminder"], ["stopped", "stopped"])
    assert "no longer has access" in bo.updates()[0].text
    assert bo.scheduled() == []


def test_a_reminder_whose_user_signed_in_long_ago_is_shown_once_more_with_no_reply(make_agent, serve, make_due, rest):
    agent = make_agent(*TOOLS, limits={"context_seconds": 0.001})
    thread = agent.thread("t", user="ana")
    call(thread, "set_reminder", text="Tea", repeat="0 9 1 1 *")
    with pytest.raises(InvalidInputError, match="TREADLE_CONTEXT_SECONDS"):
        thread.schedule("Hello", at=HOUR)
    serve(agent)
    make_due()
    rest()
    assert kinds(thread.messages())[-2:] == ["reminder", "stopped"]
    assert thread.scheduled() == []


def test_a_revoked_key_stops_its_timers_and_the_doctor_misses_a_worker(make_agent, serve, make_due, rest):
    agent = make_agent(*TOOLS)
    database = agent.host.database
    key = loops.call(keys.create(database, ANA))
    [info] = loops.call(keys.of_user(database, "ana"))
    service = serve(agent, worker=False)
    delayed = submit(service, "Later", key_id=info.id, after_seconds=30 * 86400)
    with pytest.raises(TreadleError, match=r"1 waiting, 0 overdue\), and no worker is alive"):
        CHECKS["worker"]()

    serve(agent)
    setting = script(calls(("set_reminder", {"text": "Tea", "repeat": "0 9 1 1 *"})), "Set.")
    sent = closed(service, submit(service, setting, key_id=info.id))
    # A thread's stream follows its runs in order, and must not stop at one that waits.
    assert loops.call(service.find_next("ana", "t", delayed.created_at)).id == sent.id
    assert "One is alive" in CHECKS["worker"]()

    loops.call(keys.revoke(database, key))
    make_due()
    rest()
    thread = agent.thread("t", user="ana")
    assert "has been revoked" in current(service, delayed).error["message"]
    assert (told(thread), thread.scheduled()) == (["stopped", "stopped"], [])
    assert "Later" not in transcript(agent)


def test_a_reminder_that_is_set_again_goes_on_under_the_new_credential(make_agent, serve, make_due, rest):
    agent = make_agent(*TOOLS)
    database = agent.host.database
    key = loops.call(keys.create(database, ANA))
    [info] = loops.call(keys.of_user(database, "ana"))
    service = serve(agent)
    setting = script(calls(("set_reminder", {"text": "Tea", "repeat": "0 9 1 1 *"})), "Set.")
    closed(service, submit(service, setting, key_id=info.id))
    loops.call(keys.revoke(database, key))
    closed(service, submit(service, setting))
    make_due()
    rest()
    assert told(agent.thread("t", user="ana")) == ["reminder"]


def test_scheduling_is_checked_limited_exported_and_ends_with_its_thread_or_user(make_agent, sql):
    agent = make_agent(*TOOLS, limits={"schedules": 2, "repeat_seconds": 3600})
    database = agent.host.database
    thread = agent.thread("t", context=LI)
    naive = (datetime.now(UTC) + timedelta(days=2)).replace(tzinfo=None)
    first = thread.schedule("One", at=naive)
    assert first.due_at == naive.replace(tzinfo=UTC) - 8 * HOUR
    for at, cause in (("tomorrow", "not a str"), (-HOUR, "in the past"), (datetime.max, "at most")):  # noqa: DTZ901
        with pytest.raises(InvalidInputError, match=cause):
            thread.schedule("Bad", at=at)
    with pytest.raises(InvalidInputError, match="256,000 bytes"):
        thread.schedule("字" * 100_000, at=HOUR)
    assert "too often" in call(thread, "set_reminder", text="x", repeat="0,30 9 * * *")
    second = asyncio.run(thread.aschedule("Two", at=HOUR))
    assert thread.scheduled() == [second, first]
    with pytest.raises(LimitError, match="may have 2"):
        thread.schedule("Three", at=HOUR)

    stranger = agent.thread("t", user="bo")
    assert stranger.scheduled() == []
    with pytest.raises(ThreadNotFoundError):
        stranger.schedule("Mine", at=HOUR)
    with pytest.raises(NotFoundError):
        stranger.unschedule(first.id)

    thread.unschedule(second.id)
    [exported] = loops.call(users.export(database, "li"))["schedules"]
    assert (exported["id"], exported["data"]["text"]) == (first.id, "One")
    sql("UPDATE treadle.threads SET updated_at = now() - interval '9 days' RETURNING 1")
    loops.call(threads.delete_expired(database, 1, agent="agent"))
    assert thread.scheduled() == [first]
    thread.delete()
    assert thread.scheduled() == []
    thread.schedule("Again", at=HOUR)
    loops.call(users.erase(database, "li"))
    assert sql("SELECT 1 FROM treadle.schedules") == []


class Count(TypedDict):
    n: int


def test_a_graph_with_no_messages_gets_its_own_input_once_its_interrupt_is_answered(database, serve, rest, sql):
    def double(state):
        if state["n"] == 1:
            interrupt("Sure?")
        return {"n": state["n"] * 2}

    with Agent.from_graph(StateGraph(Count).add_node(double).add_edge(START, "double"), database=database) as agent:
        thread = agent.thread("t", user="ana")
        idle = serve(agent, worker=False)
        overtaken = loops.call(idle.submit(ANA, "t", RunOptions(create_thread="kept"), input={"n": 5}))
        sql(AS_TIMERS_RUN)
        thread.run({"n": 1})
        service = serve(agent)
        assert "paused just as" in closed(service, overtaken).error["message"]
        thread.schedule({"n": 21}, at=timedelta(0))
        eventually(lambda: sql(PARKED, "message"))
        assert thread.resume(["yes"]).output == {"n": 2}
        rest()
        assert thread.values() == {"n": 42}
        loops.call(service.stop())


def test_a_hand_built_agent_reminds_and_gets_a_new_message_at_each_firing_of_a_cron(database, make_due, rest):
    model = ScriptedModel([model_call("set_reminder", text="Tea", in_minutes=5), "Set.", "Tea time.", "One.", "Two."])
    with Agent.from_graph(create_agent(model, TOOLS), database=database) as agent:
        thread = agent.thread("t", user="ana")
        thread.run("Remind me")
        with TestClient(create_app(agent, auth=lambda request: ANA)) as http:
            make_due()
            rest()
            cron = {"schedule": "0 9 1 1 *", "input": {"messages": [{"role": "user", "content": "News?"}]}}
            http.post("/threads/t/runs/crons", json=cron).raise_for_status()
            for _ in range(2):
                make_due()
                rest()
        assert [message.text for message in thread.messages()][-5:] == ["Tea time.", "News?", "One.", "News?", "Two."]


def test_the_new_built_in_tools_give_way(make_agent):
    def named(name):
        return tool(name, description="Mine.")(lambda: "mine")

    def reminder_tools(*own):
        agent = make_agent(*builtin_tools(), *own)
        return {each.name: each.description == "Mine." for each in agent.toolbox if "reminder" in each.name}

    assert reminder_tools(named("list_reminders")) == {
        "set_reminder": False,
        "list_reminders": True,
        "cancel_reminder": False,
    }
    assert reminder_tools(named("set_reminder")) == {"set_reminder": True}
    assert len(reminder_tools(tool(set_reminder, approval=True))) == 3
    filler = named("filler")
    room = 128 - len(builtin_tools()) + 1
    assert reminder_tools(*[filler.model_copy(update={"name": f"t{n}"}) for n in range(room)]) == {}


def test_a_reminder_and_a_message_are_set_by_the_databases_clock(make_agent, sql, clock_ahead):
    thread = make_agent(*TOOLS).thread("t", context=LI)
    call(thread, "set_reminder", text="x", in_minutes=10)
    thread.schedule("Hello", at=HOUR / 2)

    assert len(sql("SELECT 1 FROM treadle.schedules WHERE planned_at < now() + '1 hour'")) == 2
