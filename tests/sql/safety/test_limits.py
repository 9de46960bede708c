"""The limits of docs/limits.md, but for those on memory, which test_memory.py has."""

import gzip
import json
import zlib
from pathlib import Path

import pytest

from firn_tools.cluster import process_memory
from harness import Twins, fails


def avro_number(value):
    value, out = value * 2, b""
    while value >= 0x80:
        value, out = value >> 7, out + bytes([value & 0x7F | 0x80])
    return out + bytes([value])


def avro_file(schema, body):
    def sized(content):
        return avro_number(len(content)) + content

    header = b"".join(map(sized, [b"avro.schema", json.dumps(schema).encode(), b"avro.codec", b"deflate"]))
    return b"Obj\1\4" + header + b"\0" + b"s" * 16 + b"\2" + sized(zlib.compress(body, 1, wbits=-15)) + b"s" * 16


def nested_type(depth):
    kind = "int"
    for level in range(depth):
        kind = {"type": "list", "element-id": level + 2, "element": kind, "element-required": False}
    return kind


def with_fields(document, kinds):
    fields = [{"id": 100 + i, "name": f"c{i}", "type": kind, "required": False} for i, kind in enumerate(kinds)]
    return json.dumps({**document, "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}]}).encode()


NULLS = {"type": "array", "items": {"type": "array", "items": "null"}}
OVERSIZED = {
    "deep JSON": ("json", lambda _: b"[" * 1_000_000),
    "wide JSON": ("json", lambda _: b"[" + b"0," * 6_000_000 + b"0]"),
    "gzip bomb": ("json", lambda _: gzip.compress(b" " * (257 << 20), 1)),
    "deep type": ("json", lambda document: with_fields(document, [nested_type(40)])),
    "deflate bomb": ("avro", lambda _: avro_file("long", bytes(257 << 20))),
    "values that take no bytes": ("avro", lambda _: avro_file(NULLS, avro_number(50_000) + b"\xd0\x0f\0" * 50_001)),
    "huge file": ("avro", None),
}


@pytest.mark.parametrize("case", OVERSIZED)
def test_metadata_past_a_limit_is_refused(db, case):
    db.run("CREATE TABLE t USING iceberg AS SELECT 1 AS a")
    table, (kind, make) = db.iceberg("t"), OVERSIZED[case]
    metadata = Path(table.metadata_location.removeprefix("file://"))
    path = metadata if kind == "json" else Path(table.current_snapshot().manifest_list.removeprefix("file://"))
    content = make(json.loads(metadata.read_text())) if make else b""
    with path.open("wb") as file:
        file.write(content)
        file.truncate(len(content) or 1 << 34)
    db.restart_engine()
    db.run("SET statement_timeout = '20s'")
    fails(db, "TABLE t", "54000")
    fails(db, f"CREATE FOREIGN TABLE f () SERVER firn OPTIONS (path '{metadata}'); TABLE f", "54000")
    assert process_memory(db.value("SELECT pid FROM firn.engine"), "VmHWM") < 1 << 30


def test_a_table_may_be_as_wide_as_a_heap_table(db):
    twins = Twins(db)
    twins.create("t", ", ".join(f"c{i} int2" for i in range(1600)))
    twins.run(f"INSERT INTO t SELECT {', '.join(f'i + {n}' for n in range(1600))} FROM generate_series(1, 10) i")
    twins.run("UPDATE t SET c1599 = 0 WHERE c0 = 3", "TABLE t")
    twins.fail("ALTER TABLE t ADD more int", "54011")

    metadata = Path(db.iceberg("ice.t").metadata_location.removeprefix("file://"))
    wider = metadata.with_name("wider.metadata.json")
    wider.write_bytes(with_fields(json.loads(metadata.read_text()), ["int"] * 100_000))
    db.run("SET statement_timeout = '20s'")
    fails(db, f"CREATE FOREIGN TABLE f () SERVER firn OPTIONS (path '{wider}')", "54011")


def test_the_largest_value_can_be_read_and_a_larger_one_is_refused(db):
    db.run("CREATE TABLE t (s text) USING iceberg; INSERT INTO t SELECT repeat('x', 256 << 20)")
    assert '"s"' in fails(db, "INSERT INTO t SELECT repeat('x', (256 << 20) + 1)", "54000").message_primary
    assert db.value("SELECT s = repeat('x', 256 << 20) FROM (SELECT * FROM t OFFSET 0) t") is True


@pytest.mark.parametrize("depth", [90, 900, 100_000])
def test_a_deep_expression_does_what_it_does_on_heap(twins, depth):
    twins.run("CREATE TABLE t AS SELECT 1 AS a")
    calls = [call * depth + "a" + ")" * depth for call in ("abs(", "gcd(0, ")]
    branches = "cardinality(coalesce(ARRAY[" * (depth // 4) + "a" + "], ARRAY[a]))" * (depth // 4)
    for expression in ("a" + " + 1" * depth, *calls, branches, "a IN (" + "a + 1, " * depth + "1)"):
        if depth < 1000 or "IN" not in expression:
            outcome = twins.compare(f"SELECT count(*) FROM t WHERE ({expression}) IS NOT NULL")
            assert outcome.get("rows") == [("1",)] or depth > 1000
