"""Migrations that Iceberg's metadata cannot express, beside a heap twin."""

import pytest

from harness import BUFFERED, fails, in_any_order
from tiered import tier

COLUMNS = (
    "id int PRIMARY KEY, at date, n int, price numeric(8,2), doc json, label varchar(10), stamp timestamp, free numeric"
)
ROWS = """INSERT INTO t SELECT i, CASE WHEN i < 90 THEN date '2001-01-01' ELSE date '2100-01-01' END, -i, i * 1.25,
              json_build_object('i', i), i::text, timestamp '2020-01-01' + i * interval '1 hour', i
          FROM generate_series(1, 100) i"""
KINDS = {"files": "", "buffered": f"{BUFFERED}, sort_by = 'n'", "tiered": None}
REWRITES = [
    "ADD u uuid DEFAULT md5(nextval('s')::text)::uuid",
    "ADD serial_number int GENERATED ALWAYS AS IDENTITY",
    "ADD twice int GENERATED ALWAYS AS (extract(day FROM at) * 2) STORED",
    "ADD tags text[] NOT NULL DEFAULT '{}' CHECK (tags IS NOT NULL)",
    "ADD pause interval DEFAULT '1 day', ALTER id TYPE bigint",
    "ADD ratio float8 DEFAULT 'NaN'",
    "ALTER doc TYPE jsonb USING doc::jsonb",
    "ALTER price TYPE numeric(8,1)",
    "ALTER label TYPE int USING label::int + n",
    "ALTER n TYPE oid",  # PostgreSQL itself would keep the bytes of these three.
    "ALTER stamp TYPE timestamptz",
    "ALTER free TYPE numeric USING free + 0.25",
    "ALTER id TYPE text",
    "ALTER label TYPE text USING NULL",
]
UNORDERED = ("u", "serial_number")  # Which row gets which value depends on the order of the scan.


def fill(twins, kind):
    """Leaves changes of every kind in the buffer."""
    twins.run("SET TimeZone = UTC", "CREATE SEQUENCE s")
    if kind == "tiered":
        twins.ice.run("RESET default_table_access_method")
    twins.create("t", COLUMNS.replace(" PRIMARY KEY", "") if kind == "files" else COLUMNS, KINDS[kind])
    twins.run(ROWS)
    tier(twins.ice, "t") if kind == "tiered" else twins.db.flush("ice.t")
    twins.run("DELETE FROM t WHERE id = 3", "UPDATE t SET price = 0 WHERE id IN (4, 95)")


def assert_same_rows(twins):
    names = twins.heap.column("SELECT attname FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0")
    twins.run(f"SELECT {', '.join(name for name in names if name not in UNORDERED)} FROM t")
    twins.run(*(f"SELECT {name} FROM t" for name in names if name in UNORDERED), "SELECT count(*) FROM t")


