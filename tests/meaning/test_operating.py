"""The commands, a change of model, and a server that cannot have pgvector."""

import json
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

from tests.meaning.test_knowledge import add, find
from treadle import loops
from treadle.cli import embedding, main
from treadle.cli.commands import doctor
from treadle.errors import DatabaseError, EmbeddingError
from treadle.store.items import UserStore
from treadle.store.local import LocalPostgres, programs
from treadle.store.vectors import queries, spaces


@pytest.fixture
def treadle(capsys, monkeypatch):
    monkeypatch.setattr(embedding, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(doctor, "CHECKS", {})

    def run(*args, code=0):
        with pytest.raises(SystemExit) as ended:
            main(list(args))
        printed = capsys.readouterr()
        assert ended.value.code == code, printed
        return " ".join((printed.out + printed.err).split())

    return run


def test_embedding_resumes_where_it_stopped(treadle, process, provider):
    Path("long.md").write_text("".join(f"# {n}\n\nPart {n} of the refund.\n\n" for n in range(40)))
    provider.before_answer = lambda texts: 503 if any("Part 39" in text for text in texts) else None

    assert "`treadle knowledge reindex` embeds the rest" in treadle("knowledge", "add", "long.md", code=1)
    assert "40 (32 embedded)" in treadle("knowledge", "list")
    assert "8 texts could not be embedded" in treadle("doctor", code=1)

    provider.before_answer = lambda texts: None
    provider.texts.clear()
    assert "8/8" in treadle("knowledge", "reindex")
    assert len(provider.texts) == 8 + len(spaces._UNRELATED_TEXTS), "the rest, and the Store's first use"
    assert json.loads(treadle("knowledge", "list", "--json"))[0]["embedded"] == 40
    assert "64 dimensions from openai:small" in treadle("doctor")


def test_a_change_of_model_halfway_through_a_deploy(treadle, process, provider, sql, monkeypatch):
    old, new = process(), process(embeddings="openai:large")
    add(old, "a.txt", "A refund.")
    add(old, "bad.txt", "Unspeakable.")
    assert find(new, "refund") == (["a.txt"], queries.INCOMPLETE)
    add(old, "b.txt", "A parcel.")
    assert find(old, "快递") == (["b.txt"], None)

    monkeypatch.setenv("TREADLE_EMBEDDINGS", "openai:large")
    provider.before_answer = lambda texts: 400 if any("Unspeakable" in text for text in texts) else None
    refusal = treadle("knowledge", "reindex", "--prune", code=1)
    assert "1 text failed" in refusal
    assert "Unspeakable" not in refusal
    assert find(new, "快递") == (["b.txt"], queries.INCOMPLETE), "a refused text holds up no other"
    assert find(old, "退款") == (["a.txt"], None)

    provider.before_answer = lambda texts: None
    assert "also vectors of openai:small" in treadle("knowledge", "reindex")
    assert "Embedded 3 texts" in treadle("knowledge", "reindex", "--restart", "--prune")
    assert find(new, "退款") == (["a.txt"], None)
    assert sql("SELECT vector_dims(embedding) AS size FROM treadle.embedding_vectors") == [{"size": 96}] * 3


def test_a_text_that_breaks_the_model_holds_up_nothing_else(treadle, process, provider):
    plain = process(embeddings=None)
    add(plain, "bad.txt", "Unspeakable.", "aa")
    parts = ["Unspeakable.", *["Nothing."] * 33, "Unspeakable.", "A parcel."]
    add(plain, "long.md", "".join(f"# {n}\n\n{part}\n\n" for n, part in enumerate(parts)), "ana")
    UserStore(plain, "ana").put(("notes",), "1", {"text": "A kitten."})
    provider.before_answer = lambda texts: 500 if any("Unspeakable" in text for text in texts) else None

    printed = treadle("knowledge", "reindex", code=1)

    assert "1 text failed, such as one of 'aa'" in printed
    assert "The Store's items are up to date." in printed
    assert find(process(), "快递") == (["long.md"], None)


def test_a_role_that_may_not_set_it_up_is_told_what_to_do(process, database, sql):
    role = sql("SELECT current_database() AS name")[0]["name"]
    sql(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA treadle TO {role}")
    sql(f"GRANT ALL ON ALL TABLES IN SCHEMA treadle TO {role}")
    limited = process(make_conninfo(database, options=f"-c role={role}"))

    def set_up():
        loops.call(spaces.ensure(limited, limited.indexes.knowledge))

    with pytest.raises(EmbeddingError, match=r"As a superuser.*CREATE EXTENSION vector"):
        set_up()
    sql("CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions")
    sql(f"GRANT USAGE ON SCHEMA extensions TO {role}")
    with pytest.raises(EmbeddingError, match="as the role that owns"):
        set_up()
    add(process(), "a.txt", "A refund.")
    add(limited, "b.txt", "A parcel.")
    assert find(limited, "快递") == (["b.txt"], None)


def test_the_private_server_fetches_pgvector_for_its_own_version_and_then_needs_it(tmp_path, monkeypatch, caplog):
    postgres = LocalPostgres(tmp_path, with_pgvector=True)
    data = postgres.status().data
    data.mkdir(parents=True)
    (data / "PG_VERSION").write_text("16")
    wanted = []

    async def offline(prefix, packages):
        wanted.append(packages)
        raise ConnectionError("no route")

    monkeypatch.setattr(programs, "_installed", list)
    monkeypatch.setattr(programs, "_install", offline)
    with pytest.raises(DatabaseError, match="PostgreSQL 16, which is not installed"):
        postgres.start()  # It went on to look for programs without pgvector.
    assert "Until then, search goes by words" in caplog.text

    (data / "treadle_uses_pgvector").touch()
    with pytest.raises(DatabaseError, match="install PostgreSQL 16 with pgvector"):
        LocalPostgres(tmp_path).start()
    assert wanted == [["postgresql 16.*", "pgvector >=0.5"]] * 2
