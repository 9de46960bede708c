"""Tables that other engines wrote."""

import bz2
import io
import json
import lzma
import shutil
import struct
import subprocess
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.avro.decoder import StreamingBinaryDecoder
from pyiceberg.avro.encoder import BinaryEncoder
from pyiceberg.avro.file import META_SCHEMA
from pyiceberg.avro.resolver import construct_reader, construct_writer
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.typedef import Record
from pyiceberg.types import IntegerType, LongType, StringType

from firn_tools.cluster import ROOT
from harness import fails

FIXTURES = ROOT.parent / "shared/fixtures/tables"
needs_fixtures = pytest.mark.skipif(not FIXTURES.is_dir(), reason="../shared/fixtures/tables is absent")
NAMES = sorted(path.parent.name for path in FIXTURES.glob("*/expected.json"))


def attach(db, path, columns="", table="t"):
    db.run(f"CREATE FOREIGN TABLE {table} ({columns}) SERVER firn OPTIONS (path %s)", str(path))


def attach_fixture(db, name, path=None):
    expected = json.loads((FIXTURES / name / "expected.json").read_text())
    path = path or FIXTURES / name / expected["metadata"]
    db.run(
        "CREATE FOREIGN TABLE t () SERVER pg_lake OPTIONS (path %s, moved_from %s)",
        str(path),
        expected["recorded_location"],
    )
    return expected


def column_types(db, table="t"):
    return db.rows(
        """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
           WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum""",
        table,
    )


def comparable(value, kind):
    """One form for a value of an Iceberg type, whether expected.json or PostgreSQL's to_jsonb spelt it."""
    if value is None:
        return None
    if isinstance(kind, dict):
        if kind["type"] == "struct":
            return [comparable(value[field["name"]], field["type"]) for field in kind["fields"]]
        if kind["type"] == "list":
            return [comparable(element, kind["element"]) for element in value]
        pairs = value.items() if isinstance(value, dict) else value
        return sorted((str(key), comparable(item, kind["value"])) for key, item in pairs)
    if kind.startswith("decimal"):
        return Decimal(value).normalize()
    if kind in ("float", "double"):
        return struct.pack("f" if kind == "float" else "d", float(value))
    if kind.startswith("time"):
        return datetime.fromisoformat(f"2000-01-01T{value}" if kind == "time" else value).isoformat()
    return value.removeprefix("\\x") if kind == "binary" or kind.startswith("fixed") else value


@needs_fixtures
@pytest.mark.parametrize("name", NAMES)
def test_a_fixture_gives_its_expected_values(db, name):
    expected = attach_fixture(db, name)
    assert [column for column, _ in column_types(db)] == expected["columns"]
    assert db.value("SELECT count(*) FROM t") == len(db.rows("SELECT t::text FROM t")) == expected["row_count"]
    for function, key in (("count", "non_null"), ("sum", "sums")):
        assert {column: db.value(f'SELECT {function}("{column}") FROM t') for column in expected[key]} == expected[key]
    if "rows" not in expected:
        return
    metadata = json.loads((FIXTURES / name / expected["metadata"]).read_text())
    schemas = {schema["schema-id"]: schema for schema in metadata.get("schemas", [])}
    schema = schemas.get(metadata.get("current-schema-id")) or metadata["schema"]
    ours = [json.loads(row, parse_float=Decimal) for row in db.column("SELECT to_jsonb(whole.*)::text FROM t whole")]
    theirs = [dict(zip(expected["columns"], row, strict=True)) for row in expected["rows"]]
    assert sorted(repr(comparable(row, schema)) for row in ours) == sorted(
        repr(comparable(row, schema)) for row in theirs
    )


@needs_fixtures
@pytest.mark.parametrize("name", NAMES)
def test_pruning_a_fixture_loses_no_row(db, name):
    attach_fixture(db, name)
    db.run("CREATE TABLE twin AS TABLE t")
    for column, kind in column_types(db):
        for value in db.column(f'SELECT DISTINCT "{column}"::text FROM twin ORDER BY 1 LIMIT 3'):
            for sign in ("=", "<", ">="):
                count = f'SELECT count(*) FROM {{}} WHERE "{column}" {sign} %s::{kind}'
                assert db.value(count.format("t"), value) == db.value(count.format("twin"), value), (count, value)


