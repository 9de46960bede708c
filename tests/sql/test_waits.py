"""Who waits for whom at commit, and what ends a wait."""

import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import IntegerType

from harness import fails, frozen, in_parallel, wait_until


@pytest.fixture
def add_files(db, tmp_path):
    """Gives the statement that adds a new file of one row."""
    db.run("CREATE TABLE a (id int) USING iceberg; CREATE TABLE b (id int) USING iceberg")

    def statement(table, number):
        pq.write_table(pa.table({"id": pa.array([number], pa.int32())}), tmp_path / f"{table}{number}.parquet")
        return f"SELECT firn.add_files('{table}', '{tmp_path}/{table}{number}.parquet')"

    return statement


def ids(db, table):
    db.assert_pyiceberg_agrees(table)
    return db.column(f"SELECT id FROM {table} ORDER BY 1")


def test_an_open_transaction_that_has_added_files_holds_nobody_up(db, add_files):
    x, y = db.session(), db.session()
    for session in (db, x, y):
        session.run("SET lock_timeout = '1ms'")
    x.run(f"BEGIN; {add_files('a', 1)}")
    y.run(f"BEGIN; {add_files('b', 2)}; {add_files('a', 2)}")
    x.run(add_files("b", 1))
    db.run("INSERT INTO a VALUES (3); INSERT INTO b VALUES (3)")
    assert x.column("SELECT id FROM a ORDER BY 1") == [1, 3] and ids(db, "a") == [3]
    x.run("INSERT INTO a VALUES (4); COMMIT")
    y.run("COMMIT")
    assert (ids(db, "a"), ids(db, "b")) == ([1, 2, 3, 4], [1, 2, 3])


def test_of_two_transactions_that_add_one_file_the_second_fails_and_the_file_stays(db, add_files, tmp_path):
    x = db.session()
    x.run(f"BEGIN; {add_files('a', 1)}; INSERT INTO b VALUES (1)")
    db.run(add_files("a", 1))
    fails(x, "COMMIT", "42710")
    assert (ids(db, "a"), ids(db, "b")) == ([1], []) and (tmp_path / "a1.parquet").exists()


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ("DELETE FROM a WHERE id = 1", [2]),
        ("UPDATE a SET id = 7 WHERE id = 2", [1, 7]),
        ("TRUNCATE a", []),
        ("ROLLBACK TO second", [1]),
        ("ALTER TABLE a RENAME id TO old; ALTER TABLE a ADD id int DEFAULT 5", [5, 5]),
        ("ALTER TABLE a ALTER id TYPE bigint", [1, 2]),
        ("SELECT firn.create_tag('a', 'loaded'), firn.create_tag('a', 'again'); INSERT INTO a VALUES (3)", [1, 2, 3]),
        ("SAVEPOINT s; SELECT firn.create_tag('a', 'undone'); ROLLBACK TO s", [1, 2]),
        ("SELECT firn.adopt('a', copy => true)", [1, 2]),
    ],
)
def test_added_files_follow_their_transaction_and_are_never_deleted(db, add_files, tmp_path, then, expected):
    db.run(f"BEGIN; {add_files('a', 1)}; SAVEPOINT second; {add_files('a', 2)}; {then}")
    assert db.column("SELECT id FROM a ORDER BY 1") == expected
    db.run("COMMIT")
    assert ids(db, "a") == expected
    if "loaded" in then:
        assert db.column("SELECT id FROM firn.as_of(NULL::a, 'loaded') ORDER BY 1") == [1, 2]
    db.run(f"BEGIN; {add_files('b', 3)}; ROLLBACK")
    db.tidy()
    assert len(list(tmp_path.glob("*.parquet"))) == 3


def test_a_transaction_can_tag_the_snapshot_of_the_files_that_it_has_added(db, add_files):
    db.run(f"INSERT INTO a VALUES (1); COMMIT; BEGIN; {add_files('a', 2)}")
    db.run("SELECT firn.create_tag('a', 'loaded', (SELECT snapshot_id FROM firn.snapshots('a') WHERE is_current))")
    assert db.value(f"INSERT INTO a VALUES (3); {add_files('a', 4)}; SELECT count(*) FROM firn.files('a')") == 3
    db.run("COMMIT")
    assert db.column("SELECT id FROM firn.as_of(NULL::a, 'loaded') ORDER BY 1") == [1, 2]
    assert ids(db, "a") == [1, 2, 3, 4]


def test_files_are_added_to_a_branch_and_published_in_one_transaction(db, add_files):
    db.run("BEGIN; SELECT firn.create_branch('a', 'audit'); SET LOCAL firn.branch = 'audit'")
    db.run(f"{add_files('a', 1)}; SELECT firn.fast_forward('a', 'main', 'audit'); SET LOCAL firn.branch = 'main'")
    db.run("SELECT firn.drop_branch('a', 'audit'); COMMIT")
    assert ids(db, "a") == [1]


def test_a_commit_that_waits_for_one_table_holds_no_other(db, add_files):
    x, m = db.session(), db.session()
    db.run("INSERT INTO a VALUES (1)")
    db.run("INSERT INTO a VALUES (2)")
    x.run("BEGIN; SELECT firn.create_tag('b', 'open')")
    waiting = db.start_blocked(m, "INSERT INTO a VALUES (3); INSERT INTO b VALUES (3)")
    db.run("SET lock_timeout = '10s'; INSERT INTO a VALUES (4)")
    db.run("VACUUM a")
    assert "skipping" not in db.notices()
    x.run("DELETE FROM a WHERE id = 1; INSERT INTO a VALUES (5); COMMIT")
    waiting.result()
    assert (ids(db, "a"), ids(db, "b")) == ([2, 3, 4, 5], [3])


