"""Crons, `after_seconds` and the list of reminders, through the stock SDK."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from langgraph_sdk.errors import ConflictError, NotFoundError, PermissionDeniedError, UnprocessableEntityError

from tests.helpers import eventually
from tests.server import hosted
from tests.timers.conftest import BUSY, MAKE_DUE

YEARLY = "0 9 1 1 *"
GO = {"log": ["go"]}


@pytest.fixture(scope="module")
def shared_site(server):
    with hosted.hosting(server) as served:
        yield served


@pytest.fixture
def site(shared_site):
    shared_site.handler = None
    hosted.released.clear()
    yield shared_site
    hosted.released.set()


@pytest.fixture
def ana(site):
    return site.connect()


def make_due(site, timer_id, ago="0 s"):
    site.sql(MAKE_DUE, ago, ago, timer_id)


def fire(site, timer_id, ago="0 s"):
    make_due(site, timer_id, ago)
    eventually(lambda: not site.sql(BUSY))


def test_a_cron_fires_once_after_downtime_as_its_owner_and_can_be_changed(site, ana):
    thread = ana.threads.create()["thread_id"]
    options = {"input": GO, "context": {"tone": "warm"}, "metadata": {"a": 1}, "timezone": "Asia/Shanghai"}
    cron = ana.crons.create_for_thread(thread, "writer", schedule=YEARLY, **options)
    cron_id = cron["cron_id"]
    new_year = datetime.fromisoformat(cron["next_run_date"]).astimezone(ZoneInfo("Asia/Shanghai"))
    assert (new_year.month, new_year.day, new_year.hour) == (1, 1, 9)

    fire(site, cron_id, ago="3 years")
    [run] = ana.runs.list(thread)
    assert (run["status"], run["metadata"]) == ("success", {"a": 1, "cron_id": cron_id})
    seen = ana.threads.get_state(thread)["values"]["seen"]
    assert (seen["user"], seen["team"], seen["style"][0]) == (ana.user, "red", "warm")
    assert ana.crons.search()[0]["next_run_date"] == cron["next_run_date"]
    assert "a-secret-token" not in str(ana.crons.search())

    assert ana.crons.update(cron_id, enabled=False)["next_run_date"] is None
    changed = ana.crons.update(cron_id, input={"log": ["new"]}, metadata={"b": 2})
    assert (changed["enabled"], changed["metadata"]) == (False, {"a": 1, "b": 2})
    assert ana.crons.update(cron_id, enabled=True, end_time=new_year - timedelta(hours=1))["next_run_date"] is None
    assert ana.crons.update(cron_id, end_time=None)["next_run_date"] == cron["next_run_date"]
    ana.crons.update(cron_id, end_time=datetime.max.replace(tzinfo=UTC))
    fire(site, cron_id)
    assert ana.threads.get_state(thread)["values"]["log"] == ["go", "looked", "new", "looked"]

    other = ana.crons.create("nested", schedule=YEARLY, enabled=False)["cron_id"]
    assert (ana.crons.count(), ana.crons.count(thread_id=thread), ana.crons.count(metadata={"b": 3})) == (2, 1, 0)
    assert ana.crons.search(enabled=False, select=["cron_id"]) == [{"cron_id": other}]
    by_time = ana.crons.search(sort_by="next_run_date", sort_order="asc")
    assert [each["cron_id"] for each in by_time] == [cron_id, other]

    bo = site.connect()
    assert bo.crons.search() == []
    for act in (
        lambda: bo.crons.delete(cron_id),
        lambda: bo.crons.update(cron_id, enabled=False),
        lambda: bo.crons.create_for_thread(thread, "writer", schedule=YEARLY),
        lambda: bo.runs.create(thread, "writer", input=GO, after_seconds=5),
    ):
        with pytest.raises(NotFoundError):
            act()
    with pytest.raises(ConflictError):
        ana.crons.create_for_thread(thread, "nested", schedule=YEARLY)
    ana.crons.delete(other)
    ana.threads.delete(thread)
    assert ana.crons.count() == 0


def test_a_bad_cron_is_refused_by_its_cause(ana):
    for options, cause in (
        ({"schedule": "* * * * * *"}, "five fields"),
        ({"schedule": "61 * * * *"}, "bad minute"),
        ({"timezone": "Asia/Beijing"}, "not a time zone"),
        ({"end_time": datetime.now(UTC)}, "never fire"),
        ({"input": {"log": ["x" * 300_000]}}, "256,000 bytes"),
        ({"interrupt_before": ["nowhere"]}, "not a node"),
        ({"webhook": "https://hooks.example/x"}, "webhook is not supported"),
    ):
        with pytest.raises(UnprocessableEntityError, match=cause):
            ana.crons.create("writer", **{"schedule": YEARLY} | options)
    assert ana.crons.count() == 0


def test_a_cron_with_no_thread_waits_for_its_last_run_and_stops_when_its_sign_in_is_old(site, ana):
    cron_id = ana.crons.create("writer", schedule=YEARLY, input={"wait": True}, on_run_completed="keep")["cron_id"]
    make_due(site, cron_id)
    eventually(ana.threads.count)
    for _ in range(2):
        make_due(site, cron_id)
        eventually(lambda: site.sql("SELECT 1 FROM treadle.schedules WHERE subject = %s AND due_at > now()", cron_id))
    assert ana.threads.count() == 1
    hosted.released.set()
    eventually(lambda: not site.sql(BUSY))
    assert ana.threads.count() == 2

    host = site.app.state.agents.get("writer").host
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(host, "limits", host.limits.model_copy(update={"context_seconds": 0.001}))
        fire(site, cron_id)
    [cron] = ana.crons.search()
    assert (cron["enabled"], "too long ago" in cron["stopped_reason"], ana.threads.count()) == (False, True, 2)
    assert ana.crons.update(cron_id, enabled=True)["stopped_reason"] is None


def test_handlers_stamp_filter_and_refuse_crons_and_their_runs(site, ana):
    hidden = ana.crons.create("writer", schedule=YEARLY)["cron_id"]
    asked = []

    def by_team(ctx, value):
        asked.append((ctx.resource, ctx.action))
        value.setdefault("metadata", {})["team"] = ctx.user.team
        return {"team": ctx.user.team}

    site.handler = by_team
    cron = ana.crons.create("writer", schedule=YEARLY, metadata={"team": "blue"})
    assert asked == [("crons", "create"), ("threads", "create_run")]
    assert [each["cron_id"] for each in ana.crons.search()] == [cron["cron_id"]]
    with pytest.raises(NotFoundError):
        ana.crons.delete(hidden)

    site.handler = lambda ctx, value: ctx.action != "create_run"
    with pytest.raises(PermissionDeniedError):
        ana.crons.update(cron["cron_id"], input=GO)
    assert ana.crons.update(cron["cron_id"], enabled=False)["enabled"] is False


def test_a_delayed_run_can_be_read_joined_and_cancelled_and_leaves_its_thread_free(site, ana):
    thread = ana.threads.create()["thread_id"]
    later, dropped, gone = (
        ana.runs.create(thread, "writer", input={"log": [name]}, after_seconds=3600)["run_id"] for name in "abc"
    )
    assert (ana.runs.get(thread, later)["status"], ana.threads.get(thread)["status"]) == ("pending", "idle")
    assert site.sql("SELECT 1 FROM treadle.procrastinate_jobs WHERE lock = %s", thread) == []
    assert ana.runs.wait(thread, "writer", input=GO, multitask_strategy="reject")["log"] == ["go", "looked"]
    with pytest.raises(ConflictError):
        ana.runs.delete(thread, later)
    with pytest.raises(UnprocessableEntityError, match="needs new input"):
        ana.runs.create(thread, "writer", after_seconds=5)
    with pytest.raises(UnprocessableEntityError, match="too far ahead"):
        ana.runs.create(thread, "writer", input=GO, after_seconds=8 * 86400)

    ana.runs.cancel(thread, dropped, wait=True)
    assert ana.runs.get(thread, dropped)["status"] == "interrupted"
    site.handler = lambda ctx, value: {"graph_id": "writer"}
    ana.runs.cancel_many(run_ids=[gone], thread_id=thread, action="rollback")
    site.handler = None
    with pytest.raises(NotFoundError):
        ana.runs.get(thread, gone)

    make_due(site, later)
    assert ana.runs.join(thread, later)["log"] == ["go", "looked", "a", "looked"]
    assert site.sql("SELECT 1 FROM treadle.schedules WHERE thread_id = %s", thread) == []
    assert ana.runs.wait(None, "writer", input=GO, after_seconds=0.001)["log"] == ["go", "looked"]


def test_timers_that_are_due_together_run_in_order_and_reject_gives_way(site, ana):
    thread = ana.threads.create()["thread_id"]
    runs = [ana.runs.create(thread, "writer", input={"log": [n]}, after_seconds=60)["run_id"] for n in "ab"]
    shy = ana.runs.create(thread, "writer", input=GO, after_seconds=60, multitask_strategy="reject")["run_id"]
    ana.runs.create(thread, "writer", input={"wait": True})
    make_due(site, shy, "3 s")
    eventually(lambda: ana.runs.get(thread, shy)["status"] == "error")
    make_due(site, runs[1], "1 s")
    make_due(site, runs[0], "2 s")
    hosted.released.set()
    assert ana.runs.join(thread, runs[1])["log"] == ["looked", "a", "looked", "b", "looked"]


def test_timers_of_one_moment_run_as_they_were_set_and_one_that_keeps_failing_holds_up_none(site, ana):
    thread = ana.threads.create()["thread_id"]
    failing, *runs = (ana.runs.create(thread, "writer", input={"log": [n]}, after_seconds=60)["run_id"] for n in "xabc")
    # This is how two tries that have failed leave a timer.
    site.sql("UPDATE treadle.schedules SET attempts = 2, planned_at = now() WHERE subject = %s", failing)
    site.sql("UPDATE treadle.schedules SET due_at = now(), planned_at = now() WHERE subject = ANY(%s)", runs)
    eventually(lambda: ana.runs.get(thread, runs[-1])["status"] == "success")
    assert ana.threads.get_state(thread)["values"]["log"][::2] == ["a", "b", "c"]


def test_reminders_are_listed_and_cancelled_by_their_user_alone(site, ana):
    thread = site.agents[0].thread(user=ana.user)
    late, soon = (thread.schedule(GO, at=timedelta(hours=hours)) for hours in (2, 1))
    listed = ana.raw.get("/reminders").json()
    assert [each["id"] for each in listed] == [soon.id, late.id]
    assert set(listed[0]) == {"id", "thread_id", "text", "due_at", "timezone", "repeat"}

    bo = site.connect()
    assert (bo.raw.get("/reminders").json(), bo.raw.delete(f"/reminders/{soon.id}").status_code) == ([], 404)
    site.handler = lambda ctx, value: {"team": "blue"}
    assert (ana.raw.get("/reminders").json(), ana.raw.delete(f"/reminders/{soon.id}").status_code) == ([], 404)
    site.handler = None
    assert [ana.raw.delete(f"/reminders/{soon.id}").status_code for _ in range(2)] == [204, 404]
    assert thread.scheduled() == [late]


def test_a_cron_and_a_delayed_run_are_set_by_the_databases_clock(site, ana, clock_ahead):
    thread = ana.threads.create()["thread_id"]
    ana.runs.create(thread, "writer", input=GO, after_seconds=600)
    ana.crons.create_for_thread(thread, "writer", input=GO, schedule="0 * * * *")

    due = site.sql("SELECT 1 FROM treadle.schedules WHERE thread_id = %s AND planned_at < now() + '1 hour'", thread)
    ana.threads.delete(thread)
    assert len(due) == 2
