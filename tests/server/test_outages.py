"""A real server, with a turn in flight, while its database is read-only, full or frozen."""

import psycopg
import pytest

from tests.helpers import eventually
from tests.server.harness import Site, texts, user
from tests.server.test_faults import assert_gapless, begin, whole
from tests.store.proxy import Proxy
from treadle.store.local import LocalPostgres

pytestmark = [pytest.mark.heavy, pytest.mark.slow]

FILL_DISK = """
CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
DO $$ DECLARE name text; BEGIN
    FOREACH name IN ARRAY '{threads, checkpoints, checkpoint_writes, run_events, ledger}'::text[] LOOP
        EXECUTE 'CREATE TRIGGER no_space BEFORE INSERT OR UPDATE ON treadle.' || name || ' EXECUTE FUNCTION no_space()';
        COMMIT;
    END LOOP;
END $$
"""


def ride_out(site, gate, fail, mend, reason):
    """Requests get 503, and the turn goes on in its first attempt."""
    client = site.client(site.start(lease_seconds=2), site.key("ana"))
    http = client.http.client
    thread, _, events, stream = begin(client, gate)

    fail()
    gate.touch()
    eventually(lambda: reason in http.get("/ready").json().get("failing", {}).get("database", ""))
    assert http.post("/threads", json={}).status_code == 503
    assert "treadle_database_outage 1.0" in http.get("/metrics").text
    assert http.get("/ready").status_code == 503
    mend()
    events += stream

    assert_gapless(events)
    assert [event.data["attempt"] for event in events if event.event == "metadata"] == [1]
    assert (texts(events[-2].data), site.effects()) == (whole(gate), ["email before", "email after"])
    eventually(lambda: http.get("/ready").status_code == 200)
    assert texts(client.runs.wait(thread, "agent", input=user("Next")))[-1] == "done"


def test_a_standby_that_is_promoted_later(standin, with_data, tmp_path, gate):
    postgres = with_data(LocalPostgres(tmp_path / "other"))

    def demote():
        postgres.stop()
        (postgres.status().data / "standby.signal").touch()
        postgres.start()

    def promote():
        with psycopg.connect(site.database, autocommit=True) as connection:
            connection.execute("SELECT pg_promote()")

    with Site(postgres.start(), standin, tmp_path) as site:
        site.callback(postgres.stop)
        ride_out(site, gate, demote, promote, "read-only")


def test_a_full_disk(site, gate, sql):
    def fill():
        for statement in FILL_DISK.split(";\n", 1):
            sql(statement)

    def free():
        sql("CREATE OR REPLACE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")

    ride_out(site, gate, fill, free, "full")


def test_a_proxy_that_stops_forwarding(database, standin, tmp_path, gate):
    with Proxy(database) as proxy, Site(proxy.url, standin, tmp_path) as site:
        ride_out(site, gate, proxy.freeze, proxy.thaw, "not answering")
