"""Who may use which part of the desk."""

from treadle.calls.policy import policy_of
from treadle.runs.agents import ServedAgents
from treadle.state.context import Context

SETTLE = "effects:settle"


async def may_approve(caller: Context, agents: ServedAgents) -> bool:
    """Return whether the caller holds a permission that a served tool names as its approver, or a request has named."""
    named = {getattr(policy_of(tool), "approver", None) for served in agents for tool in served.agent.toolbox}
    return any(permission in named for permission in caller.permissions)
