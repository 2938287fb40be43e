"""Case files: what YAML would misread, what is refused, and that what is written is read back."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lengths import tries
from treadle.cases import reading
from treadle.cases.case import Case
from treadle.cases.writing import to_yaml
from treadle.errors import InvalidInputError
from treadle.rehearsal import load_cases

CALL = "turns:\n  - user: Hi\n    calls:\n      - tool: track\n"


def load(tmp_path, text):
    path = tmp_path / "one.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    [case] = load_cases(path)
    return case


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_nothing_is_read_as_other_than_it_was_written(tmp_path, encoding):
    text = """
user_id: 1042  # A comment.
calls:
turns:
  - user: no
    calls:
      - tool: ship
        args: {order: 007, country: NO, day: 2026-01-02, at: 12:30, price: 1.10,
               code: 1e3, count: 2, gift: true, 城市: 上海}
        effect: yes
        result: 0123
    expect: {answer_has: 50.00, no_calls: refund}
"""
    case = load(tmp_path, text.replace("\n", "\r\n").encode(encoding))

    [turn] = case.turns
    [call] = turn.calls
    assert (case.name, case.user_id, turn.user, call.result, call.effect) == ("one", "1042", "no", "0123", True)
    assert list(call.args.values()) == ["007", "NO", "2026-01-02", "12:30", "1.10", "1e3", 2, True, "上海"]
    assert (turn.expect.answer_has, turn.expect.no_calls[0].tool) == (["50.00"], "refund")
    assert "城市: 上海" in to_yaml(case)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "is not a case"),
        ("turns: []", "line 1, turns: List should have at least 1"),
        ("turns:\n  - Hello", "line 2, turns.1: It should have keys"),
        ("turns:\n  - usr: Hi", "line 2, turns.1.usr: There is no such key here. Is it `user`?"),
        ("turns:\n  - user: Cancel order #W12", "line 2: The # begins a comment"),
        (f"{CALL}        args:\n          order: #W12\n        result: x", "line 6: The # begins a comment"),
        ("turns:\n  - user: Note: this", "line 2: mapping values are not allowed here. Quote text"),
        ("turns:\n  - user: a\n    user: b", "line 3: The key `user` is there twice"),
        ("turns:\n  - user: a\n---\nturns: []", "line 3: expected a single document"),
        ("turns:\n\t- user: a", "Indent with spaces"),
        (CALL, "line 4, turns.1.calls.1: A call needs a `result` or an `error`"),
        ("timezone: Mars\nturns:\n  - user: Hi", "'Mars' is not a time zone"),
        ("turns: !!python/object/apply:print [1]", "line 1: A case has no anchors, aliases or tags"),
        ("a: &a [1]\nturns: [*a, *a]", "line 1: A case has no anchors"),
        ("turns: " + "[" * 5000, "nested 40 levels deep"),
        ("turns:\n  - user: 你好".encode("gbk"), "is not UTF-8 text"),
        ("turns:\n  - user: a\x1bb", "has a control character"),
        (b" " * (reading.MAX_BYTES + 1), "is larger than"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_names_its_file_and_place(tmp_path, text, problem):
    with pytest.raises(InvalidInputError) as refused:
        load(tmp_path, text)

    assert str(refused.value).startswith(str(tmp_path / "one.yaml"))
    assert problem in str(refused.value)


def test_a_folder_is_read_at_every_depth_and_must_have_cases(tmp_path):
    with pytest.raises(InvalidInputError, match="has no case files"):
        load_cases(tmp_path)
    with pytest.raises(InvalidInputError, match="cannot be read"):
        load_cases(tmp_path / "missing.yaml")

    (tmp_path / "退款").mkdir()
    for name in ("b.yml", "退款/a.json", "._b.yaml", "notes.txt"):
        (tmp_path / name).write_text(json.dumps({"turns": [{"user": "😀"}]}))

    assert [(str(case), case.turns[0].user) for case in load_cases(tmp_path)] == [("b", "😀"), ("退款/a", "😀")]


PIECES = [*"017.-:#&*!|>'\"\\ \t\r\n\x1b\x85\u202e\u3000\ufeff中😀", "no", "null", "true", "<<", "e3", "word " * 30]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
NUMBERS = st.integers(-(10**17), 10**17) | st.integers(-(10**6), 10**6).map(lambda cents: cents / 100)
VALUES = st.recursive(
    TEXTS | NUMBERS | st.booleans() | st.none(),
    lambda part: st.lists(part) | st.dictionaries(TEXTS, part),
    max_leaves=8,
)


@pytest.mark.long
@settings(max_examples=tries(quick=30, full=3000), deadline=None)
@given(args=st.dictionaries(TEXTS, VALUES, max_size=4), result=TEXTS)
def test_what_is_written_is_read_back(tmp_path_factory, args, result):
    case = Case(name="one", turns=[{"user": "Hi", "calls": [{"tool": "t", "args": args, "result": result}]}])

    assert load(tmp_path_factory.getbasetemp(), to_yaml(case)) == case


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_may_be_indented_with_tabs(tmp_path, encoding):
    # In UTF-16, one byte of 三 is that of a tab.
    (tmp_path / "one.json").write_text('{\n\t"turns":\t[{"user": "三\\t件"}]\n}', encoding)

    assert load_cases(tmp_path)[0].turns[0].user == "三\t件"
