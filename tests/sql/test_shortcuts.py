"""Work that is spared: the answer is still a heap twin's."""

import random

import pytest

from harness import local_path

COUNTS = ["true", "p = 1", "p >= 1 AND id < 250", "id < 0", "v IS NULL", "v > 0 OR p = 0", "id % 2 = 0"]


@pytest.mark.parametrize("version", [2, 3])
def test_counts_follow_every_kind_of_change(twins, version):
    def compare():
        for condition in COUNTS:
            twins.run(f"SELECT count(*), count(*) + 1 FROM t WHERE {condition}")
            twins.run(f"SELECT count(*), count(v), count(*) FILTER (WHERE id > 5) FROM t WHERE {condition}")
        twins.run("SELECT count(*) FROM t HAVING count(*) > 290")
        twins.run("SELECT i, (SELECT count(*) FROM t WHERE p = i) FROM generate_series(0, 3) i")
        twins.run("SELECT p, (SELECT count(*) FROM t b WHERE b.p >= a.p) FROM t a WHERE id < 5")
        twins.run("SELECT count(*) FROM t WHERE p = 1 UNION ALL SELECT count(*) FROM t")

    twins.create("t", "id int, p int, v int", f"partition_by = 'p', format_version = {version}")
    for change in [
        "SELECT 1",
        "INSERT INTO t SELECT i, i / 100, nullif(i / 200, 0) FROM generate_series(0, 299) i",
        "DELETE FROM t WHERE id % 50 = 0",
        "BEGIN; INSERT INTO t VALUES (1000, 1, 1), (1001, 1, 1)",
        "DELETE FROM t WHERE id IN (101, 1000); SAVEPOINT s; INSERT INTO t SELECT * FROM t",
        "ROLLBACK TO s",
        "COMMIT",
    ]:
        twins.run(change)
        compare()


def test_a_count_raises_the_errors_of_its_condition(twins):
    twins.run("CREATE TABLE t AS SELECT i AS v, 1 AS p, 'x' AS s FROM generate_series(0, 8) i")
    twins.fail("SELECT count(*) FROM t WHERE 10 / v > 0 OR p = 1", "22012")
    twins.fail("SELECT count(*) FROM t WHERE s::int > 0 OR p = 1", "22P02")


@pytest.mark.parametrize("value", ["interval '178000000 years'", "1e308::float8"])
def test_an_aggregate_that_no_row_asks_for_does_not_overflow(twins, value):
    twins.run(f"CREATE TABLE t AS SELECT g, {value} AS v FROM generate_series(1, 2) g")
    for source in ("t", "c"):
        cte = "WITH c AS MATERIALIZED (TABLE t)"
        twins.run(f"{cte} SELECT g FROM {source} WHERE CASE WHEN g > 9 THEN v > (SELECT sum(v) FROM {source}) END")


def test_a_count_reads_only_the_files_that_partly_match(db):
    db.run(
        """CREATE TABLE t USING iceberg WITH (partition_by = 'p')
           AS SELECT i, i / 100 AS p FROM generate_series(0, 399) i"""
    )
    plan = db.plan("SELECT count(*) FROM t WHERE i >= 150", "VERBOSE")
    assert "Scanned: 1\n" in plan and "Skipped: 1\n" in plan and "Counted Unread: 2\n" in plan
    for file in db.files("t"):
        if file.partition[0] != 1:
            local_path(file).unlink()
    db.restart_engine()
    assert (db.value("SELECT count(*) FROM t"), db.value("SELECT count(*) FROM t WHERE i >= 150")) == (400, 250)


@pytest.mark.parametrize("digits", [9, 18, 19, 35])
def test_sums_of_products_wider_than_any_decimal(twins, digits):
    generator, most = random.Random(digits), 10**digits - 1
    values = [most, most, most, -most, 2**63 % most, -(2**63 % most), 0, "NULL"]
    rows = [f"({i % 3}, {generator.choice(values)}, {generator.choice(values)} / 100.0, {i})" for i in range(200)]
    twins.create("t", "g int, a numeric(38,2), b numeric(37,3), c numeric(9,1)")
    twins.run(f"INSERT INTO t VALUES {', '.join(rows)}, (3, NULL, 1, 1)")
    twins.run(
        "SELECT g, sum(a * b), sum(c * a), sum(a * c) FILTER (WHERE c > 9), avg(a * b) FROM t GROUP BY ROLLUP (g)"
    )
    twins.run("SELECT sum(a * b) OVER (ORDER BY c, g ROWS 3 PRECEDING), sum(a * 1.5) OVER () FROM t")
    twins.run("SELECT sum(DISTINCT a * b) FROM t", "SELECT sum(a * b) FROM t WHERE g > 9")
    assert "pg_multiply" not in twins.ice.plan("SELECT sum(a * b) FROM t", "VERBOSE")


def test_a_cte_that_is_compared_with_its_own_aggregate_is_computed_once(twins):
    twins.run("CREATE TABLE t AS SELECT i % 7 AS g, i AS n FROM generate_series(1, 100) i")
    cte = "WITH c AS (SELECT g, sum(n) AS total FROM t GROUP BY 1)"
    for query in [
        "SELECT * FROM c WHERE total = (SELECT max(total) FROM c)",
        "SELECT g, total - (SELECT avg(total) FROM c) FROM c",
        "SELECT * FROM c WHERE total > (SELECT min(total) FROM c WHERE g > 9)",
        "SELECT * FROM c WHERE CASE WHEN g > 9 THEN total > (SELECT sum(total / (g - g)) FROM c) END",
        "SELECT * FROM c JOIN t ON n = c.g AND n = (SELECT count(*) - 2 FROM c)",
        "SELECT * FROM c WHERE to_char(total, '999') < (SELECT max(total)::text FROM c)",
    ]:
        twins.run(f"{cte} {query}")
    plan = twins.ice.plan(f"{cte} SELECT * FROM c WHERE total = (SELECT max(total) FROM c)", "ANALYZE")
    assert plan.count("Engine Rows: 0") == plan.count("Query Pushdown") - 1, plan


def test_a_manifest_is_skipped_by_the_bounds_of_all_its_files(twins):
    twins.create("t", "p int, n int, f float8, s text COLLATE ucs_basic", "partition_by = 'p'")
    for first, n, f in [
        (0, "i", "i"),
        (20, "NULL", "CASE WHEN i = 25 THEN 'NaN' ELSE 0::float8 END"),
        (40, "-i", "NULL"),
    ]:
        twins.run(f"INSERT INTO t SELECT i, {n}, {f}, repeat('é', i) FROM generate_series({first}, {first + 19}) i")
    twins.run("ALTER TABLE t ADD late int DEFAULT 4, ALTER n TYPE bigint")
    for condition in [
        *(f"n {op} {value}" for op in ("<", "<=", "=", ">=", "<>") for value in (-60, -59, -40, 0, 19, 20)),
        *("n IS NULL", "n IS NOT NULL", "f > 100", "f = 'NaN'", "f IS NULL", "late = 4", "late IS NULL"),
        *("s = repeat('é', 59)", "s > repeat('é', 30)", "s = ''", "n > 100 OR f > 100"),
    ]:
        twins.run(f"SELECT p FROM t WHERE {condition}")
    assert "Scanned: 0\n  Data Files Skipped: 60" in twins.ice.plan("SELECT p FROM t WHERE n > 19", "VERBOSE")
