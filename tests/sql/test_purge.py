"""firn.purge leaves no byte of a deleted row: see docs/erasing.md."""

import io
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from firn_tools.cluster import running_cluster
from firn_tools.minio_server import running_minio
from harness import Database, assert_nothing_crashed, fails

# It sorts last, so that it is in the bounds of files too, and is short enough for those to keep it whole.
SECRET = "zz-ada-lovelace"
PEOPLE = (
    "SELECT i AS id, CASE WHEN i IN (7, 1500) THEN %s ELSE 'person ' || i END AS name FROM generate_series(1, 2000) i"
)


def plain_forms(content):
    """The bytes, and what each deflated block or Parquet column in them stands for."""
    yield content
    if content.startswith(b"Obj\1"):
        for start in range(len(content)):
            if content[start - 16 : start] == content[-16:]:  # A block follows each sync marker, after two numbers.
                for skipped in range(2, 8):
                    with suppress(zlib.error):
                        yield zlib.decompressobj(-15).decompress(content[start + skipped :])
    if content.startswith(b"PAR1"):  # In the disk cache, its entry follows it.
        yield str(pq.read_table(io.BytesIO(content[: content.rindex(b"PAR1") + 4])).to_pylist()).encode()


def holders(files):
    return {name for name, content in files.items() if any(SECRET.encode() in form for form in plain_forms(content))}


def local_files(folder):
    files = {}
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):  # A version hint is written under a temporary name.
            files[path] = path.read_bytes()
    return files


def warehouse(db):
    return local_files(db.cluster.folder / "warehouse" / db.name)


def purge(db, table="t"):
    db.notices()
    db.run(f"CALL firn.purge('{table}')")
    return db.notices()


def fill(db, options="format_version = 2"):
    db.run(f"CREATE TABLE twin AS {PEOPLE}; CREATE TABLE t (LIKE twin) USING iceberg WITH ({options})", SECRET)
    db.run("INSERT INTO t SELECT * FROM twin WHERE id <= 1000")
    db.run("INSERT INTO t SELECT * FROM twin WHERE id > 1000")
    db.run("DELETE FROM twin WHERE name = %s", SECRET)


def assert_rest_is_whole(db):
    assert db.rows("TABLE t ORDER BY id") == db.rows("TABLE twin ORDER BY id") == sorted(db.iceberg_rows("t"))
    assert db.rows("SELECT * FROM firn.check_table('t')") == []


DELETES = {
    "position deletes": f"DELETE FROM t WHERE name = '{SECRET}'",
    "rewritten files": f"SET firn.copy_on_write_threshold = 0; DELETE FROM t WHERE name = '{SECRET}'",
    "equality deletes": f"""CREATE TABLE feed AS SELECT 0 AS id, text '{SECRET}' AS name, 'D' AS op;
                            SELECT firn.apply_changes('t', 'feed', '{{name}}', 'op')""",
    "an update": f"""UPDATE t SET name = 'erased' WHERE name = '{SECRET}';
                     INSERT INTO twin VALUES (7, 'erased'), (1500, 'erased')""",
    "a truncation": "TRUNCATE t; INSERT INTO t TABLE twin",
}


@pytest.mark.parametrize(
    "options", ["format_version = 2", "format_version = 3, partition_by = 'truncate(2, name), truncate(1000, id)'"]
)
@pytest.mark.parametrize("how", DELETES)
def test_no_byte_of_a_deleted_row_is_left(db, how, options):
    fill(db, options)
    db.run(DELETES[how])
    db.run("INSERT INTO t VALUES (0, 'later'); INSERT INTO twin VALUES (0, 'later')")
    assert {path.suffix for path in holders(warehouse(db))} == {".parquet", ".avro"}
    report = purge(db)
    assert holders(warehouse(db)) == set() and "WARNING" not in report
    assert_rest_is_whole(db)
    db.assert_no_stray_file("t")


