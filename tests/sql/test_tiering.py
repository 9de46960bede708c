"""firn.archive_partitions and firn.restore_partition, one step at a time. A heap twin holds what should be there."""

import re
import subprocess

import pytest

from harness import fails, in_any_order, wait_until
from manual import blocks_in
from versions import needs

ARCHIVE = "CALL firn.archive_partitions('t', 'a', before => %s, attach => %s)"


@pytest.fixture
def t(db):
    db.run(
        """CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, at date NOT NULL, v text CHECK (v <> 'bad'), n numeric)
               PARTITION BY RANGE (at);
           CREATE INDEX by_id ON t (id);
           CREATE TABLE zeta PARTITION OF t FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
           CREATE TABLE "Feb; 'x'" (gone int, n numeric, v text CONSTRAINT t_v_check CHECK (v <> 'bad'),
                                    at date NOT NULL, id int NOT NULL);
           ALTER TABLE "Feb; 'x'" DROP gone;
           ALTER TABLE t ATTACH PARTITION "Feb; 'x'" FOR VALUES FROM ('2024-02-01') TO ('2024-03-01');
           CREATE TABLE march PARTITION OF t FOR VALUES FROM ('2024-03-01') TO ('2024-04-01') PARTITION BY HASH (id);
           CREATE TABLE march_0 PARTITION OF march FOR VALUES WITH (MODULUS 2, REMAINDER 0);
           CREATE TABLE march_1 PARTITION OF march FOR VALUES WITH (MODULUS 2, REMAINDER 1);
           CREATE TABLE april PARTITION OF t FOR VALUES FROM ('2024-04-01') TO ('2024-05-01');
           CREATE TABLE rest PARTITION OF t DEFAULT;
           INSERT INTO t (at, v, n) SELECT date '2023-12-30' + i % 125, 'v' || i, i FROM generate_series(0, 1249) i;
           CREATE TABLE twin AS TABLE t;
           CREATE TABLE a (LIKE t) USING iceberg WITH (partition_by = 'month(at), bucket(3, id)')"""
    )
    return db


def partitions(db):
    return db.column("SELECT relid::text FROM pg_partition_tree('t') WHERE level = 1 ORDER BY 1")


def bound(db):
    return db.value("SELECT pg_get_expr(relpartbound, oid) FROM pg_class WHERE relname = 'a'")


def assert_all_rows(db):
    rows = db.rows("TABLE t" if bound(db) else "TABLE t UNION ALL TABLE a")
    assert in_any_order(rows) == in_any_order(db.rows("TABLE twin"))
    assert sorted(row[0] for row in db.iceberg_rows("a")) == db.column("SELECT id FROM a ORDER BY 1")


def both(db, sql):
    assert db.run(sql.format("t")) == db.run(sql.format("twin"))


def test_partitions_move_by_their_bounds_oldest_first(t):
    t.run("CALL firn.archive_partitions('t', 'a', before => '2024-04-15', dry_run => true)")
    listed = re.findall(r"would archive (?:partition (.*): )?(\d+)", t.notices())
    assert listed == [('"zeta"', "310"), ("\"Feb; 'x'\"", "290"), ('"march"', "310"), ("", "20")]
    assert len(partitions(t)) == 5 and t.value("SELECT count(*) FROM a") == 0

    heap_bytes = t.value("SELECT pg_total_relation_size('zeta')")
    t.run(ARCHIVE, "2024-04-15", False)
    notices = t.notices()
    assert re.findall(r"archived (?:partition (.*): )?(\d+)", notices) == listed
    january = [file for file in t.files("a") if file.partition[0] == (2024 - 1970) * 12]
    assert f"{heap_bytes} bytes in heap, {sum(file.file_size_in_bytes for file in january)} bytes in Iceberg" in notices
    assert partitions(t) == ["april", "rest"] and len(t.iceberg("a").snapshots()) == 4
    assert t.value("SELECT min(at)::text FROM t") == "2024-04-01"
    assert_all_rows(t)
    t.run(ARCHIVE, "2024-04-15", False)
    assert t.notices() == 'NOTICE:  table "t" has nothing to archive before 2024-04-15\n'
    assert len(t.iceberg("a").snapshots()) == 4


