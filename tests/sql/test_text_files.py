"""CSV and JSON files as people save them."""

import gzip
import io
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from harness import fails
from versions import since

CLEAN = """id,name,price,day,zip,ok
1,Zoë,1234.5,2026-03-14,01234,true
2,"Bob, Jr",-2.25,2026-12-01,99999,false
3,,7,2025-01-25,00501,
"""
ROWS = [
    (1, "Zoë", Decimal("1234.5"), date(2026, 3, 14), "01234", True),
    (2, "Bob, Jr", Decimal("-2.25"), date(2026, 12, 1), "99999", False),
    (3, None, Decimal(7), date(2025, 1, 25), "00501", None),
]
COLUMNS = "id bigint, name text, price numeric, day date, zip text, ok boolean"
ONE_PASS = "(decimal '.', date_order 'DMY')"


def edited(*pairs, text=CLEAN):
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


def dates(*spellings):
    return edited(*zip(["2026-03-14", "2026-12-01", "2025-01-25"], spellings, strict=True))


SEMICOLONS = edited((",", ";"), ("Bob; ", "Bob, "))
SAME = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": edited(("\n", "\r\n")),
    "CR": edited(("\n", "\r")),
    "no last line end": CLEAN[:-1],
    "semicolons": SEMICOLONS,
    "tabs": edited((";", "\t"), text=SEMICOLONS),
    "decimal commas": edited(("1234.5", "1.234,5"), ("2.25", "2,25"), text=SEMICOLONS),
    "thousands": edited(("1234.5", '"1,234.5"'), ("-2.25", "−2.25")),
    "Excel's delimiter line": "sep=;\n" + SEMICOLONS,
    "Latin-1": CLEAN.encode("latin-1"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-be"),
    "title": "Prices, 2026\n\n" + CLEAN,
    "padded title": "Prices,,,,,\nby us,2026,,,,\n" + CLEAN,
    "empty rows": edited(("\n2,", "\n\n,,,,,\n  \n2,")) + "\n,,,,,\n",
    "header case": edited(("id,name,price", "ID ,Name,PRICE")),
    "stray delimiters": edited(("\n", ",\n")),
    "spaces after delimiters": edited((";", ", "), text=SEMICOLONS),
    "day first": dates("14/03/2026", "01/12/2026", "25/01/2025"),
    "month first": dates("3/14/2026", "12/1/2026", "1/25/2025"),
    "dots": dates("14.03.2026", "01.12.2026", "25.01.2025"),
    "month names": dates("14 Mar 2026", '"December 1, 2026"', "25-JAN-2025"),
    "gzip": gzip.compress(CLEAN[:30].encode()) + gzip.compress(CLEAN[30:].encode()),
}


def columns_of(db, table):
    return db.value(
        """SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
           FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0""",
        table,
    )


def load(db, path, options=""):
    db.run(f"DROP TABLE IF EXISTS t; CREATE TABLE t () USING iceberg WITH (load_from = %s {options})", path)
    return db.rows("TABLE t")


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_gives_the_clean_table(db, save, form):
    path = save(SAME[form])
    db.run("SET DateStyle = 'ISO, YMD'")
    assert load(db, path) == ROWS
    db.run(f"CREATE TABLE u ({COLUMNS}); COPY u FROM %s", f"file://{path}")
    db.run("CREATE FOREIGN TABLE f () SERVER firn OPTIONS (path %s)", path)
    assert db.rows("TABLE u") == db.rows("TABLE f") == ROWS
    assert columns_of(db, "t") == columns_of(db, "f") == COLUMNS


@pytest.mark.parametrize("form", ["Latin-1", "UTF-16", "title", "empty rows", "stray delimiters", "gzip"])
def test_one_pass_gives_the_rows_and_notices_of_two(db, save, tmp_path, form):
    save(SAME[form], "1.csv")
    save(SAME[form], "2.csv")
    db.run(f"CREATE TABLE t ({COLUMNS}); COPY t FROM %s", f"{tmp_path}/*.csv")
    notices = db.notices()
    db.run(f"COPY t FROM %s {ONE_PASS}", f"{tmp_path}/*.csv")
    assert (db.rows("TABLE t"), db.notices()) == (ROWS * 4, notices)
    save("id,name\n1,a\n", "3.csv")
    assert "3.csv" in fails(db, f"COPY t FROM %s {ONE_PASS}", "22P04", f"{tmp_path}/*.csv").message_primary


