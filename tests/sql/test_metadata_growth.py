"""Superseded metadata files are thinned, and nobody who may still need one loses anything."""

import json
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.table import StaticTable

from harness import Database, wait_until

COMMITS = 260
SNAPSHOTS = "SELECT * FROM firn.snapshots('t')"


def location(db):
    return db.value("SELECT metadata_location FROM iceberg_tables")


def path_of(url):
    return Path(url.removeprefix("file://"))


def stored_snapshots(url):
    return len(json.loads(path_of(url).read_text())["snapshots"])


def commit(db, numbers):
    """Returns the metadata location after each."""
    locations = []
    for number in numbers:
        db.run("INSERT INTO t VALUES (%s)", number)
        locations.append(location(db))
    return locations


def wait_until_thinned(*urls):
    wait_until(lambda: all("firn.omitted-history" in path_of(url).read_text() for url in urls))


@pytest.fixture(autouse=True)
def t(db):
    db.run("CREATE TABLE t (id int) USING iceberg")


@pytest.mark.parametrize("by", ["the engine", "VACUUM after a restart"])
def test_metadata_grows_with_the_commits_and_each_noted_location_keeps_its_rows(db, by):
    commit(db, range(20))
    db.run("SELECT firn.create_tag('t', 'twenty')")
    noted = [None] * 20 + commit(db, range(20, COMMITS))
    snapshots = db.rows(SNAPSHOTS)
    whole_bytes = path_of(noted[-1]).stat().st_size
    if by != "the engine":
        db.restart_engine()
        db.run("VACUUM t")
    late = noted[200:-10]
    wait_until(lambda: sum(path_of(url).stat().st_size for url in late) < 3 * whole_bytes)

    for last in (25, 127, 128, 230):
        table = StaticTable.from_metadata(noted[last])
        assert sorted(table.scan().to_arrow()["id"].to_pylist()) == list(range(last + 1))
        assert table.scan(snapshot_id=table.snapshot_by_name("twenty").snapshot_id).count() == 20
        db.run(f"CREATE FOREIGN TABLE f{last} () SERVER firn OPTIONS (path '{noted[last]}')")
        assert db.value(f"SELECT count(*) FROM f{last}") == last + 1
    assert [row[:4] for row in db.rows(SNAPSHOTS)][:COMMITS] == [row[:4] for row in snapshots]
    assert db.value("SELECT count(*) FROM firn.as_of(NULL::t, snapshot_id => %s)", snapshots[99][0]) == 100
    assert len(db.iceberg_rows("t", snapshot_id=snapshots[99][0])) == 100
    assert db.rows("SELECT * FROM firn.check_table('t')") == []


def test_an_old_transaction_and_a_copy_keep_the_history_of_a_thinned_version(db):
    noted = commit(db, range(COMMITS))
    db.run("SET firn.file_retention = 0")
    db.run("VACUUM t")  # It may delete all files that the history does not need.
    noted.append(location(db))
    snapshots = db.rows(SNAPSHOTS)
    db.close()
    db.as_admin(f"CREATE DATABASE {db.name}_copy TEMPLATE {db.name}")
    db.reconnect()
    reader = db.session()
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    commit(db, range(COMMITS, COMMITS + 10))
    db.run("VACUUM t")
    wait_until_thinned(*noted[-2:])
    db.restart_engine()

    copy = Database(db.cluster, f"{db.name}_copy", exists=True)
    for session in (reader, copy):
        assert session.rows(SNAPSHOTS) == snapshots
        for number in (0, 63, 200):
            at_id = "SELECT count(*) FROM firn.as_of(NULL::t, snapshot_id => %s)"
            assert session.value(at_id, snapshots[number][0]) == number + 1
            then = snapshots[number][3]
            expected = sum(row[3] <= then for row in snapshots)
            assert session.value("SELECT count(*) FROM firn.as_of(NULL::t, at_time => %s)", then) == expected
    copy.run("INSERT INTO t VALUES (-1)")
    assert len(copy.iceberg("t").snapshots()) == len(snapshots) + 1
    copy.run("SELECT firn.rollback_to('t', %s)", snapshots[9][0])
    assert copy.iceberg_rows("t") == [(number,) for number in range(10)]
    copy.drop()


