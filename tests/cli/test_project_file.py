"""Reading langgraph.json: what is honoured, named and refused, and how its code is found."""

import json
import os
import sys
from pathlib import Path

import pytest

from treadle.cli import environment
from treadle.cli.loading import Project, load_agents
from treadle.cli.project import file
from treadle.cli.serving import build_site
from treadle.errors import ConfigurationError

GRAPH = """
from langgraph.graph import START, MessagesState, StateGraph
graph = StateGraph(MessagesState).add_node("say", lambda state: {}).add_edge(START, "say").compile()
"""
MINIMAL = {"graphs": {"agent": "./mine.py:graph"}}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, "utf-8")


def open_project(path="langgraph.json", **keys):
    write({path: json.dumps(MINIMAL | keys)})
    notices = []
    return Project(file.read(Path(path)), notices.append), notices


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_files_may_be_saved_on_windows(encoding):
    write({"src/mine.py": GRAPH})
    text = json.dumps({"graphs": {"客服": ".\\src\\mine.py:graph"}, "env": ".\\vars.env"}, indent=2, ensure_ascii=False)
    Path("langgraph.json").write_text(text, encoding, newline="\r\n")
    Path("vars.env").write_text('CITY=杭州\nexport QUOTED="a b"\n', "utf-8-sig", newline="\r\n")

    with load_agents("langgraph.json", pytest.fail) as loaded:
        assert [agent.name for agent in loaded.agents] == ["客服"]
    assert (os.environ["CITY"], os.environ["QUOTED"]) == ("杭州", "a b")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "not valid JSON at line 1"),
        (b'{\n  // mine\n  "graphs": {}}', "line 2, column 3.*no comments"),
        ('{"graphs": {"客服": "a.py:b"}}'.encode("gbk"), "not UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b"[]", "must hold a JSON object"),
        (b'{"graphs": {}}', "graphs: Name at least one"),
        (b'{"auth": {"path": "a.py:b"}, "auth": null}', "'auth' twice"),
        ({"graphs": {"a": 3}}, "graphs.a: Input should be an object"),
        ({"graphs": {"a": {"description": "x"}}}, "graphs.a.path: Field required"),
        ({"graphs": {"a": "./mine.py"}}, "graphs.a: Write it as"),
        ({"graphs": {"a": "./gone.py:graph"}}, "graphs.a: There is no file ./gone.py"),
        ({"graphs": {"a": "./mine.py:grpah"}}, "has no 'grpah'. Its agents are: graph"),
        ({"graphs": {"a": "./mine.py:START"}}, "of type str"),
        ({"graphs": {"a": "./graph.ts:graph"}}, "is JavaScript"),
        ({"graphs": {"a/b": "./mine.py:graph"}}, "cannot name an agent"),
        ({"env": ["sk-secret"]}, "env: Input should be the path of a file, or an object of variables.$"),
        ({"env": {"A=B": "1"}}, "cannot set 'A=B'"),
        ({"auth": "./mine.py:graph"}, "auth: Input should be an object"),
        ({"auth": {"path": "./mine.py:graph"}}, "auth.path: .* must be a langgraph_sdk.Auth"),
        ({"auth": {"path": ""}}, "auth.path: Write it as"),
        ({"http": {"app": "./mine.py:graph"}}, "http.app: .* must be a Starlette"),
        ({"http": {"disable_store": "true"}}, "http.disable_store: Input should be a valid boolean"),
        ({"http": {"mount_prefix": "api"}}, "http.mount_prefix: write it as a path"),
        ({"http": {"cors": {"allow_origin_regex": "("}}}, "cors.allow_origin_regex"),
        ({"store": {"ttl": {"default_ttl": -1}}}, "store.ttl.default_ttl"),
        ({"treadle": {"shared_namespaces": [[]]}}, "treadle.shared_namespaces.0"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_file_gets_an_error_that_names_the_cause(content, said):
    write({"mine.py": GRAPH})
    if isinstance(content, dict):
        content = json.dumps(MINIMAL | content).encode()
    Path("langgraph.json").write_bytes(content)

    with pytest.raises(ConfigurationError, match=said), load_agents("langgraph.json", print) as loaded:
        build_site(loaded, auth=None, worker=False)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"encryption": {"path": "./e.py:e"}}, "encryption"),
        ({"env": {"LANGGRAPH_AES_KEY": "k" * 16}}, "LANGGRAPH_AES_KEY"),
        ({"checkpointer": {"path": "./c.py:c"}}, "checkpointer.path"),
        ({"checkpointer": {"serde": {"allowed_msgpack_modules": None}}}, "checkpointer.serde.allowed_msgpack_modules"),
        ({"checkpointer": {"serde": {"allowed_msgpack_modules": []}}}, "checkpointer.serde.allowed_msgpack_modules"),
        ({"checkpointer": {"ttl": {"default": 5}}}, "checkpointer.ttl.default"),
        ({"http": {"configurable_headers": {"includes": ["x-org"]}}}, "http.configurable_headers.includes"),
        ({"http": {"disable_crons": True}}, "http.disable_crons"),
        ({"http": {"cors": {"allow_origin": "x"}}}, "http.cors.allow_origin"),
        ({"auth": {"pth": "./auth.py:auth"}}, "auth.pth"),
        ({"Auth": {"path": "./auth.py:auth"}}, "Auth"),
        ({"auht": {"path": "./auth.py:auth"}}, "auht"),
        ({"treadle": {"shared": [["docs"]]}}, "treadle.shared"),
    ],
)
def test_a_key_that_guards_something_is_never_ignored(keys, named):
    with pytest.raises(ConfigurationError, match=f"\n  {named}: "):
        open_project(**keys)


