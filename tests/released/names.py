"""List the names that users rely on: python -m tests.released.names > tests/released/VERSION.txt

Commands come from `--help`, routes and metrics from a running server, and settings from every settings class in the
package, so that the list does not depend on where the code for them lives.
"""

import contextlib
import importlib
import io
import pkgutil
import re
import tempfile
import tomllib
from pathlib import Path

import httpx
from langchain_core._api import suppress_langchain_beta_warning
from pydantic_settings import BaseSettings

import treadle
from tests.released.python_names import is_treadles, python_names
from tests.server.harness import Site
from tests.standin import serving
from treadle.cli import main
from treadle.testing import temporary_database

# The routes that the OpenAPI document leaves out.
PAGES = [("GET", "/"), ("HEAD", "/"), ("GET", "/docs"), ("GET", "/openapi.json"), ("GET", "/web/main.js")]


def help_of(path):
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        main([*path, "--help"])
    return printed.getvalue()


def entries(text, heading):
    """The first column of a section of a command's help."""
    section = text.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
    return re.findall(r"(?m)^  (\S.*?)(?:  |$)", section)


def commands(*path):
    text = help_of(path)
    command = " ".join(["treadle", *path])
    yield command
    for number, _ in enumerate(entries(text, "Arguments"), 1):
        yield f"{command} <argument {number}>"
    for option in entries(text, "Options"):
        for flag in re.findall(r"(?<!\S)--?[\w-]+", option):
            if flag not in ("-h", "--help") or not path:
                yield f"{command} {flag}"
    for name in entries(text, "Commands"):
        yield from commands(*path, name)


def settings():
    found = set()
    for module in pkgutil.walk_packages(treadle.__path__, "treadle."):
        if module.name.endswith("__main__"):
            continue
        with suppress_langchain_beta_warning():
            imported = importlib.import_module(module.name)
        for value in vars(imported).values():
            if isinstance(value, type) and is_treadles(value) and issubclass(value, BaseSettings):
                found.update(variables(value))
    return sorted(found)


def variables(cls):
    """The environment variables that a settings class reads."""
    for name, field in cls.model_fields.items():
        alias = field.validation_alias or cls.model_config["env_prefix"] + name
        for choice in getattr(alias, "choices", [alias]):
            yield choice.upper()


def fields(schema, document):
    """The top-level fields of a JSON body."""
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    names = set(schema.get("properties", {}))
    for alternative in schema.get("anyOf", []) + schema.get("oneOf", []) + schema.get("allOf", []):
        names.update(fields(alternative, document))
    return sorted(names)


def routes(url):
    for method, path in PAGES:
        if httpx.request(method, url + path).is_success:
            yield f"{method} {path}"
    document = httpx.get(f"{url}/openapi.json").json()
    for path, operations in sorted(document["paths"].items()):
        for method, operation in operations.items():
            # The name of a path's parameter is no part of the address.
            route = f"{method.upper()} {re.sub(r'{[^}]*}', '*', path)}"
            yield route
            for parameter in operation.get("parameters", []):
                if parameter["in"] != "path":
                    yield f"{route} {parameter['in']} {parameter['name'].lower()}"
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            for name in fields(body.get("schema", {}), document):
                yield f"{route} body {name}"


def metrics(url):
    """Each metric with its type. Those of the Prometheus client itself vary by system, and are left out."""
    found = re.findall(r"(?m)^# TYPE (treadle_\w+) (\w+)$", httpx.get(f"{url}/metrics").text)
    return [f"{name} {kind}" for name, kind in found if not name.endswith("_created")]


def read(path):
    """The lines of a list, by section."""
    sections = {}
    for line in path.read_text("utf-8").splitlines():
        if line.startswith("["):
            lines = sections[line.strip("[]")] = []
        elif line and not line.startswith("#"):
            lines.append(line)
    return sections


def print_list(url):
    sections = {
        "python": python_names(),
        "commands": commands(),
        "settings": settings(),
        "routes": routes(url),
        "metrics": metrics(url),
    }
    # An editable install keeps the version with which it was made, so the project's file is read instead.
    version = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["version"]
    print(f"# The names that Treadle {version} released, as names.py listed them. Never remove a line.")
    for heading, lines in sections.items():
        print(f"\n[{heading}]", *lines, sep="\n")


if __name__ == "__main__":
    with (
        temporary_database() as database,
        serving() as model,
        tempfile.TemporaryDirectory() as folder,
        Site(database, model, Path(folder)) as site,
    ):
        print_list(site.start().url)
