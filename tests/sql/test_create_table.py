import io
import subprocess

import pytest

from harness import fails, wait_until
from versions import FORCE_PARALLEL, MAJOR


def test_constraints_defaults_and_generated_columns_act_as_on_heap(twins):
    kind = "VIRTUAL" if MAJOR >= 18 else "STORED"
    twins.create(
        "t",
        f"""id bigint GENERATED ALWAYS AS IDENTITY, s serial, a int NOT NULL DEFAULT 7 CHECK (a < 100),
           stored int GENERATED ALWAYS AS (a * 2) STORED, virtual int GENERATED ALWAYS AS (a + 1) {kind}""",
    )
    twins.run("INSERT INTO t DEFAULT VALUES RETURNING *", "INSERT INTO t (a) VALUES (1), (2) RETURNING t, tableoid > 0")
    twins.fail("INSERT INTO t (a) VALUES (3), (NULL)", "23502")
    twins.fail("INSERT INTO t (a) VALUES (4), (100)", "23514")
    twins.run("UPDATE t SET a = a + 10 WHERE virtual = 2", "SELECT * FROM t", "SELECT sum(virtual) FROM t")
    fields = twins.db.iceberg("ice.t").schema().fields
    stored = {"id": True, "s": True, "a": True, "stored": False} | ({"virtual": False} if kind == "STORED" else {})
    assert {field.name: field.required for field in fields} == stored


def test_every_form_of_create(db):
    db.run("CREATE TABLE h (a int NOT NULL DEFAULT 5, b text); INSERT INTO h VALUES (1, 'x'), (2, NULL)")
    db.run("CREATE TABLE liked (LIKE h INCLUDING DEFAULTS) USING pg_lake_iceberg; INSERT INTO liked TABLE h")
    db.run("CREATE TABLE selected USING iceberg WITH (partition_by = 'b') AS TABLE h")
    db.run("EXPLAIN ANALYZE CREATE TABLE explained USING iceberg WITH (partition_by = 'b') AS TABLE h")
    db.run("PREPARE q AS TABLE h; CREATE TABLE executed USING iceberg AS EXECUTE q")
    db.run("CREATE SCHEMA s CREATE TABLE inner_table (a int) USING iceberg WITH (partition_by = 'a')")
    db.run("CREATE TABLE empty USING iceberg AS TABLE h WITH NO DATA")
    db.run(f"{FORCE_PARALLEL}; CREATE TABLE parallel USING iceberg AS TABLE h")
    db.run("SET default_table_access_method = iceberg; SELECT * INTO by_default FROM h")
    db.run("CREATE TABLE IF NOT EXISTS selected (z int) WITH (partition_by = 'z')")
    for table in ("liked", "selected", "explained", "executed", "parallel", "by_default"):
        assert db.rows(f"TABLE {table} ORDER BY 1") == db.iceberg_rows(table) == [(1, "x"), (2, None)]
    assert db.rows("TABLE empty") == db.iceberg_rows("empty") == db.iceberg_rows("s.inner_table") == []
    assert db.row_counts("selected") == db.row_counts("explained") == [1, 1]


def test_the_default_access_method_leaves_temporary_tables_in_heap(db):
    db.run("CREATE MATERIALIZED VIEW m AS SELECT 1 AS a; CREATE UNIQUE INDEX ON m (a)")
    db.run("SET default_table_access_method = iceberg; CREATE TEMP TABLE scratch (a int PRIMARY KEY)")
    db.run("REFRESH MATERIALIZED VIEW CONCURRENTLY m")
    assert db.rows("TABLE iceberg_tables") == []


