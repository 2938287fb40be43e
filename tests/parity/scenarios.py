"""The SDK calls that both servers get. A scenario yields each reply with a label."""

import httpx
import httpx2
from langgraph_sdk import get_sync_client

from tests.parity.graphs import calling

SCENARIOS = {}
GO = {"trail": ["in"]}
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
MODES = ["values", "updates", "custom", "messages", "messages-tuple", "tasks", "checkpoints", "debug"]


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def client_of(url, user="ana"):
    # The reference drops a connection after a 500, and the next call on it would fail.
    headers = {"Authorization": f"Bearer {user}", "Connection": "close"}
    return get_sync_client(url=url, api_key=None, headers=headers)


def status_of(call, *arguments, **options):
    """Return a call's reply, or the status of its refusal."""
    try:
        return call(*arguments, **options)
    except (httpx.HTTPStatusError, httpx2.HTTPStatusError) as error:  # The second is Starlette's test client's.
        return {"refused": error.response.status_code}


class Thread:
    """A new thread of one graph."""

    def __init__(self, client, graph, **options):
        self.client, self.graph = client, graph
        self.created = client.threads.create(graph_id=graph, **options)
        self.id = self.created["thread_id"]

    def wait(self, input=None, **options):
        return status_of(self.client.runs.wait, self.id, self.graph, input=input, raise_error=False, **options)

    def stream(self, input=None, modes=("values", "updates"), **options):
        parts = self.client.runs.stream(self.id, self.graph, input=input, stream_mode=list(modes), **options)
        return status_of(events, parts)

    def state(self, **options):
        return status_of(self.client.threads.get_state, self.id, **options)

    def update(self, values, **options):
        return status_of(self.client.threads.update_state, self.id, values, **options)

    def history(self, **options):
        return self.client.threads.get_history(self.id, **{"limit": 50} | options)

    def get(self):
        return self.client.threads.get(self.id)

    def before(self, node):
        """The first checkpoint at which this node was next."""
        return next(state["checkpoint"] for state in reversed(self.history()) if node in state["next"])


def events(parts):
    return [{"event": part.event, "data": part.data} for part in parts]


@scenario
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


@scenario
def stream_modes(client):
    for mode in [*MODES, "events"]:
        yield f"line {mode}", Thread(client, "line").stream(GO, [mode])
        yield f"agent {mode}", Thread(client, "agent").stream(calling("add", a=1, b=2), [mode])


@scenario
def subgraph_streams(client):
    for mode in MODES:
        thread = Thread(client, "nested")
        yield f"nested {mode}", thread.stream(GO, [mode], stream_subgraphs=True)
        yield f"resumed {mode}", thread.stream(None, [mode], command={"resume": "yes"}, stream_subgraphs=True)
    yield "hidden", Thread(client, "nested").stream(GO, ["values", "updates", "custom"])
    yield "lifecycle", Thread(client, "nested").stream(GO, ["lifecycle"])
    yield "tools", Thread(client, "agent").stream(calling("add", a=1, b=2), ["tools"])


@scenario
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


@scenario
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


@scenario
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


@scenario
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


@scenario
def state_updates(client):
    thread = Thread(client, "line")
    yield "on a new thread", thread.update({"trail": ["seed"]})
    yield "seeded", thread.state()
    thread.wait(GO)
    yield "as the last node", thread.update({"note": "n"})
    yield "as a node", thread.update({"trail": ["as a"]}, as_node="a")
    yield "state", thread.state()
    yield "thread", thread.get()
    yield "goes on", thread.wait(interrupt_before=["c"])
    yield "skips a node", thread.update(None, as_node="c")
    yield "skipped", thread.get()
    yield "unknown node", thread.update({"note": "n"}, as_node="nowhere")
    yield "refused by a reducer", thread.update({"trail": 5}, as_node="a")
    yield "history", thread.history()

    thread = Thread(client, "asking")
    thread.wait(GO)
    yield "clears the tasks", thread.update(None, as_node="__end__")
    yield "cleared", thread.state()

    thread = Thread(client, "chat")
    first, _ = thread.wait(HELLO)["messages"]
    thread.update({"messages": [{"role": "assistant", "content": "Forged"}, first | {"content": "Edited"}]})
    yield "messages", thread.state()["values"]
    thread.update({"messages": [{"type": "remove", "id": first["id"], "content": ""}]})
    yield "removed", thread.state()["values"]


