"""A table with no partitions is tiered in place, and goes on behaving as its heap twin."""

import random
from decimal import Decimal

import pytest

from harness import fails, frozen, in_parallel
from tiered import LAST_OLD, ORDERS, POLICY, status, tier, tiered_twins

ALL = "SELECT * FROM orders"
QUERIES = [
    ALL,
    "SELECT * FROM orders WHERE id = 7",
    "SELECT * FROM orders WHERE id = 990",
    "SELECT * FROM orders WHERE id IN (970, 971, 5000)",
    "SELECT * FROM orders WHERE 970 <= id",
    "SELECT * FROM orders WHERE id > 970 OR code = 'o3'",
    "SELECT id FROM orders WHERE tags @> '{t3}'",
    "SELECT id FROM orders WHERE n BETWEEN 960 AND 980",
    "SELECT id, total FROM orders WHERE total = 10.5",
    "SELECT id FROM orders WHERE total::text LIKE '%.50'",
    "SELECT count(*), sum(total), min(total), avg(total), max(id), min(at) FROM orders",
    "SELECT customer, sum(total) FROM orders WHERE at > now() - interval '40 days' GROUP BY 1",
    "SELECT count(*) FROM orders WHERE at > now() - interval '10 days'",
    "SELECT c.name, o.id, o FROM customers c JOIN orders o ON o.customer = c.id WHERE c.name = 'c7'",
    "SELECT (SELECT max(id) FROM orders o WHERE o.customer = c.id) FROM customers c",
    "SELECT * FROM customers c, LATERAL (SELECT id FROM orders WHERE customer = c.id ORDER BY id DESC LIMIT 2) o",
    "SELECT a.id FROM orders a JOIN orders b ON b.id = a.id + 25 WHERE a.id BETWEEN 930 AND 980",
    *(f"SELECT id FROM orders WHERE (customer, n, id) {op} (20, 970, 970)" for op in ("<", "<=", ">", ">=")),
    "SELECT id FROM orders WHERE (id, n) >= (970, NULL) AND ('o98', 0) > (code, id)",
    "SELECT c.id, count(*) FROM customers c JOIN orders o ON (o.id, o.customer) > (c.id + 950, c.id) GROUP BY 1",
    "SELECT id FROM orders UNION ALL SELECT id FROM customers",
]
SORTED = [
    f"SELECT {what} ORDER BY {order} {limit}"
    for what in ("* FROM orders o", "o.id, c.name FROM orders o JOIN customers c ON c.id = o.customer")
    for order in ("o.id DESC", "o.id", "o.customer DESC, o.id")
    for limit in ("LIMIT 25", "LIMIT 31", "LIMIT 5 OFFSET 28", "")
]
CHANGES = [
    "INSERT INTO orders (id, customer, at) VALUES (1001, 1, '2100-01-01'), (1002, 2, '2001-01-01'), (1003, 3, NULL)",
    "UPDATE orders SET total = total + 1.10 WHERE id IN (5, 970, 971) RETURNING *",
    "UPDATE orders SET id = -id WHERE id % 100 = 1 RETURNING id",
    "DELETE FROM orders WHERE id BETWEEN 965 AND 975 RETURNING *",
    "DELETE FROM orders WHERE id IN (41, 42, 993) RETURNING id, xmax = pg_current_xact_id()::xid",
    "DELETE FROM customers WHERE id = 9",
    "INSERT INTO orders (id) VALUES (6), (990), (2000) ON CONFLICT (id) DO UPDATE SET n = orders.n + 1 RETURNING *",
    "MERGE INTO orders USING (VALUES (20), (995), (3000)) v(i) ON id = i WHEN MATCHED THEN UPDATE SET n = 0 "
    "WHEN NOT MATCHED THEN INSERT (id) VALUES (i)",
    "DELETE FROM orders WHERE ctid = ANY (ARRAY(SELECT ctid FROM orders WHERE id IN (30, 996) FOR UPDATE SKIP LOCKED))",
]


@pytest.fixture
def pair(twins):
    return tiered_twins(twins)


def compare_all(pair):
    pair.run(*QUERIES)
    pair.run(*SORTED, ordered=True)