def test_the_current_version_stays_whole_through_a_transaction_that_rolls_back(db):
    noted = commit(db, range(COMMITS))
    db.run("CREATE TABLE broken (id int) USING iceberg")
    db.run("BEGIN; SELECT firn.create_tag('t', 'a'); SELECT firn.create_tag('t', 'b'); ROLLBACK; DROP TABLE broken")
    wait_until_thinned(*noted[-4:-2])
    assert stored_snapshots(location(db)) == COMMITS


def test_the_drafts_of_tags_and_schema_changes_are_thinned_too(db):
    commit(db, range(60))
    drafts = []
    for statement in ("SELECT firn.create_tag('t', 'a')", "ALTER TABLE t ADD n int"):
        db.run(f"BEGIN; {statement}")
        drafts.append(location(db))
        db.run("COMMIT")
    wait_until_thinned(*drafts)
    assert db.value("SELECT count(*) FROM lake_iceberg.files(%s)", drafts[1]) == 60


def test_thinning_brings_back_no_deleted_file(db):
    commit(db, range(60))
    db.run("CREATE TABLE witness (id int) USING iceberg")
    folder = db.table_folder("t")
    db.run("DROP TABLE t; ALTER TABLE witness RENAME TO t")
    db.tidy()
    wait_until_thinned(*commit(db, range(60))[-6:-4])
    assert not folder.exists()


def test_other_engines_metadata_files_are_deleted_after_they_fall_off_the_log(db):
    table = db.iceberg("t")
    table.append(pa.table({"id": pa.array([0], pa.int32())}))
    theirs = path_of(location(db))
    commit(db, range(102))
    db.tidy()
    assert not theirs.exists()
    db.assert_no_stray_file("t")


def test_the_view_accounts_for_every_byte(db):
    def sizes(paths):
        return sum(path.stat().st_size for path in paths)

    def stored():
        return db.stored_files() | {hint}

    def storage():
        db.settled_folder("t")
        (row,) = db.rows("SELECT * FROM firn.storage WHERE table_name = 't'::regclass")
        assert path_of(row[1]) == db.table_folder("t") and sum(row[2:]) == sizes(stored())
        return dict(zip(("data", "metadata", "history", "waiting", "other"), row[2:], strict=True))

    hint = db.table_folder("t") / "metadata/version-hint.text"
    db.run("INSERT INTO t SELECT generate_series(1, 5000)")
    first = db.parquet_files()
    db.run("UPDATE t SET id = -id")
    data = sum(file.file_size_in_bytes for file in db.files("t"))
    storage()
    metadata = sizes(stored() - db.parquet_files())
    assert storage() == {"data": data, "metadata": metadata, "history": sizes(first), "waiting": 0, "other": 0}

    db.run("SET firn.max_snapshot_age = 0")
    db.run("VACUUM t")
    (db.table_folder("t") / "data/left-by-spark.parquet").write_bytes(b"x" * 77)
    expired = storage()
    assert (expired["data"], expired["history"], expired["other"]) == (data, 0, 77)
    db.tidy()
    assert expired["waiting"] > sizes(stored()) - expired["metadata"] - data and storage()["waiting"] == 0

    db.run(f"CREATE ROLE {db.name}; SET ROLE {db.name}")
    assert db.rows("TABLE firn.storage") == []
    folder = db.value("RESET ROLE; SELECT folder FROM firn.storage")
    db.run("DROP TABLE t")
    assert db.rows("TABLE firn.storage") == [(None, folder, 0, 0, 0, sizes(stored()), 0)]
    assert db.rows(f"SET ROLE {db.name}; TABLE firn.storage") == []
