"""Subscriptions write to an Iceberg table, or are refused before they begin."""

from datetime import date

import pytest

from harness import fails, wait_until
from manual import blocks_in
from replication.tables import FULL, PARTITIONS


@pytest.mark.parametrize(
    "options",
    ["partition_by = 'bucket(2, id)'", "format_version = 3, sort_by = 'v'", "write_buffer, flush_interval = '5 ms'"],
)
def test_a_subscription_copies_and_applies_every_kind_of_change(link, options):
    columns = "id int, v text, n numeric, at date, tags int[], doc jsonb"
    row = "i, 'row ' || i, i * 0.50, date '2025-01-01' + i, ARRAY[i, NULL], jsonb_build_object('i', i)"
    link.source.run(
        f"""CREATE TABLE t ({columns}); ALTER TABLE t REPLICA IDENTITY FULL; CREATE PUBLICATION pub FOR TABLE t;
            INSERT INTO t SELECT {row} FROM generate_series(1, 5000) i"""
    )
    link.target.run(f"CREATE TABLE t ({columns}) USING iceberg WITH ({options})")
    link.target.run(link.subscribe)
    link.assert_same("t")
    link.assert_same(
        "t",
        "INSERT INTO t (id) VALUES (0), (0), (0)",
        "DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE id = 0)",
        "UPDATE t SET v = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 999) i) WHERE id < 4",
        "UPDATE t SET id = -id WHERE id % 1000 = 2; UPDATE t SET n = 7 WHERE id < 0; DELETE FROM t WHERE id = -1002",
        f"""BEGIN; INSERT INTO t SELECT {row} FROM generate_series(6000, 9000) i; DELETE FROM t WHERE id = 6001;
            SAVEPOINT s; DELETE FROM t WHERE id > 8000; ROLLBACK TO s; UPDATE t SET v = NULL WHERE id = 9000; COMMIT""",
    )
    link.target.run("VACUUM t")
    link.assert_same("t", "DELETE FROM t WHERE id IN (5, 8999)")
    assert len(link.target.iceberg_rows("t")) == link.source.value("SELECT count(*) FROM t")
    link.assert_same("t", "TRUNCATE t; INSERT INTO t (id) VALUES (1), (2); DELETE FROM t WHERE id = 1")
    assert "lacks a row" not in link.log()


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL", "USING INDEX t_code_key"])
def test_a_keyed_table_follows_its_publisher_by_key(link, identity):
    columns = "id int PRIMARY KEY, code text NOT NULL UNIQUE, doc json, n numeric"
    link.source.run(
        f"""CREATE TABLE t ({columns}); ALTER TABLE t REPLICA IDENTITY {identity}; CREATE PUBLICATION pub FOR TABLE t;
            INSERT INTO t SELECT i, 'c' || i, '[]', i * 0.50 FROM generate_series(1, 12000) i"""
    )
    link.target.run(f"CREATE TABLE t ({columns}) USING iceberg WITH (flush_interval = '5 ms')")
    link.target.run(f"ALTER TABLE t REPLICA IDENTITY {identity.replace('FULL', 'DEFAULT')}")
    link.target.run(link.subscribe)
    link.assert_same("t")
    local = link.target.session()
    local.run("BEGIN; SELECT FROM t WHERE id = 11999 FOR UPDATE")  # The worker needs no lock on all rows.
    link.assert_same(
        "t",
        "UPDATE t SET n = 7 WHERE id % 100 = 1",
        "UPDATE t SET id = -id, code = upper(code) WHERE id % 1000 = 1; DELETE FROM t WHERE id % 100 = 2",
        "INSERT INTO t VALUES (2, 'c2'); UPDATE t SET n = 1 WHERE id = 2; DELETE FROM t WHERE id = -1",
        *(f"UPDATE t SET n = {n} WHERE id = 3" for n in range(200)),
    )
    assert "conflict detected" not in link.log()