@needs_fixtures
def test_a_folder_with_a_version_hint_is_pushed_down_and_pruned(db):
    expected = attach_fixture(db, "spark_v1_nested", FIXTURES / "spark_v1_nested")
    assert db.value("SELECT count(*) FROM t") == expected["row_count"]
    query = "SELECT action, count(*) FROM t WHERE action = 'view' GROUP BY 1 ORDER BY 1"
    assert db.plan(query).startswith("Custom Scan (Query Pushdown)")
    assert 0 < db.files_scanned(query) < db.files_scanned("TABLE t")
    assert dict(column_types(db))["favorites"] == "jsonb"

    copy = subprocess.check_output(["pg_dump", db.connection.dsn])
    before = db.rows("SELECT t::text FROM t")
    db.run("DROP FOREIGN TABLE t")
    assert db.value("SELECT count(*) FROM pg_type WHERE typnamespace = 'public'::regnamespace") == 0
    subprocess.run(["psql", "-Xq", "-v", "ON_ERROR_STOP=1", db.connection.dsn], input=copy, check=True)
    assert db.rows("SELECT t::text FROM t") == before


@pytest.fixture
def make_table(tmp_path):
    """Has pyiceberg write a table from Arrow columns."""
    catalog = SqlCatalog("c", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("n")

    def make(properties=None, name="t", **columns):
        rows = pa.table(columns)
        table = catalog.create_table(f"n.{name}", rows.schema, properties=properties or {})
        table.append(rows)
        return table

    yield make
    catalog.engine.dispose()


def local(url):
    return Path(url.removeprefix("file://"))


def test_a_new_path_keeps_views_and_grants_and_columns_follow_by_id(db, make_table):
    table = make_table(a=[1], b=["x"], n=pa.array([5], pa.int32()), gone=[7], used=[8], s=[{"p": 1}])
    attach(db, table.metadata_location)
    db.run("CREATE VIEW v AS SELECT a, used FROM t; GRANT SELECT ON t TO pg_monitor")
    with table.update_schema() as update:
        update.rename_column("a", "c").update_column("n", LongType()).add_column(("s", "q"), StringType())
        update.delete_column("gone").delete_column("used")
    table.update_schema().rename_column("b", "a").add_column("used", IntegerType()).commit()
    assert db.rows("TABLE v") == [(1, 8)]

    db.run("ALTER FOREIGN TABLE t OPTIONS (SET path %s)", table.metadata_location)
    assert db.rows("TABLE v") == [(1, None)]
    assert [name for name, _ in column_types(db)] == ["c", "a", "n", "dropped_5", "s", "used"]
    db.run("SET ROLE pg_monitor")
    assert db.rows("SELECT c, a, pg_typeof(n)::text, (s).p, (s).q, used FROM t") == [(1, "x", "bigint", 1, None, None)]


def set_path(db, path, table="t"):
    db.run(f"ALTER FOREIGN TABLE {table} OPTIONS (SET path %s)", str(path))
    return [name for name, _ in column_types(db, table)]


def test_only_fields_that_are_new_become_columns(db, make_table):
    table = make_table(id=[1], hidden=[2], b=[3])
    first = table.metadata_location
    attach(db, first, "id bigint, b bigint NOT NULL")
    db.run("CREATE TABLE parent (id bigint) PARTITION BY LIST (id)")
    db.run("CREATE FOREIGN TABLE part PARTITION OF parent FOR VALUES IN (1) SERVER firn OPTIONS (path %s)", first)
    table.update_schema().delete_column("b").add_column("c", LongType()).rename_column("id", "key").commit()
    assert set_path(db, table.metadata_location) == set_path(db, table.metadata_location) == ["key", "c"]
    assert set_path(db, first) == ["id", "b"]
    assert set_path(db, table.metadata_location, "part") == ["id"] and db.rows("TABLE parent") == [(1,)]

    db.run("ALTER FOREIGN TABLE t ALTER b SET NOT NULL; CREATE VIEW v AS SELECT b FROM t")
    set_path(db, table.metadata_location)
    assert db.value("SELECT count(*) FROM v WHERE b IS NULL") == 1


def test_another_table_is_matched_by_name(db, make_table):
    attach(db, make_table(id=[1], b=[2]).metadata_location)
    assert set_path(db, make_table(name="other", b=[30], a=[20], id=[10]).metadata_location) == ["id", "b", "a"]
    assert db.rows("TABLE t") == [(10, 30, 20)]


def test_names_that_postgres_cannot_take_get_their_field_id(db, make_table):
    attach(db, make_table(**{"xmin": [1], "x" * 70: [2], "x" * 71: [3]}).metadata_location)
    assert [name for name, _ in column_types(db)] == ["xmin_1", "x" * 63, "x" * 61 + "_3"]
    assert db.rows("TABLE t") == [(1, 2, 3)]


def test_a_transaction_keeps_the_version_that_the_hint_named(db, make_table):
    table = make_table(a=[1])
    hint = local(table.metadata_location).with_name("version-hint.text")
    hint.write_text(local(table.metadata_location).name + "\r\n")
    attach(db, table.location())
    db.run("BEGIN; TABLE t")
    table.append(pa.table({"a": [2]}))
    hint.write_text(local(table.metadata_location).name)
    assert db.value("SAVEPOINT s; ROLLBACK TO s; SELECT count(*) FROM t") == 1
    assert db.value("COMMIT; SELECT count(*) FROM t") == 2


def test_versions_after_a_stale_hint_are_found_as_hadoops_catalog_finds_them(db, make_table):
    table = make_table(a=[1])
    folder = local(table.metadata_location).parent
    for number in (1, 2, 3):
        shutil.copy(local(table.metadata_location), folder / f"v{number}.metadata.json")
        table.append(pa.table({"a": [number + 1]}))
    (folder / "version-hint.text").write_text("1")
    attach(db, table.location())
    assert db.column("SELECT a FROM t ORDER BY 1") == [1, 2, 3]


def test_a_type_that_we_lack_does_not_matter_once_its_column_is_dropped(db, make_table):
    path = local(make_table(a=[1]).metadata_location)
    metadata = json.loads(path.read_text())
    fields = [*metadata["schemas"][0]["fields"], {"id": 2, "name": "v", "type": "variant", "required": False}]
    metadata["schemas"].append({"type": "struct", "schema-id": 7, "fields": fields})
    metadata["last-column-id"] = 2
    path.with_name("dropped.metadata.json").write_text(json.dumps(metadata))
    path.with_name("present.metadata.json").write_text(json.dumps({**metadata, "current-schema-id": 7}))
    attach(db, path.with_name("dropped.metadata.json"))
    assert db.rows("TABLE t") == [(1,)]
    fails(db, "ALTER TABLE t OPTIONS (SET path %s)", "0A000", str(path.with_name("present.metadata.json")))


def test_writes_fail_and_drop_deletes_no_file(db, make_table, tmp_path):
    attach(db, make_table(a=[1]).metadata_location)
    files = set(tmp_path.rglob("*"))
    for statement in ("INSERT INTO t VALUES (2)", "UPDATE t SET a = 2", "DELETE FROM t", "TRUNCATE t"):
        assert "foreign table" in fails(db, statement, "0A000").message_primary
    db.run("CREATE TABLE own USING iceberg AS TABLE t; UPDATE own SET a = t.a + 1 FROM t; ANALYZE")
    assert db.rows("SELECT * FROM own, t FOR UPDATE") == [(2, 1)]
    db.run("DROP FOREIGN TABLE t")
    assert set(tmp_path.rglob("*")) == files


def test_our_own_table_with_every_kind_of_delete_reads_the_same_after_a_move(db, tmp_path):
    db.run("CREATE TABLE own USING iceberg AS SELECT i AS a, ARRAY[i] AS l FROM generate_series(1, 100) i")
    db.run("DELETE FROM own WHERE a = 1")
    db.run("ALTER TABLE own SET (format_version = 3); INSERT INTO own TABLE own")
    db.run("CREATE TABLE f AS SELECT *, 'D' op FROM own")
    db.run("DELETE FROM own WHERE ctid = (SELECT max(ctid) FROM own); DELETE FROM f WHERE a <> 50")
    db.run("SELECT firn.apply_changes('own', 'f', '{a}', 'op')")
    expected, folder = db.rows("TABLE own ORDER BY 1"), db.settled_folder("own")
    metadata = local(db.value("SELECT metadata_location FROM iceberg_tables")).relative_to(folder)
    shutil.move(folder, tmp_path / "moved")
    attach(db, tmp_path / "moved" / metadata)
    fails(db, "TABLE t", "58P01")
    db.run("ALTER FOREIGN TABLE t OPTIONS (ADD moved_from %s)", f"file://{folder}/")
    assert db.rows("TABLE t ORDER BY 1") == expected and len(expected) == 195


def test_nesting_that_arrays_cannot_hold_is_jsonb(db, make_table):
    entry = pa.struct([("on", pa.bool_()), ("at", pa.timestamp("us", "UTC")), ("f", pa.float64())])
    table = make_table(
        lists=[[[1, None], [], None], None],
        m=pa.array(
            [[(1, {"on": True, "at": datetime(2020, 1, 2, tzinfo=UTC), "f": float("nan")})], []],
            pa.map_(pa.int32(), entry),
        ),
        maps=pa.array([[[("k", date(2020, 1, 2))]], []], pa.list_(pa.map_(pa.string(), pa.date32()))),
    )
    attach(db, table.metadata_location)
    assert column_types(db) == [("lists", "jsonb"), ("m", "jsonb"), ("maps", "jsonb[]")]
    assert db.rows("TABLE t") == [
        ([[1, None], [], None], {"1": {"on": True, "at": "2020-01-02 00:00:00+00", "f": "NaN"}}, [{"k": "2020-01-02"}]),
        (None, {}, []),
    ]


def add_equality_deletes(table, keys, rows, monkeypatch):
    """pyiceberg has no call for it, but appends any file to any kind of manifest."""
    path = local(table.location()) / "data/deletes.parquet"
    pq.write_table(pa.Table.from_pylist(rows, schema_to_pyarrow(table.schema().select(*keys))), path)
    file = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES,
        file_path=f"file://{path}",
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=path.stat().st_size,
        equality_ids=[table.schema().find_field(key).field_id for key in keys],
    )
    file.spec_id = 0
    monkeypatch.setattr(ManifestWriterV2, "content", lambda _: ManifestContent.DELETES)
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(file)


