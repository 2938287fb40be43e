"""Real parts throughout: only the model is a stand-in, served over HTTP to the real DeepSeek client."""

import gc
import os
import shutil

import psycopg
import pytest
from psycopg.rows import dict_row

import treadle
from tests import shortcuts
from tests.standin import serving

# Whatever imports LangChain is imported in the fixtures. The process that starts the workers loads this file too,
# and they would all wait for it.


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Use one more worker than there are cores, since many tests wait for a lease or a timeout."""
    cores = yield
    return cores + 1


def pytest_collection_modifyitems(items):
    """Start the slow tests first, so that no worker is left with one after the others have finished."""
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported now stays for good, so the garbage collector need not look through it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.collect()
        gc.freeze()
        gc.set_threshold(20_000, 10, 10)  # as in `treadle serve`
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _introspection_is_cached():
    shortcuts.install()


@pytest.fixture(scope="session", autouse=True)
def _builtin_tools_are_described_once():
    """Describing the built-in tools is most of the work of building an agent, and the result is always the same."""
    from langchain_core.tools import BaseTool

    from treadle import tools
    from treadle.calls import toolbox
    from treadle.calls.signature import Signature

    known = {id(each): Signature(each) for each in vars(tools).values() if isinstance(each, BaseTool)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(toolbox, "Signature", lambda tool: known.get(id(tool)) or Signature(tool))
        yield


@pytest.fixture(autouse=True)
def _own_settings(request, monkeypatch, tmp_path):
    """Keep the developer's settings, keys and data out of reach."""
    if request.node.get_closest_marker("real_model"):
        return
    for name in os.environ:
        if name.startswith(("TREADLE_", "DEEPSEEK_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_", "OTEL_")):
            monkeypatch.delenv(name)
    if "SSL_CERT_DIR" in os.environ:
        # Each HTTP client would parse every certificate in the file. Those in the folder are read only when needed.
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("TREADLE_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def server():
    from tests.databases import server_with_template

    with server_with_template() as url:
        yield url


@pytest.fixture(scope="session")
def _new_cluster(tmp_path_factory):
    """The data folder of a private PostgreSQL that has been started once, and stopped."""
    from treadle.settings import Settings
    from treadle.store.local import LocalPostgres

    postgres = LocalPostgres(tmp_path_factory.mktemp("cluster"), programs=Settings().home / "programs")
    postgres.start()
    postgres.stop()
    return postgres.status().data


@pytest.fixture
def with_data(_new_cluster):
    """`with_data(LocalPostgres(...))` gives a server a copy of a new one's data, which spares it `initdb`."""

    def with_data(postgres):
        shutil.copytree(_new_cluster, postgres.status().data)
        return postgres

    return with_data


@pytest.fixture
def database(request, server, monkeypatch, _own_settings):
    """The URL of a database with no data, which is also TREADLE_DATABASE_URL.

    It has Treadle's tables already, unless the test is marked `unmigrated`.
    """
    from tests.databases import migrated_database
    from treadle.testing import temporary_database

    create = temporary_database if request.node.get_closest_marker("unmigrated") else migrated_database
    with create(server) as url:
        monkeypatch.setenv("TREADLE_DATABASE_URL", url)
        yield url


@pytest.fixture
def sql(database):
    """Run a statement as the application would, and return its rows."""
    with psycopg.connect(database, autocommit=True, row_factory=dict_row) as connection:

        def run(query, *params):
            cursor = connection.execute(query, params or None)
            return cursor.fetchall() if cursor.rownumber is not None else []

        yield run


@pytest.fixture
def standin(monkeypatch, _own_settings):
    """The default model, played by the stand-in."""
    with serving() as served:
        monkeypatch.setenv("DEEPSEEK_API_BASE", served.url)
        monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-test-secret")
        yield served


@pytest.fixture
def make_agent(database, standin, monkeypatch):
    """`make_agent(*tools, limits={...}, **options)`. With no tools, it has the built-in ones."""
    # Each model client would read every certificate in this file, and the stand-in needs none.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    agents = []

    def make(*tools, limits=None, **options):
        agents.append(treadle.Agent(list(tools) or None, limits=treadle.Limits(**limits or {}), **options))
        return agents[-1]

    yield make
    for agent in agents:
        agent.close()
