import subprocess

import pyarrow.parquet as pq
import pytest

from harness import fails, local_path


@pytest.fixture
def t(db):
    db.run("CREATE TABLE t (id int, at timestamptz) USING iceberg")
    return db


def options(db):
    return db.value("SELECT reloptions FROM pg_class WHERE relname = 't'")


def test_partitioning_evolves(twins):
    twins.create("t", "id int, at timestamptz")
    db = twins.db
    insert = "INSERT INTO t SELECT i, timestamptz '2024-01-30' + i * interval '1 day' FROM generate_series(0, 3) i"
    specs = []
    for change in [
        "RESET (partition_by)",
        *[f"SET (partition_by = '{by}')" for by in ("month(at)", "day(at)", "month(at)", "")],
    ]:
        twins.ice.run(f"ALTER TABLE t {change}")
        twins.run(insert)
        specs.append(db.iceberg("ice.t").spec().spec_id)
    assert specs == [0, 1, 2, 1, 0] and len(db.iceberg("ice.t").specs()) == 3
    assert len(db.files("ice.t")) == 1 + 2 + 4 + 2 + 1
    assert db.files_scanned("SELECT * FROM ice.t WHERE at = '2024-01-31'") == 5
    assert len(list(db.iceberg("ice.t").scan(row_filter="at = '2024-01-31T00:00:00+00:00'").plan_files())) == 5

    twins.ice.run("SET firn.copy_on_write_threshold = 50")
    twins.run("BEGIN", insert)
    twins.ice.run("ALTER TABLE t SET (partition_by = 'id')")
    twins.run(
        "UPDATE t SET at = at + interval '1 year' WHERE id = 1", "COMMIT", "DELETE FROM t WHERE id = 2", "TABLE t"
    )
    db.assert_pyiceberg_agrees("ice.t")


def test_each_file_is_pruned_by_its_own_spec(t):
    for by in ("bucket(4, id)", "bucket(7, id)"):
        t.run(f"ALTER TABLE t SET (partition_by = '{by}'); INSERT INTO t SELECT generate_series(1, 500)")
    assert t.files_scanned("SELECT * FROM t WHERE id = 250") == 2
    assert t.value("SELECT count(*) FROM t WHERE id = 250") == 2


def test_a_partition_column_can_be_renamed_but_never_dropped(t):
    t.run("ALTER TABLE t SET (partition_by = 'id, month(at)', sort_by = 'at DESC'); INSERT INTO t VALUES (1, now())")
    t.run('ALTER TABLE t RENAME at TO "At last"; ALTER TABLE t RENAME id TO at')
    t.run('ALTER TABLE t ADD id text, ADD "At last_month" int')
    assert options(t) == ['partition_by=at, month("At last")', 'sort_by="At last" DESC']
    t.run("INSERT INTO t VALUES (2, now())")
    assert t.files_scanned("SELECT * FROM t WHERE at = 2") == 1
    t.assert_pyiceberg_agrees("t")

    assert "partition_by" in fails(t, "ALTER TABLE t DROP at", "0A000").message_primary
    fails(t, "ALTER TABLE t DROP at, ADD at int", "0A000")
    t.run("ALTER TABLE t SET (partition_by = '', sort_by = 'id')")
    assert "was used in partition_by" in fails(t, "ALTER TABLE t DROP at", "0A000").message_primary
    assert "sort_by" in fails(t, "ALTER TABLE t DROP id", "0A000").message_primary
    t.run("ALTER TABLE t DROP id, RESET (sort_by)")
    t.assert_pyiceberg_agrees("t")


VALUES = {
    "partition_by": ("month(at)", "day(at)"),
    "sort_by": ("id", "at"),
    "max_snapshot_age": ("0", "60"),
    "autovacuum_enabled": ("false", "true"),
    "out_of_range_values": ("clamp", "error"),
    "target_file_size": ("1MB", "2048"),
    "compression": ("snappy", "gzip"),
    "format_version": ("2", "2"),
}


@pytest.mark.parametrize("alter", ["ALTER TABLE t", "ALTER FOREIGN TABLE t"])
def test_every_option_changes_in_both_spellings(t, alter):
    for name, (first, second) in VALUES.items():
        fails(t, f"{alter} OPTIONS (SET {name} '{first}')", "42704")
        fails(t, f"{alter} OPTIONS (DROP {name})", "42704")
        t.run(f"{alter} OPTIONS (ADD {name} '{first}')")
        fails(t, f"{alter} OPTIONS (ADD {name} '{second}')", "42710")
        fails(t, f"{alter} OPTIONS (SET {name} '?')", "22023")
        t.run(f"{alter} OPTIONS (SET {name} '{second}')")
        assert options(t) == [f"{name}={second}"]
        t.run(f"{alter} OPTIONS (DROP {name}); {alter} SET ({name} = '{first}')")
        assert options(t) == [f"{name}={first}"]
        t.run(f"{alter} RESET ({name})")
        assert options(t) is None


def test_options_reach_the_metadata_the_files_and_psql(t):
    t.run("ALTER TABLE t SET (max_snapshot_age = 60, target_file_size = '1MB', compression = snappy)")
    t.run("INSERT INTO t VALUES (1)")
    assert t.iceberg("t").properties == {
        "history.expire.max-snapshot-age-ms": "60000",
        "write.target-file-size-bytes": "1048576",
        "write.parquet.compression-codec": "snappy",
    }
    assert pq.read_metadata(local_path(t.files("t")[0])).row_group(0).column(0).compression == "SNAPPY"
    described = subprocess.check_output(["psql", "-X", t.connection.dsn, "-c", r"\d+ t"], text=True)
    assert "Access method: iceberg\nOptions: max_snapshot_age=60, target_file_size=1MB, compression=snappy" in described
    t.run("ALTER TABLE t RESET (max_snapshot_age, target_file_size, compression)")
    assert t.iceberg("t").properties == {"write.parquet.compression-codec": "zstd"}


def test_refused_options_change_nothing(t):
    t.run("ALTER TABLE t SET (format_version = 3)")
    before = t.rows("TABLE iceberg_tables")
    for change, code in {
        "SET (format_version = 2)": "0A000",
        "RESET (format_version)": "0A000",
        "SET (location = '/tmp')": "0A000",
        "SET (other.autovacuum_enabled = false)": "22023",
        "RESET (nonsense)": "22023",
        "SET (compression = gzip, partition_by = 'nothing')": "42703",
    }.items():
        assert fails(t, f"ALTER TABLE t {change}", code).message_hint, change
    assert options(t) == ["format_version=3"] and t.rows("TABLE iceberg_tables") == before


def test_other_statements_may_say_foreign_table(t):
    t.run("ALTER FOREIGN TABLE t ADD c int; ALTER FOREIGN TABLE t RENAME c TO d; ALTER FOREIGN TABLE t RENAME TO u")
    t.run("CREATE SCHEMA s; ALTER FOREIGN TABLE u SET SCHEMA s; COMMENT ON FOREIGN TABLE s.u IS 'x'")
    assert t.iceberg("s.u").schema().column_names == ["id", "at", "d"]
    t.run("DROP FOREIGN TABLE s.u; CREATE TABLE h (a int)")
    fails(t, "ALTER FOREIGN TABLE h ADD b int", "42809")
