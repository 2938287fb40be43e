"""How a worker's run slots are shared between users."""

import math
from collections import Counter

_RESERVED_SHARE = 0.1
_SHARE_OF_FREE = 0.2
_FEW_RUNS = 10


class Slots:
    """Counts the slots that each user holds.

    One user may fill all but the last tenth. Those go only to users who hold less than a fifth of what is free, so
    that even several users who flood the worker together leave room for the next one.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._user_by_job: dict[int, str] = {}

    @property
    def free(self) -> int:
        return self.size - len(self._user_by_job)

    def take(self, job_id: int, user_id: str) -> None:
        self._user_by_job[job_id] = user_id

    def holds(self, job_id: int) -> bool:
        return job_id in self._user_by_job

    def release(self, job_id: int) -> None:
        self._user_by_job.pop(job_id, None)

    def users_at_limit(self) -> set[str]:
        """Return the users who may not have another slot now."""
        if self.free > math.ceil(self.size * _RESERVED_SHARE):
            return set()
        return self._users_holding(self.free * _SHARE_OF_FREE)

    def busy_users(self) -> set[str]:
        """Return the users who hold so many slots that everyone else's runs start before theirs."""
        return self._users_holding(_FEW_RUNS)

    def _users_holding(self, at_least: float) -> set[str]:
        held = Counter(self._user_by_job.values())
        return {user_id for user_id, count in held.items() if count >= at_least}
