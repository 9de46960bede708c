"""Queries over both kinds of table."""

import re

import pytest

from harness import fails

COLUMNS = "id int, at date NOT NULL, kind text, amount numeric"
ROWS = "SELECT i, date '2024-01-01' + i % 120, 'k' || i % 5, (i % 97 * 2 + 1) * 0.5 FROM generate_series(1, {}) i"


@pytest.fixture
def tiers(twins):
    twins.run(
        f"CREATE TABLE t ({COLUMNS}) PARTITION BY RANGE (at)",
        "CREATE TABLE cold PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('2024-03-01')",
        "CREATE TABLE march (amount numeric, kind text, at date NOT NULL, id int) USING heap",
        "ALTER TABLE t ATTACH PARTITION march FOR VALUES FROM ('2024-03-01') TO ('2024-04-01')",
        "CREATE TABLE april PARTITION OF t DEFAULT USING heap",
        "CREATE TABLE kinds USING heap AS SELECT 'k' || i AS kind, i / 3.0 AS rate FROM generate_series(0, 3) i",
        f"INSERT INTO t {ROWS.format(30000)}",
        "CREATE INDEX ON march (id); CREATE INDEX ON april (id); ANALYZE t, kinds",
    )
    return twins


def test_both_kinds_run_as_one_node(tiers):
    for sql in [
        "SELECT kind, count(*), avg(amount) FROM (TABLE april UNION ALL TABLE cold) u GROUP BY 1",
        "SELECT date_trunc('month', at), sum(amount), count(DISTINCT kind) FROM t WHERE id % 3 = 0 GROUP BY 1",
        "SELECT kind, sum(amount * rate) FROM cold LEFT JOIN kinds USING (kind) GROUP BY 1",
        "SELECT kind, max(rate) FROM t JOIN kinds USING (kind) GROUP BY 1",
    ]:
        tiers.pushed(sql)


def test_heap_rows_are_filtered_and_projected_before_they_are_sent(tiers):
    plan = tiers.ice.plan("SELECT sum(id) FROM t WHERE kind = 'k1'", "VERBOSE, COSTS OFF")
    assert re.search(r"Seq Scan on ice.march (\w+)\s+Output: \1.id\s+Filter: \(\1.kind = 'k1'", plan), plan


@pytest.mark.parametrize(("hot", "cold"), [(0, 0), (1, 1), (300000, 1), (1, 300000)])
def test_an_aggregate_over_a_union_is_pushed_at_any_size(twins, hot, cold):
    twins.run(f"CREATE TABLE hot ({COLUMNS}) USING heap; CREATE TABLE cold ({COLUMNS})")
    twins.run(f"INSERT INTO hot {ROWS.format(hot)}; INSERT INTO cold {ROWS.format(cold)}; ANALYZE hot, cold")
    twins.run("SET enable_partitionwise_aggregate = on; SET parallel_setup_cost = 0")
    twins.pushed("SELECT kind, count(*), sum(amount) FROM (TABLE hot UNION ALL TABLE cold) u GROUP BY 1")
    twins.pushed("SELECT min(id), max(at) FROM (TABLE hot UNION ALL TABLE cold) u")


def test_heap_rows_come_under_the_statements_snapshot(tiers):
    sql = "SELECT count(*), sum(id) FROM t"
    before = tiers.run("BEGIN ISOLATION LEVEL REPEATABLE READ", sql)
    for schema in ("heap", "ice"):
        tiers.db.run(f"UPDATE {schema}.t SET at = at + 45, id = -id WHERE id < 500")
    assert tiers.pushed(sql) == before
    tiers.run("DELETE FROM april WHERE id > 20000", f"DECLARE c CURSOR FOR {sql}")
    tiers.run("DELETE FROM march WHERE id > 500", "FETCH c", sql)
    tiers.run("COMMIT", sql)


def test_a_lookup_by_key_uses_the_index(tiers):
    for sql in [
        "SELECT * FROM t WHERE id = 77",
        "SELECT count(*) FROM t WHERE id = 77",
        "SELECT * FROM cold c JOIN march m ON m.id = c.id + 60 WHERE c.id = 5",
    ]:
        assert "march_id_idx" in tiers.ice.plan(sql), sql
        tiers.run(sql)


def test_min_and_max_keep_the_order_that_an_index_gives(tiers):
    tiers.run("CREATE INDEX ON march (at); CREATE INDEX ON april (at)", "INSERT INTO t VALUES (0, '2023-01-01')")
    tiers.run("ALTER TABLE t DETACH PARTITION april", "SELECT min(at), max(at) FROM t", "SELECT min(id) FROM t")
    assert "march_at_idx" in tiers.ice.plan("SELECT min(at) FROM t")


