"""The private PostgreSQL, with real servers."""

import asyncio
import logging
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from treadle.errors import DatabaseError
from treadle.settings import Settings
from treadle.store.local import LocalPostgres, programs
from treadle.store.local.address import SOCKET

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

# A machine without PostgreSQL downloads it once, and not for every test.
DOWNLOADS = Settings().home / "programs"
START = """
import sys, pathlib, treadle.store.local as local
print(local.LocalPostgres(pathlib.Path(sys.argv[1]), programs=pathlib.Path(sys.argv[2])).start(), flush=True)
"""


@pytest.fixture
def server_in():
    servers = []

    def make(home, programs=DOWNLOADS):
        servers.append(LocalPostgres(home, programs=programs))
        return servers[-1]

    yield make
    for server in servers:
        server.stop()


@pytest.fixture
def home(tmp_path):
    return tmp_path / "my home"


@pytest.fixture
def server(server_in, home):
    return server_in(home)


@pytest.fixture
def existing(server, with_data):
    """A server that has its data already, for the tests that are not about the first start."""
    return with_data(server)


@pytest.fixture
def open_folder():
    """A folder that other users can enter, unlike tmp_path."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)


def ask(url, query="SELECT 1"):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(query).fetchone()[0]


def remember(url):
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE notes AS SELECT '你好' AS note")


def recall(url):
    return ask(url, "SELECT note FROM notes")


def postmaster(server):
    return int((server.status().data / "postmaster.pid").read_text().split()[0])


def starter(home, *, launcher=(), then="", **options):
    command = [*launcher, sys.executable, "-c", START + then, home, DOWNLOADS]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def kill_postmaster(server):
    os.kill(postmaster(server), signal.SIGKILL)
    wait_until(lambda: not server.status().running)


def test_nothing_is_created_before_the_first_start(server, home):
    status = server.status()
    assert (status.running, status.version) == (False, None)
    assert server.stop() is False
    assert not home.exists()


def test_start_stop_and_start_again(server, home):
    url = server.start()
    remember(url)
    pid = postmaster(server)
    assert server.start() == url
    assert postmaster(server) == pid
    assert ask(url, "SHOW is_superuser") == "on"
    assert ask(url, "SHOW listen_addresses") == ""

    status = server.status()
    assert (status.running, status.url, status.data) == (True, url, home / "postgres" / "data")
    assert status.version == int(ask(url, "SHOW server_version_num")) // 10_000

    with psycopg.connect(url):
        assert server.stop() is True
    assert server.stop() is False
    assert not server.status().running
    assert recall(server.start()) == "你好"


@pytest.mark.parametrize(
    "name", ["数据 it's 100%+&=#?", 'a,b "c" $HOME `d` \\e', "long" * 50], ids=["chinese", "quotes", "long"]
)
@pytest.mark.heavy
def test_awkward_paths(server_in, tmp_path, name):
    server = server_in(tmp_path / name)
    assert ask(server.start(), "SHOW data_directory") == str(tmp_path / name / "postgres" / "data")


def test_the_link_for_a_long_path_is_restored_and_never_borrowed(server_in, with_data, tmp_path):
    server = with_data(server_in(tmp_path / ("long" * 30)))
    link = Path(conninfo_to_dict(server.start())["host"])
    link.unlink()
    assert server.status().running

    link.symlink_to(tmp_path)
    with pytest.raises(DatabaseError, match="something else has it"):
        server.start()
    link.unlink()

    assert ask(server.start()) == 1
    server.stop()
    assert not link.is_symlink()


def test_the_callers_environment_changes_nothing(server, tmp_path, monkeypatch):
    elsewhere = str(tmp_path / "elsewhere")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for name, value in {
            "PGHOST": elsewhere,
            "PGHOSTADDR": "127.0.0.1",
            "PGPORT": str(unused.getsockname()[1]),
            "PGDATA": elsewhere,
            "PGUSER": "other",
            "PGPASSWORD": "other",
            "PGDATABASE": "other",
            "PGOPTIONS": "-c default_transaction_read_only=on",
            "PGCLIENTENCODING": "LATIN1",
            "PGSSLMODE": "require",
            "PGGSSENCMODE": "require",
            "PGCHANNELBINDING": "require",
            "PGREQUIREAUTH": "scram-sha-256",
            "PGREQUIREPEER": "other",
            "PGTARGETSESSIONATTRS": "standby",
            "LC_ALL": "zh_CN.GBK",
        }.items():
            monkeypatch.setenv(name, value)
        url = server.start()
        remember(url)
        assert ask(url, "SHOW server_encoding") == "UTF8"
        assert ask(url, "SELECT lower('É') || note FROM notes") == "é你好"
    assert not Path(elsewhere).exists()


def test_a_variable_that_breaks_every_client_is_named(server, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(DatabaseError, match="PGSERVICE"):
        patch.setenv("PGSERVICE", "undefined")
        server.start()


@pytest.mark.heavy
def test_processes_that_start_at_once_share_one_server(server, home):
    starters = [starter(home) for _ in range(3)]
    # This reads to the end of each pipe, so it would hang if the server held one.
    outputs = {process.communicate()[0].strip() for process in starters}
    assert outputs == {server.status().url}
    assert ask(outputs.pop()) == 1


def test_ctrl_c_does_not_reach_the_server(existing, home):
    wait = "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL); print(flush=True); signal.pause()"
    with starter(home, then=wait, start_new_session=True) as process:
        url = process.stdout.readline().strip()
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
    assert os.getsid(postmaster(existing)) != process.pid
    assert ask(url) == 1


@pytest.mark.parametrize("state", ["reused", "zombie"])
@pytest.mark.heavy
def test_kill_9_and_a_stale_pid(existing, state):
    remember(existing.start())
    data = existing.status().data
    kill_postmaster(existing)
    # Under the server's own account, where PostgreSQL would take it for a live postmaster.
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=data.stat().st_uid) as stranger:
        if state == "zombie":
            stranger.kill()
        for file in (data / "postmaster.pid", data.parent / f"{SOCKET}.lock"):
            file.write_bytes(b"%d\n" % stranger.pid + file.read_bytes().partition(b"\n")[2])
        assert not existing.status().running
        assert existing.stop() is False
        assert recall(existing.start()) == "你好"
    assert stranger.returncode == (0 if state == "reused" else -signal.SIGKILL)


def test_a_busy_backend_that_outlives_its_postmaster_is_ended(existing):
    url = existing.start()
    remember(url)
    with psycopg.connect(url, autocommit=True) as busy, ThreadPoolExecutor(1) as thread:
        busy.execute("SET statement_timeout = '150s'")
        query = thread.submit(busy.execute, "DO $$ BEGIN LOOP END LOOP; END $$")
        wait_until(lambda: ask(url, "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'DO%'"))
        kill_postmaster(existing)
        assert recall(existing.start()) == "你好"
        assert isinstance(query.exception(), psycopg.OperationalError)


@pytest.mark.heavy
def test_kill_9_while_initdb_runs_on(server, home):
    with starter(home) as process:
        wait_until((home / "postgres" / "data.new" / "PG_VERSION").exists)
        process.kill()
    assert ask(server.start()) == 1


def test_what_a_crashed_initdb_left_is_not_data(server, home):
    draft = home / "postgres" / "data.new"
    draft.mkdir(parents=True)
    (draft / "PG_VERSION").write_text("15\n")
    assert server.status().version is None
    assert ask(server.start()) == 1


@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("14", r"PostgreSQL 14, which is too old.*pg_upgrade"),
        ("99", r"PostgreSQL 99, which is not installed.*install PostgreSQL 99"),
        ("", r"no readable PG_VERSION.*backup"),
    ],
)
def test_data_of_another_version_is_left_untouched(server, home, version, message):
    data = home / "postgres" / "data"
    data.mkdir(parents=True)
    (data / "PG_VERSION").write_text(version)
    before = data.stat()
    with pytest.raises(DatabaseError, match=message):
        server.start()
    assert data.stat().st_ctime_ns == before.st_ctime_ns
    assert {file.name: file.read_text() for file in data.iterdir()} == {"PG_VERSION": version}


def test_the_datas_version_is_preferred_to_the_newest(tmp_path, monkeypatch):
    folders = {version: tmp_path / str(version) for version in (14, 16, 17)}
    for version, folder in folders.items():
        folder.mkdir()
        for name in ("initdb", "postgres"):
            (folder / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) {version}.1'")
            (folder / name).chmod(0o700)
    monkeypatch.setattr(programs, "_installed", folders.values)
    found = [programs.find_programs(tmp_path, version) for version in (None, 16, 14)]
    assert found == [folders[17], folders[16], None]


def test_a_failed_start_quotes_the_server(existing):
    existing.start()
    existing.stop()
    (existing.status().data / "postgresql.auto.conf").write_text("no_such_setting = 1\n")
    with pytest.raises(DatabaseError, match=r"(?s)no_such_setting.*server\.log"):
        existing.start()


def test_a_home_that_cannot_be_made(server, home):
    home.touch()
    with pytest.raises(DatabaseError, match="Set TREADLE_HOME"):
        server.start()


@pytest.mark.heavy
def test_without_postgresql_it_is_downloaded_once(server_in, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(programs, "_installed", list)
    downloads = tmp_path / "程序, it's here"
    interrupted = downloads / f"postgresql-{programs.DOWNLOAD_VERSION}" / "bin"
    interrupted.mkdir(parents=True)
    (interrupted / "postgres").write_text("cut off")
    servers = [server_in(tmp_path / name, downloads) for name in ("one", "two")]

    with caplog.at_level(logging.INFO, "treadle.store"), ThreadPoolExecutor(2) as threads:
        urls = list(threads.map(LocalPostgres.start, servers))

    assert [server.status().version for server in servers] == [programs.DOWNLOAD_VERSION] * 2
    assert [ask(url, "SELECT timezone('Asia/Shanghai', to_timestamp(0))").hour for url in urls] == [8, 8]
    (record,) = (record for record in caplog.records if record.name == "treadle.store")
    assert "conda-forge" in record.message


def test_a_failed_download_says_what_to_do_also_inside_an_event_loop(server_in, home, monkeypatch):
    async def offline(prefix, packages):
        raise ConnectionError("no route")

    async def start():
        server_in(home, None).start()

    monkeypatch.setattr(programs, "_installed", list)
    monkeypatch.setattr(programs, "_install", offline)
    with pytest.raises(DatabaseError, match=r"no route.*install PostgreSQL"):
        asyncio.run(start())


@pytest.mark.parametrize("name", ['a"b', "a$b", "long" * 60], ids=["quote", "dollar", "long"])
def test_programs_that_could_not_run_from_home_go_to_the_cache(tmp_path, monkeypatch, name):
    monkeypatch.setattr(programs, "_installed", list)
    monkeypatch.setattr(programs.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(programs, "_download", lambda folder: folder)
    assert programs.find_programs(tmp_path / name, None) == tmp_path / "cache" / "programs"


def test_parent_folders_keep_their_modes(server_in, tmp_path):
    closed = tmp_path / "closed"
    closed.mkdir(mode=0o700)
    folder = server_in(closed / "home").status().data.parent
    server_in(closed / "home").start()
    assert [path.stat().st_mode & 0o777 for path in (closed, folder.parent, folder)] == [0o700] * 3


@as_root
@pytest.mark.parametrize("user", ["nobody", "daemon"])
@pytest.mark.heavy
def test_no_other_user_can_connect(open_folder, server_in, user):
    server = server_in(open_folder)
    url = server.start()
    folder = server.status().data.parent

    def connect_as_user():
        # In a process of its own, which changes user only after its imports.
        code = "import os, sys, psycopg; os.setuid(int(sys.argv[1])); psycopg.connect(sys.argv[2])"
        command = [sys.executable, "-c", code, str(pwd.getpwnam(user).pw_uid), url]
        return subprocess.run(command, capture_output=True, text=True).stderr

    assert "Permission denied" in connect_as_user()
    folder.chmod(0o777)
    (folder / SOCKET).chmod(0o777)
    assert "Peer authentication failed" in connect_as_user()
    server.stop()


@as_root
@on_linux
def test_root_with_a_containers_capabilities(server, home):
    docker = "chown dac_override fowner fsetid kill setgid setuid setpcap net_bind_service sys_chroot setfcap"
    launcher = ["setpriv", "--bounding-set=-all," + ",".join(f"+{name}" for name in docker.split())]
    remember(starter(home, launcher=launcher).communicate()[0].strip())
    kill_postmaster(server)
    assert recall(starter(home, launcher=launcher).communicate()[0].strip()) == "你好"


@as_root
@on_linux
def test_root_without_the_capabilities_is_told_which(server, home):
    output, _ = starter(home, launcher=["setpriv", "--bounding-set=-setuid"]).communicate()
    assert "CAP_SETUID" in output
    assert server.status().version is None


@as_root
def test_a_copy_made_by_root_starts(existing, server_in, home, tmp_path):
    remember(existing.start())
    existing.stop()
    shutil.copytree(home, tmp_path / "copy")
    assert recall(server_in(tmp_path / "copy").start()) == "你好"


@as_root
def test_another_users_folder_is_refused(home):
    (home / "postgres").mkdir(parents=True)
    shutil.chown(home / "postgres", "daemon")
    with pytest.raises(DatabaseError, match="belongs to another user"):
        LocalPostgres(home).start()
