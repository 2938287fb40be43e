"""`treadle chat`."""

from treadle.cli.options import AgentArgument, PermissionOption, ThreadOption, TimezoneOption, UserOption


def chat(
    agent: AgentArgument = None,
    thread: ThreadOption = None,
    user: UserOption = None,
    permissions: PermissionOption = None,
    timezone: TimezoneOption = None,
) -> None:
    """Talk with an agent.

    Type /help for the chat's commands. With piped input, each line is a message.
    """
    from treadle.cli.chat import loop
    from treadle.cli.chat.conversation import Conversation
    from treadle.cli.invocation import Invocation
    from treadle.cli.loading import open_agent

    invocation = Invocation(agent, user, permissions, timezone)
    with open_agent(agent) as opened:
        loop.run(Conversation(opened, invocation.thread(opened, thread)), invocation)
