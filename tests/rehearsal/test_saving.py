"""A saved thread passes against the agent that had it, and staff get no more of it than they may read."""

import yaml
from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph
from starlette.testclient import TestClient

from tests.rehearsal.conftest import findings
from tests.standin import calls, script
from treadle import Agent, Context, Edit, Reject, chat_model, create_app, tool
from treadle.rehearsal import case_of
from treadle.tools import get_preference, set_preference


@tool(permission="orders")
def track(order: str) -> str:
    """Find an order."""
    return f"订单 {order} 已发货"


@tool(effect=True, approval=True)
def refund(amount: int) -> str:
    """Refund an amount."""
    return f"Refunded {amount}"


@tool(effect=True, approver="boss")
def credit(amount: int) -> str:
    """Give credit."""
    return f"Credited {amount}"


def test_every_kind_of_turn_is_saved_and_passes(make_agent, rehearse, standin, tmp_path):
    agent = make_agent(track, refund, credit, set_preference, make_agent(track, refund).as_tool("clerk", "A clerk."))
    agent.store("ana").put(("preferences",), "units", {"value": "metric"})
    thread = agent.thread("t", user="ana", permissions={"orders"}, timezone="Asia/Shanghai")
    thread.call("set_preference", {"key": "city", "value": "Oslo"})
    thread.run(script(calls(("refund", {"amount": 1}), ("refund", {"amount": 2})), text="退款"))
    thread.resume([Edit({"amount": 10}), Reject("No")])
    thread.run(script(calls(("refund", {"amount": 3}))))
    to_clerk = script(calls(("track", {"order": "007"})), calls(("refund", {"amount": 4})))
    thread.run(script(calls(("clerk", {"request": to_clerk}))))
    thread.resume([True])
    thread.run(script(calls(("credit", {"amount": 5}))))
    agent.decide(thread.approvals()[0].id, True, context=Context("bo", permissions={"boss"}))
    thread.run("Thanks")
    standin.requests.clear()

    text = case_of(agent, "t", context=Context("ana", timezone="Asia/Shanghai"))

    saved = yaml.safe_load(text)
    assert "订单 007 已发货" in text
    assert (saved["permissions"], saved["timezone"]) == (["orders"], "Asia/Shanghai")
    assert saved["preferences"] == {"units": "metric"}
    made = [call for turn in saved["turns"] for call in turn.get("calls", ())]
    assert [call.get("approval") for call in made] == [None, "edited", "rejected", "unanswered", None, "approved"]
    assert [(call["tool"], call["result"]) for call in made[4]["calls"]] == [
        ("track", "订单 007 已发货"),
        ("refund", "Refunded 4"),
    ]
    (tmp_path / "t.yaml").write_text(text, "utf-8")
    for allow in ([], ["clerk"]):
        assert findings(rehearse(tmp_path / "t.yaml", agent, allow=allow)) == {"t": []}
    assert 'bo" approved it' in standin.requests[-1]["body"]["messages"][-2]["content"]
    assert standin.refusals == []


def test_a_question_about_a_repeat_is_no_approval_that_the_agent_has_dropped(make_agent, rehearse, tmp_path):
    @tool(effect=True)
    def pay(amount: int) -> str:
        """Pay, with an unknown outcome."""
        raise TimeoutError

    agent = make_agent(pay)
    thread = agent.thread("t", user="ana")
    thread.run(script(*[calls(("pay", {"amount": 1}))] * 4))
    thread.resume([False])
    assert thread.resume([True]).pending
    (tmp_path / "t.yaml").write_text(case_of(agent, "t", context=thread.context))

    assert findings(rehearse(tmp_path / "t.yaml", agent)) == {"t": []}


def test_a_hosted_graphs_thread_is_saved_with_the_effects_of_its_nodes(database, standin, rehearse, tmp_path):
    @tool(effect=True)
    def log(text: str) -> dict:
        """Write to the log."""
        return {"line": 1}

    builder = StateGraph(MessagesState).add_node("agent", create_agent(chat_model(), [refund])).add_edge(START, "agent")
    builder.add_node("log", lambda state: {"messages": [("ai", f"Line {log.invoke('Hi')['line']}")]})
    with Agent.from_graph(builder.add_edge("agent", "log")) as agent:
        thread = agent.thread("t", user="ana")
        thread.run(script(calls(("refund", {"amount": 1}))))
        thread.resume([True])
        (tmp_path / "t.yaml").write_text(case_of(agent, "t", context=thread.context))
        report = rehearse(tmp_path / "t.yaml", agent, run_graph=True)

    assert findings(report) == {"t": []}
    assert [call["tool"] for call in report.cases[0].plays[0].calls] == ["refund", "log"]
    assert "approval: approved" in (tmp_path / "t.yaml").read_text()


def test_staff_get_what_they_may_read_and_it_is_audited(make_agent, sql):
    clerk = make_agent(refund).as_tool("clerk", "A clerk.")
    agent = make_agent(track, get_preference, clerk)
    agent.store("ana").put(("preferences",), "diet", {"value": "secret"})
    thread = agent.thread("t", user="ana", permissions={"orders", "secret"}, timezone="Asia/Shanghai")
    thread.call("get_preference", {"key": "diet"})
    thread.call("track", {"order": "7"})
    thread.run(script(calls(("clerk", {"request": script(calls(("refund", {"amount": 4})))}))))
    thread.resume([True])
    agent.staff(Context("sam", permissions={"threads:staff"})).take_over("t")
    thread.run("For staff")

    def authenticate(request):
        return Context("sam", permissions=request.headers["x-permissions"].split())

    with TestClient(create_app(agent, auth=authenticate, worker=False)) as client:
        refused = client.get("/staff/threads/t/case", headers={"x-permissions": ""})
        missing = client.get("/staff/threads/other/case", headers={"x-permissions": "threads:staff"})
        response = client.get("/staff/threads/t/case", headers={"x-permissions": "threads:staff"})

    assert (refused.status_code, missing.status_code, response.status_code) == (403, 404, 200)
    for withheld in ("secret", "diet", "Shanghai", "Refunded 4", "For staff"):
        assert withheld not in response.text
    first, second, _ = yaml.safe_load(response.text)["turns"]
    assert first["calls"] == [{"tool": "get_preference", "withheld": True}]
    assert second["calls"][0]["result"] == "订单 7 已发货"
    assert sql("SELECT member, user_id, thread_id FROM treadle.staff_actions WHERE action = 'case'") == [
        {"member": "sam", "user_id": "ana", "thread_id": "t"}
    ]
