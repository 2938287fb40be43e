import asyncio
import random

import pytest

from treadle import loops
from treadle.errors import InvalidInputError, NotFoundError
from treadle.knowledge import documents, limits, memories
from treadle.knowledge.index import bm25, segments, terms
from treadle.settings import Settings
from treadle.store import users, word_match
from treadle.store.database import Database
from treadle.store.vectors import queries
from treadle.store.vectors.embedder import Embedder

TEXTS = [
    "自签收之日起七天内可以申请退\n货，运费由买家承担。",
    "货到付款的订单不能退订。",
    "我养了一只猫。",
    "Refunds are issued to the customer's card.",
    "The café opens at nine, and the bar at ten.",
    "新款iPhone15支持ＵＳＢ－Ｃ充电。",
    "Ask IT about the C++ compiler.",
    "Written in C.",
    "To be or not to be",
    "𠮷野家的菜单",
]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("退货", 0),
        ("猫", 2),
        ("我的猫叫什么？", 2),
        ("refunding", 3),
        ("What is the customer’s?", 3),
        ("CAFE", 4),
        ("ｉＰｈｏｎｅ　１５", 5),
        ("usb怎么充电", 5),
        ("IT desk", 6),
        ("c++", 6),
        ("to be", 8),
        ("𠮷", 9),
    ],
)
def test_the_right_text_comes_first(query, first):
    assert bm25.score_texts(TEXTS, terms.of_query(query)).best(1)[0][0] == first


def test_a_query_is_only_words(add, search):
    assert search("anything") == []
    add("a.txt", "The refund takes a day.")
    add("-.txt", "!?")

    for query in ("", "？!", "the zebra", "\x00\ud800", "%s' OR 1=1 --"):
        assert search(query) == []
    with pytest.raises(InvalidInputError, match="500 characters"):
        search("退" * 501)


def test_names_and_headings_are_searched(add, search):
    add("/srv/private/保修.md", "# Battery\nTwo years.")

    assert [hit.text for query in ("保修", "batteries", "private") for hit in search(query)] == ["Two years."] * 2


def test_any_history_scores_as_a_fresh_index_would(pool, add, search, sql, monkeypatch):
    monkeypatch.setattr(segments, "_CHEAP_PASSAGES", 2)  # so that some removals are only marked
    rng, stored, struck = random.Random(1), {}, 0
    words = [f"w{number}" for number in range(50)] + [chr(0x4E00 + number) for number in range(300)]
    for _ in range(50):
        name, owner = key = (f"n{rng.randrange(14)}", rng.choice([None, None, "ana"]))
        if key in stored and rng.random() < 0.4:
            asyncio.run(documents.remove(pool, f"{name}.md", owner=owner))
            del stored[key]
        else:
            stored[key] = ["".join(rng.choices(words, k=rng.randint(1, 200))) for _ in range(rng.randint(1, 4))]
            add(f"{name}.md", "".join(f"# h\n{text}\n" for text in stored[key]), owner)

        query = "".join(rng.choices(words, k=8))
        live = [(name, text) for (name, _), texts in stored.items() for text in texts]
        fresh = bm25.score_texts([f"{name} | h | {text}" for name, text in live], terms.of_query(query)).best(500)
        assert {(hit.source, hit.text): hit.score for hit in search(query, limit=500)} == pytest.approx(
            {(f"{live[i][0]}.md", live[i][1]): score for i, score in fresh}
        )
        struck += len(sql("SELECT id FROM treadle.knowledge_segments WHERE live < length(lengths) / 2"))

    assert struck
    assert len(sql("SELECT id FROM treadle.knowledge_segments")) < len(stored)


async def test_another_users_documents_change_nothing(pool, add, search):
    add("shared.txt", "The merger is a rumour.")
    add("notes.txt", "My notes on the merger.", "ana")
    before = search("merger rumour")

    for name in ("notes.txt", "shared.txt", "a.txt", "b.txt"):
        add(name, "Merger merger rumour secret.", "bob")
    await documents.remove(pool, "shared.txt", owner="bob")

    assert search("merger rumour") == before
    assert [hit.source for hit in before] == ["shared.txt", "notes.txt"]
    assert search("secret") == search("secret notes", user=None) == []
    assert [document.source for document in await documents.of_owner(pool, "ana")] == ["notes.txt"]
    for name in ("a.txt", "shared.txt", "\x00"):
        with pytest.raises(NotFoundError):
            await documents.remove(pool, name, owner="ana")


