"""The ratings that a thread's owner gives to its answers."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from treadle.server.bodies import Body, Id
from treadle.server.dependencies import Caller, Db, OwnThread, SettledThread, States, new_router
from treadle.server.responses import Json
from treadle.state.ratings import COMMENT_CHARS, Score
from treadle.state.values import check_id
from treadle.store import ratings

router = new_router("feedback")


def _refuse_boolean(score: Any) -> Any:
    if isinstance(score, bool):
        raise ValueError("a score is the number 1 or -1")
    return score


class Feedback(Body):
    message_id: Id
    score: Annotated[Score, BeforeValidator(_refuse_boolean)]
    comment: str = Field("", max_length=COMMENT_CHARS, description="Staff can read it.")


@router.post("/threads/{thread_id}/feedback")
async def rate_answer(thread: SettledThread, body: Feedback, user: Caller, states: States) -> Json:
    """Rate an answer. This replaces its earlier rating, the comment too."""
    rating = await states.rate(user, thread.id, body.message_id, body.score, body.comment)
    return Json(rating.to_dict())


@router.get("/threads/{thread_id}/feedback")
async def list_ratings(thread: OwnThread, user: Caller, database: Db) -> Json:
    """The thread's ratings, on all its branches, the oldest first."""
    return Json([rating.to_dict() for rating in await ratings.of_thread(database, thread.id, user.user_id)])


@router.delete("/threads/{thread_id}/feedback/{message_id:path}", status_code=204)
async def delete_rating(thread: OwnThread, message_id: str, user: Caller, database: Db) -> None:
    """Take back an answer's rating. It is no error if there is none."""
    await ratings.delete(database, thread.id, user.user_id, check_id("message id", message_id))
