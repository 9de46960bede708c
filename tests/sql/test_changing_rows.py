"""UPDATE, DELETE, MERGE and what goes with them, against a heap twin."""

import pytest

from harness import fails, in_parallel
from versions import MAJOR, needs

BOTH_ROWS = "old.*, new.*" if MAJOR >= 18 else "t.*"


@pytest.fixture(params=[2, 3], ids=["v2", "v3"])
def t(twins, request):
    twins.create(
        "t", "id int NOT NULL, a int, s text", f"partition_by = 'bucket(3, a)', format_version = {request.param}"
    )
    twins.run("INSERT INTO t SELECT i, i % 10, 'v' || i FROM generate_series(1, 100) i")
    twins.run("CREATE TABLE h USING heap AS SELECT i * 3 AS id, i AS a FROM generate_series(1, 50) i")
    yield twins
    twins.run("TABLE t", "SELECT count(*), min(id), max(id), min(s) FROM t", "TABLE h")
    twins.db.assert_pyiceberg_agrees("ice.t")


def test_joins_subqueries_returning_and_ctes(t):
    t.run(
        "CREATE TABLE u AS SELECT * FROM t WHERE id < 20",
        f"UPDATE t SET a = h.a, s = s || '!' FROM h WHERE h.id = t.id RETURNING {BOTH_ROWS}, h.a",
        "UPDATE h SET a = t.a + 1 FROM t WHERE t.id = h.id + 1",
        "UPDATE t SET (a, s) = (SELECT max(a), min(s) FROM u WHERE u.id > t.id) WHERE id IN (SELECT id FROM u)",
        "UPDATE t SET a = other.a FROM t other WHERE other.id = t.id + 50",
        "DELETE FROM t USING u WHERE u.id = t.id AND u.a = 3 RETURNING t.*, u.s",
        "WITH gone AS (DELETE FROM t WHERE id > 90 RETURNING *) INSERT INTO u SELECT * FROM gone",
        "WITH gone AS (DELETE FROM h WHERE id > 100 RETURNING *) INSERT INTO t SELECT * FROM gone",
        """WITH a AS (UPDATE t SET a = -1 WHERE id < 10 RETURNING id), b AS (DELETE FROM u WHERE id IN (TABLE a))
           SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM t WHERE a = -1)""",
        "WITH a AS (DELETE FROM t WHERE id < 30 RETURNING id) DELETE FROM t WHERE id <= (SELECT max(id) + 5 FROM a)",
        "TABLE u",
    )


def test_a_row_matched_twice(t):
    assert t.run("UPDATE t SET id = id + 1000 FROM (VALUES (1), (1)) v(x) WHERE id = x") == 1
    assert t.run("DELETE FROM t USING (VALUES (2), (2)) v(x) WHERE id = x") == 1
    for action in ("UPDATE SET a = 0", "DELETE"):
        t.fail(f"MERGE INTO t USING (VALUES (3), (3)) v(x) ON id = x WHEN MATCHED THEN {action}", "21000")


@needs(17, "MERGE with RETURNING, BY SOURCE and views")
def test_merge_in_every_form(t):
    t.run(
        f"""MERGE INTO t USING h ON t.id = h.id
           WHEN MATCHED AND h.a < 5 THEN DELETE
           WHEN MATCHED AND h.a < 10 THEN DO NOTHING
           WHEN MATCHED THEN UPDATE SET a = t.a + h.a
           WHEN NOT MATCHED BY SOURCE AND t.id > 95 THEN DELETE
           WHEN NOT MATCHED BY SOURCE AND t.id > 80 THEN UPDATE SET s = 'orphan'
           WHEN NOT MATCHED THEN INSERT (id, a) VALUES (h.id, h.a)
           RETURNING merge_action(), {BOTH_ROWS}""",
        """MERGE INTO h USING t ON t.id = h.id
           WHEN MATCHED THEN UPDATE SET a = t.a WHEN NOT MATCHED THEN INSERT VALUES (t.id)""",
        "CREATE VIEW low AS SELECT * FROM t WHERE id < 50",
        """WITH m AS (MERGE INTO low USING t ON low.id = t.id - 1 WHEN MATCHED THEN UPDATE SET s = t.s RETURNING low.id)
           SELECT count(*) FROM m""",
    )


