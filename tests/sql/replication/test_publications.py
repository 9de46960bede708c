"""A publication sends an Iceberg table's changes as it would a heap table's, and none of pg_firn's own."""

import pytest

from harness import fails, wait_until
from replication.tables import PARTITIONS
from tiered import tier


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
    ],
)  # fmt: skip
def test_any_statement_that_publishes_an_iceberg_table_gives_it_a_buffer(db, setup, statement):
    db.run(f"{PARTITIONS} CREATE SCHEMA s; CREATE TABLE h (LIKE p); CREATE TABLE t (LIKE p) USING iceberg; {setup}")
    db.run(statement)
    [table] = db.column(
        """SELECT c.oid::regclass::text FROM pg_class c JOIN pg_am a ON a.oid = relam
           WHERE amname = 'iceberg' AND 'write_buffer=true' = ANY (reloptions)"""
    )
    assert 'Publication "pub"' in fails(db, f"ALTER TABLE {table} SET (write_buffer = false)", "55000").message_detail


@pytest.mark.parametrize("first", [0, 1])
def test_of_two_transactions_that_together_would_publish_one_the_second_cannot_commit(db, first):
    db.run("CREATE SCHEMA s")
    sessions = db.session(), db.session()
    sessions[0].run("BEGIN ISOLATION LEVEL REPEATABLE READ; CREATE PUBLICATION pub FOR TABLES IN SCHEMA s")
    sessions[1].run("BEGIN ISOLATION LEVEL REPEATABLE READ; CREATE TABLE s.t (a int) USING iceberg")
    sessions[first].run("COMMIT")
    fails(sessions[1 - first], "COMMIT", "40001")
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


class Stream:
    """What a slot gets from pgoutput, as Debezium would."""

    def __init__(self, db, what):
        self.db, self.slot = db, f"{db.name}_slot"
        db.run(f"CREATE PUBLICATION pub FOR {what}")
        db.run("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", self.slot)
        self.schemas = {}

    def take(self):
        """The changes since the last call by schema, without their tables' OIDs, in no order."""
        changes = {"heap": [], "ice": []}
        options = "'proto_version', '1', 'publication_names', 'pub'"
        query = f"SELECT data FROM pg_logical_slot_get_binary_changes(%s, NULL, NULL, {options})"
        for message in map(bytes, self.db.column(query, self.slot)):
            kind, table = message[:1], message[1:5]
            if kind == b"R":
                self.schemas[table] = message[5:].split(b"\0")[0].decode()
            elif kind == b"T":
                changes[self.schemas[message[6:10]]].append(message[:6])
            elif kind in b"IUD":
                changes[self.schemas[table]].append(kind + message[5:])
        return {schema: sorted(each) for schema, each in changes.items()}

    def assert_same(self, twins, *statements):
        for sql in statements:
            twins.run(sql)
            changes = self.take()
            assert changes["ice"] == changes["heap"], sql
        return changes["heap"]

    def assert_nothing_for(self, session, *statements):
        for sql in statements:
            session.run(sql)
            assert self.take() == {"heap": [], "ice": []}, sql


@pytest.fixture
def stream(db):
    yield lambda what: Stream(db, what)
    db.run("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()")