@pytest.mark.parametrize(
    ("kind", "values", "before"),
    [
        ("int2", ["-5", "0", "10", "20"], "10"),
        ("int8", ["-5", "0", "5000000000", "6000000000"], "5000000000"),
        ("timestamp", ["'0001-01-01 BC'", "'2000-01-01'", "'2000-01-01 12:00'", "'2100-01-01'"], "now()"),
        ("timestamptz", ["'1900-01-01'", "'1950-01-01'", "'2024-03-10 03:00'", "'2100-01-01'"], "date '2024-03-11'"),
    ],
)
def test_every_kind_of_key(db, kind, values, before):
    db.run(
        f"""SET TimeZone = 'Asia/Kolkata'; SET DateStyle = 'SQL, DMY';
            CREATE TABLE t ("the key" {kind}) PARTITION BY RANGE ("the key");
            CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (MINVALUE) TO ({values[1]});
            CREATE TABLE p2 PARTITION OF t FOR VALUES FROM ({values[1]}) TO ({values[2]});
            CREATE TABLE p3 PARTITION OF t FOR VALUES FROM ({values[2]}) TO (MAXVALUE);
            INSERT INTO t VALUES ({"), (".join(values)}); CREATE TABLE a (LIKE t) USING iceberg"""
    )
    db.run(f"CALL firn.archive_partitions('t', 'a', {before}, attach => true)")
    homes = [db.value(f'SELECT tableoid::regclass::text FROM t WHERE "the key" = {value}') for value in values]
    assert homes == ["a", "a", "p3", "p3"]


def test_an_attached_archive_is_a_partition_like_the_others(t):
    t.run(ARCHIVE, "2024-03-01", True)
    assert (partitions(t), bound(t)) == (
        ["a", "april", "march", "rest"],
        "FOR VALUES FROM ('-infinity') TO ('2024-03-01')",
    )
    assert_all_rows(t)
    assert t.value("INSERT INTO t (at) VALUES ('2020-01-01') RETURNING tableoid::regclass::text") == "a"
    t.run("INSERT INTO twin VALUES (1251, '2020-01-01')")
    both(t, "UPDATE {} SET at = date '2024-04-05' - (at - date '2024-01-25') WHERE id % 7 = 0")
    both(t, "DELETE FROM {} WHERE id % 11 = 0")
    both(t, "INSERT INTO {} OVERRIDING SYSTEM VALUE VALUES (-1, '2020-01-02') ON CONFLICT DO NOTHING")
    assert_all_rows(t)
    fails(t, "INSERT INTO t (at, v) VALUES ('2020-01-01', 'bad')", "23514")
    fails(t, "INSERT INTO rest (id, at) OVERRIDING SYSTEM VALUE VALUES (0, '2020-01-01')", "23514")

    hidden = {path: path.rename(path.with_suffix(".away")) for path in t.parquet_files()}
    t.run(ARCHIVE, "2024-06-01", False)  # It could not read the archive now.
    for path, away in hidden.items():
        away.rename(path)
    assert (partitions(t), bound(t)) == (["a", "rest"], "FOR VALUES FROM ('-infinity') TO ('2024-06-01')")
    assert_all_rows(t)
    fails(t, "INSERT INTO rest (id, at) OVERRIDING SYSTEM VALUE VALUES (0, '2024-05-20')", "23514")


def test_a_separate_archive_can_be_attached_later(t):
    t.run(ARCHIVE, "2024-03-01", False)
    t.run("INSERT INTO a VALUES (0, '2024-04-20')")
    assert "2024-04-01" in fails(t, ARCHIVE, "23514", "2024-04-01", True).message_primary
    t.run("DELETE FROM a WHERE id = 0")
    t.run(ARCHIVE, "2024-03-15", True)
    assert bound(t).endswith("TO ('2024-03-01')")
    assert_all_rows(t)


