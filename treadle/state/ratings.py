"""What a user thinks of an answer."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from treadle.state.values import to_json

Score = Literal[1, -1]

COMMENT_CHARS = 2000


@dataclass(frozen=True)
class Rating:
    """A user's rating of one answer in their thread. The `score` is 1 for a good answer, and -1 for a bad one."""

    thread_id: str
    message_id: str
    score: Score
    comment: str
    rated_at: datetime
    """When the score or the comment last changed."""

    def to_dict(self) -> dict[str, Any]:
        return {name: to_json(value) for name, value in vars(self).items()}
