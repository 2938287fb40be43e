"""What an earlier release stored opens whole, and its waiting turn goes on."""

import pytest

from tests.helpers import results
from tests.store.formats.record import agent_of, read_dump


@pytest.mark.unmigrated
@pytest.mark.parametrize("name", ["1"])
def test_it_opens_and_resumes(name, sql, standin):
    sql(read_dump(name))

    with agent_of(paid := []) as agent:
        thread = agent.thread("kept", user="张三")
        [waiting] = thread.pending()
        assert waiting.expires_at.year > 3000, "this dump would stop resuming when its approval expires"
        assert thread.resume({waiting.id: True}).text == "Paid again."

        assert paid == [2]
        assert [m.text for m in results(thread.messages()) if m.name == "pay"] == ["已付 1", "已付 2"]
        assert "杭州" in str(standin.sent)
        assert "peanuts" in thread.call("recall", {"query": "peanut"}).text
        assert "七天内可退货" in thread.call("search_knowledge", {"query": "退货"}).text
    assert [row["outcome"] for row in sql("SELECT outcome FROM treadle.ledger WHERE tool = 'pay'")] == ["succeeded"] * 2
