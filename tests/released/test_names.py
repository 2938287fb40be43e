"""No released name goes away. Adding a name, or an optional parameter, fails nothing."""

import re
from pathlib import Path

import pytest

from tests.released import names
from tests.released.python_names import MODULES, accepts_every_call, python_names
from tests.server.harness import Site


@pytest.fixture
def released():
    """The lines of every release's list, by section."""
    sections = {}
    for path in Path(__file__).parent.glob("*.txt"):
        for heading, lines in names.read(path).items():
            sections.setdefault(heading, []).extend(lines)
    return sections


def missing(released_lines, current_lines):
    assert released_lines
    return sorted(set(released_lines) - set(current_lines))


def test_python_names_and_their_parameters(released):
    dotted = [re.sub(r"^await |[( ].*", "", line) for line in released["python"]]
    importable = [name for name in dotted if name.rpartition(".")[0] in MODULES]
    current = list(python_names(also=importable))

    changed = missing(released["python"], current)

    assert [old for old in changed if not any(accepts_every_call(new, old) for new in current)] == []


def test_commands_and_flags(released):
    assert missing(released["commands"], names.commands()) == []


def test_settings(released):
    assert missing(released["settings"], names.settings()) == []


def test_routes_and_metrics(released, database, standin, tmp_path):
    with Site(database, standin, tmp_path) as site:
        url = site.start().url

        assert missing(released["routes"], names.routes(url)) == []
        assert missing(released["metrics"], names.metrics(url)) == []


@pytest.mark.parametrize(
    ("current", "compatible"),
    [
        ("f(a, b=..., new=..., *, c=..., newer=...)", True),
        ("f(a=..., b=..., c=...)", True),
        ("f(a, *, c=...)", False),
        ("f(a, b=...)", False),
        ("f(renamed, b=..., *, c=...)", False),
        ("f(a, new=..., b=..., *, c=...)", False),
        ("f(a, *, b=..., c=...)", False),
        ("f(a, /, b=..., *, c=...)", False),
        ("f(a, b, *, c=...)", False),
        ("f(a, b=..., *, c=..., new)", False),
        ("await f(a, b=..., *, c=...)", False),
        ("f", False),
    ],
)
def test_a_signature_may_only_grow(current, compatible):
    assert accepts_every_call(current, "f(a, b=..., *, c=...)") is compatible
