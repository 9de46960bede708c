"""Publications never cover an Iceberg table. Subscriptions write to one, or are refused before they begin."""

import itertools
from datetime import date

import pytest

from firn_tools.cluster import running_cluster
from harness import Database, checked_cluster, fails, in_any_order, wait_until
from manual import sql_of

numbers = itertools.count()
PARTITIONS = """CREATE TABLE p (id int, v text) PARTITION BY RANGE (id);
    CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (100);
    CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (100) TO (200);
    CREATE TABLE rest PARTITION OF p DEFAULT;"""
FULL = "".join(f"ALTER TABLE {table} REPLICA IDENTITY FULL;" for table in ("p", "p1", "p2", "rest"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    settings = {
        "fsync": "off",
        "wal_level": "logical",
        "max_worker_processes": "16",
        "wal_retrieve_retry_interval": "20ms",
        "wal_writer_delay": "10ms",
        "logical_decoding_work_mem": "64kB",
        "track_commit_timestamp": "on",
        "autovacuum": "off",
        "autovacuum_naptime": "1",
    }
    with checked_cluster(tmp_path_factory.mktemp("replication"), settings) as started:
        yield started


@pytest.fixture(scope="module")
def second_cluster(cluster, tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("publisher"), cluster.settings) as started:
        yield started


class Link:
    """A publisher with the publication `pub`, and a subscriber on another server."""

    def __init__(self, source, target):
        self.source, self.target = source, target
        self.log_start = len(target.cluster.log())
        self.subscribe = f"CREATE SUBSCRIPTION sub CONNECTION '{source.connection.dsn}' PUBLICATION pub"

    def log(self):
        return self.target.cluster.log()[self.log_start :]

    def slots(self):
        return self.source.column("SELECT slot_name FROM pg_replication_slots")

    def catch_up(self):
        """Waits until the slot has moved past everything, and demands that the worker never failed."""
        self.source.run("SELECT pg_logical_emit_message(true, 'test', '')")
        written = self.source.value("SELECT pg_current_wal_insert_lsn()")

        def is_done():
            assert "exited with exit code" not in self.log(), self.log()
            is_synced = self.target.value("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
            self.source.run("SELECT pg_logical_emit_message(true, 'test', '')")
            passed = "SELECT bool_and(confirmed_flush_lsn >= %s) FROM pg_replication_slots"
            return is_synced and self.source.value(passed, written)

        wait_until(is_done)

    def assert_same(self, table, *changes):
        for change in changes:
            self.source.run(change)
        self.catch_up()
        query = f"SELECT * FROM {table}"
        assert in_any_order(self.target.rows(query)) == in_any_order(self.source.rows(query))


@pytest.fixture
def link(db, second_cluster):
    source = Database(second_cluster, f"source{next(numbers)}")
    yield Link(source, db)
    db.run("DROP SUBSCRIPTION IF EXISTS sub")
    source.drop()


# An Iceberg table on the publisher


@pytest.mark.parametrize(
    ("setup", "statement"),
    [
        ("", "CREATE PUBLICATION pub FOR TABLE t"),
        ("", "CREATE PUBLICATION pub FOR TABLES IN SCHEMA public"),
        ("", "CREATE PUBLICATION pub FOR ALL TABLES"),
        ("CREATE PUBLICATION pub", "ALTER PUBLICATION pub ADD TABLE t"),
        ("CREATE PUBLICATION pub", "ALTER PUBLICATION pub SET TABLES IN SCHEMA s, public"),
        ("ALTER TABLE t INHERIT h", "CREATE PUBLICATION pub FOR TABLE h"),
        ("ALTER TABLE p1 SET ACCESS METHOD iceberg", "CREATE PUBLICATION pub FOR TABLE p"),
        ("ALTER TABLE p1 SET ACCESS METHOD iceberg",
         "CREATE PUBLICATION pub FOR TABLE p WITH (publish_via_partition_root)"),
        ("CREATE PUBLICATION pub FOR TABLE h", "ALTER TABLE h SET ACCESS METHOD iceberg"),
        ("CREATE PUBLICATION pub FOR TABLE p", "ALTER TABLE p1 SET ACCESS METHOD iceberg"),
        ("CREATE PUBLICATION pub FOR TABLE p", "ALTER TABLE p ATTACH PARTITION t FOR VALUES FROM (-9) TO (0)"),
        ("CREATE PUBLICATION pub FOR TABLE p",
         "CREATE TABLE n PARTITION OF p FOR VALUES FROM (-9) TO (0) USING iceberg"),
        ("CREATE PUBLICATION pub FOR TABLE p; CREATE TABLE q (LIKE p) PARTITION BY LIST (id);"
         "ALTER TABLE q ATTACH PARTITION t DEFAULT", "ALTER TABLE p ATTACH PARTITION q FOR VALUES FROM (-9) TO (0)"),
        ("CREATE PUBLICATION pub FOR TABLES IN SCHEMA s", "CREATE TABLE s.n (a int) USING iceberg"),
        ("CREATE PUBLICATION pub FOR TABLES IN SCHEMA s", "CREATE TABLE s.n USING iceberg AS SELECT 1 AS a"),
        ("CREATE PUBLICATION pub FOR TABLES IN SCHEMA s", "ALTER TABLE t SET SCHEMA s"),
        ("CREATE PUBLICATION pub FOR TABLES IN SCHEMA s; ALTER TABLE p1 SET ACCESS METHOD iceberg",
         "ALTER TABLE p SET SCHEMA s"),
        ("CREATE PUBLICATION pub FOR TABLE p", "CALL firn.archive_partitions('p', 't', 100, attach => true)"),
        ("CREATE PUBLICATION pub FOR TABLE p", "SELECT firn.restore_partition('p', -9, 0, archive => 't')"),
    ],
)  # fmt: skip
def test_no_statement_brings_an_iceberg_table_into_a_publication(db, setup, statement):
    db.run(f"{PARTITIONS} CREATE SCHEMA s; CREATE TABLE h (LIKE p); CREATE TABLE t (LIKE p) USING iceberg; {setup}")
    error = fails(db, statement, "0A000")
    assert 'publication "pub"' in error.message_primary and error.message_hint


@pytest.mark.parametrize("first", [0, 1])
def test_of_two_transactions_that_together_would_publish_one_the_second_cannot_commit(db, first):
    db.run("CREATE SCHEMA s")
    sessions = db.session(), db.session()
    sessions[0].run("BEGIN ISOLATION LEVEL REPEATABLE READ; CREATE PUBLICATION pub FOR TABLES IN SCHEMA s")
    sessions[1].run("BEGIN ISOLATION LEVEL REPEATABLE READ; CREATE TABLE s.t (a int) USING iceberg")
    sessions[first].run("COMMIT")
    fails(sessions[1 - first], "COMMIT", "0A000")
    assert db.value("SELECT count(*) FROM pg_publication_tables") == 0


def test_heap_tables_replicate_beside_iceberg_tables_and_through_archiving(link):
    link.target.run(PARTITIONS)
    link.source.run(
        f"""{PARTITIONS} CREATE SCHEMA cold; CREATE TABLE cold.a (LIKE p) USING iceberg;
            CREATE PUBLICATION pub FOR TABLES IN SCHEMA public;
            CREATE MATERIALIZED VIEW m USING iceberg AS TABLE p"""
    )
    link.target.run(link.subscribe)
    link.assert_same(
        "p",
        "INSERT INTO cold.a VALUES (-5, 'cold'); INSERT INTO p SELECT generate_series(-2, 250), 'x'",
        "UPDATE cold.a SET v = 'colder'; REFRESH MATERIALIZED VIEW m",
    )
    archive = "CALL firn.archive_partitions('p', 'cold.a', 100)"
    fails(link.source, archive, "55000")  # The late rows have no replica identity, as DELETE would say.
    assert 'subscribers of publication "pub" keep those rows' in link.source.notices()
    link.source.run("ALTER TABLE rest REPLICA IDENTITY FULL")
    link.source.run(archive)
    link.source.run("INSERT INTO p VALUES (300, 'after')")
    link.catch_up()
    assert link.source.value("SELECT count(*) FROM cold.a") == 103
    assert link.target.column("SELECT id FROM p ORDER BY 1") == [*range(251), 300]


# The extension's own tables


@pytest.mark.parametrize("first", ["extension", "publication"])
def test_for_all_tables_leaves_our_own_tables_out(link, first):
    source, target = link.source, link.target
    publish = "CREATE PUBLICATION pub FOR ALL TABLES"
    source.run(publish if first == "extension" else f"DROP EXTENSION pg_firn; {publish}")
    tables = "CREATE TABLE h (id int PRIMARY KEY); CREATE TABLE p (at date) PARTITION BY RANGE (at)"
    source.run(tables)
    source.run("SELECT pg_create_logical_replication_slot('unread', 'pgoutput')")
    source.run("CREATE EXTENSION IF NOT EXISTS pg_firn")
    target.run(f"DROP EXTENSION pg_firn; {tables}")
    target.run(link.subscribe)

    source.run("INSERT INTO h VALUES (1), (2)")
    source.run("CREATE MATERIALIZED VIEW m USING iceberg AS TABLE h")
    source.run("REFRESH MATERIALIZED VIEW m; DROP MATERIALIZED VIEW m")
    # The row stays in the table that dumps use, as after pg_restore --disable-triggers.
    source.run(
        """ALTER TABLE firn.archive_policy_definitions DISABLE TRIGGER ALL;
           INSERT INTO firn.archive_policy_definitions VALUES ('p', 'h', '1 day', NULL, false, '1 hour');
           SELECT pg_advisory_unlock_all()"""
    )
    wait_until(lambda: source.value("SELECT last_run FROM firn.archive_policies"))
    source.run("SELECT firn.remove_archive_policy('p'); DELETE FROM h WHERE id = 1")

    stream = source.column(
        """SELECT data FROM pg_logical_slot_get_binary_changes('unread', NULL, NULL,
                                                               'proto_version', '1', 'publication_names', 'pub')"""
    )
    source.run("SELECT pg_drop_replication_slot('unread')")
    messages = [bytes(message) for message in stream]
    assert {tuple(each[5:].split(b"\0")[:2]) for each in messages if each[:1] == b"R"} == {(b"public", b"h")}
    assert [each[:1] for each in messages if each[:1] in b"IUDT"] == [b"I", b"I", b"D"]
    assert source.column("SELECT tablename FROM pg_publication_tables") == ["h"]
    link.assert_same("h")


def test_our_own_tables_are_refused_until_the_extension_is_updated(db):
    db.run("DROP EXTENSION pg_firn; CREATE EXTENSION pg_firn VERSION '0.2'")
    for what in ("ALL TABLES", "TABLES IN SCHEMA firn", "TABLE firn.table_pointers"):
        assert "ALTER EXTENSION pg_firn UPDATE" in fails(db, f"CREATE PUBLICATION pub FOR {what}", "0A000").message_hint
    db.run("ALTER EXTENSION pg_firn UPDATE")
    db.run("CREATE PUBLICATION every FOR ALL TABLES; CREATE PUBLICATION ours FOR TABLES IN SCHEMA firn")
    fails(db, "CREATE PUBLICATION pub FOR TABLE firn.table_pointers", "22023")
    assert db.rows("TABLE pg_publication_tables") == []


# An Iceberg table on the subscriber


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
    publish, subscribe = sql_of("docs/replication.md")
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
