import io
import re

import pytest
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from treadle.cli import output
from treadle.cli.display.markdown import Prose, split_finished


def rendered(text, width=80):
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=width)
    console.print(Prose(text))
    return console.file.getvalue()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("[bank](https://other.example/x)", "bank (https://other.example/x)"),
        ("![logo](https://other.example/x.png)", "https://other.example/x.png"),
        ("[bank][1]\n\n[1]: https://other.example/x", "https://other.example/x"),
        ("a List<String> or <!-- note -->", "a List<String> or <!-- note -->"),
        ("<div>\nblock\n</div>", "<div>\nblock\n</div>"),
        ("|a|b|\n|-|-|\n|`x|y`|last|", "last"),
        (">" * 30 + " deep", "deep"),
        ("[red]x[/red] :smile:", "[red]x[/red] :smile:"),
        ("a&#x202e;b &rlm; &#27;[2J &#155; \x1b[2J", "a\\u202eb \\u200f"),
        ("```\n\x1b[2J\n```", "\\u001b[2J"),
    ],
)
def test_markdown_hides_nothing(text, shown):
    assert shown in rendered(text)
    assert not re.search("[\x1b\x9b\u202e\u200f]", rendered(text))


def test_a_markdown_table_with_an_empty_heading_is_drawn():
    assert re.search("[─━]{3}", rendered("| | b |\n|-|-|\n| x | y |"))  # The rule is heavy before rich 14.3.


def test_a_narrow_markdown_table_folds_its_cells():
    assert rendered(f"| a | b |\n|-|-|\n| {'x' * 70} | {'y' * 70} |", width=40).count("x") == 70


@pytest.mark.parametrize(
    ("text", "finished"),
    [
        ("one\n\ntwo\n", "one\n"),
        ("```\na\n\nb\n", ""),
        ("1. a\n\n2", ""),
        ("1. a\n\n   more\n\n2. b\n", ""),
        ("title\n===\n", ""),
    ],
)
def test_only_blocks_that_cannot_change_are_finished(text, finished):
    assert split_finished(text)[0] == finished


def test_a_piped_table_aligns_chinese_and_cuts_nothing(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    output.print_table(["ID", "TITLE"], [("订单四十二", "@" + "长" * 200), ("a", "@two\nlines\x1b")])
    _, first, second = capsys.readouterr().out.splitlines()
    assert cell_len(first.partition("@")[0]) == cell_len(second.partition("@")[0])
    assert first.endswith("长" * 200)
    assert second.endswith("@two lines\\u001b")


@pytest.mark.parametrize("columns", ["40", "70"])
def test_a_narrow_screen_keeps_keys_whole(capsys, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", columns)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    output.print_table(["KEY", "TEXT"], [("k" * 36, "长" * 90)])
    out = capsys.readouterr().out
    assert "k" * 36 in out
    assert out.count("长") == 90


def test_a_screen_breaks_lines_between_words_under_their_indent():
    console = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=12)
    output.print_wrapped(console, Text("head\n\n  alpha beta gamma"))
    assert [line.rstrip() for line in console.file.getvalue().splitlines()] == ["head", "", "  alpha beta", "  gamma"]
