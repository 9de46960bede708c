"""The background worker."""

import pyarrow as pa
import pytest

from harness import Database, checked_cluster, local_path, wait_until, without_hints

SETTINGS = {"fsync": "off", "autovacuum_naptime": "1", "firn.max_snapshot_age": "0", "firn.file_retention": "0"}
WORKERS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'pg_firn maintenance worker'"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with checked_cluster(tmp_path_factory.mktemp("worker"), {**SETTINGS, "deadlock_timeout": "50ms"}) as started:
        yield started


def fill(db, table, commits=6):
    db.run(f"CREATE TABLE {table} (id int) USING iceberg WITH (autovacuum_enabled = false)")
    for i in range(commits):
        db.run(f"INSERT INTO {table} SELECT generate_series({i * 100 + 1}, {i * 100 + 100})")


def release(db, *tables):
    db.run("; ".join(f"ALTER TABLE {table} RESET (autovacuum_enabled)" for table in tables))


def summary(db, table, columns="data_files"):
    return db.value(f"SELECT {columns} FROM firn.tables WHERE table_name = %s::regclass", table)


def test_it_works_by_thresholds_in_every_database_and_past_a_failure(db, new_database):
    other = new_database()
    for table, commits in (("broken", 6), ("off", 6), ("few", 2), ("holed", 1), ("dropped", 1), ("busy", 6), ("t", 6)):
        fill(db, table, commits)
    fill(other, "t")
    local_path(db.files("broken")[0]).unlink()
    folder = db.table_folder("dropped")
    db.run("DELETE FROM holed WHERE id % 7 = 0; DROP TABLE dropped")
    release(db, "broken", "few", "holed", "busy", "t")
    holder = db.session()
    holder.run("BEGIN; SELECT FROM busy FOR UPDATE")
    db.run("INSERT INTO busy SELECT 0")
    release(other, "t")

    wait_until(
        lambda: summary(db, "t") == summary(other, "t") == 1 and summary(db, "holed", "position_delete_files") == 0
    )
    assert (summary(db, "off"), summary(db, "few")) == (6, 2)
    assert "could not open file" in summary(db, "broken", "last_error")
    holder.run("COMMIT")
    wait_until(lambda: not folder.exists() and len(without_hints(db.table_folder("t").glob("*/*"))) == 4)
    wait_until(lambda: db.value("SELECT reltuples FROM pg_class WHERE relname = 't'") == 600)
    assert db.value("SELECT sum(id) FROM t") == 180300


def test_it_never_keeps_a_branch_from_being_published(db):
    fill(db, "t")
    fill(db, "witness")
    db.run("SELECT firn.create_branch('t', 'audit'); SET firn.branch = 'audit'")
    for i in range(3):
        db.run(f"INSERT INTO t VALUES (-{i})")
    db.run("RESET firn.branch")
    release(db, "t", "witness")
    wait_until(lambda: summary(db, "witness") == 1 and summary(db, "t", "snapshots") == 4)
    db.run("SELECT firn.fast_forward('t', 'main', 'audit'); SELECT firn.drop_branch('t', 'audit')")
    wait_until(lambda: summary(db, "t") == 1)
    assert db.value("SELECT count(*) FROM t") == 603


def test_it_yields_to_a_lock_and_to_drop_database(cluster):
    db = Database(cluster, "doomed")
    fill(db, "t")
    # The worker gets as far as recording its commit, and waits there with its locks.
    blocker = db.session()
    waiting = f"{WORKERS} AND wait_event_type = 'Lock'"
    blocker.run("BEGIN; CREATE INDEX ON firn.table_pointers (relid)")  # For its SHARE lock: LOCK TABLE refuses it.
    db.run("UPDATE pg_class SET reloptions = NULL WHERE relname = 't'")
    wait_until(lambda: db.value(waiting) == 1)
    db.run("BEGIN; LOCK t; COMMIT")
    wait_until(lambda: db.value(waiting) == 1)
    admin = cluster.connect()
    for session in (db, blocker):
        session.close()
    admin.run("DROP DATABASE doomed")
    admin.close()


def test_it_goes_past_an_early_commit(db):
    fill(db, "t")
    fill(db, "witness")
    row = pa.table({"id": pa.array([0], pa.int32())})
    user = db.session()
    user.run("BEGIN; " + db.outside_commit("t", lambda table: table.append(row)))
    db.run("UPDATE pg_class SET reloptions = NULL WHERE relname IN ('t', 'witness')")  # ALTER TABLE would wait.
    wait_until(lambda: summary(db, "witness") == 1)
    user.run("DELETE FROM t WHERE id = 1; COMMIT")
    wait_until(lambda: summary(db, "t") == 1)
    assert db.value("SELECT count(*) FROM t") == 600


def test_it_takes_its_turn_among_updates_once_files_pile_up(db):
    db.run("CREATE TABLE t (id int) USING iceberg")
    first, second = db.session(), db.session()
    first.run("BEGIN; DELETE FROM t WHERE id < 0")
    for i in range(25):
        db.run(f"INSERT INTO t VALUES ({i})")
    wait_until(lambda: db.value(f"{WORKERS} AND wait_event_type = 'Lock'") == 1)
    update = db.start_blocked(second, "BEGIN; DELETE FROM t WHERE id < 0")
    first.run("COMMIT")
    update.result()
    assert summary(db, "t") == 1


@pytest.fixture
def slow_autovacuum(db):
    with db.server_settings(autovacuum_vacuum_cost_delay=100, autovacuum_vacuum_cost_limit=1):
        yield


def test_it_waits_for_autovacuum_to_leave_a_table(db, slow_autovacuum):
    db.run("CREATE TABLE t (body text) USING iceberg WITH (write_buffer = true)")
    db.run("INSERT INTO t SELECT repeat('x', 800) FROM generate_series(1, 9000)")
    autovacuum = "FROM pg_stat_activity WHERE datname = current_database() AND query ~ '^autovacuum: VACUUM.*\\.t$'"
    wait_until(lambda: db.value(f"SELECT count(*) {autovacuum}") == 1)
    for _ in range(6):
        db.run("INSERT INTO t VALUES ('y')")
        db.run("SELECT firn.flush('t')")
    assert summary(db, "t") == 6

    def compacts_once_autovacuum_ends():
        db.run(f"SELECT pg_cancel_backend(pid) {autovacuum} AND ({WORKERS} AND wait_event = 'VacuumDelay') = 1")
        return summary(db, "t") == 1

    wait_until(compacts_once_autovacuum_ends)
    assert "canceling autovacuum task" in db.cluster.log()


def test_a_large_dropped_table_is_deleted_over_several_visits(db):
    db.run(f"ALTER DATABASE {db.name} SET log_min_messages = debug1")  # Early: a worker reads it when it connects.
    db.run("CREATE TABLE t USING iceberg WITH (partition_by = 'id') AS SELECT generate_series(1, 1200) AS id")
    folder = db.table_folder("t")
    db.run("DROP TABLE t")
    wait_until(lambda: db.value("SELECT count(*) FROM firn.dropped_tables") == 0)
    assert f'deleted 1000 files of a dropped table in "file://{folder}"' in db.cluster.log() and not folder.exists()
