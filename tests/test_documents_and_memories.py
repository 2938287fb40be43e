"""`agent.documents` and `agent.memories`."""

from pathlib import Path

import pytest

from treadle.errors import InvalidInputError, NotFoundError, UnreadableFileError


def sources(found):
    return sorted(each.source for each in found)


def test_a_users_documents_are_their_own_and_shared_ones_are_everyones(make_agent):
    agent = make_agent()
    shared, ana, bo = agent.documents(shared=True), agent.documents("ana"), agent.documents("bo")

    assert shared.add("policy.txt", b"A teapot can be returned.").owner is None
    ana.add("笔记.md", "My teapot is red.")
    assert ana.add("笔记.md", "My teapot is 绿色.").owner == "ana"

    assert [sources(each.list()) for each in (shared, ana, bo)] == [["policy.txt"], ["笔记.md"], []]
    assert sources(ana.search("teapot")) == ["policy.txt", "笔记.md"]
    assert sources(bo.search("teapot")) == sources(shared.search("teapot")) == ["policy.txt"]
    assert len(ana.search("teapot", limit=1)) == len(ana.find("teapot", limit=1).results) == 1
    assert "My teapot is 绿色." in agent.thread(user="ana").call("search_knowledge", {"query": "绿色"}).text

    for documents, name in [(bo, "笔记.md"), (shared, "笔记.md"), (ana, "policy.txt")]:
        with pytest.raises(NotFoundError):
            documents.remove(name)
    ana.remove("笔记.md")
    assert ana.list() == []


def test_nothing_is_shared_or_stored_by_mistake(make_agent):
    agent = make_agent()
    wrong_users = [{"user": user} for user in (None, "", "@shared")]
    for arguments in [{}, *wrong_users, {"user": "ana", "shared": True}, {"shared": "false"}]:
        with pytest.raises(InvalidInputError):
            agent.documents(**arguments)
    with pytest.raises(InvalidInputError):
        agent.memories(None)

    documents = agent.documents("ana")
    with pytest.raises(InvalidInputError, match="read_bytes"):
        documents.add("a.txt", Path("a.txt"))
    with pytest.raises(InvalidInputError, match="name is text"):
        documents.add(Path("a.txt"), "Tea")
    memories = agent.memories("ana")
    for method in (documents.search, documents.find, memories.search, memories.find, memories.add):
        with pytest.raises(InvalidInputError, match="is text, not NoneType"):
            method(None)
    with pytest.raises(UnreadableFileError):
        documents.add("a.exe", b"Tea")
    assert documents.list() == []


def test_a_users_memories_are_their_own(make_agent):
    agent = make_agent()
    ana, bo = agent.memories("ana"), agent.memories("bo")

    saved = ana.add("Is allergic to peanuts.")
    changed = ana.change(saved.id, "Is allergic to sesame.")

    assert ana.list() == ana.search("sesame") == ana.find("allergic").results == [changed]
    assert "sesame" in agent.thread(user="ana").call("recall").text
    assert bo.list() == bo.search("sesame") == []
    with pytest.raises(NotFoundError):
        bo.remove(saved.id)
    ana.remove(saved.id)
    assert ana.list() == []


async def test_the_async_twins_work_on_the_callers_loop(make_agent):
    agent = make_agent()
    documents, memories = agent.documents("ana"), agent.memories("ana")

    document = await documents.aadd("tea.txt", "Oolong")
    memory = await memories.aadd("Likes oolong.")
    memory = await memories.achange(memory.id, "Loves oolong.")

    assert await documents.alist() == [document]
    assert sources(await documents.asearch("oolong")) == ["tea.txt"]
    assert await memories.alist() == await memories.asearch("oolong") == [memory]
    await documents.aremove("tea.txt")
    await memories.aremove(memory.id)
    assert (await documents.afind("oolong")).results == (await memories.afind("oolong")).results == []
