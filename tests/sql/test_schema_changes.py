import pyarrow.parquet as pq
import pytest

from harness import fails, local_path
from versions import MAJOR, since


@pytest.fixture(params=[2, 3], ids=["v2", "v3"])
def t(twins, request):
    """Three rows. No schema change may touch the file that holds them."""
    twins.create("t", "id int, a smallint, b text", f"format_version = {request.param}")
    twins.run("INSERT INTO t VALUES (1, 10, 'x'), (2, 20, 'y'), (3, NULL, NULL)")

    def alter(*statements):
        before = twins.db.paths("ice.t")
        twins.run(*statements)
        assert twins.db.paths("ice.t") == before
        twins.run("TABLE t")

    twins.alter = alter
    twins.field = lambda name: twins.db.iceberg("ice.t").schema().find_field(name)
    return twins


def test_columns_go_by_field_id(t):
    t.alter("BEGIN", "ALTER TABLE t DROP b", "ALTER TABLE t ADD b text", "TABLE t", "COMMIT")
    t.alter("ALTER TABLE t DROP b, ADD b int")
    assert t.field("b").field_id == 5
    t.alter("ALTER TABLE t RENAME id TO tmp; ALTER TABLE t RENAME a TO id; ALTER TABLE t RENAME tmp TO a")
    t.run("SELECT * FROM t WHERE a = 2 AND id = 20")
    t.run(
        "BEGIN",
        "INSERT INTO t VALUES (4, 40, 4)",
        "ALTER TABLE t DROP b",
        "INSERT INTO t VALUES (5, 50)",
        "SAVEPOINT s",
    )
    t.run("ALTER TABLE t ADD b int DEFAULT 1", "INSERT INTO t VALUES (6, 60, 6)", "TABLE t", "ROLLBACK TO s")
    t.run("ALTER TABLE t ADD b text", "TABLE t", "COMMIT", "TABLE t")
    t.db.assert_pyiceberg_agrees("ice.t")


def test_a_change_shows_to_others_at_commit_only(t):
    t.run("BEGIN", "ALTER TABLE t ADD c int")
    assert t.db.iceberg("ice.t").schema().column_names == ["id", "a", "b"]
    t.run("ROLLBACK", "ALTER TABLE t ADD d int")
    assert t.db.iceberg("ice.t").schema().column_names == ["id", "a", "b", "d"]


def test_both_defaults(t):
    t.alter("ALTER TABLE t ADD c int DEFAULT 7", "ALTER TABLE t ALTER c SET DEFAULT 8")
    t.run("INSERT INTO t (id, c) VALUES (4, NULL)", "INSERT INTO t (id) VALUES (5)")
    assert (t.field("c").initial_default, t.field("c").write_default) == (7, 8)
    assert [row[-1] for row in t.db.iceberg_rows("ice.t")] == [7, 7, 7, None, 8]
    for condition in ("c = 7", "c <> 7", "c > 7", "c IS NULL", "c IS NOT NULL", "c IN (7, 9)"):
        t.pushed(f"SELECT count(*), sum(c), min(id) FROM t WHERE {condition}")
    t.alter("ALTER TABLE t ALTER c DROP DEFAULT", "ALTER TABLE t ALTER c TYPE bigint")
    t.run("VACUUM FULL", "TABLE t")
    assert (t.field("c").initial_default, t.field("c").write_default) == (7, None)
    t.run("DELETE FROM t WHERE c = 7 AND id = 1", "UPDATE t SET a = c WHERE id = 2", "TABLE t")
    t.db.assert_pyiceberg_agrees("ice.t")


def test_defaults_of_every_primitive_type(t):
    defaults = {
        "bool": "true",
        "bigint": "-9007199254740993",
        "real": "0.5",
        "float8": "0.1",
        "numeric(20,2)": "-0.05",
        "numeric": "1.5",
        "date": "'1969-12-31'",
        "time": "'01:02:03.4'",
        "timestamp": "'1969-12-31 23:59:59.999999'",
        "timestamptz": "'2024-01-01 00:00+02'",
        "text": "'é\"'",
        "uuid": "'f79c3e09-677c-4bbd-a479-3f349cb785e7'",
        "bytea": r"'\x00ff'",
        "jsonb": "'{}'",
    }
    t.alter(
        *[f"ALTER TABLE t ADD c{i} {kind} NOT NULL DEFAULT {value}" for i, (kind, value) in enumerate(defaults.items())]
    )
    t.run("INSERT INTO t (id) VALUES (1)", "TABLE t")
    old, new = (row[3:] for row in t.db.iceberg_rows("ice.t", row_filter="id = 1"))
    assert old == new

    t.ice.run("BEGIN; ALTER TABLE t ADD stamp timestamptz DEFAULT now()")
    added = t.ice.value("SELECT now()")
    t.ice.run("COMMIT")
    assert t.ice.column("SELECT DISTINCT stamp FROM t") == [added] and t.field("stamp").write_default is None