def test_recent_time_needs_no_engine(t):
    t.run(ARCHIVE, "2024-04-01", True)
    t.run("SET plan_cache_mode = force_generic_plan")
    t.run("PREPARE q(date) AS SELECT v, count(*) FROM t WHERE at >= $1 GROUP BY 1")
    t.run("PREPARE u(date, int) AS UPDATE t SET v = 'new' WHERE at = $1 AND id = $2")
    for sql in [
        "EXECUTE q('2024-04-10')",
        "SELECT sum(n) FROM t WHERE at > current_date - 7",
        "EXECUTE u('2024-04-01', 94)",
    ]:
        assert "Custom Scan" not in t.plan(sql, "ANALYZE"), sql
    assert t.plan("EXECUTE q('2024-01-10')").startswith("Custom Scan (Query Pushdown)")
    assert len(t.rows("EXECUTE q('2024-04-30')")) == 30

    other = t.session()
    other.run("BEGIN; DELETE FROM a WHERE id = 5")
    t.run("SET lock_timeout = '1ms'")
    assert t.run("EXECUTE u('2024-04-01', 94)") == 1
    fails(t, "EXECUTE u('2024-01-01', 3)", "55P03")


def test_indexes_on_an_archive_with_no_buffer_stay_empty(t, new_database):
    t.run(ARCHIVE, "2024-04-01", True)
    t.run("CREATE INDEX ON t USING hash (v); CREATE INDEX ON t USING brin (at); CREATE INDEX ON t (lower(v))")
    sizes = "SELECT pg_relation_size(indexrelid) FROM pg_index WHERE indrelid = 'a'::regclass AND indisvalid ORDER BY 1"
    empty = t.column(sizes)
    assert len(empty) == 4
    both(t, "INSERT INTO {} OVERRIDING SYSTEM VALUE SELECT -i, '2020-01-01', 'w' || i FROM generate_series(1, 30000) i")
    t.run("SET min_parallel_table_scan_size = 0; SET enable_seqscan = off")
    assert t.column(sizes) == empty
    for statement in [
        "REINDEX TABLE t",
        "REINDEX TABLE CONCURRENTLY t",
        "VACUUM FULL ANALYZE t",
        "CLUSTER t USING by_id",
    ]:
        t.run(statement)
        assert t.column("SELECT v FROM t WHERE id = -7") == ["w7"]
    assert t.rows("SELECT * FROM firn.buffer_status('a')") == []

    copy = new_database()
    dump = subprocess.check_output(["pg_dump", "-Fc", t.connection.dsn])
    subprocess.run(["pg_restore", "--exit-on-error", "-d", copy.connection.dsn], input=dump, check=True)
    assert copy.value("SELECT count(*) FROM pg_index WHERE indrelid = 't'::regclass AND indisvalid") == 4
    assert copy.column("SELECT v FROM t WHERE id = -7") == ["w7"]
    assert_all_rows(copy)

    t.run("ALTER TABLE t DETACH PARTITION a; ALTER TABLE a ADD more int")
    t.run("INSERT INTO a VALUES (-40000, '2020-01-01'); ALTER TABLE a SET ACCESS METHOD heap")
    t.run("INSERT INTO a VALUES (-40000, '2020-01-02')")
    assert "Index" in t.plan("SELECT * FROM a WHERE id = -40000")
    assert t.value("SELECT count(*) FROM a WHERE id = -40000") == 2


def test_schema_changes_reach_an_attached_archive_as_metadata(t):
    t.run(ARCHIVE, "2024-04-01", True)
    files = t.paths("a")
    for change in [
        "ADD extra real DEFAULT 1.5",
        "RENAME v TO w",
        "DROP n",
        "ALTER extra TYPE float8",
        "ALTER id TYPE int8",
    ]:
        both(t, "ALTER TABLE {} " + change)
    assert t.paths("a") == files
    assert [(field.name, str(field.field_type)) for field in t.iceberg("a").schema().fields] == [
        ("id", "long"), ("at", "date"), ("w", "string"), ("extra", "double"),
    ]  # fmt: skip
    t.run(ARCHIVE, "2024-05-01", True)
    assert_all_rows(t)


