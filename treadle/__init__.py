"""Run a LangGraph tool-calling agent for real users, on PostgreSQL alone."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from langgraph.prebuilt import ToolRuntime

    from treadle.agent import Agent
    from treadle.attachments.for_tools import aread_attachment, read_attachment
    from treadle.calls.decorator import tool
    from treadle.calls.handoff import arequest_handoff, request_handoff
    from treadle.calls.runtime import idempotency_key, transaction
    from treadle.documents import Documents
    from treadle.errors import TreadleError
    from treadle.memories import Memories
    from treadle.models.providers import chat_model
    from treadle.server import create_app
    from treadle.settings import Limits
    from treadle.state.context import Context
    from treadle.state.effects import Effect, Later
    from treadle.state.schema import AgentState
    from treadle.state.turn import Edit, Reject, Turn
    from treadle.thread import Thread

__all__ = [
    "Agent",
    "AgentState",
    "Context",
    "Documents",
    "Edit",
    "Effect",
    "Later",
    "Limits",
    "Memories",
    "Reject",
    "Thread",
    "ToolRuntime",
    "TreadleError",
    "Turn",
    "aread_attachment",
    "arequest_handoff",
    "chat_model",
    "create_app",
    "idempotency_key",
    "read_attachment",
    "request_handoff",
    "tool",
    "transaction",
]

# Loaded on first use: importing LangChain takes a second, which `treadle --help` should not pay.
_MODULE_BY_NAME = {
    "Agent": "treadle.agent",
    "AgentState": "treadle.state.schema",
    "Context": "treadle.state.context",
    "Documents": "treadle.documents",
    "Edit": "treadle.state.turn",
    "Effect": "treadle.state.effects",
    "Later": "treadle.state.effects",
    "Limits": "treadle.settings",
    "Memories": "treadle.memories",
    "Reject": "treadle.state.turn",
    "Thread": "treadle.thread",
    "ToolRuntime": "langgraph.prebuilt",
    "TreadleError": "treadle.errors",
    "Turn": "treadle.state.turn",
    "aread_attachment": "treadle.attachments.for_tools",
    "arequest_handoff": "treadle.calls.handoff",
    "chat_model": "treadle.models.providers",
    "create_app": "treadle.server",
    "idempotency_key": "treadle.calls.runtime",
    "read_attachment": "treadle.attachments.for_tools",
    "request_handoff": "treadle.calls.handoff",
    "tool": "treadle.calls.decorator",
    "transaction": "treadle.calls.runtime",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'treadle' has no attribute {name!r}")
        return getattr(import_module(_MODULE_BY_NAME[name]), name)