@pytest.mark.parametrize("kind", KINDS)
def test_every_change_is_refused_with_the_setting_and_the_size_or_else_rewrites(twins, kind):
    fill(twins, kind)
    for change in REWRITES:
        twins.ice.run("RESET firn.allow_rewrite")
        hint = fails(twins.ice, f"ALTER TABLE t {change}", "0A000").message_hint
        assert "firn.allow_rewrite" in hint and " bytes of data files" in hint, change
        twins.ice.run("SET firn.allow_rewrite = on; ALTER SEQUENCE s RESTART")
        twins.run("BEGIN", f"ALTER TABLE t {change}")
        assert_same_rows(twins)
        twins.run("UPDATE t SET at = at + 1 WHERE id::int IN (5, 96)", "COMMIT")
        assert_same_rows(twins)
    if kind != "files":
        twins.fail("INSERT INTO t (id) VALUES ('7')", "23505")
    twins.db.flush("ice.t")
    expected = twins.db.rows(f"SELECT id, price, n::bigint FROM heap.t WHERE at < '2100-01-01' OR {kind != 'tiered'}")
    stored = twins.db.iceberg("ice.t").scan().to_arrow().select(["id", "price", "n"]).to_pylist()
    assert in_any_order(tuple(row.values()) for row in stored) == in_any_order(expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_cast_in_using_is_the_widening_that_it_means(twins, kind):
    fill(twins, kind)
    twins.db.flush("ice.t")
    files, field = twins.db.paths("ice.t"), twins.db.iceberg("ice.t").schema().find_field("n").field_id
    twins.run(
        'ALTER TABLE t ALTER COLUMN "n" TYPE bigint USING "n"::bigint',
        "ALTER TABLE t ALTER label TYPE varchar(20) USING label::varchar(20)",
    )
    twins.run("SELECT * FROM t", "SELECT * FROM t WHERE id = 99")
    assert twins.db.paths("ice.t") == files
    assert twins.db.iceberg("ice.t").schema().find_field("n").field_id == field
    fails(twins.ice, "ALTER TABLE t ALTER id TYPE bigint USING n::bigint", "0A000")
    fails(twins.ice, "ALTER TABLE t ALTER id TYPE bigint USING id::smallint", "0A000")


def test_a_rewrite_takes_new_field_ids_and_no_old_version_comes_back(twins):
    fill(twins, "files")
    db, ice, old = twins.db, twins.ice, twins.db.session()
    before = {field.name: field.field_id for field in db.iceberg("ice.t").schema().fields}
    snapshot = db.iceberg("ice.t").current_snapshot().snapshot_id
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    ice.run("SET firn.allow_rewrite = on; SELECT firn.create_tag('t', 'kept')")
    assert 'tag "kept"' in fails(ice, "ALTER TABLE t ALTER n TYPE text", "0A000").message_primary
    ice.run("SELECT firn.drop_tag('t', 'kept')")
    twins.fail("ALTER TABLE t ALTER n TYPE int USING 1 / (n + 50)", "22012")
    twins.run("SELECT * FROM t", "ALTER TABLE t ALTER n TYPE text", "SELECT * FROM t")
    after = {field.name: field.field_id for field in db.iceberg("ice.t").schema().fields}
    assert after == before | {"n": max(before.values()) + 1}
    fails(old, "SELECT * FROM ice.t", "40001")
    assert "column" in fails(ice, f"SELECT firn.rollback_to('t', {snapshot})", "55000").message_primary
    ice.run("ALTER TABLE t SET (partition_by = 'month(at)')")
    assert "partition_by" in fails(ice, "ALTER TABLE t ALTER at TYPE timestamp", "0A000").message_primary
    rows = ice.rows("SELECT * FROM t ORDER BY id")
    ice.run("ALTER TABLE t RESET (partition_by)")
    assert "was used in partition_by" in fails(ice, "ALTER TABLE t ALTER at TYPE timestamp", "0A000").message_primary
    assert ice.rows("SELECT * FROM t ORDER BY id") == rows


def test_a_value_that_iceberg_cannot_hold_brings_a_tiered_row_back_and_fails_any_other(twins):
    fill(twins, "tiered")
    twins.ice.run("SET firn.allow_rewrite = on")
    twins.run("ALTER TABLE t ALTER stamp TYPE date USING CASE WHEN id < 10 THEN 'infinity' ELSE stamp END")
    twins.run("SELECT * FROM t", "ALTER TABLE t ADD ends date DEFAULT 'infinity'", "SELECT * FROM t")
    twins.run("SELECT * FROM t WHERE id = 50")
    twins.fail("INSERT INTO t (id) VALUES (50)", "23505")
    twins.fail("ALTER TABLE t ADD tags text[] UNIQUE DEFAULT '{}'", "23505")
    twins.ice.run("CREATE TABLE plain USING iceberg AS SELECT 1 AS a")
    fails(twins.ice, "ALTER TABLE plain ADD ends date DEFAULT 'infinity'", "22008")
    fails(twins.ice, "ALTER TABLE plain ADD tags text[] DEFAULT '{{a},{b}}'", "0A000")
    twins.ice.run("INSERT INTO plain VALUES (2)")
    fails(twins.ice, "ALTER TABLE plain ADD tags text[] UNIQUE DEFAULT '{}'", "23505")


@pytest.mark.parametrize("kind", KINDS)
def test_a_foreign_key_is_checked_against_the_new_values(twins, kind):
    fill(twins, kind)
    twins.run("DELETE FROM t WHERE at > '2050-01-01' OR id = 4")  # Only the files have rows.
    twins.run("CREATE TABLE pauses (p interval PRIMARY KEY) USING heap", "INSERT INTO pauses VALUES ('1 day')")
    twins.ice.run("SET firn.allow_rewrite = on")
    twins.fail("ALTER TABLE t ADD p interval DEFAULT '2 days' REFERENCES pauses", "23503")
    twins.run("ALTER TABLE t ADD p interval DEFAULT '1 day' REFERENCES pauses")
    twins.run("ALTER TABLE t ADD q interval DEFAULT '2 days', ADD FOREIGN KEY (q) REFERENCES pauses NOT VALID")
    assert_same_rows(twins)
    twins.fail("DELETE FROM pauses", "23503")


def test_a_tiered_table_with_no_archived_row_needs_no_setting(twins):
    twins.ice.run("RESET default_table_access_method")
    twins.create("t", COLUMNS)
    twins.run(ROWS, "CREATE SEQUENCE s", "SET TimeZone = UTC")
    twins.ice.run("SELECT firn.add_archive_policy('t', '1000 years', time_column => 'at')")
    twins.run(*(f"ALTER TABLE t {change}" for change in REWRITES), "SELECT * FROM t")


def test_through_a_parent_with_an_archive(twins):
    twins.run(
        "SET default_table_access_method = heap",
        "SET firn.allow_rewrite = on",
        "SET TimeZone = UTC",
        "CREATE SEQUENCE s",
    )
    twins.run(
        f"CREATE TABLE t ({COLUMNS.replace(' PRIMARY KEY', '')}) PARTITION BY RANGE (at)",
        "CREATE TABLE t_old PARTITION OF t FOR VALUES FROM ('2000-01-01') TO ('2050-01-01')",
        "CREATE TABLE t_new PARTITION OF t DEFAULT",
        ROWS,
    )
    twins.ice.run("CREATE TABLE archive (LIKE t) USING iceberg WITH (partition_by = 'month(at)')")
    twins.ice.run("CALL firn.archive_partitions('t', 'archive', '2050-01-01', attach => true)")
    twins.run(*(f"ALTER TABLE t {change}" for change in REWRITES if "IDENTITY" not in change))
    assert_same_rows(twins)
