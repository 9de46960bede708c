"""A local warehouse: the order of syncs, a full disk and a failed sync."""

from errno import EIO, ENOSPC

import pytest

from firn_tools.cluster import running_cluster
from harness import BUFFERED, Database, fails, without_hints
from safety.interposer import Disk

CHANGES = [
    "CREATE TABLE u USING iceberg WITH (partition_by = 'bucket(3, a)', format_version = 3) AS TABLE t",
    "INSERT INTO t VALUES (0)",
    "INSERT INTO t SELECT generate_series(1, 50000)",
    "BEGIN; DELETE FROM t WHERE a = 5; DELETE FROM u WHERE a = 5; COMMIT",
    "UPDATE t SET a = -a WHERE a % 2 = 0",
    "ALTER TABLE t ADD b int",
    "SELECT firn.create_tag('t', 'tag')",
    "VACUUM FULL t",
]


@pytest.fixture
def db(tmp_path, interposer):
    settings = {"synchronous_commit": "off", "autovacuum": "off", "wal_writer_delay": "10s"}
    with running_cluster(tmp_path / "cluster", settings, interposer.environment) as cluster:
        database = Database(cluster, "faults")
        database.run("CREATE TABLE t USING iceberg AS SELECT generate_series(1, 1000) AS a")
        yield database


def test_files_and_folders_are_durable_before_the_commit_record(db, interposer):
    backend, disk = db.connection.get_backend_pid(), Disk()
    for _, call, path in interposer.new_calls():
        disk.apply(call, path)
    for sql in CHANGES:
        db.run(sql)
        steps = []
        for pid, call, path in interposer.new_calls():
            disk.apply(call, path)
            if pid == backend and "pg_wal" in path.parts:
                # An earlier commit's hint may be under way. No commit refers to it.
                assert not without_hints(disk.at_risk()), sql
                steps.append(f"{call} log")
            elif call == "write" and path.name.endswith(".metadata.json"):
                steps.append("write metadata")
        assert "write metadata" in steps and steps[-2:] == ["write log", "sync log"], sql
    assert db.stored_files() <= disk.known


@pytest.mark.parametrize("table", ["heap", "t"])
def test_a_small_commit_waits_for_the_log_only_under_synchronous_commit(db, interposer, table):
    db.run(f"CREATE TABLE heap AS TABLE t; ALTER TABLE t SET ({BUFFERED})")
    backend = db.connection.get_backend_pid()
    for change in ("INSERT INTO {} VALUES (-{})", "UPDATE {} SET a = 0 WHERE a = {}", "DELETE FROM {} WHERE a = 1{}"):
        interposer.new_calls()
        assert db.run(change.format(table, 1)) == 1
        assert not [call for pid, call, path in interposer.new_calls() if pid == backend and "pg_wal" in path.parts]

        db.run("BEGIN; SET LOCAL synchronous_commit = on")
        assert db.run(change.format(table, 2)) == 1
        before_commit = db.value("SELECT pg_current_wal_insert_lsn()")
        db.run("COMMIT")
        assert db.value("SELECT pg_current_wal_flush_lsn() > %s", before_commit)


@pytest.mark.parametrize(("call", "errno", "code"), [("write", ENOSPC, "53100"), ("sync", EIO, "58030")])
def test_a_commit_that_the_disk_fails_changes_nothing(db, interposer, call, errno, code):
    db.run("CREATE TABLE h (a int)")
    files = db.stored_files()
    for part in ("/data", ".parquet", ".avro", ".metadata.json", "/metadata"):
        with interposer.rule("before", call, part, errno=errno):
            error = fails(db, "WITH moved AS (DELETE FROM t WHERE a < 9 RETURNING a) INSERT INTO h TABLE moved", code)
            assert "warehouse" in error.message_primary and error.message_hint
            fails(db, "VACUUM FULL t", code)
        assert db.rows("SELECT count(*), (SELECT count(*) FROM h) FROM t") == [(1000, 0)]
        db.wait_for_stored_files(files)
    db.run("DELETE FROM t WHERE a < 9")
    db.assert_pyiceberg_agrees("t")


def test_a_full_disk_fails_a_spill_alone(db, interposer):
    db.run("ALTER SYSTEM SET firn.memory_limit = '256MB'")
    db.cluster.stop()
    db.cluster.start()
    db.reconnect()
    db.run("CREATE TABLE wide USING iceberg AS SELECT repeat(md5(i::text), 8) AS s FROM generate_series(1, 900000) i")
    query = "SELECT max(n) FROM (SELECT row_number() OVER (ORDER BY s COLLATE ucs_basic) AS n FROM wide) d"
    with interposer.rule("before", "write", "/pgsql_tmp_firn/", errno=ENOSPC):
        fails(db, query, "53100")
        assert db.value("SELECT count(*) FROM t") == 1000
    assert db.value(query) == 900_000
