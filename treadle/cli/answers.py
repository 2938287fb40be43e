"""Answers to a pending call, from what a person typed."""

import json
from typing import Any

from treadle.errors import InvalidAnswerError
from treadle.state.turn import Edit, Pending, Reject


def is_question(call: Pending | None) -> bool:
    """Whether it is a tool's own `interrupt()`, which gets its answer as it stands."""
    return call is not None and call.name == "interrupt" and not call.call_id and "action_requests" not in call.args


def rejection(call: Pending | None, reason: str) -> Any:
    return False if is_question(call) else Reject(reason)


def edit(call: Pending | None, text: str) -> Any:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidAnswerError(f"The edit is not valid JSON ({error}). The call is still pending.") from None
    if is_question(call):
        return value
    if not isinstance(value, dict):
        raise InvalidAnswerError("The edit must be a JSON object of all the arguments. The call is still pending.")
    return Edit(value)
