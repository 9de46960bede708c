"""Tables with a write buffer: what goes where, what reads see, and flushes. test_row_locks.py has their locks."""

import io
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.table import StaticTable

from harness import BUFFERED, POSITION_DELETES, fails, frozen, in_any_order, local_path, wait_until

SUMS = "SELECT count(*), sum(id), sum(v) FROM t"
STATUS = "SELECT buffered_rows, buffer_age, flush_error FROM firn.tables WHERE table_name = 't'::regclass"


def create(db, interval="1 hour"):
    db.run(f"CREATE TABLE t (id int, v int) USING iceberg WITH (write_buffer, flush_interval = '{interval}')")


def mixed(twins, options="", columns="id int, v int"):
    """Rows in a file, of which the buffer has deleted one and updated one, and rows in the buffer."""
    twins.create("t", columns, f"{BUFFERED}{options and ', '}{options}")
    twins.run("INSERT INTO t (id, v) SELECT i, i FROM generate_series(1, 10) i")
    twins.db.flush("ice.t")
    twins.run("DELETE FROM t WHERE id = 1", "UPDATE t SET v = -2 WHERE id = 2")
    twins.run("INSERT INTO t (id, v) VALUES (11, 11), (12, NULL)")


def by_path(db):
    """What a reader without the catalog gets. It causes no flush."""
    location = db.value("SELECT metadata_location FROM firn.table_pointers WHERE relid = 't'::regclass")
    return in_any_order(
        tuple(row.values()) for row in StaticTable.from_metadata(location).scan().to_arrow().to_pylist()
    )


def options_of(db, table):
    return db.value("SELECT reloptions FROM pg_class WHERE oid = %s::regclass", table)


def test_it_is_off_unless_the_option_or_the_setting_says_otherwise(db):
    db.run("CREATE TABLE plain (id int) USING iceberg; CREATE TABLE converted (id int); SET firn.write_buffer = on")
    db.run("CREATE TABLE t (id int) USING iceberg; CREATE TABLE off (id int) USING iceberg WITH (write_buffer = off)")
    db.run("ALTER TABLE converted SET ACCESS METHOD iceberg; CREATE MATERIALIZED VIEW m USING iceberg AS TABLE t")
    for table in ("plain", "t", "off", "converted"):
        db.run(f"INSERT INTO {table} VALUES (1)")
    assert dict(db.rows("SELECT table_name::text, buffered_rows FROM firn.tables")) == {
        "plain": None, "t": 1, "off": None, "converted": 1, "m": None
    }  # fmt: skip
    assert options_of(db, "t") == ["write_buffer=true"]
    fails(db, "ALTER MATERIALIZED VIEW m SET (write_buffer = true)", "0A000")
    for value in ("0", "-1s", "soon", "2 years", "infinity"):
        assert fails(db, f"ALTER TABLE t SET (flush_interval = '{value}')", "22023").message_hint


def test_turning_it_on_and_off_keeps_the_rows(twins):
    twins.create("t", "id int, v int, long text")
    twins.run("INSERT INTO t SELECT i, i FROM generate_series(1, 10) i")
    frozen_xid = "SELECT relfrozenxid::text <> '0' FROM pg_class WHERE oid = 't'::regclass"
    for round_number in range(2):
        twins.ice.run(f"ALTER TABLE t SET ({BUFFERED})")
        assert twins.ice.value(frozen_xid) == "t"
        twins.run(
            "UPDATE t SET long = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 900) i) WHERE id < 4"
        )
        twins.run(f"DELETE FROM t WHERE id = {5 + round_number}", "BEGIN", "INSERT INTO t VALUES (20, 20)")
        twins.ice.run("SAVEPOINT s; ALTER TABLE t RESET (write_buffer); ROLLBACK TO s")
        twins.run("TABLE t")
        twins.ice.run("ALTER TABLE t SET (write_buffer = false)")
        twins.run("TABLE t", "COMMIT", "TABLE t")
        assert twins.ice.rows(f"SELECT ({frozen_xid}), pg_relation_size('t') > 0") == [("f", "t")]
        twins.db.assert_pyiceberg_agrees("ice.t")