@scenario
def supersteps(client):
    steps = [
        {"updates": [{"values": GO, "as_node": "__input__"}]},
        {"updates": [{"values": GO, "as_node": "__start__"}]},
        {"updates": [{"values": {"trail": ["made up"]}, "as_node": "a"}]},
    ]
    thread = Thread(client, "line", supersteps=steps)
    yield "created", thread.created
    yield "history", thread.history()
    yield "goes on", thread.wait()
    command = {"values": None, "command": {"goto": "b", "update": GO}, "as_node": "route"}
    yield "with a command", Thread(client, "routing", supersteps=[{"updates": [command]}]).wait()
    unknown = [{"updates": [{"values": GO, "as_node": "nowhere"}]}]
    yield "unknown node", status_of(client.threads.create, graph_id="line", supersteps=unknown)


@scenario
def time_travel(client):
    thread = Thread(client, "line")
    thread.wait(GO)
    before_b = thread.before("b")
    yield "replay", thread.stream(checkpoint=before_b)
    yield "replay by id", thread.wait(checkpoint_id=before_b["checkpoint_id"], interrupt_before=["c"])
    thread.wait()
    fork = thread.update({"trail": ["fork"]}, checkpoint=before_b)
    yield "fork", thread.wait(checkpoint=fork["checkpoint"])
    yield "new input", thread.wait({"trail": ["anew"]}, checkpoint=before_b)
    yield "command", thread.wait(command={"update": {"trail": ["told"]}}, checkpoint=before_b)
    yield "from the input", thread.wait(checkpoint=thread.before("__start__"))
    yield "history", thread.history()

    thread = Thread(client, "line")
    thread.wait(GO, interrupt_before=["c"])
    yield "from the latest", thread.wait(checkpoint=thread.state()["checkpoint"])
    yield "checkpoints from the latest", len(thread.history())

    thread = Thread(client, "nested")
    thread.wait(GO)
    thread.wait(command={"resume": "first"})
    yield "asks again", thread.wait(checkpoint=thread.before("inner"))
    yield "another answer", thread.wait(command={"resume": "second"})

    thread = Thread(client, "asking")
    thread.wait(GO)
    asked = thread.state()["checkpoint"]
    thread.wait({"trail": ["moved on"]})
    yield "answer in the past", thread.wait(command={"resume": "Ann"}, checkpoint=asked)


@scenario
def subgraph_state(client):
    thread = Thread(client, "nested")
    thread.wait(GO)
    yield "shallow", thread.state()
    state = thread.state(subgraphs=True)
    yield "deep", state
    yield "deep at", thread.state(checkpoint_id=state["checkpoint_id"], subgraphs=True)
    yield "thread", thread.get()
    inner = state["tasks"][0]["state"]["checkpoint"]
    yield "inner", thread.state(checkpoint=inner)
    history = thread.history(checkpoint={"checkpoint_ns": inner["checkpoint_ns"]})
    yield "inner history", history
    yield "inner update", thread.update({"trail": ["answered by hand"]}, as_node="ask", checkpoint=inner)
    yield "goes on", thread.wait()
    before_x = next(each["checkpoint"] for each in history if each["next"] == ["x"])
    yield "inner replay", thread.wait(checkpoint=before_x)
    yield "after the replay", thread.wait(command={"resume": "again"})
    yield "unknown subgraph", thread.state(checkpoint={"checkpoint_ns": "nowhere:1"})


@scenario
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


@scenario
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


@scenario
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


@scenario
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


@scenario
def deep_agent(client):
    thread = Thread(client, "deep")
    yield "tool", thread.wait(calling("add", a=1, b=2))
    delegated = calling("task", description='add {"a": 3, "b": 4}', subagent_type="general-purpose")
    yield "sub-agent", thread.stream(delegated, ["updates"], stream_subgraphs=True)
    yield "state", thread.state()


@scenario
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


@scenario
def searching(client):
    tag = {"scenario": "searching"}
    done, asked = Thread(client, "line", metadata=tag), Thread(client, "asking", metadata=tag)
    done.wait({"note": "done"})
    asked.wait({"note": "asked"})
    yield "all", client.threads.search(metadata=tag)
    yield "by status", client.threads.search(metadata=tag, status="interrupted", select=["thread_id", "interrupts"])
    yield "by values", client.threads.search(metadata=tag, values={"note": "done"}, select=["thread_id", "values"])
    yield "by graph", client.threads.search(metadata=tag | {"graph_id": "line"}, select=["thread_id"])
    yield "count", client.threads.count(metadata=tag, values={"note": "asked"})
    extract = {"last": "values.trail[-1]", "scenario": "metadata.scenario", "absent": "values.nothing.here"}
    yield "extract", client.threads.search(metadata=tag, select=["thread_id"], extract=extract)