@pytest.mark.parametrize(
    ("setup", "attach", "code", "words"),
    [
        ("ALTER TABLE t ADD extra int", False, "42804", '"extra"'),
        ("ALTER TABLE a ADD extra int", False, "42804", "Only the archive"),
        ("ALTER TABLE a ALTER id TYPE bigint", False, "42804", "integer in the table, and bigint in the archive"),
        pytest.param("ALTER TABLE t ADD g int GENERATED ALWAYS AS (1) VIRTUAL; ALTER TABLE a ADD g int",
                     False, "42804", "virtual", marks=needs(18, "virtual columns")),
        ("ALTER TABLE a ADD CHECK (id > 100)", False, "23514", "a_id_check"),
        ("UPDATE t SET n = 'NaN' WHERE id = 20", True, "22003", 'Partition "zeta" was not moved'),
        pytest.param("ALTER TABLE t ADD EXCLUDE (id WITH =, at WITH =)", True, "0A000", "attach => false",
                     marks=needs(17, "exclusion constraints on partitioned tables")),
        ("ALTER TABLE a ALTER id DROP NOT NULL", True, "42804", "SET NOT NULL"),
        ("ALTER TABLE zeta ADD UNIQUE (id); CREATE TABLE k (id int REFERENCES zeta (id))", True, "0A000", "as a whole"),
        ("ALTER TABLE t ADD UNIQUE (id, at); CREATE TABLE k (i int, d date, FOREIGN KEY (i, d) REFERENCES t (id, at))",
         False, "0A000", "attach => true"),
        ("CREATE PUBLICATION leaves FOR TABLE t", True, "0A000", "leaves"),
        ('ALTER TABLE a ALTER v TYPE text COLLATE "POSIX"', True, "42P21", '"v"'),
        ("ALTER TABLE rest ADD UNIQUE (id); CREATE TABLE k (id int REFERENCES rest (id))", True, "0A000", "k_id_fkey"),
        ("CREATE VIEW on_zeta AS TABLE zeta", True, "2BP01", "on_zeta"),
        ("SELECT firn.create_branch('a', 'b'); SET firn.branch = b", False, "55000", "RESET"),
        ("BEGIN", False, "2D000", "CALL"),
    ],
)  # fmt: skip
def test_what_cannot_move_stays_and_the_error_says_why(t, setup, attach, code, words):
    t.run(setup)
    error = fails(t, ARCHIVE, code, "2024-04-01", attach)
    assert words in f"{error.message_primary} {error.message_detail} {error.message_hint}"
    t.run("ROLLBACK")
    assert len(partitions(t)) == 5 and t.rows("SELECT (SELECT count(*) FROM t), count(*) FROM a") == [(1250, 0)]
    wait_until(lambda: not t.parquet_files())


@pytest.mark.parametrize(("parent", "partition"), [("march", "march_0"), ("t", "zeta")])
def test_a_half_detached_partition_stops_the_move(t, parent, partition):
    t.run("DROP TABLE rest")
    reader = t.session()
    reader.run("BEGIN; TABLE t")
    t.run("SET lock_timeout = '100ms'")
    fails(t, f"ALTER TABLE {parent} DETACH PARTITION {partition} CONCURRENTLY", "55P03")
    reader.run("COMMIT")
    assert "FINALIZE" in fails(t, ARCHIVE, "55000", "2024-04-01", True).message_hint
    assert t.value(f"SELECT count(*) FROM {partition}") > 0


def test_rows_need_not_pass_a_check_that_is_not_valid(t):
    t.run("ALTER TABLE t ADD CHECK (id > 100) NOT VALID")
    t.run(ARCHIVE, "2024-02-01", True)
    assert_all_rows(t)
    fails(t, "INSERT INTO t OVERRIDING SYSTEM VALUE VALUES (1, '2020-01-01')", "23514")
    t.run("SELECT firn.restore_partition('t', '2024-01-01', '2024-02-01')")
    assert_all_rows(t)
    assert t.column("SELECT DISTINCT convalidated FROM pg_constraint WHERE conname = 't_id_check'") == [False]