@pytest.mark.parametrize(
    ("keys", "deleted", "left"),
    [
        (["s.a"], [{"s": {"a": 10}}], [3, 4, 5]),
        (["s.a"], [{"s": {"a": None}}], [1, 2, 3]),  # A NULL struct has NULL members.
        (["s.inner.b", "s.a"], [{"s": {"a": 10, "inner": {"b": "y"}}}, {"s": None}], [1, 3, 5]),
        (
            ["s.inner.b", "n"],
            [{"n": 3, "s": {"inner": {"b": "y"}}}, {"n": 1, "s": {"inner": {"b": "y"}}}],
            [1, 2, 4, 5],
        ),
    ],
)
def test_equality_deletes_by_a_structs_members(db, make_table, monkeypatch, keys, deleted, left):
    members = [(10, "x"), (10, "y"), (30, "y"), None, (None, "z")]
    structs = [pair and {"other": 0.5, "a": pair[0], "inner": {"b": pair[1]}} for pair in members]
    table = make_table(n=[1, 2, 3, 4, 5], s=structs)
    add_equality_deletes(table, keys, deleted, monkeypatch)
    attach(db, table.metadata_location)
    assert db.column("SELECT n FROM t ORDER BY n") == left


def test_a_date_that_became_a_timestamp_is_filtered_as_one(db, make_table):
    days = [date(2020, 1, 1), date(2020, 1, 2), date(1960, 5, 5), None]
    metadata = local(make_table(d=days).metadata_location)
    document = json.loads(metadata.read_text().replace('"date"', '"timestamp"'))
    metadata.write_text(json.dumps({**document, "format-version": 3, "next-row-id": 0}))
    attach(db, metadata)
    db.run("CREATE TABLE twin AS SELECT unnest(%s)::timestamp AS d", days)
    for operator in ("=", "<>", "<", "<=", ">", ">="):
        for moment in ("2020-01-01", "2020-01-01 12:00", "1960-05-05 12:00", "2000-01-01"):
            query = f"SELECT count(*), min(d), max(d) FROM {{}} WHERE d {operator} '{moment}'"
            assert db.rows(query.format("t")) == db.rows(query.format("twin")), query


