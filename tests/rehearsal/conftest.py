from functools import partial

import pytest

from tests.standin import calls, script
from treadle import rehearsal
from treadle.cases.case import Case


def turn(*made, recorded=(), say="done", **more):
    """A turn in which the model makes these (name, args) calls, one in each reply, against these recorded ones."""
    steps = [calls(*each) if isinstance(each, list) else calls(each) for each in made]
    return {"user": script(*steps, say), "calls": list(recorded), **more}


def case(name, *turns, **more):
    return Case(name=name, turns=list(turns), **more)


def recorded(tool, args=None, **more):
    outcome = {} if "error" in more or "approval" in more else {"result": f"recorded {tool}"}
    return {"tool": tool, "args": args or {}, **outcome, **more}


def findings(report):
    """Each case's findings and errors, as lines with single spaces."""
    return {each.name: [" ".join(line.split()) for line in each.details()] for each in report.cases}


def told(standin):
    """Every tool result that the model has been shown."""
    messages = [each for request in standin.requests for each in request["body"]["messages"]]
    return {each["content"] for each in messages if each["role"] == "tool"}


@pytest.fixture
def rehearse(server):
    return partial(rehearsal.rehearse, server=server)