@pytest.mark.parametrize(
    ("content", "code", "option", "setting", "value"),
    [
        ("n,v\n1,03/04/2026\n", "22007", "date_order", "'DMY'", date(2026, 4, 3)),
        ("n,v\n1,03/04/2026\n", "22007", "date_order", "'MDY'", date(2026, 3, 4)),
        ('n,v\n1,"1,234"\n', "22P02", "decimal", "'.'", 1234),
        ("n;v\n1;1.234\n", "22P02", "decimal", "','", 1234),
        ("n,v\n1,Москва\n".encode("cp1251"), "22021", "encoding", "'WIN1251'", "Москва"),
        ("n,2025\n1,2\n", "22P04", "header", "true", 2),
    ],
)
def test_an_ambiguity_names_the_option_that_settles_it(db, save, content, code, option, setting, value):
    error = fails(db, "CREATE TABLE t () USING iceberg WITH (load_from = %s)", code, save(content))
    assert option in error.message_hint and "line" in error.message_primary
    assert load(db, save(content), f", {option} = {setting}") == [(1, value)]


def test_a_late_row_decides_the_type_and_the_order_of_dates(db, save):
    path = save("a,b,c\n" + "1,03/04/2026,5\n" * 100_000 + "0.000000000001,04/13/2026,n/a\n")
    assert load(db, path)[0] == (1, date(2026, 3, 4), "5")
    assert columns_of(db, "t") == "a numeric(38,12), b date, c text"
    assert 'because of "n/a" at line 100002' in db.notices()


def test_types_hold_every_value_exactly(db, save):
    path = save(
        "big,phone,code,float,at,zoned,clock,xmin,xmin\n"
        "99999999999999999999,+4912,12E3,1.5e300,2026-01-02,2026-01-02T03:04:05Z,03:04:05,1,2\n"
        "-1,+4913,1E2,NaN,2026-01-02 3:04 PM,2026-01-02 03:04:05.5+01:00,23:00:00,3,4\n"
    )
    rows = load(db, path)
    assert rows[0][:4] == (10**20 - 1, "+4912", "12E3", 1.5e300)
    assert rows[1][4:6] == (datetime(2026, 1, 2, 15, 4), datetime(2026, 1, 2, 2, 4, 5, 500000, UTC))
    assert columns_of(db, "t").endswith("clock time without time zone, xmin_8 bigint, xmin_9 bigint")


@pytest.mark.parametrize(
    ("row", "code", "column"),
    [
        ("x,a,1,2026-01-01,1,true", "22P02", "id"),
        ("4.5,a,1,2026-01-01,1,true", "22P02", "id"),
        ("4,a,1,31/02/2026,1,true", "22007", "day"),
        ("4,a,1,03/04/26,1,true", "22007", "day"),
        ("4,a,1,2026-01-01 10:00,1,true", "22007", "day"),
        ("4,a\0,1,2026-01-01,1,true", "22021", "name"),
        ("4,a,1", "22P04", "day"),
        ("4,a,1,2026-01-01,1,true,more", "22P04", "7"),
        ('4,"a,1,2026-01-01,1,true', "22P04", "2"),
    ],
)
def test_a_bad_row_is_placed_and_nothing_is_loaded(db, save, tmp_path, row, code, column):
    save(CLEAN, "1.csv")
    save(edited(("Bob, ", "Bob,\n")) + row + "\n", "2.csv")
    db.run(f"CREATE TABLE t ({COLUMNS}) USING iceberg")
    error = fails(db, "COPY t FROM %s", code, f"{tmp_path}/*.csv")
    report = f"{error.message_primary} {error.context}".replace('"', "")
    assert "2.csv" in report and "line 6" in report and f"column {column}" in report
    assert db.rows("TABLE t") == []
    db.run(f"CREATE FOREIGN TABLE f ({COLUMNS}) SERVER firn OPTIONS (path %s)", f"{tmp_path}/1*.csv")
    db.run("ALTER FOREIGN TABLE f OPTIONS (SET path %s)", f"{tmp_path}/*.csv")
    error = fails(db, "TABLE f", code)
    assert "line 6" in f"{error.message_primary} {error.context}"


