"""Noticing that two different agents work under one name, and so answer each other's users."""

import asyncio
import logging
import time

from treadle.host.adapter import HostedGraph, Outline
from treadle.runs.queue import JobQueue

log = logging.getLogger("treadle.runs")

_LONGEST_DEPLOY_SECONDS = 600


class Namesakes:
    """Compares this process's agent with those of the living workers that have its name."""

    def __init__(self, hosted: HostedGraph, queue: JobQueue, dead_after_seconds: float) -> None:
        self._hosted = hosted
        self._queue = queue
        self._dead_after_seconds = dead_after_seconds
        self._first_seen: dict[str, float] = {}
        self._warned: set[str] = set()

    async def watch(self) -> None:
        """Log each namesake once, until cancelled."""
        while True:
            outlines = await self._queue.list_outlines(self._hosted.name, self._dead_after_seconds)
            others = [outline for outline in outlines if outline.digest != self._hosted.outline.digest]
            self._first_seen = {other.digest: self._note(other) for other in others}
            await asyncio.sleep(self._dead_after_seconds / 2)

    def _note(self, other: Outline) -> float:
        """Log what is new about a namesake, and return when it was first seen."""
        name = self._hosted.name
        first_seen = self._first_seen.get(other.digest, time.monotonic())
        if other.digest in self._warned:
            return first_seen
        outlasts_deploy = time.monotonic() - first_seen > _LONGEST_DEPLOY_SECONDS
        if outlasts_deploy or not _share_most_tools(self._hosted.outline, other):
            self._warned.add(other.digest)
            log.warning(
                "Two different agents are named %r on this database, so each answers some of the other's requests. "
                "Give each its own name, with Agent(name=...). This one's tools are %s, and the other's are %s.",
                name,
                sorted(self._hosted.outline.tools),
                sorted(other.tools),
            )
        elif other.digest not in self._first_seen:
            log.info("A worker has another version of the agent %r, as is usual during a deploy", name)
        return first_seen


def _share_most_tools(one: Outline, other: Outline) -> bool:
    fewer = min(len(one.tools), len(other.tools))
    return len(one.tools & other.tools) >= fewer / 2