def test_version_2_shows_an_initial_default_only_when_rows_need_it(db):
    db.run("CREATE TABLE t (a int) USING iceberg; ALTER TABLE t ADD b int DEFAULT 1, ADD v int[] DEFAULT '{}'")
    assert db.iceberg("t").schema().find_field("b").initial_default is None and not db.notices()
    db.run("BEGIN; INSERT INTO t VALUES (1); ALTER TABLE t ADD c int DEFAULT 2; COMMIT")
    assert "initial-default" in db.notices()
    assert [field.initial_default for field in db.iceberg("t").schema().fields] == [None, None, None, 2]


def test_not_null_and_check_constraints(t):
    t.fail("ALTER TABLE t ALTER a SET NOT NULL", "23502")
    t.fail("ALTER TABLE t ADD c int NOT NULL", "23502")
    t.fail("ALTER TABLE t ALTER id TYPE bigint, ALTER a SET NOT NULL", "23502")
    t.fail("ALTER TABLE t ALTER id TYPE bigint, ADD CHECK (id < 3)", "23514")
    t.fail("ALTER TABLE t ADD c int DEFAULT 2 CHECK (c >= id)", "23514")
    has_a = "NOT NULL a" if MAJOR >= 18 else "CHECK (a IS NOT NULL)"
    t.alter(f"ALTER TABLE t ADD CONSTRAINT small CHECK (id < 3) NOT VALID, ADD CONSTRAINT has_a {has_a} NOT VALID")
    assert not t.field("a").required
    t.fail("ALTER TABLE t VALIDATE CONSTRAINT small", "23514")
    t.run(
        "BEGIN",
        "INSERT INTO t VALUES (0, 0, NULL)",
        "DELETE FROM t WHERE b IS NULL",
        "ALTER TABLE t ALTER b SET NOT NULL",
    )
    t.run("ALTER TABLE t VALIDATE CONSTRAINT small, VALIDATE CONSTRAINT has_a", "COMMIT")
    assert t.field("a").required == (MAJOR >= 18) and t.field("b").required
    t.fail("INSERT INTO t VALUES (0, 0, NULL)", "23502")
    t.fail("UPDATE t SET b = NULL", "23502")
    t.fail("MERGE INTO t USING (SELECT) s ON true WHEN MATCHED THEN UPDATE SET b = NULL", "23502")
    t.alter("ALTER TABLE t ALTER b DROP NOT NULL, DROP CONSTRAINT has_a")
    assert not t.field("a").required and not t.field("b").required
    t.run("INSERT INTO t VALUES (0)", "TABLE t")


def test_domain_columns(t):
    t.db.run("CREATE DOMAIN needed AS int NOT NULL; CREATE DOMAIN small AS int CHECK (VALUE < 3)")
    t.fail("ALTER TABLE t ADD c needed", "23502")
    t.fail("ALTER TABLE t ALTER id TYPE small", "23514")
    t.alter("ALTER TABLE t ADD c needed DEFAULT 5, ADD d small, ADD e int DEFAULT 6, ALTER e SET DEFAULT 7")
    t.db.assert_pyiceberg_agrees("ice.t")


