"""What a terminal must add for a graph that Treadle did not build."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.runnables import RunnableConfig

from treadle import loops
from treadle.agent import Agent
from treadle.cli.display.turn import Events
from treadle.events import Call, End, Event, Result, Text
from treadle.thread import Thread


def describe_breakpoint(agent: Agent, thread: Thread) -> str | None:
    """Say where a graph has paused without asking anything, as it does at `interrupt_before`."""
    if not agent.hosted.is_plain:
        return None
    config: RunnableConfig = {"configurable": {"thread_id": thread.id}}
    snapshot = loops.call(agent.host.find_state(agent.hosted, thread.context, config))
    if snapshot is None or not snapshot.next or snapshot.interrupts:
        return None
    return f"Paused before {', '.join(dict.fromkeys(snapshot.next))}."


def with_unstreamed(events: Events, agent: Agent, thread: Thread) -> Events:
    """Yield a turn's events, and before its end, those of any new message that the graph stored without streaming."""
    with closing(events):
        if not agent.hosted.is_plain:
            yield from events
            return
        earlier = {message.id for message in thread.messages()} - {None}
        heard: list[Event] = []
        for event in events:
            if isinstance(event, End):
                yield from _unheard([each for each in event.turn.messages if each.id not in earlier], heard)
            heard.append(event)
            yield event


def _unheard(messages: Sequence[AnyMessage], heard: Sequence[Event]) -> Iterator[Event]:
    said = "".join(event.text for event in heard if isinstance(event, Text))
    started = {event.id for event in heard if isinstance(event, Call)}
    finished = {event.id for event in heard if isinstance(event, Result)}
    is_mid_text = bool(heard) and isinstance(heard[-1], Text)
    for message in messages:
        if isinstance(message, ToolMessage) and message.tool_call_id not in finished:
            yield Result(message.tool_call_id, message.name or "tool", message)
            is_mid_text = False
        elif isinstance(message, AIMessage):
            if message.text not in said:
                if is_mid_text:
                    yield Text("\n\n")
                yield Text(message.text)
                is_mid_text = True
            # A call with no result is waiting, and is shown as that.
            answered = {each.tool_call_id for each in messages if isinstance(each, ToolMessage)}
            for call in message.tool_calls:
                if call["id"] and call["id"] in answered - started:
                    yield Call(call["id"], call["name"], call["args"])
