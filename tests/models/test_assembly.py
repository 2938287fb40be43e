"""However a server divides, repeats or leaves out a reply's fields, the message is the same."""

import json
from itertools import accumulate, pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.lengths import tries
from treadle.models import replies
from treadle.models.assembly import ReplyReader
from treadle.models.failures import StreamError

seeded = settings(
    max_examples=tries(quick=60, full=200), derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)

# The first character occurs once. Text that begins by repeating itself cannot be told from a cumulative stream.
texts = st.text('ab <>/{}"\\\n好🙂\u2028', max_size=30).map(lambda rest: "Z" + rest)
values = st.recursive(st.integers(0, 9999) | texts, lambda inner: st.dictionaries(st.sampled_from("ab"), inner))
arguments = st.dictionaries(st.sampled_from(["amount", "memo"]), values)
calls = st.lists(st.tuples(st.sampled_from(["pay", "pay_all", "track"]), arguments), max_size=3)
messages = st.fixed_dictionaries({"reasoning": texts | st.just(""), "text": texts | st.just(""), "calls": calls})


def divide(random, text, least=1):
    """Return the text in pieces, or whole if it is too short for `least` of them."""
    if len(text) < least:
        return [text]
    count = random.randint(least - 1, min(len(text) - 1, least + 6))
    cuts = [0, *sorted(random.sample(range(1, len(text)), count)), len(text)]
    return [text[start:end] for start, end in pairwise(cuts)]


def text_deltas(random, field, text):
    if not text:
        return []
    if random.random() < 0.3:
        return [{field: so_far} for so_far in accumulate(divide(random, text, least=3))]
    return [{field: piece} for piece in divide(random, text)]


def call_deltas(random, made):
    index_style = random.choice(["counted", "zero", "missing"])
    has_ids = index_style != "counted" or random.random() < 0.7
    repeats_header = random.random() < 0.3
    streams = []
    for number, (name, args) in enumerate(made):
        text = json.dumps(args, ensure_ascii=random.random() < 0.5)
        pieces = divide(random, text)
        pieces = random.choice([pieces, ["", *pieces], list(accumulate(pieces)), [*pieces, text], [args], ["{}", text]])
        stream = []
        for position, piece in enumerate(pieces):
            entry = {"function": {"arguments": piece}}
            if index_style != "missing":
                entry["index"] = number * (index_style == "counted")
            if position == 0 or repeats_header:
                entry["function"]["name"] = name
                entry["id"] = f"call_{number}" if has_ids else None
            stream.append({"tool_calls": [entry]})
        streams.append(stream)
    if index_style != "counted":
        return [delta for stream in streams for delta in stream]
    deltas = [stream.pop(0) for stream in streams]
    while any(streams):
        deltas.append(random.choice([stream for stream in streams if stream]).pop(0))
    return deltas


