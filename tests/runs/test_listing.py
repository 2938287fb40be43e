"""A long list of runs is read in parts, while its runs come and go."""

import json
from types import SimpleNamespace

from tests.helpers import ANA
from tests.runs.driving import submit
from treadle import loops
from treadle.server.routes.runs import list_runs


def test_a_run_that_is_removed_while_the_list_is_sent_takes_no_other_with_it(make_agent, serve, sql):
    service = serve(make_agent(), worker=False)
    run_ids = [str(submit(service, "Hi", metadata={"large": "x" * 60_000}).id) for _ in range(23)]

    async def read_body(response):
        return b"".join([chunk async for chunk in response.body_iterator])

    response = loops.call(list_runs(SimpleNamespace(id="t"), ANA, service, limit=100))
    sql(f"DELETE FROM treadle.runs WHERE id = '{run_ids[-1]}' RETURNING id")

    assert [run["run_id"] for run in json.loads(loops.call(read_body(response)))] == run_ids[::-1]
