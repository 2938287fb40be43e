"""What is shown is exactly what runs."""

import itertools
from decimal import Decimal
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from tests.helpers import results
from tests.lengths import tries
from tests.standin import calls, script
from treadle import Edit, tool
from treadle.calls import arguments
from treadle.calls.signature import Signature
from treadle.errors import InvalidAnswerError


def taking(schema, ran, **policy):
    def refund(**values):
        ran.append(values)
        return "refunded"

    return tool(refund, description="Refund.", args_schema=schema, **policy or {"approval": True})


class Line(BaseModel):
    item: str
    count: int = 1


class Refund(BaseModel):
    order: str
    amount: int | None = None
    lines: list[Line] = []
    labels: dict[str, str] = {}


JSON_REFUND = {
    "type": "object",
    "properties": {
        "order": {"type": "string"},
        "amount": {"type": "integer", "default": None},
        "speed": {"type": "string", "default": "slow"},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
        "labels": {"type": "object"},
    },
    "$defs": {"line": {"properties": {"item": {"type": "string"}, "count": {"type": "integer", "default": None}}}},
}


@pytest.mark.parametrize("schema", [Refund, JSON_REFUND])
@pytest.mark.parametrize("policy", [{"approval": True}, {"effect": True}])
def test_an_argument_that_the_schema_does_not_name_is_refused_at_any_depth(make_agent, schema, policy):
    ran = []
    thread = make_agent(taking(schema, ran, **policy)).thread(user="ana")

    top = thread.call("refund", {"order": "7", "refund_amount": 5})
    deep = thread.call("refund", {"order": "7", "lines": [{"item": "tea", "quantity": 2}]})

    assert "refund_amount: There is no such argument. The arguments here are: order, amount" in top.text
    assert "lines.0.quantity: There is no such argument" in deep.text
    assert ran == []
    free = thread.call("refund", {"order": "7", "labels": {"any": "name"}})
    assert free.pending or free.text == "refunded"


def test_extras_pass_where_the_schema_allows_them_or_the_tool_is_unmarked(make_agent):
    class Open(Refund):
        model_config = ConfigDict(extra="allow")

    ran = []
    tools = [
        tool("model", taking(Open, ran, effect=True)),
        tool("json", taking(JSON_REFUND | {"additionalProperties": True}, ran, effect=True)),
        tool("unmarked", taking(Refund, ran, timeout=5)),
    ]
    thread = make_agent(*tools).thread(user="ana")

    assert [thread.call(each.name, {"order": "7", "note": "x"}).text for each in tools] == ["refunded"] * 3
    assert [values.get("note") for values in ran] == ["x", "x", None]


def test_an_argument_that_a_deploy_renames_while_it_is_pending_does_not_run_the_default(make_agent, sql):
    class Before(BaseModel):
        refund_amount: int | None = None

    class After(BaseModel):
        amount: int | None = None

    ran = []
    make_agent(taking(Before, ran)).thread("t", user="ana").call("refund", {"refund_amount": 5})

    turn = make_agent(taking(After, ran)).thread("t", user="ana").resume([True])

    assert (ran, "refund_amount: There is no such argument" in turn.text) == ([], True)
    assert sql("SELECT status, decided_by FROM treadle.approvals") == [{"status": "refused", "decided_by": "ana"}]


def test_an_unknown_effect_is_not_repeated_unasked_under_a_renamed_argument(make_agent):
    paid = []

    @tool("pay", effect=True)
    def before(amount: int = 77) -> str:
        """Pay."""
        paid.append(amount)
        raise OSError

    @tool("pay", effect=True)
    def after(total: int = 77) -> str:
        """Pay."""
        paid.append(total)
        return "paid"

    pause = taking({"type": "object", "properties": {}}, [])
    message = script(calls(("pay", {"amount": 5})), calls(("refund", {})), calls(("pay", {"total": 5})))
    make_agent(before, pause).thread("t", user="ana").run(message)

    turn = make_agent(after, pause).thread("t", user="ana").resume([True])

    assert paid == [5]
    assert "Already started, outcome unknown" in turn.pending[0].description


def test_a_default_that_a_deploy_changes_stays_as_shown_and_a_new_argument_lapses_the_approval(make_agent):
    def schema(default, **more):
        return {"type": "object", "properties": {"amount": {"type": "integer", "default": default}, **more}}

    ran = []
    texts = []
    for after in (schema(1000), schema(5, fee={"type": "integer", "default": 9})):
        [pending] = make_agent(taking(schema(5), ran)).thread("t", user="ana").call("refund").pending
        texts.append(make_agent(taking(after, ran)).thread("t", user="ana").resume([True]).text)

    assert (pending.args, ran) == ({"amount": 5}, [{"amount": 5}])
    assert "lapsed" in texts[1]