def test_one_pass_places_a_row_that_does_not_split_and_loads_nothing(db, save):
    db.run(f"CREATE TABLE t ({COLUMNS}) USING iceberg")
    path = save(CLEAN + "4,a,1,2026-01-01,1,true\n" * 2000 + "4,a,1\n")
    assert "line 2005" in fails(db, f"COPY t FROM %s {ONE_PASS}", "22P04", path).message_primary
    assert db.rows("TABLE t") == []


def test_columns_go_by_name_and_what_is_left_out_is_said(db, save):
    db.run("CREATE TABLE t (first_name text, n int, fixed int DEFAULT 7)")
    db.run("COPY t FROM %s (auto_detect)", save("N,First Name\n1,a\n"))
    assert 'no values for "fixed"' in db.notices()
    db.run("COPY t (n, first_name) FROM %s (auto_detect) WHERE n > 2", save("2,b\n3,c\n"))
    db.run("COPY t FROM %s (auto_detect)", save("fixed,more,n,first_name\n8,x,4,d\n"))
    assert '"more"' in db.notices()
    fails(db, "COPY t FROM %s (auto_detect)", "22P04", save("n,frist_name,fixed\n1,a,2\n"))
    db.run("COPY t FROM %s (skip_empty_rows false)", save("first_name,n,fixed\n,,\n"))
    assert db.rows("TABLE t") == [("a", 1, 7), ("c", 3, 7), ("d", 4, 8), (None, None, None)]


def test_json_in_lines_or_an_array(db, save):
    first = '{"id": 1, "n": 12345678901234567890.123, "zip": "007", "at": "2026-01-02", "more": {"a": [1.10]}}'
    second = '{"more": "x\\u00e9", "id": 2, "Late": true, "n": null}'
    for content in (f"{first}\r\n\r\n{second}", f"\ufeff[\n {first},\n {second}\n]"):
        load(db, save(content, "a.JSON"))
        assert columns_of(db, "t") == "id bigint, n numeric, zip text, at date, more jsonb, Late boolean"
        assert db.column("SELECT t::text FROM t") == [
            '(1,12345678901234567890.123,007,2026-01-02,"{""a"": [1.10]}",)',
            '(2,,,,"""xé""",t)',
        ]
    for bad in ('{"id": 1,}', '{"id": 1, "id": 2}', "3", '{"id": [1'):
        assert "line 2" in fails(db, "COPY t FROM %s", "22P04", save(f"{second}\n{bad}\n", "b.jsonl")).message_primary


def test_a_json_record_ends_at_its_own_bracket_however_it_is_laid_out(db, save):
    first = '{\n "a" : "}\\"]\\\\" ,\n\n "b":[ {"c": "{"},\n[] ]\n}'
    assert load(db, save(first + '{"a":"\\ud83d\\ude00","b":{}} {}', "a.json")) == [
        ('}"]\\', [{"c": "{"}, []]),
        ("😀", {}),
        (None, None),
    ]
    for bad in ('{"a":\n"x\ny"}', '{"a":\n nul}', '{"a": "\\ud83d"}', '{"a": 1]', '{"a": 1\0}'):
        assert "line 7" in fails(db, "COPY t FROM %s", "22P04", save(f"{first}\n{bad}\n", "b.jsonl")).message_primary


