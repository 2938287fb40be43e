import asyncio

import pytest

from tests.helpers import results
from tests.knowledge.files import pdf
from tests.standin import calls, script
from treadle.errors import InvalidInputError, NotFoundError
from treadle.knowledge import documents, limits, memories
from treadle.tools.knowledge import search_knowledge
from treadle.tools.memory import forget, recall, remember


@pytest.fixture
def agent(make_agent, pool):
    return make_agent(search_knowledge, remember, recall, forget)


@pytest.fixture
def call(agent):
    """The result of one call, in a thread of its own."""
    return lambda name, user="ana", **args: results(agent.thread(user=user).call(name, args).messages)[0]


def test_the_model_gets_citations_and_the_application_gets_hits(agent, pool, add, call, standin):
    add("/srv/售后.md", "# 退货\n七天内可退货。")
    asyncio.run(documents.add(pool, "mine.pdf", pdf("Cover", "退运费"), owner="ana"))

    turn = agent.thread(user="ana").run(script(calls(("search_knowledge", {"query": "退货"})), "七天"))

    assert standin.sent[-1]["content"] == "[1] 售后.md, 退货\n七天内可退货。\n\n[2] mine.pdf, page 2\n退运费"
    assert [
        (hit["source"], hit["text"], hit["page"], hit["heading"]) for hit in results(turn.messages)[0].artifact
    ] == [
        ("/srv/售后.md", "七天内可退货。", None, "退货"),
        ("mine.pdf", "退运费", 2, None),
    ]
    assert set(standin.offered["search_knowledge"]["parameters"]["properties"]) == {"query", "limit"}
    nothing = call("search_knowledge", "bob", query="运费")
    assert (nothing.status, nothing.artifact) == ("success", [])
    assert call("search_knowledge", query=" ").status == "error"


def test_a_memory_outlives_its_thread_and_is_its_users_alone(agent, call):
    thread = agent.thread(user="ana")
    saved = results(thread.call("remember", {"fact": "我养了一只猫，叫豆豆。"}).messages)[0].artifact
    call("remember", fact="Is allergic to peanuts.")
    thread.delete()

    assert call("recall", query="猫叫什么").artifact == [saved]
    assert "allergic" in call("recall", query="peanut").text
    assert "of 2 saved" in call("recall", query="zebra").text
    assert "1 older" in call("recall", limit=1).text
    assert call("recall", "bob", query="猫").artifact == call("search_knowledge", query="猫").artifact == []
    assert call("forget", "bob", fact=saved["id"]).status == "error"
    assert "recall" in call("remember", "bob", fact="Has a dog.", replaces=saved["id"]).text
    assert call("recall", query="猫").artifact == [saved]


def test_forget_deletes_only_what_is_named_exactly(call):
    home, work = (call("remember", fact=fact).artifact for fact in ("Lives in Hangzhou.", "Works in Hangzhou."))

    vague = call("forget", fact="Hangzhou")

    assert vague.status == "error"
    assert home["id"] in vague.text
    assert call("forget", fact="lives in hangzhou").artifact == home
    assert call("forget", fact=work["id"]).artifact == work
    assert call("recall").artifact == []


async def test_memories_are_changed_and_not_doubled(pool):
    saved = await asyncio.gather(*(memories.add(pool, "ana", text) for text in ["Likes tea.", "likes  TEA"] * 2))
    [tea] = {memory.id for memory in saved}
    await memories.add(pool, "ana", "Likes coffee.")

    changed = await memories.change(pool, "ana", tea, "Likes coffee.")

    assert await memories.of_user(pool, "ana") == [changed]
    assert (changed.id, changed.text) == (tea, "Likes coffee.")
    with pytest.raises(NotFoundError):
        await memories.remove(pool, "bob", tea)
    for text in (" ", "长" * 501):
        with pytest.raises(InvalidInputError, match="500 characters"):
            await memories.change(pool, "ana", tea, text)


def test_a_full_memory_says_what_to_do_and_can_still_be_corrected(call, monkeypatch):
    monkeypatch.setattr(limits, "USER_MEMORIES", 1)
    saved = call("remember", fact="Lives in Hangzhou.").artifact

    assert "Forget one first" in call("remember", fact="Has a cat.").text
    assert call("remember", fact="Lives in Suzhou.", replaces=saved["id"]).artifact["text"] == "Lives in Suzhou."
