"""The differences that the differential test allows are those that the docs list."""

import re
from pathlib import Path

from tests.parity.comparison import ABSENT, Mismatch, mismatches
from tests.parity.differences import DIFFERENCES, explanation_of

PAGE = Path(__file__).parents[2] / "docs" / "differences.md"


def test_the_docs_list_what_the_test_allows():
    compared, _, _ = PAGE.read_text("utf-8").partition("## Not compared")

    assert re.findall(r"^\| \*\*(.+?)\*\* \|", compared, re.M) == list(DIFFERENCES)


def test_only_ids_and_times_are_passed_over():
    reference = {"state": {"id": "a" * 32, "at": "2026-01-01T00:00:00Z", "values": {"count": 1, "trail": ["a", "b"]}}}
    treadle = {"state": {"id": "b" * 32, "at": "2026-01-02T00:00:00+00:00", "values": {"count": True, "trail": ["a"]}}}

    found = list(mismatches("plain_runs", reference, treadle))

    assert found == [
        Mismatch("plain_runs/state/values.count", 1, True),
        Mismatch("plain_runs/state/values.trail.1", "b", ABSENT),
    ]
    assert not any(map(explanation_of, found))
