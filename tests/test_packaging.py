"""The wheel, away from the checkout; and the image's files."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml
from hatchling.builders.wheel import WheelBuilder

from tests.standin import calls, script
from treadle.settings import _Environment
from treadle.tools import builtin_tools

ROOT = Path(__file__).parent.parent
TURN = "import sys, treadle; print(treadle.__file__, treadle.Agent().thread('t', user='ana').run(sys.argv[1]).text)"


@pytest.mark.unmigrated
def test_the_wheel_has_every_file_and_a_second_process_resumes_its_thread(database, standin, tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")

    def turn(message):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, "-c", TURN, message], env=environment, text=True).split()

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*") if "__pycache__" not in path.parts}

    both = calls(("get_current_time", {}), ("calculate", {"expression": "15 * 8"}))
    assert turn(script(both, "120")) == [str(tmp_path / "site" / "treadle" / "__init__.py"), "120"]
    assert turn(script("resumed"))[1] == "resumed"
    assert (len(standin.sent), standin.refusals) == (7, [])
    assert files(tmp_path / "site" / "treadle") == files(ROOT / "treadle")


def test_the_image_refuses_to_start_without_a_database():
    ran = subprocess.run([ROOT / "docker-entrypoint.sh", "serve"], capture_output=True, text=True)

    assert (ran.returncode, "TREADLE_DATABASE_URL" in ran.stderr) == (1, True)


def test_the_image_has_the_extras_that_users_need_and_the_files_that_it_copies():
    dockerfile = (ROOT / "Dockerfile").read_text()
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    [installed] = re.findall(r"/src\[(.*)\]", dockerfile)
    copied = " ".join(re.findall(r"^COPY (?!--from)(?:--\S+ )?(.*) \S+$", dockerfile, re.M)).split()

    assert {"mcp", "otel"} <= set(installed.split(",")) <= extras.keys()
    assert sorted(copied) == sorted(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))


def test_compose_passes_on_every_setting_but_the_hosts_own_paths_and_database():
    def settings(kind):
        yield from kind.model_fields.items()
        for subclass in kind.__subclasses__():
            yield from settings(subclass)

    builtin_tools()  # This imports the tools' settings.
    service = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["treadle"]
    paths = {f"TREADLE_{name.upper()}" for name, field in settings(_Environment) if "Path" in str(field.annotation)}
    replaced = {name for name, value in service["environment"].items() if value != f"${{{name}:-}}"}

    assert [entry["path"] for entry in service["env_file"]] == [".env"]
    assert replaced == paths | {"TREADLE_DATABASE_URL", "PGPASSWORD"}
