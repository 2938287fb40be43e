"""Every setting, route and public name is on its page of the manual, and no page lists one that has gone."""

import inspect
import re
from pathlib import Path

import pytest

import treadle
from tests.released import names
from tests.released.python_names import INTERNAL, MODULES, exported, members
from treadle.settings import Limits, ServiceSettings, Settings
from treadle.staff.member import Staff

ROOT = Path(__file__).parent.parent
# The OpenAPI document leaves these out.
PAGES = {"GET /", "GET /desk", "GET /bubble.js", "GET /bubble.json", "GET /bubble", "GET /docs", "GET /openapi.json"}


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def variables_in(text):
    return set(re.findall(r"\b(?:TREADLE|DEEPSEEK|OPENAI)_[A-Z_]*[A-Z]\b", text))


def test_the_settings_page_has_every_variable_and_no_page_invents_one():
    read = set(names.settings())
    rows = "".join(re.findall(r"(?m)^\|[^|]*\|", page("settings.md")))

    assert read - set(re.findall(r"`(\w+)`", rows)) == set()
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / ".env.example"]:
        assert variables_in(path.read_text("utf-8")) - read == set(), path.name


@pytest.mark.parametrize("settings", [Settings, ServiceSettings, Limits])
def test_the_settings_page_gives_each_default_that_is_a_number(settings):
    stated = dict(re.findall(r"(?m)^\| `TREADLE_(\w+)` \| ([\d,.]*\d)", page("settings.md")))
    fields = settings.model_fields
    defaults = {name: field.default for name, field in fields.items() if type(field.default) in (int, float)}

    assert {name: float(stated.get(name.upper(), "nan").replace(",", "")) for name in defaults} == defaults


def without_parameter_names(route):
    return re.sub(r"{[^}]*}", "{}", route)


def test_the_routes_page_has_exactly_the_routes_that_are_served():
    with treadle.Agent([]) as agent:
        paths = treadle.create_app(agent).openapi()["paths"]
    served = {f"{method.upper()} {path}" for path in paths for method in paths[path]} | PAGES
    listed = re.findall(r"`((?:GET|HEAD|POST|PUT|PATCH|DELETE) /[^`?]*)", page("routes.md"))

    assert set(map(without_parameter_names, listed)) == set(map(without_parameter_names, served))


# The fields of `treadle.settings` are on the settings page.
@pytest.mark.parametrize("module", [module for module in MODULES if module != "treadle.settings"])
def test_the_api_page_has_every_exported_name(module):
    listed = set(re.findall(r"`(\w+)[`(]", page("api.md")))

    assert set(exported(module)) - listed == set()


@pytest.mark.parametrize("name", ["Agent", "Thread", "Documents", "Memories", "Staff"])
def test_the_api_page_has_every_method_but_the_async_twins(name):
    cls = Staff if name == "Staff" else getattr(treadle, name)
    public = {member for member in members(cls) if f"treadle.{name}.{member}" not in INTERNAL}
    twins = {f"a{member}" for member in public}
    listed = set(re.findall(rf"(?i)`{name}\.(\w+)", page("api.md")))

    assert public - twins - listed == set()


@pytest.mark.parametrize("name", ["Agent", "create_app"])
def test_the_api_page_has_every_argument(name):
    arguments = set(inspect.signature(getattr(treadle, name)).parameters) - {"agent"}

    assert arguments - set(re.findall(r"`(\w+)`", page("api.md"))) == set()