def test_an_index_that_is_no_key_finds_whole_rows(link):
    link.source.run(
        "CREATE TABLE t (a int, b int); ALTER TABLE t REPLICA IDENTITY FULL; CREATE PUBLICATION pub FOR TABLE t"
    )
    link.target.run("CREATE TABLE t (a int, b int) USING iceberg; CREATE INDEX ON t (a)")
    link.target.run(link.subscribe)
    link.assert_same("t", "INSERT INTO t SELECT nullif(i % 3, 0), i % 4 FROM generate_series(1, 24) i")
    link.target.flush("t")
    link.assert_same("t", "UPDATE t SET b = 9 WHERE b = 1", "DELETE FROM t WHERE a IS NULL AND b > 1")


def test_the_manuals_example(link):
    publish, subscribe = blocks_in("docs/replication.md", "sql")
    link.source.run(f"DROP EXTENSION pg_firn; {publish} INSERT INTO orders VALUES (1, '2025-01-01', 2.50)")
    link.target.psql(input=subscribe.replace("host=primary dbname=shop", link.source.connection.dsn))
    link.target.run("ALTER SUBSCRIPTION shop RENAME TO sub")
    link.assert_same("orders")
    link.assert_same("orders", "UPDATE orders SET placed = '2025-02-01'")
    link.target.assert_pyiceberg_agrees("orders")


def subscribe_to_one_column(link):
    link.source.run("CREATE TABLE t (id int); ALTER TABLE t REPLICA IDENTITY FULL; CREATE PUBLICATION pub FOR TABLE t")
    link.target.run("CREATE TABLE t (id int) USING iceberg")
    link.target.run(link.subscribe)
    link.assert_same("t", "INSERT INTO t SELECT generate_series(1, 5)")


