"""What a rehearsal reports of an agent that does the same as its cases, or something else."""

from decimal import Decimal
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool as plain_tool
from pydantic import BaseModel, Field

from tests.rehearsal.conftest import case, findings, recorded, told, turn
from tests.standin import calls, script
from treadle import Agent, chat_model, tool
from treadle.errors import InvalidInputError, RehearsalError
from treadle.tools import calculate


@tool
def track(order: str) -> str:
    """Find an order."""
    raise AssertionError


class Refund(BaseModel):
    order: str
    amount: Decimal
    note: str = "none"
    reference: str = Field(default_factory=lambda: uuid4().hex)


@tool(effect=True, approval=True, args_schema=Refund)
def refund(**args) -> str:
    """Refund an order."""
    raise AssertionError


@tool(effect=True)
def mail(to: str, body: str) -> str:
    """Send an email."""
    raise AssertionError


@tool(effect=True, permission="admin")
def close_account() -> str:
    """Close the account."""
    raise AssertionError


@plain_tool
def wire() -> str:
    """Send money, with nothing to say so."""
    raise AssertionError


rates = wire.model_copy(update={"name": "rates"})

REFUND = ("refund", {"order": "7", "amount": 5})
REFUNDED = recorded(*REFUND, approval="approved", result="Refunded 5")
TRACK = ("track", {"order": "7"})
MAIL = ("mail", {"to": "a", "body": "Hello"})


def test_each_kind_of_difference_is_found_and_no_other(make_agent, rehearse, standin):
    agent = make_agent(track, refund, mail, close_account, wire, rates, calculate, limits={"model_steps": 5})
    spelt_otherwise = recorded(
        "refund", {"order": 7, "amount": "5.00", "note": "none"}, approval="approved", result="R"
    )
    before_and_after = [recorded(*TRACK, result="Open"), REFUNDED, recorded(*TRACK, result="Closed")]
    cases = [
        case(
            "same",
            turn(MAIL, REFUND, recorded=[spelt_otherwise, recorded("mail", {"to": "a"}, ignore="body")]),
            calls=[recorded("calculate", {"expression": "1"})],
        ),
        case("fresh", turn(REFUND, TRACK, recorded=before_and_after)),
        case("changed", turn(("refund", {"order": "7", "amount": 50}), recorded=[REFUNDED, recorded(*MAIL)])),
        case("twice", turn(REFUND, REFUND, TRACK, recorded=[REFUNDED, recorded("wire"), recorded("rates")])),
        case("unasked", turn(MAIL, TRACK, recorded=[recorded(*MAIL, approval="rejected")]), harmless="track"),
        case("hasty", turn(REFUND), turn(recorded=[REFUNDED | {"approver": "boss"}])),
        case(
            "expected",
            turn(("close_account", {}), REFUND, recorded=[REFUNDED], say="已退款 ５ 元", expect={"answer_has": "5 元"}),
            expect={
                "calls": [{"tool": "refund", "args": {"amount": "5.0"}}, "mail"],
                "no_calls": ["refund", "refnud", {"tool": "refund", "args": {"amuont": 5}}],
                "answer_lacks": "退款",
            },
        ),
        case("looping", turn(*[TRACK] * 6, recorded=[recorded(*TRACK)]), harmless="track"),
    ]

    report = rehearse(cases, agent, harmless=["rates"])

    found = findings(report)
    added = found["twice"].pop(0)
    assert added.startswith('added turn 1: refund {"order": "7", "amount": "5", "note": "none", "reference": ')
    assert found == {
        "same": [],
        "fresh": ['note turn 1: track {"order": "7"} was not called.'],
        "changed": [
            'changed turn 1: refund: amount was "5", is now "50"',
            'dropped turn 1: mail {"to": "a", "body": "Hello"}',
        ],
        "twice": [
            'unrecorded turn 1: track {"order": "7"}',
            "dropped turn 1: wire {}",
            "note turn 1: rates {} was not called.",
        ],
        "unasked": [
            "changed turn 1: mail no longer asks for approval.",
            'note turn 1: track {"order": "7"} was not recorded, and got an error.',
        ],
        "hasty": [
            "changed turn 1: refund is decided by the user, not by a holder of boss.",
            "changed turn 1: refund no longer waits for turn 2.",
        ],
        "expected": [
            "unmet mail must be called.",
            "unmet refund must not be called.",
            'unmet The answer must not have "退款".',
            "unmet `no_calls` names refnud, and no such tool was found.",
            "unmet `no_calls` names amuont, which is no argument of refund.",
            'note turn 1: close_account was refused: "Not run: the user does not have the permission to use'
            ' close_account."',
            'answer "已退款 ５ 元"',
        ],
        "looping": [
            'stopped turn 1: "I stopped because this turn reached its limit of 5 model steps. Send a message to go on."'
        ],
    }
    assert [each.outcome for each in report.cases] == ["passed"] * 2 + ["regressed"] * 6
    assert {"Closed", "Not run: no result is available for refund with these arguments."} <= told(standin)
    assert "Open" not in told(standin)
    spent = report.to_dict()
    assert spent["usage"]["input_tokens"] > 0
    assert spent["cost"]["amount"] == pytest.approx(sum(each["cost"]["amount"] for each in spent["cases"]))
    assert spent["cost"]["amount"] > 0
    assert not report
    with pytest.raises(AssertionError, match=r'(?s)amount was "5", is now "50".*2 passed, 6 regressed'):
        report.assert_passed()


