"""Keys and foreign keys across moves. Schema `heap` has the same tables as schema `ice`, and never moves a row."""

import random
import threading

import psycopg2
import pyarrow.parquet
import pytest

from harness import Twins, fails, in_any_order, in_parallel, local_path
from versions import needs

SCHEMA = """
CREATE TABLE customers (id int PRIMARY KEY) PARTITION BY HASH (id);
CREATE TABLE customers_0 PARTITION OF customers FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE customers_1 PARTITION OF customers FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE orders (
    id int, day int, code text, customer int REFERENCES customers ON DELETE CASCADE ON UPDATE CASCADE,
    first_id int, first_day int, n int DEFAULT 0, PRIMARY KEY (id, day), UNIQUE (code, day) DEFERRABLE,
    FOREIGN KEY (first_id, first_day) REFERENCES orders ON DELETE SET NULL) PARTITION BY RANGE (day);
CREATE INDEX ON orders (customer);
CREATE UNIQUE INDEX ON orders (day, (-id)) WHERE id > 0;
CREATE TABLE o1 PARTITION OF orders FOR VALUES FROM (10) TO (20);
CREATE TABLE o2 PARTITION OF orders FOR VALUES FROM (20) TO (30) PARTITION BY HASH (day);
CREATE TABLE o2_0 PARTITION OF o2 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE o2_1 PARTITION OF o2 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE o3 PARTITION OF orders FOR VALUES FROM (30) TO (40);
CREATE TABLE rest PARTITION OF orders DEFAULT;
CREATE TABLE items (id int, day int, FOREIGN KEY (id, day) REFERENCES orders ON DELETE CASCADE ON UPDATE CASCADE)
    PARTITION BY RANGE (id);
CREATE TABLE items_low PARTITION OF items FOR VALUES FROM (MINVALUE) TO (200);
CREATE TABLE items_high PARTITION OF items DEFAULT;
CREATE TABLE notes (id int, day int, FOREIGN KEY (id, day) REFERENCES orders DEFERRABLE INITIALLY DEFERRED);
INSERT INTO customers SELECT generate_series(0, 49);
INSERT INTO orders SELECT i, i / 10, 'c' || i, i % 50 FROM generate_series(0, 449) i;
UPDATE orders SET (first_id, first_day) = (449 - id, (449 - id) / 10) WHERE id % 3 = 0;
INSERT INTO items SELECT id, day FROM orders;
INSERT INTO notes VALUES (51, 5), (151, 15), (251, 25);
"""
ARCHIVE = """CREATE TABLE a (gone int, n int, first_day int, first_id int, customer int, code text, day int NOT NULL,
                             id int NOT NULL) USING iceberg WITH ({}); ALTER TABLE a DROP gone"""
COLUMNS = "id, day, code, customer, first_id, first_day, n"
MOVE = "CALL firn.archive_partitions('orders', 'a', {}, attach => true)"


@pytest.fixture
def shop(db):
    twins = Twins(db)
    twins.ice.run("RESET default_table_access_method")
    twins.run(SCHEMA)
    twins.ice.run(ARCHIVE.format("partition_by = 'truncate(10, day)', sort_by = 'customer'"))
    return twins


def assert_same_rows(shop):
    shop.run("TABLE customers", "TABLE orders", "TABLE items", "TABLE notes")


def assert_keys_hold(shop, ids):
    """`ids` are orders with a note."""
    for id in ids:
        day = id // 10
        shop.fail(f"INSERT INTO orders VALUES ({id}, {day})", "23505")
        shop.fail(f"INSERT INTO orders VALUES (-1, {day}, 'c{id}')", "23505")
        shop.fail(f"INSERT INTO orders VALUES (-1, {day}, NULL, 99)", "23503")
        shop.fail(f"UPDATE orders SET (first_id, first_day) = (-1, 1) WHERE id = {id}", "23503")
        shop.fail(f"INSERT INTO items VALUES (-1, {day})", "23503")
        shop.fail(f"DELETE FROM orders WHERE id = {id}", "23503")
        shop.run(
            f"INSERT INTO items VALUES ({id}, {day})",
            f"INSERT INTO orders VALUES ({id}, {day}) ON CONFLICT (id, day) DO UPDATE SET n = orders.n + 1",
            f"DELETE FROM orders WHERE id = {id}; INSERT INTO orders VALUES ({id}, {day}, 'c{id}')",
        )
    assert_same_rows(shop)


