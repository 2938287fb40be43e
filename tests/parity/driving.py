"""Calling a server through the SDK, in a way that gives its refusals as replies."""

import httpx
import httpx2
from langgraph_sdk import get_sync_client

GO = {"trail": ["in"]}
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


def client_of(url, user="ana"):
    # The reference drops a connection after a 500, and the next call on it would fail.
    headers = {"Authorization": f"Bearer {user}", "Connection": "close"}
    return get_sync_client(url=url, api_key=None, headers=headers)


def status_of(call, *arguments, **options):
    """Return a call's reply, or the status of its refusal."""
    try:
        return call(*arguments, **options)
    except (httpx.HTTPStatusError, httpx2.HTTPStatusError) as error:  # The second is Starlette's test client's.
        return {"refused": error.response.status_code}


class Thread:
    """A new thread of one graph."""

    def __init__(self, client, graph, **options):
        self.client, self.graph = client, graph
        self.created = client.threads.create(graph_id=graph, **options)
        self.id = self.created["thread_id"]

    def wait(self, input=None, **options):
        return status_of(self.client.runs.wait, self.id, self.graph, input=input, raise_error=False, **options)

    def stream(self, input=None, modes=("values", "updates"), **options):
        parts = self.client.runs.stream(self.id, self.graph, input=input, stream_mode=list(modes), **options)
        return status_of(events, parts)

    def state(self, **options):
        return status_of(self.client.threads.get_state, self.id, **options)

    def update(self, values, **options):
        return status_of(self.client.threads.update_state, self.id, values, **options)

    def history(self, **options):
        return self.client.threads.get_history(self.id, **{"limit": 50} | options)

    def get(self):
        return self.client.threads.get(self.id)

    def before(self, node):
        """The first checkpoint at which this node was next."""
        return next(state["checkpoint"] for state in reversed(self.history()) if node in state["next"])


def events(parts):
    return [{"event": part.event, "data": part.data} for part in parts]