def snappy_block(data):
    return pa.compress(data, "snappy", asbytes=True) + struct.pack(">I", zlib.crc32(data))


CODECS = {
    "null": bytes,
    "snappy": snappy_block,
    "zstandard": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}


@pytest.mark.parametrize("codec", CODECS)
def test_every_avro_codec(db, make_table, codec):
    table = make_table(a=[1, 2])
    for path in local(table.metadata_location).parent.glob("*.avro"):
        decoder, out = StreamingBinaryDecoder(path.read_bytes()), io.BytesIO()
        header, encoder = construct_reader(META_SCHEMA).read(decoder), BinaryEncoder(out)
        count, block = decoder.read_int(), zlib.decompress(decoder.read_bytes(), -15)
        header[1]["avro.codec"] = codec
        construct_writer(META_SCHEMA).write(encoder, header)
        encoder.write_int(count)
        encoder.write_bytes(CODECS[codec](block))
        path.write_bytes(out.getvalue() + header[2])
    attach(db, table.metadata_location)
    assert db.rows("TABLE t") == [(1,), (2,)]


def test_what_cannot_be_read_is_an_error_that_names_it(db, make_table):
    table = make_table({"write.avro.compression-codec": "null"}, a=[1], s=["zero\0byte"])
    metadata = local(table.metadata_location)
    (manifest,) = metadata.parent.glob("*-m0.avro")
    attach(db, metadata)
    fails(db, "TABLE t", "22021")

    moved = shutil.copytree(metadata.parents[1], metadata.parents[2] / "orc") / "metadata"
    (moved / manifest.name).write_bytes(manifest.read_bytes().replace(b"PARQUET", b"ORCFILE"))
    db.run("ALTER FOREIGN TABLE t OPTIONS (SET path %s, moved_from %s)", str(moved / metadata.name), table.location())
    assert "ORC" in fails(db, "SELECT count(*) FROM t", "0A000").message_primary

    (moved / metadata.name).write_text(metadata.read_text().replace('"string"', '"variant"'))
    assert "variant" in fails(db, "SELECT count(*) FROM t", "0A000").message_primary
    (moved / metadata.name).write_text("{}")
    assert metadata.name in fails(db, "TABLE t", "XX001").message_primary


