import pytest

from treadle import loops
from treadle.runs.metrics import Metrics
from treadle.runs.service import RunService
from treadle.settings import ServiceSettings


@pytest.fixture
def serve(make_agent):
    """`serve(agent, **settings)` gives a run service in this process. It is started unless `start` is false."""
    services = []

    def make(agent, *, start=True, worker=True, **settings):
        settings = ServiceSettings(**{"drain_seconds": 0.1} | settings)
        service = RunService(agent, settings, Metrics(), worker=worker)
        services.append(service)
        if start:
            loops.call(service.start(loops.tool_loop()))
        return service

    yield make
    for service in services:
        loops.call(service.stop())