def test_many_tiny_commits_are_told_once_how_to_be_faster(db):
    db.run("CREATE TABLE chatty (id int) USING iceberg")
    start = len(db.cluster.log())
    for i in range(210):
        db.run(f"INSERT INTO chatty VALUES ({i})")
    assert db.cluster.log()[start:].count('ALTER TABLE "public"."chatty" SET (write_buffer = true)') == 1


def test_small_statements_write_no_file(twins):
    mixed(twins)
    before = twins.db.stored_files()
    twins.run(
        "INSERT INTO t SELECT i, 0 FROM generate_series(100, 5000) i",
        "INSERT INTO t SELECT id + 10000, v FROM t WHERE id = 3",
        "UPDATE t SET v = v + 1 WHERE id < 200",
        "DELETE FROM t WHERE id < 5",
        """MERGE INTO t USING generate_series(4, 15) i ON id = i WHEN MATCHED AND i = 7 THEN DELETE
           WHEN MATCHED THEN UPDATE SET v = 0 WHEN NOT MATCHED THEN INSERT VALUES (i, i)""",
    )
    for session in (twins.heap, twins.ice):
        session.copy("COPY t FROM STDIN", io.StringIO("-1\t1\n-2\t\\N\n"))
    twins.run("TABLE t")
    assert twins.db.stored_files() == before
    twins.db.assert_pyiceberg_agrees("ice.t")


def test_inserts_go_on_while_the_engine_hangs(db):
    create(db)
    with frozen(db.cluster.engine_pid()):
        db.session().run("SET statement_timeout = '20s'; INSERT INTO t VALUES (1, 1); INSERT INTO t VALUES (2, 2)")
    assert db.iceberg_rows("t") == [(1, 1), (2, 2)]


def test_a_prepared_transaction_keeps_its_changes_and_its_locks(twins):
    mixed(twins)
    db = twins.db
    for session, name in ((twins.heap, "heap"), (twins.ice, "ice")):
        session.run("BEGIN; INSERT INTO t VALUES (30, 30); UPDATE t SET v = 0 WHERE id IN (3, 11)")
        session.run(f"DELETE FROM t WHERE id = 4; SELECT FROM t WHERE id = 5 FOR SHARE; PREPARE TRANSACTION '{name}'")
    for _ in range(2):
        db.flush("ice.t")
        db.tidy("FULL ice.t")
        assert len(twins.run("SELECT id FROM t FOR UPDATE SKIP LOCKED")) == 7
    db.assert_pyiceberg_agrees("ice.t")
    db.run("COMMIT PREPARED 'heap'")
    db.run("COMMIT PREPARED 'ice'")
    twins.run("TABLE t")
    db.assert_pyiceberg_agrees("ice.t")
    fails(db, "BEGIN; INSERT INTO ice.t SELECT generate_series(1, 20000); PREPARE TRANSACTION 'large'", "0A000")


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO t SELECT i, 0 FROM generate_series(1, 20000) i",
        "INSERT INTO t TABLE t",
        "UPDATE t SET v = v + 1 WHERE id > 5",
        "UPDATE t SET v = i FROM generate_series(5, 30000) i WHERE id = i",
        "DELETE FROM t WHERE id > 5",
        "DELETE FROM t WHERE id >= 100",
        "DELETE FROM t WHERE id % 2 = 0 RETURNING id",
    ],
)
def test_a_large_statement_goes_to_files_and_takes_the_buffer_with_it(twins, statement):
    mixed(twins)
    twins.run("INSERT INTO t SELECT i, 0 FROM generate_series(100, 30000) i", "DELETE FROM t WHERE id = 3")
    db = twins.db
    db.run("SET search_path = ice")
    snapshots = db.value("SELECT snapshots FROM firn.tables")
    twins.run("BEGIN", "UPDATE t SET v = 7 WHERE id = 4", statement, SUMS, "UPDATE t SET v = 8 WHERE id IN (4, 201)")
    twins.run("COMMIT")
    assert db.rows("SELECT buffered_rows, snapshots FROM firn.tables") == [(0, snapshots + 1)]
    assert by_path(db) == in_any_order(db.rows("TABLE heap.t"))
    twins.run("TABLE t")


