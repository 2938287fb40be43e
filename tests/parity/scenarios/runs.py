"""Runs and their streams."""

from tests.parity.driving import GO, HELLO, Thread, events, status_of
from tests.parity.graphs import calling

MODES = ["values", "updates", "custom", "messages", "messages-tuple", "tasks", "checkpoints", "debug"]


def plain_runs(client):
    thread = Thread(client, "line", metadata={"topic": "trails"})
    yield "created", thread.created
    yield "empty state", thread.state()
    yield "empty history", thread.history()
    yield "wait", thread.wait(GO)
    yield "stream", thread.stream({"note": "again", "unknown": 1})
    yield "empty input", thread.wait({})
    yield "no input", thread.stream()
    yield "state", thread.state()
    yield "thread", thread.get()
    history = thread.history()
    yield "history", history
    yield "page", thread.history(limit=2, before={"configurable": history[1]["checkpoint"]})
    yield "filtered", thread.history(metadata={"source": "input"})
    yield "state at", thread.state(checkpoint_id=history[2]["checkpoint_id"])
    run = client.runs.create(thread.id, "line", input=GO, metadata={"label": "x"})
    yield "join", client.runs.join(thread.id, run["run_id"])
    yield "run", client.runs.get(thread.id, run["run_id"])


def stream_modes(client):
    for mode in [*MODES, "events"]:
        yield f"line {mode}", Thread(client, "line").stream(GO, [mode])
        yield f"agent {mode}", Thread(client, "agent").stream(calling("add", a=1, b=2), [mode])


def subgraph_streams(client):
    for mode in MODES:
        thread = Thread(client, "nested")
        yield f"nested {mode}", thread.stream(GO, [mode], stream_subgraphs=True)
        yield f"resumed {mode}", thread.stream(None, [mode], command={"resume": "yes"}, stream_subgraphs=True)
    yield "hidden", Thread(client, "nested").stream(GO, ["values", "updates", "custom"])
    yield "lifecycle", Thread(client, "nested").stream(GO, ["lifecycle"])
    yield "tools", Thread(client, "agent").stream(calling("add", a=1, b=2), ["tools"])


def breakpoints(client):
    thread = Thread(client, "line")
    yield "before", thread.stream(GO, interrupt_before=["b"])
    yield "state", thread.state()
    yield "thread", thread.get()
    yield "run", client.runs.list(thread.id)
    yield "after", thread.wait(interrupt_after=["b"])
    yield "rest", thread.stream()
    yield "finished", thread.get()
    for step, given in enumerate([GO, None, None, None]):
        yield f"every node {step}", thread.wait(given, interrupt_before="*")
    yield "after the last", thread.stream(GO, interrupt_after=["c"])
    yield "thread after the last", thread.get()
    yield "unknown node", thread.wait(GO, interrupt_before=["nowhere"])

    thread = Thread(client, "stopping")
    for step, given in enumerate([GO, None, None, GO, GO]):
        yield f"compiled {step}", thread.stream(given)
    yield "resume at a breakpoint", thread.wait(command={"resume": "anything"})

    thread = Thread(client, "stopping_inside")
    yield "inside a subgraph", thread.stream(GO, stream_subgraphs=True)
    yield "thread inside a subgraph", thread.get()
    yield "on inside a subgraph", thread.wait()


def questions(client):
    thread = Thread(client, "asking")
    yield "asked", thread.stream(GO)
    yield "state", thread.state()
    yield "thread", thread.get()
    yield "no answer", thread.wait()
    yield "first answer", thread.wait(command={"resume": "Ann", "update": {"note": "named"}})
    [pending] = thread.state()["interrupts"]
    yield "by id", thread.stream(command={"resume": {pending["id"]: 30}})
    yield "history", thread.history()
    yield "nothing pending", thread.wait(command={"resume": "late"})
    thread.wait(GO)
    yield "false answer", thread.wait(command={"resume": False})
    yield "new input", thread.wait({"trail": ["over"]})
    yield "update while asked", thread.update({"note": "changed"})
    yield "state after update", thread.state()
    yield "answer after update", thread.wait(command={"resume": "Bo"})
    yield "last answer", thread.wait(command={"resume": {"years": 40}})


def parallel_nodes(client):
    thread = Thread(client, "parallel")
    yield "asked", thread.wait(GO)
    state = thread.state()
    yield "state", state
    yield "thread", thread.get()
    ids = {each["value"]: each["id"] for each in state["interrupts"]}
    yield "one answer", thread.wait(command={"resume": {ids["left"]: "L"}})
    yield "half answered", thread.state()
    yield "other answer", thread.stream(command={"resume": {ids["right"]: "R"}})
    thread.wait(GO)
    yield "ambiguous answer", thread.wait(command={"resume": "which?"})

    thread = Thread(client, "fan_out")
    yield "sent", thread.stream({"numbers": [1, 2, 3]}, ["values"])
    yield "history", thread.history()
    send = {"node": "square", "input": {"number": 10}}
    yield "a client's Send", thread.wait(command={"goto": [send, send]})