@pytest.mark.parametrize(("name", "owner"), [("a.txt", "@shared"), ("a.txt", ""), ("\udcb0.txt", None)])
def test_bad_owners_and_names_are_refused(add, name, owner):
    with pytest.raises(InvalidInputError):
        add(name, "Words.", owner)


def test_a_replacement_that_fails_leaves_the_old_file(add, search, monkeypatch):
    add("a.txt", "Returns take seven days.")
    monkeypatch.setattr(segments, "invert", lambda texts: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        add("a.txt", "Returns take ten days.")

    assert [hit.text for hit in search("returns")] == ["Returns take seven days."]


def test_indexing_may_outlast_the_pools_idle_timeout(add, monkeypatch):
    write, timeouts = segments._write, []

    async def watched(connection, *args):
        timeouts.extend(await (await connection.execute("SHOW idle_in_transaction_session_timeout")).fetchall())
        return await write(connection, *args)

    monkeypatch.setattr(segments, "_write", watched)
    add("a.txt", "Words.")

    assert timeouts == [{"idle_in_transaction_session_timeout": "2min"}]


async def test_a_search_sees_one_whole_version_while_writers_race(pool):
    def write(version):
        return documents.add(pool, "a.md", f"# h\nedition {version}\n".encode() * 3, owner=None)

    await write(0)
    writers = asyncio.gather(*map(write, range(1, 9)))
    while True:
        texts = [hit.text for hit in await documents.search(pool, "edition", user="ana")]
        assert texts == [texts[0]] * 3
        if writers.done():
            break

    assert len(await writers) == 8
    assert len(await documents.of_owner(pool, None)) == 1


def test_a_users_room_is_limited_and_a_replacement_frees_its_own(add, search, monkeypatch):
    monkeypatch.setattr(limits, "USER_PASSAGES", 1)
    add("a.txt", "Old words.", "ana")
    add("a.txt", "New words.", "ana")

    with pytest.raises(InvalidInputError, match="Remove some"):
        add("b.txt", "More words.", "ana")

    assert [hit.text for hit in search("words")] == ["New words."]


async def test_export_and_erase_cover_documents_and_memories(pool, add, search, sql):
    add("shared.txt", "Shared words.")
    add("mine.md", "# Plan\nPrivate words.", "cy")
    await memories.add(pool, "cy", "Has a cat.")

    known = {user.id for user in await users.everyone(pool)}
    exported = await users.export(pool, "cy")
    await users.erase(pool, "cy")

    assert known & {"cy", "@shared"} == {"cy"}
    assert [d["passages"] for d in exported["documents"]] == [
        [{"text": "Private words.", "page": None, "heading": "Plan"}]
    ]
    assert exported["documents"][0]["unread"] == []
    assert [memory["text"] for memory in exported["memories"]] == ["Has a cat."]
    for gone in ("cy", "@shared"):
        with pytest.raises(NotFoundError):
            await users.erase(pool, gone)
    assert [hit.source for hit in search("words", user="cy")] == ["shared.txt"]
    assert [len(sql(f"SELECT 1 FROM treadle.knowledge_{table}")) for table in ("passages", "blocks")] == [1, 1]


def test_simplified_and_traditional_characters_find_each_other(pool, add, search):
    add("traditional.txt", "發票與退貨的說明。")
    add("simplified.txt", "会员积分怎么计算。")
    add("hair.txt", "頭髮")
    loops.call(memories.add(pool, "ana", "住在臺灣"))

    assert search("发票退货说明")[0].source == "traditional.txt"
    assert search("发票退货说明")[0].score == pytest.approx(search("發票退貨說明")[0].score, rel=0.2)
    assert [hit.source for hit in search("會員積分")] == ["simplified.txt"]
    assert [hit.source for hit in search("髮")] == ["hair.txt"]
    assert len(loops.call(memories.search(pool, "ana", "台湾"))) == 1
    assert word_match.matches(word_match.patterns_of("发票退货"), "退貨和發票")


def test_a_server_without_pgvector_says_what_to_install_and_searches_by_words(database, add, sql, caplog):
    if sql("SELECT FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("This machine's PostgreSQL has pgvector.")
    add("a.txt", "A refund takes a week.")
    settings = Settings(embeddings="any", embedding_seconds=60)
    lacking = Database(settings, database)
    lacking.indexes.knowledge.embedder = Embedder(lambda texts: [[1, len(text)] for text in texts], settings)

    found = loops.call(documents.find(lacking, "refund", user="ana"))
    loops.call(lacking.close())

    assert (len(found.results), found.notice) == (1, queries.WORDS_ONLY)
    assert "-pgvector (apt)" in caplog.text