def test_every_other_key_is_named_unless_it_asks_for_what_is_so():
    _, notices = open_project(
        **{"$schema": "schema.json", "python_version": "3.12", "image_distro": "wolfi", "colour": "red"},
        encryption=None,
        store={"index": {"dims": 3}, "ttl": None},
        auth={"disable_studio_auth": True, "cache": {"ttl_seconds": 5}},
        checkpointer={"serde": {"pickle_fallback": False, "allowed_msgpack_modules": True}},
        http={"disable_mcp": True, "configurable_headers": {"excludes": ["*"]}, "cors": None},
    )

    named = {notice.split("ignoring ")[1].split(". ")[0] for notice in notices}
    assert named == {"python_version, image_distro", "colour", "store.index", "auth.cache"}


def test_variables_come_from_the_environment_then_the_project_then_dotenv(monkeypatch):
    monkeypatch.setenv("FIRST", "real")
    write({".env": "FIRST=dotenv\nSECOND=dotenv\nTHIRD=dotenv"})
    environment.load_default()

    _, notices = open_project(env={"FIRST": "project", "SECOND": "project", "COUNT": 3})

    assert [os.environ[name] for name in ("FIRST", "SECOND", "THIRD", "COUNT")] == ["real", "project", "dotenv", "3"]
    assert notices == ["langgraph.json: the environment has other values for FIRST, and those are used."]
    assert "no file .env.prod" in open_project(env=".env.prod")[1][0]


def test_any_command_takes_its_settings_from_a_project(treadle, tmp_path, monkeypatch):
    monkeypatch.delenv("TREADLE_HOME")
    write({"app/langgraph.json": json.dumps(MINIMAL | {"env": "vars"}), "app/vars": f"TREADLE_HOME={tmp_path}/there"})

    assert f"{tmp_path}/there" in treadle("--project", "app/langgraph.json", "db").out


@pytest.mark.parametrize(
    ("dependencies", "path", "packages", "imports", "module"),
    [
        (["."], "mine.py", [], "import sibling", "mine"),
        (["."], "desk/mine.py", ["desk"], "from . import sibling", "desk.mine"),
        (["."], "desk/mine.py", [], "from . import sibling", "desk.mine"),
        (["./desk"], "desk/mine.py", ["desk"], "from desk import sibling", "desk.mine"),
        (["./desk", "langchain_openai"], "desk/mine.py", [], "import sibling", "mine"),
        (["."], "src/desk/mine.py", ["src/desk"], "from desk import sibling", "desk.mine"),
        (["../lib"], "../lib/src/desk/mine.py", [], "from . import sibling", "desk.mine"),
    ],
)
def test_a_file_is_imported_once_under_the_name_that_its_project_uses(dependencies, path, packages, imports, module):
    source = Path("my-app", path)
    Path("my-app").mkdir()
    write({source: imports + GRAPH, source.with_name("sibling.py"): ""})
    write({f"my-app/{package}/__init__.py": "" for package in packages})

    project, _ = open_project("my-app/langgraph.json", dependencies=dependencies)

    assert project.load("graphs.a", f"{path}:graph") is sys.modules[module].graph
    assert project.load("graphs.b", f"{module}:graph") is sys.modules[module].graph


def test_files_whose_names_are_taken_or_odd_hide_nothing():
    names = ["json.py", "email/mine.py", "a-b/mine.py", "c-d/mine.py", "e f/my-graph.py"]
    write({name: f"name = {name!r}; token = object()" for name in names})
    project, _ = open_project()

    assert [project.load("key", f"./{name}:name") for name in names] == names
    assert all(project.load("key", f"./{name}:token") is project.load("key", f"{name}:token") for name in names)
    assert sys.modules["json"] is json


def test_one_graph_of_a_package_can_be_named_without_a_project():
    write({"src/desk/__init__.py": "", "src/desk/sibling.py": "", "src/desk/mine.py": "from . import sibling" + GRAPH})

    with load_agents("src/desk/mine.py:graph", pytest.fail) as loaded:
        assert [agent.name for agent in loaded.agents] == ["agent"]