def test_a_customer_feed_is_merged(twins):
    twins.run(
        "CREATE TABLE customers (customer_id int, name text)",
        "INSERT INTO customers VALUES (1, 'stays'), (2, 'old'), (3, 'goes')",
        "CREATE TABLE customers_cdc (customer_id int, name text, op char)",
        "INSERT INTO customers_cdc VALUES (2, 'new', 'U'), (3, NULL, 'D'), (4, 'comes', 'I')",
        """MERGE INTO customers AS target USING customers_cdc AS source ON target.customer_id = source.customer_id
           WHEN MATCHED AND source.op = 'D' THEN DELETE
           WHEN MATCHED THEN UPDATE SET name = source.name
           WHEN NOT MATCHED THEN INSERT VALUES (source.customer_id, source.name)""",
        "TABLE customers",
    )
    assert twins.db.iceberg_rows("ice.customers") == [(1, "stays"), (2, "new"), (4, "comes")]


def test_on_conflict(t):
    for target in ("(id) DO NOTHING", "(id) DO UPDATE SET a = 1"):
        t.fail(f"INSERT INTO t VALUES (1) ON CONFLICT {target}", "42P10")
    assert t.run("INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING") == 1


@pytest.mark.parametrize("method", ["hashjoin", "mergejoin"])
def test_large_joins_spill_the_rows_they_update(t, method):
    t.run("SET work_mem = '64kB'; SET enable_hashjoin = off; SET enable_mergejoin = off", f"SET enable_{method} = on")
    t.run("BEGIN", "INSERT INTO t SELECT hashint4(i), i, md5(i::text) FROM generate_series(1, 30000) i")
    t.run("CREATE TABLE keys USING heap AS SELECT DISTINCT id FROM t WHERE a % 3 > 0")
    t.run("UPDATE t SET s = s || a FROM keys WHERE keys.id = t.id", "COMMIT")
    t.run("MERGE INTO t USING keys ON keys.id = t.id WHEN MATCHED AND a % 2 = 0 THEN UPDATE SET a = a + 1")


LOGGER = """CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
      IF TG_NAME = 'transition' THEN
        INSERT INTO log SELECT TG_NAME, o::text, n::text FROM old_rows o JOIN new_rows n USING (id);
      ELSE
        INSERT INTO log VALUES (TG_NAME || TG_OP, OLD::text, NEW::text);
      END IF;
      IF TG_NAME = 'before' AND TG_OP <> 'DELETE' THEN NEW.s := upper(NEW.s); END IF;
      RETURN CASE WHEN OLD.id = 5 THEN NULL ELSE coalesce(NEW, OLD) END;
    END $$"""


def test_triggers_see_the_right_rows(t):
    every = "INSERT OR UPDATE OR DELETE ON t"
    t.run(
        "CREATE TABLE log (what text, before text, after text) USING heap",
        LOGGER,
        f"CREATE TRIGGER before BEFORE {every} FOR EACH ROW EXECUTE FUNCTION log()",
        f"CREATE TRIGGER after AFTER {every} FOR EACH ROW EXECUTE FUNCTION log()",
        f"CREATE TRIGGER statement AFTER TRUNCATE OR {every} EXECUTE FUNCTION log()",
        f"CREATE CONSTRAINT TRIGGER late AFTER {every} INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION log()",
        """CREATE TRIGGER transition AFTER UPDATE ON t REFERENCING OLD TABLE old_rows NEW TABLE new_rows
           EXECUTE FUNCTION log()""",
        "BEGIN",
        "INSERT INTO t SELECT i, i % 7, 'new' FROM generate_series(101, 10000) i",
        "UPDATE t SET a = a + 1, s = s || 'x' WHERE id % 5 = 0",
        "DELETE FROM t WHERE id < 10 OR id > 9990",
        """MERGE INTO t USING h ON t.id = h.id
           WHEN MATCHED THEN UPDATE SET a = 0 WHEN NOT MATCHED THEN INSERT VALUES (h.id)""",
        "COMMIT",
        "TABLE log",
    )


