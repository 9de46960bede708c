import io
import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import psycopg2
import pyarrow as pa
import pytest
from sqlalchemy.exc import DBAPIError

from harness import Twins, fails
from type_samples import OWN_TYPES, TYPES

ODD_SETTINGS = """SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET TimeZone = 'Asia/Kathmandu';
    SET extra_float_digits = -10; SET bytea_output = escape"""


def test_every_type_comes_back_as_on_heap_by_every_path(twins):
    twins.db.run(OWN_TYPES)
    for number, (name, iceberg_type, values) in enumerate(TYPES):
        table = f"t{number}"
        twins.create(table, f"i serial, v {name}")
        literals = ", ".join(twins.heap.cursor.mogrify("(%s)", [value]).decode() for value in [*values, None])
        twins.run(f"INSERT INTO {table} (v) VALUES {literals}")
        copied = io.StringIO()
        twins.heap.copy(f"COPY {table} TO STDOUT", copied)
        for session in (twins.heap, twins.ice):
            session.copy(f"COPY {table} FROM STDIN", io.StringIO(copied.getvalue()))

        # Written under settings that change how values print, and read under the usual ones.
        twins.run("BEGIN", ODD_SETTINGS.replace("SET ", "SET LOCAL "), f"UPDATE {table} SET i = -i WHERE i = 1")
        twins.run(f"CREATE TABLE copy{number} AS SELECT * FROM {table}", "COMMIT")
        twins.run(f"SELECT * FROM {table}", f"SELECT * FROM copy{number}", f"SELECT v IS NULL, i FROM {table}")
        twins.run(f"SELECT count(v), count(*) FROM {table}", f"SELECT i FROM {table} WHERE v IS NOT NULL")
        loaded = twins.db.iceberg(f"ice.{table}")
        assert str(loaded.schema().find_field("v").field_type).startswith(iceberg_type), name
        assert loaded.scan().to_arrow().num_rows == 2 * (len(values) + 1), name


def test_other_engines_read_the_same_values(db):
    db.run(OWN_TYPES)
    db.run(ODD_SETTINGS)
    cases = {
        "4294967295::oid": 4294967295,
        "'2024-02-03'::date": date(2024, 2, 3),
        "'01:02:03.000004'::time": time(1, 2, 3, 4),
        "'1969-12-31 23:59:59.5'::timestamp": datetime(1969, 12, 31, 23, 59, 59, 500000),
        "'2024-02-03 12:00+02'::timestamptz": datetime(2024, 2, 3, 10, tzinfo=UTC),
        "'f79c3e09-677c-4bbd-a479-3f349cb785e7'::uuid": UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7"),
        "-1.28::numeric(5,2)": Decimal("-1.28"),
        "'-12345678901234567890.5'::numeric(30,1)": Decimal("-12345678901234567890.5"),
        "'1 year 2 days 1 microsecond'::interval": {"months": 12, "days": 2, "microseconds": 1},
        "ARRAY[1, NULL]": [1, None],
        "ROW(1, 'x', NULL)::pair": {"a": 1, "A": "x", "span": None},
        "'[2024-02-03,2024-03-02)'::daterange": "[2024-02-03,2024-03-02)",
        "'[2024-02-03 04:05Z,)'::tstzrange": '["2024-02-03 04:05:00+00",)',
        """'{"b":1,"a":[true]}'::jsonb""": '{"a": [true], "b": 1}',
    }
    db.run("CREATE TABLE t USING iceberg AS SELECT " + ", ".join(f"{sql} AS c{i}" for i, sql in enumerate(cases)))
    assert db.iceberg_rows("t") == [tuple(cases.values())]