def test_a_value_is_checked_and_takes_its_stored_form_at_once(db):
    db.run(f"CREATE TABLE t (n numeric, a numeric[], d date, b bytea) USING iceberg WITH ({BUFFERED})")
    db.run("INSERT INTO t VALUES (10.50, '{1.10}')")
    fails(db, "INSERT INTO t (d) VALUES ('infinity')", "22008")
    fails(db, "UPDATE t SET a = '{{1}, {2}}'", "0A000")
    assert "DELETE and INSERT" in fails(db, "UPDATE t SET b = repeat('x', 140000000)::bytea", "54000").message_hint
    db.run("ALTER TABLE t SET (out_of_range_values = 'clamp'), ADD m numeric DEFAULT 2.50")
    db.run("INSERT INTO t (d) VALUES ('infinity')")
    printed = "SELECT t::text FROM t WHERE random() < 2 ORDER BY 1"
    buffered = db.column(printed)
    assert "(10.5,{1.1},,,2.5)" in buffered and not any("infinity" in row for row in buffered)
    db.flush("t")
    assert db.column(printed) == buffered and db.value("SELECT sum(m) FROM t") == Decimal(5)


@pytest.mark.parametrize("pushdown", ["on", "off"])
def test_every_kind_of_read_sees_the_buffer(twins, pushdown):
    mixed(twins, "partition_by = 'bucket(2, id)'")
    twins.ice.run(f"SET firn.enable_pushdown = {pushdown}")
    twins.run(
        "SELECT count(*) FROM t",
        "SELECT count(*) FROM t WHERE id > 1",
        "SELECT min(id), max(id), count(v) FROM t",
        "SELECT v % 2, sum(id) FROM t WHERE v IS NULL OR v < 12 GROUP BY 1",
        "SELECT * FROM t a JOIN t b ON a.id = b.v + 4",
        "SELECT i, (SELECT v FROM t WHERE id = i) FROM generate_series(0, 12) i",
        "SELECT t::text FROM t WHERE id::text ~ '1'",
        "CREATE TABLE copied AS TABLE t; TABLE copied",
    )
    copies = [io.StringIO(), io.StringIO()]
    for session, copy in zip((twins.heap, twins.ice), copies, strict=True):
        session.copy("COPY t TO STDOUT", copy)
    assert sorted(copies[0].getvalue().splitlines()) == sorted(copies[1].getvalue().splitlines())
    twins.run("ANALYZE t", "VACUUM t", "SELECT reltuples FROM pg_class WHERE oid = 't'::regclass")
    twins.run("BEGIN; DECLARE c SCROLL CURSOR FOR SELECT * FROM t WHERE id > 9 OR id = 2")
    assert twins.ice.rows("FETCH ALL c") == twins.ice.rows("FETCH BACKWARD ALL c")[::-1] != []


def test_a_snapshot_sees_the_same_rows_through_flushes_and_compactions(twins):
    mixed(twins)
    db, reader = twins.db, twins.db.session()
    reader.run("SET search_path = ice; BEGIN ISOLATION LEVEL REPEATABLE READ")
    seen = in_any_order(reader.rows("TABLE t")), reader.rows(SUMS)
    for change in ("UPDATE t SET v = 0 WHERE id > 8", "DELETE FROM t WHERE id % 2 = 0", "INSERT INTO t VALUES (0, 0)"):
        twins.run(change)
        db.flush("ice.t")
        db.tidy("FULL ice.t")
        assert (in_any_order(reader.rows("TABLE t")), reader.rows(SUMS)) == seen
        twins.run("TABLE t")


def test_postgres_runs_a_query_whose_buffered_rows_are_too_many_for_the_engine(db):
    db.run(f"CREATE TABLE t (long text) USING iceberg WITH ({BUFFERED})")
    db.run("BEGIN; " + "INSERT INTO t VALUES (repeat('x', 7000000));" * 20)
    assert db.value("SELECT sum(length(long)) FROM t") == 140_000_000
    db.run("ROLLBACK")
    assert "needs a flush" in db.cluster.log()