def reads_of(session, table):
    session.run("SELECT pg_stat_force_next_flush()")
    return session.value("SELECT seq_tup_read FROM pg_stat_all_tables WHERE relid = %s::regclass", table)


def test_keys_hold_over_archived_and_restored_rows(shop):
    shop.ice.run(MOVE.format(30))
    assert shop.ice.value("SELECT count(*) FROM a") == "300"
    names = COLUMNS.split(", ")
    archived = [tuple(row[name] for name in names) for row in shop.db.iceberg("ice.a").scan().to_arrow().to_pylist()]
    assert in_any_order(archived) == in_any_order(shop.db.rows("SELECT * FROM heap.orders WHERE day < 30"))
    assert shop.db.iceberg("ice.a").properties["write.parquet.bloom-filter-enabled.column.customer"] == "true"
    assert_keys_hold(shop, [51, 151, 251])
    shop.run("DELETE FROM customers WHERE id = 2", "UPDATE customers SET id = 77 WHERE id = 7")
    shop.run("UPDATE orders SET id = -id WHERE id = 112", "DELETE FROM orders WHERE id IN (113, 446)")
    assert_same_rows(shop)

    shop.ice.run("SELECT firn.restore_partition('orders', 20, 30)")
    assert_same_rows(shop)
    assert_keys_hold(shop, [151, 251])
    shop.run("DELETE FROM customers WHERE id = 3")
    shop.ice.run(MOVE.format(50))
    assert_keys_hold(shop, [251])
    assert (
        shop.ice.value("SELECT count(*) FROM pg_constraint WHERE NOT convalidated AND conrelid = 'a'::regclass") == "0"
    )


def test_no_key_costs_a_read_of_the_moved_rows(shop):
    shop.ice.run(MOVE.format(30))
    assert reads_of(shop.ice, "a") == "0"
    restored = shop.ice.value("SELECT firn.restore_partition('orders', 20, 30)")
    assert reads_of(shop.ice, restored) == "0"


def test_an_archive_with_rows_is_checked_before_it_is_attached(shop):
    shop.ice.run(f"INSERT INTO a ({COLUMNS}) VALUES (-1, -5, 'x', 99, NULL, NULL, 0), (-2, -5, 'x', 1, -1, -5, 0)")
    fails(shop.ice, MOVE.format(30), "23505")
    shop.ice.run("UPDATE a SET code = 'y' WHERE id = -2")
    assert "archive's rows" in fails(shop.ice, MOVE.format(30), "23503").message_hint
    shop.ice.run("UPDATE a SET customer = 1")
    for id in (105, 5):  # One is in a partition, and one is late.
        shop.ice.run(f"INSERT INTO a (id, day) VALUES ({id}, {id // 10})")
        fails(shop.ice, MOVE.format(30), "23505")
        shop.ice.run(f"DELETE FROM a WHERE id = {id}")
    shop.heap.run(f"INSERT INTO orders SELECT {COLUMNS} FROM ice.a")
    shop.ice.run(MOVE.format(30))
    shop.run("DELETE FROM orders WHERE id = -1")
    assert_keys_hold(shop, [151])


def test_a_restore_lets_no_row_escape_a_deferred_check(shop):
    shop.ice.run(MOVE.format(30))
    shop.ice.run("ALTER TABLE orders ALTER CONSTRAINT orders_customer_fkey DEFERRABLE INITIALLY DEFERRED")
    shop.ice.run("BEGIN; INSERT INTO orders VALUES (-1, 25, NULL, 99)")
    fails(shop.ice, "SELECT firn.restore_partition('orders', 20, 30)", "55006")


def test_a_separate_archive_may_have_only_the_parents_foreign_keys(db):
    db.run(
        """CREATE TABLE k (id int PRIMARY KEY); INSERT INTO k VALUES (1), (2);
           CREATE TABLE t (day int, k int) PARTITION BY RANGE (day); CREATE TABLE rest PARTITION OF t DEFAULT;
           CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (2); INSERT INTO t VALUES (0, 1), (1, 1), (1, 2);
           CREATE TABLE a (day int, k int REFERENCES k ON DELETE CASCADE) USING iceberg"""
    )
    move = "CALL firn.archive_partitions('t', 'a', 2)"
    assert "a_k_fkey" in fails(db, move, "0A000").message_primary
    db.run("ALTER TABLE t ADD FOREIGN KEY (k) REFERENCES k ON DELETE CASCADE")
    db.run(move)
    db.run("DELETE FROM k WHERE id = 2")
    assert db.rows("SELECT * FROM a ORDER BY 1") == [(0, 1), (1, 1)]