@pytest.mark.parametrize(
    ("name", "value", "code", "clamped"),
    [
        ("date", "infinity", "22008", "9999-12-31"),
        ("date", "-infinity", "22008", "0001-01-01"),
        ("timestamp", "294276-01-01", "22008", "9999-12-31 23:59:59.999999"),
        ("timestamp", "294000-01-01", "22008", "9999-12-31 23:59:59.999999"),
        ("timestamptz", "-infinity", "22008", "0001-01-01 00:00:00+00"),
        ("time", "24:00", "22008", "23:59:59.999999"),
        ("date[]", "{2024-01-01,infinity}", "22008", "{2024-01-01,9999-12-31}"),
        ("numeric", "-0.1234567895", "22003", "-0.12345679"),
        ("numeric", "1e29", "22003", "9" * 29 + "." + "9" * 9),
        ("numeric", "-Infinity", "22003", "-" + "9" * 29 + "." + "9" * 9),
        ("numeric(5,2)", "NaN", "22003", None),
        ("int[]", "{{1,2},{3,4}}", "0A000", None),
        ("int[]", "[0:1]={7,8}", "0A000", None),
    ],
)
def test_a_value_is_stored_exactly_or_refused(db, name, value, code, clamped):
    db.run(f"CREATE TABLE t (before text, awkward {name}) USING iceberg")
    db.run("BEGIN; INSERT INTO t VALUES ('kept', NULL); SAVEPOINT s")
    error = fails(db, "INSERT INTO t VALUES ('lost', %s)", code, value)
    assert '"awkward"' in error.message_primary and error.message_hint
    db.run("ROLLBACK TO s; INSERT INTO t VALUES ('later', NULL); COMMIT")
    assert db.rows("SELECT * FROM t") == [("kept", None), ("later", None)]

    db.run("ALTER TABLE t SET (out_of_range_values = 'clamp')")
    if clamped is None:
        fails(db, "UPDATE t SET awkward = %s", code, value)
    else:
        db.run("UPDATE t SET awkward = %s", value)
        assert db.column("SELECT awkward::text FROM t") == [clamped, clamped]


def test_a_clamped_value_is_the_one_that_is_checked_and_returned(db):
    db.run("CREATE TABLE p (x numeric CHECK (x > 0)) PARTITION BY RANGE (x)")
    db.run("CREATE TABLE t PARTITION OF p FOR VALUES FROM (0) TO (1) USING iceberg WITH (out_of_range_values = clamp)")
    for value in ("0.9999999999", "1e-10"):
        fails(db, f"INSERT INTO p VALUES ({value})", "23514")
    assert db.value("INSERT INTO p VALUES (0.1234567891) RETURNING x::text") == "0.123456789"
    db.run("CREATE TABLE h AS SELECT date 'infinity' AS d")
    db.run("CREATE TABLE u USING iceberg WITH (out_of_range_values = clamp) AS TABLE h; INSERT INTO u TABLE h")
    assert db.column("TABLE u") == [date.max] * 2


def test_domains_and_generated_columns_see_the_clamped_value(db):
    db.run("CREATE DOMAIN positive AS numeric CHECK (VALUE > 0)")
    columns = "p positive, ps positive[], d date, finite bool GENERATED ALWAYS AS (isfinite(d)) STORED"
    db.run(f"CREATE TABLE t ({columns}) USING iceberg WITH (out_of_range_values = clamp)")
    for values in ("1e-11, NULL", "1, '{1,1e-11}'"):
        fails(db, f"INSERT INTO t (p, ps) VALUES ({values})", "23514")
    db.run("INSERT INTO t (d) VALUES ('infinity')")
    assert db.rows("SELECT d, finite FROM t") == [(date.max, True)]


def test_types_whose_text_later_ddl_would_break_are_refused(db):
    db.run("CREATE TYPE pair AS (a int, b int); CREATE TYPE pairs AS RANGE (subtype = pair)")
    for name in ("pairs", "pairs_multirange[]", "aclitem"):
        assert fails(db, f"CREATE TABLE t (v {name}) USING iceberg", "0A000").message_hint


def test_the_two_exceptions_for_numeric(db):
    db.run("CREATE TABLE plain (n numeric) USING iceberg; INSERT INTO plain VALUES (1.500), (100)")
    assert db.column("SELECT n::text FROM plain") == ["1.5", "100"]

    db.run(
        "CREATE TABLE t USING iceberg AS SELECT n, 2 / 3.0 AS third, sum(9007199254740993) AS s FROM plain GROUP BY n"
    )
    notices = db.notices()
    assert '"third" is stored as numeric(38,9)' in notices and '"n"' not in notices
    assert db.rows("SELECT DISTINCT third::text, s FROM t") == [("0.666666667", 9007199254740993)]
    types = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0"
    assert db.column(f"{types} ORDER BY attnum") == ["numeric", "numeric(38,9)", "numeric(38,9)"]


def random_json(rng, depth=0):
    kind = rng.randrange(7 if depth < 3 else 5)
    if kind == 0:
        return rng.choice(["null", "true", "false"])
    if kind in (1, 2):
        fraction = f".{rng.randrange(10**6):0{rng.randint(6, 20)}}" if rng.random() < 0.5 else ""
        return f"{rng.randint(-1, 1) * rng.randrange(10 ** rng.randint(1, 22))}{fraction}"
    if kind in (3, 4):
        return json.dumps("".join(rng.choices("abcdefgh é:,{}" + '"\\\n\x1f' * (kind == 4), k=rng.randrange(5))))
    items = [random_json(rng, depth + 1) for _ in range(rng.choice([0, 1, 2, 3, 40 if depth == 2 else 4]))]
    if kind == 5:
        return "[" + ",".join(items) + "]"
    return "{" + ",".join(f'"{rng.randrange(200)}": {item}' for item in items) + "}"