def test_the_worker_flushes_by_interval_and_by_size_and_frees_the_heap(db):
    assert db.value("SHOW autovacuum") == "off"
    create(db, "50 ms")
    for i in range(5):
        db.run(f"INSERT INTO t SELECT generate_series(1, 2000), {i}")
        wait_until(lambda: db.rows(STATUS) == [(0, None, None)])
        wait_until(lambda: db.value("SELECT count(*) FROM firn.row_marks") == 0)
    assert len(by_path(db)) == 10_000
    assert db.value("SELECT (pg_stat_file(pg_relation_filepath('t'))).size") < 2 * 2000 * 40

    db.run("ALTER TABLE t SET (flush_interval = '1 hour')")
    for _ in range(10):
        db.run("INSERT INTO t SELECT generate_series(1, 10000), 0")
    wait_until(lambda: db.rows(STATUS) == [(0, None, None)])
    assert len(by_path(db)) == 110_000


def test_a_failing_flush_is_shown_and_loses_nothing(db):
    create(db, "50 ms")
    data = db.table_folder("t") / "data"
    data.write_text("This is in the way of the folder.")
    db.run("INSERT INTO t VALUES (1, 1)")
    wait_until(lambda: db.rows(STATUS)[0][2])
    ((rows, age, error),) = db.rows(STATUS)
    assert rows == 1 and age.total_seconds() > 0 and str(data) in error
    assert "could not flush" in fails(db, "SELECT firn.flush('t')", "58030").message_primary
    db.run("INSERT INTO t VALUES (2, 2)")
    data.unlink()
    wait_until(lambda: db.rows(STATUS) == [(0, None, None)])
    assert by_path(db) == [(1, 1), (2, 2)]


@pytest.mark.parametrize("version", [2, 3])
def test_a_flush_partitions_sorts_and_writes_deletes(twins, version):
    mixed(twins, f"format_version = {version}, partition_by = 'bucket(2, id)', sort_by = 'v DESC NULLS LAST'")
    db = twins.db
    db.assert_pyiceberg_agrees("ice.t")
    assert db.files("ice.t", POSITION_DELETES)
    for file in db.files("ice.t"):
        values = [-100 if v is None else v for v in pq.read_table(local_path(file))["v"].to_pylist()]
        assert values == sorted(values, reverse=True)
    db.tidy("ice.t")
    db.assert_no_stray_file("ice.t")


def test_the_catalog_flushes_only_the_table_that_is_named(db):
    create(db)
    db.run(f"CREATE TABLE u (id int) USING iceberg WITH ({BUFFERED}); INSERT INTO u VALUES (1)")
    db.run("INSERT INTO t VALUES (1, 1)")
    assert len(db.catalog().list_tables("public")) == 2
    assert db.column("SELECT buffered_rows FROM firn.tables") == [1, 1]
    reader = db.session()
    reader.run("BEGIN READ ONLY; LOCK t IN ACCESS SHARE MODE")
    location = reader.value("SELECT metadata_location FROM (TABLE iceberg_tables) s WHERE table_name = 't'")
    assert StaticTable.from_metadata(location).scan().count() == 1
    assert db.column("SELECT buffered_rows FROM firn.tables ORDER BY table_name::text") == [0, 1]


def test_another_engine_gets_rows_that_are_locked_and_no_uncommitted_one(twins):
    mixed(twins)
    db, committed = twins.db, in_any_order(twins.db.rows("TABLE heap.t"))
    twins.run("BEGIN; SELECT FROM t FOR UPDATE; UPDATE t SET v = 0 WHERE id IN (3, 11); INSERT INTO t VALUES (0, 0)")
    assert db.iceberg_rows("ice.t") == committed
    location = db.iceberg("ice.t").metadata_location
    db.flush("ice.t")
    assert db.iceberg("ice.t").metadata_location == location
    db.tidy("FULL ice.t")
    assert db.iceberg_rows("ice.t") == committed == in_any_order(db.rows("TABLE ice.t"))
    twins.run("TABLE t", "COMMIT", "TABLE t")
    db.assert_pyiceberg_agrees("ice.t")
    assert db.value("SELECT buffered_rows FROM firn.tables") == 0


