"""The wheel, away from the checkout; and the image's entry point."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.standin import calls, script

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