def test_nor_of_a_partition_value_or_of_what_vacuum_has_queued(db):
    db.run("CREATE TABLE t (name text) USING iceberg WITH (partition_by = 'name'); INSERT INTO t VALUES ('other')")
    for _ in range(2):
        db.run("INSERT INTO t VALUES (%s)", SECRET)
    db.run("SET firn.max_snapshot_age = 0")
    db.run("VACUUM t")
    db.run("DELETE FROM t WHERE name = %s", SECRET)
    db.run("VACUUM FULL t")
    assert holders(warehouse(db))
    purge(db)
    assert holders(warehouse(db)) == set() and db.iceberg_rows("t") == [("other",)]


def test_it_reports_what_it_has_removed_and_rewrites_no_other_file(db):
    fill(db)
    db.run("DELETE FROM t WHERE id = 7")
    before, untouched = db.stored_files(), max(db.entries("t"), key=lambda entry: entry.sequence_number)
    report = purge(db)
    deleted = int(report.split("deleted ")[-1].split()[0])
    assert '"public"."t": rewrote 1 data files without their 1 deleted rows, expired 4 snapshots' in report
    assert deleted >= len(before - db.stored_files()) > 10  # It also deletes some that it has written itself.
    assert untouched.data_file.file_path in db.paths("t") and len(db.iceberg("t").snapshots()) == 1
    assert report.removeprefix("NOTICE:  ") in db.cluster.log()


def test_a_bucket_and_the_disk_cache_lose_them_too(tmp_path):
    def objects():
        return {name: minio.files.open_input_file(name).read() for name in minio.objects() if name.count("/") > 5}

    settings = {"firn.default_location_prefix": "s3://lake/w", "autovacuum": "off", "fsync": "off"}
    with (
        running_minio(tmp_path / "minio", "lake") as minio,
        running_cluster(tmp_path / "cluster", settings, minio.environment) as cluster,
    ):
        db = Database(cluster, "lake", catalog_properties=minio.pyiceberg_properties)
        cache = cluster.folder / "data/pgsql_tmp_firn/cache"
        fill(db, "compression = 'none'")
        db.run("BEGIN; INSERT INTO t SELECT i, %s FROM generate_series(1, 9000) i; ROLLBACK", SECRET)
        db.run(DELETES["position deletes"])
        assert holders(objects()) and holders(local_files(cache))
        purge(db)
        assert holders(objects()) == holders(local_files(cache)) == set()
        assert_rest_is_whole(db)
        assert_nothing_crashed(cluster)


def test_a_tag_or_a_branch_stops_it_and_is_named(db):
    fill(db)
    db.run("SELECT firn.create_tag('t', 'end of 2025'), firn.create_branch('t', 'audit')")
    db.run(DELETES["position deletes"])
    before = db.stored_files()
    error = fails(db, "CALL firn.purge('t')", "55000")
    assert 'branch "audit", tag "end of 2025"' in error.message_detail and db.stored_files() == before
    db.run("SELECT firn.drop_tag('t', 'end of 2025'), firn.drop_branch('t', 'audit')")
    purge(db)
    assert holders(warehouse(db)) == set()


def test_an_open_snapshot_stops_it_is_named_and_keeps_its_rows(db):
    fill(db)
    reader = db.session()
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.run(f"BEGIN; CREATE TABLE other (); PREPARE TRANSACTION '{db.name}'")
    db.run(DELETES["position deletes"])
    try:
        error = fails(db, "CALL firn.purge('t')", "55006")
    finally:
        db.run(f"ROLLBACK PREPARED '{db.name}'")
    assert f"process {reader.connection.get_backend_pid()}" in error.message_detail
    assert f'prepared transaction "{db.name}"' in error.message_detail
    db.restart_engine()
    assert reader.value("SELECT count(*) FROM t WHERE name = %s", SECRET) == 2
    reader.run("COMMIT")
    purge(db)
    assert holders(warehouse(db)) == set()
    assert_rest_is_whole(db)


def test_a_transaction_that_has_locked_rows_is_named_too(db):
    fill(db)
    db.run(DELETES["position deletes"])
    writer = db.session()
    writer.run("BEGIN; DELETE FROM t WHERE id = 8")
    db.run("SET lock_timeout = '50ms'")
    assert f"process {writer.connection.get_backend_pid()}" in fails(db, "CALL firn.purge('t')", "55006").message_detail