def test_no_caller_waits_for_a_flush_that_its_own_locks_block(db):
    create(db)
    db.run("INSERT INTO t VALUES (1, 1)")
    named = "SELECT metadata_location FROM iceberg_tables WHERE table_name = 't'"
    db.run("BEGIN; LOCK t")
    db.run(named)
    assert "lacks the rows" in db.notices()
    fails(db, "SELECT firn.flush('t')", "55006")
    db.run("ROLLBACK; BEGIN; TABLE t")
    altering = db.start_blocked(db.session(), "ALTER TABLE t ADD w int")
    fails(db, "SELECT firn.flush('t')", "55006")
    db.run("ROLLBACK")
    altering.result()
    db.run("BEGIN; LOCK t IN EXCLUSIVE MODE; SELECT firn.flush('t'); ROLLBACK")
    assert by_path(db) == [(1, 1, None)]


def test_a_flush_waits_for_an_open_tag(db):
    create(db)
    tagger = db.session()
    tagger.run("BEGIN; SELECT firn.create_tag('t', 'first')")
    db.run("INSERT INTO t VALUES (1, 1)")
    flushing = db.start_blocked(db.session(), "SELECT firn.flush('t')")
    tagger.run("SELECT firn.create_tag('t', 'second'); COMMIT")
    flushing.result()
    assert by_path(db) == db.rows("SELECT * FROM firn.as_of(NULL::t, 'second')") == [(1, 1)]


def test_another_engine_appends_though_rows_come_in_between(db):
    create(db)
    db.run("INSERT INTO t VALUES (0, 0)")
    for i in range(1, 4):
        loaded = db.iceberg("t")
        db.run(f"INSERT INTO t VALUES ({i}, 0)")
        loaded.append(pa.Table.from_pylist([{"id": i, "v": 1}], loaded.schema().as_arrow()))
    assert db.rows(SUMS) == [(7, 12, 3)]
    db.assert_pyiceberg_agrees("t")