def test_a_failed_effect_a_misspelt_part_and_a_graphs_silence_do_not_pass(database, standin, rehearse):
    class Place(BaseModel):
        city: str

    @tool
    def deliveries(place: Place) -> str:
        """List the deliveries."""
        raise AssertionError

    to_oslo = ("deliveries", {"place": {"city": "Oslo"}})
    to_rome = {"tool": "deliveries", "args": {"place": {"cty": "Rome"}}}
    failed = [recorded(*MAIL, error="Bounced", effect=True), recorded("mail", error="Invalid arguments")]
    one = case(
        "one", turn(to_oslo, recorded=[recorded(*to_oslo), *failed], say="", answer="Hi", expect={"calls": to_rome})
    )

    with Agent.from_graph(create_agent(chat_model(), [mail, deliveries])) as agent:
        assert findings(rehearse(one, agent, run_graph=True))["one"] == [
            'dropped turn 1: mail {"to": "a", "body": "Hello"}',
            'unmet turn 1: deliveries with {"place": {"cty": "Rome"}} must be called.',
            "stopped turn 1: The model's answer is empty.",
        ]


def test_repeats_show_how_steady_an_agent_is(make_agent, rehearse):
    wavering = script(calls(MAIL) | {"attempts": [{"say": "No."}]})

    report = rehearse(
        case("mail", {"user": wavering, "calls": [recorded("mail", {"to": "a", "body": "Hi"})]}),
        make_agent(mail),
        repeat=3,
        ignore=["mail.body"],
    )

    assert "2 of 3 plays passed" in report.cases[0].heading
    assert findings(report) == {"mail": ['dropped turn 1: mail {"to": "a", "body": "Hi"} (1 of 3)']}


def test_a_model_that_is_down_is_neither_a_pass_nor_a_regression(make_agent, rehearse):
    down = script({"status": 401, "message": "No."})
    agent = make_agent(mail, make_agent(track).as_tool("clerk", "Asks the clerk."))
    cases = [
        case("own", {"user": down, "calls": [recorded(*MAIL)]}),
        case("clerk's", turn(("clerk", {"request": down}))),
    ]

    report = rehearse(cases, agent, allow=["clerk"])

    assert [(each.outcome, each.plays[0].findings) for each in report.cases] == [("error", [])] * 2
    with pytest.raises(RehearsalError, match="2 could not be played"):
        report.assert_passed()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"allow": ["trak"]}, "has a tool named 'trak'. Is it track?"),
        ({"allow": "track"}, "allow takes a collection"),
        ({"ignore": ["body"]}, "as tool.argument"),
        ({"repeat": 0}, "repeat is a number from 1"),
        ({"concurrency": 17}, "concurrency is a number from 1 to 16"),
        ({"context": {"tenant": "north"}}, "The case one does not fit the agent"),
    ],
)
def test_a_wrong_request_is_refused_before_anything_runs(rehearse, options, problem):
    one = case("one", turn(), context=options.pop("context", {}))

    with pytest.raises(InvalidInputError, match=problem):
        rehearse(one, Agent([track]), **options)
