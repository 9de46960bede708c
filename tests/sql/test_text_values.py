"""A value in a CSV or JSON file is loaded as it is meant, or refused."""

import pytest

from harness import fails
from versions import needs

COPY = "COPY t FROM %s (auto_detect{})"


def printed(db, table="t"):
    return db.column(f"SELECT {table}::text FROM {table}")


def test_other_columns_settle_nothing(db, save):
    db.run("CREATE TABLE t (id int, price numeric, sizes text); CREATE TABLE u (d date, version text)")
    db.run(COPY.format(""), save('id,price,sizes\n1,1.250,"8,10"\n2,3.125,"6,8"\n'))
    assert db.column("SELECT price::text FROM t") == ["1.250", "3.125"]
    assert "decimal" in fails(db, COPY.format(""), "22P02", save("id;price;sizes\n1;1.250;8,10\n")).message_hint
    error = fails(db, "COPY u FROM %s (auto_detect)", "22007", save("d,version\n03/04/2026,13.1.2024\n"))
    assert "date_order" in error.message_hint


def test_each_file_has_its_own_conventions(db, save, tmp_path):
    save("id,v,d\n1,1.250,25/03/2026\n1,2,03/04/2026\n", "1.csv")
    save("id;v;d\n2;2,5;03/25/2026\n2;1.250;03/04/2026\n", "2.csv")
    db.run("CREATE TABLE t () WITH (load_from = %s)", f"{tmp_path}/*.csv")
    assert printed(db) == ["(1,1.250,2026-03-25)", "(1,2,2026-04-03)", "(2,2.5,2026-03-25)", "(2,1250,2026-03-04)"]
    save("id,v,d\n3,3,05/06/2026\n", "3.csv")
    assert "3.csv" in fails(db, "COPY t FROM %s", "22007", f"{tmp_path}/*.csv").message_primary


def test_a_point_that_may_stand_between_thousands_is_said(db, save):
    db.run("CREATE TABLE t () WITH (load_from = %s)", save("id\tamount\n1\t1.234\n2\t12.500\n"))
    assert printed(db) == ["(1,1.234)", "(2,12.500)"]
    assert "decimal ','" in db.notices()


@pytest.mark.parametrize(
    ("text", "kind", "options", "meant"),
    [
        ("1,5", "money", "", "1.5"),
        ("-1.234,5", "money", ", decimal ','", "-1234.5"),
        ("$1,5", "money", ", decimal ','", "1.5"),
        ("-$1,234.50", "money", "", "-1234.5"),
        ("1,5 hours", "interval", ", decimal ','", "90 minutes"),
        ("1 day, 00:00:01,5", "interval", "", "1 day 1.5 seconds"),
        ("5", "interval hour", "", "5 hours"),
        ("12300", "numeric(5,-2)", "", "12300"),
        ("0.1", "real", "", "0.1"),
        ("16777216", "real", "", "16777216"),
        ("0.10000000000000001", "float8", "", "0.1"),
        ("5e-324", "float8", "", "5e-324"),
        ("Fri 03 04 2026", "date", ", date_order 'DMY'", "2026-04-03"),
        ("20260304", "date", "", "2026-03-04"),
        ("-infinity", "date", "", "-infinity"),
        ("Thu, 01 Jan 2026 10:00:00 +0500", "timestamptz", "", "2026-01-01 05:00Z"),
        ("25/03/2026 10:00:00 PST", "timestamptz", "", "2026-03-25 18:00Z"),
        ("Thu 01 Jan 2026 10:00", "timestamptz", "", "2026-01-01 10:00"),
        ("2026-01-01 23:59:59.9999999", "timestamp", ", nanoseconds 'truncate'", "2026-01-01 23:59:59.999999"),
        ("2026-01-01 23:59:59.7000000", "timestamp(1)", "", "2026-01-01 23:59:59.7"),
        ("10:00:00+05", "timetz", "", "10:00:00+05"),
        ("101112", "time", "", "10:11:12"),
        ("[0:1]={03/04/2026, NULL}", "date[]", ", date_order 'DMY'", "[0:1]={2026-04-03,NULL}"),
        ("[03/04/2026,)", "daterange", ", date_order 'DMY'", "[2026-04-03,)"),
        ("{(,01/02/2026), [03/04/2026,)}", "datemultirange", ", date_order 'DMY'", "{(,2026-02-01),[2026-04-03,)}"),
    ],
)
def test_a_value_is_loaded_as_it_is_meant(db, save, text, kind, options, meant):
    db.run(f"SET TimeZone = 'Asia/Tokyo'; CREATE TABLE t (id int, v {kind}); CREATE TABLE u (LIKE t)")
    db.run("INSERT INTO u VALUES (1, %s)", meant)
    db.run(COPY.format(options), save(f"id;v\n1;{text}\n"))
    assert printed(db) == printed(db, "u")