@pytest.mark.filterwarnings("ignore:.*[Mm]erge on read")
def test_another_engine_cannot_rewrite_a_row_that_the_buffer_has_changed(db):
    create(db)
    for first in (1, 11):
        db.run(f"INSERT INTO t SELECT generate_series({first}, {first + 9}), 0")
        db.flush("t")
    loaded = db.iceberg("t")
    db.run("UPDATE t SET v = 1 WHERE id = 2")
    with pytest.raises(CommitFailedException):
        loaded.delete("id = 3")
    loaded = db.iceberg("t")
    db.run("UPDATE t SET v = 1 WHERE id = 4")
    loaded.delete("id = 13")
    assert db.rows(SUMS) == [(19, 197, 2)]
    db.assert_pyiceberg_agrees("t")


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ"])
def test_tags_branches_and_rollbacks_include_the_buffer(twins, level):
    mixed(twins)
    ice = twins.ice
    ice.run(f"SET default_transaction_isolation = '{level}'")
    tagged = twins.run("TABLE t")
    ice.run("SELECT firn.create_tag('t', 'then')")
    ice.run("DELETE FROM t WHERE id = 3; INSERT INTO t VALUES (40, 40)")
    ice.run("SELECT firn.create_branch('t', 'side')")
    ice.run("UPDATE t SET v = 0 WHERE id IN (4, 40)")
    main = in_any_order(ice.rows("TABLE t"))
    assert in_any_order(ice.rows("SELECT * FROM firn.as_of(NULL::t, 'then')")) == tagged
    ice.run("SET firn.branch = 'side'")
    assert ice.rows("SELECT id, v FROM t WHERE id IN (3, 4, 40) ORDER BY 1") == [("4", "4"), ("40", "40")]
    ice.run("TRUNCATE t; INSERT INTO t VALUES (50, 50); RESET firn.branch")
    assert in_any_order(ice.rows("TABLE t")) == main
    fails(ice, "SELECT firn.fast_forward('t', 'main', 'side')", "55000")
    fails(ice, "INSERT INTO t VALUES (60, 60); SELECT firn.create_tag('t', 'late')", "55000")
    ice.run("UPDATE t SET v = 1 WHERE id = 5; INSERT INTO t VALUES (70, 70)")
    ice.run("SELECT firn.rollback_to('t', snapshot_id) FROM firn.refs('t') WHERE name = 'then'")
    twins.run("TABLE t", "UPDATE t SET v = 2 WHERE id = 5", "TABLE t")
    twins.db.assert_pyiceberg_agrees("ice.t")


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE t ADD w int DEFAULT 7",
        "ALTER TABLE t DROP v",
        "ALTER TABLE t RENAME v TO w",
        "ALTER TABLE t ALTER v TYPE bigint",
        "ALTER TABLE t ADD w positive DEFAULT 3",
        "ALTER TABLE t ALTER v SET NOT NULL",
        "ALTER TABLE t ADD CHECK (id < 12)",
        "ALTER TABLE t ADD CHECK (id > 1)",
        "ALTER TABLE t SET ACCESS METHOD heap",
        "ALTER TABLE t SET TABLESPACE pg_default",
        "TRUNCATE t",
        "TRUNCATE t; INSERT INTO t VALUES (1); TRUNCATE t",
    ],
)
@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK"])
def test_ddl_keeps_the_buffered_rows(twins, change, end):
    twins.db.run("CREATE DOMAIN positive AS int CHECK (VALUE > 0)")
    mixed(twins)
    twins.run("BEGIN", "UPDATE t SET v = 0 WHERE id = 3", "SAVEPOINT s")
    if "error" in twins.compare(change):
        twins.run("ROLLBACK TO s")
    twins.run("TABLE t", "INSERT INTO t (id) VALUES (5)", "DELETE FROM t WHERE id IN (4, 11)", end, "TABLE t")
    twins.run("UPDATE t SET id = id WHERE id < 7", "VACUUM t", "TABLE t")
    if "heap" not in change:
        twins.db.assert_pyiceberg_agrees("ice.t")


def test_a_default_that_files_cannot_record_is_refused_for_buffered_rows_too(db):
    create(db)
    db.run("INSERT INTO t VALUES (1, 1)")
    fails(db, "ALTER TABLE t ADD a int[] DEFAULT '{1}'", "0A000")
    fails(db, "ALTER TABLE t ADD r float8 DEFAULT random()", "0A000")


@pytest.mark.parametrize(
    "change", ["TRUNCATE t", "ALTER TABLE t ALTER v TYPE bigint", "ALTER TABLE t RESET (write_buffer)", "VACUUM FULL"]
)
def test_an_older_snapshot_never_sees_part_of_a_table_whose_heap_was_replaced(twins, change):
    mixed(twins)
    old = twins.db.session()
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    twins.ice.run(change)
    fails(old, "TABLE ice.t", "40001")
    if change != "TRUNCATE t":
        twins.run("SELECT id, v::int FROM t")


def test_apply_changes_reaches_buffered_rows(twins):
    mixed(twins)
    twins.run("CREATE VIEW feed (id, v, op) AS VALUES (2, 20, 'U'), (3, 0, 'D'), (11, 0, 'D'), (13, 13, 'I')")
    twins.run("BEGIN")
    twins.ice.run("SELECT firn.apply_changes('t', 'feed', '{id}', 'op')")
    twins.heap.run(
        "DELETE FROM t WHERE id IN (SELECT id FROM feed); INSERT INTO t SELECT id, v FROM feed WHERE op <> 'D'"
    )
    twins.run("INSERT INTO t VALUES (3, 3)", "UPDATE t SET v = v + 1", "TABLE t", "COMMIT", "TABLE t")
    twins.db.tidy("ice.t")
    twins.db.assert_pyiceberg_agrees("ice.t")