def test_the_table_keeps_all_that_it_has_and_no_trigger_fires(db):
    db.run(
        f"""{ORDERS}; CREATE ROLE {db.name}; GRANT SELECT ON orders TO {db.name}; CREATE VIEW v AS TABLE orders;
            CREATE TABLE items (o bigint REFERENCES orders); INSERT INTO items VALUES (1);
            ALTER TABLE orders SET (fillfactor = 90, toast.autovacuum_enabled = false);
            CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
            CREATE TRIGGER t AFTER INSERT OR UPDATE OR DELETE ON orders FOR EACH ROW EXECUTE FUNCTION refuse();
            ALTER TABLE orders ENABLE ALWAYS TRIGGER t"""
    )
    identity = "SELECT oid, relfilenode FROM pg_class WHERE relname LIKE 'orders%' ORDER BY 1"
    before = db.rows(identity), db.rows("SELECT * FROM v ORDER BY id")
    definition = db.psql("-c", r"\d orders", "-c", r"\dp orders")
    tier(db)
    assert status(db, "orders") == (LAST_OLD, 0, 0)
    db.run("VACUUM orders")
    assert (db.rows(identity), db.rows("SELECT * FROM v ORDER BY id")) == before
    assert db.psql("-c", r"\d orders", "-c", r"\dp orders") == definition
    assert [row[0] for row in db.iceberg_rows("orders", row_filter="id > 968")] == [969, 970]
    fails(db, "DELETE FROM orders WHERE id = 1", "23503")
    fails(db, "UPDATE orders SET n = 0 WHERE id = 2", "P0001")
    fails(db, "DROP EXTENSION pg_firn", "2BP01")

    db.run("CALL firn.restore_table('orders')")
    assert (db.rows(identity), db.rows("SELECT * FROM v ORDER BY id")) == before
    assert db.rows("SELECT relam, reloptions FROM pg_class WHERE relname = 'orders'") == [(2, ["fillfactor=90"])]
    assert db.rows("TABLE firn.archive_policies") == db.rows("TABLE firn.tiered_tables") == []
    db.run("DROP EXTENSION pg_firn; CREATE EXTENSION amcheck")
    db.run("SELECT bt_index_check('orders_pkey', true), bt_index_check('orders_code_key', true)")
    assert db.rows("SELECT * FROM verify_heapam('orders', check_toast => true)") == []


@pytest.mark.parametrize("arguments", ["", ", sort_by => 'customer'"])
def test_queries_and_changes_are_heaps_at_each_stage(twins, arguments):
    pair = tiered_twins(twins, arguments=arguments)
    compare_all(pair)
    pair.run(*CHANGES)
    pair.fail("INSERT INTO orders (id) VALUES (3)", "23505")
    pair.fail("UPDATE orders SET code = 'o4' WHERE id = 999", "23505")
    pair.fail("UPDATE orders SET customer = 99 WHERE id = 4", "23503")
    compare_all(pair)
    pair.ice.run("SELECT firn.flush('orders'); ANALYZE orders")
    pair.run("VACUUM orders", "SET enable_seqscan = off", *QUERIES, "SET enable_indexscan = off", *QUERIES, "RESET ALL")
    pair.heap.run("SET search_path = heap")
    pair.ice.run("SET search_path = ice")
    pair.ice.run("CALL firn.restore_table('orders')")
    compare_all(pair)


def test_prepared_statements_see_rows_that_move_after_they_were_planned(twins):
    pair = tiered_twins(twins)
    statements = {
        "one": "SELECT * FROM orders WHERE id = $1",
        "newest": "SELECT id FROM orders ORDER BY id DESC LIMIT $1",
        "since": "SELECT count(*) FROM orders WHERE id > $1",
    }
    pair.run("SET plan_cache_mode = force_generic_plan", *(f"PREPARE {n}(int) AS {q}" for n, q in statements.items()))
    runs = [f"EXECUTE {name}({value})" for name in statements for value in (3, 985)]
    pair.run(*runs, "UPDATE orders SET at = '2001-01-01' WHERE id BETWEEN 980 AND 998", ordered=True)
    pair.db.flush("ice.orders")
    assert status(pair.db)[0] == LAST_OLD + 19
    pair.run(*runs, ordered=True)


