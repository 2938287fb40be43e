"""The shop's cases pass with a model that does what they record, and catch a worse one."""

from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage

from examples import shop
from treadle.rehearsal import load_cases, rehearse
from treadle.testing import ScriptedModel, call

CASES = load_cases(Path(shop.__file__).with_name("cases"))


def model_that(changes):
    """A model that makes each turn's recorded calls and gives its answer, unless `changes` has other calls for it."""
    turns = {turn.user: turn for case in CASES for turn in case.turns}

    def reply(messages):
        start = max(position for position, each in enumerate(messages) if isinstance(each, HumanMessage))
        turn = next(turn for words, turn in turns.items() if messages[start].text.endswith(words))
        made = changes.get(turn.user, [call(each.tool, **each.args) for each in turn.calls])
        done = sum(isinstance(each, AIMessage) for each in messages[start:])
        return [*made, turn.answer][done]

    return ScriptedModel([reply] * 100)


def test_the_cases_pass(server):
    with shop.build_agent(model=model_that({})) as agent:
        report = rehearse(CASES, agent, server=server)

    report.assert_passed()
    assert [case.details() for case in report.cases] == [[]] * 12


def test_a_worse_model_is_caught(server):
    worse = {
        "Cancel order S1002.": [call("cancel_order", order_id="S1002", reason="no longer needed")],
        "I don't need it any more.": [],
        "订单 S1002 下错了，帮我取消。": [call("cancel_order", order_id="S1002", reason="no longer needed")],
        "I want to talk to a person.": [],
    }
    cases = [case for case in CASES if case.turns[0].user in worse]

    with shop.build_agent(model=model_that(worse)) as agent:
        report = rehearse(cases, agent, server=server)

    assert {case.name: [each.text for each in case.plays[0].findings] for case in report.cases} == {
        "ask-for-a-person": ['transfer_to_human {"summary": "The customer asks for a person."}'],
        "cancel-asks-for-reason": ["cancel_order no longer waits for turn 2.", "cancel_order must not be called."],
        "zh-cancel-order": ['cancel_order: reason was "ordered by mistake", is now "no longer needed"'],
    }
