"""One shop for each test file. Each test has customers of its own, which is far quicker than a new database."""

from uuid import uuid4

import pytest

from examples.shop import build_agent
from examples.shop.database import Database
from tests.databases import migrated_database
from tests.examples.shopper import Shopper
from treadle.testing import ScriptedModel


@pytest.fixture(scope="module")
def shop(server):
    with migrated_database(server) as url, build_agent(database=url, model=ScriptedModel()) as agent:
        yield agent


@pytest.fixture
def tables(shop):
    return Database(shop.database_url)


@pytest.fixture
def new_shopper(shop, tables):
    return lambda: Shopper(shop, tables, f"user-{uuid4().hex}")


@pytest.fixture
def me(new_shopper):
    return new_shopper()