def test_copy_in_both_directions(db):
    db.run("CREATE TABLE t (a int NOT NULL, b text DEFAULT 'd') USING iceberg")
    lines = "".join(f"{i}\tv{i}\n" for i in range(20_000))
    db.copy("COPY t FROM STDIN", io.StringIO(lines))
    db.copy("COPY t (a) FROM STDIN WHERE a < 0", io.StringIO("-1\n1\n"))
    with pytest.raises(Exception, match="not-null"):
        db.copy("COPY t FROM STDIN", io.StringIO(lines + "\\N\tx\n"))
    for source in ("t", "(TABLE t)"):
        out = io.StringIO()
        db.copy(f"COPY {source} TO STDOUT", out)
        assert out.getvalue() == lines + "-1\td\n"


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("t (a int) USING iceberg WITH (other.fillfactor = 50)", "22023"),
        ("t (a int) USING iceberg WITH (compression = 'rar')", "22023"),
        ("t (a int) USING iceberg WITH (format_version = 1)", "22023"),
        ("t (a int) USING iceberg WITH (target_file_size = '9999999999999GB')", "22023"),
        ("t (a int) USING iceberg WITH (partition_by = 'a', partition_by = 'a')", "22023"),
        ("t () USING iceberg WITH (load_from = '/x.csv')", "58P01"),
        ("t (a int) USING iceberg WITH (partition_by = 'b')", "42703"),
        ("t (a int) USING iceberg WITH (partition_by = 'month(a)')", "42804"),
        ("t (a date) USING iceberg WITH (partition_by = 'hour(a)')", "42804"),
        ("t (a int[]) USING iceberg WITH (partition_by = 'a')", "42804"),
        ("t (a date) USING iceberg WITH (partition_by = 'year(a), month(a)')", "22023"),
        ("t (a int) USING iceberg WITH (partition_by = 'bucket(0, a)')", "22023"),
        ("t (a int) USING iceberg WITH (partition_by = 'week(a)')", "22023"),
        ("t (a int) USING iceberg WITH (partition_by = 'a; DROP TABLE h')", "22023"),
        ("t (a int) USING iceberg WITH (sort_by = 'a sideways')", "22023"),
        ("t (a int) USING iceberg WITH (location = 'relative/path')", "22023"),
        ("t (a int) USING iceberg WITH (location = 'ftp://host/x')", "0A000"),
        ("t (a int) USING iceberg WITH (location = '/dev/null/x')", "58030"),
        ("t (a int, EXCLUDE (a WITH =)) USING iceberg", "0A000"),
        ("t () USING iceberg", "0A000"),
        ("t (_row_id int) USING iceberg WITH (format_version = 3)", "42701"),
        ('t (i interval, "i.days" int) USING iceberg', "42701"),
        ("pg_temp.t (a int) USING iceberg", "0A000"),
    ],
)
def test_a_bad_table_is_refused_with_a_hint_and_leaves_nothing(db, statement, code):
    assert fails(db, f"CREATE TABLE {statement}", code).message_hint
    assert db.rows("SELECT to_regclass('t'), (SELECT count(*) FROM iceberg_tables)") == [(None, 0)]
    assert not db.stored_files()


def test_what_is_not_supported_says_so(db):
    db.run("CREATE TABLE t USING iceberg AS SELECT 1 AS a")
    for statement in [
        "ALTER TABLE t ADD EXCLUDE (a WITH =)",
        "ALTER TABLE t SET UNLOGGED",
        "ALTER TABLE t DROP a",
        "CREATE UNLOGGED TABLE u (a int) USING iceberg",
        "SELECT * FROM t TABLESAMPLE SYSTEM (50)",
        "SELECT xmin FROM t",
    ]:
        assert fails(db, statement, "0A000").message_hint, statement
    db.run("BEGIN; INSERT INTO t VALUES (2)")
    fails(db, "PREPARE TRANSACTION 'p'", "0A000")
    assert db.rows("TABLE t") == [(1,)]
    assert db.value("SELECT count(*) FROM pg_index WHERE indrelid = 't'::regclass") == 0