def test_recent_rows_keep_their_indexes_and_need_no_engine(pair):
    db, ice = pair.db, pair.ice
    ice.run("SET enable_seqscan = off")
    assert "Bitmap Index Scan on orders_tags_idx" in ice.plan("SELECT * FROM orders WHERE tags @> '{t3}'")
    assert "Index Scan Backward using orders_pkey" in ice.plan("SELECT * FROM orders ORDER BY id DESC LIMIT 25")
    pair.run("ALTER TABLE orders DROP CONSTRAINT orders_code_key", "VACUUM orders")
    with frozen(db.cluster.engine_pid()):
        pair.ice = db.session()  # Which has cached nothing.
        pair.ice.run("SET search_path = ice; SET statement_timeout = '20s'")
        for sql in (
            "SELECT id FROM orders WHERE id = 990",
            "SELECT id FROM orders ORDER BY id DESC LIMIT 25",
            "SELECT max(id) FROM orders",
            "SELECT id FROM orders WHERE (at, id) > (now() - interval '10 days', 5) ORDER BY at, id LIMIT 5",
            "SELECT customer, count(*) FROM orders WHERE at > now() - interval '10 days' GROUP BY 1 ORDER BY 1",
            "UPDATE orders SET n = 0 WHERE id = 991 RETURNING id",
            "INSERT INTO orders (id, at) VALUES (1001, now()) RETURNING id",
            "DELETE FROM orders WHERE id = 992 RETURNING id",
        ):
            assert pair.ice.rows(sql) == [tuple(map(int, row)) for row in pair.heap.rows(sql)], sql


@pytest.mark.parametrize("type", ["date", "timestamp"])
def test_a_column_with_no_time_zone_is_compared_with_now(twins, type):
    # 02:30 did not exist that day in Berlin, and counts as later than 03:00.
    rows = "('2021-03-28 02:30'), ('2021-03-28 03:00'), ('2100-01-01')"
    pair = tiered_twins(twins, f"CREATE TABLE orders (at {type}); INSERT INTO orders VALUES {rows}")
    for zone in ("UTC", "Europe/Berlin"):
        pair.run(f"SET TimeZone = '{zone}'", "SELECT count(*) FROM orders WHERE at > timestamptz '2021-03-28 01:15Z'")
        for moment in ("-infinity", "4714-11-24 12:00Z BC", "2021-03-28 01:00Z", "294276-12-31 12:00Z", "infinity"):
            for operator in ("<", "=", ">=", "<>"):
                pair.run(f"SELECT count(*) FROM orders WHERE at {operator} timestamptz '{moment}'")
        with frozen(pair.db.cluster.engine_pid()):
            pair.ice.run("SET statement_timeout = '20s'")
            for what in ("count(*)", "at"):
                pair.run(f"SELECT {what} FROM orders WHERE at > now() - interval '10 days'")


VALUES = {
    "date": ("'infinity'", "'2020-01-01'"),
    "timestamptz": ("'-infinity'", "'0044-03-15 BC'"),
    "time": ("'24:00'", "'23:59'"),
    "numeric(5,2)": ("'NaN'", "1.5"),
    "numeric": ("1e-10", "10.50"),
    "numeric[]": ("'{10.50}'", "'{10.5, 100}'"),
    "tsquery": ("'a & (b & c)'", "'a & b'::tsquery && 'c'"),
    "int[]": ("'{{1,2},{3,4}}'", "'{}'"),
    "text[]": ("'[0:1]={a,b}'", "'{a,NULL}'"),
}


def test_a_row_that_iceberg_cannot_hold_stays_in_heap_and_is_counted(twins):
    columns = ", ".join(f"c{i} {type}" for i, type in enumerate(VALUES))
    pair = tiered_twins(twins, f"CREATE TABLE orders (at date DEFAULT '2001-01-01', {columns})")
    for i, values in enumerate(VALUES.values()):
        pair.run(*(f"INSERT INTO orders (c{i}) VALUES ({value})" for value in values))
    pair.run("INSERT INTO orders (at) VALUES ('-infinity'), ('infinity'), (NULL)")
    assert status(pair.db) == (0, len(VALUES), len(VALUES) + 1)
    pair.db.flush("ice.orders")
    assert status(pair.db) == (len(VALUES), 0, len(VALUES) + 1)
    assert 'column "c0"' in pair.db.value("SELECT reason FROM firn.tiered_tables")
    pair.run(ALL, "SELECT count(*), min(c0), max(c0), min(c1), max(c3), sum(c4) FROM orders", "ANALYZE orders")
    pair.run("SELECT count(*) FROM orders WHERE c6 = 'a & (b & c)'")
    pair.run("CREATE UNIQUE INDEX ON orders (c0)", "UPDATE orders SET c0 = '-infinity' WHERE c4 = 10.5", ALL)