def test_the_worker_waits_for_a_local_remover_and_warns_of_a_row_that_is_gone(link):
    subscribe_to_one_column(link)
    local = link.target.session()
    local.run("BEGIN; DELETE FROM t WHERE id < 4")  # Enough to rewrite the file.
    link.source.run("UPDATE t SET id = 50 WHERE id = 5; DELETE FROM t WHERE id = 1")
    wait_until(lambda: link.target.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
    local.run("COMMIT")
    link.catch_up()
    assert link.target.iceberg_rows("t") == [(4,), (50,)] and link.log().count("lacks a row") == 1


def test_a_long_transaction_does_not_hold_up_a_short_one(link):
    subscribe_to_one_column(link)
    if link.target.connection.server_version >= 160000:
        link.target.run("ALTER SUBSCRIPTION sub SET (streaming = parallel)")
        assert "instead of parallel" in link.target.notices()
    long = link.source.session()
    long.run("BEGIN; DELETE FROM t WHERE id = 1; INSERT INTO t SELECT generate_series(10, 5000)")
    link.source.run("DELETE FROM t WHERE id = 2")
    wait_until(lambda: link.target.value("SELECT count(*) FROM t") == 4)
    long.run("COMMIT")
    link.assert_same("t")


def test_a_crash_of_the_engine_loses_and_repeats_no_change(link):
    subscribe_to_one_column(link)
    for i in range(10, 40):
        link.source.run(f"INSERT INTO t VALUES ({i}); UPDATE t SET id = -id WHERE id = {i - 1}")
        if i % 10 == 5:
            link.target.restart_engine()
    wait_until(lambda: link.target.rows("TABLE t ORDER BY 1") == link.source.rows("TABLE t ORDER BY 1"))


def test_a_feed_of_inserts_needs_no_identity(link):
    link.source.run(
        """CREATE TABLE t (id int PRIMARY KEY, doc json); INSERT INTO t VALUES (1, '{}');
           CREATE PUBLICATION pub FOR TABLE t WITH (publish = 'insert, truncate')"""
    )
    link.target.run("CREATE TABLE t (id int, doc json, origin text DEFAULT 'there') USING iceberg")
    link.target.run(link.subscribe)
    link.catch_up()
    link.source.run("INSERT INTO t VALUES (2, '[]'); DELETE FROM t")
    link.catch_up()
    assert link.target.iceberg_rows("t") == [(1, "{}", "there"), (2, "[]", "there")]


def test_a_value_that_cannot_be_stored_is_named_and_holds_back_the_rest_until_it_can(link):
    link.source.run("CREATE TABLE t (id int, day date); CREATE PUBLICATION pub FOR TABLE t WITH (publish = 'insert')")
    link.target.run("CREATE TABLE t (id int, day date) USING iceberg")
    link.target.run(f"{link.subscribe} WITH (copy_data = false, disable_on_error)")
    link.source.run("INSERT INTO t VALUES (1, NULL), (2, 'infinity')")
    link.source.run("INSERT INTO t VALUES (3, NULL)")
    wait_until(lambda: not link.target.value("SELECT subenabled FROM pg_subscription"))
    assert 'column "day"' in link.log() and link.target.rows("TABLE t") == []
    link.target.run("ALTER TABLE t SET (out_of_range_values = 'clamp'); ALTER SUBSCRIPTION sub ENABLE")
    link.catch_up()
    assert link.target.iceberg_rows("t") == [(1, None), (2, date(9999, 12, 31)), (3, None)]


@pytest.mark.parametrize(
    ("identity", "table", "options", "words"),
    [
        ("DEFAULT", "(id int, v text) USING iceberg", "", "REPLICA IDENTITY FULL"),
        ("FULL", "(id int, v json) USING iceberg", "", "no equality"),
        ("FULL", "(id int, v text, loaded date DEFAULT now()) USING iceberg", "", '"loaded" has a default'),
        ("FULL", "(id int, v text) USING iceberg WITH (out_of_range_values = 'clamp')", "", "clamped"),
        ("FULL", "(id int, v text) USING iceberg", "WITH (two_phase)", "two_phase"),
    ],
)
def test_a_subscription_that_could_not_keep_up_is_refused_and_leaves_no_slot(link, identity, table, options, words):
    link.source.run(
        f"""CREATE TABLE t (id int PRIMARY KEY, v text); ALTER TABLE t REPLICA IDENTITY {identity};
            CREATE PUBLICATION pub FOR TABLE t"""
    )
    link.target.run(f"CREATE TABLE t {table}")
    error = fails(link.target, f"{link.subscribe} {options}", "0A000")
    assert words in error.message_detail + error.message_hint
    assert link.slots() == [] and link.target.value("SELECT count(*) FROM pg_subscription") == 0


def test_nor_can_a_running_subscription_be_led_there(link):
    link.source.run(f"{PARTITIONS} CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY)")
    link.source.run("CREATE PUBLICATION pub FOR TABLE p, t WITH (publish_via_partition_root)")
    link.target.run(f"{PARTITIONS} CREATE TABLE t (id int); CREATE TABLE u (id int) USING iceberg")
    link.target.run("CREATE TABLE a (LIKE p) USING iceberg")
    link.target.run(link.subscribe)
    link.assert_same("p", "INSERT INTO p VALUES (1, 'x')", "ALTER PUBLICATION pub ADD TABLE u")
    for statement in [
        "ALTER SUBSCRIPTION sub REFRESH PUBLICATION",
        "ALTER TABLE t SET ACCESS METHOD iceberg",
        "ALTER TABLE p1 SET ACCESS METHOD iceberg",
        "CREATE TABLE n PARTITION OF p FOR VALUES FROM (-9) TO (0) USING iceberg",
        "ALTER TABLE p ATTACH PARTITION a FOR VALUES FROM (-9) TO (0)",
        "CALL firn.archive_partitions('p', 'a', 100, attach => true)",
        "CALL firn.archive_partitions('p', 'a', 100)",
    ]:
        assert 'subscription "sub"' in fails(link.target, statement, "0A000").message_primary
    assert link.slots() == ["sub"]
    link.assert_same("p", "INSERT INTO p VALUES (2, 'y')")


def test_a_parents_default_for_an_unpublished_column_is_refused_like_the_archives_own(link):
    link.source.run(f"{PARTITIONS} {FULL} CREATE PUBLICATION pub FOR TABLE p WITH (publish_via_partition_root)")
    link.target.run(f"{PARTITIONS} ALTER TABLE p ADD origin text DEFAULT 'shop'; CREATE TABLE a (LIKE p) USING iceberg")
    link.target.run(link.subscribe)
    archive = "CALL firn.archive_partitions('p', 'a', 100, attach => true)"
    assert '"origin" has a default' in fails(link.target, archive, "0A000").message_detail
    link.target.run("ALTER TABLE p ALTER origin DROP DEFAULT")
    link.target.run(archive)
    error = fails(link.target, "ALTER TABLE ONLY p ALTER origin SET DEFAULT 'shop'", "0A000")
    assert '"origin" has a default' in error.message_detail
    link.source.run("INSERT INTO p VALUES (1, 'x'), (2, 'x')")
    link.source.run("UPDATE p SET v = 'y' WHERE id = 1; DELETE FROM p WHERE id = 2")
    link.catch_up()
    assert link.target.rows("SELECT id, v FROM a") == link.source.rows("TABLE p") == [(1, "y")]


@pytest.mark.parametrize(
    "table",
    [
        "USING iceberg",
        "PARTITION BY RANGE (id); CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (100) USING iceberg",
    ],
)
def test_only_a_published_column_can_become_an_identity(link, table):
    link.source.run("CREATE TABLE t (id int); ALTER TABLE t REPLICA IDENTITY FULL; CREATE PUBLICATION pub FOR TABLE t")
    link.target.run(f"CREATE TABLE t (id int NOT NULL, n int NOT NULL) {table}")
    link.target.run(link.subscribe)
    error = fails(link.target, "ALTER TABLE t ALTER n ADD GENERATED ALWAYS AS IDENTITY", "0A000")
    assert '"n" has a default' in error.message_detail
    link.target.run("ALTER TABLE t DROP n, ALTER id ADD GENERATED ALWAYS AS IDENTITY")
    link.assert_same("t", "INSERT INTO t VALUES (7), (8)", "UPDATE t SET id = 9 WHERE id = 8")


def test_a_subscriber_archives_and_goes_on_applying_changes_to_archived_rows(link):
    link.source.run(f"{PARTITIONS} {FULL} CREATE PUBLICATION pub FOR TABLE p")
    link.target.run(f"{PARTITIONS} CREATE INDEX ON p (id); CREATE TABLE a (LIKE p) USING iceberg")
    link.target.run(link.subscribe)
    link.assert_same("p", "INSERT INTO p SELECT generate_series(0, 250), 'x'")
    archive = "CALL firn.archive_partitions('p', 'a', 100, attach => true)"
    assert "publish_via_partition_root" in fails(link.target, archive, "0A000").message_hint
    link.source.run("ALTER PUBLICATION pub SET (publish_via_partition_root)")
    link.target.run("ALTER SUBSCRIPTION sub REFRESH PUBLICATION WITH (copy_data = false)")
    link.target.run(archive)
    link.assert_same(
        "p",
        "UPDATE p SET v = 'changed' WHERE id IN (7, 107)",
        "UPDATE p SET id = 150 WHERE id = 8; UPDATE p SET id = 9 WHERE id = 109",
        "DELETE FROM p WHERE id < 3; INSERT INTO p VALUES (1, 'late')",
    )
    assert len(link.target.iceberg_rows("a")) == 98
    fails(link.target, "ALTER TABLE p ADD loaded date DEFAULT '2025-01-01'", "0A000")
    link.target.run("ALTER TABLE a SET ACCESS METHOD heap")  # Its index is a real one from now on.
    link.assert_same("p", "DELETE FROM p WHERE id = 7")