@needs(18, "NOT VALID keys on partitioned tables")
def test_rows_need_not_pass_a_foreign_key_that_is_not_valid(shop):
    shop.run("CREATE TABLE k (n int PRIMARY KEY); ALTER TABLE orders ADD FOREIGN KEY (n) REFERENCES k NOT VALID")
    shop.run("ALTER TABLE orders ADD FOREIGN KEY (id) REFERENCES k NOT ENFORCED")
    shop.ice.run(MOVE.format(30))
    shop.ice.run("SELECT firn.restore_partition('orders', 20, 30)")
    for day in (15, 25):
        shop.fail(f"INSERT INTO orders VALUES (-1, {day})", "23503")
    assert_same_rows(shop)


def test_the_swap_lets_others_through_while_it_waits_for_a_linked_table(shop):
    shop.ice.run("SET deadlock_timeout = '100ms'")
    user = shop.db.session()
    restore = "SELECT firn.restore_partition('orders', 20, 30)"
    for table, move in [("customers_1", MOVE.format(20)), ("items", MOVE.format(30)), ("notes", restore)]:
        user.run(f"BEGIN; LOCK TABLE ONLY ice.{table} IN ROW EXCLUSIVE MODE")
        moved = shop.db.start_blocked(shop.ice, move)
        user.run("UPDATE ice.orders SET n = n + 1 WHERE day = 35; UPDATE heap.orders SET n = n + 1 WHERE day = 35")
        user.run("COMMIT")
        moved.result()
    assert_same_rows(shop)


