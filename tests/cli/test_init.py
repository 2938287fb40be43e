"""`treadle init`."""

import os
import sys
from pathlib import Path

from tests import processes
from tests.standin import script


def test_a_new_project_passes_its_own_test_and_answers(treadle, server, database, standin):
    assert "cd 'my shop'" in treadle("init", "my shop").out
    names = {path.name for path in Path("my shop").iterdir()}
    assert names == {"README.md", "agent.py", "test_agent.py", "langgraph.json", ".env.example", ".gitignore"}

    environment = os.environ | {"TEST_DATABASE_URL": server, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = processes.run([sys.executable, "-m", "pytest", "-q"], cwd="my shop", env=environment, text=True)
    assert "2 passed" in done.stdout, done.stdout + done.stderr

    Path("my shop/.env").write_bytes(Path("my shop/.env.example").read_bytes())
    assert treadle("ask", script("Hello"), "--agent", "my shop/langgraph.json") == ("Hello\n", "")


def test_nothing_is_overwritten(treadle):
    Path("README.md").write_text("Mine")
    Path("agent.py").symlink_to("elsewhere.py")

    assert "already has agent.py, so nothing was written" in treadle("init", ".", code=1).err
    assert "is a file" in treadle("init", "README.md", code=1).err
    assert sorted(path.name for path in Path().iterdir()) == ["README.md", "agent.py"]

    Path("agent.py").unlink()
    assert "Kept  README.md" in treadle("init", ".").out
    assert Path("README.md").read_text() == "Mine"
