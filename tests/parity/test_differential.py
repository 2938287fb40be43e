"""The same SDK calls go to Treadle and to `langgraph dev`. Run it with `make test-parity`."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.databases import migrated_database
from tests.parity import reference
from tests.parity.comparison import mismatches
from tests.parity.differences import DIFFERENCES, explanation_of
from tests.parity.driving import client_of
from tests.parity.scenarios import SCENARIOS
from tests.server.harness import Site
from tests.standin import serving

pytestmark = [pytest.mark.parity, pytest.mark.timeout(600)]


def record(url):
    """Play every scenario. The reference looks for queued runs only now and then, so several play at once."""

    def play(scenario):
        with client_of(url) as client:
            return dict(scenario(client))

    with ThreadPoolExecutor(8) as pool:
        return dict(zip(SCENARIOS, pool.map(play, SCENARIOS.values()), strict=True))


@pytest.fixture(scope="module")
def found(server, tmp_path_factory):
    """Every mismatch, by scenario."""
    with reference.serving(os.environ["LANGGRAPH_PROGRAM"], tmp_path_factory.mktemp("reference")) as url:
        expected = record(url)
    folder = tmp_path_factory.mktemp("treadle")
    with migrated_database(server) as database, serving() as model, Site(database, model, folder) as site:
        actual = record(site.start(agent=str(reference.write_project(folder))).url)
    return {name: list(mismatches(name, expected[name], actual[name])) for name in SCENARIOS}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_replies_differ_only_as_the_docs_say(found, scenario):
    unexplained = [str(mismatch) for mismatch in found[scenario] if explanation_of(mismatch) is None]

    assert not unexplained, "\n".join(unexplained)


def test_every_allowance_is_needed(found):
    used = {explanation_of(mismatch) for each in found.values() for mismatch in each}

    assert [allowance for each in DIFFERENCES.values() for allowance in each if allowance not in used] == []
