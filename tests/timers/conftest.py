import ctypes
import gc
import time
from datetime import datetime

import pytest

from tests.helpers import eventually
from tests.runs.conftest import serve  # noqa: F401

# Time cannot be hurried, so a test moves the timers instead.
MAKE_DUE = """
UPDATE treadle.schedules SET due_at = now() - %s::interval, planned_at = now() - %s::interval
WHERE planned_at IS NOT NULL AND coalesce(subject = %s, true) RETURNING 1
"""
BUSY = """
SELECT 1 FROM treadle.procrastinate_jobs UNION SELECT 1 FROM treadle.schedules WHERE due_at < now() + '2 s'
"""


@pytest.fixture
def rest(sql):
    """Wait until no job is left, and nothing is due."""
    return lambda: eventually(lambda: not sql(BUSY))


@pytest.fixture
def clock_ahead():
    """Put `datetime.now` a day ahead of PostgreSQL. A built-in class refuses assignment, so this writes to its dict."""
    [attributes] = gc.get_referents(datetime.__dict__)
    true_now = attributes["now"]
    attributes["now"] = classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time() + 86400, tz))
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime))
    yield
    attributes["now"] = true_now
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime))


@pytest.fixture
def make_due(sql):
    return lambda timer_id=None, ago="0 s": sql(MAKE_DUE, ago, ago, timer_id)