def test_defaults_are_filled_in_once_and_validators_apply_once(make_agent, sql):
    numbers = itertools.count(1)

    class Slip(BaseModel):
        serial: int = Field(default_factory=lambda: next(numbers))

    class Payment(BaseModel):
        cents: Annotated[int, AfterValidator(lambda yuan: yuan * 100)] = Field(alias="yuan")
        reference: int = Field(default_factory=lambda: next(numbers))
        slip: Slip
        memo: str = None

    ran = []
    thread = make_agent(taking(Payment, ran, approval=True, effect=True)).thread(user="ana")

    [plain] = thread.call("refund", {"yuan": "5", "slip": {}}).pending
    thread.resume([True])
    [edited] = thread.call("refund", {"yuan": 6, "slip": {}}).pending
    thread.resume([Edit(edited.args | {"reference": 0})])

    assert (plain.args["yuan"], plain.args["memo"]) == (500, None)
    assert ran[0] == {
        "cents": 500,
        "reference": plain.args["reference"],
        "slip": Slip(**plain.args["slip"]),
        "memo": None,
    }
    assert ran[1] == {"cents": 600, "reference": 0, "slip": Slip(**edited.args["slip"]), "memo": None}
    assert sql("SELECT args FROM treadle.audit ORDER BY started_at")[0] == {"args": plain.args}


def test_what_is_shown_is_what_the_tool_gets_and_the_same_in_every_process():
    class Parcel(BaseModel):
        tags: set[str]
        weight: int = Field(1, alias="kg", exclude=True)

    class Shipment(BaseModel):
        parcels: list[Parcel]

    shown = arguments.validate(Signature(taking(Shipment, [])), {"parcels": [{"tags": list("zyxwvu")}]}, {}).shown

    assert shown == {"parcels": [{"tags": list("uvwxyz"), "kg": 1}]}


def test_null_for_a_field_whose_default_is_null_is_taken_as_omitted(make_agent):
    ran = []
    thread = make_agent(taking(JSON_REFUND, ran, timeout=5)).thread(user="ana")

    thread.call("refund", {"order": "7", "amount": None, "lines": [{"item": "tea", "count": None}]})

    assert ran == [{"order": "7", "lines": [{"item": "tea"}]}]
    assert "None is not of type 'string'" in thread.call("refund", {"speed": None}).text


def test_an_edit_takes_no_unknown_name_and_may_give_a_list_as_json_text(make_agent):
    ran = []
    thread = make_agent(taking(Refund, ran)).thread(user="ana")
    thread.call("refund", {"order": "7"})

    with pytest.raises(InvalidAnswerError, match="refund_amount: There is no such argument"):
        thread.resume([Edit({"order": "7", "refund_amount": 5})])
    thread.resume([Edit({"order": "7", "lines": '[{"item": "tea"}]'})])

    assert ran[0]["lines"] == [Line(item="tea")]


@pytest.mark.parametrize("again", [{"amount": "5"}, {"amount": "5.00"}, {"amount": 5, "speed": "slow"}])
def test_a_repeat_is_recognised_by_its_validated_arguments(make_agent, again):
    numbers = itertools.count(1)
    paid = []

    @tool(effect=True)
    def pay(amount: Decimal, speed: str = "slow", serial: int = Field(default_factory=lambda: next(numbers))) -> str:
        """Pay."""
        paid.append(amount)
        raise ConnectionError

    turn = make_agent(pay).thread(user="ana").run(script(calls(("pay", {"amount": 5})), calls(("pay", again))))

    assert results(turn.messages)[0].text.startswith("Outcome unknown")
    assert (paid, "Already started" in turn.pending[0].description) == ([5], True)


LINES = st.lists(
    st.fixed_dictionaries({"item": st.text(max_size=3)}, optional={"count": st.integers(0, 9)}), max_size=2
)


@pytest.mark.long
@settings(derandomize=True, max_examples=tries(quick=20, full=60), deadline=None, database=None)
@given(
    st.fixed_dictionaries(
        {"order": st.text(max_size=3)}, optional={"amount": st.integers(0, 9).map(str), "lines": LINES}
    )
)
def test_what_is_shown_is_the_same_call_and_shows_the_same_again(given_args):
    signature = Signature(taking(Refund, []))
    first = arguments.validate(signature, given_args, {})

    again = arguments.validate(signature, first.shown, {})

    assert (again.shown, again.steady()) == (first.shown, first.steady())
    assert again.repeats(first.shown)
    assert not again.repeats(first.shown | {"amount": 10})