def test_partitions_are_pruned_when_the_query_runs(tiers):
    tiers.run("SET plan_cache_mode = force_generic_plan", "PREPARE q(date) AS SELECT sum(id) FROM t WHERE at >= $1")
    for day in ("2024-01-20", "2024-03-20", "2024-04-20", "2030-01-01"):
        tiers.run(f"EXECUTE q('{day}')", f"SELECT count(*) FROM t WHERE at < (SELECT date '{day}')")
    assert "march" not in tiers.ice.plan("EXECUTE q('2024-04-20')")


def test_a_query_on_heap_tables_is_planned_as_without_us(tiers):
    for sql in ["SELECT kind, sum(amount * rate) FROM april JOIN kinds USING (kind) GROUP BY 1",
                "SELECT count(*) FROM t WHERE at >= '2024-03-01'"]:  # fmt: skip
        assert tiers.ice.plan(sql) == tiers.heap.plan(sql)


def test_a_function_dropped_between_parsing_and_planning_is_an_error(db):
    db.run("CREATE TABLE h (id int) USING heap; CREATE FUNCTION f() RETURNS SETOF int LANGUAGE sql AS 'SELECT 1'")
    db.run("BEGIN; LOCK h; DROP FUNCTION f")
    query = db.start_blocked(db.session(), "SELECT * FROM f(), h")
    db.run("COMMIT")
    assert "cache lookup failed for function" in str(query.exception())  # As without us.


def test_the_size_functions_count_the_files(tiers):
    db = tiers.db
    size = sum(file.file_size_in_bytes for file in db.files("ice.cold"))
    calls = "pg_table_size(t), pg_total_relation_size(t), pg_relation_size(t), pg_relation_size(t, 'fsm')"
    assert db.rows(f"SELECT {calls} FROM CAST('ice.cold' AS regclass) t") == [(size, size, size, 0)]
    assert db.rows(f"SELECT {calls} FROM CAST(0 AS regclass) t") == [(None,) * 4]
    assert db.value("SELECT pg_relation_size('ice.april')") == db.value(
        "SELECT size FROM pg_stat_file(pg_relation_filepath('ice.april'))"
    )
    assert db.value("SELECT pg_size_pretty(%s::bigint)", size) in db.psql("-c", r"\dt+ ice.cold")
    fails(db, "SELECT firn.relation_size('pg_sleep'::regproc, 'ice.cold', 'main')", "22023")
    db.run(f"CREATE ROLE {db.name}_user; REVOKE EXECUTE ON FUNCTION pg_table_size FROM PUBLIC; SET ROLE {db.name}_user")
    fails(db, "SELECT pg_table_size('pg_class')", "42501")


def test_large_inputs_are_read_while_they_come(twins):
    twins.run(
        "CREATE TABLE cold AS SELECT i, i % 9 AS k FROM generate_series(1, 50000) i",
        "CREATE TABLE warm USING heap AS TABLE cold",
        "CREATE FUNCTION twice(x int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN 2 * x; END'",
        "ANALYZE cold, warm",
    )
    twins.whole("SELECT twice(k), count(*), sum(i) FROM (TABLE warm UNION ALL TABLE cold) u GROUP BY 1")
    twins.whole("SELECT count(*), sum(b.k) FROM warm a JOIN cold USING (i) JOIN warm b ON b.i = cold.i + 1")
    twins.whole("SELECT count(*) FROM (SELECT FROM warm JOIN cold USING (i) LIMIT 3) few")
    twins.run(
        "CREATE TABLE joined AS SELECT i, warm.k FROM warm JOIN cold USING (i)", "SELECT sum(i), sum(k) FROM joined"
    )
    # Neither side's error leaves the other one waiting.
    twins.fail(
        "SELECT sum(i) FROM (SELECT i FROM warm WHERE 1 / (i - 49999) < 9 UNION ALL SELECT 1 FROM cold) u",
        "22012",
    )
    twins.fail("SELECT sum(1 / (i - 5)) FROM (TABLE warm UNION ALL TABLE cold) u", "22012")

    # The engine fails on its own rows before the input's last row, which would wait for a lock, has been made.
    twins.db.run("SELECT pg_advisory_lock(1)")
    late = "SELECT i FROM generate_series(6, 5000000) i WHERE i < 5000000 OR pg_advisory_xact_lock(1) IS NULL"
    fails(twins.ice, f"SELECT sum(1 / (i - 5)) FROM (SELECT i FROM cold UNION ALL {late}) u", "22012")
