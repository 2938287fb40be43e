import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.knowledge.files import pdf
from treadle.cli import main


@pytest.fixture
def knowledge(pool, capsys):
    def run(*args, code=0):
        with pytest.raises(SystemExit) as ended:
            main(["knowledge", *args])
        printed = capsys.readouterr()
        assert ended.value.code == code, printed
        return printed

    return run


@pytest.fixture
def listed(knowledge, tmp_path):
    def run(*args):
        found = json.loads(knowledge("list", "--json", *args).out)
        return {document["source"].removeprefix(f"{tmp_path.resolve()}/") for document in found}

    return run


def write(*names, data=b"Some words."):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)


def test_a_folder_is_added_without_its_clutter(knowledge, listed):
    write("docs/A.TXT", "docs/售后/退货 [1].md", "docs/logo.png", "outside.txt")
    write("docs/.env.txt", "docs/.git/a.txt", "docs/~$draft.docx", "docs/node_modules/a.md")
    Path("docs/link.txt").symlink_to("../outside.txt")

    printed = knowledge("add", "docs", "docs/A.TXT")

    assert printed.out == "Added 2 files (2 passages) for all users.\n"
    assert "link.txt, logo.png" in printed.err
    assert "2/2" in printed.err
    assert listed() == {"docs/A.TXT", "docs/售后/退货 [1].md"}
    assert "退货 [1].md" in knowledge().out


def test_what_is_not_read_is_told_on_adding_and_in_the_list(knowledge):
    write("a.md", data=b"Fees: ![](fees.png)")

    assert "Not read: images (1)." in " ".join(knowledge("add", "a.md").err.split())
    assert "Not read: images (1)." in " ".join(knowledge("list").err.split())
    assert json.loads(knowledge("list", "--json").out)[0]["unread"] == [{"kind": "image", "count": 1, "places": []}]


def test_a_bad_file_is_named_and_stops_no_other(knowledge, listed):
    write("docs/a.txt", data=bytes(range(32)))
    write("docs/b.pdf", data=pdf(""))
    write("docs/z.txt", "sheet.xls")
    os.mkfifo("docs/pipe.txt")

    printed = knowledge("add", "missing.txt", "sheet.xls", "docs", code=1)

    for complaint in (
        "missing.txt: No such file",
        "sheet.xls: This type",
        "a.txt: It is not text",
        "b.pdf: This PDF has no text",
        "pipe.txt: It is not a regular file",
        "5 paths could not be added",
    ):
        assert complaint in printed.err
    assert listed() == {"docs/z.txt"}


def test_adding_again_from_elsewhere_replaces(knowledge, search, monkeypatch):
    write("docs/a.txt")
    knowledge("add", "docs")
    write("docs/a.txt", data=b"Other words.")
    monkeypatch.chdir("docs")

    knowledge("add", "../docs/a.txt")

    assert [hit.text for hit in search("words")] == ["Other words."]


def test_remove_takes_files_folders_and_uploads_of_one_owner(knowledge, listed, add):
    write("docs/a.txt", "docs/b.txt", "docs2/c.txt")
    knowledge("add", "docs", "docs2", "--user", "ana")
    add("upload.txt", "Words.", "ana")
    Path("docs/a.txt").unlink()

    assert "shared documents: 'docs'" in knowledge("remove", "docs", code=1).err
    assert knowledge("--user", "ana", "remove", "docs", "upload.txt", "", code=1).out == "Removed 3 documents.\n"
    assert (listed("--user", "ana"), listed()) == ({"docs2/c.txt"}, set())


@pytest.mark.parametrize("args", [[""], ["empty"], ["a.txt", "--user", ""]])
def test_nothing_is_shared_by_a_slip(knowledge, listed, args):
    write("a.txt")
    Path("empty").mkdir()

    assert "Error" in knowledge("add", *args, code=1).err
    assert listed() == set()


def test_the_command_loads_nothing_heavy_until_it_runs():
    code = "import sys, treadle.cli.commands.knowledge; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert not {"langchain_core", "numpy", "psycopg"} & set(loaded)
