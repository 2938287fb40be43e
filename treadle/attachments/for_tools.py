"""Giving a tool a file that its user has attached."""

from typing import Any

from langchain_core.tools import ToolException
from langgraph.prebuilt import ToolRuntime

from treadle import loops
from treadle.calls.runtime import database
from treadle.errors import NotFoundError
from treadle.store import attachments


async def aread_attachment(runtime: ToolRuntime[Any, Any], attachment_id: str) -> bytes:
    """Return one of the user's files, exactly as it was sent. The model is told each file's id, and can pass it on."""
    try:
        return await attachments.read(database(runtime), runtime.context.user_id, attachment_id, "data")
    except NotFoundError as error:
        raise ToolException(str(error)) from None


def read_attachment(runtime: ToolRuntime[Any, Any], attachment_id: str) -> bytes:
    """The same as `aread_attachment`, for a sync tool."""
    return loops.call(aread_attachment(runtime, attachment_id))
