"""Results that come after their turn: settled, timed out, reconciled, or made in the background."""

import threading
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain_core.tools import ToolException

from tests.deferred.conftest import SAM, kinds
from tests.helpers import eventually, results
from tests.runs.driving import closed, submit
from tests.standin import calls, script
from treadle import Agent, Later, ToolRuntime, idempotency_key, loops, tool, transaction
from treadle.errors import ConflictError, DefinitionError, NotFoundError
from treadle.store import audit
from treadle.testing import ScriptedModel, call

provider = SimpleNamespace()


@pytest.fixture(autouse=True)
def _fresh_provider(monkeypatch):
    monkeypatch.setattr("treadle.runs.scheduler._IDLE_POLL_SECONDS", 0.05)
    monkeypatch.setattr("treadle.deferred.background._PROGRESS_SECONDS", 0.05)
    vars(provider).update(keys=[], answers=[], asked=[], during=lambda key: None, released=threading.Event())
    yield
    provider.released.set()


@tool(effect=True, idempotent=True)
def charge(seconds: float, runtime: ToolRuntime) -> Later:
    """Start a payment."""
    provider.keys.append(idempotency_key(runtime))
    provider.during(provider.keys[-1])
    return Later("Waiting for the payment.", timeout=seconds)


async def ask_provider(effect):
    provider.asked.append((effect.key, effect.name, effect.args, effect.context.user_id))
    answer = provider.answers.pop(0) if len(provider.answers) > 1 else provider.answers[0]
    if isinstance(answer, Exception):
        raise answer
    return answer


@tool(effect=True, reconcile=ask_provider, grace=60)
def transfer(amount: int, runtime: ToolRuntime) -> str:
    """Send money, and lose the reply."""
    provider.keys.append(idempotency_key(runtime))
    raise ConnectionError


@tool(background=True)
def export(year: int, runtime: ToolRuntime) -> str:
    """Export a report."""
    provider.keys.append(idempotency_key(runtime))
    runtime.stream_writer({"message": "Exporting", "done": 1, "total": 2})
    assert provider.released.wait(60)
    return f"The report of {year} for {runtime.context.user_id}."


def told(thread):
    return [(update.data["outcome"], update.text) for update in thread.updates()]


def entry(agent, key):
    return loops.call(audit.get(agent.host.database, key))


def age(sql, seconds):
    """Make it as if every call had been sent so much earlier, and its next reconciliation were due."""
    sql("UPDATE treadle.ledger SET attempted_at = attempted_at - make_interval(secs => %s)", seconds)
    sql("UPDATE treadle.schedules SET due_at = now() WHERE kind = 'effect'")


def desk(agent):
    return [each.tool for each in loops.call(audit.search(agent.host.database, needs_person=True))]


def test_a_later_result_is_settled_once_and_a_contradiction_is_recorded(make_agent, sql):
    agent = make_agent(charge)
    thread = agent.thread("t", user="ana")
    [result] = results(thread.run(script(calls(("charge", {"seconds": 60})))).messages)
    [key] = provider.keys
    assert (result.text.startswith("Waiting for the payment."), result.status) == (True, "success")
    assert (entry(agent, key).outcome, [each.key for each in thread.unfinished()], desk(agent)) == (
        "waiting",
        [key],
        [],
    )
    [again] = thread.call("charge", {"seconds": 60}).pending
    assert "not finished yet" in again.description

    for _ in range(2):
        assert agent.settle(key, "succeeded", result="Paid").outcome == "succeeded"
    for outcome, other in [("failed", None), ("succeeded", "Paid twice")]:
        with pytest.raises(ConflictError, match="contradiction is recorded"):
            agent.settle(key, outcome, result=other)
    with pytest.raises(NotFoundError):
        agent.settle(key[:-12] + "0" * 12, "failed")

    assert [each["event"] for each in entry(agent, key).history] == ["started", "succeeded", *["contradicted"] * 2]
    assert (told(thread), thread.unfinished()) == ([("succeeded", "Paid")], [])
    thread.run("Well?")
    assert kinds(thread.messages())[-3:] == ["result", "human", "ai"]
    assert (sql("TABLE treadle.schedules"), sql("SELECT 1 FROM treadle.ledger WHERE owner IS NOT NULL")) == ([], [])


def test_a_result_that_comes_before_its_tool_returns_is_kept_in_any_graph(database):
    model = ScriptedModel([call("charge", seconds=60), "It is waiting."])
    with Agent.from_graph(create_agent(model, [charge])) as agent:
        provider.during = lambda key: agent.settle(key, "failed", result={"reason": "卡被拒"})
        thread = agent.thread(user="ana")
        thread.run("Pay")

        assert told(thread) == [("failed", '{"reason": "卡被拒"}')]
        assert entry(agent, provider.keys[0]).outcome == "failed"