def stream_of(random, message, finish="stop"):
    """Return a server's events for the message, up to its finish reason, and then those that end the stream."""
    if random.random() < 0.3 and message["reasoning"]:
        deltas = [{"content": piece} for piece in divide(random, f"<think>{message['reasoning']}</think>\n")]
        deltas += [{"content": piece} for piece in divide(random, message["text"] or " ")]
    else:
        deltas = text_deltas(random, random.choice(["reasoning", "reasoning_content"]), message["reasoning"])
        deltas += text_deltas(random, "content", message["text"])
    deltas += call_deltas(random, message["calls"])

    line_break = random.choice(["\n", "\r\n", "\r"])
    has_running_usage = random.random() < 0.5

    def event(document):
        noise = random.choice(["", "", f": ping{line_break * 2}", f"data:{line_break * 2}", f"id: 7{line_break}"])
        data = json.dumps(document, ensure_ascii=random.random() < 0.5)
        return f"{noise}data:{random.choice(['', ' '])}{data}{line_break * 2}"

    body = ""
    for count, delta in enumerate(deltas):
        usage = {"prompt_tokens": 1000, "completion_tokens": count} if has_running_usage else None
        body += event({"choices": [{"delta": delta, "finish_reason": random.choice([None, ""])}], "usage": usage})
    ending = event({"choices": [{"finish_reason": finish}]}) * random.randint(1, 3)
    ending += event({"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 50}})
    return body.encode(), (ending + random.choice(["", "data: [DONE]"])).encode()


def read(*parts):
    """Return what a reader makes of these reads."""
    reader = ReplyReader()
    chunks = []
    for part in parts:
        reader.feed(part)
        chunks.append(reader.take_chunk())
    last = reader.take_last_chunk()
    deltas = [chunk["choices"][0]["delta"] for chunk in [*chunks, last] if chunk]
    made = [call["function"].values() for delta in deltas for call in delta.get("tool_calls", [])]
    return {
        "reasoning": "".join(delta.get("reasoning_content", "") for delta in deltas),
        "text": "".join(delta.get("content", "") for delta in deltas),
        "calls": [(name, json.loads(args)) for name, args in made if not args.startswith("Not run")],
        "usage": last["usage"],
        **reader.describe_ending(),
    }


def events(*documents):
    return "".join(f"data: {json.dumps(document)}\n\n" for document in documents).encode()


def says(*pieces, finish="stop"):
    return events(*({"choices": [{"delta": {"content": p}}]} for p in pieces), {"choices": [{"finish_reason": finish}]})


@pytest.mark.long
@seeded
@given(messages, st.randoms(use_true_random=True))
def test_the_message_is_the_same_however_it_is_sent(message, random):
    data = b"".join(stream_of(random, message))

    assert read(*divide(random, data)) == message | {"usage": {"prompt_tokens": 1000, "completion_tokens": 50}}


@pytest.mark.long
@seeded
@given(messages, st.randoms(use_true_random=True))
def test_no_prefix_has_a_call_that_may_run(message, random):
    body, _ = stream_of(random, message)

    for length in [len(body), *(random.randint(0, len(body)) for _ in range(5))]:
        for ending in (b"", b"\n\ndata: [DONE]\n\n"):
            try:
                assert read(body[:length], ending)["calls"] == []
            except StreamError:
                assert length < len(body)


@pytest.mark.long
@seeded
@given(messages, st.randoms(use_true_random=True), st.sampled_from(["length", "aborted", "MALFORMED_FUNCTION_CALL"]))
def test_a_bad_ending_stands_wherever_it_comes(message, random, reason):
    body, good = stream_of(random, message, "tool_calls")
    bad = events({"choices": [{"finish_reason": reason}]})

    for parts in ([body, bad, good], [body, good.removesuffix(b"data: [DONE]"), bad]):
        found = read(*parts)
        assert (found["calls"], found[replies.UNFINISHED]) == ([], True)


KEYS = "choices delta message content reasoning_content reasoning reasoning_details tool_calls function arguments name"
KEYS += " index id finish_reason usage prompt_tokens prompt_tokens_details text thinking type data extra_content code"
leaves = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "stop", "{", "}", "\ud83d", "<"])
)
anything = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5),
    max_leaves=12,
)
odd_documents = st.one_of(
    anything,
    anything.map(lambda value: {"error": value}),
    anything.map(lambda value: {"choices": [value]}),
    anything.map(lambda value: {"choices": [{"delta": value}]}),
    anything.map(lambda value: {"choices": [{"message": value}]}),
    anything.map(lambda value: {"choices": [{"delta": {"tool_calls": [value]}}]}),
)


@pytest.mark.long
@seeded
@given(st.lists(odd_documents.map(events) | st.binary(max_size=20), max_size=6))
def test_any_bytes_give_a_storable_reply_or_a_stream_error(parts):
    try:
        found = read(*parts)
    except StreamError as error:
        assert str(error)
    else:
        assert json.dumps([found["text"], found["reasoning"]], ensure_ascii=False).encode()


@pytest.mark.parametrize(
    ("pieces", "text"),
    [
        (["1", "10", "0"], "1100"),
        (["ha", "ha", "ha", "ha", "ha"], "hahahahaha"),
        (["哈", "哈哈", "哈哈哈"], "哈哈哈哈哈哈"),
        (["哈哈", "哈哈", "哈哈", "哈哈，", "好"], "哈哈哈哈哈哈哈哈，好"),
        (["0", "0", "0", "01"], "00001"),
        (["哈", "哈哈", "哈哈哈", "哈哈哈哈", "哈哈哈哈，好"], "哈哈哈哈，好"),
        (["Thank you. ", "Thank you. "], "Thank you. Thank you. "),
        (["Your order", "Your order has left"], "Your order has left"),
        (["\ud83d", "\ude42"], "🙂"),
        (["Use <think> here"], "Use <think> here"),
        (["<thi", "s> is text"], "<this> is text"),
        (["1 <", " 2 <"], "1 < 2 <"),
        (["It writes `<｜DS", "ML｜invoke>` for a call"], "It writes `<｜DSML｜invoke>` for a call"),
    ],
)
def test_text_that_only_looks_odd_is_kept(pieces, text):
    found = read(*says(*pieces).splitlines(keepends=True))

    assert found == {"reasoning": "", "text": text, "calls": [], "usage": None}


