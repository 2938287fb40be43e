"""The built-in tools. Mix them with your own: `Agent(tools=[*builtin_tools(), track])`."""

from langchain_core.tools import BaseTool

from treadle.tools.calculate import calculate
from treadle.tools.clock import get_current_time
from treadle.tools.conversation import count_messages, get_current_user, set_language
from treadle.tools.knowledge import search_knowledge
from treadle.tools.mail.tool import send_email
from treadle.tools.mcp import amcp_tools, mcp_tools
from treadle.tools.memory import forget, recall, remember
from treadle.tools.preferences import forget_preference, get_preference, set_preference
from treadle.tools.services import tools_off
from treadle.tools.weather.tool import get_weather
from treadle.tools.web.tool import search_web

__all__ = [
    "amcp_tools",
    "builtin_tools",
    "calculate",
    "count_messages",
    "forget",
    "forget_preference",
    "get_current_time",
    "get_current_user",
    "get_preference",
    "get_weather",
    "mcp_tools",
    "recall",
    "remember",
    "search_knowledge",
    "search_web",
    "send_email",
    "set_language",
    "set_preference",
]


def builtin_tools() -> list[BaseTool]:
    """The tools of an agent that is given none. One that needs settings is among them once it has them."""
    tools = [
        get_current_time,
        calculate,
        get_weather,
        search_web,
        search_knowledge,
        send_email,
        remember,
        recall,
        forget,
        set_preference,
        get_preference,
        forget_preference,
        set_language,
        count_messages,
        get_current_user,
    ]
    off = tools_off()
    return [each for each in tools if each.name not in off]
