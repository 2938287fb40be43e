"""Most tests share one server, each as users of its own. Those that harm a server get a site to themselves."""

from uuid import uuid4

import pytest

from tests.databases import migrated_database
from tests.server.harness import Site
from tests.standin import serving

SECRET = "a secret of more than thirty-two bytes, for tests to sign with"


# Not for the whole session, since an idle server polls its database.
@pytest.fixture(scope="package")
def shared(server, tmp_path_factory):
    with migrated_database(server) as url, serving() as model, Site(url, model, tmp_path_factory.mktemp("site")) as s:
        options = {"jwt_secret": SECRET, "heartbeat_seconds": 0.2, "cors_origins": "https://app.example"}
        s.process = s.start("--auth", "tests.server.served:authenticate", **options)
        yield s


@pytest.fixture
def site(database, standin, tmp_path):
    with Site(database, standin, tmp_path) as own:
        yield own


@pytest.fixture
def connect(shared):
    """A stock SDK client for a new user of the shared server."""

    def connect(*permissions):
        name = f"user-{uuid4().hex[:8]}"
        key = shared.key(name, *permissions)
        client = shared.client(shared.process, key)
        client.user, client.key, client.raw = name, key, client.http.client
        return client

    (shared.folder / "effects.log").unlink(missing_ok=True)
    return connect


@pytest.fixture
def client(connect):
    return connect("refunds")


@pytest.fixture
def thread(client):
    return client.threads.create()["thread_id"]


@pytest.fixture
def gate(tmp_path):
    """The file that the `hold` tool waits for."""
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()
