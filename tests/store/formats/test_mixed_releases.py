"""During a deploy, a process of the previous release may answer a question that this release has asked."""

from tests.standin import calls, script
from treadle import tool
from treadle.state.messages import last_reply

# The previous release knows no approvals table. This is all that it leaves when it dies during an edited call.
STARTED_AS_EDITED = """
INSERT INTO treadle.ledger (key, user_id, thread_id, message_id, tool, args, approver, outcome, lease, attempt)
SELECT key, user_id, thread_id, %s, tool, '{"amount": 5}', user_id, 'running', 0, gen_random_uuid()
FROM treadle.approvals
"""


def test_an_edit_that_the_previous_release_started_is_sent_again_as_edited(make_agent, sql):
    paid = []

    @tool(approval=True, effect=True, idempotent=True)
    def pay(amount: int) -> str:
        """Pay an amount."""
        paid.append(amount)
        return "paid"

    thread = make_agent(pay).thread("t", user="ana")
    reply, _ = last_reply(thread.run(script(calls(("pay", {"amount": 1000})))).messages)
    sql(STARTED_AS_EDITED, reply.id)
    offered = thread.pending()

    thread.resume()

    assert (paid, offered) == ([5], [])
