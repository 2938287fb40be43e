"""A factory may have any signature that the Agent Server takes."""

import contextlib
import threading
from dataclasses import dataclass

import pytest
from langchain_core.runnables import RunnableConfig
from langgraph_sdk.runtime import ServerRuntime

from tests.helpers import config
from tests.plain.graphs import side_by_side


@dataclass
class Settings:
    factor: int = 1


def adding(value):
    return side_by_side(add=lambda state: {"numbers": [value]})


async def with_config(config):
    return adding(config["configurable"]["langgraph_auth_user_id"]).compile()


def with_runtime(server: "ServerRuntime"):
    return adding(server.ensure_user().identity)


def with_both(runtime: ServerRuntime[Settings], config: RunnableConfig):
    run = runtime.execution_runtime
    return adding(run and (config["configurable"]["graph_id"] * run.context.factor))


@pytest.mark.parametrize(
    ("factory", "expected"),
    [(lambda: adding(1), 1), (with_config, "ana"), (with_runtime, "ana"), (with_both, "agentagent")],
)
def test_each_signature_runs_and_its_state_can_be_read(hosting, factory, expected):
    agent = hosting(factory)
    thread = agent.thread(user="ana", context={"factor": 2})

    assert thread.run({"numbers": [0]}).output == thread.values() == {"numbers": [0, expected]}
    assert agent.graph.get_state(config(thread.id)).values == {"numbers": [0, expected]}
    assert next(agent.graph.get_state_history(config(thread.id))).values == {"numbers": [0, expected]}


@pytest.mark.parametrize("is_async", [False, True])
def test_a_context_manager_stays_open_for_the_run(hosting, is_async):
    open_in = []

    @contextlib.contextmanager
    def sync_factory():
        open_in.append(threading.get_ident())
        yield side_by_side(look=lambda state: {"numbers": [len(open_in)]})
        assert open_in.pop() == threading.get_ident()

    @contextlib.asynccontextmanager
    async def async_factory():
        with sync_factory() as graph:
            yield graph

    thread = hosting(async_factory if is_async else sync_factory).thread(user="ana")

    assert thread.run({}).output == {"numbers": [1]}
    assert open_in == []
