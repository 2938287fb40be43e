import pytest

from tests.databases import server_with_template
from tests.meaning import postgres
from tests.meaning.provider import serving
from treadle import loops
from treadle.settings import Settings
from treadle.store.database import Database


@pytest.fixture(scope="session")
def server():
    """In place of the shared server, which may lack pgvector."""
    with server_with_template(programs=postgres.PROGRAMS, with_pgvector=True) as url:
        yield url


@pytest.fixture
def provider(monkeypatch, _own_settings):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)  # Each client would read every certificate in it.
    with serving() as served:
        monkeypatch.setenv("OPENAI_BASE_URL", served.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-secret")
        monkeypatch.setenv("TREADLE_EMBEDDINGS", "openai:small")
        monkeypatch.setenv("TREADLE_EMBEDDING_SECONDS", "60")
        yield served


@pytest.fixture
def process(database, provider):
    """`process(**settings)` is the database as another process opens it."""
    opened = []

    def open_database(url=None, **settings):
        opened.append(Database(Settings(**settings), url))
        return opened[-1]

    yield open_database
    for each in opened:
        loops.call(each.close())
