"""Reading, writing, branching and searching state."""

from tests.parity.driving import GO, HELLO, Thread, status_of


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
