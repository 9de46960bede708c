"""The engine finds the rows that an UPDATE, DELETE, MERGE or FOR UPDATE joins, and returns no others."""

import re

import pytest


@pytest.fixture
def tables(twins):
    twins.create("t", "id int, k int, w text", "partition_by = 'bucket(3, id)'")
    twins.run(
        "INSERT INTO t SELECT i, i % 10, 'w' || i FROM generate_series(1, 9000) i",
        "CREATE TABLE hot USING heap AS SELECT i * 100 AS id, 'w' || i * 100 AS w FROM generate_series(81, 100) i",
        "CREATE TABLE cold AS TABLE hot",
        "ANALYZE t, hot, cold",
    )
    return twins


def rows_from_target(twins, sql):
    twins.ice.run("BEGIN")
    plan = twins.ice.plan(sql, "ANALYZE, COSTS OFF, TIMING OFF")
    twins.ice.run("ROLLBACK")
    twins.run("BEGIN", sql, "TABLE t", "ROLLBACK")
    return int(re.search(r"Iceberg Scan\) on t .*\n(?:.*\n)*?.*Engine Rows: (\d+)", plan)[1])


MERGE = """MERGE INTO t USING {} s ON t.id = s.id
           WHEN MATCHED THEN UPDATE SET k = -1 WHEN NOT MATCHED THEN INSERT VALUES (s.id)"""


@pytest.mark.parametrize("method", ["hashjoin", "mergejoin"])
def test_only_rows_with_a_partner_leave_the_engine(tables, method):
    tables.ice.run(
        f"SET enable_nestloop = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_{method} = on"
    )
    for source in ("hot", "cold", "(SELECT a.* FROM hot a JOIN cold USING (w))"):
        for sql in [
            f"UPDATE t SET k = s.id FROM {source} s WHERE t.id = s.id RETURNING t.*",
            f"DELETE FROM t USING {source} s WHERE t.w = s.w AND t.id::bigint = s.id",
            f"DELETE FROM t WHERE w IN (SELECT w FROM {source} s)",
            MERGE.format(source),
            f"SELECT t.* FROM t JOIN {source} s USING (id) FOR UPDATE OF t",
        ]:
            assert rows_from_target(tables, sql) == 10, sql


def test_rows_without_a_partner_come_where_they_count(tables):
    assert rows_from_target(tables, "DELETE FROM t WHERE NOT EXISTS (SELECT FROM hot WHERE id = t.id)") == 9000


def test_a_source_that_may_give_other_rows_runs_once(tables):
    tables.run("CREATE SEQUENCE numbers")
    sql = "DELETE FROM t USING (SELECT nextval('numbers') AS id FROM hot) s WHERE t.id = s.id RETURNING t.id"
    assert len(tables.run(sql)) == 20
    assert tables.run("SELECT nextval('numbers')") == [("21",)]
    assert rows_from_target(tables, MERGE.format("(SELECT max(id) AS id FROM hot GROUP BY w)")) == 8980
    kept = "WITH s AS MATERIALIZED (SELECT id FROM hot WHERE random() < 2) DELETE FROM t USING s WHERE t.id = s.id"
    assert rows_from_target(tables, kept) == 10


def test_a_source_that_keeps_some_of_its_rows_filters_by_all_of_them(tables):
    for source in [
        "SELECT DISTINCT ON (id) * FROM (TABLE hot UNION ALL TABLE cold) u ORDER BY id, w",
        "SELECT id, count(*) FROM hot GROUP BY 1",
        "SELECT * FROM (SELECT w, id, row_number() OVER (PARTITION BY id % 3 ORDER BY w) n FROM hot) x WHERE n = 1",
        "SELECT * FROM hot ORDER BY id LIMIT 5",
    ]:
        assert rows_from_target(tables, MERGE.format(f"({source})")) == 10, source


def test_a_source_that_looks_rows_up_or_prunes_as_it_runs_is_not_copied(tables):
    tables.run(
        "CREATE TABLE parts (id int, x int) PARTITION BY RANGE (id)",
        *(
            f"CREATE TABLE p{i} PARTITION OF parts FOR VALUES FROM ({i}) TO ({i + 3000}) USING heap"
            for i in range(0, 12000, 3000)
        ),
        "INSERT INTO parts SELECT i, i - 4000 FROM generate_series(0, 11999) i",
        "CREATE INDEX ON parts (id); ANALYZE parts",
        "CREATE FUNCTION late(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END'",
        MERGE.format("(SELECT x AS id FROM hot JOIN parts USING (id) WHERE parts.id >= late(3000))"),
        "TABLE t",
        "SET enable_hashjoin = off; SET join_collapse_limit = 1; CREATE INDEX ON hot (id); SET enable_seqscan = off",
        """SELECT t.id, b.id FROM hot a CROSS JOIN LATERAL (SELECT id FROM hot WHERE id <= a.id OFFSET 0) b
           JOIN t ON t.id = a.id FOR UPDATE OF t""",
    )


def test_a_row_that_changes_meanwhile_is_joined_again(tables):
    tables.ice.run("ALTER TABLE t SET (write_buffer = true)")
    for session in (tables.heap, tables.ice):
        other = tables.db.session()
        other.run(f"SET search_path = {session.value('SHOW search_path')}")
        other.run("BEGIN; UPDATE t SET id = 1 WHERE id = 8100; UPDATE t SET k = 50 WHERE id = 8200")
        waiting = tables.db.start_blocked(session, "UPDATE t SET k = k + 1 FROM hot WHERE t.id = hot.id")
        other.run("COMMIT")
        assert waiting.result() == 9
    tables.run("TABLE t")
