"""One server in the test's own process, with two hand-built graphs and an `Auth` whose handler a test chooses."""

import contextlib
import operator
import threading
from dataclasses import dataclass
from typing import Annotated, TypedDict
from uuid import uuid4

import psycopg
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph_sdk import Auth
from langgraph_sdk.client import SyncLangGraphClient
from psycopg.rows import dict_row
from starlette.testclient import TestClient

from tests.databases import migrated_database
from treadle import Agent, create_app
from treadle.settings import ServiceSettings

released = threading.Event()


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    seen: dict
    wait: bool


@dataclass
class Style:
    tone: str = "plain"
    length: int = 1


def look(state: State, config, runtime: Runtime[Style]):
    if state.get("wait"):
        assert released.wait(30)
    configurable = config["configurable"]
    runtime.store.put(("visits",), "last", {})
    seen = {
        "style": [runtime.context.tone, runtime.context.length],
        "model": configurable.get("model"),
        "user": configurable["langgraph_auth_user_id"],
        "team": configurable["langgraph_auth_user"].get("team"),
    }
    return {"log": ["looked"], "seen": seen, "wait": False}


def build_graphs():
    inner = StateGraph(State, context_schema=Style).add_node("look", look).add_edge(START, "look").compile()
    outer = StateGraph(State, context_schema=Style).add_node("inner", inner).add_edge(START, "inner").compile()
    return {"writer": inner, "nested": outer}


class Server:
    def __init__(self, database, graphs=None, **options):
        self.database = database
        self.handler = None
        auth = Auth()

        @auth.authenticate
        async def authenticate(authorization):
            return {"identity": authorization, "team": "red", "token": "a-secret-token", "client": object()}

        @auth.on
        async def handle(ctx, value):
            return self.handler and self.handler(ctx, value)

        self.agents = [
            Agent.from_graph(graph, name=name, database=database) for name, graph in (graphs or build_graphs()).items()
        ]
        settings = ServiceSettings(_env_file=None, drain_seconds=0.1, event_seconds=options.pop("event_seconds", 60))
        self.app = create_app(self.agents, auth=auth, settings=settings, **options)

    def connect(self):
        """The stock SDK, as a new user. `raw` sends what the SDK cannot."""
        name = f"user-{uuid4().hex[:8]}"
        raw = TestClient(self.app, headers={"authorization": name})
        raw.portal = self.portal
        client = SyncLangGraphClient(raw)
        client.user, client.raw = name, raw
        return client

    def sql(self, query, *params):
        with psycopg.connect(self.database, autocommit=True, row_factory=dict_row) as connection:
            cursor = connection.execute(query, params or None)
            return cursor.fetchall() if cursor.description else []


@contextlib.contextmanager
def hosting(postgres, **options):
    with migrated_database(postgres) as database:
        server = Server(database, **options)
        with TestClient(server.app) as running:
            server.portal = running.portal
            yield server
        for agent in server.agents:
            agent.close()
