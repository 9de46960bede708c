"""Materialized views over Iceberg tables, and stored as them."""

import pytest

from harness import fails

TOTALS = "SELECT k, count(*) AS n, sum(v) AS total FROM t GROUP BY k"


@pytest.fixture
def t(twins):
    twins.create("t", "k int, v int")
    twins.run("INSERT INTO t SELECT i % 5, i FROM generate_series(1, 1000) i")
    return twins


@pytest.fixture
def m(db):
    db.run("CREATE TABLE t (k int, v int); INSERT INTO t VALUES (1, 1), (2, 2)")
    db.run("CREATE MATERIALIZED VIEW m USING iceberg AS TABLE t")
    return db


def test_a_heap_view_over_an_iceberg_table_keeps_its_types_and_refreshes_concurrently(t):
    t.run("CREATE MATERIALIZED VIEW m USING heap AS SELECT k, avg(v) / 7 AS mean FROM t GROUP BY k")
    t.run("CREATE UNIQUE INDEX ON m (k)", "TABLE m")
    for refresh in ("REFRESH MATERIALIZED VIEW m", "REFRESH MATERIALIZED VIEW CONCURRENTLY m"):
        t.run("UPDATE t SET v = v + k", "DELETE FROM t WHERE k = (SELECT max(k) FROM t)", refresh, "TABLE m")
    assert t.run("SELECT count(*) FROM m") == [("3",)]


@pytest.mark.parametrize("query", [TOTALS, "SELECT k, v, md5(v::text) FROM t"], ids=["in the engine", "row by row"])
def test_each_refresh_is_one_snapshot_with_the_rows_of_heap(t, query):
    t.run(f"CREATE MATERIALIZED VIEW m AS {query}", "TABLE m")
    first = t.db.iceberg_rows("ice.m")
    for change in ("INSERT INTO t SELECT 9, generate_series(1, 30000)", "DELETE FROM t WHERE k = 1", "TRUNCATE t"):
        t.run(change, "TABLE m", "REFRESH MATERIALIZED VIEW m", "TABLE m")
        t.pushed("SELECT count(*), max(k) FROM m")
        t.db.assert_pyiceberg_agrees("ice.m")
    snapshots = t.db.iceberg("ice.m").snapshots()
    assert len(snapshots) == 4 and t.db.iceberg_rows("ice.m", snapshot_id=snapshots[0].snapshot_id) == first
    assert t.ice.value("SELECT relfrozenxid FROM pg_class WHERE oid = 'm'::regclass") == "0"
    t.db.assert_no_stray_file("ice.t", "ice.m")


def test_a_view_with_no_data_cannot_be_read(t):
    t.run(f"CREATE MATERIALIZED VIEW m AS {TOTALS} WITH NO DATA")
    for _ in range(2):
        for query in ("TABLE m", "SELECT count(*) FROM m", "SELECT count(*) FROM t JOIN m USING (k)"):
            t.fail(query, "55000")
        t.ice.plan("SELECT count(*) FROM m")
        assert t.db.iceberg_rows("ice.m") == []
        t.run("ANALYZE m", "REFRESH MATERIALIZED VIEW m", "TABLE m", "REFRESH MATERIALIZED VIEW m WITH NO DATA")


def test_a_refresh_is_transactional(t):
    refresh = "REFRESH MATERIALIZED VIEW m"
    t.run("BEGIN", "CREATE MATERIALIZED VIEW m AS SELECT k, 100000 / v AS q FROM t", refresh, "TABLE m", "COMMIT")
    t.run("BEGIN", "DELETE FROM t WHERE k = 0", refresh, "SAVEPOINT s", "DELETE FROM t", refresh, "TABLE m")
    t.run("ROLLBACK TO s", "TABLE m", "INSERT INTO t VALUES (0, 0)")
    t.fail(refresh, "22012")
    t.run("ROLLBACK TO s", "COMMIT", "BEGIN", f"{refresh} WITH NO DATA", "ROLLBACK")
    assert len(t.run("TABLE m")) == 800
    t.db.assert_pyiceberg_agrees("ice.m")