def test_wrong_arguments(t):
    t.run("CREATE TABLE by_text (k text) PARTITION BY RANGE (k); CREATE TABLE by_list (k int) PARTITION BY LIST (k)")
    for arguments, code in {
        "'twin', 'a', '2024-04-01'": "42809",
        "'by_list', 'a', 5": "42809",
        "'by_text', 'a', 'x'": "0A000",
        "'t', 'twin', '2024-04-01'": "42809",
        "'t', 0, '2024-04-01'": "42809",
        "0, 'a', '2024-04-01'": "42P01",
        "'t', 'a', 'soon'": "22007",
        "'t', 'a', 5": "42804",
        "'t', 'a', NULL": "22004",
    }.items():
        fails(t, f"CALL firn.archive_partitions({arguments})", code)
    role = f"{t.name}_user"
    t.run(f"CREATE ROLE {role}; GRANT ALL ON t, a TO {role}; SET ROLE {role}")
    fails(t, ARCHIVE, "42501", "2024-04-01", False)
    fails(t, "SELECT firn.restore_partition('t', '2020-01-01', '2020-02-01', 'a')", "42501")
    assert len(partitions(t)) == 5


def test_no_trigger_and_no_policy_sees_a_move(t):
    role = f"{t.name}_owner"
    t.run(f"CREATE ROLE {role}; GRANT CREATE ON SCHEMA public TO {role}; ALTER TABLE a OWNER TO {role}")
    for table in t.column("SELECT relid::text FROM pg_partition_tree('t')"):
        t.run(f"ALTER TABLE {table} OWNER TO {role}, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    t.run(
        f"""CREATE FUNCTION never() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END';
            CREATE TRIGGER never BEFORE INSERT OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION never(); SET ROLE {role}"""
    )
    t.run(ARCHIVE, "2024-04-01", True)
    t.run("SELECT firn.restore_partition('t', '2024-03-01', '2024-04-01'); RESET ROLE")
    assert_all_rows(t)
    fails(t, "INSERT INTO t (at) VALUES ('2020-01-01')", "22012")


def test_a_restore_runs_the_owners_code_with_no_special_setting(t):
    t.run("CREATE FUNCTION plain() RETURNS bool RETURN current_setting('session_replication_role') = 'origin'")
    t.run("ALTER TABLE t ADD CHECK (plain()), ADD twice int GENERATED ALWAYS AS (id * 2) STORED")
    t.run("DROP TABLE a; CREATE TABLE a (LIKE t INCLUDING GENERATED) USING iceberg")
    t.run(ARCHIVE, "2024-04-01", True)
    t.run("SELECT firn.restore_partition('t', '2024-03-01', '2024-04-01')")
    assert t.value("SELECT count(*) FROM t_p20240301 WHERE twice = id * 2") == 310


@pytest.mark.parametrize("attach", [False, True])
def test_a_range_comes_back_with_its_indexes(t, attach):
    t.run(ARCHIVE, "2024-04-01", attach)
    restore = "SELECT firn.restore_partition('t', %s, %s)::text"
    fails(t, restore, "22023", "2024-03-01", "2024-04-02")
    fails(t, restore, "22023", "2024-04-01", "2024-03-01")
    if attach:
        assert "2024-04-01" in fails(t, restore, "22023", "2024-02-01", "2024-03-01").message_detail
    assert t.value(restore, "2024-03-01", "2024-04-01") == "t_p20240301"
    assert t.rows("SELECT (SELECT count(*) FROM t_p20240301), max(at)::text FROM a") == [(310, "2024-02-29")]
    assert_all_rows(t)
    t.run("SET enable_seqscan = off")
    assert "t_p20240301_id_idx" in t.plan("SELECT * FROM t WHERE at = '2024-03-05' AND id = 67")
    assert t.value("INSERT INTO t (at) VALUES ('2024-03-05') RETURNING tableoid::regclass::text") == "t_p20240301"
    t.run("INSERT INTO twin VALUES (1251, '2024-03-05')")
    t.run(ARCHIVE, "2024-04-01", attach)
    assert_all_rows(t)