def test_purge_leaves_no_byte_of_a_deleted_row_in_the_heap_or_in_files(db):
    db.run(f"CREATE TABLE t (id int, secret text) USING iceberg WITH ({BUFFERED}, compression = 'none')")
    db.run("ALTER TABLE t ALTER secret SET STORAGE EXTERNAL; CREATE INDEX k ON t (left(secret, 8))")
    db.run("INSERT INTO t VALUES (1, 'erase-me'), (2, 'kept')")
    db.flush("t")
    db.run("INSERT INTO t VALUES (3, 'erase-me'), (4, repeat('erase-me', 2000)), (5, 'kept')")
    db.run("DELETE FROM t WHERE secret <> 'kept'")
    db.run("CHECKPOINT")
    paths = """SELECT pg_relation_filepath(unnest(ARRAY[oid, reltoastrelid, 'k'::regclass]))
               FROM pg_class WHERE relname = 't'"""

    def traces():
        files = [*db.stored_files(), *(db.cluster.folder / "data" / path for path in db.column(paths))]
        return sum(b"erase-me" in file.read_bytes() for file in files)

    assert traces() >= 4
    db.run("CALL firn.purge('t')")
    assert traces() == 0 and db.iceberg_rows("t") == [(2, "kept"), (5, "kept")]


def test_flush_needs_a_privilege_and_reaches_partitions(db):
    db.run("CREATE TABLE p (id int, v int) PARTITION BY LIST (id); CREATE TABLE h (id int); CREATE INDEX ON p (v)")
    db.run(f"CREATE TABLE t PARTITION OF p DEFAULT USING iceberg WITH ({BUFFERED}); INSERT INTO p VALUES (1, 1)")
    db.run("UPDATE p SET v = 2")
    fails(db, "SELECT firn.flush('h')", "42809")
    fails(db, "SET ROLE pg_monitor; SELECT firn.flush('p')", "42501")
    db.flush("p")
    db.run("VACUUM p")
    assert by_path(db) == db.rows("SELECT * FROM p WHERE v = 2") == [(1, 2)]


def test_a_dropped_table_leaves_no_mark(twins):
    mixed(twins)
    twins.run("DROP TABLE t")
    assert twins.db.rows("TABLE firn.row_marks") == []


@pytest.mark.parametrize(
    "change", ["UPDATE t SET v = 0 WHERE id = 11", "INSERT INTO t VALUES (0, 0)", "DELETE FROM t WHERE id = 3"]
)
def test_a_transaction_that_keeps_its_snapshot_cannot_tag_rows_that_it_does_not_see(twins, change):
    mixed(twins)
    old = twins.db.session()
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    twins.run(change)
    fails(old, "SELECT firn.create_tag('ice.t', 'mine')", "40001")


@pytest.mark.parametrize("end", ["ROLLBACK", "ROLLBACK TO s; COMMIT"])
def test_locks_in_a_heap_that_was_rolled_back_leave_no_trace(db, end):
    create(db)
    db.run("INSERT INTO t VALUES (1, 1), (2, 2)")
    db.flush("t")
    db.run("VACUUM t")
    db.run("BEGIN; SAVEPOINT s; SELECT FROM t WHERE id = 1 FOR UPDATE; ALTER TABLE t ALTER v TYPE bigint")
    db.run(f"SELECT FROM t WHERE id = 2 FOR UPDATE; {end}")
    assert [db.run(f"UPDATE t SET v = v * 10 WHERE id = {key}") for key in (1, 2)] == [1, 1]
    assert db.iceberg_rows("t") == [(1, 10), (2, 20)]


@pytest.mark.parametrize("read", ["EXECUTE q", "COPY t TO '{}'", "COPY (TABLE t) TO '{}'"])
def test_a_read_that_waits_for_a_rewrite_gets_every_row(twins, tmp_path, read):
    mixed(twins)
    reader, target = twins.db.session(), twins.db.cluster.folder / "data" / f"{tmp_path.name}.txt"
    reader.run("SET search_path = ice; PREPARE q AS SELECT id FROM t; EXECUTE q")
    twins.ice.run("BEGIN; ALTER TABLE t ALTER v TYPE bigint")
    reading = twins.db.start_blocked(reader, read.format(target))
    twins.ice.run("COMMIT")
    assert reading.result() == 11


