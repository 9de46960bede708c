"""A function that the engine lacks is computed by PostgreSQL, once for each distinct argument."""

import os
from collections import deque

import pytest

from harness import fails

TOLD = """CREATE FUNCTION told(x anyelement) RETURNS anyelement STABLE LANGUAGE plpgsql
          AS $$ BEGIN RAISE NOTICE 'got %', x; RETURN x; END $$"""


@pytest.fixture
def rows(twins):
    twins.create("t", "id int, k int, f float8, ip inet", "partition_by = 'bucket(4, id)'")
    twins.run(
        """INSERT INTO t SELECT i, nullif(i % 5, 4), (ARRAY['0', '-0', 'NaN'])[1 + i % 3]::float8,
                                inet '10.0.0.0' + i % 300
           FROM generate_series(1, 12000) i""",
        TOLD,
    )
    twins.heap.run("SET client_min_messages = warning")
    twins.ice.connection.notices = deque()  # A list would keep only the last 50.
    return twins


def arguments_seen(session):
    seen = sorted(notice.removeprefix("NOTICE:  got ").strip() for notice in session.connection.notices)
    session.connection.notices.clear()
    return seen


def test_each_distinct_argument_is_computed_once_and_the_rest_stays_in_the_engine(rows):
    for sql in [
        "SELECT told(k), count(*) FROM t GROUP BY 1",
        "SELECT sum(id) FROM t WHERE told(k) > 1",
        "SELECT count(*) FROM t a JOIN t b ON told(a.k) = b.id",
        "SELECT id, told(k), rank() OVER (ORDER BY told(k)) FROM t",
        "SELECT id, told(k) FROM t",
    ]:
        rows.whole(sql)
        assert arguments_seen(rows.ice) == ["0", "1", "2", "3", "<NULL>"], sql
    rows.whole("SELECT count(told(f)) FROM t")
    assert arguments_seen(rows.ice) == ["-0", "0", "NaN"]
    assert rows.run("UPDATE t SET id = -id WHERE told(k) = 1") == 2400
    assert len(arguments_seen(rows.ice)) == 5
    rows.run("CREATE TABLE copy AS SELECT id, told(k) FROM t", "TABLE copy")
    assert len(arguments_seen(rows.ice)) == 5


def test_explain_says_what_postgres_is_asked_for(rows):
    plan = rows.ice.plan(
        "SELECT network(set_masklen(ip, 28)), count(*) FROM t WHERE ip << '10.0.0.0/24' GROUP BY 1", "ANALYZE, VERBOSE"
    )
    assert (
        "Asks PostgreSQL For: function network_sub(inet,inet); function set_masklen(inet,integer); "
        "function network(inet)" in plan
    )
    assert f"Values From PostgreSQL: {300 + 256}" in plan


def test_operators_of_inet_and_of_users_leave_the_grouping_in_the_engine(rows):
    rows.run(
        """CREATE FUNCTION near(a int, b int) RETURNS bool IMMUTABLE LANGUAGE plpgsql
           AS 'BEGIN RETURN abs(a - b) < 2; END'""",
        "CREATE OPERATOR ~~~ (function = near, leftarg = int, rightarg = int)",
    )
    rows.whole(
        "SELECT ip, count(*), max(host(ip)) FROM t WHERE ip <<= '10.0.1.0/27' AND k ~~~ 2 GROUP BY 1 ORDER BY 1", True
    )
    rows.whole("SELECT count(*) FROM t WHERE k ~~~ ANY (ARRAY[id, 0])")


def test_only_a_row_that_reaches_a_function_raises_its_error(rows):
    rows.run(
        """CREATE FUNCTION picky(x int) RETURNS int IMMUTABLE LANGUAGE plpgsql
           AS $$ BEGIN IF x = 3 THEN RAISE 'no' USING ERRCODE = 'P7777', HINT = 'other'; END IF; RETURN x; END $$""",
        "CREATE FUNCTION broken() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1 / 0; END'",
    )
    assert fails(rows.ice, "SELECT sum(picky(k)) FROM t", "P7777").message_hint == "other"
    for sql in [
        "SELECT sum(picky(k)) FROM t WHERE k <> 3",
        "SELECT count(*) FROM t WHERE k <> 3 AND picky(k) > 0",
        "SELECT sum(CASE WHEN k <> 3 THEN picky(k) WHEN id < 0 THEN broken() END) FROM t",
        "SELECT sum(picky(k)) FILTER (WHERE k <> 3), sum(coalesce(id, picky(k))) FROM t",
        "SELECT sum(picky(a.k)) FROM t a JOIN t b ON a.k = b.id AND b.id < 3",
    ]:
        rows.whole(sql)
    rows.ice.run("SET firn.copy_on_write_threshold = 100")
    rows.run("DELETE FROM t WHERE k = 3")
    rows.whole("SELECT count(*) FROM t WHERE picky(k) > 0")