@pytest.mark.parametrize("key", ["timestamp(0)", "timestamptz(0)", "whole_seconds"])
@pytest.mark.parametrize("fraction", ["4", "6"])
def test_a_bound_finer_than_the_key_hides_no_row(db, key, fraction):
    db.run(
        f"""CREATE DOMAIN whole_seconds AS timestamp(0);
            CREATE TABLE t (at {key}) PARTITION BY RANGE (at); CREATE TABLE rest PARTITION OF t DEFAULT;
            CREATE TABLE a (LIKE t) USING iceberg;
            INSERT INTO t SELECT timestamp '2024-02-10' + i * interval '1 s' FROM generate_series(0, 9) i"""
    )
    for move in [
        ARCHIVE % (f"'2024-02-10 00:00:07.{fraction}'", True),
        f"SELECT firn.restore_partition('t', '2024-02-10 00:00:02.{fraction}', '2024-02-10 00:00:07.{fraction}')",
    ]:
        db.run(move)
        for second in range(10):
            assert db.value(f"SELECT count(*) FROM t WHERE at = '2024-02-10 00:00:0{second}'") == 1


@pytest.mark.parametrize("arguments", ["attach => true", "attach => false", "dry_run => true"])
def test_a_cutoff_that_finds_nothing_says_so(t, arguments):
    t.run("DELETE FROM t WHERE at < '2020-01-01'")
    t.notices()
    t.run(f"CALL firn.archive_partitions('t', 'a', '2020-01-01', {arguments})")
    assert 'table "t" has nothing to archive before 2020-01-01' in t.notices()
    t.run(f"CALL firn.archive_partitions('t', 'a', '2024-02-01', {arguments})")
    assert "nothing" not in t.notices()


def test_late_rows_in_a_range_to_restore_are_archived_first(t):
    t.run(ARCHIVE, "2024-02-01", False)
    t.run("INSERT INTO t (at) VALUES ('2024-01-20'); INSERT INTO twin SELECT * FROM t WHERE at = '2024-01-20'")
    restore = "SELECT firn.restore_partition('t', '2024-01-01', '2024-02-01')"
    assert "archive_partitions" in fails(t, restore, "23514").message_hint
    t.run(ARCHIVE, "2024-02-01", False)
    t.run(restore)
    assert_all_rows(t)


def start_move(t, attach=True, level="read committed"):
    """Returns once the mover has copied January, and waits for the swap behind a reader."""
    reader, mover = t.session(), t.session()
    reader.run("BEGIN; LOCK TABLE ONLY t IN ACCESS SHARE MODE")
    mover.run(f"SET default_transaction_isolation = '{level}'")
    return reader, mover, t.start_blocked(mover, ARCHIVE % ("'2024-02-01'", attach))


@pytest.mark.parametrize(
    "attach, level", [(False, "read committed"), (True, "read committed"), (True, "repeatable read")]
)
def test_writes_during_a_move_are_kept(t, attach, level):
    t.run(
        "INSERT INTO zeta OVERRIDING SYSTEM VALUE "
        "SELECT -i, date '2024-01-01' + i % 31, repeat('x', 50) FROM generate_series(1, 20000) i"
    )
    t.run("INSERT INTO twin SELECT * FROM t WHERE id < 0")
    reader, _, move = start_move(t, attach, level)
    for step in range(3):
        both(t, f"INSERT INTO {{}} OVERRIDING SYSTEM VALUE VALUES ({5000 + step}, '2024-01-15', 'new')")
        both(t, f"UPDATE {{}} SET v = 'changed {step}' WHERE id % 400 = 0 OR id >= 5000")
        both(t, f"DELETE FROM {{}} WHERE id % 97 = -{step + 1} OR id = {4999 + step}")
        both(t, f"UPDATE {{}} SET at = at + 20 WHERE id % 301 = {step}")
        t.run("BEGIN; DELETE FROM zeta WHERE id % 2 = 0; ROLLBACK")
    reader.run("UPDATE t SET v = 'last' WHERE id = -500; UPDATE twin SET v = 'last' WHERE id = -500; COMMIT")
    move.result()
    assert "zeta" not in partitions(t)
    assert_all_rows(t)