@scenario
def copying_and_pruning(client):
    thread = Thread(client, "line")
    thread.wait(GO, interrupt_before=["c"])
    copied = client.threads.copy(thread.id)
    yield "copy", copied
    yield "copy goes on", client.runs.wait(copied["thread_id"], "line")
    yield "keep latest", status_of(client.threads.prune, [thread.id], strategy="keep_latest")
    yield "pruned history", thread.history()
    yield "pruned goes on", thread.wait()
    yield "delete", client.threads.prune([thread.id, copied["thread_id"]])
    yield "deleted", status_of(thread.get)
    yield "delete again", status_of(client.threads.prune, [thread.id])


@scenario
def factories(client):
    for name in ("factory", "managed"):
        thread = Thread(client, name)
        yield f"{name} by default", thread.stream(GO)
        config = {"configurable": {"second": "chosen"}}
        yield f"{name} configured", thread.wait(GO, config=config, interrupt_before=["chosen"])
        yield f"{name} state", thread.state()
        yield f"{name} goes on", thread.wait(config=config)


@scenario
def assistants(client):
    tag = {"scenario": "assistants"}
    made = client.assistants.create("settings", name="Dry", context={"tone": "dry"}, metadata=tag)
    key = made["assistant_id"]
    yield "created", made
    thread = Thread(client, "settings")
    yield "run", client.runs.wait(thread.id, key, input=GO)
    yield "overridden", client.runs.wait(thread.id, key, input=GO, context={"tone": "warm", "model": "small"})
    yield "updated", client.assistants.update(key, config={"configurable": {"model": "large"}}, description="Second")
    yield "second version", client.runs.wait(thread.id, key, input=GO)
    yield "versions", client.assistants.get_versions(key)
    yield "first version again", client.assistants.set_latest(key, 1)
    yield "search", client.assistants.search(metadata=tag, graph_id="settings")
    yield "count", client.assistants.count(metadata=tag)
    yield "taken id", status_of(client.assistants.create, "settings", assistant_id=key)
    yield "unknown graph", status_of(client.assistants.create, "nothing")
    yield "delete", client.assistants.delete(key)
    yield "deleted", status_of(client.assistants.get, key)
    for name in ("typed", "nested", "functional"):
        [default] = client.assistants.search(graph_id=name)
        yield f"{name} default", default
        yield f"{name} schemas", status_of(client.assistants.get_schemas, default["assistant_id"])
        yield f"{name} drawing", status_of(client.assistants.get_graph, default["assistant_id"], xray=True)
        yield f"{name} subgraphs", status_of(client.assistants.get_subgraphs, default["assistant_id"])


@scenario
def store(client):
    items = client.store
    yield "put", items.put_item(["notes", "client"], "first", {"length": 1})
    yield "a node's view", Thread(client, "remembering").wait({"note": "second"})
    yield "get", items.get_item(["notes", "graph"], "second")
    yield "filter", items.search_items(["notes"], filter={"length": 6})
    yield "namespaces", items.list_namespaces(prefix=["notes"])
    yield "delete", items.delete_item(["notes", "client"], "first")
    yield "deleted", status_of(items.get_item, ["notes", "client"], "first")


@scenario
def callers(client):
    url = str(client.http.client.base_url)
    thread = Thread(client, "caller", metadata={"scenario": "callers"})
    yield "created", thread.created
    yield "seen by a node", thread.wait(GO)
    client.store.put_item(["diary"], "today", {"mood": "fine"})
    with client_of(url, "bo") as bo, client_of(url, "guest") as guest, client_of(url, "nobody") as nobody:
        yield "another's thread", status_of(bo.threads.get, thread.id)
        yield "another's state", status_of(bo.threads.get_state, thread.id)
        yield "another's update", status_of(bo.threads.update_state, thread.id, GO)
        yield "another's run", status_of(bo.runs.wait, thread.id, "caller", input=GO)
        yield "another's search", bo.threads.search(metadata={"scenario": "callers"})
        yield "another's item", status_of(bo.store.get_item, ["diary"], "today")
        yield "refused by a handler", status_of(guest.threads.create)
        yield "run refused by a handler", status_of(guest.runs.wait, None, "caller", input=GO)
        yield "batch refused by a handler", status_of(guest.runs.create_batch, [{"assistant_id": "line", "input": GO}])
        yield "store refused by a handler", status_of(guest.store.put_item, ["diary"], "today", {})
        yield "unknown user", status_of(nobody.threads.search)


@scenario
def durability(client):
    for mode in ("sync", "async", "exit"):
        thread = Thread(client, "line")
        yield mode, thread.wait(GO, durability=mode)
        yield f"{mode} checkpoints", len(thread.history())
