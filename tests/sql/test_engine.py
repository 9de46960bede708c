"""The engine's life: start, cancel, memory limit, crash. These tests have clusters of their own."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from firn_tools.cluster import Cluster, running_cluster
from harness import Database, fails, freeze, wait_until


@pytest.fixture(scope="module")
def own_cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("engine"), {"firn.memory_limit": "256MB"}) as cluster:
        yield cluster


@pytest.fixture
def db(own_cluster):
    database = Database(own_cluster, "engine")
    database.run("CREATE TABLE t USING iceberg AS SELECT generate_series(1, 100000) AS a")
    yield database
    database.drop()


def threads(pid):
    return set(Path(f"/proc/{pid}/task").iterdir())


def kill_engine(cluster):
    pid = cluster.engine_pid()
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{pid}").exists())


def test_a_backend_hears_cancel_and_timeout_while_the_engine_hangs(db):
    pid = db.cluster.engine_pid()
    freeze(pid)
    try:
        for sql in ("SELECT count(*) FROM t", "INSERT INTO t SELECT generate_series(1, 5000000)"):
            fails(db, f"SET LOCAL statement_timeout = '100ms'; {sql}", "57014")
        db.cancel_in_engine("SELECT count(*) FROM t")
    finally:
        os.kill(pid, signal.SIGCONT)
    assert db.value("SELECT count(*) FROM t") == 100_000


def test_a_cancel_stops_the_engines_work(db):
    pid = db.cluster.engine_pid()
    db.settled_folder("t")
    busy = threads(pid)
    # Far more work than the wait below allows.
    endless = "SELECT count(*) FROM t x, t y, t z WHERE x.a::float8 + y.a + z.a < 0"
    fails(db, f"SET LOCAL statement_timeout = '300ms'; {endless}", "57014")
    # The connection's thread has ended. A count would not show it, since jemalloc starts threads as it needs them.
    wait_until(lambda: busy - threads(pid))


def test_commits_keep_the_backends_connection_to_the_engine(db):
    def sockets():
        targets = (os.readlink(path) for path in Path(f"/proc/{db.connection.get_backend_pid()}/fd").iterdir())
        return {target for target in targets if target.startswith("socket:")}

    db.run("SELECT sum(a) FROM t")
    before = sockets()
    db.run("INSERT INTO t VALUES (1)")
    assert len(before) > 1 and sockets() == before


def test_scans_that_are_abandoned_midway_leave_the_engine_running(db):
    db.run(
        "CREATE TABLE u USING iceberg WITH (partition_by = 'k') AS SELECT a % 30 AS k, a FROM t, generate_series(1, 6)"
    )
    pid = db.cluster.engine_pid()
    for _ in range(100):
        assert len(db.rows("SELECT * FROM u WHERE abs(a) > 0 LIMIT 1")) == 1
    assert db.cluster.engine_pid() == pid


def test_an_engine_crash_fails_only_the_statements_that_use_it(db):
    reader, writer = db.session(), db.session()
    db.run("INSERT INTO t SELECT generate_series(1, 3000000)")
    reader.run("BEGIN; DECLARE c NO SCROLL CURSOR FOR TABLE t; FETCH 1 c")
    writer.run("BEGIN; INSERT INTO t SELECT generate_series(-20000, -1); DELETE FROM t WHERE a = -5")
    kill_engine(db.cluster)
    assert fails(reader, "MOVE ALL c", "58000").message_hint
    writer.run("COMMIT")
    assert db.value("SELECT count(*) FROM t WHERE a < 0") == 19_999


def test_the_view_follows_the_engine_and_never_waits_for_it(db):
    state = "SELECT pid, started_at, restarts, memory_bytes > 0 FROM firn.engine"
    ((pid, started_at, restarts, has_memory),) = db.rows(state)
    assert pid == db.cluster.engine_pid() and has_memory
    wait_until(lambda: db.value("SELECT metadata_cache_bytes FROM firn.engine") > 0)
    supervisor = int(Path(f"/proc/{pid}/stat").read_text().split()[3])
    try:
        for process in (supervisor, pid):
            freeze(process)
        assert db.rows(state) == [(pid, started_at, restarts, True)]
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: db.rows(state) == [(None, None, restarts, None)])
    finally:
        os.kill(supervisor, signal.SIGCONT)
    assert db.value("SELECT count(*) FROM t") == 100_000
    assert db.rows("SELECT pid, started_at > %s, restarts FROM firn.engine", started_at) == [
        (db.cluster.engine_pid(), True, restarts + 1)
    ]


def test_rows_lost_with_the_engine_cannot_be_committed_by_catching_the_error(db):
    db.run(
        """CREATE FUNCTION swallow(i int) RETURNS int LANGUAGE plpgsql AS $$
           BEGIN
             IF i = 20000 THEN
               PERFORM pg_advisory_xact_lock(1);
               BEGIN PERFORM count(*) FROM t; EXCEPTION WHEN OTHERS THEN END;
             END IF;
             RETURN i;
           END $$"""
    )
    db.run("SELECT pg_advisory_lock(1)")
    insert = db.start_blocked(db.session(), "INSERT INTO t SELECT swallow(i) FROM generate_series(1, 20000) i")
    kill_engine(db.cluster)
    db.run("SELECT pg_advisory_unlock(1)")
    assert insert.exception().pgcode == "58000"
    assert db.value("SELECT count(*) FROM t") == 100_000


def test_work_beyond_the_memory_limit_spills(db):
    rows = "SELECT i % 300 AS k, repeat(md5(i::text), 8) AS s FROM generate_series(1, 1200000) i"
    db.run(f"CREATE TABLE wide USING iceberg WITH (partition_by = 'k') AS {rows}")
    assert db.row_counts("wide") == [4000] * 300
    assert db.value("SELECT count(*) FROM (SELECT DISTINCT s FROM wide) d") == 1_200_000


def test_the_engine_ends_with_the_server_and_tables_survive_a_crash(tmp_path):
    with running_cluster(tmp_path / ("a long path " * 9), {"synchronous_commit": "off"}) as cluster:
        session = cluster.connect()
        session.run("CREATE TABLE t (a int) USING iceberg")
        session.run("INSERT INTO t VALUES (1)")
        engine, backend = cluster.engine_pid(), session.connection.get_backend_pid()
        os.kill(backend, signal.SIGKILL)
        wait_until(lambda: cluster.log().count("ready to accept connections") == 2)
        assert cluster.connect().rows("TABLE t") == [(1,)]
        assert cluster.engine_pid() != engine
        cluster.stop()
        assert not Path(f"/proc/{cluster.engine_pid()}").exists()
        cluster.start()
        assert cluster.connect().rows("TABLE t") == [(1,)]


def test_without_preloading_the_error_says_what_to_do(tmp_path):
    cluster = Cluster(tmp_path, {"shared_preload_libraries": ""}, {})
    try:
        with pytest.raises(RuntimeError, match="Add pg_firn to shared_preload_libraries"):
            cluster.start()
    finally:
        cluster.stop()


def test_the_extension_needs_no_library_but_libc(db):
    loaded = Path(db.value("SHOW dynamic_library_path").split(":")[0]) / "pg_firn.so"
    dynamic = subprocess.check_output(["readelf", "-d", loaded], text=True)
    needed = {line.split("[")[1].split(".so")[0] for line in dynamic.splitlines() if "(NEEDED)" in line}
    assert "libc" in needed and needed <= {"libc", "libm", "libdl", "libpthread", "ld-linux-x86-64", "ld-linux-aarch64"}


def test_an_error_amid_streamed_rows_keeps_its_code(db):
    db.run("CREATE TABLE many USING iceberg AS SELECT generate_series(1, 500000) AS i")
    for bad in range(125_000, 500_000, 15_000):
        fails(db, f"COPY (SELECT 1 / (i - {bad}) FROM many) TO '/dev/null'", "22012")
