"""Messages and answers for the `shop` fixture's `refund`."""

from tests.standin import calls, script

APPROVE = {"decisions": [{"type": "approve"}]}
REJECT = {"decisions": [{"type": "reject"}]}


def refunds(*amounts):
    return script(calls(*(("refund", {"amount": amount}) for amount in amounts)))


def edit(**args):
    return {"decisions": [{"type": "edit", "edited_action": {"args": args}}]}