def test_a_plain_numeric_keeps_its_scale(twins):
    pair = tiered_twins(twins, "CREATE TABLE orders (at date, v numeric, v__scale text)")
    values = "10.50, 10.5, 0, 0.000, -100.00, 10 / 4.0, 1e20, 0.123456789, NULL"
    pair.run(
        f"INSERT INTO orders SELECT '2001-01-01', unnest(ARRAY[{values}])", "CREATE UNIQUE INDEX ON orders ((v::text))"
    )
    pair.db.flush("ice.orders")
    assert status(pair.db) == (9, 0, 0)
    pair.run(ALL, "SELECT sum(v), max(v), sum(v * 2.0) FROM orders", "SELECT v + 1, v::text FROM orders WHERE v > 1")
    pair.fail("INSERT INTO orders (v) VALUES (10.50)", "23505")
    pair.run("INSERT INTO orders (v) VALUES (10.500)", "ALTER TABLE orders ADD w numeric DEFAULT 1.20")
    pair.run("ALTER TABLE orders RENAME v TO price", "UPDATE orders SET v__scale = 'x' WHERE price = 0", ALL)
    assert pair.db.iceberg_rows(
        "ice.orders", row_filter="price = '-100.000000000'", selected_fields=("price", "price__scale")
    ) == [(Decimal(-100), 2)]


def assert_no_larger_than_rest(db):
    """The heap and the TOAST table of `t`, against those of a fresh table with its recent rows."""
    size = """SELECT coalesce(heap_bytes, pg_relation_size(oid)), pg_relation_size(reltoastrelid)
              FROM pg_class LEFT JOIN firn.tiered_tables ON table_name = oid WHERE relname = %s"""
    for actual, needed in zip(db.rows(size, "t")[0], db.rows(size, "rest")[0], strict=True):
        assert actual <= needed + 2 * 8192


def test_the_space_comes_back(db):
    db.run(
        """CREATE TABLE t (id int PRIMARY KEY, at timestamptz, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
           INSERT INTO t SELECT i, now() - (20000 - i) * interval '1 hour',
                                repeat(md5(i::text), CASE WHEN i % 50 = 0 THEN 200 ELSE 3 END)
           FROM generate_series(1, 20000) i;
           CREATE TABLE twin AS TABLE t; CREATE TABLE rest (LIKE t INCLUDING STORAGE);
           INSERT INTO rest SELECT * FROM t WHERE at > now() - interval '30 days'"""
    )
    tier(db, "t")
    db.run("VACUUM t")
    assert_no_larger_than_rest(db)
    assert db.rows("SELECT * FROM t ORDER BY id") == db.rows("SELECT * FROM twin ORDER BY id")
    assert db.rows("SELECT v FROM t WHERE id = 19950") == db.rows("SELECT v FROM twin WHERE id = 19950")
    db.run("ANALYZE t")
    assert db.value("SELECT reltuples FROM pg_class WHERE relname = 't'") == 20000


@pytest.mark.parametrize("recent", [1, 500])
def test_the_space_comes_back_when_very_few_rows_are_recent(db, recent):
    db.run(
        f"""CREATE TABLE t (id int PRIMARY KEY, at timestamptz, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
            INSERT INTO t SELECT i, CASE WHEN i > 0 THEN now() ELSE '2020-01-01' END,
                                 CASE WHEN i % 100 = 1 OR i % 100 = -1 THEN repeat('x', 5000) END
            FROM generate_series(-50000, {recent}) i;
            CREATE TABLE rest (LIKE t INCLUDING STORAGE); INSERT INTO rest SELECT * FROM t WHERE id > 0"""
    )
    tier(db, "t")
    db.run("VACUUM t")
    assert_no_larger_than_rest(db)
    assert db.rows("SELECT * FROM t WHERE id > 0 ORDER BY id") == db.rows("TABLE rest ORDER BY id")