def test_a_trigger_that_changes_a_row_ahead_of_the_statement_fails_as_on_heap(t):
    t.run(
        """CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
           BEGIN IF pg_trigger_depth() = 1 THEN UPDATE t SET a = 0 WHERE id = OLD.id; END IF; RETURN OLD; END $$""",
        "CREATE TRIGGER meddle BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION meddle()",
    )
    t.fail("DELETE FROM t WHERE id = 1", "27000")


def test_where_current_of(t):
    for clause in ("", "FOR UPDATE"):
        t.run("BEGIN", f"DECLARE c CURSOR FOR SELECT id FROM t WHERE id = 7 {clause}", "FETCH c")
        t.run("UPDATE t SET a = a + 1 WHERE CURRENT OF c RETURNING *", "UPDATE t SET a = a * 2 WHERE id = 7")
        t.run("UPDATE t SET s = a WHERE CURRENT OF c RETURNING *", "SAVEPOINT s", "DELETE FROM t WHERE CURRENT OF c")
        assert t.run("DELETE FROM t WHERE CURRENT OF c") == 0
        t.run("ROLLBACK TO s", "UPDATE t SET a = a + 1 WHERE CURRENT OF c RETURNING *", "COMMIT")


def test_ctid_is_stable_within_a_transaction(db):
    db.run("CREATE TABLE t USING iceberg WITH (partition_by = 'bucket(4, a)') AS SELECT generate_series(1, 1000) AS a")
    other = db.session()
    db.run("BEGIN")
    tids = dict(db.rows("SELECT a, ctid FROM t WHERE a > 500"))
    tids |= dict(db.rows("INSERT INTO t SELECT generate_series(2001, 22000) RETURNING a, ctid"))
    other.run("INSERT INTO t VALUES (0); DELETE FROM t WHERE a = 1")
    now = dict(db.rows("SELECT a, ctid FROM t"))
    assert tids.items() <= now.items() and len(set(now.values())) == len(now) == 21_000
    for a in (777, 9999):
        assert db.rows("DELETE FROM t WHERE ctid = %s RETURNING a, tableoid::regclass::text", tids[a]) == [(a, "t")]
    assert db.rows("SELECT a FROM t WHERE ctid IN ('(4294967295,0)', '(0,65535)') OR ctid = '(77,1)'") == []
    db.run(
        "INSERT INTO t VALUES (2), (2); DELETE FROM t WHERE ctid NOT IN (SELECT min(ctid) FROM t GROUP BY a); COMMIT"
    )
    assert db.rows("SELECT count(*), count(DISTINCT a) FROM t") == [(20_998, 20_998)]


def test_a_statement_that_fails_or_is_cancelled_partway_changes_nothing(t):
    t.run("INSERT INTO t SELECT generate_series(101, 30000), 1")
    before = t.db.stored_files()
    t.fail("UPDATE t SET a = 1 / (29000 - id)", "22012")
    t.fail("UPDATE t SET id = nullif(id, 29000)", "23502")
    t.fail("DELETE FROM t WHERE id < 29000 OR (pg_cancel_backend(pg_backend_pid()) AND pg_sleep(9) IS NULL)", "57014")
    t.db.wait_for_stored_files(before)


@pytest.fixture
def counter(db):
    db.run("CREATE TABLE t USING iceberg AS SELECT 1 AS id, 0 AS n UNION ALL SELECT 2, 0")
    return db