def test_promotions_keep_filters_and_partitions_right(twins):
    twins.create(
        "t",
        "s smallint, i int, r real, n numeric(9,2), v varchar(2), list int[]",
        "partition_by = 'bucket(4, s), truncate(10, i), truncate(100, n), bucket(2, n), r'",
    )
    rows = "(1, -2147483648, 0.1, -1.5, 'ab', '{1}'), (2, 15, 'NaN', 9999999.99, 'c', NULL), (3, 15, 2, 0, NULL, '{}')"
    twins.run(f"INSERT INTO t VALUES {rows}")
    before = twins.db.paths("ice.t")
    twins.run(
        "ALTER TABLE t ALTER s TYPE int, ALTER v TYPE varchar(9)",
        """ALTER TABLE t ALTER s TYPE bigint, ALTER i TYPE bigint, ALTER r TYPE float8, ALTER n TYPE numeric(30,2),
           ALTER v TYPE text, ALTER list TYPE bigint[]""",
    )
    assert twins.db.paths("ice.t") == before
    types = [str(field.field_type) for field in twins.db.iceberg("ice.t").schema().fields]
    assert types == ["long", "long", "double", "decimal(30, 2)", "string", "list<long>"]
    assert twins.ice.value("SELECT relfrozenxid FROM pg_class WHERE oid = 't'::regclass") == "0"
    twins.run(f"INSERT INTO t VALUES {rows}, (5000000000, 5000000000, 0.1, 1e20, 'long', '{{5000000000}}')")
    conditions = (
        "s = 1; s > 3000000000; i = -2147483648; i < 0; i >= 15; r = 0.1; r = 0.1::real; r > 5; n = -1.5; n > 1e10"
    )
    for condition in conditions.split(";"):
        twins.pushed(f"SELECT * FROM t WHERE {condition}")
    assert twins.db.files_scanned("SELECT * FROM ice.t WHERE s = 2") == 2
    twins.run("DELETE FROM t WHERE s = 2", "UPDATE t SET i = i + 1", "TABLE t")
    assert twins.db.iceberg("ice.t").scan().to_arrow().num_rows == 5


@pytest.mark.parametrize(
    "change",
    [
        "ALTER i TYPE text",
        "ALTER i TYPE smallint",
        "ALTER i TYPE bigint USING i + 1",
        "ALTER n TYPE numeric(12,3)",
        "ALTER n TYPE numeric(39,2)",
        "ALTER n TYPE numeric",
        "ALTER ts TYPE timestamptz",
        "ALTER ts TYPE timestamp(0)",
        "ALTER v TYPE varchar(2)",
        "ADD x float8 DEFAULT random()",
        "ADD x serial",
        "ADD x int GENERATED ALWAYS AS IDENTITY",
        "ADD x int GENERATED ALWAYS AS (i + 1) STORED",
        *since(17, "ALTER g SET EXPRESSION AS (i * 3)"),
        "ADD x int[] DEFAULT '{1}'",
        "ADD x float8 DEFAULT 'NaN'",
    ],
)
def test_a_change_that_would_rewrite_files_is_refused_with_the_recipe(db, change):
    columns = "i int, n numeric(10,2), ts timestamp, v varchar(3), g int GENERATED ALWAYS AS (i * 2) STORED"
    db.run(f"CREATE TABLE t ({columns}) USING iceberg; INSERT INTO t VALUES (1, 2, '2024-01-01', 'abc')")
    before = (db.rows("TABLE t"), db.rows("TABLE iceberg_tables"), db.stored_files())
    hint = fails(db, f"ALTER TABLE t ADD harmless int, {change}", "0A000").message_hint
    assert "ADD COLUMN" in hint and "UPDATE" in hint
    assert (db.rows("TABLE t"), db.rows("TABLE iceberg_tables"), db.stored_files()) == before
    if change.startswith("ADD"):
        db.run(f"TRUNCATE t; ALTER TABLE t {change}; INSERT INTO t (i) VALUES (1)")
        assert db.value("SELECT x IS NOT NULL FROM t")


def test_the_recipe_for_other_changes(t):
    t.run(
        "BEGIN",
        "ALTER TABLE t ADD COLUMN id_new text",
        "UPDATE t SET id_new = id::text",
        "ALTER TABLE t DROP COLUMN id",
        "ALTER TABLE t RENAME COLUMN id_new TO id",
        "COMMIT",
        "TABLE t",
    )
    assert t.db.iceberg_rows("ice.t") == [(10, "x", "1"), (20, "y", "2"), (None, None, "3")]


def test_composite_types_evolve_as_structs(twins):
    db = twins.db
    db.run("CREATE TYPE part AS (x int, y text); CREATE TYPE whole AS (p part, ps part[])")
    twins.create("t", "p part, w whole")
    twins.run(
        """INSERT INTO t VALUES ((1, 'a'), ((2, 'b'), ARRAY[(3, 'c'), NULL]::part[])),
           (NULL, (NULL, '{}')), (NULL, NULL)"""
    )
    before = db.paths("ice.t")
    for change in ["ADD ATTRIBUTE z date", "RENAME ATTRIBUTE x TO y2", "DROP ATTRIBUTE y", "ADD ATTRIBUTE y int"]:
        db.run(f"ALTER TYPE part {change}")
        twins.run("TABLE t")
    assert db.paths("ice.t") == before
    assert db.iceberg_rows("ice.t")[0][0] == {"y2": 1, "z": None, "y": None}
    twins.run("INSERT INTO t (p) VALUES ((4, '2024-01-01', 5))")
    db.run("ALTER TYPE part DROP ATTRIBUTE y2")
    twins.run("SELECT *, p IS NULL, (w).ps[1].y FROM t", "UPDATE t SET p.y = 6", "TABLE t")
    fails(db, "ALTER TYPE part DROP ATTRIBUTE z, DROP ATTRIBUTE y", "0A000")
    db.run("DROP TYPE whole CASCADE")
    assert db.iceberg("ice.t").schema().column_names[-1] == "p"


