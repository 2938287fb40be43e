"""Whatever its schema, an approved effect gets what plain LangChain would give it."""

import dataclasses
import datetime
import decimal
import enum
import uuid
from collections.abc import Iterable
from typing import Annotated

import pytest
from langchain_core.tools import Tool
from pydantic import AfterValidator, AliasChoices, BaseModel, ConfigDict, Field, Json, RootModel, field_validator, v1

from treadle import Edit, tool
from treadle.errors import InvalidAnswerError


class Line(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)
    price: int

    @field_validator("price")
    @classmethod
    def to_cents(cls, value):
        return value * 100


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    number: int
    at: datetime.datetime = Field(default_factory=datetime.datetime.now)


@dataclasses.dataclass
class Stamped:
    number: int
    id: str = dataclasses.field(init=False, default_factory=lambda: uuid.uuid4().hex)


class Tree(BaseModel):
    children: list["Tree"] = []


class Colour(enum.Enum):
    RED = "red"


class Person(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    first_name: str = Field(alias="firstName")
    zip: str = Field(validation_alias=AliasChoices("zip", "postcode"))


def run_approved(make_agent, kind, given):
    """Return the argument as a person is shown it, and as the tool gets it."""
    received = []

    @tool(effect=True, approval=True)
    def act(value: kind) -> str:
        """Act."""
        received.append(value)
        return "ran"

    thread = make_agent(act).thread(user="ana")
    [pending] = thread.call("act", {"value": given}).pending
    assert thread.resume([True]).text == "ran"
    [value] = received
    return pending.args["value"], value


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        (Tree, {"children": [{}]}, Tree(children=[Tree()])),
        (Colour, "red", Colour.RED),
        (Person, {"first_name": "Ana", "postcode": "1"}, Person(firstName="Ana", zip="1")),
        (float, "inf", float("inf")),
        (float, 1e23, 1e23),
        (decimal.Decimal, "1.50", decimal.Decimal("1.50")),
        (dict[int, str], {"1": "a"}, {1: "a"}),
        (Json[list[int]], "[1]", [1]),
        (Iterable[int], [1, 2], [1, 2]),
    ],
)
def test_an_approved_effect_gets_its_validated_argument(make_agent, kind, given, expected):
    _, received = run_approved(make_agent, kind, given)

    assert received == expected


def test_a_validator_beside_a_default_factory_applies_once(make_agent):
    shown, line = run_approved(make_agent, Line, {"price": 5})

    assert line.price == 500
    assert shown == {"id": str(line.id), "price": 500}


@pytest.mark.parametrize(
    ("kind", "given", "find_line"),
    [
        (RootModel[list[Line]], [{"price": 5}], lambda lines: lines.root[0]),
        (dict[int, Line], {"1": {"price": 5}}, lambda lines: lines[1]),
    ],
    ids=["root model", "int keys"],
)
def test_a_default_within_a_container_stays_as_shown(make_agent, kind, given, find_line):
    shown, lines = run_approved(make_agent, kind, given)

    line = find_line(lines)
    assert (line.price, str(line.id) in str(shown)) == (500, True)


def test_extra_fields_stay_extra_beside_a_default_factory(make_agent):
    class OpenLine(Line):
        model_config = ConfigDict(extra="allow")

    _, line = run_approved(make_agent, OpenLine, {"price": 5, "colour": "red"})

    assert [name for name, _ in line] == ["id", "price", "colour"]


def test_a_validator_that_a_deploy_adds_lapses_the_approval(make_agent):
    paid = []

    def thread(schema):
        pay = tool("pay", lambda price: paid.append(price), description="Pay.", args_schema=schema, approval=True)
        return make_agent(pay).thread("t", user="ana")

    class InYuan(BaseModel):
        price: int

    class InCents(BaseModel):
        price: Annotated[int, AfterValidator(lambda yuan: yuan * 100)]

    thread(InYuan).call("pay", {"price": 5})

    assert ("lapsed" in thread(InCents).resume([True]).text, paid) == (True, [])


def test_a_word_whose_meaning_moves_on_runs_as_it_was_shown(make_agent):
    words = {"tomorrow": "Monday"}

    @tool(approval=True)
    def book(day: Annotated[str, AfterValidator(lambda day: words.get(day, day))]) -> str:
        """Book."""
        return day

    thread = make_agent(book).thread(user="ana")
    thread.call("book", {"day": "tomorrow"})
    words["tomorrow"] = "Tuesday"

    assert thread.resume([True]).text == "Monday"


def test_a_validator_that_is_never_the_same_twice_runs_as_it_was_shown(make_agent):
    salted = Annotated[str, AfterValidator(lambda text: text + uuid.uuid4().hex)]

    shown, received = run_approved(make_agent, salted, "a")

    assert received == shown


class OldLine(v1.BaseModel):
    id: uuid.UUID = v1.Field(default_factory=uuid.uuid4)
    price: int

    @v1.validator("price")
    def to_cents(cls, value):
        return value * 100


def test_a_pydantic_v1_schema_runs_as_it_was_shown(make_agent):
    class Order(v1.BaseModel):
        line: OldLine

    order = tool("order", lambda line: f"{line.id} {line.price}", description="O.", args_schema=Order, approval=True)
    thread = make_agent(order).thread(user="ana")
    [pending] = thread.call("order", {"line": {"price": 5}}).pending

    assert thread.resume([True]).text == f"{pending.args['line']['id']} 500"


def add(first: int, *args: int) -> int:
    """Add."""
    return first + sum(args)


@pytest.mark.parametrize(
    ("plain", "given", "edited", "text"),
    [
        (add, {"first": 1, "args": [2, 3]}, {"first": 1, "args": [4]}, "5"),
        (Tool("shout", lambda text: text.upper(), "Shout."), "a", {"__arg1": "b"}, "B"),
    ],
    ids=["*args", "one string"],
)
def test_positional_arguments_of_a_nested_call_can_be_edited(make_agent, plain, given, edited, text):
    inner = tool(plain, approval=True, effect=True)
    thread = make_agent(tool("outer", lambda: inner.invoke(given), description="Invoke.")).thread(user="ana")
    thread.call("outer")

    assert thread.resume([Edit(edited)]).text == text


def test_a_strict_model_keeps_the_default_that_was_shown(make_agent):
    shown, strict = run_approved(make_agent, Strict, {"number": 5})

    assert strict.at == datetime.datetime.fromisoformat(shown["at"])


def test_a_field_that_no_caller_can_give_keeps_the_default_that_was_shown(make_agent):
    shown, stamped = run_approved(make_agent, Stamped, {"number": 5})

    assert dataclasses.asdict(stamped) == shown


def test_a_validator_applies_once_to_an_effect_that_needs_no_approval(make_agent):
    @tool(effect=True)
    def order(line: Line) -> int:
        """Order."""
        return line.price

    assert make_agent(order).thread(user="ana").call("order", {"line": {"price": 5}}).text == "500"


def test_an_edit_sent_as_json_text_is_held_to_the_rules_for_any_other(make_agent):
    @tool(approval=True)
    def tag(items: list) -> str:
        """Tag."""
        return "tagged"

    thread = make_agent(tag).thread(user="ana")

    def outcome(items):
        [pending] = thread.call("tag", {"items": ["a"]}).pending
        try:
            return thread.resume({pending.id: Edit({"items": items})}).text
        except InvalidAnswerError:
            return "refused"

    for text in ['["a\\u0000b"]', '["\\ud800"]', "[NaN]", "[1e999]"]:
        assert outcome(text) in ("tagged", "refused")