@pytest.mark.parametrize(
    "increment",
    [
        "UPDATE t SET n = n + 1 WHERE id = 1",
        "EXECUTE prepared",
        "SELECT in_plpgsql()",
        "SELECT in_sql()",
        "MERGE INTO t USING (VALUES (1)) v(id) ON t.id = v.id WHEN MATCHED THEN UPDATE SET n = n + 1",
        "WITH old AS (DELETE FROM t WHERE id = 1 RETURNING n) INSERT INTO t SELECT 1, n + 1 FROM old",
        """DO $$ DECLARE seen int := (SELECT n FROM t WHERE id = 1 FOR UPDATE);
           BEGIN UPDATE t SET n = seen + 1 WHERE id = 1; END $$""",
    ],
)
def test_no_update_is_lost(counter, increment):
    update = "UPDATE t SET n = n + 1 WHERE id = 1"
    counter.run(f"CREATE FUNCTION in_plpgsql() RETURNS void LANGUAGE plpgsql AS $$ BEGIN {update}; END $$")
    counter.run(f"CREATE FUNCTION in_sql() RETURNS int LANGUAGE sql AS $$ {update} RETURNING n $$")

    def client():
        session = counter.session()
        session.run(f"PREPARE prepared AS {update}")
        for _ in range(15):
            session.run(increment)

    in_parallel(*[client] * 4)
    assert counter.rows("TABLE t ORDER BY id") == [(1, 60), (2, 0)]


def test_one_remover_at_a_time_while_inserts_and_reads_go_on(counter):
    first, second = counter.session(), counter.session()
    first.run("BEGIN; UPDATE t SET n = n + 1")
    second.run("BEGIN; INSERT INTO t VALUES (3, 100)")
    waiting = counter.start_blocked(second, "UPDATE t SET n = n + 10")
    counter.run("INSERT INTO t VALUES (4, 1000)")
    assert counter.value("SELECT sum(n) FROM t") == 1000
    first.run("COMMIT")
    assert waiting.result() == 4
    second.run("COMMIT")
    assert counter.iceberg_rows("t") == [(1, 11), (2, 11), (3, 110), (4, 1010)]


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
@pytest.mark.parametrize("statement", ["UPDATE t SET n = n + 1", "DELETE FROM t", "SELECT * FROM t FOR SHARE"])
def test_higher_levels_get_a_serialization_failure(counter, level, statement):
    first, second = counter.session(), counter.session()
    first.run("BEGIN; UPDATE t SET n = n + 1")
    second.run(f"BEGIN ISOLATION LEVEL {level}")
    waiting = counter.start_blocked(second, statement)
    first.run("COMMIT")
    assert waiting.exception().pgcode == "40001"


def test_an_insert_by_another_is_no_conflict_and_survives(counter):
    old = counter.session()
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    counter.run("INSERT INTO t VALUES (3, 0)")
    assert old.run("DELETE FROM t") == 2
    old.run("COMMIT")
    assert counter.rows("TABLE t") == [(3, 0)]


def test_row_locks(counter):
    first, second = counter.session(), counter.session()
    first.run("BEGIN; SELECT * FROM t FOR SHARE")
    assert len(second.rows("SELECT * FROM t FOR KEY SHARE")) == 2
    fails(second, "SELECT * FROM t FOR UPDATE NOWAIT", "55P03")
    assert second.rows("SELECT * FROM t FOR UPDATE SKIP LOCKED") == []
    waiting = counter.start_blocked(second, "SELECT * FROM t ORDER BY id DESC FOR UPDATE")
    first.run("UPDATE t SET n = 5 WHERE id = 1; COMMIT")
    waiting.result()
    assert second.cursor.fetchall() == [(2, 0), (1, 5)]
    assert len(second.rows("SELECT * FROM t FOR UPDATE SKIP LOCKED")) == 2


def test_a_heap_row_is_rechecked_against_its_iceberg_partner(counter):
    counter.run("CREATE TABLE h AS SELECT 2 AS id, 0 AS n")
    first = counter.session()
    first.run("BEGIN; UPDATE h SET n = 1")
    waiting = counter.start_blocked(counter.session(), "UPDATE h SET n = h.n + t.id * 10 FROM t WHERE t.id = h.id")
    first.run("COMMIT")
    assert (waiting.result(), counter.rows("TABLE h")) == (1, [(2, 21)])
