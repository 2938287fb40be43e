import time

from treadle import Context

ANA = Context("ana")


def config(thread_id="t", **more):
    return {"configurable": {"thread_id": thread_id, **more}}


def said(text):
    return {"messages": [("user", text)]}


def results(messages):
    return [message for message in messages if message.type == "tool"]


def eventually(condition, seconds=30):
    """Wait for something that happens in the background. The time is a ceiling, not a measurement."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.02)
    return value