def test_enum_labels_can_be_added_but_not_renamed(db):
    db.run("CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t USING iceberg AS SELECT ARRAY['ok'::mood] AS m")
    db.run("ALTER TYPE mood ADD VALUE 'sad' BEFORE 'ok'")
    assert fails(db, "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'", "0A000").message_hint
    assert db.value("SELECT m[1] > 'sad' FROM t")


def test_renames_owners_and_comments(db):
    db.run("CREATE TABLE t USING iceberg AS SELECT 1 AS a; CREATE SCHEMA s")
    files = db.stored_files()
    db.run("ALTER TABLE t RENAME TO u; ALTER TABLE u OWNER TO pg_monitor; ALTER TABLE u SET SCHEMA s")
    db.run("ALTER SCHEMA s RENAME TO ocean")
    assert db.rows("SELECT table_namespace, table_name FROM iceberg_tables") == [("ocean", "u")]
    assert db.stored_files() == files and db.iceberg_rows("ocean.u") == [(1,)]

    db.run("COMMENT ON TABLE ocean.u IS 'deep'; COMMENT ON COLUMN ocean.u.a IS 'one'")
    table = db.iceberg("ocean.u")
    assert (table.properties["comment"], table.schema().find_field("a").doc) == ("deep", "one")
    db.run("CREATE TABLE t (a int) USING iceberg")
    assert db.rows("TABLE t") == [] and db.table_folder("t") != db.table_folder("u")
    assert db.iceberg("t").metadata.table_uuid != table.metadata.table_uuid


def test_set_access_method_both_ways(db):
    db.run("CREATE TABLE t (a int NOT NULL, gone int, b text) WITH (fillfactor = 50); ALTER TABLE t DROP gone")
    db.run("INSERT INTO t SELECT i, md5(i::text) FROM generate_series(2, 20000) i")
    db.run("INSERT INTO t SELECT 1, string_agg(b, '') FROM t")  # Too large for a heap page.
    db.run("ALTER TABLE t ADD c int DEFAULT 4; CREATE VIEW v AS TABLE t; GRANT SELECT ON v, t TO pg_monitor")
    expected = db.rows("TABLE v ORDER BY a")
    db.run("BEGIN; ALTER TABLE t SET ACCESS METHOD iceberg; ROLLBACK")
    db.wait_for_stored_files(set())

    db.run("ALTER TABLE t SET ACCESS METHOD iceberg, SET (partition_by = 'bucket(2, a)')")
    assert db.rows("SELECT reloptions, relfrozenxid::text FROM pg_class WHERE relname = 't'") == [
        (["fillfactor=50", "partition_by=bucket(2, a)"], "0")
    ]
    assert len(db.files("t")) == 2 and sorted(db.iceberg_rows("t")) == expected
    db.run("BEGIN; DELETE FROM t WHERE a = 2; ALTER TABLE t SET ACCESS METHOD heap")
    db.run("ALTER TABLE t SET ACCESS METHOD iceberg; INSERT INTO t VALUES (2, md5('2')); COMMIT")
    db.run("ALTER TABLE t SET ACCESS METHOD pg_lake_iceberg")
    assert sorted(db.iceberg_rows("t")) == expected

    heap = "DEFAULT" if MAJOR >= 17 else "heap"
    db.run(f"ALTER TABLE t SET ACCESS METHOD {heap}; ALTER TABLE t SET (fillfactor = 60); CREATE INDEX ON t (a)")
    assert db.rows("TABLE iceberg_tables") == []
    db.run("SET ROLE pg_monitor")
    assert db.rows("TABLE v ORDER BY a") == db.rows("TABLE t ORDER BY a") == expected