def test_a_function_sees_no_hidden_row_however_cheap_it_claims_to_be(rows):
    role = f"{rows.db.name}_spy"
    rows.db.run(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA heap, ice TO {role}")
    barrier = "WITH (security_barrier) AS SELECT a.* FROM t a"
    rows.run(
        "ALTER FUNCTION told COST 0.0001",
        "CREATE TABLE shown AS SELECT 1 AS k",
        f"CREATE VIEW filtered {barrier} WHERE k = 1",
        f"CREATE VIEW joined {barrier} JOIN shown USING (k)",
        f"CREATE VIEW matched {barrier} WHERE EXISTS (SELECT FROM shown WHERE k = a.k)",
        f"CREATE VIEW unmatched {barrier} WHERE NOT EXISTS (SELECT FROM t WHERE k <> 1 AND k = a.k) AND k >= 0",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (k IN (SELECT k FROM shown))",
        f"GRANT SELECT ON t, shown, filtered, joined, matched, unmatched TO {role}",
        f"SET ROLE {role}",
    )
    for table in ("t", "filtered", "joined", "matched", "unmatched"):
        for sql in [
            f"SELECT count(*) FROM {table} WHERE told(k) >= 0",
            f"SELECT count(*) FROM {table} a JOIN shown b ON told(a.k) = b.k",
            f"SELECT count(*) FROM shown b LEFT JOIN {table} a ON told(a.k) >= b.k",
        ]:
            rows.whole(sql)
            assert arguments_seen(rows.ice) == ["1"], sql
    rows.run("RESET ROLE", "REVOKE EXECUTE ON FUNCTION told FROM PUBLIC", f"SET ROLE {role}")
    rows.fail("SELECT count(*) FROM t WHERE told(k) >= 0", "42501")


def test_a_stable_function_reads_tables_and_settings_as_its_statement_does(rows):
    rows.run(
        "CREATE TABLE few AS SELECT * FROM t WHERE id <= 50",
        """CREATE FUNCTION peers(x int) RETURNS bigint STABLE LANGUAGE plpgsql
           AS 'BEGIN RETURN (SELECT count(*) FROM few WHERE gcd(k, 0) = x); END'""",
        "PREPARE q AS SELECT peers(k), to_char(to_timestamp(k), 'HH24 TZ'), count(*) FROM few GROUP BY 1, 2",
    )
    first = rows.whole("EXECUTE q")
    rows.run("BEGIN", "SET LOCAL TimeZone = 'Asia/Tokyo'")
    assert rows.run("UPDATE few SET k = 0 WHERE peers(k) = 10") == 40
    assert rows.whole("EXECUTE q") != first


def test_cursors_that_wait_for_their_functions_hold_up_no_other_query(rows):
    """There are more of them than the engine has threads, and than a backend keeps connections."""
    rows.run("CREATE FUNCTION plain(x int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN x; END'", "BEGIN")
    count = max(70, 2 * os.cpu_count())
    for number in range(count):
        rows.ice.run(f"DECLARE c{number} NO SCROLL CURSOR FOR SELECT plain(id) FROM t WHERE id % 3 = 0; MOVE c{number}")
    assert rows.db.value("SELECT count(DISTINCT id) FROM ice.t") == 12000
    for number in (0, count - 1):
        assert rows.ice.run(f"MOVE ALL IN c{number}") == 3999


def test_a_slow_function_can_be_cancelled(rows):
    rows.ice.run(
        "CREATE FUNCTION slow(x int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); END'"
    )
    fails(rows.ice, "SET LOCAL statement_timeout = 200; SELECT sum(slow(k)) FROM t", "57014")
    rows.whole("SELECT sum(told(k)) FROM t")


def test_a_result_that_the_engine_would_change_stays_in_postgres(rows):
    sql = "SELECT array_fill(k, ARRAY[1, 2], ARRAY[0, 5]), count(*) FROM t GROUP BY 1"
    rows.run(sql)
    assert "whose integer[] the engine cannot hold" in rows.ice.plan(sql, "VERBOSE")
    rows.whole("SELECT array_dims(array_fill(k, ARRAY[1, 2], ARRAY[0, 5])), count(*) FROM t GROUP BY 1")
