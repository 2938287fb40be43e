"""A thread as a case, for the operator, from whom nothing is withheld."""

from typing import Any

from treadle import loops
from treadle.agent import Agent
from treadle.calls.policy import policy_of
from treadle.cases.case import Case
from treadle.cases.transcribing import Transcriber
from treadle.cases.writing import to_yaml
from treadle.errors import ThreadNotFoundError
from treadle.rehearsal import known_tools
from treadle.staff import transcript
from treadle.state.context import Context
from treadle.state.messages import messages_in
from treadle.store import preferences, updates


def case_of(agent: Agent, thread_id: str, *, context: Context) -> str:
    """Return the YAML of a case that is made from this user's thread.

    A thread does not keep its caller's time zone and permissions, so they are those of `context`. The permissions that
    its calls needed are added.
    """
    return to_yaml(loops.call(_read(agent, thread_id, context)))


async def _read(agent: Agent, thread_id: str, owner: Context) -> Case:
    database = agent.host.database
    user_id = owner.user_id
    is_plain = agent.hosted.is_plain
    config = agent.hosted.check_config({"configurable": {"thread_id": thread_id}})
    snapshot = await agent.host.find_state(agent.hosted, owner, config)
    if snapshot is None:
        raise ThreadNotFoundError(thread_id)
    stored_updates = await updates.of_thread(database, thread_id, user_id)
    messages = transcript.for_staff(messages_in(snapshot.values), stored_updates, (), is_plain=is_plain)
    transcriber = Transcriber(database, user_id, thread_id, is_plain, (), has_nested_calls=True)
    case = Case(user_id=user_id, timezone=owner.timezone, turns=await transcriber.read_turns(messages))
    case.calls = await transcriber.read_other_effects()
    case.permissions = sorted({*owner.permissions, *_permissions_used(agent, case)})
    case.preferences = _before_the_thread(await preferences.read(agent.host.store(owner)), case)
    return case


def _permissions_used(agent: Agent, case: Case) -> set[str]:
    tools = known_tools.of_agent(agent)
    names = {call.tool for call in case.all_calls() if call.result is not None or call.approval}
    return set(filter(None, (policy_of(tools.get(name)).permission for name in names)))


def _before_the_thread(saved: dict[str, Any], case: Case) -> dict[str, Any]:
    """Leave out the preferences that this thread set, or the agent would have no reason to set them again."""
    set_here = {str(call.args.get("key")).casefold() for call in case.all_calls() if call.tool == "set_preference"}
    return {name: value for name, value in saved.items() if name.casefold() not in set_here}
