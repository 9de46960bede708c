"""pyiceberg commits to our tables through iceberg_tables."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.transforms import BucketTransform
from pyiceberg.types import (
    DateType,
    DecimalType,
    DoubleType,
    FixedType,
    IntegerType,
    ListType,
    LongType,
    MapType,
    NestedField,
    StringType,
    StructType,
    TimestampType,
    TimestamptzType,
    TimeType,
)
from sqlalchemy.exc import DBAPIError

from harness import fails, in_parallel

ONE_SECOND = {"months": 0, "days": 0, "microseconds": 1_000_000}


def append(db, rows, table="t"):
    loaded = db.iceberg(table)
    loaded.append(pa.Table.from_pylist(rows, loaded.schema().as_arrow()))


def refused(code, action):
    with pytest.raises(DBAPIError) as caught:
        action()
    assert caught.value.orig.pgcode == code, caught.value
    return caught.value.orig.diag


def location(db):
    return db.value("SELECT metadata_location FROM iceberg_tables WHERE table_name = 't'")


@pytest.fixture
def t(db):
    db.run("CREATE TABLE t (id int NOT NULL, k text) USING iceberg WITH (partition_by = 'k')")
    db.run("INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, 'b')")


def test_appends_deletes_and_overwrites_are_seen_at_once(db, t):
    append(db, [{"id": 4, "k": "c"}])
    db.iceberg("t").delete("id = 1")
    assert db.column("SELECT id FROM t ORDER BY 1") == [2, 3, 4]
    db.run("UPDATE t SET id = id * 10 WHERE k = 'c'; INSERT INTO t VALUES (5, 'a')")
    loaded = db.iceberg("t")
    loaded.overwrite(pa.Table.from_pylist([{"id": 6, "k": "b"}], loaded.schema().as_arrow()), "k = 'b'")
    assert db.column("SELECT id FROM t ORDER BY 1") == [2, 5, 6, 40]
    db.assert_pyiceberg_agrees("t")


def test_postgres_follows_the_schema(db, t):
    with db.iceberg("t").update_schema() as change:
        change.add_column("n", IntegerType(), doc="a count")
        change.add_column("tags", ListType(0, StringType(), element_required=False))
        change.add_column("place", StructType(NestedField(0, "city", StringType()), NestedField(0, "zip", LongType())))
        change.update_column("id", LongType())
        change.rename_column("id", "key")
    append(db, [{"key": 2**40, "k": "z", "n": 1, "tags": ["x"], "place": {"city": "Oslo", "zip": 150}}])
    db.run("INSERT INTO t VALUES (5, 'y', 2, '{y}', '(Bern,3000)')")
    assert db.rows("SELECT key, n, tags, (place).city FROM t WHERE key > 2 ORDER BY 1") == [
        (3, None, None, None),
        (5, 2, ["y"], "Bern"),
        (2**40, 1, ["x"], "Oslo"),
    ]
    assert db.value("SELECT col_description('t'::regclass, 3)") == "a count"

    with db.iceberg("t").update_schema() as change:
        change.delete_column("place")
        change.delete_column("n")
    db.iceberg("t").update_schema().add_column("n", IntegerType()).commit()
    db.run("ALTER TABLE t ADD ours int; INSERT INTO t (key, n, ours) VALUES (6, 7, 8)")
    assert db.rows("SELECT key, n, ours FROM t WHERE n IS NOT NULL") == [(6, 7, 8)]
    db.assert_pyiceberg_agrees("t")


def test_postgres_follows_partitioning_and_properties(db, t):
    db.iceberg("t").update_spec().add_field("id", BucketTransform(4)).commit()
    db.iceberg("t").transaction().set_properties({"write.parquet.compression-codec": "gzip"}).commit_transaction()
    db.run("ALTER TABLE t ADD c int; INSERT INTO t VALUES (9, 'q')")
    options = db.value("SELECT reloptions FROM pg_class WHERE oid = 't'::regclass")
    assert sorted(options) == ["compression=gzip", "partition_by=k, bucket(4, id)"]
    assert len(db.iceberg("t").spec().fields) == 2
    db.assert_pyiceberg_agrees("t")


@pytest.mark.parametrize(
    "kind",
    [
        MapType(0, StringType(), 0, LongType()),
        ListType(0, ListType(0, LongType(), False), False),
        FixedType(4),
        ListType(0, StructType(NestedField(0, "member", FixedType(4))), False),
    ],
)
def test_a_schema_that_cannot_be_followed_is_refused_with_the_way_out(db, t, kind):
    before = location(db)
    error = refused("0A000", db.iceberg("t").update_schema().add_column("m", kind).commit)
    assert "ALTER TABLE" in error.message_hint
    assert location(db) == before
    assert db.rows("TABLE t ORDER BY 1")[0] == (1, "a")


def test_a_name_or_comment_that_looks_like_a_type_is_no_type(db, t):
    db.iceberg("t").update_schema().add_column("fixed[4]", StringType(), doc="fixed[8] at first").commit()
    append(db, [{"id": 4, "fixed[4]": "x"}])
    assert db.column('SELECT "fixed[4]" FROM t WHERE id = 4') == ["x"]


@pytest.mark.parametrize("ending", ["DROP b", "ALTER b DROP NOT NULL"])
def test_identifier_fields_outlast_changes_here_while_they_can(db, ending):
    db.run("CREATE TABLE t (a int NOT NULL, b int NOT NULL) USING iceberg; INSERT INTO t VALUES (1, 2)")
    with db.iceberg("t").update_schema() as change:
        change.set_identifier_fields("a", "b")
    for statement in ["SET (sort_by = 'a')", "ADD c int", "ALTER b TYPE bigint", "RENAME a TO key"]:
        db.run(f"ALTER TABLE t {statement}")
        assert sorted(db.iceberg("t").schema().identifier_field_ids) == [1, 2], statement
    db.run(f"ALTER TABLE t {ending}")
    assert db.iceberg("t").schema().identifier_field_ids == []
    db.assert_pyiceberg_agrees("t")


def test_an_unknown_transform_is_refused_in_an_older_spec_too(db, t):
    current = Path(location(db).removeprefix("file://"))
    document = json.loads(current.read_text())
    field = {"source-id": 1, "field-id": 1001, "name": "z", "transform": "zorder"}
    document["partition-specs"].append({"spec-id": 1, "fields": [field]})
    document |= {"last-partition-id": 1001, "metadata-log": [{"timestamp-ms": 0, "metadata-file": location(db)}]}
    path = current.with_name("z.metadata.json")
    path.write_text(json.dumps(document))
    error = fails(db, "UPDATE iceberg_tables SET metadata_location = %s", "0A000", f"file://{path}")
    assert "unknown partition transform" in error.message_primary


def test_a_column_that_a_view_uses_is_not_dropped(db):
    db.run("CREATE TABLE t (a int, b int) USING iceberg; CREATE VIEW v AS SELECT b FROM t")
    refused("2BP01", db.iceberg("t").update_schema().delete_column("b").commit)


@pytest.mark.parametrize(
    ("column", "good", "bad", "code"),
    [
        ("smallint", 7, 70000, "42804"),
        ("varchar(2)", "ab", "abc", "22001"),
        ("char(3)", "a  ", "a", "42804"),
        ("jsonb", '{"a":1}', "{", "22P02"),
        ("smallint[]", [1], [1, 70000], "42804"),
        ("money", "1.5", "1.234", "22003"),
        ("money", "92233720368547758.07", "92233720368547758.08", "22003"),
        ("numeric(50,2)", "1.23", "1.234", "42804"),
        ("bit(2)", "10", "101", "22026"),
        ("timetz(0)", "12:00+01", "12:00:00.5+01", "42804"),
        ("interval(0)", ONE_SECOND, ONE_SECOND | {"microseconds": 1}, "42804"),
        ("positive", 1, -1, "23514"),
        ("int CHECK (c < 10)", 9, 10, "23514"),
    ],
)
def test_rows_that_the_table_cannot_have_are_refused(db, column, good, bad, code):
    db.run(f"CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE TABLE t (c {column}) USING iceberg")
    append(db, [{"c": good}, {"c": None}])
    refused(code, lambda: append(db, [{"c": good}, {"c": bad}]))
    assert db.value("SELECT count(*) FROM t") == 2


def test_money_may_have_any_number_of_decimals(db):
    amounts = ["12", "12.5", "-0.05", "12.500"]
    db.run("CREATE TABLE t (c money) USING iceberg")
    append(db, [{"c": amount} for amount in amounts])
    assert db.column("TABLE t") == db.column("SELECT unnest(%s::money[])", amounts)


def test_rows_stay_within_a_partitions_bounds(db):
    db.run("CREATE TABLE p (c int) PARTITION BY RANGE (c)")
    db.run("CREATE TABLE t PARTITION OF p FOR VALUES FROM (0) TO (10) USING iceberg")
    append(db, [{"c": 9}])
    refused("23514", lambda: append(db, [{"c": 10}]))
    assert db.column("TABLE p") == [9]


def test_a_stale_commit_changes_no_row_of_the_view(db, t):
    stale = db.iceberg("t")
    db.run("DELETE FROM t WHERE id = 1")
    with pytest.raises(CommitFailedException):
        stale.delete("id = 2")
    assert db.column("SELECT id FROM t ORDER BY 1") == [2, 3]


def test_a_commit_waits_for_an_update_and_then_fails(db, t):
    before = location(db)
    db.iceberg("t").delete("id = 2")
    after = location(db)
    db.update_own_table("table_pointers", "metadata_location = %s", before)  # The commit is yet to be made.
    writer, outside = db.session(), db.session()
    writer.run("BEGIN; UPDATE t SET id = 10 WHERE id = 1")
    commit = db.start_blocked(outside, f"UPDATE iceberg_tables SET metadata_location = '{after}'")
    writer.run("COMMIT")
    assert commit.result() == 0
    assert db.column("SELECT id FROM t ORDER BY 1") == [2, 3, 10]


def test_an_append_waits_for_no_update(db, t):
    writer = db.session()
    writer.run("BEGIN; UPDATE t SET id = 10 WHERE id = 1")
    append(db, [{"id": 4, "k": "a"}])
    writer.run("COMMIT")
    assert db.column("SELECT id FROM t ORDER BY 1") == [2, 3, 4, 10]


def test_racing_writers_lose_nothing(db):
    db.run("CREATE TABLE t (id int, n int) USING iceberg; INSERT INTO t VALUES (0, 0)")
    db.catalog()

    def outside():
        for i in range(1, 9):
            while True:
                try:
                    append(db, [{"id": i, "n": 0}])
                    break
                except CommitFailedException:
                    continue

    def inside(session):
        for i in range(101, 116):
            session.run(f"UPDATE t SET n = n + 1 WHERE id = 0; INSERT INTO t VALUES ({i}, 0)")

    in_parallel(outside, lambda: inside(db.session()))
    assert db.rows("SELECT count(*), count(DISTINCT id), sum(n) FROM t") == [(24, 24, 15)]


def test_each_change_needs_its_privilege(db, t):
    role = f"{db.name}_writer"
    db.run(f"CREATE ROLE {role}; GRANT SELECT ON t TO {role}")
    start = location(db)
    changes = {
        "INSERT": lambda: append(db, [{"id": 9, "k": "a"}]),
        "DELETE": lambda: db.iceberg("t").delete("k = 'b'"),
        "UPDATE": lambda: db.iceberg("t").delete("id = 1"),  # It rewrites a file.
        "owner": lambda: db.iceberg("t").update_schema().add_column("c", LongType()).commit(),
    }
    for needed, change in changes.items():
        change()
        commit = f"BEGIN; SET LOCAL ROLE {role}; UPDATE iceberg_tables SET metadata_location = '{location(db)}'"
        db.update_own_table("table_pointers", "metadata_location = %s", start)
        for held in ("INSERT", "DELETE", "UPDATE"):
            db.run(f"REVOKE INSERT, UPDATE, DELETE ON t FROM {role}; GRANT {held} ON t TO {role}")
            if held == needed:
                assert db.run(commit) == 1
            else:
                fails(db, commit, "42501")
            db.run("ROLLBACK")
    db.run(f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_metadata_that_does_not_follow_the_table_is_refused(db, t, tmp_path):
    db.run("CREATE TABLE other (id int) USING iceberg")
    current = Path(location(db).removeprefix("file://"))
    document = json.loads(current.read_text())
    follows = {**document, "metadata-log": [{"timestamp-ms": 0, "metadata-file": location(db)}]}
    attempts = [
        (tmp_path / "a.metadata.json", follows),
        (current.with_name("b.metadata.json"), document),
        (current.with_name("c.metadata.json"), {**follows, "table-uuid": "0" * 36}),
        (current.with_name("d.metadata.json"), {**follows, "location": str(tmp_path)}),
    ]
    for path, content in attempts:
        path.write_text(json.dumps(content))
        fails(db, "UPDATE iceberg_tables SET metadata_location = %s WHERE table_name = 't'", "22023", f"file://{path}")
    fails(db, "UPDATE iceberg_tables SET table_name = 'u'", "0A000")
    fails(db, "DELETE FROM iceberg_tables", "0A000")
    refused("0A000", lambda: db.catalog().create_table("public.new", db.iceberg("t").schema(), str(tmp_path)))
    assert db.value("SELECT count(*) FROM t") == 3


def test_old_rows_get_the_defaults_that_pyiceberg_writes(db):
    defaults = [
        (DecimalType(18, 9), Decimal("0.000000500")),  # Which it writes as 5.00E-7.
        (DecimalType(9, 9), Decimal("-0.000000012")),
        (DecimalType(38, 20), Decimal("0E-20")),
        (DecimalType(9, 2), Decimal("14.20")),
        (DoubleType(), 1e-300),
        (DateType(), date(1, 2, 3)),
        (TimeType(), time(22, 31)),
        (TimestampType(), datetime(1969, 12, 31, 23, 59, 59, 1000)),
        (TimestamptzType(), datetime(2017, 11, 16, 22, 31, 8, tzinfo=UTC)),
    ]
    db.run("CREATE TABLE t USING iceberg AS SELECT 1 AS id")
    with db.iceberg("t").update_schema() as change:
        for number, (kind, value) in enumerate(defaults):
            change.add_column(f"c{number}", kind, default_value=value)
    values = [value for _, value in defaults]
    db.run("CREATE FOREIGN TABLE theirs () SERVER firn OPTIONS (path %s)", location(db))
    assert db.rows("TABLE t") == db.rows("TABLE theirs") == [(1, *values)]
    db.run("ALTER TABLE t RENAME id TO key; UPDATE t SET key = 2")
    assert db.iceberg_rows("t") == [(2, *values)]


@pytest.mark.parametrize("rewrite", ["UPDATE t SET id = 1", "VACUUM FULL t"])
def test_a_default_that_release_0_2_misread_is_right_again(db, rewrite):
    db.run("CREATE TABLE t USING iceberg AS SELECT 1 AS id")
    db.iceberg("t").update_schema().add_column("n", DecimalType(18, 9), default_value=Decimal("5.00E-7")).commit()
    db.update_own_table("table_definitions", "iceberg_schema = replace(iceberg_schema, '0.000000500', '5.000000000')")
    assert "5.000000000" in db.value("SELECT iceberg_schema FROM firn.table_definitions")
    db.reconnect()
    for statement in ("ALTER TABLE t RENAME n TO m", rewrite):
        db.run(statement)
        assert db.rows("TABLE t") == db.iceberg_rows("t") == [(1, Decimal("5.00E-7"))]


@pytest.mark.parametrize(
    "name",
    ["write.target-file-size-bytes", "history.expire.max-snapshot-age-ms", "history.expire.min-snapshots-to-keep"],
)
def test_a_property_that_only_starts_as_a_number_is_refused(db, t, name):
    change = db.iceberg("t").transaction().set_properties({name: "1e9"})
    assert name in refused("22023", change.commit_transaction).message_primary