def test_an_older_snapshot_sees_the_latest_refresh_as_in_heap(t):
    t.run("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1")
    t.db.run("CREATE MATERIALIZED VIEW heap.m AS TABLE heap.t WITH NO DATA; REFRESH MATERIALIZED VIEW heap.m")
    t.db.run("CREATE MATERIALIZED VIEW ice.m USING iceberg AS TABLE ice.t")
    assert len(t.run("TABLE m")) == 1000


def test_only_a_refresh_changes_the_rows(m, tmp_path):
    m.run(f"COPY t TO '{tmp_path}/t.parquet'")
    m.run("CREATE TABLE p (k int, v int) PARTITION BY RANGE (k); CREATE VIEW feed AS SELECT *, 'D' AS op FROM t")
    for statement in [
        "INSERT INTO m VALUES (3, 3)",
        "UPDATE m SET v = 0",
        "DELETE FROM m",
        "TRUNCATE m",
        f"COPY m FROM '{tmp_path}/t.parquet'",
        f"SELECT firn.add_files('m', '{tmp_path}/t.parquet')",
        "SELECT firn.apply_changes('m', 'feed', '{k}', 'op')",
        "CALL firn.archive_partitions('p', 'm', 5)",
        "UPDATE iceberg_tables SET metadata_location = previous_metadata_location",
    ]:
        fails(m, statement, "42809")
    fails(m, "SELECT firn.create_branch('m', 'b'); SET LOCAL firn.branch = b; REFRESH MATERIALIZED VIEW m", "55000")
    for statement in ("VACUUM FULL", "VACUUM FULL m", "VACUUM ANALYZE m", "SELECT firn.adopt('m', copy => true)"):
        m.run(statement)
        assert m.rows("TABLE m ORDER BY 1") == m.iceberg_rows("m") == [(1, 1), (2, 2)]


def test_its_query_may_run_other_statements_but_not_read_the_view(m):
    m.run(
        """CREATE FUNCTION f() RETURNS bigint LANGUAGE plpgsql
           AS 'BEGIN REFRESH MATERIALIZED VIEW public.m; RETURN (SELECT count(*) FROM public.m); END';
           INSERT INTO t VALUES (3, 3); CREATE MATERIALIZED VIEW outer_view USING iceberg AS SELECT k, f() FROM t"""
    )
    assert m.iceberg_rows("outer_view") == [(1, 3), (2, 3), (3, 3)] and len(m.iceberg_rows("m")) == 3
    m.run("CREATE OR REPLACE FUNCTION f() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM public.outer_view'")
    fails(m, "REFRESH MATERIALIZED VIEW outer_view", "0A000")


def test_options_names_comments_and_conversions(m):
    m.run("ALTER MATERIALIZED VIEW m SET (partition_by = 'k'); ALTER MATERIALIZED VIEW m RENAME k TO key")
    m.run("COMMENT ON MATERIALIZED VIEW m IS 'words'; REFRESH MATERIALIZED VIEW m")
    table = m.iceberg("m")
    assert (table.schema().column_names, table.properties["comment"]) == (["key", "v"], "words")
    assert m.files_scanned("SELECT * FROM m WHERE key = 1") == 1 and m.row_counts("m") == [1, 1]
    for method, listed in (("heap", 0), ("iceberg", 1)):
        m.run(f"INSERT INTO t VALUES (3, 3); ALTER MATERIALIZED VIEW m SET ACCESS METHOD {method}")
        assert m.value("SELECT count(*) FROM m") == m.value("SELECT count(*) FROM t") - 1
        m.run("REFRESH MATERIALIZED VIEW m")
        assert m.rows("TABLE m ORDER BY 1") == m.rows("TABLE t ORDER BY 1")
        assert m.value("SELECT count(*) FROM iceberg_tables") == listed
    m.run("DROP TABLE t CASCADE")
    m.tidy()
    assert not m.stored_files()


def test_a_dump_brings_it_back_with_its_options_and_rounding(m, new_database):
    m.run("CREATE MATERIALIZED VIEW r USING iceberg WITH (partition_by = 'k') AS SELECT k, v / 3.0 AS third FROM m")
    assert "numeric(38,9)" in m.notices()
    copy = new_database()
    copy.psql(input=m.dump())
    assert copy.rows("SELECT k, third::text FROM r ORDER BY 1") == [(1, "0.333333333"), (2, "0.666666667")]
    assert copy.row_counts("r") == [1, 1]
