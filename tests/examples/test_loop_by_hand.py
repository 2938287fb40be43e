from pathlib import Path

from tests.standin import calls, script
from tests.test_docs import examples


def test_both_loops_in_the_manual_run_the_tool(database, standin, capsys):
    """As they are written, the stand-in answers at once, and the body of the loop never runs."""
    message = script(calls(("course_length", {"code": "PY1"})), "Six weeks.")
    names = {}

    for example in examples(Path(__file__).parents[2] / "docs" / "examples.md"):
        exec(example.replace('"How long is PY1?"', repr(message)), names)
        assert standin.sent[-1]["content"] == "6 weeks"

    assert capsys.readouterr().out == "Six weeks.\n" * 2
    assert standin.refusals == []