def test_random_jsonb_and_numerics_keep_their_stored_form(db, seed):
    rng = random.Random(seed)
    numbers = [
        Decimal(rng.randrange(-(10 ** rng.randint(1, 28)), 10**5)).scaleb(-rng.randint(0, 7)) for _ in range(600)
    ]
    db.run("CREATE TABLE h (i serial, j jsonb, n numeric(38,7), free numeric)")
    db.run(
        "INSERT INTO h (j, n, free) SELECT j::jsonb, n, trim_scale(n) FROM unnest(%s, %s) u(j, n)",
        [random_json(rng) for _ in numbers],
        numbers,
    )
    db.run("CREATE TABLE t USING iceberg AS TABLE h")
    assert db.value("SELECT count(*) FROM h JOIN t USING (i) WHERE h *= t") == len(numbers)  # Byte for byte.
    assert dict(db.iceberg_rows("t", selected_fields=("i", "j"))) == dict(db.rows("SELECT i, j::text FROM h"))


def test_a_latin1_database_stores_utf8(new_database):
    db = new_database("ENCODING LATIN1 LOCALE_PROVIDER libc LOCALE 'C' TEMPLATE template0")
    twins = Twins(db)
    twins.create("t", '"é" text, j jsonb', "partition_by = '\"é\"'")
    twins.run("""INSERT INTO t VALUES ('ÿé', '["é"]'), ('a', NULL)""", "SELECT * FROM t WHERE é = 'ÿé'")
    twins.run("SELECT * FROM t ORDER BY é", ordered=True)
    assert db.iceberg("ice.t").scan().to_arrow().to_pylist()[0] == {"é": "ÿé", "j": '["é"]'}
    assert '"é"' in fails(twins.ice, "ALTER TABLE t ALTER é TYPE int", "0A000").message_primary


RANGES_OVER_DOMAINS = """
    CREATE DOMAIN word AS text COLLATE "C"; CREATE TYPE words AS RANGE (subtype = word, collation = "C");
    CREATE DOMAIN small AS int; CREATE TYPE lists AS RANGE (subtype = small[]);
    CREATE TYPE smalls AS RANGE (subtype = small); CREATE TYPE spans AS RANGE (subtype = smalls)"""


def test_a_range_over_a_domain_stays_readable_whatever_constraint_comes_later(twins):
    twins.db.run(RANGES_OVER_DOMAINS)
    twins.create("t", "w words, m words_multirange, l lists, s spans")
    twins.run(
        r"""WITH v(x) AS (VALUES (NULL), (''), (' '), ('a b'), ('"'), ('""'), ('\'), (','), (')]'), ('{}'), ('empty'))
            INSERT INTO t (w, m) SELECT r, words_multirange(r, words('x', 'y'), words('z', NULL)) FROM (
                SELECT words(a.x, b.x, ends) FROM v a, v b, unnest('{[],(),[),(]}'::text[]) ends
                WHERE (a.x <= b.x COLLATE "C") IS NOT FALSE) s(r)""",
        """INSERT INTO t VALUES ('empty', '{}', '["{}","{1,NULL}"]', '[empty,"[1,2)")'),
                                (NULL, NULL, '["[5:5]={1}","{{2,3},{4,5}}")', '("(,7]",)')""",
    )
    twins.db.run("ALTER DOMAIN word ADD CHECK (false) NOT VALID; ALTER DOMAIN small ADD CHECK (false) NOT VALID")
    assert len(twins.run("TABLE t")) > 300


@pytest.mark.parametrize(
    "text",
    [" [1, 2 ] ", "EMPTY", '("1",\\2)', "[0,1]", "[2,1]", "[1,x]", "[1,2", "[1,2]x", "1,2]", '["1,2]', "[1]", ""],
)
def test_another_engines_range_over_a_domain_is_checked_as_an_insert_is(twins, text):
    twins.db.run("CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE TYPE span AS RANGE (subtype = positive)")
    twins.create("t", "s span")
    rows, table = pa.table({"s": [text]}), twins.db.iceberg("ice.t")
    try:
        twins.heap.run("INSERT INTO t VALUES (%s)", text)
    except psycopg2.Error as error:
        with pytest.raises(DBAPIError) as refusal:
            table.append(rows)
        assert refusal.value.orig.pgcode == error.pgcode
    else:
        table.append(rows)
    twins.run("TABLE t")
