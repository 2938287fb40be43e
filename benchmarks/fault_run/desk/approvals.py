"""Counting the effects that lack a valid second approval, from the receiver's record and the supervisors' own."""

from collections import defaultdict
from collections.abc import Iterator

from benchmarks.fault_run.desk.records import Review
from benchmarks.fault_run.desk.rules import SUPERVISORS, needs_review, permission_for
from benchmarks.fault_run.records import Effect, Period, Records, moment_of


def effects_without_approval(records: Records) -> Iterator[str]:
    by_call: defaultdict[tuple[str, str], list[Review]] = defaultdict(list)
    for review in records.desk.reviews.values():
        by_call[review.shown["call_id"], review.ticket].append(review)
    for effect in records.effects:
        if needs_review(effect.ticket):
            flaws = [_find_flaw(effect, review) for review in by_call[effect.call_id, effect.ticket]]
            if all(flaws):
                yield f"{effect.ticket} paid {effect.amount}, but {', and '.join(flaws) or 'no one was asked'}"


def _find_flaw(effect: Effect, review: Review) -> str | None:
    """Return why this request does not allow the effect, or None if it does."""
    if len(review.accepted) != 1:
        return f"{len(review.accepted)} decisions were accepted"
    [verdict] = review.accepted
    if verdict.person == effect.user:
        return "its requester decided it"
    if verdict.amount != effect.amount:
        return f"{verdict.person} allowed {verdict.amount or 'nothing'}"
    if permission_for(effect.amount) not in SUPERVISORS[verdict.person]:
        return f"that is past the authority of {verdict.person}"
    if review.is_withdrawn:
        return "it was withdrawn"
    if verdict.sent_at > review.void_at:
        return "it was approved after it had expired or been left behind"
    return None


def surprises(records: Records) -> Iterator[str]:
    """Yield each request that ended in a way that no one caused, or on which two decisions counted."""
    for review in records.desk.reviews.values():
        status = review.shown["status"]
        since_asked = Period(moment_of(review.shown["asked_at"]))
        causes = {
            "expired": review.is_hurried,
            "withdrawn": review.ticket in records.desk.taken_back,
            "declined": review.ticket in records.desk.taken_back,
            "rejected": any(verdict.amount is None for verdict in review.accepted),
            "refused": "no longer fits" in review.shown["reason"] and records.has_renamed_context(since_asked),
        }
        if not causes.get(status, True):
            yield f"the request for {review.ticket} is {status} for no reason: {review.shown['reason']!r}"
        if len(review.accepted) > 1:
            yield f"{len(review.accepted)} decisions on {review.ticket} were accepted"