def test_transactions_that_only_add_rows_never_deadlock(db, add_files, seed):
    def load(worker):
        session, rng, added = db.session(), random.Random(seed * 10 + worker), []
        for number in range(worker * 100, worker * 100 + 12):
            steps = [
                add_files(table, number) if rng.random() < 0.5 else f"INSERT INTO {table} VALUES ({number})"
                for table in rng.sample("ab", 2)
            ]
            for step in ["BEGIN", *steps, "COMMIT"]:
                session.run(step)
            added.append(number)
        return added

    def tidy():
        for number in range(4):
            for table in "ba":
                db.session().run(f"VACUUM {table}")
                db.session().run(f"SELECT firn.create_tag('{table}', '{number}')")
        return []

    added = in_parallel(tidy, *(lambda worker=worker: load(worker) for worker in range(4)))
    assert ids(db, "a") == ids(db, "b") == sorted(number for numbers in added for number in numbers)


def test_two_outside_schema_changes_take_turns(db, add_files):
    def written(column):
        """Another engine's new metadata file, with its commit undone."""
        db.iceberg("a").update_schema().add_column(column, IntegerType()).commit()
        after = db.value("SELECT metadata_location FROM iceberg_tables WHERE table_name = 'a'")
        db.run(f"ALTER TABLE a DROP {column}")
        db.update_own_table("table_definitions", "attnums = '{1}'")
        db.update_own_table("table_pointers", "metadata_location = %s WHERE relid = 'a'::regclass", before)
        return f"""UPDATE iceberg_tables SET metadata_location = '{after}'
                   WHERE table_name = 'a' AND metadata_location = '{before}'"""

    before = db.value("SELECT metadata_location FROM iceberg_tables WHERE table_name = 'a'")
    commits = [written("x"), written("y")]
    reader = db.session()
    reader.run("BEGIN; TABLE a")
    waiting = [db.start_blocked(db.session(), commit) for commit in commits]
    reader.run("COMMIT")
    assert sorted(future.result() for future in waiting) == [0, 1]


def test_timeouts_end_the_commit_of_a_statement_while_the_engine_hangs(db, add_files):
    first, second = db.session(), db.session()
    before = db.stored_files()
    first.run("SET statement_timeout = '100ms'")
    with frozen(db.cluster.engine_pid()):
        assert "statement timeout" in fails(first, "INSERT INTO a VALUES (1)", "57014").message_primary
        fails(first, "INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)", "57014")
    db.wait_for_stored_files(before)

    db.run("BEGIN; SELECT firn.create_tag('b', 'open')")
    second.run("SET lock_timeout = '50ms'")
    for statement in ("INSERT INTO b VALUES (1)", "INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)"):
        fails(first, statement, "57014")
        fails(second, statement, "55P03")
    db.run("ROLLBACK")
    first.run("SET statement_timeout = '1min'; INSERT INTO a VALUES (2)")
    assert (ids(db, "a"), ids(db, "b")) == ([2], [])


def test_as_on_heap_no_statement_timeout_ends_an_explicit_commit(db, add_files):
    db.run("BEGIN; SELECT firn.create_tag('a', 'open')")
    writer = db.session()
    writer.run("BEGIN; INSERT INTO a VALUES (1); SET LOCAL statement_timeout = '300ms'")
    commit = db.start_blocked(writer, "COMMIT")
    db.run("SELECT pg_sleep(0.5); COMMIT")
    commit.result()
    assert ids(db, "a") == [1]


@pytest.mark.parametrize(
    ("statement", "event"),
    [
        ("TABLE a", "FirnEngineQuery"),
        ("INSERT INTO a VALUES (1)", "FirnEngineWrite"),
        ("CREATE TABLE c (id int) USING iceberg", "FirnEngineCommit"),
        ("VACUUM a", "FirnEngineMaintenance"),
        ("SELECT firn.files('a')", "FirnEngineMetadata"),
    ],
)
def test_a_wait_for_the_engine_has_a_name(db, add_files, statement, event):
    session = db.session()
    waits = "SELECT wait_event FROM pg_stat_activity WHERE pid = %s AND wait_event_type = 'Extension'"
    with frozen(db.cluster.engine_pid()):
        running = ThreadPoolExecutor(1).submit(session.run, statement)
        wait_until(lambda: db.column(waits, session.connection.get_backend_pid()))
        shown = db.column(waits, session.connection.get_backend_pid())
    running.result()
    assert shown == [event if db.connection.server_version >= 170000 else "Extension"]


@pytest.mark.parametrize(
    "statement",
    ["ALTER TABLE parent ATTACH PARTITION part FOR VALUES IN (1)", "ALTER TABLE part SET SCHEMA elsewhere"],
)
def test_a_prepared_change_to_heap_tables_stops_no_other_ddl(db, statement):
    db.run("CREATE TABLE parent (id int) PARTITION BY LIST (id); CREATE TABLE part (id int); CREATE SCHEMA elsewhere")
    db.run(f"BEGIN; {statement}; PREPARE TRANSACTION '{db.name}'")
    try:
        db.run("SET lock_timeout = '1ms'; CREATE TABLE t (id int) USING iceberg; CREATE PUBLICATION p")
    finally:
        db.run(f"COMMIT PREPARED '{db.name}'")
    assert db.value("SELECT count(*) FROM iceberg_tables") == 1
