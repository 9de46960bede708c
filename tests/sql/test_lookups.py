"""A lookup reads only the pages that it needs, and finds what a scan finds."""

import random
import re
import uuid
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

from harness import fails, in_any_order
from type_samples import OWN_TYPES, TYPES

ROWS = 200_000
# Each makes a value from the integer `i`. Many repeat, and they are in no order unless `i` is.
GENERATED = {
    "bool": "i % 2 = 0",
    "int2": "i % 30000",
    "int4": "i",
    "int8": "i * 1e12",
    "oid": "abs(i)",
    "float8": "i / 8.0",
    "date": "date '1970-01-01' + i",
    "time": "time '00:00' + i * interval '1 ms'",
    "timestamp": "timestamp '1970-01-01' + i * interval '1 hour'",
    "timestamptz": "timestamptz '1970-01-01Z' + i * interval '1 hour'",
    "uuid": "md5(i::text)",
    "bytea": "int4send(i)",
    "numeric(9,2)": "i / 100.0",
    "numeric(18,3)": "i * 1e6 / 8",
    "numeric(22,1)": "i * 1e15",
    "numeric(38,0)": "i * 1e30",
    "numeric": "trim_scale(i / 16.0)",
    "text": "repeat('é', abs(i) % 20) || i",
    'text COLLATE "C"': "repeat('é', abs(i) % 20) || i",
    "varchar(9)": "i",
    "char(9)": "i",
    "mood": "(enum_range(NULL::mood))[abs(i) % 3 + 1]",
    "price": "abs(i)",
}


def pages_read(db, query):
    plan = db.plan(query, "ANALYZE")
    assert "Lookup:" in plan and "Engine: DuckDB" not in plan, plan
    return sum(map(int, re.findall(r"Pages Read: (\d+)", plan)))


def literal(session, value, type_name):
    return session.cursor.mogrify(f"%s::{type_name}", [value]).decode()


def assert_finds_what_a_scan_finds(twins, query):
    """Returns whether it was a lookup."""
    found = twins.run(query)
    twins.ice.run("SET enable_indexscan = off")
    assert twins.run(query) == found
    twins.ice.run("RESET enable_indexscan")
    return "Lookup:" in twins.ice.plan(query)


@pytest.fixture
def large(db):
    db.run(
        f"""CREATE TABLE t (id bigint PRIMARY KEY, token uuid UNIQUE, note text) USING iceberg;
            INSERT INTO t SELECT i, md5(i::text)::uuid, 'Note ' || i FROM generate_series(1, {ROWS}) i;
            CREATE TABLE wanted AS SELECT i * 40000 AS id FROM generate_series(1, 3) i; ANALYZE t, wanted"""
    )
    return db


def test_lookups_read_few_pages(large):
    """The table has 100 pages in each column. A key's page is counted again when its row is read."""
    assert pages_read(large, "SELECT * FROM t WHERE id = 150000") == 4
    assert pages_read(large, "SELECT sum(length(note)) FROM t WHERE id BETWEEN 150000 AND 150100") <= 8
    assert pages_read(large, "SELECT * FROM t WHERE id IN (5, 70000, 150000)") == 12
    assert pages_read(large, "SELECT * FROM t WHERE token = md5('150000')::uuid") <= 18
    assert pages_read(large, "SELECT * FROM t WHERE token = md5('none')::uuid") == 0
    assert pages_read(large, "SELECT * FROM wanted JOIN t USING (id)") == 12
    assert pages_read(large, "SELECT * FROM wanted w, LATERAL (SELECT * FROM t WHERE id = w.id + 1 LIMIT 1) l") == 12
    assert pages_read(large, "SELECT (SELECT note FROM t WHERE id = w.id) FROM wanted w") == 9
    large.run("PREPARE by_id AS SELECT * FROM t WHERE id = $1; SET plan_cache_mode = force_generic_plan")
    assert pages_read(large, "EXECUTE by_id(7)") == 4


def test_the_planner_scans_when_lookups_would_be_slower(large):
    large.run(f"CREATE TABLE many AS SELECT generate_series(1, {ROWS}, 10) AS id; ANALYZE many")
    for query in [
        "SELECT count(note) FROM t WHERE id > 1000",
        "SELECT count(note) FROM many JOIN t USING (id)",
        "SELECT sum((SELECT length(note) FROM t WHERE t.id = o.id + 1)) FROM t o",
    ]:
        plan = large.plan(query)
        assert "Query Pushdown" in plan and "Lookup" not in plan, plan


def test_a_computed_key_is_found_by_its_hash(large):
    large.run("INSERT INTO t VALUES (0, NULL, 'x'); DELETE FROM t WHERE id < 2")
    large.flush("t")
    large.run("CREATE UNIQUE INDEX ON t (lower(note))")
    assert pages_read(large, "SELECT * FROM t WHERE lower(note) = 'note 77'") == 3
    large.restart_engine()
    fails(large, "INSERT INTO t VALUES (-1, NULL, 'NOTE 77')", "23505")
    large.run("INSERT INTO t VALUES (-1, NULL, 'NOTE 1')")
    assert large.column("SELECT id FROM t WHERE lower(note) = 'note 1'") == [-1]