def test_prepared_statements_and_old_snapshots_span_a_change(t):
    def elsewhere(sql):
        for schema in ("heap", "ice"):
            t.db.run(f"SET search_path = {schema}; {sql}")

    t.run(
        "PREPARE star AS TABLE t",
        "PREPARE total AS SELECT sum(id) FROM t WHERE b > ''",
        "EXECUTE star",
        "EXECUTE total",
    )
    t.run(
        "PREPARE add(int) AS INSERT INTO t (id) VALUES ($1)",
        "EXECUTE add(4)",
        "BEGIN ISOLATION LEVEL REPEATABLE READ",
        "SELECT",
    )
    elsewhere("INSERT INTO t VALUES (9, 9, 'z'); ALTER TABLE t DROP a, ADD c int DEFAULT 7")
    t.run(
        "TABLE t",
        "EXECUTE total",
        "EXECUTE add(5)",
        "ALTER TABLE t ADD d int DEFAULT 8",
        "TABLE t",
        "COMMIT",
        "TABLE t",
    )
    t.fail("EXECUTE star", "0A000")

    # Heap would show this snapshot an empty table.
    t.ice.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    t.db.run(
        """DELETE FROM ice.t; ALTER TABLE ice.t ALTER id TYPE bigint, ADD e int DEFAULT 1;
           ALTER TABLE ice.t ADD f int DEFAULT 2"""
    )
    assert t.ice.rows("SELECT count(*), sum(id), sum(e), sum(f) FROM t") == [("6", "24", "6", "12")]


def test_old_files_keep_their_type(t):
    t.alter("ALTER TABLE t ALTER id TYPE bigint")
    assert str(pq.read_schema(local_path(t.db.files("ice.t")[0])).field("id").type) == "int32"
    t.db.assert_pyiceberg_agrees("ice.t")


def test_filters_on_a_widened_real_compare_as_double(twins):
    twins.create("t", "x real")
    twins.run("INSERT INTO t VALUES (0), (0.1), (5), ('NaN'), (NULL)", "ALTER TABLE t ALTER x TYPE float8")
    for condition in [*(f"x {sign} 0.1" for sign in ("=", "<>", "<", "<=", ">", ">=")), "x IN (0.1, 5)", "x < 1e300"]:
        twins.pushed(f"SELECT x FROM t WHERE {condition} ORDER BY x LIMIT 4", ordered=True)
    assert twins.run("DELETE FROM t WHERE x <= 0.1") == 1


def test_a_promotion_opens_no_data_file(t):
    t.alter("ALTER TABLE t ADD c int DEFAULT 7")
    data = t.db.table_folder("t") / "data"
    hidden = data.rename(data.with_name("hidden"))
    t.run("ALTER TABLE t ALTER id TYPE bigint, ALTER c TYPE bigint")
    hidden.rename(data)
    t.run("TABLE t")


def test_a_promotion_checks_constraints_again_on_every_row(twins):
    twins.create("t", "x real CHECK (x * 10::real <= 1::real)")
    twins.run("INSERT INTO t VALUES (0), (0.1)")
    twins.fail("ALTER TABLE t ALTER x TYPE float8", "23514")


def test_an_event_trigger_sees_the_default_of_a_table_under_rewrite(t):
    t.db.run("CREATE FUNCTION bump() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN UPDATE t SET a = a + c; END'")
    t.db.run("CREATE EVENT TRIGGER e ON ddl_command_end WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION bump()")
    t.run("ALTER TABLE t ALTER id TYPE bigint, ADD c int DEFAULT 3", "TABLE t")


def test_a_type_change_waits_for_a_table_that_is_being_created(db):
    db.run("CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int, m mood)")
    creator = db.session()
    creator.run("BEGIN; CREATE TABLE t USING iceberg AS SELECT (1, 'ok')::pair AS p")
    adding = db.start_blocked(db.session(), "ALTER TYPE pair ADD ATTRIBUTE z int")
    renaming = db.start_blocked(db.session(), "ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'")
    creator.run("COMMIT")
    assert adding.exception() is None and renaming.exception().pgcode == "0A000"
    db.run("INSERT INTO t VALUES ((2, 'ok', 3))")
    assert db.column("SELECT p::text FROM t") == ["(1,ok,)", "(2,ok,3)"]


def test_an_open_comment_does_not_hold_up_writers(t):
    commenter = t.db.session()
    commenter.run("BEGIN; COMMENT ON TABLE ice.t IS 'later'")
    t.run("SET lock_timeout = '5s'", "UPDATE t SET a = 0")
    commenter.run("INSERT INTO ice.t VALUES (4); COMMIT")
    assert t.db.iceberg("ice.t").properties["comment"] == "later" and len(t.db.iceberg_rows("ice.t")) == 4