def test_it_warns_of_the_files_that_it_may_not_delete(db, tmp_path):
    fill(db)
    pq.write_table(pa.table({"id": pa.array([1, 2], pa.int32()), "name": [SECRET, "x"]}), tmp_path / "added.parquet")
    db.run(f"SELECT firn.add_files('t', '{tmp_path}/added.parquet')")
    (db.table_folder("t") / "data/failed-job.parquet").write_bytes((tmp_path / "added.parquet").read_bytes())
    db.run(DELETES["position deletes"])
    report = purge(db)
    assert "added.parquet" in report and "failed-job.parquet" in report and (tmp_path / "added.parquet").exists()
    assert [path.name for path in holders(warehouse(db))] == ["failed-job.parquet"]


def test_it_needs_a_grant_and_the_table_and_its_own_transactions(db):
    fill(db)
    db.run(f"CREATE ROLE {db.name}; SET ROLE {db.name}")
    fails(db, "CALL firn.purge('t')", "42501")
    db.run(f"RESET ROLE; GRANT EXECUTE ON PROCEDURE firn.purge TO {db.name}; SET ROLE {db.name}")
    assert "owner" in fails(db, "CALL firn.purge('t')", "42501").message_primary
    db.run(f"RESET ROLE; ALTER TABLE t OWNER TO {db.name}; ALTER TABLE twin OWNER TO {db.name}; SET ROLE {db.name}")
    fails(db, "CALL firn.purge('twin')", "42809")
    fails(db, "CALL firn.purge(NULL)", "22004")
    fails(db, "BEGIN; CALL firn.purge('t')", "2D000")
    db.run("ROLLBACK")
    db.run(f"DO $$ BEGIN {DELETES['position deletes']}; CALL firn.purge('t'); END $$")
    assert holders(warehouse(db)) == set()


def test_a_copy_of_the_database_may_not_purge(db):
    fill(db)
    db.update_own_table("table_definitions", "owner = '0123456789abcdef'")
    assert "firn.adopt" in fails(db, "CALL firn.purge('t')", "55000").message_hint


def test_a_partitioned_table_has_its_iceberg_partitions_purged(db):
    db.run(
        """CREATE TABLE t (id int, name text) PARTITION BY RANGE (id);
           CREATE TABLE old PARTITION OF t FOR VALUES FROM (0) TO (1000) USING iceberg;
           CREATE TABLE recent PARTITION OF t FOR VALUES FROM (1000) TO (3000);
           CREATE TABLE unused PARTITION OF t DEFAULT USING iceberg"""
    )
    db.run(f"INSERT INTO t {PEOPLE}", SECRET)
    db.run(DELETES["position deletes"])
    assert purge(db).count("purged") == 2 and holders(warehouse(db)) == set()
    assert db.value("SELECT count(*) FROM t") == 1998


def test_it_ends_beside_steady_writers(db):
    fill(db)
    db.run(DELETES["position deletes"])
    writer, number = db.session(), 5000
    purged = ThreadPoolExecutor(1).submit(purge, db)
    while not purged.done():
        number += 1
        for table in ("t", "twin"):
            writer.run(f"INSERT INTO {table} VALUES ({number}, 'new'); DELETE FROM {table} WHERE id = {number - 4990}")
    assert "purged" in purged.result() and holders(warehouse(db)) == set()
    assert_rest_is_whole(db)


def test_it_warns_of_the_folder_that_the_table_had_before(db):
    fill(db)
    earlier = db.table_folder("t")
    db.run("ALTER TABLE t SET ACCESS METHOD heap")
    db.run("ALTER TABLE t SET ACCESS METHOD iceberg")
    db.run(DELETES["position deletes"])
    assert str(earlier) in purge(db)
    db.run("SET firn.file_retention = 0")
    db.run("VACUUM")
    assert holders(warehouse(db)) == set()