def test_a_key_that_cannot_be_computed_for_a_deleted_row(db):
    db.run("CREATE TABLE t USING iceberg AS SELECT generate_series(0, 9) AS n")
    db.run("DELETE FROM t WHERE n = 0")
    db.run("CREATE UNIQUE INDEX ON t ((1000 / n))")
    fails(db, "INSERT INTO t VALUES (5)", "23505")
    db.run("INSERT INTO t VALUES (10)")


def test_rows_of_every_type_come_back_and_are_found(twins):
    twins.db.run(OWN_TYPES)
    lookups = 0
    for number, (name, _, values) in enumerate(TYPES):
        values = [value for value in values if len(value) < 1000]
        twins.create(f"t{number}", f"i serial PRIMARY KEY, v {name}", f"format_version = {2 + number % 2}")
        twins.run(
            f"INSERT INTO t{number} (v) VALUES "
            + ", ".join(f"({literal(twins.heap, v, name)})" for v in [*values, None])
        )
        is_indexed = "error" not in twins.compare(f"CREATE INDEX ON t{number} (v)")
        twins.db.flush(f"ice.t{number}")
        assert assert_finds_what_a_scan_finds(twins, f"SELECT * FROM t{number} WHERE i BETWEEN 1 AND 99")
        for value in values if is_indexed else []:
            lookups += assert_finds_what_a_scan_finds(
                twins, f"SELECT * FROM t{number} WHERE v = {literal(twins.heap, value, name)}"
            )
    assert lookups >= 50


@pytest.mark.parametrize("name", GENERATED)
def test_a_lookup_finds_what_a_scan_finds(twins, seed, name):
    rng = random.Random(f"{seed} {name}")
    twins.db.run(OWN_TYPES)
    twins.create("t", f"i int, v {name}, tags int[]", f"format_version = {rng.choice([2, 3])}")
    twins.run("CREATE INDEX ON t (v)")
    bare = name.removesuffix(' COLLATE "C"')
    for count, step in ((11_000, rng.choice([1, 7919])), (40, 13)):
        numbers = f"SELECT (g * {step}) % 9001 - 4500 AS i FROM generate_series(1, {count}) g"
        value = f"CASE WHEN i % 97 <> 0 THEN ({GENERATED[name]})::{bare} END"
        twins.run(f"INSERT INTO t SELECT i, {value}, array_fill(i, ARRAY[abs(i) % 3]) FROM ({numbers}) n")
        twins.run(f"DELETE FROM t WHERE i % 10 = {rng.randrange(10)} AND i > {rng.randrange(4000)}")
        if count > 40 or rng.random() < 0.5:
            twins.db.flush("ice.t")

    def some_value():
        return f"(SELECT ({GENERATED[name]})::{bare} FROM (SELECT {rng.randrange(-4600, 4600)} AS i) one)"

    conditions = ["v IS NULL", *(f"v = {some_value()}" for _ in range(4))]
    conditions += [f"v IN ({', '.join(some_value() for _ in range(size))})" for size in (2, 9)]
    conditions += [f"v {low} {some_value()} AND v {high} {some_value()}" for low, high in ((">", "<="), (">=", "<"))]
    twins.ice.run("SET cpu_tuple_cost = 10")  # So that even wide ranges are looked up.
    lookups = [assert_finds_what_a_scan_finds(twins, f"SELECT * FROM t WHERE {condition}") for condition in conditions]
    assert any(lookups) == (name != "float8")


def test_values_of_another_type_or_beyond_the_columns_range(twins):
    twins.create("t", "a int2, d date, n numeric(4,1), s name, PRIMARY KEY (a), UNIQUE (d), UNIQUE (n), UNIQUE (s)")
    twins.run("INSERT INTO t SELECT i, date '2024-01-01' + i, i / 2.0, i FROM generate_series(1, 9) i")
    twins.db.flush("ice.t")
    for condition in [
        "a = 4294967297", "a < 4294967297", "a = ANY ('{}')", "a = ANY ('{1,NULL}')", "a = (SELECT NULL::int)",
        "3 > a", "d = timestamp '2024-01-02'", "d = timestamp '2024-01-02 12:00'", "d <= timestamp '2024-01-03 12:00'",
        "d < 'infinity'", "d = timestamptz '2024-01-02'", "n = 1.50", "n = 1.51", "n > 1.51", "n < 1e30", "n < 'NaN'",
        "s = '3'::text",
    ]:  # fmt: skip
        assert_finds_what_a_scan_finds(twins, f"SELECT * FROM t WHERE {condition}")


