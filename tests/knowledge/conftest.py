import pytest

from tests.databases import migrated_database
from treadle import loops
from treadle.knowledge import documents
from treadle.settings import Settings
from treadle.store.database import Database


@pytest.fixture(scope="package")
def _migrated(server):
    with migrated_database(server) as url:
        yield url


@pytest.fixture
def database(_migrated, monkeypatch, _own_settings):
    """One database serves all these tests, since migrating costs more than most of them do."""
    monkeypatch.setenv("TREADLE_DATABASE_URL", _migrated)
    return _migrated


@pytest.fixture
def pool(database):
    opened = Database(Settings(), database)
    for table in ("knowledge_documents", "knowledge_segments", "memories"):
        loops.call(opened.fetch(f"DELETE FROM {table}"))
    yield opened
    loops.call(opened.close())


@pytest.fixture
def add(pool):
    return lambda name, text, owner=None: loops.call(documents.add(pool, name, text.encode(), owner=owner))


@pytest.fixture
def search(pool):
    return lambda query, user="ana", limit=5: loops.call(documents.search(pool, query, user=user, limit=limit))
