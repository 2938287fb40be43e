"""What a process remembers of a thread's messages must be what LangGraph's own saver reads from the tables."""

import random

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg import Connection
from psycopg.rows import dict_row

from tests.helpers import ANA, config, said
from tests.lengths import tries
from tests.standin import calls, script
from treadle import tool


@tool
def look() -> str:
    """Look."""
    return "seen"


@pytest.fixture
def stored(database, make_agent):
    """The thread's messages, as the stock saver reads them."""
    options = {"autocommit": True, "row_factory": dict_row, "options": "-c search_path=treadle"}
    with Connection.connect(database, **options) as connection:
        graph = make_agent(look).graph.builder.compile(checkpointer=PostgresSaver(connection))
        yield lambda at: graph.get_state(at).values.get("messages", [])


@pytest.mark.long
@pytest.mark.parametrize("seed", range(tries(quick=2, full=4)))
def test_it_agrees_with_the_stock_saver_whatever_happens_to_the_thread(make_agent, stored, seed):
    dice = random.Random(seed)
    agents = [make_agent(look, tool("ask", look.func, approval=True)) for _ in range(2)]

    def earlier(agent):
        return dice.choice(list(agent.graph.get_state_history(config(), limit=12))).config

    def talk(agent, at=None):
        made = [(name, {}) for name in dice.choices(["look", "ask"], [3, 1], k=dice.randrange(4))]
        agent.graph.invoke(said(script(*[calls(*made)] * bool(made), "好")), at or config(), context=ANA)

    def branch(agent):
        talk(agent, earlier(agent))

    def answer(agent):
        thread = agent.thread("t", user="ana")
        if pending := thread.pending():
            thread.resume({pending[0].id: dice.random() < 0.5})

    def rewrite(agent):
        first = stored(config())[0]
        change = dice.choice([HumanMessage("edited", id=first.id), RemoveMessage(first.id)])
        agent.graph.update_state(config(), {"messages": [change, HumanMessage("added")]})

    def begin_again(agent):
        agent.thread("t", user="ana").delete()
        talk(agent)

    talk(agents[0])
    for _ in range(25):
        dice.choices([talk, branch, answer, rewrite, begin_again], [8, 2, 4, 2, 1])[0](dice.choice(agents))
        reader = dice.choice(agents)
        for at in [config(), earlier(reader)][: dice.choice([0, 1, 1, 2])]:
            assert reader.graph.get_state(at).values.get("messages", []) == stored(at)


def test_a_reader_that_changes_its_messages_changes_no_one_elses(make_agent):
    thread = make_agent(look).thread(user="ana")
    thread.run("first")
    thread.run("second")

    for message in thread.messages():
        message.content = "scribbled"

    assert [message.text for message in thread.messages()] == ["first", "done", "second", "done"]
