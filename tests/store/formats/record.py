"""Record what this release's library stores: python -m tests.store.formats.record FORMAT"""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.standin import calls, script, serving
from treadle import Agent, loops, tool
from treadle.knowledge import documents
from treadle.settings import Settings
from treadle.store.database import Database
from treadle.testing import temporary_database
from treadle.tools import recall, remember, search_knowledge, set_preference

HERE = Path(__file__).parent
# An approval's expiry is stored as a date. With the default of one day, a dump would stop resuming tomorrow.
APPROVAL_SECONDS = 1000 * 365 * 24 * 60 * 60


def agent_of(paid):
    @tool(approval=True, effect=True)
    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return f"已付 {amount}"

    return Agent([pay, set_preference, remember, recall, search_knowledge])


def fill():
    with agent_of([]) as agent:
        thread = agent.thread("kept", user="张三")
        thread.call("set_preference", {"key": "city", "value": "杭州"})
        thread.call("remember", {"fact": "Is allergic to peanuts."})
        [first] = thread.run(script(calls(("pay", {"amount": 1})), "付好了")).pending
        thread.resume({first.id: True})
        thread.run(script(calls(("pay", {"amount": 2})), "Paid again."))
    database = Database(Settings())
    loops.call(documents.add(database, "售后.md", "# 退货\n七天内可退货。".encode(), owner="张三"))
    loops.call(database.close())


def save_dump(url, name):
    dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", "--schema=treadle", url])
    # Without the commands that only psql knows.
    statements = re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump)
    (HERE / f"{name}.sql.gz").write_bytes(gzip.compress(statements, mtime=0))


def read_dump(name):
    return gzip.decompress((HERE / f"{name}.sql.gz").read_bytes()).decode()


if __name__ == "__main__":
    with temporary_database() as url, serving() as model:
        os.environ.update(TREADLE_DATABASE_URL=url, DEEPSEEK_API_BASE=model.url, DEEPSEEK_API_KEY="none")
        os.environ.update(TREADLE_APPROVAL_SECONDS=str(APPROVAL_SECONDS))
        fill()
        save_dump(url, sys.argv[1])