def commands(client):
    thread = Thread(client, "routing")
    yield "a node's goto", thread.stream({"note": "b"})
    yield "goto", thread.stream(command={"goto": "a"})
    yield "goto and update", thread.wait(command={"goto": ["a", "b"], "update": {"trail": ["by hand"]}})
    yield "update as pairs", thread.wait(command={"goto": "a", "update": [["trail", ["one"]], ["trail", ["two"]]]})
    yield "update alone", thread.stream(command={"update": {"trail": ["alone"]}})
    yield "state", thread.state()
    yield "unknown node", thread.wait(command={"goto": "nowhere"})
    yield "next input", thread.wait({"note": "a"})

    thread = Thread(client, "line")
    yield "goto on a new thread", thread.wait(command={"goto": "b", "update": GO})
    thread.wait(GO, interrupt_before=["b"])
    yield "update at a breakpoint", thread.wait(command={"update": {"trail": ["edited"]}})
    thread.wait(GO, interrupt_before=["b"])
    yield "goto at a breakpoint", thread.wait(command={"goto": "c"})
    yield "goto into a breakpoint", thread.wait(command={"goto": "a"}, interrupt_before=["a", "c"])

    thread = Thread(client, "asking")
    thread.wait(GO)
    yield "goto the end", thread.wait(command={"goto": "__end__"})

    thread = Thread(client, "parallel")
    thread.update(GO, as_node="join")
    yield "goto a question", thread.wait(command={"goto": "left"})
    yield "next after a goto", thread.state()["next"]
    yield "answer after a goto", thread.wait(command={"resume": "L"})


def context_and_config(client):
    thread = Thread(client, "typed")
    yield "context", thread.stream({"name": "Ann"}, context={"greeting": "Hi", "user_id": "a team"})
    yield "wait", thread.wait({"name": "Bo"}, context={"greeting": "Hi"})
    yield "no context", thread.wait({"name": "Ann"})
    yield "configurable", thread.wait({"name": "Ann"}, config={"configurable": {"mark": "!", "greeting": "Yo"}})
    yield "unknown field", thread.wait({"name": "Ann"}, context={"greeting": "Hi", "colour": "red"})
    yield "state", thread.state()
    yield "thread", thread.get()
    yield "bad input", thread.wait({"name": ["Ann"]})

    thread = Thread(client, "settings")
    config = {"configurable": {"tone": "dry", "source": "web"}, "tags": ["t"]}
    yield "config", thread.wait(GO, config=config, metadata={"label": "l"})
    yield "context alone", thread.wait(GO, context={"model": "small"})
    yield "both", thread.wait(GO, context={"model": "small"}, config=config)
    yield "recursion limit", Thread(client, "line").wait(GO, config={"recursion_limit": 2})


def failures(client):
    thread = Thread(client, "failing")
    yield "stream", thread.stream(GO)
    yield "state", thread.state()
    yield "thread", thread.get()
    yield "runs", client.runs.list(thread.id)
    yield "wait", thread.wait()
    yield "tasks", thread.stream(None, ["tasks"])
    thread.update({"note": "mended"})
    yield "mended", thread.wait()
    yield "nothing to run", Thread(client, "line").wait()


def functional_api(client):
    thread = Thread(client, "functional")
    yield "stream", thread.stream({"number": 2})
    yield "asked", thread.wait({"number": 3, "ask": True})
    yield "state", thread.state()
    yield "answered", thread.wait(command={"resume": 100})
    yield "thread", thread.get()
    yield "history", thread.history()

    thread = Thread(client, "scalar")
    yield "text", thread.stream("text")
    yield "list", thread.wait([1, 2])
    yield "zero", thread.wait(0)
    yield "scalar state", thread.state()


def agents(client):
    thread = Thread(client, "chat")
    yield "chat", thread.stream(HELLO, ["values", "messages-tuple"])
    history = [{"role": "system", "content": "Be brief"}, ["ai", "Earlier"], "Plain text"]
    yield "any role", thread.wait({"messages": history})

    thread = Thread(client, "reviewed")
    yield "asked", thread.wait(calling("add", a=1, b=2))
    edit = {"type": "edit", "edited_action": {"name": "add", "args": {"a": 5, "b": 5}}}
    yield "edited", thread.stream(command={"resume": {"decisions": [edit]}})
    thread.wait(calling("add", a=1, b=2))
    yield "rejected", thread.wait(command={"resume": {"decisions": [{"type": "reject", "message": "No"}]}})
    thread.wait(calling("add", a=1, b=2))
    yield "typed over", thread.wait(HELLO)

    thread = Thread(client, "handoff")
    yield "handoff", thread.stream(calling("transfer"), ["updates", "messages-tuple"], stream_subgraphs=True)
    yield "after the handoff", thread.state()
    yield "whole messages", Thread(client, "handoff").stream(HELLO, ["messages"], stream_subgraphs=True)


def deep_agent(client):
    thread = Thread(client, "deep")
    yield "tool", thread.wait(calling("add", a=1, b=2))
    delegated = calling("task", description='add {"a": 3, "b": 4}', subagent_type="general-purpose")
    yield "sub-agent", thread.stream(delegated, ["updates"], stream_subgraphs=True)
    yield "state", thread.state()


def stateless_runs(client):
    yield "wait", client.runs.wait(None, "line", input=GO)
    yield "stream", events(client.runs.stream(None, "line", input=GO))
    yield "asked", client.runs.wait(None, "asking", input=GO)
    yield "command", client.runs.wait(None, "line", command={"goto": "c"})
    kept = client.runs.create(None, "line", input=GO, on_completion="keep")
    yield "kept", client.runs.join(kept["thread_id"], kept["run_id"])
    batch = [{"assistant_id": "line", "input": {"trail": [name]}, "on_completion": "keep"} for name in "xy"]
    runs = client.runs.create_batch(batch)
    yield "batch", [client.runs.join(run["thread_id"], run["run_id"]) for run in runs]
    yield "bad batch", status_of(client.runs.create_batch, [*batch, {"assistant_id": "nobody"}])
    yield "empty batch", status_of(client.runs.create_batch, [])


def durability(client):
    for mode in ("sync", "async", "exit"):
        thread = Thread(client, "line")
        yield mode, thread.wait(GO, durability=mode)
        yield f"{mode} checkpoints", len(thread.history())