@pytest.mark.parametrize(
    "markup", ["<｜DSML｜tool_calls>", "<｜｜DSML｜｜ calls>", "</｜DSML｜x>", "<｜tool▁calls▁begin｜>"]
)
def test_no_part_of_call_markup_is_shown(markup):
    found = read(*says("Wait. ", *markup, "pay").splitlines(keepends=True))

    assert (found["text"], found[replies.LEAKED_MARKUP]) == ("Wait. ", True)


def pays(*entries):
    """Return a reply's events. Each entry is an index, an id and some arguments, and repeats the tool's name."""
    made = [{"index": index, "id": id, "function": {"name": "pay", "arguments": text}} for index, id, text in entries]
    return events(*({"choices": [{"delta": {"tool_calls": [each]}}]} for each in made)) + says()


ONE, TWO = '{"amount": 1}', '{"amount": 2}'


@pytest.mark.parametrize(
    ("entries", "made"),
    [
        ([(0, "a", ""), (0, "b", ONE)], [ONE]),
        ([(0, "a", ONE), (0, "b", "")], [ONE]),
        ([(0, "a", ""), (1, "a", ONE)], [ONE]),
        ([(0, "a", ONE), (1, "a", ONE)], [ONE]),
        ([(None, None, ONE), (None, None, TWO)] * 2, [ONE, TWO]),
        ([(0, "a", '{"all": ['), (0, "b", ONE), (0, "c", "]}")], [f'{{"all": [{ONE}]}}']),
        ([(0, "a", '{"all": ['), (1, "a", ONE), (2, "a", "]}")], [f'{{"all": [{ONE}]}}']),
        ([(0, "a", ONE), (0, "a", "\n"), (0, "b", ONE)], [ONE, ONE]),
        ([(0, None, ONE), (1, None, ONE)], [ONE, ONE]),
        ([(0, "a", ""), (1, "b", ONE)], ["{}", ONE]),
        ([(0, "a", ""), (1, "a", ""), (0, "a", ONE), (1, "a", TWO)], [ONE, TWO]),
    ],
)
def test_a_repeated_header_or_call_is_not_another_call(entries, made):
    assert read(pays(*entries))["calls"] == [("pay", json.loads(text)) for text in made]


@pytest.mark.parametrize(("memo", "runs"), [(b"\xe8\x8c", False), (rb"\ud83d", False), ("\ufffd".encode(), True)])
def test_a_call_with_half_a_character_does_not_run(memo, runs):
    body = pays((0, "a", '{"memo": "MEMO"}')).replace(b"MEMO", memo)

    assert bool(read(body)["calls"]) == runs


def test_reasoning_that_is_counted_in_the_total_alone_is_output():
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 900}

    assert read(events({"usage": usage}))["usage"] == {"prompt_tokens": 10, "completion_tokens": 890}


def test_a_finish_reason_on_every_piece_does_not_finish_a_call_early():
    def piece(**function):
        return {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": function}]}, "finish_reason": "stop"}]}

    stream = [piece(name="pay", arguments=""), piece(arguments='{"amount": 1'), piece(arguments="2}")]

    assert [read(events(*stream[:count]))["calls"] for count in (1, 2, 3)] == [[], [], [("pay", {"amount": 12})]]


@pytest.mark.parametrize(
    "body",
    [
        b'\n\n{\n  "choices": [\n    {"message": {"content": "Hi"}}\n\n  ]\n}',
        b'{"choices": [{"delta": {"content": "Hi"}}]}\n{"choices": [{"finish_reason": "STOP"}]}\n',
        b'\xef\xbb\xbfdata: {"choices":\ndata: [{"delta": {"content": "Hi"}, "finish_reason": "eos"}]}\n\n',
        says("H", "i") + events({"choices": [{"message": {"content": "Hi"}}]}),
        says([{"type": "text", "text": "Hi"}]),
    ],
)
def test_other_framings_are_read(body):
    assert read(body) == {"reasoning": "", "text": "Hi", "calls": [], "usage": None}


@pytest.mark.parametrize("kind", ["broken", "headless", "endless"])
def test_a_broken_or_endless_piece_is_never_skipped(kind):
    body = {
        "broken": b'data: {"choices": [{"delt\n\n' + says("Hi"),
        "headless": b'data: ta": {"content": "2"}}]}\n\n' + says("Hi"),
        "endless": b"data: {" + b"a" * 17_000_000,
    }[kind]

    with pytest.raises(StreamError):
        read(body)
