"""Caches for the libraries' introspection, which each agent, tool and app would otherwise repeat.

A real process builds these once, and the tests build them thousands of times. Each function here gives the same result
for the same arguments, so a cache changes nothing that a test can see. The names are private to their libraries, so
`make test-versions` runs without the caches. So does any process that starts cold.
"""

import dis
import functools
import inspect
import os
from types import FunctionType, SimpleNamespace


def install():
    """Cache them for the rest of this process's life."""
    if os.environ.get("VERSIONS_UNDER_TEST"):
        return
    _cache_tool_schemas()
    _cache_bytecode()
    _cache_fields_of_settings()
    _cache_routes()


class _Same:
    """A part of a key that matches only this very object. Equal ones may differ, as 1 and True do."""

    def __init__(self, value):
        self.value = value

    def __hash__(self):
        return id(self.value)

    def __eq__(self, other):
        return isinstance(other, _Same) and self.value is other.value


def _cache(owner, name, key_of):
    """Replace a function with one that remembers its results. `key_of` gives None for a call that it cannot name."""
    stock = getattr(owner, name)
    known = {}

    @functools.wraps(stock)
    def cached(*args, **options):
        key = key_of(*args, **options)
        if key is None:
            return stock(*args, **options)
        if key not in known:
            known[key] = stock(*args, **options)
        return known[key]

    setattr(owner, name, cached)


def _cache_tool_schemas():
    """A fixture makes a new function of the same code for each test, and LangChain two models of each function."""
    from langchain_core.tools import structured

    def key_of(name, function, **options):
        if type(function) is not FunctionType or vars(function):
            return None
        parameters = inspect.signature(function).parameters.values()
        objects = tuple((_Same(each.annotation), _Same(each.default)) for each in parameters)
        return name, function.__code__, function.__module__, function.__doc__, objects, repr(options)

    _cache(structured, "create_schema_from_function", key_of)


def _cache_bytecode():
    """LangGraph looks for subgraphs in the bytecode of each node, whenever it compiles a graph."""
    from langgraph.pregel import _utils

    _utils.dis = SimpleNamespace(get_instructions=functools.cache(lambda code: list(dis.get_instructions(code))))


def _cache_fields_of_settings():
    """Only what follows from a field's type is cached. The environment and `.env` are read every time."""
    from pydantic_settings import EnvSettingsSource

    def key_of(source, field, *more):
        return source.settings_cls, source.env_prefix, _Same(field), *map(_Same, more)

    _cache(EnvSettingsSource, "_extract_field_info", key_of)
    _cache(EnvSettingsSource, "_field_is_complex", key_of)


def _cache_routes():
    """Each app makes validators for the parameters and responses of all the routes, and of their dependencies."""
    from fastapi import routing
    from fastapi.dependencies import utils

    def key_of_function(function):
        if isinstance(function, FunctionType) and str(function.__module__).startswith("treadle."):
            return function
        return None

    def key_of_parameter(*, param_name, annotation, value, path_param_names):
        return param_name, _Same(annotation), _Same(value), frozenset(path_param_names)

    def key_of_response(*, name, type_, mode):
        return name, _Same(type_), mode

    _cache(utils, "get_typed_signature", key_of_function)
    _cache(utils, "analyze_param", key_of_parameter)
    _cache(routing, "create_model_field", key_of_response)