COLUMNS = "id int PRIMARY KEY, at date NOT NULL, price numeric(8,2), note text"
ROWS = "SELECT i, date '2001-01-01' + i % 2 * 40000, i, 'n' FROM generate_series({}, {}) i"
CHANGES = [
    "UPDATE t SET price = price + 1 WHERE id IN (2, 3)",
    "UPDATE t SET id = -id WHERE id IN (4, 5)",
    "DELETE FROM t WHERE id IN (6, 7, 2)",
    "INSERT INTO t VALUES (8, '2001-01-01'), (0, '2001-01-01') ON CONFLICT (id) DO UPDATE SET note = 'again'",
    "MERGE INTO t USING (VALUES (10), (11)) v(i) ON id = i WHEN MATCHED THEN DELETE",
    "BEGIN; SELECT FROM t WHERE id = 12 FOR UPDATE; SAVEPOINT s; DELETE FROM t WHERE id = 12; ROLLBACK TO s;"
    "UPDATE t SET note = 'locked' WHERE id IN (12, 14); COMMIT",
]


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
@pytest.mark.parametrize("kind", ["iceberg", "tiered"])
def test_a_slot_gets_exactly_what_it_gets_from_heap(twins, stream, kind, identity):
    if kind == "tiered":
        twins.ice.run("RESET default_table_access_method")
    twins.create("t", COLUMNS)
    twins.run(f"INSERT INTO t {ROWS.format(1, 100)}", f"ALTER TABLE t REPLICA IDENTITY {identity}")
    twins.run("UPDATE t SET note = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 400) i) WHERE id = 6")
    tier(twins.ice, "t") if kind == "tiered" else twins.db.flush("ice.t")
    twins.run("SELECT FROM t WHERE id = 14 FOR SHARE")  # Its anchor is from before the publication.
    slot = stream("ALL TABLES")
    assert slot.assert_same(twins, *CHANGES)
    slot.assert_nothing_for(twins.ice, "SELECT firn.flush('t')", "VACUUM FULL t")
    large = [f"INSERT INTO t {ROWS.format(101, 24000)}", "UPDATE t SET price = 0", "DELETE FROM t WHERE id > 200"]
    for sql in large if identity == "DEFAULT" else []:
        assert len(slot.assert_same(twins, sql)) > 20000
        slot.assert_nothing_for(twins.ice, "SELECT firn.flush('t')", "VACUUM t")
    migration = "ALTER TABLE t ALTER note TYPE json USING to_json(id); UPDATE t SET price = 1 WHERE id < 20"
    assert slot.assert_same(twins, f"SET firn.allow_rewrite = on; {migration}; DELETE FROM t WHERE id IN (30, 31)")
    if kind == "tiered":
        slot.assert_nothing_for(twins.ice, "CALL firn.restore_table('t')")
    twins.run("SELECT * FROM t")
    assert slot.assert_same(twins, "CREATE TABLE made AS SELECT id FROM t", "TRUNCATE t")


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL", "USING INDEX {}_id_at_key"])
def test_through_the_root_a_slot_gets_nothing_of_partitions_that_move(twins, stream, identity):
    key = "PRIMARY KEY" if identity == "DEFAULT" else "UNIQUE"
    twins.run(
        "SET default_table_access_method = heap",
        f"CREATE TABLE t (id int NOT NULL, at date NOT NULL, price numeric(8,2), note text, {key} (id, at)) "
        "PARTITION BY RANGE (at)",
        "CREATE TABLE t_old PARTITION OF t FOR VALUES FROM ('2001-01-01') TO ('2002-01-01')",
        "CREATE TABLE t_rest PARTITION OF t DEFAULT",
        f"INSERT INTO t {ROWS.format(1, 100)} UNION ALL VALUES (200, date '1999-01-01', 0, 'late')",
        *(f"ALTER TABLE {table} REPLICA IDENTITY {identity.format(table)}" for table in ("t", "t_old", "t_rest")),
    )
    twins.ice.run("CREATE TABLE archive (LIKE t) USING iceberg")
    slot = stream("ALL TABLES")
    archive = "CALL firn.archive_partitions('t', 'archive', '2002-01-01', attach => {})"
    assert "publish_via_partition_root" in fails(twins.ice, archive.format(True), "0A000").message_hint
    twins.db.run("ALTER PUBLICATION pub SET (publish_via_partition_root)")
    fails(twins.ice, archive.format(False), "0A000")
    slot.assert_nothing_for(twins.ice, archive.format(True))
    assert twins.db.value("SELECT count(*) FROM ice.archive") == 51
    assert slot.assert_same(
        twins, *CHANGES[:3], "UPDATE t SET at = at + 9000 WHERE id = 20", "DELETE FROM t WHERE id = 200"
    )
    slot.assert_nothing_for(twins.ice, "SELECT firn.restore_partition('t', '2001-01-01', '2002-01-01')")
    assert slot.assert_same(twins, "DELETE FROM t WHERE id = 22")
    twins.run("SELECT * FROM t")


def test_the_first_copy_has_the_rows_of_files_and_buffer(link):
    source = link.source
    for table in ("ice", "tiered"):
        link.target.run(f"CREATE TABLE {table} ({COLUMNS})")
        source.run(f"CREATE TABLE {table} ({COLUMNS}) USING {'heap' if table == 'tiered' else 'iceberg'}")
        source.run(f"INSERT INTO {table} {ROWS.format(1, 100)}")
        tier(source, table) if table == "tiered" else source.flush(table)
        source.run(f"DELETE FROM {table} WHERE id = 2; UPDATE {table} SET price = 0 WHERE id = 4")
    source.run("CREATE PUBLICATION pub FOR TABLE ice, tiered WHERE (id <> 8)")
    link.target.run(link.subscribe)
    link.assert_same("ice")
    link.assert_same("ice", "UPDATE ice SET note = 'x' WHERE id < 20")
    link.assert_same("(SELECT * FROM tiered WHERE id <> 8) t", "UPDATE tiered SET note = 'x' WHERE id < 20")
    assert link.target.rows("SELECT (SELECT count(*) FROM ice), (SELECT count(*) FROM tiered)") == [(99, 98)]


def test_what_goes_round_the_buffer_is_refused(db, tmp_path):
    db.run("CREATE TABLE t (id int, v text) USING iceberg; INSERT INTO t VALUES (1, 'a')")
    db.run(f"COPY t TO '{tmp_path}/a.parquet'; CREATE TABLE feed AS SELECT 1 AS id, 'b' AS v, 'U' AS op")
    snapshot = db.iceberg("t").current_snapshot().snapshot_id
    db.run("SELECT firn.create_branch('t', 'b')")
    db.run("SET firn.branch = b; INSERT INTO t VALUES (2, 'b'); RESET firn.branch")
    commit = db.outside_commit("t", lambda table: table.delete("id = 1"))
    db.run("CREATE PUBLICATION pub FOR TABLE t")
    for sql in (
        commit,
        f"SELECT firn.add_files('t', '{tmp_path}/a.parquet')",
        "SELECT firn.apply_changes('t', 'feed', '{id}', 'op')",
        f"SELECT firn.rollback_to('t', {snapshot})",
        "SELECT firn.fast_forward('t', 'main', 'b')",
    ):
        assert 'publication "pub"' in fails(db, sql, "0A000").message_primary
    fails(db, "UPDATE t SET v = 'c'", "55000")  # It has no replica identity, as on heap.
    assert db.rows("TABLE t") == [(1, "a")]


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