def test_code_cannot_have_the_value_of_a_result_that_comes_later(make_agent):
    @tool(effect="transaction")
    async def unmarked(runtime: ToolRuntime):
        """Queue a payment."""
        await transaction(runtime).execute("SELECT 1")
        return Later("Queued.")

    @tool
    async def use(name: str, runtime: ToolRuntime) -> str:
        """Invoke another tool."""
        called = {"charge": charge, "export": export, "unmarked": unmarked}[name]
        args = {"charge": {"seconds": 1}, "export": {"year": 1}, "unmarked": {}}[name]
        return await called.ainvoke(args | {"runtime": runtime})

    thread = make_agent(use).thread(user="ana")
    for name in ("charge", "export", "unmarked"):
        assert "code cannot invoke it for its value" in thread.call("use", {"name": name}).text
    assert (provider.keys, [each.name for each in thread.unfinished()]) == ([], ["unmarked"])
    with pytest.raises(DefinitionError, match="goes with effect=True"):
        tool(use, undo=print)


def test_a_worker_times_out_reconciles_and_leaves_the_rest_to_a_person(make_agent, serve, sql):
    agent = make_agent(charge, transfer)
    serve(agent)

    def lose_reply(thread_id, *answers):
        provider.answers = list(answers)
        asked = len(provider.asked)
        thread = agent.thread(thread_id, user="ana")
        assert thread.call("transfer", {"amount": 5}).text.startswith("Outcome unknown")
        eventually(lambda: len(provider.asked) > asked)
        eventually(lambda: not sql("SELECT 1 FROM treadle.schedules WHERE kind = 'effect' AND attempts > 0"))
        assert "transfer" not in desk(agent)
        return thread

    waiting = agent.thread("w", user="ana")
    waiting.call("charge", {"seconds": 0.1})
    landed = lose_reply("landed", ToolException("No such transfer."), "Sent.")
    age(sql, 1)
    eventually(lambda: kinds(landed.messages())[-2:] == ["result", "ai"])
    assert (told(landed), provider.asked[0]) == (
        [("succeeded", "Sent.")],
        (provider.keys[1], "transfer", {"amount": 5}, "ana"),
    )
    assert ([outcome for outcome, _ in eventually(lambda: told(waiting))], desk(agent)) == (["unknown"], ["charge"])

    never = lose_reply("never", ToolException("No such transfer."))
    assert told(never) == []
    age(sql, 60)
    assert eventually(lambda: told(never)) == [("failed", "No such transfer.")]
    lose_reply("silent", OSError(), None).delete()
    age(sql, 3600)
    eventually(lambda: desk(agent) == ["transfer", "charge"])

    agent.settle(provider.keys[0], "succeeded", result="Paid late")
    eventually(lambda: kinds(waiting.messages())[-4:] == ["result", "ai", "result", "ai"])


def test_a_background_call_leaves_its_thread_free_and_can_be_cancelled(make_agent, serve, sql):
    send = tool("send", export, effect=True)
    reviewed = tool("reviewed", export, approver="refunds:approve")
    agent = make_agent(export, send, reviewed, limits={"tool_seconds": 0.2})
    service = serve(agent)
    thread = agent.thread("t", user="ana")
    made = [("export", {"year": 1}), ("export", {"year": 2}), ("send", {"year": 3}), ("reviewed", {"year": 4})]

    closed(service, submit(service, script(calls(*made))))
    agent.decide(thread.approvals()[0].id, True, context=SAM)
    progress = {"message": "Exporting", "done": 1, "total": 2}
    eventually(lambda: [each.progress for each in thread.unfinished()] == [progress] * 4)
    assert closed(service, submit(service, "Still there?", strategy="interrupt")).status == "success"
    keys = {each.args["year"]: each.key for each in thread.unfinished()}
    with pytest.raises(NotFoundError):
        agent.thread("t", user="bob").cancel(keys[1])
    for year in (2, 2, 3):
        thread.cancel(keys[year])
    assert [outcome for outcome, _ in told(thread)] == ["background", "cancelled", "unknown"]

    provider.released.set()
    eventually(lambda: len(told(thread)) == 6)
    assert sorted(told(thread)[3:]) == [("succeeded", f"The report of {year} for ana.") for year in (1, 3, 4)]
    assert (len(provider.keys), thread.unfinished(), len(agent.threads("ana"))) == (4, [], 1)
    with pytest.raises(ConflictError, match="cannot be cancelled"):
        thread.cancel(keys[1])


@pytest.mark.parametrize(("mark", "runs", "outcome"), [({}, 2, "succeeded"), ({"effect": True}, 1, "unknown")])
def test_a_background_call_follows_its_effect_mark_when_its_worker_stops(make_agent, serve, mark, runs, outcome):
    agent = make_agent(tool(export, **mark))
    first = serve(agent)
    thread = agent.thread("t", user="ana")
    thread.call("export", {"year": 1})
    eventually(lambda: provider.keys)
    loops.call(first.stop())

    serve(agent)
    eventually(lambda: len(provider.keys) == 2 or told(thread))
    provider.released.set()
    assert eventually(lambda: told(thread))[0][0] == outcome
    assert provider.keys == provider.keys[:1] * runs