def test_a_restore_waits_for_a_move_without_holding_it_up(t):
    reader, _, move = start_move(t)
    restore = t.start_blocked(t.session(), "SELECT firn.restore_partition('t', '2024-01-15', '2024-02-01', 'a')")
    reader.run("COMMIT")
    restore.result()
    move.result()
    assert_all_rows(t)


def test_ddl_goes_ahead_of_a_move(t):
    reader, _, move = start_move(t)
    reader.run(
        "ALTER TABLE t ADD extra int DEFAULT 4; ALTER TABLE a ADD extra int; ALTER TABLE twin ADD extra int DEFAULT 4"
    )
    reader.run("COMMIT")
    move.result()
    assert_all_rows(t)


def test_the_mover_gives_up_in_the_end(t):
    t.session().run("BEGIN; TABLE t")
    error = fails(t, "CALL firn.archive_partitions('t', 'a', '2024-02-01', give_up_after => '0')", "55P03")
    assert "give_up_after" in error.message_hint and len(partitions(t)) == 5
    assert_all_rows(t)


def test_a_killed_mover_leaves_the_job_to_the_next(t):
    reader, mover, move = start_move(t)
    t.run("SELECT pg_terminate_backend(%s, 60000)", mover.connection.get_backend_pid())
    assert move.exception() is not None and len(partitions(t)) == 5
    reader.run("COMMIT")
    assert_all_rows(t)
    t.run(ARCHIVE, "2024-04-01", True)
    assert_all_rows(t)
    t.tidy("a")
    t.assert_no_stray_file("a")


@pytest.mark.parametrize("attach", [False, True])
def test_an_older_snapshot_never_sees_a_gap(t, attach):
    old = t.session()
    for move in [ARCHIVE % ("'2024-02-01'", attach), "SELECT firn.restore_partition('t', '2024-01-01', '2024-02-01')"]:
        old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        t.run(move)
        old.run("INSERT INTO t (at) VALUES ('2024-04-04')")
        fails(old, "SELECT count(*) FROM t", "40001")
        old.run("ROLLBACK")


@pytest.mark.parametrize("statement", ["COPY (TABLE t) TO '/dev/null'", "EXECUTE everything"])
def test_a_statement_that_waits_for_a_swap_sees_every_row(t, statement):
    t.run(ARCHIVE, "2024-04-01", True)
    reader, mover = t.session(), t.session()
    reader.run("PREPARE everything AS TABLE t")
    mover.run("BEGIN; SELECT firn.restore_partition('t', '2024-03-01', '2024-04-01')")
    read = t.start_blocked(reader, statement)
    mover.run("COMMIT")
    assert read.result() == 1250


def test_the_full_copy_of_the_manual_misses_no_late_commit(db):
    db.run(blocks_in("docs/tiering.md", "sql")[-1])
    db.run("CREATE TABLE old PARTITION OF clicks FOR VALUES FROM ('2024-01-01') TO ('2024-02-01')")
    slow = db.session()
    slow.run("BEGIN; INSERT INTO clicks VALUES ('2024-01-01', 'slow')")
    db.run("INSERT INTO clicks VALUES ('2024-01-02', 'quick')")
    db.run("CALL copy_clicks()")
    slow.run("COMMIT")
    fails(db, "CALL drop_copied_clicks('old')", "P0001")
    wait_until(lambda: db.run("CALL copy_clicks()") and db.value("SELECT count(*) FROM clicks_copy") >= 2)
    db.run("CALL copy_clicks(); CALL drop_copied_clicks('old')")
    assert db.column("SELECT page FROM clicks_copy ORDER BY 1") == ["quick", "slow"]
    assert db.value("SELECT count(*) FROM clicks") == 0
