"""The examples in the README and the docs run and are safe to serve, and the links lead somewhere."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("README*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(database, standin, page):
    names = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, str(page), "exec"), names)

    assert standin.refusals == []


def test_importing_the_readmes_example_takes_no_turn_and_gives_an_agent(standin, sql):
    [example] = examples(ROOT / "README.md")
    names = {"__name__": "support"}
    exec(example, names)

    with names["agent"] as agent:
        assert (list(standin.requests), sql("SELECT * FROM treadle.threads")) == ([], [])
        assert agent.thread(user="ana").call("refund", {"order": "42"}).pending


def called_in(statement):
    """The names of the functions that a statement calls. That of a method has a dot in front."""
    calls = [ast.unparse(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call)]
    return {re.search(r"\.?\w*$", function)[0] for function in calls}


def runs_on_import(statement):
    if isinstance(statement, ast.If):
        return ast.unparse(statement.test) != "__name__ == '__main__'"
    return not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)


def test_no_example_that_could_be_served_takes_a_turn_on_import():
    makers = {"Agent", ".from_graph", "create_agent", "create_app"}
    turns = {".run", ".call", ".resume", ".invoke", ".stream", ".schedule"}
    for page in PAGES:
        for example in examples(page):
            statements = list(filter(runs_on_import, ast.parse(example).body))
            if any(isinstance(each, ast.Assign) and called_in(each) & makers for each in statements):
                assert not any(called_in(each) & turns for each in statements), f"{page.name}:\n{example}"


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text("utf-8")))

    assert {page.name for page in ROOT.glob("docs/*.md") if ".zh" not in page.name} - linked == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