def test_given_columns_must_fit(db, make_table, tmp_path):
    path = make_table(a=pa.array([70_000], pa.int32()), b=["x"]).metadata_location
    attach(db, path, "a bigint")
    assert db.rows("SELECT * FROM t WHERE a > 5") == [(70_000,)]
    create = "CREATE FOREIGN TABLE u ({}) SERVER firn OPTIONS ({})"
    for columns, options, code in [
        ("a smallint", f"path '{path}'", "42804"),
        ("b int", f"path '{path}'", "42804"),
        ("a int, again int OPTIONS (field_id '1')", f"path '{path}'", "42701"),
        ("c int", f"path '{path}'", "42703"),
        ("", "moved_from '/x'", "22023"),
        ("", f"path '{path}', format 'orc'", "22023"),
        ("", f"path '{tmp_path}'", "58P01"),
        ("", f"path '{tmp_path}/none.metadata.json'", "58P01"),
    ]:
        assert fails(db, create.format(columns, options), code).message_hint
    assert db.value("SELECT to_regclass('u')") is None
    fails(db, "ALTER FOREIGN TABLE t ADD c int", "42703")


def test_naming_a_path_needs_a_privilege(db, make_table):
    role, path = f"{db.name}_user", make_table(a=[1]).metadata_location
    create = "CREATE FOREIGN TABLE t () SERVER firn OPTIONS (path %s)"
    db.run(f"CREATE ROLE {role}; GRANT CREATE ON SCHEMA public TO {role}; SET ROLE {role}")
    assert "firn_read" in fails(db, create, "42501", "s3://bucket/t").message_detail
    assert (
        "firn_write"
        in fails(db, "CREATE TABLE u (a int) USING iceberg WITH (location = 's3://b')", "42501").message_detail
    )
    db.run(f"RESET ROLE; GRANT firn_read TO {role}; SET ROLE {role}")
    assert "pg_read_server_files" in fails(db, create, "42501", path).message_detail
    db.run(f"RESET ROLE; GRANT pg_read_server_files TO {role}; SET ROLE {role}")
    db.run(create, path)
    db.run(f"RESET ROLE; REVOKE pg_read_server_files FROM {role}; SET ROLE {role}")
    assert db.rows("TABLE t") == [(1,)]
    fails(db, "ALTER FOREIGN TABLE t OPTIONS (ADD moved_from '/')", "42501")