def test_a_mistaken_policy_is_told_what_is_wrong(db):
    db.run("CREATE TABLE t (n bigint, at date); CREATE VIEW v AS TABLE t")
    policy = "SELECT firn.add_archive_policy(%s, older_than => %s, time_column => %s)"
    for arguments, code, message in [
        (("t", "1 day", "created"), "42703", 'table t has no stored column "created"'),
        (("t", "1 day", "n"), "42804", 'column "n" of table t is of type bigint, not a date or timestamp'),
        (("v", "1 day", "at"), "42809", "public.v is not a table"),
    ]:
        assert fails(db, policy, code, *arguments).message_primary.replace('"t"', "t") == message
    assert "older_than is -1 days" in fails(db, policy, "22023", "t", "-1 day", "at").message_detail
    db.run(policy, "t", "90", "at")  # To PostgreSQL these are seconds, which the notice must show.
    assert 'whose "at" is older than 00:01:30' in db.notices()


def test_rows_that_are_written_while_the_heap_is_packed_do_not_keep_its_end_in_use(db):
    db.run(
        """CREATE FUNCTION pause(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
             IF current_setting('application_name') = 'packer' THEN PERFORM pg_advisory_xact_lock(1); END IF;
             RETURN id;
           END $$;
           CREATE TABLE t (id int, at date, v text); CREATE INDEX ON t (pause(id));
           INSERT INTO t SELECT i, CASE WHEN i < 9900 THEN date '2001-01-01' END FROM generate_series(1, 10000) i"""
    )
    tier(db, "t")
    packer = db.session()
    packer.run("SET application_name = packer")
    db.run("INSERT INTO t VALUES (0); SELECT pg_advisory_lock(1)")  # This connection now fills the last page.
    vacuum = db.start_blocked(packer, "VACUUM t")
    assert db.value("INSERT INTO t VALUES (-1) RETURNING ctid < '(5,0)'")
    db.run("SELECT pg_advisory_unlock(1)")
    vacuum.result()
    assert db.value("SELECT heap_bytes FROM firn.tiered_tables") < 10 * 8192
    assert db.rows("SELECT count(*), sum(id) FROM t") == [(10002, 50004999)]


def move_down(db):
    db.run("VACUUM orders")
    assert db.value("SELECT ctid < '(5,0)' FROM orders WHERE id = 990")


MOVES = {
    "to a file": (975, "UPDATE orders SET at = '2001-01-01' WHERE id = 975", lambda db: db.flush("orders")),
    "down the heap": (990, "SELECT", move_down),
}


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ"])
@pytest.mark.parametrize("move", MOVES)
def test_a_row_that_moves_after_it_was_read_is_still_changed_once(db, move, level):
    row, prepare, run_move = MOVES[move]
    db.run(f"{ORDERS}; UPDATE orders SET code = code || repeat('.', 200)")
    db.run("CLUSTER orders USING orders_pkey")
    tier(db)
    db.run(prepare)
    db.run("VACUUM orders" if move == "to a file" else "SELECT")
    writer, blocker = db.session(), db.session()
    blocker.run("SELECT pg_advisory_lock(1)")
    writer.run(f"BEGIN ISOLATION LEVEL {level}")
    waits = "(SELECT 1 FROM pg_advisory_lock(1))"
    update = db.start_blocked(writer, f"UPDATE orders SET n = n + {waits} WHERE id = {row}")
    run_move(db)
    blocker.run("SELECT pg_advisory_unlock(1)")
    assert update.result() == 1
    assert writer.rows("SELECT n FROM orders WHERE id = %s", row) == [(row + 1,)]
    assert writer.rows("SELECT count(*), sum(n) FROM orders") == [(1000, 500501)]
    writer.run("COMMIT")
    assert db.rows("SELECT count(*), sum(n) FROM orders") == [(1000, 500501)]


def test_the_way_back_waits_for_an_older_snapshot_whose_changes_find_their_rows(db):
    db.run(ORDERS)
    tier(db)
    old = db.session()
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM customers")
    restore = db.start_blocked(db.session(), "CALL firn.restore_table('orders')")
    assert old.run("UPDATE orders SET n = n + 1 WHERE id = 5") == old.run("DELETE FROM orders WHERE id = 6") == 1
    assert old.rows("SELECT count(*), sum(n) FROM orders") == [(999, 500495)]
    old.run("COMMIT")
    restore.result()
    assert db.rows("SELECT count(*), sum(n) FROM orders") == [(999, 500495)]


