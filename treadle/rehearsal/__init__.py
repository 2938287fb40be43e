"""Playing saved conversations against an agent, with every tool answered from the recording."""

from treadle.cases.reading import load_cases
from treadle.rehearsal.report import Report
from treadle.rehearsal.runner import rehearse
from treadle.rehearsal.saving import case_of

__all__ = ["Report", "case_of", "load_cases", "rehearse"]
