"""What a project has beside its runs."""

from tests.parity.driving import GO, Thread, client_of, status_of


def factories(client):
    for name in ("factory", "managed"):
        thread = Thread(client, name)
        yield f"{name} by default", thread.stream(GO)
        config = {"configurable": {"second": "chosen"}}
        yield f"{name} configured", thread.wait(GO, config=config, interrupt_before=["chosen"])
        yield f"{name} state", thread.state()
        yield f"{name} goes on", thread.wait(config=config)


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


def store(client):
    items = client.store
    yield "put", items.put_item(["notes", "client"], "first", {"length": 1})
    yield "a node's view", Thread(client, "remembering").wait({"note": "second"})
    yield "get", items.get_item(["notes", "graph"], "second")
    yield "filter", items.search_items(["notes"], filter={"length": 6})
    yield "namespaces", items.list_namespaces(prefix=["notes"])
    yield "delete", items.delete_item(["notes", "client"], "first")
    yield "deleted", status_of(items.get_item, ["notes", "client"], "first")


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
