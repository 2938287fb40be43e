"""When a task's result must be committed, so that a finished task never runs again after a crash.

LangGraph hands a result to the saver in the background, and does not say what else is running. So it is made to say
whether the task was the last of its step, and to start no `@task` until the results before it are committed.
A graph on any other saver behaves as before.
"""

from contextvars import ContextVar

from treadle import patches

_ends_its_step: ContextVar[bool] = ContextVar("treadle_ends_its_step", default=False)


class Committer:
    """A saver that is told of these things."""

    async def commit_results(self) -> None:
        """Return once all that the saver has been given is committed."""
        raise NotImplementedError


def install() -> None:
    """Replace LangGraph's methods. Calling this again changes nothing."""
    patches.watch_tasks(Committer, _ends_its_step, lambda saver: saver.commit_results())


def ends_its_step() -> bool:
    """Whether the writes that the saver is being given leave no task of their step unfinished."""
    return _ends_its_step.get()