def test_a_snapshot_from_before_the_tiering_sees_each_row_once(db):
    db.run(ORDERS)
    old = db.session()
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM customers")
    tier(db)
    assert old.run("UPDATE orders SET n = n + 1 WHERE id = 5") == 1
    assert old.rows("SELECT count(*), sum(n) FROM orders") == [(1000, 500501)]


def test_a_locked_row_holds_up_no_move_and_a_large_change_locks_only_its_rows(twins):
    pair = tiered_twins(
        twins, f"{ORDERS}; INSERT INTO orders (id, at) SELECT -i, '2001-01-01' FROM generate_series(1, 11000) i"
    )
    other = pair.db.session()
    pair.run("BEGIN", "UPDATE orders SET n = 0 WHERE id < 0")
    other.run("SET lock_timeout = '10s'; SELECT FROM ice.orders WHERE id IN (1, 999) FOR UPDATE")
    pair.run("COMMIT", "BEGIN", "SELECT id FROM orders WHERE id = -1 FOR UPDATE")
    pair.db.flush("ice.orders")
    pair.run("UPDATE orders SET n = 1 WHERE id = -1", "COMMIT", ALL)


def test_a_transaction_in_the_table_delays_the_tiering_and_not_the_application(db):
    db.run(ORDERS)
    idle, tiering = db.session(), db.session()
    idle.run("BEGIN; SELECT FROM orders")
    call = db.start_blocked(tiering, POLICY.format("orders", ""))
    db.run("SET lock_timeout = '10s'")
    for i in range(3):
        db.run("UPDATE orders SET n = %s WHERE id = 1", i)
    idle.run("COMMIT")
    call.result()
    assert status(db, "orders") == (0, LAST_OLD, 0)


def test_write_skew_on_archived_rows_is_found(pair):
    first, second = pair.db.session(), pair.db.session()
    for session in (first, second):
        session.run("SET search_path = ice; BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM customers WHERE id = 0")
    first.run("DELETE FROM orders WHERE id = 1")
    assert second.value("SELECT count(*) FROM orders WHERE id = 1") == 1
    assert first.value("SELECT count(*) FROM orders WHERE id = 2") == 1
    second.run("DELETE FROM orders WHERE id = 2")
    first.run("COMMIT")
    fails(second, "COMMIT", "40001")


def test_cursors_and_system_columns(pair):
    pair.run("BEGIN", "DECLARE a CURSOR FOR SELECT id FROM orders WHERE id IN (3, 999)")
    pair.run("DECLARE b CURSOR FOR SELECT id FROM orders WHERE id IN (4, 998) ORDER BY id FOR UPDATE")
    for cursor in "aabb":
        pair.run(f"FETCH {cursor}", f"UPDATE orders SET n = -1 WHERE CURRENT OF {cursor} RETURNING id")
    pair.run(
        "DECLARE c SCROLL CURSOR FOR SELECT id FROM orders ORDER BY id DESC",
        "FETCH 40 c",
        "FETCH BACKWARD 15 c",
        ordered=True,
    )
    pair.run("COMMIT", ALL)
    for row in (5, 997):  # As Npgsql's optimistic concurrency does.
        [(version,)] = pair.ice.rows(f"SELECT xmin FROM orders WHERE id = {row}")
        update = f"UPDATE orders SET n = 0 WHERE id = {row} AND xmin = '{version}'"
        assert [pair.ice.run(update) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    "statement",
    ["VACUUM FULL", "CLUSTER orders USING orders_pkey", "ALTER TABLE orders SET ACCESS METHOD heap", "TRUNCATE orders",
     "REINDEX TABLE CONCURRENTLY orders", "ALTER TABLE orders RENAME at TO created"],
)  # fmt: skip
def test_a_statement_that_replaces_the_heap_or_renames_keeps_every_row(pair, statement):
    pair.run(
        "UPDATE orders SET total = 'NaN' WHERE id = 5",
        "DELETE FROM orders WHERE id = 6",
        "SELECT FROM orders WHERE id = 7 FOR UPDATE",
    )
    pair.run(statement, ALL, "SELECT * FROM orders WHERE id = 990", "UPDATE orders SET n = 0 WHERE id = 7")
    if "heap" in statement:
        assert pair.db.rows("TABLE firn.archive_policies") == []
    else:
        pair.db.flush("ice.orders")
        assert status(pair.db) == ((0, 0, 0) if "TRUNCATE" in statement else (LAST_OLD - 2, 0, 1))
    pair.run(ALL)


