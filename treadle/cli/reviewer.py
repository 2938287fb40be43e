"""An approver at the terminal, who is shown each call before it runs."""

import sys
from collections.abc import Sequence

from treadle import loops
from treadle.agent import Agent
from treadle.cli import answers, output
from treadle.cli.display.calls import show_request
from treadle.cli.escaping import one_line
from treadle.cli.options import confirm
from treadle.deferred import deciding
from treadle.state.context import Context
from treadle.state.reviews import ApprovalRequest
from treadle.state.turn import Edit, Reject
from treadle.store import audit, reviews
from treadle.store.reviews import Review


class Reviewer:
    """One approver, over several agents of one database. Each decision returns a line that reports it."""

    def __init__(self, agents: Sequence[Agent], approver: Context) -> None:
        self._agents = {agent.name: agent for agent in agents}
        self._names = list(self._agents)
        self._database = agents[0].host.database
        self._approver = approver

    def list_requests(self, limit: int) -> list[ApprovalRequest]:
        return loops.call(reviews.list_pending(self._database, self._names, self._approver, limit, 0))

    def approve(self, request_id: str, revision: int | None, *, ask: bool) -> str:
        review = self._find(request_id, revision)
        _show(review.to_request(), "Approve?", ask=ask)
        return self._decide(review, True)

    def edit(self, request_id: str, typed_args: str, revision: int | None, *, ask: bool) -> str:
        review = self._find(request_id, revision)
        args = answers.parse_edit(None, typed_args).args
        agent = self._agent_of(review)
        decider = deciding.Decider(agent.host, agent.hosted, review, self._approver, loops.tool_loop())
        previewed = loops.call(decider.preview(args))
        _show(previewed, "Approve with these changes?", ask=ask)
        return self._decide(review, Edit(args, description=previewed.description))

    def reject(self, request_id: str, reason: str, revision: int | None) -> str:
        return self._decide(self._find(request_id, revision), Reject(reason))

    def _find(self, request_id: str, revision: int | None) -> Review:
        review = loops.call(deciding.find_for_approver(self._database, self._names, request_id, self._approver))
        reviews.check_pending(review.approval, revision)
        return review

    def _agent_of(self, review: Review) -> Agent:
        return self._agents[review.agent or self._names[0]]

    def _decide(self, review: Review, answer: object) -> str:
        seen = review.approval
        decided = self._agent_of(review).decide(seen.id, answer, context=self._approver, revision=seen.revision)
        entries = loops.call(audit.search(self._database, key=decided.key))
        outcome = next((entry.outcome for entry in entries), decided.status)
        return one_line(f"{decided.name} for {decided.user_id}: {outcome}. Its key in the audit is {decided.key}.")


def _show(request: ApprovalRequest, question: str, *, ask: bool) -> None:
    show_request(output.console(sys.stderr), f"Asked by {request.user_id}", request)
    if ask:
        answers.discard_typeahead()
        confirm(question)
