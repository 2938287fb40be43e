"""Checking a person's edit of a pending call, with the tool's schema and its preview."""

import json
import logging
import secrets
from dataclasses import replace
from typing import Any

from langchain_core.tools import ToolException

from treadle.calls import arguments as validating
from treadle.calls.arguments import Arguments
from treadle.calls.previews import PolicyRunner
from treadle.calls.signature import Signature
from treadle.errors import InvalidInputError, PermissionDeniedError
from treadle.host.decisions import edit_refused
from treadle.state.values import check_json, to_json
from treadle.store.approvals import Approval, EditedArguments

log = logging.getLogger("treadle.tools")


async def check(
    approval: Approval, sent: dict[str, Any], signature: Signature, injected: dict[str, Any], runner: PolicyRunner
) -> EditedArguments:
    """Return an edit with its validated arguments and its preview, or raise InvalidAnswerError."""
    if not signature.policy.permits(runner.caller):
        raise edit_refused(f"You do not have the permission to use {approval.tool}.")
    try:
        edit, arguments = validate(approval, sent, signature, injected)
        return replace(edit, preview=await runner.preview(arguments))
    except (ToolException, InvalidInputError, PermissionDeniedError) as error:
        raise edit_refused(error) from None
    except Exception:
        # The exception's own text may hold a password, so only the log gets it.
        reference = secrets.token_hex(4)
        log.exception("Checking an edit of %s raised an exception (reference %s)", approval.tool, reference)
        raise edit_refused(f"Checking it hit an internal error (reference {reference}).") from None


def validate(
    approval: Approval, sent: dict[str, Any], signature: Signature, injected: dict[str, Any]
) -> tuple[EditedArguments, Arguments]:
    """Put an edit through the tool's schema."""
    given = _as_given(approval, signature.without_injected(sent))
    arguments = validating.validate(signature, given, injected)
    signature.refuse_unnamed(given)
    # A default within a value that was left alone must not be made anew.
    steady = arguments.steady()
    unsteady = [name for name in given if name in approval.args and steady.get(name) != arguments.shown.get(name)]
    unchanged = {name: approval.args[name] for name in unsteady if sent[name] == approval.args[name]}
    arguments = validating.restore(arguments, arguments.shown | unchanged)
    return EditedArguments(sent, given, arguments.shown), arguments


def _as_given(approval: Approval, sent: dict[str, Any]) -> dict[str, Any]:
    """Return an edit as input for the schema. An edit begins from what was shown, which is the schema's output."""
    given = {}
    for name, value in sent.items():
        shown = approval.args.get(name)
        if isinstance(value, str) and isinstance(shown, list | dict):
            # Agent Chat UI sends an edited list or object as its JSON text.
            value = _parse_json(value)
        is_unchanged = name in approval.args and type(value) is type(shown) and value == shown
        if is_unchanged and name in approval.given:
            given[name] = approval.given[name]  # A validator that converts it must not do so twice.
        elif is_unchanged and value is None:
            continue  # A default of None need not be valid as input.
        else:
            given[name] = value
    return given


def _parse_json(text: str) -> Any:
    """Return JSON text as a value that is safe to store. Other text stays as it is, for the schema to refuse."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    check_json(value)
    return to_json(value)