def test_locations(db, tmp_path):
    db.run("SET firn.default_location_prefix = ''")
    assert "firn.default_location_prefix" in fails(db, "CREATE TABLE t (a int) USING iceberg", "55000").message_hint
    db.run("SET pg_lake_iceberg.default_location_prefix = %s; RESET firn.default_location_prefix", f"{tmp_path}/lake")
    db.run("CREATE TABLE t (a int) USING iceberg")
    assert db.table_folder("t").is_relative_to(tmp_path / "lake")

    create = "CREATE TABLE {} USING iceberg WITH (location = %s) AS SELECT 1 AS a"
    odd = tmp_path / "a b[1]%20'é" / "k=9"
    for table in ("u", "v"):
        db.run(create.format(table), f"file://{odd}//")
        assert db.rows(f"TABLE {table}") == db.iceberg_rows(table) == [(1,)]
    assert db.table_folder("u") != db.table_folder("v")

    (tmp_path / "link").symlink_to(db.table_folder("t"))
    for inside in (db.table_folder("t"), db.table_folder("t") / "data/../x", tmp_path / "link/y"):
        assert "inside another table's folder" in fails(db, create.format("w"), "22023", str(inside)).message_primary
    (tmp_path / "locked").mkdir(mode=0o500)
    assert fails(db, create.format("w"), "42501", str(tmp_path / "locked")).message_hint


def test_a_failed_or_rolled_back_create_leaves_no_folder(db):
    fails(db, "CREATE TABLE t USING iceberg AS SELECT 1 / (30000 - i) AS a FROM generate_series(1, 30000) i", "22012")
    db.run("BEGIN; CREATE TABLE t USING iceberg AS SELECT generate_series(1, 30000) AS a; ROLLBACK")
    db.run(
        "BEGIN; SAVEPOINT s; CREATE TABLE t USING iceberg AS SELECT generate_series(1, 30000); ROLLBACK TO s; COMMIT"
    )
    wait_until(lambda: not any((db.cluster.folder / "warehouse" / db.name / "public").iterdir()))


def test_names_stay_data(db):
    name = """../"x"; '{0}' é"""
    quoted = '"' + name.replace('"', '""') + '"'
    db.run(
        f"""CREATE TABLE {quoted} (a int, "A" int, file_row_number int, filename text, "select" int, firn_1 int,
                                   {quoted} text) USING iceberg WITH (partition_by = %s)""",
        quoted,
    )
    db.run(f"INSERT INTO {quoted} SELECT i, -i, i * 10, 'f', 5, 6, %s FROM generate_series(1, 10) i", name)
    assert db.run(f"""DELETE FROM {quoted} WHERE file_row_number = 20 AND {quoted} = %s AND "A" < 0""", name) == 1
    query = f"""SELECT {quoted}, sum(a), sum("A"), max(filename), min("select"), min(firn_1) FROM {quoted} GROUP BY 1"""
    assert db.rows(query) == [(name, 53, -53, "f", 5, 6)]
    assert db.table_folder(name).parent == db.cluster.folder / "warehouse" / db.name / "public"


def test_drop_and_truncate_are_transactional(db):
    db.run("CREATE SCHEMA s; CREATE TABLE s.t USING iceberg AS SELECT generate_series(1, 3) AS a")
    for statement in ("DROP TABLE s.t", "TRUNCATE s.t", "DROP SCHEMA s CASCADE"):
        db.run(f"BEGIN; INSERT INTO s.t VALUES (4); {statement}; ROLLBACK")
        assert db.value("SELECT count(*) FROM s.t") == 3
    db.run("BEGIN; INSERT INTO s.t VALUES (4); TRUNCATE s.t; INSERT INTO s.t VALUES (5); COMMIT")
    assert db.rows("TABLE s.t") == db.iceberg_rows("s.t") == [(5,)]
    db.run("BEGIN; CREATE TABLE u USING iceberg AS SELECT 1 AS a; TRUNCATE u; INSERT INTO u VALUES (2); COMMIT")
    assert db.rows("TABLE u") == [(2,)]

    db.run("BEGIN; INSERT INTO s.t VALUES (6); DROP SCHEMA s CASCADE; COMMIT")
    assert db.column("SELECT table_name FROM iceberg_tables") == ["u"]
    assert db.value("SELECT count(*) FROM firn.dropped_tables") == 1
    db.run("DROP EXTENSION pg_firn CASCADE; CREATE EXTENSION pg_firn")
    assert db.rows("TABLE iceberg_tables") == []