def test_copy_fires_triggers_and_routes_rows(db, save):
    db.run(
        """CREATE TABLE p (k int, v text) PARTITION BY LIST (k);
           CREATE TABLE hot PARTITION OF p FOR VALUES IN (1); CREATE TABLE cold PARTITION OF p DEFAULT USING iceberg;
           CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = upper(NEW.v); RETURN NEW; END';
           CREATE TRIGGER shout BEFORE INSERT ON p FOR EACH ROW EXECUTE FUNCTION shout()"""
    )
    lines = ['{"k": 1, "v": "a"}', *since(17, '{"k": "x"}'), '{"k": 2, "v": "b"}']
    db.run(" ".join(["COPY p FROM %s", *since(17, "(on_error ignore)")]), save("\n".join(lines), "a.jsonl"))
    assert db.rows("SELECT tableoid::regclass::text, v FROM p ORDER BY k") == [("hot", "A"), ("cold", "B")]


def test_postgresqls_own_forms_of_copy_are_left_alone(db, save, tmp_path):
    db.run("CREATE TABLE t (a text, b text) USING iceberg; CREATE TABLE j (doc jsonb)")
    db.run("COPY t FROM %s (FORMAT csv)", save("a,b\n,\n"))
    db.run("COPY t FROM %s", save("x,y\t\\N\n"))
    db.run("COPY j FROM %s", save('{"doc": 1}\n', "a.json"))
    db.copy("COPY t FROM STDIN (FORMAT csv)", io.StringIO("1,2\n"))
    assert db.rows("TABLE t") == [("a", "b"), (None, None), ("x,y", None), ("1", "2")]
    assert db.value("TABLE j") == {"doc": 1}
    db.run("COPY j TO %s", f"{tmp_path}/out.json")
    assert (tmp_path / "out.json").read_text() == '{"doc": 1}\n'
    for form in ("text", "binary"):
        db.run(f"COPY t TO %s (FORMAT {form}); COPY t FROM %s (FORMAT {form})", *[f"{tmp_path}/out.gz"] * 2)
    assert db.rows("SELECT DISTINCT count(*) FROM t GROUP BY a, b") == [(4,)]


def test_a_cut_or_empty_file_is_no_smaller_table(db, save):
    create = "CREATE TABLE t () USING iceberg WITH (load_from = %s)"
    fails(db, create, "22P04", save(gzip.compress((CLEAN * 500).encode())[:-20], "a.csv.gz"))
    fails(db, create, "22P04", save(""))
    fails(db, create, "0A000", save(b"PK\x03\x04 a spreadsheet"))
    fails(db, create[:-1] + ", date_order = 'soon')", "22023", save(CLEAN))


def test_naming_a_file_needs_a_privilege_before_anything_is_opened(db, save):
    role, path = f"{db.name}_loader", save(CLEAN)
    db.run(f"CREATE ROLE {role}; GRANT ALL ON SCHEMA public TO {role}; CREATE TABLE secret ({COLUMNS})")
    db.run(f"SET ROLE {role}; CREATE TABLE t (a int) USING iceberg")
    for place in (
        "/absent/a.parquet",
        "file:///absent/a.csv",
        "s3://absent/a.csv",
        "gs://absent/*.csv",
        "az://absent/a",
    ):
        for statement in (
            "CREATE TABLE u () USING iceberg WITH (load_from = %s)",
            "CREATE TABLE u (a int) WITH (definition_from = %s)",
            "CREATE FOREIGN TABLE u () SERVER firn OPTIONS (path %s)",
            "COPY t FROM %s",
            "COPY t TO %s",
            "SELECT firn.add_files('t', %s)",
        ):
            fails(db, statement, "42501", place)
    db.run(f"RESET ROLE; GRANT pg_read_server_files, pg_write_server_files TO {role}; SET ROLE {role}")
    fails(db, "COPY secret FROM %s", "42501", f"file://{path}")
    fails(db, "COPY secret TO %s", "42501", f"{path}.parquet")
    db.run(f"RESET ROLE; COPY secret FROM %s; GRANT ALL ON secret TO {role}", f"file://{path}")
    db.run(f"ALTER TABLE secret ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON secret USING (id = 1); SET ROLE {role}")
    assert db.run("COPY secret TO %s", f"{path}.parquet") == 1
    fails(db, "COPY secret FROM %s", "0A000", f"{path}.parquet")
    db.run(f"RESET ROLE; DROP OWNED BY {role}; DROP ROLE {role}")