def test_columns_that_were_widened_or_added_later(twins):
    twins.run("CREATE TYPE pair AS (a int)")
    twins.create("t", "id int PRIMARY KEY, n numeric(5,2) UNIQUE, f real, p pair")
    twins.run("INSERT INTO t SELECT i, i, 0.1, ROW(i)::pair FROM generate_series(-5, 5) i")
    twins.db.flush("ice.t")
    twins.run("SELECT * FROM t WHERE id = -3", "SELECT * FROM t WHERE n = -3")
    twins.run("ALTER TABLE t ALTER id TYPE bigint, ALTER n TYPE numeric(30,2), ALTER f TYPE float8")
    twins.run(
        "ALTER TYPE pair ADD ATTRIBUTE b text", "ALTER TABLE t ADD k int DEFAULT 7, ADD s text DEFAULT 'x', ADD z date"
    )
    twins.run("CREATE INDEX ON t (k)", "CREATE INDEX ON t (z)")
    for condition in ("id = -3", "n = -3", "k = 7", "k = 8", "z IS NULL"):
        assert assert_finds_what_a_scan_finds(twins, f"SELECT * FROM t WHERE {condition}")
    twins.fail("INSERT INTO t (id) VALUES (-3)", "23505")
    twins.fail("INSERT INTO t (id, n) VALUES (9, -3)", "23505")


def test_files_that_others_wrote(db, tmp_path):
    db.run("CREATE TABLE t (id bigint PRIMARY KEY, token uuid UNIQUE, at timestamp, tags int[]) USING iceberg")
    tokens = [uuid.UUID(int=i * (2**128 // 9)) for i in range(9)]

    def rows(ids, unit):
        columns = {
            "id": pa.array(ids, pa.int64()),
            "token": pa.array([tokens[i].bytes for i in ids], pa.uuid()),
            "at": pa.array([datetime(2024, 1, 1 + i) for i in ids], pa.timestamp(unit)),
            "tags": pa.array([[i, None] for i in ids], pa.list_(pa.int32())),
        }
        return pa.table(columns, pa.schema([pa.field(n, c.type, nullable=n != "id") for n, c in columns.items()]))

    db.iceberg("t").append(rows([0, 3, 6], "us"))
    pq.write_table(rows([1, 4, 7], "ms"), tmp_path / "a.parquet", row_group_size=2)
    pq.write_table(rows([2, 5, 8], "us"), tmp_path / "b.parquet", use_deprecated_int96_timestamps=True)
    db.run(f"SELECT firn.add_files('t', '{tmp_path}/b.parquet')")
    # firn.add_files would copy this one, but release 0.2 adopted such files.
    with db.iceberg("t").transaction() as change, change.update_snapshot().fast_append() as append:
        facts = {"record_count": 3, "file_size_in_bytes": (tmp_path / "a.parquet").stat().st_size}
        append.append_data_file(
            DataFile.from_args(
                content=DataFileContent.DATA,
                file_path=f"file://{tmp_path}/a.parquet",
                file_format=FileFormat.PARQUET,
                partition=Record(),
                **facts,
            )
        )
    expected = [(i, str(tokens[i]), datetime(2024, 1, 1 + i), [i, None]) for i in range(9)]
    for i, row in enumerate(expected):
        assert (
            db.rows(f"SELECT * FROM t WHERE id = {i}") == db.rows(f"SELECT * FROM t WHERE token = '{row[1]}'") == [row]
        )
    assert in_any_order(db.rows("SELECT * FROM t WHERE id IN (0, 1, 2)")) == expected[:3]


def test_a_lookup_sees_its_snapshot_and_serves_cursors(twins):
    twins.create("t", "id int, n int")
    twins.run(
        "CREATE INDEX ON t (id)", "INSERT INTO t SELECT 1, generate_series(1, 11000)", "INSERT INTO t VALUES (2, 0)"
    )
    twins.run("BEGIN ISOLATION LEVEL REPEATABLE READ", "DECLARE c SCROLL CURSOR FOR SELECT n FROM t WHERE id = 1")
    twins.run("DECLARE one CURSOR FOR SELECT n FROM t WHERE id = 1 AND n = 5 FOR UPDATE")
    assert "Lookup:" in twins.ice.plan("SELECT n FROM t WHERE id = 1")
    for schema in ("heap", "ice"):
        twins.db.run(f"DELETE FROM {schema}.t WHERE n % 1000 = 0")
    twins.db.flush("ice.t")
    twins.run("FETCH one", "UPDATE t SET n = -1 WHERE CURRENT OF one", "FETCH ABSOLUTE 9000 c", "FETCH BACKWARD 2 c")
    twins.run("SELECT * FROM t WHERE id = 2", "SELECT * FROM t WHERE id = 1", "COMMIT", "SELECT * FROM t WHERE id = 1")


def test_a_damaged_page_is_an_error(large):
    large.run("VACUUM FULL t")
    (path,) = (url.removeprefix("file://") for url in large.paths("t"))
    with open(path, "r+b") as file:
        file.seek(100)
        file.write(b"damage")
    fails(large, "SELECT * FROM t WHERE id = 1", "XX001")
