"""What Treadle assumes of `langgraph_sdk.Auth`, which has no public way to read what was registered on it."""

from typing import Any

from langgraph_sdk import Auth

from treadle import private
from treadle.contracts.checking import contract, expect


async def _allow(ctx: Any, value: Any) -> None:
    """Stand for a handler."""


async def _identify() -> str:
    return "ana"


@contract("langgraph-sdk", "an Auth's functions can be read, by their resource and action")
def the_functions_of_an_auth_are_found() -> None:
    auth = Auth()
    expect((private.get_authenticate_function(auth), private.get_auth_handlers(auth)), (None, {}))

    auth.authenticate(_identify)
    for register in (auth.on, auth.on.threads, auth.on.threads.create_run, auth.on.store.put, auth.on(actions="read")):
        register(_allow)
    keys = [("*", "*"), ("threads", "*"), ("threads", "create_run"), ("store", "put"), ("*", "read")]
    expect(private.get_authenticate_function(auth), _identify)
    expect(private.get_auth_handlers(auth), dict.fromkeys(keys, _allow))
