"""A call has one approval, on whichever branch of a thread it is asked."""

from types import SimpleNamespace

import pytest
from langgraph.graph import START
from langgraph.types import Command

from tests.calls.errands import by_invoke, errand
from tests.calls.refunds import APPROVE, REJECT, refunds
from tests.helpers import ANA, config, results, said
from treadle import tool
from treadle.errors import InvalidAnswerError


@pytest.fixture
def paused(shop, make_agent):
    """A thread that waits for the approval of a refund, with ways to leave that checkpoint and to come back to it."""
    agent = make_agent(tool(shop.refund, effect=True))
    thread = agent.thread("t", user="ana")
    [pending] = thread.run(refunds(5)).pending
    at_pause, *_, at_start = agent.graph.get_state_history(config())
    return SimpleNamespace(
        agent=agent,
        thread=thread,
        id=pending.id,
        checkpoint_id=at_pause.config["configurable"]["checkpoint_id"],
        start_over=lambda text: agent.graph.invoke(said(text), at_start.config, context=ANA),
        replay=lambda: agent.graph.invoke(None, at_pause.config, context=ANA),
        answer=lambda answer: agent.graph.invoke(Command(resume={pending.id: answer}), at_pause.config, context=ANA),
    )


def test_a_question_that_a_branch_leaves_behind_can_still_be_answered_there(shop, paused):
    paused.start_over("Something else")
    assert (paused.thread.pending(), shop.audit()[0].outcome) == ([], "pending")

    paused.answer(APPROVE)

    assert shop.done == [5]


def test_an_approval_lapses_if_another_branch_has_had_the_effect_since(shop, paused):
    paused.start_over(refunds(5))
    paused.thread.resume([True])

    [result] = results(paused.answer(APPROVE)["messages"])

    assert (shop.done, result.response_metadata["outcome"]) == ([5], "lapsed")


def test_a_replayed_pause_asks_the_same_question(shop, paused):
    paused.start_over("Something else")
    paused.replay()
    assert [pending.id for pending in paused.thread.pending()] == [paused.id]

    paused.thread.resume([True])

    with pytest.raises(InvalidAnswerError, match="has already started"):
        paused.answer(REJECT)
    assert shop.done == [5]


def test_a_rejection_on_one_branch_replaces_a_queued_approval_on_another(shop, paused, serve):
    paused.start_over("Something else")
    paused.replay()
    served = serve(paused.agent)
    served.answer({paused.id: APPROVE}, checkpoint_id=paused.checkpoint_id)
    rejecting = served.answer({paused.id: REJECT})

    served.start()
    served.join(rejecting)

    assert (shop.done, shop.audit()[0].outcome) == ([], "rejected")


def test_an_approved_repeat_of_an_effect_runs_the_effect_within_it_and_so_do_later_turns(bank, make_agent):
    graph = make_agent(tool(by_invoke(tool(bank.pay, permission=None)), effect=True)).graph
    graph.invoke(said(errand("1")), config(), context=ANA)
    *_, before_reply = [state for state in graph.get_state_history(config()) if state.next not in [(), (START,)]]
    [asked] = graph.invoke(None, before_reply.config, context=ANA)["__interrupt__"]

    graph.invoke(Command(resume={asked.id: APPROVE}), config(), context=ANA)
    graph.invoke(said(errand("2")), config(), context=ANA)

    assert bank.amounts() == [1, 1, 2]
