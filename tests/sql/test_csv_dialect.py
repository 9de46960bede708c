"""Delimiters, titles and headers: a guess never costs a row."""

import pytest

from harness import fails

LOAD = "CREATE TABLE t () WITH (load_from = %s{})"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1,a;b\n2,c;d\n", ""),
        ("ann,n/a\nbob,2\ncy,3\n", ""),
        ("ann,some\nbob,2\ncy,3\n", ""),
        ("a,b\nx,y\nk,v\nz,w\n", ", header true"),
    ],
)
def test_format_csv_settles_doubts_as_postgresql_does(db, save, content, options):
    db.run("CREATE TABLE t (k text, v text); CREATE TABLE u (LIKE t)")
    db.run(f"COPY u FROM %s (format csv{options})", save(content))
    db.run(f"COPY t FROM %s (format csv{options})", f"file://{save(content)}")
    assert db.rows("TABLE t") == db.rows("TABLE u")


@pytest.mark.parametrize(
    ("content", "columns", "option"),
    [
        ("1,a;b\n2,c;d\n", "k text, v text", "delimiter"),
        ("ann,n/a\nbob,2\ncy,3\n", "k text, v int", "header"),
        ("ann,some\nbob,2\ncy,3\n", "k text, v text", "header"),
        ("x,,\ny,a,b\nz,2,3\n", "k text, v text, w text", "header"),
        ("a,b\nx,y\nk,v\nz,w\n", "k text, v text", "skip"),
        ("country,2024,2025\nfr,1,2\n", "country text, y2024 int, y2025 int", "header"),
        ("country,2024,2025\nfr,1,2\n", "", "header"),
        ("Sales,,\ncountry,2024,2025\nfr,1,2\n", "", "skip"),
        ("Report,Q1\nid,amount\n1,2\n", "", "skip"),
        ("Report:,Sales,\nid,amount,x\n1,2,a\n", "", "skip"),
        ("ann,,,\nbob,,,\ncy,x,y,z\n", "", "skip"),
        ("name\nSmith, Ann\nDoe, John\n", "", "skip"),
        ("amount\n1,5\n2,25\n", "", "decimal comma"),
        ("amount\n1,5\n2,25\n", "amount numeric, other int", "decimal comma"),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(db, save, content, columns, option):
    for statement in (
        f"CREATE TABLE t ({columns}) WITH (load_from = %s)",
        f"CREATE FOREIGN TABLE t ({columns}) SERVER firn OPTIONS (path %s)",
    ):
        error = fails(db, statement, "22P04", save(content))
        assert option in error.message_hint and "line" in error.message_primary


@pytest.mark.parametrize("options", ["", ", header = true"])
@pytest.mark.parametrize("title", ["Staff list,,\n", "Staff list\n", "Staff,list\n\n", "Staff list,,\n,,\n"])
def test_a_title_above_words_is_skipped(db, save, title, options):
    path = save(title + "name,city,job\nann,paris,a\n")
    db.run(LOAD.format(options), path)
    assert "skipped the lines above" in db.notices()
    db.run("COPY t FROM %s (auto_detect)", path)
    assert db.rows("SELECT name, city, job FROM t") == [("ann", "paris", "a")] * 2


@pytest.mark.parametrize(
    ("content", "options", "column", "values"),
    [
        ("country,2024,2025\nfr,1,2\n", ", header = true", '"2025"', [2]),
        ("Report,Q1\nid,amount\n1,2\n", ", skip = 1", "amount", [2]),
        ("Report,Q1\n\nid,amount\n1,2\n", "", "amount", [2]),
        ("name,score\nann,n/a\nbob,2\n", "", "score", ["n/a", "2"]),
        ("amount\n1,5\n2,25\n", ", delimiter = ';'", "amount", [1.5, 2.25]),
        ("1;1,5\n2;2,25\n", "", "column2", [1.5, 2.25]),
        (",name\n0,ann\n1,bob\n", "", "name", ["ann", "bob"]),
        ("Имя,Город\nа,б\n", "", "город", ["б"]),
    ],
)
def test_the_table_is_found(db, save, content, options, column, values):
    db.run(LOAD.format(options), save(content))
    assert db.column(f"SELECT {column} FROM t") == values


def test_a_foreign_table_never_answers_from_another_column(db, save):
    db.run("CREATE FOREIGN TABLE f () SERVER firn OPTIONS (path %s, format 'csv')", save("id,price\n1,2\n"))
    for content in ("id,qty\n1,300\n", "2025,2026\n1,300\n"):
        save(content)
        assert "skip" in fails(db, "TABLE f", "22P04").message_hint
    save("id\n1\n")
    assert db.rows("TABLE f") == [(1, None)] and 'no values for "price"' in db.notices()
    save("id,qty\n1,300\n")
    db.run("ALTER FOREIGN TABLE f OPTIONS (SET header 'false', ADD skip '1')")
    assert db.rows("TABLE f") == [(1, 300)]
