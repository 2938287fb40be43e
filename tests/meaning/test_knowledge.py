"""Documents and memories by meaning, through the real embeddings client and pgvector."""

import base64
import threading

import numpy as np
import pytest

from tests.lengths import tries
from treadle import loops
from treadle.knowledge import documents, memories
from treadle.store import users
from treadle.store.items import UserStore
from treadle.store.vectors import embedder, nearest, queries

FILLER = "These words are about nothing in particular. " * 14


def add(database, name, text, owner=None):
    return loops.call(documents.add(database, name, text.encode(), owner=owner))


def find(database, query, user="ana"):
    found = loops.call(documents.find(database, query, user=user))
    return [hit.source for hit in found.results], found.notice


def recall(database, query):
    return [memory.text for memory in loops.call(memories.search(database, "ana", query))]


def test_the_tools_find_by_meaning_and_say_when_they_cannot(process, make_agent, provider):
    agent = make_agent()
    database, thread = agent.host.database, agent.thread(user="ana")
    assert add(database, "a.txt", FILLER + "A refund takes a week.").embedded == 1
    add(database, "b.txt", "快递三天送到。", "ana")
    add(database, "c.txt", "Refunds of order X17 are refused.")
    add(database, "d.txt", "Bo's own refund.", "bo")
    thread.call("remember", {"fact": "对花生过敏"})
    thread.call("remember", {"fact": "Has a kitten."})

    assert sorted(find(database, "怎么退款")[0]) == ["a.txt", "c.txt"]
    assert find(database, "money back for X17") == (["c.txt", "a.txt"], None)
    assert thread.call("search_knowledge", {"query": "shipping"}).text == "[1] b.txt\n快递三天送到。"
    assert thread.call("recall", {"query": "allergy"}).text.split(": ")[1:] == ["对花生过敏"]

    provider.before_answer = lambda texts: 500 if texts == ["X17"] else None
    assert find(database, "X17") == (["c.txt"], queries.WORDS_ONLY)
    assert find(database, "shipping") == (["b.txt"], None), "one refused query does not pause the others"

    provider.before_answer = lambda texts: 503
    assert thread.call("search_knowledge", {"query": "X17"}).text.startswith(f"{queries.WORDS_ONLY}\n\n[1] c.txt")
    assert thread.call("recall", {"query": "kitten"}).text.startswith(queries.WORDS_ONLY)
    assert add(database, "e.txt", "Refunds of X18 are quick.").embedded == 0

    provider.before_answer = lambda texts: None
    sources, notice = find(process(), "money back for X18")
    assert (sources[0], notice) == ("e.txt", queries.INCOMPLETE)


def test_neither_a_search_nor_a_memory_waits_for_a_slow_model(process, provider, monkeypatch):
    add(process(), "a.txt", "A refund takes a week.")
    released, asked = threading.Event(), []
    provider.before_answer = lambda texts: asked.append(texts) or (released.wait() and None)
    impatient = process(embedding_seconds=0.2)
    try:
        assert find(impatient, "week") == (["a.txt"], queries.WORDS_ONLY)
        assert find(impatient, "refund") == (["a.txt"], queries.WORDS_ONLY)
        assert ["refund"] not in asked
        assert loops.call(memories.add(process(embedding_seconds=0.02), "ana", "Has a kitten.")).id

        monkeypatch.setattr(embedder, "_FIRST_LOAD_SECONDS", 0.01)
        monkeypatch.setattr(embedder.Embedder, "_build", lambda self: released.wait())
        assert recall(process(embedding_seconds=0.02), "kitten") == ["Has a kitten."], "nor for one that never loads"
    finally:
        released.set()


@pytest.mark.long
def test_a_few_own_passages_are_found_among_many_closer_ones_of_others(process, sql, monkeypatch):
    database = process()
    add(database, "mine.txt", "My kitten ate the refund.", "ana")
    add(database, "shared.txt", "Refund a parcel.")
    add(database, "others.txt", "A refund.", "bo")
    add(database, "far.txt", "A peanut.")
    # Far more of Bo's vectors than a scan of an index would visit are closer than any that Ana may see.
    copy = """
        INSERT INTO treadle.embedding_vectors
        SELECT entry_id, position, number, shared_in, embedding
        FROM treadle.embedding_vectors, generate_series(1, %s) AS number
        WHERE entry_id = (
            SELECT entry.id FROM treadle.embedding_entries AS entry
            JOIN treadle.knowledge_documents AS document ON document.id = document_id WHERE source = %s
        )
    """
    sql(copy, tries(quick=25_000, full=100_000), "others.txt")
    sql(copy, 100, "far.txt")
    monkeypatch.setattr(nearest, "MOST_COMPARED_SHARED", 0)

    assert sorted(find(database, "退款")[0]) == ["mine.txt", "shared.txt"]

    loops.call(database.fetch("SELECT pg_stat_force_next_flush()"))
    loops.call(database.close())
    [index] = sql("SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname ^@ 'embedding_vectors_shared'")
    assert index["idx_scan"] > 0


@pytest.mark.parametrize("changed_by", ["a process without the setting", "an update in place"])
def test_no_vector_outlives_its_text(process, provider, sql, changed_by):
    database, plain = process(), process(embeddings=None)
    memory = loops.call(memories.add(database, "ana", "Has a kitten."))
    add(database, "a.txt", "A refund.", "ana")

    def change(text):
        if changed_by == "an update in place":
            sql("UPDATE treadle.memories SET text = %s", text)
        else:
            loops.call(memories.change(plain, "ana", memory.id, text))

    change("Waits for a parcel.")
    add(plain, "a.txt", "Nothing now.", "ana")
    # The memory changes again while the model is working on it.
    provider.before_answer = lambda texts: change("Avoids peanuts.") if texts == ["Waits for a parcel."] else None

    assert (recall(database, "快递"), recall(database, "猫"), recall(database, "过敏")) == ([], [], ["Avoids peanuts."])
    assert find(database, "退款") == ([], queries.INCOMPLETE)


def test_export_and_erasure_cover_the_vectors_without_the_setting(process, sql):
    database, plain = process(), process(embeddings=None)
    for user in ("ana", "bo"):
        add(database, f"{user}.txt", "A refund.", user)
        loops.call(memories.add(database, user, "Has a kitten."))
        UserStore(database, user).put(("notes",), "1", {"text": "A parcel."})

    exported = loops.call(users.export(plain, "ana"))["embeddings"]
    subjects = [np.frombuffer(base64.b64decode(each["vector"]), "<f2").argmax() for each in exported]
    assert (subjects, exported[0]["document"], exported[2]["key"]) == ([0, 3, 1], "ana.txt", "1")

    loops.call(users.erase(plain, "ana"))
    left = sql("SELECT owner FROM treadle.embedding_vectors LEFT JOIN treadle.embedding_entries ON id = entry_id")
    assert sorted(row["owner"] for row in left) == ["bo", "bo", "user:bo"]