def test_the_catalog_view_and_privileges(db):
    role = f"{db.name}_user"
    db.run(f"CREATE ROLE {role}; GRANT CREATE ON SCHEMA public TO {role}; CREATE TABLE secret (a int) USING iceberg")
    db.run(f"SET ROLE {role}; SET search_path = ''; CREATE TABLE public.t (a int) USING iceberg")
    first = db.value("SELECT metadata_location FROM iceberg_tables")
    db.run("INSERT INTO public.t VALUES (1)")
    assert db.rows(
        "SELECT catalog_name, table_namespace, table_name, previous_metadata_location FROM iceberg_tables"
    ) == [(db.name, "public", "t", first)]
    fails(db, "CREATE TABLE public.u (a int) USING iceberg WITH (location = '/tmp')", "42501")
    fails(db, "SET firn.default_location_prefix = '/tmp'", "42501")
    fails(db, "TABLE firn.table_pointers", "42501")
    fails(db, "ALTER TABLE public.secret SET (compression = 'gzip')", "42501")
    assert db.catalog().list_namespaces() == [("public",)]


def test_a_partitioned_parent_mixes_heap_and_iceberg(twins):
    twins.run("CREATE TABLE p (a int, b text) PARTITION BY RANGE (a)")
    twins.run("CREATE TABLE hot PARTITION OF p FOR VALUES FROM (100) TO (MAXVALUE) USING heap")
    twins.run("CREATE TABLE cold (b text, a int)", "INSERT INTO cold VALUES ('old', 1)")
    twins.fail("ALTER TABLE p ATTACH PARTITION cold FOR VALUES FROM (2) TO (100)", "23514")
    twins.run("ALTER TABLE p ATTACH PARTITION cold FOR VALUES FROM (MINVALUE) TO (100)")
    twins.run("INSERT INTO p SELECT i, 'v' FROM generate_series(90, 110) i", "ANALYZE p")
    twins.run("UPDATE p SET a = 200 - a WHERE a BETWEEN 95 AND 103 RETURNING *", "DELETE FROM p WHERE a % 7 = 0")
    twins.run("ALTER TABLE p ADD c int DEFAULT 3", "ALTER TABLE p ALTER c TYPE bigint", "TABLE p", "TABLE cold")
    twins.run(FORCE_PARALLEL, "SELECT b, sum(c) FROM p GROUP BY b")
    twins.fail("CREATE UNIQUE INDEX ON p (a)", "23505")
    fails(twins.ice, "ALTER TABLE p ALTER c TYPE text", "0A000")
    twins.db.assert_pyiceberg_agrees("ice.cold")


def test_maintenance_commands_keep_the_rows(db):
    db.run("CREATE TABLE t USING iceberg AS SELECT i AS a, i % 4 AS b FROM generate_series(1, 50000) i")
    db.run("DELETE FROM t WHERE a <= 1000")
    for statement in ("VACUUM", "VACUUM FULL", "VACUUM (FREEZE, ANALYZE) t"):
        db.run(statement)
    assert db.value("SELECT count(*) FROM t") == 49_000
    assert db.rows("SELECT reltuples, relfrozenxid::text FROM pg_class WHERE relname = 't'") == [(49_000, "0")]
    assert db.value("SELECT n_distinct FROM pg_stats WHERE tablename = 't' AND attname = 'b'") == 4


def test_pg_dump_restores_rows_and_options_into_new_folders(db, new_database):
    db.run("CREATE TABLE t (a int, d date) USING iceberg WITH (partition_by = 'year(d)', format_version = 3)")
    db.run("INSERT INTO t VALUES (1, '2020-01-01'), (2, '2021-01-01'); ALTER TABLE t ADD c text DEFAULT 'x'")
    copy = new_database()
    dump = subprocess.run(["pg_dump", db.connection.dsn], capture_output=True, check=True).stdout
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", copy.connection.dsn], input=dump, check=True)
    assert copy.iceberg_rows("t") == db.iceberg_rows("t")
    assert copy.row_counts("t") == [1, 1] and copy.iceberg("t").format_version == 3
    assert copy.table_folder("t") != db.table_folder("t")
