"""The built-in tools. Mix them with your own: `Agent(tools=[*builtin_tools(), track])`."""

from langchain_core.tools import BaseTool

from treadle.tools.calculate import calculate
from treadle.tools.clock import get_current_time
from treadle.tools.conversation import count_messages, get_current_user, set_language
from treadle.tools.knowledge import search_knowledge
from treadle.tools.mail import MailSettings, send_email
from treadle.tools.mcp import amcp_tools, mcp_tools
from treadle.tools.memory import forget, recall, remember
from treadle.tools.preferences import forget_preference, get_preference, set_preference
from treadle.tools.reminders import cancel_reminder, list_reminders, set_reminder
from treadle.tools.weather import WeatherSettings, get_weather
from treadle.tools.web import SearchSettings, search_web

__all__ = [
    "amcp_tools",
    "builtin_tools",
    "calculate",
    "cancel_reminder",
    "count_messages",
    "forget",
    "forget_preference",
    "get_current_time",
    "get_current_user",
    "get_preference",
    "get_weather",
    "list_reminders",
    "mcp_tools",
    "recall",
    "remember",
    "search_knowledge",
    "search_web",
    "send_email",
    "set_language",
    "set_preference",
    "set_reminder",
]


def builtin_tools() -> list[BaseTool]:
    """Return the tools that an agent has by default. A tool that needs settings is included once they are set."""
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
        set_reminder,
        list_reminders,
        cancel_reminder,
    ]
    off = tools_off()
    return [tool for tool in tools if tool.name not in off]


def tools_off() -> dict[str, str]:
    """Return what the operator must do for each built-in tool that is not set up. An invalid setting raises."""
    services = {"get_weather": WeatherSettings(), "search_web": SearchSettings(), "send_email": MailSettings()}
    remedies = {}
    for name, settings in services.items():
        remedy = settings.missing()
        if remedy:
            remedies[name] = remedy
    return remedies
