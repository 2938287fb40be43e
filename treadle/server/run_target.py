"""What a new run is run on: its assistant, whose settings go under the run's own, and the thread that it may create."""

import copy
from dataclasses import dataclass
from typing import Any

from treadle.errors import InvalidInputError, NotFoundError, ThreadNotFoundError
from treadle.runs.agents import ServedAgents
from treadle.runs.run import ThreadCreation
from treadle.server.authorizer import Action, Authorizer, check_filter
from treadle.server.bodies import AnyBody, with_changes
from treadle.state.values import clean, to_json
from treadle.store import assistants, threads
from treadle.store.assistants import Assistant

_RUN_ARGUMENTS = ("input", "command", "config", "context")


@dataclass(frozen=True)
class AssistantFinder:
    """Finds the assistants that one caller may use."""

    agents: ServedAgents
    authorizer: Authorizer
    user_id: str

    def is_default(self, assistant_id: str) -> bool:
        return assistant_id in self.agents.names

    async def find(self, assistant_id: str) -> Assistant | None:
        """Return a graph's default or the caller's own assistant. No handler is asked."""
        if self.is_default(assistant_id):
            return assistants.default_of(assistant_id, self.agents.get(assistant_id).agent.description)
        return await assistants.find(self.agents.database, self.user_id, clean(assistant_id))

    async def get(self, assistant_id: str, action: Action = "read", value: dict[str, Any] | None = None) -> Assistant:
        """Return an assistant, if the handler allows that action on it. The handler may change `value`."""
        if value is None:
            value = {"metadata": {}}
        value["assistant_id"] = assistant_id
        allowed = await self.authorizer.ask("assistants", action, value)
        assistant = await self.find(assistant_id)
        if assistant is None or not allowed.matches(assistant.metadata):
            graphs = ", ".join(self.agents.names)
            raise NotFoundError(f"Assistant {assistant_id[:100]!r} was not found. This server's graphs are: {graphs}.")
        return assistant

    async def for_run(self, assistant_id: str | None, thread_id: str | None) -> Assistant:
        """Return the assistant that a run names. If it names none, that is its thread's, or else the first graph's.

        A default is not read through the handlers, since the usual filter by owner would leave no graph to run.
        """
        if assistant_id is None:
            assistant_id = await self._last_used_on(thread_id)
        if self.is_default(assistant_id):
            return assistants.default_of(assistant_id)
        return await self.get(assistant_id)

    async def _last_used_on(self, thread_id: str | None) -> str:
        thread = await _find_thread(self.agents, self.user_id, thread_id)
        if thread is None:
            return self.agents.default.name
        graph = self.agents.get(thread.agent).name
        if thread.assistant_id:
            assistant = await self.find(thread.assistant_id)
            if assistant and assistant.graph_id == graph:
                return assistant.assistant_id
        return graph


def with_settings_of(assistant: Assistant, run: AnyBody) -> AnyBody:
    """Return the run with its assistant's config and context under its own.

    They are then checked and stored as the run's, so they are trusted no more, and a later version does not reach it.
    """
    if not (assistant.config or assistant.context):
        return run
    sent = run.model_dump(exclude_unset=True)
    own_config = sent.get("config", {})
    own_configurable = own_config.get("configurable", {})
    own_context = sent.get("context", {})
    # A graph sees `context` and `configurable` in both places, so what the run says in one wins in the other too.
    configurable = _without(assistant.config.get("configurable", {}), [*own_context, "checkpoint_id"])
    context = _without(assistant.context, list(own_configurable))

    config = assistant.config | own_config
    config["configurable"] = configurable | own_configurable
    config["metadata"] = assistant.config.get("metadata", {}) | own_config.get("metadata", {})
    return with_changes(run, {"config": config, "context": context | own_context})


def _without(values: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


async def authorize_run(
    finder: AssistantFinder, run: AnyBody, assistant: Assistant, thread_id: str, creation: ThreadCreation
) -> tuple[AnyBody, dict[str, Any]]:
    """Ask the handlers about a run. Return it as they left it, and the metadata for a thread that it creates."""
    if not finder.authorizer.has_handlers:
        return run, {}
    sent = run.model_dump(exclude_unset=True)
    arguments: dict[str, Any] = {name: sent.get(name) for name in _RUN_ARGUMENTS}
    arguments["config"] = {"configurable": {}, "metadata": {}} | (arguments["config"] or {})
    arguments["context"] = arguments["context"] or {}
    # Whichever assistant a client makes, a handler can tell the graph.
    arguments["config"]["configurable"] |= {"graph_id": assistant.graph_id, "assistant_id": assistant.assistant_id}
    sent_settings = copy.deepcopy(_settings_in(arguments))
    value = run.model_dump(include={"metadata", "multitask_strategy", "if_not_exists", "after_seconds"})
    value |= {"thread_id": thread_id, "assistant_id": assistant.assistant_id, "run_id": None, "status": "pending"}
    value |= {"prevent_insert_if_inflight": value["multitask_strategy"] == "reject", "kwargs": arguments}
    sent_metadata = copy.deepcopy(value["metadata"])

    allowed = await finder.authorizer.ask("threads", "create_run", value)
    changes = {name: value["kwargs"].get(name) for name in _RUN_ARGUMENTS}
    run = with_changes(run, changes | {name: value.get(name) for name in ("metadata", "multitask_strategy")})
    run = _with_one_value_for_each_setting(run, *sent_settings)

    thread = await _find_thread(finder.agents, finder.user_id, thread_id)
    if thread is not None:
        check_filter(thread, allowed)
        return run, {}
    if creation == "never":
        raise ThreadNotFoundError(thread_id)
    # The new thread gets what the handlers add, or else their own filters would hide it.
    metadata = to_json(value.get("metadata") or {})
    added = {key: each for key, each in metadata.items() if sent_metadata.get(key) != each or key in allowed.equals}
    new_thread: dict[str, Any] = {"thread_id": thread_id, "metadata": added, "if_exists": "do_nothing"}
    if creation == "kept":
        await finder.authorizer.ask("threads", "create", new_thread)
    return run, to_json(dict(new_thread["metadata"]))


def _settings_in(arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a run's `configurable` and its `context`."""
    return arguments["config"].get("configurable", {}), arguments["context"]


def _with_one_value_for_each_setting(
    run: AnyBody, sent_configurable: dict[str, Any], sent_context: dict[str, Any]
) -> AnyBody:
    """Keep a client from undoing in `context` what a handler has set or checked in `configurable`, or the reverse.

    A graph sees each of the two in the other's place as well.
    """
    arguments = run.model_dump(include={"config", "context"})
    configurable, context = _settings_in(arguments)
    for key in configurable.keys() & context.keys() - {"graph_id", "assistant_id"}:
        if key not in sent_configurable or sent_configurable[key] != configurable[key]:
            context[key] = configurable[key]
        elif key not in sent_context or sent_context[key] != context[key]:
            configurable[key] = context[key]
        elif configurable[key] != context[key]:
            raise InvalidInputError(
                f"context and config.configurable have different values of {key[:100]!r}. Send one."
            )
    return with_changes(run, arguments)


async def _find_thread(agents: ServedAgents, user_id: str, thread_id: str | None) -> threads.ThreadDetails | None:
    if thread_id is None:
        return None
    try:
        return await threads.get_details(agents.database, thread_id, user_id, agent=agents.names)
    except ThreadNotFoundError:
        return None