def test_a_clamped_default_stays_so_when_the_table_stops_clamping(db):
    create(db)
    db.run("INSERT INTO t VALUES (1, 1); ALTER TABLE t SET (out_of_range_values = 'clamp')")
    db.run("ALTER TABLE t ADD n numeric DEFAULT 0.1234567891234; ALTER TABLE t RESET (out_of_range_values)")
    assert db.rows("TABLE t") == db.rows("SELECT * FROM t WHERE random() < 2") == [(1, 1, Decimal("0.123456789"))]
    db.assert_pyiceberg_agrees("t")


@pytest.mark.parametrize("version", ["'main'", "at_time => now()"])
def test_time_travel_to_the_present_has_the_buffered_rows(twins, version):
    mixed(twins)
    assert in_any_order(twins.ice.rows(f"SELECT * FROM firn.as_of(NULL::t, {version})")) == twins.run("TABLE t")


def test_no_version_has_a_null_in_a_required_column(db):
    create(db)
    db.run("INSERT INTO t VALUES (1, NULL), (2, 2)")
    db.flush("t")
    db.run("DELETE FROM t WHERE v IS NULL")
    db.run("ALTER TABLE t ALTER v SET NOT NULL")
    db.run("VACUUM FULL t")
    assert by_path(db) == [(2, 2)]


@pytest.mark.parametrize(
    "naming",
    ["WHERE table_namespace || '.' || table_name = 'public.t'", "JOIN unnest('{t}'::text[]) n ON n = table_name"],
)
def test_a_table_may_be_named_in_any_way(db, naming):
    create(db)
    db.run("INSERT INTO t VALUES (1, 1)")
    assert (
        StaticTable.from_metadata(db.value(f"SELECT metadata_location FROM iceberg_tables {naming}")).scan().count()
        == 1
    )


@pytest.mark.filterwarnings("ignore:.*[Mm]erge on read")
def test_another_engine_gets_a_conflict_for_a_locked_row_and_then_every_row(db):
    create(db)
    db.run("INSERT INTO t VALUES (1, 1), (2, 2)")
    loaded, holder = db.iceberg("t"), db.session()
    holder.run("BEGIN; SELECT FROM t WHERE id = 1 FOR SHARE")
    with pytest.raises(CommitFailedException):
        loaded.delete("id = 2")
    db.run("INSERT INTO t VALUES (3, 3)")
    db.assert_pyiceberg_agrees("t")


def test_a_partition_is_restored_from_an_archive_with_buffered_changes(db):
    db.run(
        f"""CREATE TABLE p (id int, day int NOT NULL) PARTITION BY RANGE (day);
            CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (10);
            CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (10) TO (20);
            INSERT INTO p SELECT i, i FROM generate_series(0, 19) i;
            CREATE TABLE t (LIKE p) USING iceberg WITH ({BUFFERED})"""
    )
    db.run("CALL firn.archive_partitions('p', 't', 20, attach => true)")
    db.run(
        "DELETE FROM p WHERE id IN (1, 11); UPDATE p SET day = 15 WHERE id = 2; INSERT INTO p VALUES (30, 16), (31, 3)"
    )
    rows = db.rows("TABLE p ORDER BY 1")
    db.run("SELECT firn.restore_partition('p', 10, 20)")
    assert db.rows("TABLE p ORDER BY 1") == rows and db.iceberg_rows("t") == in_any_order(
        row for row in rows if row[1] < 10
    )


def test_a_copy_of_the_files_has_the_buffers_changes(twins):
    mixed(twins)
    twins.db.run("SELECT firn.adopt('ice.t', copy => true)")
    twins.run("TABLE t", "UPDATE t SET v = 0 WHERE id > 9", "TABLE t")
    twins.db.assert_pyiceberg_agrees("ice.t")
