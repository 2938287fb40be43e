"""The contracts with libraries, the ranges that rest on them, and what `treadle doctor` says of a broken one."""

import ast
import os
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from langchain_core.tools import BaseTool
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.pregel import _loop
from langgraph.store.postgres.aio import AsyncPostgresStore
from packaging.requirements import Requirement
from packaging.version import Version
from procrastinate import sql

from treadle.contracts.checking import behaviour_contracts, find_problems, name_contracts
from treadle.contracts.libraries import PRIVATE_NAMES, TESTED_VERSIONS

ROOT = Path(__file__).parent.parent
CONTRACTS = name_contracts() + behaviour_contracts()
DEPENDENCIES = list(map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]))
CONSTRAINTS = [Requirement(line) for line in (ROOT / "constraints.txt").read_text().splitlines() if line[0] != "#"]


@pytest.mark.parametrize("contract", CONTRACTS, ids=lambda contract: contract.claim)
def test_the_contract_holds(contract):
    assert contract.library in TESTED_VERSIONS
    assert contract.problem() is None


def new_migration(monkeypatch):
    monkeypatch.setattr(AsyncPostgresSaver, "MIGRATIONS", [*AsyncPostgresSaver.MIGRATIONS, "ALTER TABLE checkpoints"])


def new_queue_function(monkeypatch):
    monkeypatch.setitem(sql.queries, "retry_job", "SELECT procrastinate_retry_job_v9()")


def other_source_of_ids(monkeypatch):
    create = _loop.create_checkpoint
    monkeypatch.setattr(_loop, "create_checkpoint", lambda *a, **k: create(*a, **k) | {"id": f"{a[2] + 2:032}"})


def bypassed_filter_hook(monkeypatch):
    monkeypatch.setattr(AsyncPostgresStore, "_prepare_batch_search_queries", lambda *_: ([("SELECT", [])], []))


def renamed_parser(monkeypatch):
    monkeypatch.delattr(BaseTool, "_to_args_and_kwargs")


@pytest.mark.parametrize(
    ("change", "library"),
    [
        (new_migration, "langgraph-checkpoint-postgres"),
        (new_queue_function, "procrastinate"),
        (other_source_of_ids, "langgraph"),
        (bypassed_filter_hook, "langgraph-checkpoint-postgres"),
        (renamed_parser, "langchain-core"),
    ],
)
def test_a_library_that_changes_is_named_with_its_version_and_the_remedy(monkeypatch, change, library):
    change(monkeypatch)

    [problem] = find_problems()

    assert f"{library} {version(library)} " in problem
    assert problem.endswith(f"pip install {library}=={TESTED_VERSIONS[library]}")


def test_the_doctor_names_a_library_that_keeps_treadle_from_being_imported(database):
    program = """
import sys, langgraph.graph.message as library
del library._messages_delta_reducer
sys.argv[1:] = ["doctor"]
from treadle.cli import main
main()
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert (ran.returncode, ran.stderr) == (1, "")
    assert ran.stdout.split()[:2] == ["FAIL", "libraries"]
    assert f"_messages_delta_reducer exists, which fails with langgraph {version('langgraph')}" in ran.stdout
    assert "Fix the libraries first." in ran.stdout


def test_a_public_name_that_has_gone_is_reported_too(monkeypatch):
    monkeypatch.delitem(sys.modules, "treadle.contracts.graphs")
    monkeypatch.delattr("langgraph.runtime.RunControl")

    [problem] = find_problems()

    assert "'RunControl' from 'langgraph.runtime'" in problem
    assert f" langgraph=={TESTED_VERSIONS['langgraph']} " in problem


def private_imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and not node.module.startswith(("treadle", "__future__")):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            yield from (name for name in names if "._" in name)


def test_private_names_are_imported_in_two_modules_and_each_has_a_contract():
    package = ROOT / "treadle"
    importers = {path.relative_to(package).parts[0] for path in package.rglob("*.py") if any(private_imports(path))}
    checked = [name.replace(":", ".") + "." for names in PRIVATE_NAMES.values() for name in names]

    assert importers == {"private.py", "patches.py"}
    for name in [*private_imports(package / "private.py"), *private_imports(package / "patches.py")]:
        assert any(each.startswith(name + ".") for each in checked), name


def test_the_tested_versions_are_within_the_ranges_and_are_those_that_the_doctor_names():
    pinned = {each.name: next(iter(each.specifier)).version for each in CONSTRAINTS}

    assert [each.name for each in DEPENDENCIES if pinned[each.name] not in each.specifier] == []
    assert {name: pinned[name] for name in TESTED_VERSIONS} == TESTED_VERSIONS
    assert [each.name for each in CONSTRAINTS if each.url] == []


@pytest.mark.skipif(os.getenv("VERSIONS_UNDER_TEST") != "lowest", reason="runs in `make test-lowest`")
def test_each_lower_bound_is_the_version_that_is_being_tested():
    applying = [each for each in DEPENDENCIES if each.marker is None or each.marker.evaluate()]
    bounds = {each.name: Version(rule.version) for each in applying for rule in each.specifier if rule.operator == ">="}

    assert {each.name: Version(version(each.name)) for each in applying} == bounds
