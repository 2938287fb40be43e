"""Record what this release stores: python -m tests.store.formats.record tests/store/formats/FORMAT.sql.gz"""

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


if __name__ == "__main__":
    with temporary_database() as url, serving() as model:
        os.environ.update(TREADLE_DATABASE_URL=url, DEEPSEEK_API_BASE=model.url, DEEPSEEK_API_KEY="none")
        fill()
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", "--schema=treadle", url])
    # Without the commands that only psql knows.
    Path(sys.argv[1]).write_bytes(gzip.compress(re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dump), mtime=0))