def test_the_options_of_its_toast_table_can_be_changed(pair):
    stored = """SELECT c.reloptions FROM pg_class c JOIN pg_class t ON t.reltoastrelid = c.oid
                WHERE t.oid = 'orders'::regclass"""
    pair.run("ALTER TABLE orders SET (toast.autovacuum_enabled = off, toast.vacuum_truncate, fillfactor = 80)", stored)
    pair.run("ALTER TABLE orders RESET (toast.autovacuum_enabled)", stored)
    pair.fail("ALTER TABLE orders SET (toast.vacuum_truncate = perhaps)", "22023")


def test_every_obstacle_is_named_at_once(db):
    db.run("CREATE UNLOGGED TABLE t (at int, r int4range, a aclitem, EXCLUDE USING gist (r WITH &&))")
    error = fails(db, POLICY.format("t", ""), "42804")
    assert all(word in error.message_detail for word in ("unlogged", "exclusion constraint", 'column "a"'))
    assert "time_column" in fails(db, "SELECT firn.add_archive_policy('t', '1 day')", "42809").message_hint
    db.run("CREATE TABLE ice (at date) USING iceberg; CREATE TABLE h (at date)")
    fails(db, POLICY.format("ice", ""), "42809")
    fails(db, POLICY.format("h", ", archive => 'ice'"), "22023")
    fails(db, POLICY.format("h", ", sort_by => 'missing'"), "42703")
    fails(db, "CALL firn.restore_table('h')", "42809")
    db.run(f"CREATE ROLE {db.name}; SET ROLE {db.name}")
    fails(db, "SELECT firn.tier_in_place('h', 'at', NULL)", "42501")
    assert (
        db.value("SELECT count(*) FROM pg_class WHERE relname IN ('t', 'h') AND relam = 2 AND reloptions IS NULL") == 2
    )


def test_what_would_take_the_archive_for_the_whole_table_is_refused(pair):
    ice = pair.ice
    snapshot = ice.value("SELECT snapshot_id FROM firn.snapshots('orders')")
    for sql in (
        f"SELECT firn.rollback_to('orders', {snapshot})",
        "SELECT firn.create_branch('orders', 'b')",
        f"SELECT * FROM firn.as_of(NULL::orders, snapshot_id => {snapshot})",
        "UPDATE iceberg_tables SET metadata_location = '/x' WHERE table_name = 'orders'",
        "ALTER TABLE orders RESET (time_column)",
    ):
        assert fails(ice, sql, "0A000").message_hint
    fails(ice, "ALTER TABLE orders SET (write_buffer = false)", "22023")
    fails(ice, "ALTER TABLE orders DROP at", "42703")
    ice.run("SET firn.branch = other")
    pair.run("UPDATE orders SET n = 0 WHERE id IN (1, 999)", ALL)


def test_random_changes_beside_moves(twins, seed):
    """Each writer has its own rows, so the order among them makes no difference."""
    pair = tiered_twins(twins)
    db, running = pair.db, [True]

    def write(part):
        rng, session = random.Random(seed * 10 + part), db.session()
        session.run("SET default_transaction_isolation = %s", ("read committed", "repeatable read")[part])
        for _ in range(120):
            row = rng.randrange(450, 520) * 2 + part
            sql = rng.choice(
                [
                    f"UPDATE {{}} SET n = n + 1, code = id || repeat('.', {rng.randrange(900)}) WHERE id = {row}",
                    f"UPDATE {{}} SET at = '{rng.choice([2001, 2100])}-01-01' WHERE id = {row}",
                    f"DELETE FROM {{}} WHERE id = {row}",
                    f"INSERT INTO {{}} AS o (id, at, n) VALUES ({row}, '2001-01-01', 0) "
                    "ON CONFLICT (id) DO UPDATE SET n = o.n + 1",
                ]
            )
            assert session.run(sql.format("ice.orders")) == session.run(sql.format("heap.orders")), sql

    def maintain():
        session = db.session()
        while running:
            session.run("SELECT firn.flush('ice.orders')")
            session.run("VACUUM ice.orders")
            session.run("CALL firn.restore_table('ice.orders')")
            session.run(POLICY.format("ice.orders", ""))

    def write_all():
        try:
            in_parallel(lambda: write(0), lambda: write(1))
        finally:
            running.clear()

    in_parallel(write_all, maintain)
    pair.run(ALL)
