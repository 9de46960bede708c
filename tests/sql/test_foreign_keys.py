"""Foreign keys between heap and Iceberg tables, beside heap twins. The Iceberg rows are in files."""

import itertools

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import fails

MIXES = [("iceberg", "iceberg"), ("iceberg", "heap"), ("heap", "iceberg")]
ACTIONS = ["NO ACTION", "RESTRICT", "CASCADE", "SET NULL", "SET DEFAULT"]


def flush_all(db):
    db.run("SELECT firn.flush(oid) FROM pg_class WHERE 'write_buffer=true' = ANY (reloptions)")


def make_tables(twins, methods, clauses=""):
    for session, (of_parent, of_child) in ((twins.heap, ("heap", "heap")), (twins.ice, methods)):
        session.run(
            f"""DROP TABLE IF EXISTS parent, child;
                CREATE TABLE parent (id int PRIMARY KEY, n int) USING {of_parent};
                CREATE TABLE child (id int, parent int DEFAULT 5 REFERENCES parent {clauses}) USING {of_child};
                INSERT INTO parent SELECT generate_series(1, 6), 0; INSERT INTO child VALUES (1, 1), (2, 1), (3, 2)"""
        )
    flush_all(twins.db)


@pytest.fixture(params=MIXES, ids="-".join)
def methods(request):
    return request.param


@pytest.fixture
def pair(twins, methods):
    """Two sessions on the Iceberg side."""
    make_tables(twins, methods, "ON DELETE CASCADE")
    other = twins.db.session()
    other.run("SET search_path = ice")
    return twins.ice, other


def test_every_action(twins, methods):
    changes = [
        "INSERT INTO child VALUES (4, 9)",
        "INSERT INTO child VALUES (4, NULL), (5, 3)",
        "UPDATE child SET parent = 9 WHERE id = 1",
        "UPDATE parent SET n = 1",
        "UPDATE parent SET id = 10 WHERE id = 1",
        "DELETE FROM parent WHERE id IN (2, 6)",
        "DELETE FROM parent WHERE id = 5",
        "TRUNCATE parent",
    ]
    for action in ACTIONS:
        make_tables(twins, methods, f"ON UPDATE {action} ON DELETE {action}")
        for change in changes:
            twins.compare(change)
            twins.run("TABLE child", "TABLE parent")
            flush_all(twins.db)


def test_a_deferred_foreign_key(twins, methods):
    make_tables(twins, methods, "DEFERRABLE INITIALLY DEFERRED")
    twins.run("BEGIN", "DELETE FROM parent WHERE id = 1", "INSERT INTO parent VALUES (1)", "COMMIT")
    twins.run("BEGIN", "INSERT INTO child VALUES (9, 9)", "DELETE FROM child WHERE id = 9", "COMMIT")
    twins.run("BEGIN", "INSERT INTO child VALUES (9, 9)", "UPDATE child SET id = 10 WHERE id = 9")
    twins.fail("COMMIT", "23503")


def test_adding_one_checks_the_rows_in_files(twins, methods):
    make_tables(twins, methods)
    add = "ALTER TABLE child ADD CONSTRAINT k FOREIGN KEY (id) REFERENCES parent"
    twins.run("INSERT INTO child VALUES (7, 1)")
    flush_all(twins.db)
    twins.fail(add, "23503")
    twins.run(f"{add} NOT VALID", "DELETE FROM child WHERE id = 7", "ALTER TABLE child VALIDATE CONSTRAINT k")


def test_large_statements_uphold_it(twins):
    make_tables(twins, ("iceberg", "iceberg"), "ON DELETE CASCADE")
    load = "INSERT INTO child SELECT i, CASE WHEN i < 11000 THEN 4 ELSE {} END FROM generate_series(1, 11000) i"
    twins.fail(load.format(9), "23503")
    twins.run(load.format(3), "DELETE FROM parent WHERE id = 4", "TABLE child")


def test_a_new_child_keeps_its_parent_but_lets_it_be_updated(twins, pair):
    first, second = pair
    first.run("BEGIN; INSERT INTO child VALUES (9, 3)")
    second.run("SET lock_timeout = '10s'; UPDATE parent SET n = 1 WHERE id = 3")
    flush_all(twins.db)
    waiting = twins.db.start_blocked(second, "UPDATE parent SET id = 30 WHERE id = 3")
    first.run("COMMIT")
    assert waiting.exception().pgcode == "23503"


def test_a_new_child_waits_for_the_deletion_of_its_parent(twins, pair):
    first, second = pair
    first.run("BEGIN; DELETE FROM parent WHERE id = 3")
    waiting = twins.db.start_blocked(second, "INSERT INTO child VALUES (9, 3)")
    flush_all(twins.db)
    first.run("COMMIT")
    assert waiting.exception().pgcode == "23503"


def test_above_read_committed_a_cascade_fails_only_for_a_child_that_it_cannot_see(twins, pair):
    first, second = pair
    for parent, flushes in itertools.zip_longest([3, 4], [False, True]):
        second.run("INSERT INTO child VALUES (8, 2)")
        first.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        second.run(f"INSERT INTO child VALUES (9, {parent})")
        if flushes:
            flush_all(twins.db)
        first.run("DELETE FROM parent WHERE id = 2")
        assert first.column("SELECT id FROM child WHERE parent = 2") == []
        fails(first, f"DELETE FROM parent WHERE id = {parent}", "40001")
        first.run("ROLLBACK")


def test_what_fires_no_trigger_is_refused(twins, tmp_path):
    make_tables(twins, ("iceberg", "iceberg"))
    ice, db = twins.ice, twins.db
    orphan = pa.table({"id": [9], "parent": [9]}, pa.schema([("id", pa.int32()), ("parent", pa.int32())]))
    pq.write_table(orphan, tmp_path / "a.parquet")
    ice.run("SELECT firn.create_branch('parent', 'work'); CREATE VIEW feed AS SELECT 1 AS id, 0 AS n, 'D' AS op")
    for sql in [
        f"SELECT firn.add_files('child', '{tmp_path}/a.parquet')",
        "SELECT firn.rollback_to('parent', snapshot_id) FROM firn.snapshots('parent')",
        "SELECT firn.fast_forward('parent', 'main', 'work')",
        "SELECT firn.apply_changes('parent', 'feed', '{id}', 'op')",
        "SET LOCAL firn.branch = 'work'; DELETE FROM parent",
        "SET LOCAL firn.branch = 'work'; INSERT INTO parent VALUES (9)",
    ]:
        assert "foreign key" in fails(ice, sql, "0A000").message_primary
    with pytest.raises(Exception, match="because of foreign key"):
        db.iceberg("ice.child").append(orphan)
    with pytest.raises(Exception, match="because of foreign key"):
        db.iceberg("ice.parent").delete("id = 1")
    twins.run("TABLE parent", "TABLE child")
