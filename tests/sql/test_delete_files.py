"""How removed rows are recorded: position deletes, deletion vectors, copy-on-write and whole files."""

import json
import struct
import zlib

import pyarrow.parquet as pq
import pytest
from pyiceberg.avro.file import AvroFile
from pyiceberg.manifest import MANIFEST_ENTRY_SCHEMAS, MANIFEST_LIST_FILE_SCHEMAS

from harness import POSITION_DELETES, local_path

both_versions = pytest.mark.parametrize("version", [2, 3])


def create(db, version, options=""):
    db.run(f"CREATE TABLE t (a int, b int) USING iceberg WITH (format_version = {version} {options})")
    db.run("INSERT INTO t SELECT i, i % 2 FROM generate_series(1, 1000) i")


@both_versions
def test_copy_on_write_takes_over_above_the_threshold(db, version):
    create(db, version)
    original = db.paths("t")
    db.run("DELETE FROM t WHERE a <= 150")
    assert (db.paths("t"), db.row_counts("t", POSITION_DELETES)) == (original, [150])
    db.run("DELETE FROM t WHERE a > 950")
    assert (db.paths("t"), db.row_counts("t", POSITION_DELETES)) == (original, [200])
    assert db.rows("SELECT count(*), min(a), max(a) FROM t") == [(800, 151, 950)]
    db.assert_pyiceberg_agrees("t")
    db.run("DELETE FROM t WHERE a <= 200")
    assert (db.row_counts("t"), db.row_counts("t", POSITION_DELETES)) == ([750], [])
    db.assert_pyiceberg_agrees("t")


@pytest.mark.parametrize("setting", ["firn.copy_on_write_threshold", "pg_lake_table.copy_on_write_threshold"])
def test_the_threshold_can_be_set(db, setting):
    create(db, 2)
    db.run(f"BEGIN; SET LOCAL {setting} = 100; DELETE FROM t WHERE a > 10; RESET {setting}; COMMIT")
    assert (db.row_counts("t"), db.row_counts("t", POSITION_DELETES)) == ([1000], [990])
    db.run(f"SET {setting} = 0; DELETE FROM t WHERE a = 1")
    assert (db.row_counts("t"), db.row_counts("t", POSITION_DELETES)) == ([9], [])


@both_versions
def test_a_delete_file_has_its_data_files_spec_and_partition(db, version):
    create(db, version, ", partition_by = 'b'")
    db.run("ALTER TABLE t SET (partition_by = 'truncate(100, a)'); UPDATE t SET b = 9 WHERE a = 501")
    table = db.iceberg("t")
    manifests = table.current_snapshot().manifests(table.io)
    assert [manifest.partition_spec_id for manifest in manifests if manifest.content == 1] == [0]
    (deletes,) = db.files("t", POSITION_DELETES)
    assert deletes.partition[0] == 1
    assert {(file.partition[0], file.record_count) for file in db.files("t")} == {(0, 500), (1, 500), (500, 1)}
    assert db.iceberg_rows("t", row_filter="a = 501") == db.rows("SELECT * FROM t WHERE a = 501") == [(501, 9)]


def test_a_position_delete_file_is_sorted_and_names_its_data_file(db):
    create(db, 2)
    db.run("DELETE FROM t WHERE a = 900; DELETE FROM t WHERE a = 5")
    rows = pq.read_table(local_path(db.files("t", POSITION_DELETES)[0]))
    assert rows.to_pydict() == {"file_path": list(db.paths("t")) * 2, "pos": [4, 899]}
    assert [field.metadata[b"PARQUET:field_id"] for field in rows.schema] == [b"2147483546", b"2147483545"]


@both_versions
def test_files_in_which_every_row_matches_are_removed_unread(db, version):
    db.run(
        f"CREATE TABLE t (at timestamptz) USING iceberg WITH (partition_by = 'year(at)', format_version = {version})"
    )
    db.run("INSERT INTO t SELECT now() - i * interval '1 day' - interval '1 hour' FROM generate_series(0, 2499) i")
    db.run("DELETE FROM t WHERE extract(day FROM at) = 1; CREATE TABLE h AS TABLE t")
    cutoff = db.value("SELECT extract(year FROM now() - interval '3 years')::int - 1970")
    for file in db.files("t"):
        if file.partition[0] != cutoff:
            local_path(file).rename(f"{local_path(file)}.away")

    delete = "DELETE FROM {} WHERE at < now() - interval '3 years'"
    db.run("BEGIN")
    assert db.files_scanned(delete.format("t")) <= 1
    assert db.run(delete.format("t")) == db.run(delete.format("h")) > 1300
    db.run("COMMIT")
    for path in db.stored_files():
        path.rename(str(path).removesuffix(".away"))
    assert db.rows("TABLE t ORDER BY 1") == db.rows("TABLE h ORDER BY 1")
    assert min(file.partition[0] for file in db.files("t") + db.files("t", POSITION_DELETES)) >= cutoff
    db.assert_pyiceberg_agrees("t")


