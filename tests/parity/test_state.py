"""Reading, writing, branching, copying and searching the state of graphs that Treadle did not build."""

from tests.parity.driving import GO, Thread, status_of


def test_an_update_counts_as_a_nodes_result(client):
    thread = Thread(client, "line")
    thread.update({"trail": ["as a"]}, as_node="a")

    assert (thread.state()["next"], thread.get()["status"]) == (["b"], "interrupted")
    assert thread.update({"note": "n"}, as_node="nowhere") == {"refused": 422}
    assert thread.wait()["trail"] == ["as a", "b", "c"]


def test_an_answer_after_an_update_reaches_the_node_that_asked(client):
    thread = Thread(client, "asking")
    thread.wait(GO)
    thread.update({"note": "changed"})
    thread.wait(command={"resume": "Ann"})

    assert thread.wait(command={"resume": 30}) == {"trail": ["in", "a", "Ann is 30", "c"], "note": "changed"}


def test_a_thread_can_begin_with_supersteps(client):
    steps = [{"updates": [{"values": {"trail": [node]}, "as_node": node}]} for node in "ab"]
    unknown = [*steps, {"updates": [{"values": GO, "as_node": "nowhere"}]}]

    assert status_of(client.threads.create, graph_id="line", supersteps=unknown) == {"refused": 422}
    assert client.threads.count() == 0
    assert Thread(client, "line", supersteps=steps).wait()["trail"] == ["a", "b", "c"]


def test_a_run_can_replay_or_fork_an_earlier_checkpoint(client):
    thread = Thread(client, "line")
    thread.wait(GO)
    before_b = thread.before("b")
    fork = thread.update({"trail": ["fork"]}, checkpoint=before_b)

    assert thread.wait(checkpoint=fork["checkpoint"])["trail"] == ["in", "a", "fork", "b", "c"]
    assert thread.wait(checkpoint=before_b)["trail"] == ["in", "a", "b", "c"]


def test_a_subgraphs_state_is_read_written_and_replayed(client, served):
    thread = Thread(client, "nested")
    thread.wait(GO)
    inner = thread.state(subgraphs=True)["tasks"][0]["state"]
    history = thread.history(checkpoint=thread.state()["tasks"][0]["checkpoint"])

    assert [state["next"] for state in history] == [["ask"], ["x"], ["__start__"]]
    assert thread.state(checkpoint=inner["checkpoint"])["values"] == inner["values"] == {"trail": ["in", "a", "x"]}
    thread.update({"trail": ["by hand"]}, as_node="ask", checkpoint=inner["checkpoint"])
    assert thread.wait()["trail"][-3:] == ["by hand", "y", "c"]
    assert thread.wait(checkpoint=history[1]["checkpoint"])["__interrupt__"][0]["value"] == "inner"
    assert thread.state(checkpoint={"checkpoint_ns": "nowhere:1"}) == {"refused": 404}

    served.headers["x-user"] = "another"
    assert thread.state(checkpoint=inner["checkpoint"]) == {"refused": 404}
    assert thread.wait(checkpoint=inner["checkpoint"]) == {"refused": 404}
    assert thread.update(GO, checkpoint=inner["checkpoint"]) == {"refused": 404}


def test_a_copy_has_the_history_and_goes_on_without_its_original(client):
    thread = Thread(client, "nested")
    large = {"note": "long " * 2000}
    thread.wait(GO | large)
    steps = len(thread.history())
    copy = client.threads.copy(thread.id)
    client.threads.delete(thread.id)

    assert (copy["status"], len(client.threads.get_history(copy["thread_id"]))) == ("interrupted", steps)
    result = client.runs.wait(copy["thread_id"], "nested", command={"resume": "yes"})
    assert (result["trail"][-3:], result["note"]) == (["inner: yes", "y", "c"], large["note"])


def test_threads_are_searched_by_their_values(client):
    threads = [Thread(client, "line") for _ in range(3)]
    for thread, note in zip(threads, ["wanted", "other", "wanted"], strict=True):
        thread.wait({"note": note})
    wanted = {"note": "wanted", "trail": ["b"]}

    found = client.threads.search(values=wanted, offset=1, select=["thread_id"], extract={"last": "values.trail[-1]"})

    assert found == [{"thread_id": threads[0].id, "extracted": {"last": "c"}}]
    assert client.threads.count(values=wanted) == 2
