"""The public Python names, one line each, and whether a released line still holds."""

import ast
import dataclasses
import importlib
import inspect
import pkgutil
import typing
from inspect import Parameter, Signature

import treadle
from treadle.errors import ThreadNotFoundError

# Their public names are those in `__all__`, or else those that they define.
MODULES = [
    "treadle",
    "treadle.errors",
    "treadle.events",
    "treadle.rehearsal",
    "treadle.settings",
    "treadle.testing",
    "treadle.tools",
]
SINGLE_NAMES = [
    "treadle.events.Event",
    "treadle.server.create_app",
    "treadle.store.database.Database",
    *(f"treadle.knowledge.documents.{name}" for name in ["Document", "add", "of_owner", "remove", "search"]),
    *(f"treadle.knowledge.memories.{name}" for name in ["Memory", "add", "change", "of_user", "remove", "search"]),
]
# Classes that programs are handed and never import. Each is named by the way to it, so that it is free to move.
HANDED_OUT = {
    "Turn.pending": lambda: item_type(annotation("treadle.Turn", "pending")),
    "Turn.usage": lambda: annotation("treadle.Turn", "usage"),
    "Agent.threads": lambda: item_type(annotation("treadle.Agent.threads", "return")),
    "documents.search": lambda: item_type(annotation("treadle.knowledge.documents.search", "return")),
}
# The other members of these classes are for Treadle's own use.
ONLY_MEMBERS = {
    "treadle.store.database.Database": ["close"],
    "<Turn.usage>": ["cached_tokens", "input_tokens", "output_tokens", "total_tokens"],
}
# Other modules of Treadle's use these, which is why they have no underscore.
INTERNAL = {
    *(f"treadle.Agent.{name}" for name in ["host", "hosted", "toolbox"]),
    *(f"treadle.settings.{name}" for name in ["Options", "ThreadTtl", "read_options"]),
}


def annotation(name, key):
    return typing.get_type_hints(pkgutil.resolve_name(name))[key]


def item_type(container):
    return typing.get_args(container)[0]


def is_treadles(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "treadle"


def exported(module_name):
    module = pkgutil.resolve_name(module_name)
    if hasattr(module, "__all__"):
        return sorted(module.__all__)
    defined = [name for name, value in vars(module).items() if getattr(value, "__module__", None) == module_name]
    return sorted(name for name in defined if not name.startswith("_"))


def members(cls):
    """The public fields, properties and methods that Treadle gives a class."""
    names = set()
    for base in filter(is_treadles, cls.__mro__):
        names.update(vars(base), inspect.get_annotations(base))
    return sorted(name for name in names if not name.startswith("_") and name != "model_config")


def signature(function):
    """A signature without `self` or annotations, and with `**options: Unpack[...]` spelled out."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            options = item_type(parameter.annotation).__annotations__
            parameters += [Parameter(name, Parameter.KEYWORD_ONLY, default=...) for name in options]
        elif parameter.name != "self":
            default = Parameter.empty if parameter.default is Parameter.empty else ...
            parameters.append(Parameter(parameter.name, parameter.kind, default=default))
    return Signature(parameters)


def describe_callable(name, function):
    line = name + str(signature(function)).replace("Ellipsis", "...")
    if inspect.iscoroutinefunction(function):
        return f"await {line}"
    return line


def describe_members(name, cls):
    for member in ONLY_MEMBERS.get(name) or members(cls):
        if f"{name}.{member}" in INTERNAL:
            continue
        value = getattr(cls, member, None)
        if inspect.isfunction(value) and is_treadles(value):
            yield describe_callable(f"{name}.{member}", value)
        elif not inspect.isfunction(value):
            yield f"{name}.{member}"


def describe_class(name, cls):
    if issubclass(cls, BaseException):
        for base in cls.__mro__[1 : cls.__mro__.index(Exception)]:
            yield f"{name} is a {base.__name__}"
    elif dataclasses.is_dataclass(cls) or is_treadles(cls.__init__):
        yield describe_callable(name, cls.__init__)
    yield from describe_members(name, cls)


def describe(name):
    try:
        module_name, _, attribute = name.rpartition(".")
        thing = getattr(importlib.import_module(module_name), attribute)
    except (ImportError, AttributeError):
        return
    if inspect.isfunction(thing):
        yield describe_callable(name, thing)
        return
    yield name
    if name in ("treadle.Documents", "treadle.Memories", "treadle.Thread"):  # an agent makes these
        yield from describe_members(name, thing)
    elif inspect.isclass(thing) and is_treadles(thing):
        yield from describe_class(name, thing)
    elif hasattr(thing, "tool_call_schema"):
        for argument in thing.tool_call_schema.model_fields:
            yield f"{name} takes {argument}"


def instance_attributes():
    """The attributes that constructors set, which a class does not show."""
    with treadle.Agent() as agent:
        instances = {
            "treadle.Agent": agent,
            "treadle.Thread": agent.thread(user="ana"),
            "treadle.errors.ThreadNotFoundError": ThreadNotFoundError("t"),
        }
    for name, instance in instances.items():
        for attribute in dir(instance):
            if not attribute.startswith("_") and f"{name}.{attribute}" not in INTERNAL and is_data(instance, attribute):
                yield f"{name}.{attribute}"


def is_data(instance, attribute):
    return attribute in vars(instance) or isinstance(getattr(type(instance), attribute), property)


def python_names(also=()):
    """Today's lines. The names in `also` are looked up too, whether or not their modules still list them."""
    names = [f"{module}.{name}" for module in MODULES for name in exported(module)]
    for name in dict.fromkeys([*names, *SINGLE_NAMES, *also]):
        if name not in INTERNAL:
            yield from describe(name)
    yield from instance_attributes()
    for way, find in HANDED_OUT.items():
        yield from describe_members(f"<{way}>", find())


def parse(line):
    """The positional, the keyword and the required parameters in a line."""
    arguments = ast.parse(f"def f{line[line.index('(') :]}: ...").body[0].args
    positional = [argument.arg for argument in arguments.posonlyargs + arguments.args]
    keyword = [argument.arg for argument in arguments.args + arguments.kwonlyargs]
    required = positional[: len(positional) - len(arguments.defaults)]
    for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        if default is None:
            required.append(argument.arg)
    if arguments.kwarg:
        keyword.append("**")
    return positional, set(keyword), set(required)


def accepts_every_call(current, released):
    """Whether every call that the released signature accepted means the same under the current one."""
    if current.partition("(")[0] != released.partition("(")[0] or "(" not in current or "(" not in released:
        return False
    positional, keyword, required = parse(current)
    old_positional, old_keyword, old_required = parse(released)
    same_order = positional[: len(old_positional)] == old_positional
    return same_order and old_keyword <= keyword and required <= old_required