def test_a_null_or_nan_keeps_its_file(db):
    db.run("CREATE TABLE t (x int, f float8) USING iceberg; INSERT INTO t VALUES (5, 1), (NULL, 'NaN')")
    assert db.value("SELECT count(*) FROM t WHERE f > 5") == 1
    for condition in ("x = 5", "f <= 1"):
        db.run("BEGIN")
        assert db.run(f"DELETE FROM t WHERE {condition}") == 1
        assert db.column("SELECT x FROM t") == [None]
        db.run("ROLLBACK")
    db.run("DELETE FROM t WHERE random() < 2")
    assert db.files("t") == db.files("t", POSITION_DELETES) == []


def read_avro(table, path, schema):
    """pyiceberg's own classes leave version 3's fields out, so these are read by position."""
    with AvroFile(table.io.new_input(path), schema) as reader:
        return list(reader)


def fields_of(record, struct_type):
    return {field.name: record[position] for position, field in enumerate(struct_type.fields)}


def live_files(db):
    """Manifest entries as dictionaries, with what the specification has them inherit."""
    table = db.iceberg("t")
    entry_schema, list_schema = MANIFEST_ENTRY_SCHEMAS[3], MANIFEST_LIST_FILE_SCHEMAS[3]
    for record in read_avro(table, table.current_snapshot().manifest_list, list_schema):
        manifest = fields_of(record, list_schema)
        next_row_id = manifest["first_row_id"]
        for raw in read_avro(table, manifest["manifest_path"], entry_schema):
            entry = fields_of(raw, entry_schema)
            file = fields_of(entry["data_file"], entry_schema.find_field("data_file").field_type)
            if entry["status"] == 2:
                continue
            if file["content"] == 0 and file["first_row_id"] is None:
                file["first_row_id"], next_row_id = next_row_id, next_row_id + file["record_count"]
            yield {**file, "sequence": entry["sequence_number"] or manifest["sequence_number"]}


def lineage(db):
    """a: (_row_id, _last_updated_sequence_number), newest version of each row."""
    result = {}
    for file in sorted((file for file in live_files(db) if file["content"] == 0), key=lambda file: file["sequence"]):
        for position, row in enumerate(pq.read_table(file["file_path"].removeprefix("file://")).to_pylist()):
            row_id = row.get("_row_id")
            result[row["a"]] = (
                file["first_row_id"] + position if row_id is None else row_id,
                row.get("_last_updated_sequence_number") or file["sequence"],
            )
    return result


def test_version_3_keeps_row_lineage(db):
    create(db, 3)
    db.run("INSERT INTO t VALUES (1001, 0)")
    expected = {a: (a - 1, 1) for a in range(1, 1001)} | {1001: (1000, 2)}
    assert lineage(db) == expected
    db.run("UPDATE t SET b = 7 WHERE a = 10")
    expected[10] = (9, 3)
    assert lineage(db) == expected
    db.run("BEGIN; UPDATE t SET b = 8 WHERE a > 600; UPDATE t SET b = 9 WHERE a > 900; COMMIT")  # Copy-on-write.
    expected |= {a: (a - 1, 4) for a in range(601, 1002)}
    assert lineage(db) == expected

    next_row_id = db.iceberg("t").metadata.next_row_id
    db.run("INSERT INTO t VALUES (2000, 0)")
    assert lineage(db)[2000] == (next_row_id, 5) and db.iceberg("t").metadata.next_row_id == next_row_id + 1


def test_a_deletion_vector_replaces_the_position_deletes_of_version_2(db):
    create(db, 2)
    db.run("DELETE FROM t WHERE a = 1")
    db.run("ALTER TABLE t SET (format_version = 3)")
    assert db.value("SELECT count(*) FROM t") == 999
    db.run("DELETE FROM t WHERE a = 3")
    db.assert_pyiceberg_agrees("t")
    assert len({row_id for row_id, _ in lineage(db).values()}) == 1000

    (vector,) = [file for file in live_files(db) if file["content"] == 1]
    assert (vector["file_format"], vector["record_count"]) == ("PUFFIN", 2)
    assert {vector["referenced_data_file"]} == db.paths("t")
    puffin = local_path(db.files("t", POSITION_DELETES)[0]).read_bytes()
    blob = puffin[vector["content_offset"] :][: vector["content_size_in_bytes"]]
    assert blob[:8] == struct.pack(">I", len(blob) - 8) + b"\xd1\xd3\x39\x64"
    assert blob[-4:] == struct.pack(">I", zlib.crc32(blob[4:-4]))
    (described,) = json.loads(puffin[-12 - struct.unpack("<I", puffin[-12:-8])[0] : -12])["blobs"]
    assert (described["offset"], described["length"]) == (vector["content_offset"], len(blob))
    assert described["properties"] == {"referenced-data-file": vector["referenced_data_file"], "cardinality": "2"}
