"""One user's runs beside another's."""

from tests.helpers import eventually
from tests.runs.driving import HELD_TURN, Gate, closed, submit, transcript
from treadle import Context, loops
from treadle.runs.slots import Slots


def test_a_flooding_user_leaves_a_slot_for_another(make_agent, serve):
    gate = Gate()
    agent = make_agent(gate.tool)
    service = serve(agent, concurrency=5)
    flood = [submit(service, HELD_TURN, thread=f"t{number}") for number in range(7)]
    flood.append(submit(service, "Later", thread="t6"))
    eventually(lambda: gate.entered == 4)

    assert closed(service, submit(service, "Hi", caller=Context("bo"))).status == "success"
    assert gate.entered == 4
    gate.open()
    assert {closed(service, run).status for run in flood} == {"success"}
    assert transcript(agent, "t6") == [HELD_TURN, "", "released", "finished", "Later", "done"]


def test_another_users_run_starts_before_the_rest_of_a_flood(make_agent, serve):
    service = serve(make_agent(Gate().tool), start=False)
    flood = [submit(service, HELD_TURN, thread=f"t{number}") for number in range(20)]
    other = submit(service, "Hi", caller=Context("bo"))

    connector = service._queue._connector
    taken = [loops.call(connector._fetch_job(None))["id"] for _ in range(21)]

    assert taken == [run.job_id for run in [*flood[:10], other, *flood[10:]]]


def test_several_flooding_users_leave_room_too():
    slots = Slots(500)
    for user in "abcde":
        while user not in slots.users_at_limit():
            slots.take(slots.free, user)
        if user == "a":
            assert slots.free == 50

    assert slots.free > 10
