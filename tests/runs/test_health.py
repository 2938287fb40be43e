"""Background tasks are restarted, and failing parts are named."""

import asyncio

import pytest

from treadle.runs import health as health_module
from treadle.runs.health import Health
from treadle.runs.metrics import Metrics


@pytest.mark.parametrize("error", [None, ValueError("db.internal"), asyncio.CancelledError()])
async def test_a_task_that_stops_is_named_until_it_runs_again(error, monkeypatch, caplog):
    monkeypatch.setattr(health_module, "_RESTART_DELAY_SECONDS", 0.01)
    monkeypatch.setattr(health_module, "_STEADY_SECONDS", 0.01)
    metrics = Metrics()
    health = Health(metrics)
    starts = []

    async def task():
        starts.append(True)
        if len(starts) > 1:
            await asyncio.Event().wait()
        if error:
            raise error

    supervisor = health.supervise("sweeper", task)
    async with asyncio.timeout(30):
        while len(starts) < 2 or await health.failing_parts():
            await asyncio.sleep(0.01)
    supervisor.cancel()
    await asyncio.wait([supervisor])

    assert supervisor.cancelled()
    assert "'sweeper'" in caplog.text
    assert metrics.registry.get_sample_value("treadle_task_restarts_total", {"task": "sweeper"}) == 1


async def test_reports_and_checks_are_listed_without_the_text_of_an_error(monkeypatch):
    monkeypatch.setattr(health_module, "_CHECK_SECONDS", 0.01)
    health = Health(Metrics())
    health.add_check("well", lambda: None)
    health.add_check("slow", asyncio.Event().wait)
    health.add_check("broken", lambda: int("db.internal"))
    health.report_failing("loop", "It is blocked.")
    health.report_failing("mended", "It is blocked.")
    health.report_well("mended")

    assert await health.failing_parts() == {
        "slow": "It is not answering.",
        "broken": "Its check raised ValueError.",
        "loop": "It is blocked.",
    }
