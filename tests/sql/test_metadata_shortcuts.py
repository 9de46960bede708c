"""What manifests spare a query: files that a condition on a computed time rules out, summaries, and first rows."""

import re

import pytest


@pytest.fixture
def days(twins):
    """A file for each of the 60 days from 2023-12-02 on, in UTC."""
    twins.create("t", "id int, z timestamptz, a timestamp, d date, w text, n numeric(6,2)", "partition_by = 'day(z)'")
    twins.run(
        """INSERT INTO t SELECT i, z, z, z, to_char(z, 'YYYY/MM/DD_') || i, nullif(i % 7, 0) / 4.0
           FROM generate_series(0, 60 * 24 - 1) i,
                LATERAL (SELECT timestamptz '2023-12-02Z' + i * interval '1 hour') x (z)"""
    )
    return twins


def files_read(twins, sql, ordered=False):
    twins.run(sql, ordered=ordered)
    return int(re.search(r"Data Files Scanned: (\d+)", twins.ice.plan(sql, "ANALYZE"))[1])


def test_pruning_sees_through_what_is_computed_from_a_column(days):
    for condition, files in [
        ("z::date = '2023-12-25'", 1),
        ("a::date > '2024-01-28'", 2),
        ("a::date IN ('2023-12-25', '2024-01-03')", 2),
        ("d::timestamp < '2023-12-04'", 2),
        ("date_trunc('month', z) = '2024-01-01'", 30),
        ("date_trunc('week', a) BETWEEN '2023-12-05' AND '2023-12-12'", 7),
        ("date_trunc('day', d) >= '2024-01-29 00:00:01'", 1),
        ("extract(year FROM z) = 2023", 30),
        ("date_part('year', d) > 2023.5", 30),
        ("extract(year FROM a)::int < 2024", 30),
        ("z AT TIME ZONE 'Asia/Tokyo' >= '2024-01-30 09:00'", 1),
        ("(z AT TIME ZONE 'America/New_York')::date = '2023-12-25'", 2),
        ("a AT TIME ZONE 'America/New_York' < '2023-12-03 05:00Z'", 1),
        ("w LIKE '2024/01/1%'", 10),
        ("w LIKE '2024/01/05\\_8_'", 1),
        ("starts_with(w, '2023')", 30),
        ("z > (SELECT max(z) - interval '2 days' FROM t)", 2),
        ("z::date > (SELECT coalesce(max(d), '1900-01-01') - 3 FROM t)", 3),
    ]:
        sql = f"SELECT sum(id) FROM t WHERE {condition}"
        assert files_read(days, sql) == files, condition
    days.run("SET TimeZone = 'Pacific/Auckland'", "SET plan_cache_mode = force_generic_plan")
    days.run("PREPARE q (date, text) AS SELECT sum(id) FROM t WHERE z::date = $1 OR w LIKE $2")
    assert files_read(days, "EXECUTE q ('2023-12-25', '2024/01/05%')") == 3
    assert files_read(days, "EXECUTE q (NULL, '%5')") == 60


def test_extremes_and_counts_come_from_metadata_where_that_is_exact(days):
    summary = "SELECT min(z), max(a), max(d), min(id), max(n), count(n), count(w), count(*) FROM t"
    assert files_read(days, summary) == 0
    assert files_read(days, f"{summary} WHERE z >= '2023-12-10 12:00Z'") == 1
    assert files_read(days, f"{summary} WHERE z > '2030-01-01'") == 0
    assert files_read(days, "SELECT max(w) FROM t") == 60
    days.ice.run("SET firn.copy_on_write_threshold = 100")
    days.run("DELETE FROM t WHERE id = 0")
    assert files_read(days, summary) == 1
    days.run("BEGIN", "UPDATE t SET a = NULL, id = -5 WHERE id = 1439")
    assert files_read(days, summary) == 2
    days.run("ALTER TABLE t ADD added int DEFAULT 7", "SELECT min(added), count(added) FROM t")


def test_another_engines_bounds_are_not_taken_for_values(twins):
    twins.run("CREATE TABLE t AS SELECT generate_series(1, 9) AS id")
    table = twins.db.iceberg("ice.t")
    table.append(table.scan(row_filter="id = 5").to_arrow())
    twins.heap.run("INSERT INTO t VALUES (5)")
    assert files_read(twins, "SELECT min(id), count(*) FROM t") == 1
    assert files_read(twins, "SELECT count(id) FROM t") == 0


def test_first_rows_come_from_the_files_whose_bounds_allow_them(days):
    for tail, files in [
        ("ORDER BY z DESC LIMIT 5", 1),
        ("ORDER BY id LIMIT 20 OFFSET 5", 2),
        ("ORDER BY d DESC, w LIMIT 24", 1),
        ("WHERE z < '2023-12-20 12:00Z' ORDER BY a DESC LIMIT 3", 2),
        ("WHERE id % 100 = 0 ORDER BY id LIMIT 2", 60),
        ("ORDER BY n NULLS FIRST, id LIMIT 3", 60),
    ]:
        assert files_read(days, f"SELECT id, w FROM t {tail}", ordered=True) == files, tail
    days.ice.run("SET firn.copy_on_write_threshold = 100")
    days.run("DELETE FROM t WHERE id > 1417", "UPDATE t SET a = NULL WHERE id = 700")
    assert files_read(days, "SELECT id FROM t ORDER BY id DESC LIMIT 5", ordered=True) == 2
    assert days.run("SELECT id FROM t ORDER BY a DESC LIMIT 2", ordered=True) == [("700",), ("1417",)]