def test_an_owner_needs_no_right_to_the_referring_tables(shop):
    role = f"{shop.db.name}_owner"
    shop.ice.run(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA ice TO {role}")
    for table in ["a", *shop.ice.column("SELECT relid FROM pg_partition_tree('orders')")]:
        shop.ice.run(f"ALTER TABLE {table} OWNER TO {role}")
    shop.ice.run(f"SET ROLE {role}")
    grant = fails(shop.ice, MOVE.format("30, dry_run => true"), "42501").message_hint
    assert fails(shop.ice, MOVE.format(30), "42501").message_hint == grant
    shop.db.run(grant.removesuffix("."))
    shop.ice.run(MOVE.format(30))
    shop.db.run(f"GRANT CREATE ON SCHEMA ice TO {role}")
    shop.ice.run("SELECT firn.restore_partition('orders', 20, 30); RESET ROLE")
    assert_same_rows(shop)


def test_a_snapshot_from_before_a_move_leaves_no_orphan(shop):
    inserter, deleter = shop.db.session(), shop.db.session()
    for session in (inserter, deleter):
        session.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    shop.ice.run(MOVE.format(30))
    inserter.run("INSERT INTO ice.items VALUES (105, 10); INSERT INTO heap.items VALUES (105, 10); COMMIT")
    fails(deleter, "DELETE FROM ice.customers WHERE id = 4", "40001")
    deleter.run("ROLLBACK")
    assert_same_rows(shop)


def test_a_dump_keeps_the_keys(shop, new_database):
    shop.ice.run(MOVE.format(30))
    copy = new_database()
    copy.psql(input=shop.db.dump())
    assert_keys_hold(Twins(copy), [151])


def test_an_application_with_keys_notices_no_move(shop, seed):
    done = threading.Event()

    def work(part):
        """Each worker has customers and orders of its own, so that the twin ends the same in any order."""
        rng, session, count = random.Random(seed * 2 + part), shop.db.session(), 0

        def outcome(schema, sql):
            try:
                return session.run(f"SET search_path = {schema}; {sql}")
            except psycopg2.IntegrityError as error:
                return error.pgcode

        while not done.is_set() or count < 20:
            count += 1
            id = rng.randrange(part, 450, 2)
            day, customer = id // 10, id % 50
            sql = rng.choice(
                [
                    f"INSERT INTO items VALUES ({id}, {day})",
                    f"INSERT INTO orders VALUES ({id}, {day}, 'c{id}', {customer})",
                    f"SELECT FROM orders WHERE (id, day) = ({id}, {day}) FOR UPDATE",
                    f"UPDATE orders SET n = n + 1 WHERE id = {id}",
                    f"DELETE FROM orders WHERE (id, day) = ({id}, {day})",
                    f"DELETE FROM customers WHERE id = {customer}; INSERT INTO customers VALUES ({customer})",
                ]
            )
            assert outcome("ice", sql) == outcome("heap", sql), sql

    def move():
        try:
            shop.ice.run(MOVE.format(40))
            shop.ice.run("SELECT firn.restore_partition('orders', 30, 40)")
            shop.ice.run(MOVE.format(50))
        finally:
            done.set()

    shop.run("UPDATE orders SET (first_id, first_day) = (id + 100, day + 10) WHERE id < 350")
    shop.run("UPDATE orders SET (first_id, first_day) = (NULL, NULL) WHERE id >= 350")
    in_parallel(lambda: work(0), lambda: work(1), move)
    assert_same_rows(shop)


def test_a_dry_run_lists_every_obstacle(shop):
    shop.ice.run(
        """ALTER TABLE a DROP n, ADD extra int; CREATE VIEW on_o2 AS TABLE o2_1;
           CREATE TABLE direct (id int, day int, FOREIGN KEY (id, day) REFERENCES o1)"""
    )
    error = fails(shop.ice, "CALL firn.archive_partitions('orders', 'a', 30, dry_run => true)", "42804")
    assert '"extra"' in error.message_primary and "ALTER TABLE" in error.message_hint
    others = error.message_detail.split("\n")[1:]
    for line, words in zip(others, ['"n"', "attach => true", "direct_id_day_fkey", "on_o2"], strict=True):
        assert words in line and "Hint: " in line


def test_a_dry_run_warns_of_values_that_iceberg_cannot_store(db):
    db.run(
        """CREATE TABLE t (day int, at timestamp) PARTITION BY RANGE (day); CREATE TABLE a (LIKE t) USING iceberg;
           CREATE TABLE bad PARTITION OF t FOR VALUES FROM (1) TO (2);
           CREATE TABLE good PARTITION OF t FOR VALUES FROM (2) TO (3);
           INSERT INTO t VALUES (1, 'infinity'), (1, '2020-01-01'), (1, '-infinity'), (2, '2020-01-01')"""
    )
    dry_run = "CALL firn.archive_partitions('t', 'a', 3, dry_run => true)"
    db.run(dry_run)
    notices = db.notices()
    assert notices.count("WARNING") == 1 and '"bad" would not move: Iceberg cannot store 2 of its rows' in notices
    db.run("ALTER TABLE a SET (out_of_range_values = 'clamp')")
    db.run(dry_run)
    assert "WARNING" not in db.notices() and not db.parquet_files()


@pytest.mark.parametrize("options", ["", ", partition_by = 'bucket(3, id)', format_version = 3"])
def test_moved_rows_are_sorted_and_changes_still_find_them(db, options):
    db.run(
        f"""CREATE TABLE t (id int, day int, v int) PARTITION BY RANGE (day);
            CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (2);
            INSERT INTO t SELECT i, 1, hashint4(i) FROM generate_series(1, 20000) i; CREATE TABLE twin AS TABLE t;
            CREATE TABLE a (LIKE t) USING iceberg WITH (sort_by = 'v DESC' {options})"""
    )
    writer = db.session()
    writer.run("BEGIN")
    for table in ("t", "twin"):
        writer.run(f"DELETE FROM {table} WHERE id % 97 = 0; UPDATE {table} SET v = id WHERE id % 101 = 0")
    move = db.start_blocked(db.session(), "CALL firn.archive_partitions('t', 'a', 2, attach => true)")
    writer.run("COMMIT")
    move.result()
    assert in_any_order(db.rows("TABLE t")) == db.iceberg_rows("a") == in_any_order(db.rows("TABLE twin"))
    for file in db.files("a"):
        values = pyarrow.parquet.read_table(local_path(file))["v"].to_pylist()
        assert values == sorted(values, reverse=True)
    db.assert_no_stray_file("a")
