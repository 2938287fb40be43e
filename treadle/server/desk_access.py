"""Who may use which part of the desk."""

from treadle.calls.policy import policy_of
from treadle.runs.agents import ServedAgents
from treadle.state.context import Context
from treadle.store import reviews

SETTLE = "effects:settle"
UNDO = "effects:undo"


async def may_approve(caller: Context, agents: ServedAgents) -> bool:
    """Return whether the caller holds a permission that a served tool names as its approver, or a request has named."""
    if not caller.permissions:
        return False
    named = [policy_of(tool).approver for served in agents for tool in served.agent.toolbox]
    if any(permission in named for permission in caller.permissions):
        return True
    return not (await reviews.permissions_in_use(agents.database)).isdisjoint(caller.permissions)