@pytest.mark.parametrize(
    ("text", "kind", "code"),
    [
        ("1,5555", "money", "22P02"),
        ("$1,5", "money", "22P02"),
        ("1,5 hours", "interval", "22P02"),
        ("1.5 seconds", "interval(0)", "22007"),
        ("12345", "numeric(5,-2)", "22P02"),
        pytest.param("1_0.555", "numeric(5,2)", "22P02", marks=needs(16, "underscores in numbers")),
        ("16777217", "real", "22P02"),
        ("9007199254740993", "float8", "22P02"),
        ("2026-01-01T23:59:59.1234567", "date", "22008"),
        ("2026-01-01 23:59:59.9999999", "timestamp", "22008"),
        ("2026-01-01 23:59:59.7", "timestamp(0)", "22007"),
        ("20260304T101500", "date", "22007"),
        ("Fri 03 04 2026", "date", "22007"),
        ("2026-01-01 10:00:00 PST", "timestamp", "22007"),
        ("2026-01-01 10:00:00 America/New_York", "timestamp", "22007"),
        ("Thu, 01 Jan 2026 10:00:00 +0500", "timestamp", "22007"),
        ("10:00:00+05", "time", "22007"),
        ("10:00:00.5", "time(0)", "22007"),
        ("2026-01-01 10:00:00", "time", "22007"),
        ("{1.555}", "numeric(5,2)[]", "22P02"),
        ("{03/04/2026}", "date[]", "22007"),
    ],
)
def test_a_value_that_would_change_is_refused(db, save, text, kind, code):
    db.run(f"CREATE TABLE t (id int, v {kind})")
    error = fails(db, COPY.format(""), code, save(f"id;v\n1;{text}\n"))
    assert "line 2" in error.message_primary and error.message_hint


def test_double_precision_is_inferred_only_where_it_is_exact(db, save):
    db.run("CREATE TABLE t () WITH (load_from = %s)", save("id,v\n1,9007199254740993\n2,NaN\n"))
    assert db.column("SELECT v FROM t") == ["9007199254740993", "NaN"]


def test_json_inside_arrays_and_composites(db, save):
    db.run("CREATE TYPE pt AS (x int, y text); CREATE TABLE t (a numeric(5,2)[], d date[], p pt[])")
    for bad, code in [
        ('"a": [1.555]', "22P02"),
        ('"d": ["03/04/2026"]', "22007"),
        ('"p": [{"x": 1, "z": 3}]', "22P02"),
    ]:
        assert "line 1" in fails(db, "COPY t FROM %s", code, save(f"{{{bad}}}", "a.jsonl")).message_primary
    good = r'{"a": [[1.5, null], [1e2, 2]], "d": ["03/04/2026"], "p": [{"X": 1, "y": "a\"\\,"}, {"y": ""}, null]}'
    db.run("COPY t FROM %s (date_order 'DMY')", save(good, "a.jsonl"))
    assert db.rows("SELECT to_jsonb(a), to_jsonb(d), to_jsonb(p) FROM t") == [
        ([[1.5, None], [100, 2]], ["2026-04-03"], [{"x": 1, "y": 'a"\\,'}, {"x": None, "y": ""}, None])
    ]


def test_json_keys_are_one_column_unless_a_record_or_the_table_has_both(db, save):
    lines = '{"Name": "a"}\n{"name": "b"}\n'
    db.run('CREATE TABLE t (name text); CREATE TABLE u (name text, "Name" text)')
    db.run("COPY t FROM %s; COPY u FROM %s", *[save(lines, "a.jsonl")] * 2)
    assert (printed(db), printed(db, "u")) == (["(a)", "(b)"], ["(,a)", "(b,)"])
    db.run("CREATE TABLE v () WITH (load_from = %s)", save(lines + '{"name": "c", "Name": "d"}', "a.jsonl"))
    assert printed(db, "v") == ["(a,)", "(,b)", "(d,c)"]
    fails(db, "COPY t FROM %s", "22P04", save('{"email": "e"}', "a.jsonl"))


@pytest.mark.parametrize(("column", "row"), [("a int", "(,7)"), ("a serial", "(2,7)")])
def test_an_empty_json_object_is_a_row_of_defaults(db, save, column, row):
    db.run(f"CREATE TABLE t ({column}, b int DEFAULT 7)")
    assert db.run("COPY t FROM %s", save("{}\n{}\n", "a.jsonl")) == 2
    assert printed(db)[1] == row


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('a,b\n1,\n2,""\n', "header, force_not_null (b)"),
        ('a,b\n1,\n2,""\n', "header, force_null (b)"),
        pytest.param('a,b\n1,\n2,""\n', "header, force_null *, force_not_null (b)", marks=needs(17, "FORCE_NULL *")),
        pytest.param('a,b\n1,\\D\n2,"\\D"\n', "header, default '\\D'", marks=needs(16, "COPY's DEFAULT")),
        pytest.param(
            "a,b\n1,x\n1.5,y\nz,z\n3,w\n", "header, on_error ignore, reject_limit 2", marks=needs(18, "REJECT_LIMIT")
        ),
        ("a,b\n1,x\n", "header match"),
        ("1,a;b\n2,c;d\n", "encoding 'UTF8'"),
    ],
)
def test_copys_options_work_as_for_a_plain_path(db, save, content, options):
    db.run("CREATE TABLE t (a int, b text DEFAULT 'q') USING iceberg; CREATE TABLE u (a int, b text DEFAULT 'q')")
    db.run(f"COPY u FROM %s (format csv, {options})", save(content))
    notices = db.notices()
    db.run(f"COPY t FROM %s (format csv, {options})", f"file://{save(content)}")
    assert (printed(db), db.notices()) == (printed(db, "u"), notices)


@pytest.mark.parametrize(
    ("content", "options", "code"),
    [
        ("b,a\n1,2\n", "header match", "22P04"),
        pytest.param(
            "a,b\n1.5,x\n2.5,y\n", "header, on_error ignore, reject_limit 1", "22P02", marks=needs(18, "REJECT_LIMIT")
        ),
        ("a,b\n1,x\n", "header, force_null (c)", "42703"),
    ],
)
def test_copys_options_refuse_as_for_a_plain_path(db, save, content, options, code):
    db.run("CREATE TABLE t (a int, b text)")
    for scheme in ("", "file://"):
        fails(db, f"COPY t FROM %s (format csv, {options})", code, scheme + save(content))
    fails(db, "COPY t FROM %s (force_null (b))", "0A000", save('{"a": 1}', "a.jsonl"))
