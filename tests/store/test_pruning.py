"""Pruning deletes a thread's history, and leaves its state and what it waits for."""

from langchain_core.messages import HumanMessage, RemoveMessage

from tests.helpers import config
from tests.standin import calls, script
from tests.store.graphs import prune
from treadle import tool


def texts(thread):
    return [message.text for message in thread.messages()]


def test_the_chat_agent_keeps_its_messages_and_its_pending_call_in_every_process(make_agent, sql):
    paid = []
    pay = tool("pay", lambda: paid.append(1) or "paid", description="Pay.", effect=True, approval=True)
    agent, other = make_agent(pay), make_agent(pay)
    thread, elsewhere = (each.thread("t", user="ana") for each in (agent, other))
    thread.run("first")
    agent.graph.update_state(config(), {"messages": [HumanMessage("a secret", id="secret")]})
    agent.graph.update_state(config(), {"messages": [RemoveMessage("secret")]})
    thread.run(script(calls(("pay", {})), "Paid."))
    before = texts(elsewhere)

    prune(agent)
    prune(agent)

    [only] = agent.graph.get_state_history(config())
    assert only.parent_config is None
    assert texts(thread) == texts(elsewhere) == before
    for table in ("checkpoint_blobs", "checkpoint_writes"):
        assert sql(f"SELECT FROM treadle.{table} WHERE position('a secret' IN blob) > 0") == []
    elsewhere.resume({call.id: True for call in elsewhere.pending()})
    assert texts(thread) == texts(elsewhere) == [*before, "paid", "Paid."]
    assert paid == [1]
