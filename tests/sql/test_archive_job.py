"""The main job, on real flights and on both stores, against figures that others computed."""

import json
import threading
from datetime import datetime

import pyarrow.compute as pc
import pytest
from pyarrow import fs

from firn_tools.archive import create_archive, move_partition
from firn_tools.cluster import running_cluster
from firn_tools.datasets import FLIGHTS_FOLDER, load_events, load_flights
from firn_tools.minio_server import running_minio
from harness import Database, fails, in_parallel

needs_flights = pytest.mark.skipif(not FLIGHTS_FOLDER.is_dir(), reason="../shared/fixtures/flights is absent")
MARCH = "time_hour >= '2013-03-01T00:00:00+00:00' AND time_hour < '2013-04-01T00:00:00+00:00'"


@pytest.fixture
def s3_db(tmp_path):
    with running_minio(tmp_path / "minio", "lake") as minio:
        settings = {"firn.default_location_prefix": "s3://lake/warehouse/"}
        with running_cluster(tmp_path / "cluster", settings, minio.environment) as cluster:
            db = Database(cluster, "lake", catalog_properties=minio.pyiceberg_properties)
            db.minio = minio
            yield db
            db.drop()


@pytest.fixture(params=["db", "s3_db"])
def any_db(request):
    return request.getfixturevalue(request.param)


def archive_under_a_reader(db, dataset):
    """Returns the archive, and the totals that a reader of both tables saw meanwhile."""
    archive = create_archive(db, dataset)
    both = f"SELECT * FROM {dataset.table} UNION ALL SELECT * FROM {archive}"
    reader, done = db.session(), threading.Event()

    def read():
        seen = set()
        while not done.is_set():
            seen.add(reader.rows(f"SELECT count(*), sum(hashtext({dataset.time_column}::text)) FROM ({both}) b")[0])
        return seen

    def move():
        try:
            for partition in dataset.partitions:
                move_partition(db, partition, archive)
        finally:
            done.set()

    return archive, in_parallel(read, move)[0]


@needs_flights
def test_flights_give_the_expected_figures(any_db):
    db = any_db
    expected = json.loads((FLIGHTS_FOLDER / "expected.json").read_text())
    archive, seen = archive_under_a_reader(db, load_flights(db))
    assert [count for count, _ in seen] == [expected["row_count"]]
    assert db.value("SELECT count(*) FROM flights") == 0

    def grouped(key, value):
        return dict(db.rows(f"SELECT {key}, {value} FROM {archive} GROUP BY 1"))

    assert db.value(f"SELECT count(*) FROM {archive}") == expected["row_count"]
    assert grouped("origin", "sum(distance)") == expected["sum_distance_by_origin"]
    assert grouped("carrier", "sum(dep_delay)") == expected["sum_dep_delay_by_carrier"]
    assert grouped("to_char(time_hour, 'YYYY-MM')", "count(*)") == expected["rows_per_utc_month"]
    bounds = tuple(map(datetime.fromisoformat, expected["time_hour_min_max"]))
    assert db.rows(f"SELECT min(time_hour), max(time_hour) FROM {archive}") == [bounds]
    for column, count in expected["non_null"].items():
        assert db.value(f"SELECT count({column}) FROM {archive}") == count
    assert db.files_scanned(f"SELECT count(*) FROM {archive} WHERE {MARCH}") == 1
    assert db.files_scanned(f"SELECT count(*) FROM {archive}") == 13

    assert db.catalog().list_tables("public") == [("public", archive)]
    rows = db.iceberg(archive).scan().to_arrow()

    def summed(key, value):
        return {row[key]: row[f"{value}_sum"] for row in rows.group_by(key).aggregate([(value, "sum")]).to_pylist()}

    assert rows.num_rows == expected["row_count"]
    assert summed("origin", "distance") == expected["sum_distance_by_origin"]
    assert summed("carrier", "dep_delay") == expected["sum_dep_delay_by_carrier"]
    assert {name: pc.count(rows[name]).as_py() for name in expected["non_null"]} == expected["non_null"]
    march = db.iceberg(archive).scan(row_filter=MARCH)
    assert len(list(march.plan_files())) == 1
    assert march.to_arrow().num_rows == expected["rows_per_utc_month"]["2013-03"]


def test_a_reader_sees_each_event_once_and_the_archive_can_be_changed(any_db):
    db = any_db
    dataset = load_events(db, 30_000)
    db.run("CREATE TABLE twin AS SELECT * FROM events")
    archive, seen = archive_under_a_reader(db, dataset)
    assert seen == set(db.rows("SELECT count(*), sum(hashtext(event_time::text)) FROM twin"))

    for table in (archive, "twin"):
        db.run(f"UPDATE {table} SET event_type = 'fixed' WHERE event_id % 50 = 0")
        db.run(f"DELETE FROM {table} WHERE event_time < '2025-03-15'")
    assert db.rows(f"SELECT * FROM {archive} ORDER BY 1") == db.rows("SELECT * FROM twin ORDER BY 1")
    columns = ("event_id", "event_type")
    assert set(db.iceberg_rows(archive, selected_fields=columns)) == set(
        db.rows("SELECT event_id, event_type FROM twin")
    )


def test_a_bucket_takes_large_files_and_keeps_nothing_of_failures(s3_db):
    db = s3_db
    noise = "SELECT i, sha512(i::text::bytea) FROM generate_series(1, 250000) i"  # More than one part of an upload.
    db.run("CREATE TABLE t (i int CHECK (i > 0), b bytea) USING iceberg WITH (format_version = 3)")
    before = db.minio.objects()
    fails(db, f"INSERT INTO t {noise} UNION ALL SELECT 0, ''", "23514")
    db.run(f"BEGIN; INSERT INTO t {noise}; ROLLBACK")
    db.run(f"INSERT INTO t {noise}; DELETE FROM t WHERE i = 7")
    assert db.rows(f"{noise} EXCEPT SELECT * FROM t")[0][0] == 7
    assert db.iceberg("t").scan().to_arrow().num_rows == 249_999
    assert len([name for name in db.minio.objects() - before if name.endswith(".parquet")]) == 1

    error = fails(db, "CREATE TABLE u (i int) USING iceberg WITH (location = 's3://no-such-bucket/x')", "58P01")
    assert "no-such-bucket" in error.message_primary and "bucket" in error.message_hint
    assert db.minio.environment["AWS_SECRET_ACCESS_KEY"] not in db.cluster.log()


def test_a_foreign_table_in_a_bucket_cannot_reach_local_files(s3_db, tmp_path):
    db = s3_db
    db.run("CREATE TABLE own USING iceberg WITH (location = %s) AS SELECT 1 AS a", str(tmp_path / "local"))
    folder, metadata = db.settled_folder("own"), db.value("SELECT metadata_location FROM iceberg_tables")
    fs.copy_files(str(folder), "lake/copy", destination_filesystem=db.minio.files)
    path = metadata.replace(f"file://{folder}", "s3://lake/copy")
    db.run("CREATE FOREIGN TABLE t () SERVER firn OPTIONS (path %s)", path)
    assert "moved_from" in fails(db, "TABLE t", "42501").message_hint
    db.run("ALTER FOREIGN TABLE t OPTIONS (ADD moved_from %s)", f"file://{folder}")
    assert db.rows("TABLE t") == [(1,)]
